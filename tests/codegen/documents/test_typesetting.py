"""Documents compile, and no line runs past the margin."""

import shutil

import pytest
from typesetting import in_plain_article, needs_tex, overfull_lines, printed_text

from whyloss import Collection, Distribution, Model, WhylossError
from whyloss.codegen.documents.formats import pdf
from whyloss.codegen.documents.typesetting.blocks import Code, Paragraph, Section, Table

pytestmark = needs_tex

LONG = Distribution(
    "LongWinded",
    density="exp(-a*sqrt(d^2 + (y - m)^2) + b*(y - m) - (y - m)^4/(1 + d^4 + a^4 + b^4 + exp(-y^2))"
    " - log(1 + (y - m)^2/(1 + a^2 + b^2*sin(y)^2))*(3 + a*d)/(3 + tanh(a*y/d) + cos(b*y)^2))",
    support="real",
    parameters={"m": "real", "d": "positive", "a": "positive", "b": "real"},
    normalized=False,
    missing_factor=["d", "a", "b"],
)


@pytest.fixture(scope="module")
def awkward():
    return Collection(
        Model(
            "y ~ LongWinded(w @ x, scale_of_the_core, weight_of_the_tails, skew); w ~ StudentT(nu, m, s)",
            distributions=LONG,
        ),
        Model("y ~ Censored(NegativeBinomial(t*exp(w @ x), r), upper=stock); w ~ Huber(0, s, k)"),
        Model("y ~ Mixture(q, StudentT(nu, w @ x, s1), Laplace(v @ z, s2)); w ~ Laplace(0, b); w ~ Normal(0, s)"),
        Model("median_house_value_in_thousands ~ OrderedLogistic(regression_coefficients @ standardised_features, c)"),
        Model("größe ~ Normal(θ @ x, σ); θ ~ MultivariateNormal(中, Σ)"),
    )


def test_long_formulas_fit_the_page(awkward):
    assert overfull_lines(awkward.latex()) == []


def test_fragments_fit_a_plain_article_that_loads_only_amsmath_and_amssymb(awkward):
    assert overfull_lines(in_plain_article(awkward.latex(fragment=True, index="superscript", goal="maximise"))) == []


def test_an_overfull_line_would_be_noticed():
    too_wide = Model("y ~ NegativeBinomial(exp(w @ x), r); w ~ StudentT(nu, 0, s)").latex(width=200)
    assert overfull_lines(too_wide)


def test_users_text_prints_as_typed():
    title = r"50% & a_b \input{x} #1 -- $2 ~^"
    table = Table(["name", "note", "value"], [["x" * 70, "[a] " + "word " * 40, "-1.5e-05"]] * 60)
    model = Model("y_obs_2 ~ Normal(w @ x, s)", name=title)
    source = model.latex(sections=[Section("A & B", [r"\write18{ls} σ ≤ 1", table])])
    assert overfull_lines(source) == []
    text = printed_text(pdf.typeset(source, "pdflatex")[0])
    assert title in text and "y_obs_2" in text and r"\write18{ls}" in text


def test_a_fault_in_the_users_latex_is_an_error_that_writes_nothing(tmp_path):
    with pytest.raises(WhylossError, match="Undefined control sequence.*symbols"):
        Model.load("coin").save(tmp_path / "coin.pdf", symbols={"p": r"\nosuchmacro"})
    assert not list(tmp_path.iterdir())


def test_the_engine_runs_without_shell_escape():
    source = in_plain_article(r"x\message{escape is \the\pdfshellescape}")
    assert "escape is 0" in pdf.typeset(source, "pdflatex")[1]


def installed(engine):
    return pytest.param(engine, marks=pytest.mark.skipif(not shutil.which(engine), reason=f"needs {engine}"))


@pytest.mark.parametrize("engine", [installed("pdflatex"), installed("lualatex"), installed("xelatex")])
def test_every_engine_prints_every_letter(engine):
    letters = " ".join(map(chr, [*range(0xA1, 0x220), *range(0x391, 0x3CA)]))
    model = Model("výška_ř ~ Normal(μ, σ)", name="Dvořák, Łódź, Straße, 中")
    content, log = pdf.typeset(model.latex(sections=[Section("All", [letters, Paragraph((Code(letters),))])]), engine)
    text = printed_text(content)
    assert "Dvořák, Łódź, Straße, [U+4E2D]" in text and "výška_ř" in text and "Missing character" not in log


@pytest.mark.parametrize("fragment", [False, True])
def test_a_letter_that_the_font_lacks_is_an_error(fragment):
    source = Model.load("coin").latex(fragment, {"p": r"\text{\usefont{OT1}{cmr}{m}{n}\char200}"})
    with pytest.raises(WhylossError, match="Missing character"):
        pdf.typeset(in_plain_article(source) if fragment else source, "pdflatex")
