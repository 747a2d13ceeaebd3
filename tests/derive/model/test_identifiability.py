import numpy as np
import pytest

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.model.reading import read_model
from whyloss.derive.model.reading.identifiability import tied_unknowns


@pytest.mark.parametrize(
    ("text", "tied"),
    [
        ("y ~ N(a*exp(b + c*x), s)", "a b"),
        ("y ~ Bernoulli(Phi((a + b*x)/s))", "a b s"),
        ("y ~ Mixture(q, Bernoulli(p1), Bernoulli(p2))", "q p1 p2"),
        ("y = a + eps; eps ~ Laplace(m, s)", "a m"),
        ("y ~ OrderedLogistic(w @ x + b, c)", "c b"),
        ("y ~ Uniform(0, a*b)", "a b"),
        ("y ~ Uniform(a, b)", ""),
        ("y ~ N(where(x > c, a, b), 1)", ""),
        ("y ~ N(where(x > 1000, a, b), s)", ""),
        ("y ~ N(a*tanh(x + 1990) + b, 1)", ""),
        ("y ~ N(a*exp(-b*x) + c*exp(-d*x), s)", ""),
        ("y ~ N(a*x^30 + b*x^2 + c*x^31, s)", ""),
        ("y ~ N(w @ x + b, exp(v @ x))", ""),
        ("y ~ N(a + b, 1); a ~ N(0, 1); b ~ N(0, 1)", ""),
        ("y ~ Categorical(softmax(W @ x))", ""),
    ],
)
def test_the_rank_test_finds_the_ties_and_no_others(text, tied):
    assert tied_unknowns(read_model([text])) == tied.split()


@pytest.mark.parametrize(
    ("text", "options"),
    [("y ~ N(w @ x + v @ x, 1)", {}), ("y ~ Bernoulli(Phi((w @ x)/s))", {"estimate": "s"})],
)
def test_what_no_binding_could_mend_is_refused_at_once(text, options):
    with pytest.raises(WhylossError, match="No data could tell w and [vs] apart"):
        Model(text, **options)


def test_a_redundant_density_of_ones_own_is_refused():
    wait = Distribution("Wait", "a/b*exp(-a*y/b)", "positive", {"a": "positive", "b": "positive"})
    with pytest.raises(WhylossError, match=r"a and b apart.*known=\['b'\]"):
        Model("y ~ Wait(a, b)", distributions=[wait]).latex()


@pytest.mark.parametrize(
    ("text", "remedy"),
    [("y ~ N(b0 + b1*educ + b2*age, s)", "--per-row educ,age"), ("y ~ N(a + bx, s)", r"write b\*x")],
)
def test_the_refusal_says_what_was_probably_meant(text, remedy):
    with pytest.raises(WhylossError, match=remedy):
        Model(text).source()


def test_a_fit_may_still_find_that_a_symbol_is_data():
    t = np.arange(6.0)
    y = 1 + 2 * t + np.sin(t)
    model = Model("y ~ Normal(a + b*t, sigma)")
    assert model.fit({"y": y, "t": t}).estimates["b"] == pytest.approx(np.polyfit(t, y, 1)[0])
    with pytest.raises(WhylossError, match="apart"):
        model.fit({"y": y})
