"""Newton's method on objectives that come from no model, and priors whose kinks move."""

import numpy as np
import pytest
from scipy import optimize, special

from whyloss import Model
from whyloss.fitting.objective.protocol import Derivatives, Traits
from whyloss.fitting.solvers.newton import newton
from whyloss.fitting.solvers.outcomes import Failure


class Inner:
    """u - a·log(u), which is least at u = a."""

    traits = Traits(open_ends=np.array([[0.0], [np.inf]]))

    def __init__(self, a):
        self.a = a

    def value(self, u):
        return float(u[0] - self.a * np.log(u[0]))

    def derivatives(self, u, order, rough):
        return Derivatives(self.value(u), 1 - self.a / u, np.diag(self.a / u**2))


class Outer:
    """-2·a, less the minimum of `Inner`. Its slope is log(a) - 2."""

    traits = Inner.traits

    def value(self, a):
        return self.derivatives(a, 1, False).value

    def derivatives(self, a, order, rough):
        inner = newton(Inner(a[0]), np.ones(1))
        return Derivatives(-2 * a[0] - inner.value, np.log(inner.theta) - 2, np.diag(1 / inner.theta))


def test_a_solver_runs_inside_a_solver():
    assert newton(Outer(), np.full(1, 50.0)).theta == pytest.approx([np.exp(2)], rel=1e-9)


def test_any_objective_is_told_when_it_has_no_minimum():
    with pytest.raises(Failure) as caught:
        newton(Inner(-1.0), np.ones(1))
    assert caught.value.kind == "unbounded"


@pytest.mark.parametrize(
    "likelihood, centre, place",
    [
        ("Normal(w @ x, sigma)", "2*m", lambda m: 2 * m),
        ("Bernoulli(sigmoid(w @ x))", "exp(m) - 1", np.expm1),
    ],
)
@pytest.mark.slow
def test_a_priors_kink_may_move_with_an_unknown(likelihood, centre, place):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 6))
    eta = X @ [0.5, 0.5, 0.55, 0.45, 1.5, -1]
    y = eta + random.normal(size=200) if "Normal" in likelihood else random.random(200) < special.expit(eta)
    prior, table = f"w ~ Laplace({centre}, 1/8)", {"x": X, "y": y}
    fit = Model(f"y ~ {likelihood}", prior, estimate=["m"]).fit(table)
    held = Model(f"y ~ {likelihood}", "w ~ Laplace(c, 1/8)")
    best = optimize.minimize_scalar(
        lambda c: held.fit(table, {"c": c}).objective, bounds=(0, 1), options={"xatol": 1e-9}
    )
    assert place(fit.estimates["m"]) == pytest.approx(best.x, abs=1e-6)
    assert fit.estimates["w"] == pytest.approx(held.fit(table, {"c": best.x}).estimates["w"], abs=1e-6)
    assert "kink" in fit.withheld
