"""Documents of models with vectors, indices, several observed variables or latent ones."""

from functools import cache

import pytest
from typesetting import needs_tex, overfull_lines

from whyloss import Collection, Model, WhylossError

LDA = "y ~ Categorical(p); x ~ MultivariateNormal(mu[y], Sigma)"
FACTORISATION = "r ~ Normal(U[u] @ V[v], sigma); U ~ Normal(0, tau); V ~ Normal(0, tau)"
MIXTURE = "z ~ Categorical(pi); y ~ Normal(mu[z], sigma[z])"


@cache
def model(source):
    return Model(source, latent="z" if source.startswith("z ~") else ())


def said(source, sections):
    return " ".join(model(source).text(400, sections=sections).split())


@pytest.mark.parametrize(
    ("source", "phrases"),
    [
        (LDA, ["Linear discriminant analysis", "(xᵢ − μ_yᵢ)ᵀΣ⁻¹ (xᵢ − μ_yᵢ) + log det Σ", "Σₖ pₖ = 1", "xᵢ ∈ ℝ^d"]),
        (LDA.replace("Sigma", "Sigma[y]"), ["Quadratic discriminant analysis", "log det Σ_yᵢ]"]),
        ("y ~ Multinomial(m, p)", ["mᵢ! Πₖ pₖ^(yᵢₖ)/yᵢₖ!", "mᵢ = Σₖ yᵢₖ"]),
        ("y ~ MultivariateNormal(W @ x + b, Sigma)", ["yᵢ ~ 𝒩(W xᵢ + b, Σ)", "(yᵢ − W xᵢ − b)ᵀΣ⁻¹"]),
        ("y[k] ~ Normal(W[k] @ x, sigma[k])", ["Σᵢ Σₖ [log σₖ + (yᵢₖ − Wₖᵀxᵢ)²/(2σₖ²)]"]),
        (MIXTURE, ["Σᵢ log Σₖ πₖ 𝒩(yᵢ | μₖ, σₖ²)", "latent"]),
        ("y ~ Soft(Bernoulli(sigmoid(w @ x)))", ["No distribution is assumed"]),
        ("log(y) ~ Normal(m, s)", ["log yᵢ ~ 𝒩(m, s²)", "p(log yᵢ | m, s)", "L(m, s) = Πᵢ p(yᵢ | m, s)"]),
        ("y ~ IntervalCensored(Normal(m, 1), a, b)", ["yᵢ ~ 𝒩(m, 1)", "P(aᵢ ≤ yᵢ ≤ bᵢ)", "Πᵢ p(aᵢ, bᵢ | m)"]),
    ],
)
def test_statements_and_objectives(source, phrases):
    text = said(source, "result assumptions derivation")
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize(
    ("source", "phrases"),
    [
        (FACTORISATION, ["∇_Uⱼ J = Σᵢ gᵢ 𝟙[uᵢ = j] V_vᵢ + 2λ₁ Uⱼ", "need not be convex"]),
        ("y ~ Bernoulli(sigmoid(s[a] - s[b]))", ["= μᵢ − yᵢ", "∂J/∂sₖ = Σᵢ (g₁,ᵢ 𝟙[aᵢ = k] + g₂,ᵢ 𝟙[bᵢ = k])"]),
        ("y ~ Dirichlet(a)", ["= ψ(aₖ) − ψ(Σₗ aₗ) − log yᵢₖ"]),
        ("y ~ Multinomial(m, softmax(W @ x))", ["= qᵢₖ Σₗ yᵢₗ − yᵢₖ", "∇_Wₖ J = Σᵢ gᵢₖ xᵢ"]),
    ],
)
def test_gradients_are_the_textbook_ones(source, phrases):
    text = said(source, "derivatives")
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_a_loss_is_not_called_a_likelihood():
    text = said("y ~ Soft(Bernoulli(sigmoid(w @ x)))", "result derivation derivatives")
    assert not any(word in text for word in ("likelihood", "score", "Fisher"))


def test_one_rows_term_does_not_show_a_model_with_labels_to_be_unbounded():
    assert "unbounded" not in said("y ~ Normal(mu[g], sigma[g])", "result")


def test_a_figure_is_refused_where_there_is_no_one_density_to_draw():
    with pytest.raises(WhylossError, match="one number"):
        model(LDA).figure()


@needs_tex
@pytest.mark.slow
def test_they_fit_the_page():
    sources = (
        LDA,
        FACTORISATION,
        MIXTURE,
        "y ~ N(mu, Sigma); Sigma ~ InverseWishart(nu, S)",
        "y ~ Dirichlet(exp(W @ x))",
    )
    notes = Collection(map(model, sources))
    assert overfull_lines(notes.latex()) == overfull_lines(notes.slides(index="superscript", goal="maximise")) == []
