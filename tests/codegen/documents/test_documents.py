"""What a document says."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest

from whyloss import Collection, Model, WhylossError
from whyloss.codegen.documents.typesetting.blocks import Section, Table

load = cache(Model.load)


def said(model, **options):
    """The terminal text on one line."""
    return " ".join((load(model) if isinstance(model, str) else model).text(400, **options).split())


def assert_in_order(text, *phrases):
    for phrase in phrases:
        assert phrase in text
        text = text[text.index(phrase) + len(phrase) :]


def test_ridge_reads_like_a_textbook():
    assert_in_order(
        said("ridge"),
        "Ridge regression from Gaussian noise and a Gaussian prior",
        "J(w) = Σᵢ (yᵢ − wᵀxᵢ)² + λ ‖w‖₂², λ = σ²/σ_w².",
        "The constants σ, σ_w > 0 are known.",
        "Bayes' rule",
        "Drop n/2 · log(2π σ²) + d/2 · log(2π σ_w²), which does not depend on w",
        "Multiply by 2σ² > 0",
        "∇J(w) = 2Xᵀ(Xw − y) + 2λ w, ∇²J(w) = 2(XᵀX + λ I).",
        "ŵ = (XᵀX + λ I)⁻¹Xᵀy.",
        "alpha = λ.",
        "step (1) assumed; steps (2)–(6) proved symbolically",
    )


def test_the_classic_lecture():
    assert_in_order(
        said("half_least_squares", index="superscript", goal="maximise"),
        "ε⁽ⁱ⁾ ~ 𝒩(0, σ²)",
        "p(y⁽ⁱ⁾ | x⁽ⁱ⁾; θ) =",
        "L(θ) = Πᵢ p(y⁽ⁱ⁾ | x⁽ⁱ⁾; θ)",
        "ℓ(θ) = m log(1/(√(2π) σ)) − 1/σ² · ½ Σᵢ (y⁽ⁱ⁾ − θᵀx⁽ⁱ⁾)².",
        "Hence maximising ℓ(θ) is the same as minimising J(θ) = ½ Σᵢ (y⁽ⁱ⁾ − θᵀx⁽ⁱ⁾)².",
    )


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("coin", ["L(p) = C(n, k) pᵏ (1 − p)ⁿ⁻ᵏ", "∂ℓ/∂p = k/p − (n − k)/(1 − p)", "ℐ(p) = n/(p (1 − p))", "p̂ = k/n."]),
        ("coin_beta", ["p̂ = (k + a − 1)/(n + a + b − 2).", "provided that k + a > 1 and n − k + b > 1"]),
        ("logistic", ["1 − σ(wᵀxᵢ) = σ(−wᵀxᵢ)", "= σ(yᵢ wᵀxᵢ).", "Σᵢ log(1 + exp(−yᵢ wᵀxᵢ))"]),
        ("lad_lasso", ["Σᵢ |yᵢ − wᵀxᵢ| + λ ‖w‖₁, λ = b/b_w", "has a kink", "J is convex"]),
        ("quantile", ["pinball loss", "Σᵢ rᵢ (τ − 𝟙[rᵢ < 0])", "rᵢ = yᵢ − wᵀxᵢ"]),
        ("poisson", ["Poisson deviance", "μᵢ − yᵢ", "∇²J(w) = Xᵀ diag(h) X"]),
        ("softmax", ["log(Σₖ exp(Wₖᵀxᵢ))", "qₖᵢ − 𝟙[yᵢ = k]", "qₖᵢ (𝟙[k = l] − qₗᵢ)"]),
        ("student_t", ["not convex", "ℐ(w) = (ν + 1)/(σ² (ν + 3)) · XᵀX"]),
    ],
)
def test_named_models_reach_their_textbook_forms(name, phrases):
    assert_in_order(said(name), *phrases)


@pytest.mark.parametrize(
    ("statements", "arguments", "phrases"),
    [
        ("y ~ Normal(mu, sigma)", {}, ["ℐ_σσ = 2n/σ²", "μ̂ = ȳ, σ̂² = 1/n · Σᵢ (yᵢ − μ̂)²"]),
        ("y ~ Uniform(0, b)", {}, ["no stationary point", "b̂ = maxᵢ yᵢ"]),
        ("k ~ Binomial(5, p)", {}, ["p̂ = k/5"]),
        ("y ~ Normal(w @ x, s)", {"per_row": "s"}, ["Weighted least squares", "ŵ = (XᵀAX)⁻¹XᵀAy"]),
        ("y ~ Normal(w @ x, s); w ~ MultivariateNormal(m, S)", {}, ["ŵ = (XᵀX + λ S⁻¹)⁻¹(Xᵀy + λ S⁻¹m)"]),
        ("y ~ Normal(w @ x, s); w ~ Normal(m, t)", {"scale": "mean"}, ["ŵ = (XᵀX + λ n I)⁻¹(Xᵀy + m λ n 𝟙)"]),
        ("y ~ Cauchy(w @ x, 1e-40)", {}, ["derivatives of each term checked"]),
    ],
)
def test_closed_forms(statements, arguments, phrases):
    assert_in_order(said(Model(statements, **arguments)), *phrases)


def test_the_ordinal_curvature_is_not_taken_for_its_expectation():
    assert "Fisher" not in said("ordinal")


def test_a_step_that_was_only_checked_numerically_is_not_called_proved():
    model = Model.load("logistic")
    first, *rest = model.steps
    doubted = replace(first, check=replace(first.check, method="numeric"))
    model.derivation = replace(model.derivation, steps=(doubted, *rest))
    assumed, proved, numeric = said(model).partition("Checks:")[2].split(";")
    assert "(1)" in numeric and "(1)" not in proved and "(2)" in assumed and "(3)" in proved


@pytest.mark.parametrize("goal", ["minimise", "maximise"])
@pytest.mark.parametrize("name", ["coin", "cross_entropy", "lasso", "zero_inflated_poisson"])
def test_no_step_repeats_the_one_before(name, goal):
    steps = re.findall(r"^ +.*?= (.*?) +\(\d+\)$", load(name).text(400, goal=goal), re.MULTILINE)
    assert len(steps) >= 3
    assert len(set(steps)) == len(steps)
    assert "∞" not in "".join(steps)


def test_the_users_names_win_every_collision():
    model = Model("J ~ Normal(i @ x + n, lambda)", "i ~ Normal(d, X)", per_row="n")
    assert_in_order(
        said(model), "Q(i) = Σₜ (Jₜ − iᵀxₜ − nₜ)² + α ‖i − d 𝟙‖₂², α = λ²/X².", "The N responses", "With Z "
    )


def test_names_that_would_look_alike_stay_apart():
    assert "(yᵢ − wᵀxᵢ − b₁ − b_1)²" in said(Model("y ~ Normal(w @ x + b1 + b_1, s)")).replace("b_1 − b₁", "b₁ − b_1")


def test_symbols_replace_the_users_names_and_ours():
    source = load("ridge").latex(symbols={"w": r"\boldsymbol\theta", "n": "N", "lam": r"\alpha", "X": r"\Phi"})
    assert r"\sum_{i=1}^{N}" in source and r"{\boldsymbol\theta}^\top x_i" in source
    assert r"\Phi^\top" in source and r"\lambda" not in source


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"symbols": {"sigma_x": "s"}}, "Did you mean sigma_w"),
        ({"symbols": {"w": r"\mathbf{w"}}, "balanced braces"),
        ({"symbols": {"w": "$w$"}}, "without \\$"),
        ({"symbols": {"w": "y"}}, "look the same"),
        ({"symbols": ["w"]}, "maps names"),
        ({"index": "upper"}, "subscript or superscript"),
        ({"goal": "up"}, "minimise or maximise"),
        ({"width": 3}, "from 24 to 200"),
        ({"titel": "x"}, "Did you mean title"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(WhylossError, match=message):
        load("ridge").latex(**options)


def test_a_fragment_defines_nothing_and_prefixes_its_labels():
    fragment = load("ridge").latex(fragment=True)
    assert not re.search(r"\\(documentclass|usepackage|newcommand|def\b|DeclareMathOperator|begin\{document)", fragment)
    assert re.findall(r"\\label\{ridge:(.*?)\}", fragment)[:7] == ["result", *"123456"]
    assert r"\eqref{ridge:1}" in fragment
    assert r"\label{ch2:1}" in load("ridge").latex(fragment=True, prefix="ch2")


def test_fragments_never_share_a_label():
    unnamed = Model("y ~ Cauchy(w @ x, s)"), Model("y ~ Laplace(w @ x, s)")
    text = "".join(model.latex(fragment=True) for model in unnamed) + Collection(load("coin"), load("coin")).latex(True)
    labels = re.findall(r"\\label\{(.*?)\}", text)
    assert len(set(labels)) == len(labels) > 12


def test_markdown_keeps_to_what_github_renders():
    text = load("quantile").markdown()
    formulas = re.findall(r"```math\n(.*)\n```", text) + re.findall(r"\$`(.*?)`\$", text)
    assert len(formulas) > 20
    assert not re.search(r"[<>$]|\\(operatorname|intertext|label|eqref|tag|notag|allowbreak)", "".join(formulas))
    assert "$" not in re.sub(r"\$`.*?`\$", "", text)


def test_jupyter_shows_the_derivation():
    shown = load("ridge")._repr_markdown_()
    assert shown.startswith("# Ridge regression") and "$$\n\\boxed{J(w)" in shown and "`$" not in shown


def test_users_text_stays_text_in_markdown_and_the_terminal():
    title = "<b>*x*</b> [a](b) $1 \x1b[31m"
    assert load("coin").markdown(title=title).startswith(r"# \<b\>\*x\*\</b\> \[a\](b) <span>$</span>1")
    assert load("coin").text(title=title).startswith("<b>*x*</b> [a](b) $1  [31m")


def test_extra_sections_are_appended_in_every_format():
    extra = [Section("Fit", ["50% done", Table(["name", "estimate"], [["a|b_c", "0.31"]])])]
    model = load("coin")
    assert_in_order(model.markdown(sections=extra), "## Solution", "## Fit", "| --- | ---: |", r"| a\|b\_c | 0.31 |")
    assert_in_order(model.latex(sections=extra), r"\subsection*{Fit}", r"50\% done", "{longtable}{lr}")
    assert "a|b_c 0.31" in said(model, sections=extra)
    assert "Fit" not in said(model)


def test_a_collection_has_contents_and_takes_each_models_symbols():
    both = Collection("coin", load("ridge"))
    assert r"\tableofcontents" in (source := both.latex(symbols={"w": r"\beta", "p": "q"}))
    assert r"J(\beta)" in source and "J(q)" in source
    assert_in_order(both.markdown(), "2. [Ridge regression", "(#model-2)", '<a id="model-2">')
    with pytest.raises(WhylossError, match="lists z9"):
        both.latex(symbols={"z9": "z"})


@pytest.mark.parametrize("columns", [60, 80])
def test_the_terminal_text_fits(columns):
    lines = load("zero_inflated_poisson").text(columns).replace("\u0302", "").splitlines()
    assert max(map(len, lines)) <= columns


def test_the_output_does_not_depend_on_the_hash_seed():
    script = "import sys, whyloss; sys.stdout.write(whyloss.Model.load('zero_inflated_poisson').latex())"
    run = subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True)
    assert run.stdout.decode() == load("zero_inflated_poisson").latex()


def test_save_never_overwrites_someones_work(tmp_path):
    path = tmp_path / "notes.md"
    path.write_text("mine")
    with pytest.raises(WhylossError, match="not written by whyloss"):
        load("coin").save(path)
    assert path.read_text() == "mine"
    assert load("coin").save(path, force=True) == [path]
    with pytest.raises(WhylossError, match="Cannot tell the format"):
        load("coin").save(tmp_path / "notes.docx")


def test_a_case_that_is_only_a_kink_is_not_differentiated():
    assert "score" in said(Model("y ~ Truncated(Uniform(0, m), lower=1, upper=9)"))


def test_a_mean_that_may_be_infinite():
    assert "score" in said(Model("y ~ Hurdle(Mixture(q, InverseGamma(k, exp(m)), Normal(m, 1)), q)", estimate="k, m"))


@pytest.mark.slow
def test_a_named_part_whose_slope_has_no_closed_form():
    parts = (f"Tweedie(exp({weights} @ x), softplus(v @ z), p)" for weights in "wu")
    assert "Derivation" in Model(f"y ~ Mixture(share, {', '.join(parts)})").latex()
