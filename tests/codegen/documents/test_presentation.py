"""A document shows mathematics, in the conventions and the form that its reader asks for."""

import re
from dataclasses import replace
from functools import cache

import pytest
import sympy as sp
from typesetting import in_plain_article, needs_tex, printed_text

from whyloss import Collection, Model, WhylossError
from whyloss.codegen.documents.formats import pdf
from whyloss.codegen.documents.typesetting.notation import Notation
from whyloss.codegen.documents.typesetting.printer import Printer
from whyloss.codegen.documents.typesetting.typeset import break_lines
from whyloss.derive.analysis.entry_derivatives import entry_derivatives
from whyloss.derive.analysis.spot_checks import SpotChecker
from whyloss.derive.maps.summaries import LogSumExp
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.symbolic.named_functions import Indicator


@cache
def model(source):
    return Model(source) if "~" in source else Model.load(source)


def said(source, sections="result assumptions derivation", **options):
    return " ".join(model(source).text(400, sections=sections, **options).split())


@pytest.mark.parametrize(
    ("source", "phrases"),
    [
        ("y ~ Normal(mu, precision=t)", ["yᵢ ~ 𝒩(μ, 1/t)", "its mean and variance"]),
        ("y ~ Truncated(Poisson(t), lower=1)", ["Poisson(t) truncated to yᵢ ≥ 1", "P(ỹᵢ ≥ 1) = 1 − exp(−t)"]),
        ("y ~ Censored(StudentT(nu, w @ x, s), lower=0)", ["censored below at 0", "−log T_ν(−wᵀxᵢ/s)"]),
        ("y ~ Censored(Gamma(k, t), lower=c)", ["γ(k, ", "lower incomplete gamma function"]),
        ("y ~ VonMises(m, kappa)", ["I₀(κ)"]),
        ("tobit", ["P(yᵢ = 0) = P(ỹᵢ ≤ 0) = P((ỹᵢ − wᵀxᵢ)/σ ≤ −wᵀxᵢ/σ) = Φ(−wᵀxᵢ/σ)."]),
        ("y ~ Bernoulli(sigmoid(w @ x / sigma))", ["sigmoid(wᵀxᵢ/σ)"]),
        ("y_i ~ Pois(mu_i); log(mu_i) = w' x_i + b", ["log μᵢ = wᵀxᵢ + b, so μᵢ = exp(wᵀxᵢ + b)"]),
        ("y ~ Normal(w @ phi(x), s)", ["(yᵢ − wᵀφ(xᵢ))²", "p(yᵢ | xᵢ, w)"]),
        ("y ~ N(m, sigma^2); sigma^2 ~ InvGamma(a, b)", ["σ² ~ InverseGamma(a, b), p(σ²) ="]),
        ("y ~ Mixture(pi, N(0, 1), N(m, 1))", ["yᵢ ~ ϖ 𝒩(0, 1) + (1 − ϖ) 𝒩(m, 1)", "√(2π)"]),
        ("y ~ GeneralizedPareto(s, t)", ["a generalised Pareto likelihood", "yᵢ ≥ 0 (with yᵢ < −s/t if t < 0)"]),
        ("y ~ Normal(m, s); m ~ Laplace(0, b)", ["(Πᵢ p(yᵢ | m)) p(m)"]),
    ],
)
def test_statements_print_as_mathematics(source, phrases):
    text = said(source)
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert not re.search(r"\w=\w|gammainc|betainc|sinh", text)


def test_the_logistic_gradient_is_derived():
    text = said("cross_entropy", "derivatives")
    assert "∂fᵢ/∂μᵢ = (μᵢ − yᵢ)/(μᵢ (1 − μᵢ)), ∂μᵢ/∂ηᵢ = μᵢ (1 − μᵢ)." in text
    assert "∂fᵢ/∂μᵢ · ∂μᵢ/∂ηᵢ = μᵢ − yᵢ" in text


@pytest.mark.parametrize(
    ("likelihood", "gradient"),
    [
        ("y ~ Bernoulli(sigmoid(f(x, theta)))", "∇J(θ) = Σᵢ (μᵢ − yᵢ) ∇_θ f(xᵢ, θ) + 2λ θ"),
        ("y ~ Categorical(softmax(f(x, theta)))", "∇J(θ) = Σᵢ Σₖ (qₖᵢ − 𝟙[yᵢ = k]) ∇_θ fₖ(xᵢ, θ) + 2λ θ"),
    ],
)
def test_a_network_gets_the_chain_rule_and_no_claim_about_a_linear_model(likelihood, gradient):
    text = said(f"{likelihood}; theta ~ Normal(0, s)", "derivatives scikit-learn")
    assert gradient in text and "∇_θ² f" in text
    assert "scikit-learn" not in text and not re.search("so J is convex|J is strictly convex", text)


def test_the_cases_of_two_sided_censoring_do_not_nest():
    assert " or " not in said("y ~ Censored(Normal(w @ x, 1), lower=0, upper=1)", "derivatives").partition("With X")[0]


def test_a_wrong_jacobian_of_a_summary_is_caught(monkeypatch):
    derivation = model("softmax").derivation
    right = LogSumExp.jacobian.func
    wrong = property(lambda summary: replace(right(summary), slope=2 * right(summary).slope))
    monkeypatch.setattr(LogSumExp, "jacobian", wrong)
    with pytest.raises(FailedStep):
        entry_derivatives(derivation.data, SpotChecker(derivation.assumptions))


def test_symbols_rename_functions_and_distributions():
    text = said("logistic_ridge", symbols={"sigmoid": "expit", "Normal": "Gauss", "SignedBernoulli": "B"})
    assert "yᵢ ~ B(expit(wᵀxᵢ))" in text and "wⱼ ~ Gauss(0, σ_w²)" in text and "σ(" not in text


def test_halves():
    assert "J(w) = ½ Σᵢ (yᵢ − wᵀxᵢ)² + λ/2 · ‖w‖₂², λ = σ²/σ_w²." in said("ridge", halves=True)
    assert "generated code" not in said("ridge", halves=True)
    assert "+ λ ‖w‖₁, λ = σ²/b_w. In the generated code, lam is 2λ." in said("lasso", halves=True)


def test_a_plain_number_is_not_called_lambda():
    text = said("y ~ Normal(w @ x, 2); w ~ Normal(0, 1)", "default")
    assert "+ 4‖w‖₂²" in text and "λ" not in text


def test_maximising_boxes_the_log_likelihood():
    source = model("cross_entropy").latex(goal="maximise", sections="result")
    assert r"\boxed{\ell(w) = " in source and source.count(r"\boxed") == 1 and "J(w) = " in source


def test_no_line_breaks_inside_an_indicator():
    a, b = sp.symbols("a b", real=True)
    printed = Printer(Notation(), 30)(sum(Indicator(sp.Eq(a + k, b)) * sp.log(a + k) for k in range(4)))
    for pieces in (printed.tex_pieces, printed.text_pieces):
        lines = [line for line, _ in break_lines(pieces, 4, 0)]
        assert len(lines) > 4 and all(line.count("[") == line.count("]") for line in lines)


def test_only_the_sections_asked_for_appear_and_in_their_own_order():
    text = model("ridge").text(sections=["checks", "derivation"])
    assert text.index("Bayes") < text.index("Checks") and "Assumptions" not in text and "Hessian" not in text
    assert "7 of the derivation's 9 steps proved" in said("ridge", "checks")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sections": ["derivaton"]}, "Did you mean derivation"),
        ({"sections": []}, "is empty"),
        ({"sections": "scikit-learn"}, "has no scikit-learn"),
        ({"halves": "no"}, "True or False"),
        ({"fragment": True}, "cannot be a fragment"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(WhylossError, match=message):
        model("coin").slides(**options)


@needs_tex
def test_a_fragment_needs_no_headings_and_its_result_can_be_cited():
    fragment = model("ridge").latex(fragment=True, headings=False)
    assert "section" not in fragment and r"\label{ridge:result}" in fragment
    content, log = pdf.typeset(in_plain_article(fragment), "pdflatex")
    assert "Overfull" not in log and "Assumptions" not in printed_text(content)


@needs_tex
def test_slides_hold_the_whole_document_and_nothing_overflows():
    deck = Collection(model("ridge"), model("tobit")).slides(title="Lecture 3")
    content, log = pdf.typeset(deck, "pdflatex")
    assert "Overfull" not in log and "Derivation (continued)" in printed_text(content)
    article = model("tobit").latex(width=39)
    assert all(line.split("&")[-1].strip(r" \*") in deck for line in article.splitlines() if line.startswith("  "))
