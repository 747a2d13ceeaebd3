"""Every distribution against scipy.stats. A new entry of the catalogue is checked without new code."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from handwritten import counterparts as c
from scipy import stats
from scipy.special import gammaln, logsumexp

from whyloss import Model, WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions import catalogue
from whyloss.derive.distributions.distribution import FORMULA_KEYS
from whyloss.derive.model.reading import read_model
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.symbolic.sampling import Sampler

BUILT_IN = {entry.name: entry for entry in catalogue.built_in()}
TEXTBOOK = {entry.name: entry for entry in catalogue.load(Path(__file__).parents[2] / "textbook_densities.toml")}
PAIRS = [
    pytest.param(entries[name], counterpart, id=name)
    for entries, table in ((BUILT_IN, c.BUILT_IN), (TEXTBOOK, c.TEXTBOOK))
    for name, counterpart in table.items()
]


def value(formula, values):
    with mp.workprec(100):
        return float(Point(values)(formula))


# Integrating Tweedie's series takes a minute. It is compared with a Poisson sum of gammas instead.
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "Tweedie"])
def test_definition_passes_the_checks_that_it_skips_at_run_time(name):
    BUILT_IN[name].check()


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Binomial"])
def test_those_checks_catch_a_planted_fault(name):
    entry = BUILT_IN[name]
    for key in (key for key in (*FORMULA_KEYS, "mean") if getattr(entry, key)):
        with pytest.raises(WhylossError):
            replace(entry, **{key: f"1.01*({getattr(entry, key)})"}).check()


@pytest.mark.parametrize(("entry", "counterpart"), PAIRS)
def test_against_scipy(entry, counterpart):
    definition = entry.definition
    sampler, support = Sampler(definition.parameters, seed=5), definition.support
    for values in (sampler.draw() for _ in range(3)):
        frozen = counterpart(*(values[symbol] for symbol in definition.parameters))
        theirs = c.law(frozen)
        lower, upper = value(support.lower, values), value(support.upper, values)
        circular = upper - lower == 2 * np.pi
        if not circular:
            assert frozen.support() == pytest.approx((lower, upper))
        for y in frozen.ppf(np.array([0.01, 0.2, 0.5, 0.8, 0.97])):
            at = values | {definition.variable: (y - lower) % (2 * np.pi) + lower if circular else float(y)}
            assert value(entry.unchecked_density, at) == pytest.approx(theirs.at(y), rel=1e-9)
            if set(definition.formulas) != {"density"} or support.values:
                tails = [value(tail, at) for tail in entry.tails]
                assert tails == pytest.approx([frozen.cdf(y), frozen.sf(y)], rel=1e-9, abs=1e-14)
        if definition.mean is not None and np.isfinite(mean := frozen.mean()):
            assert value(definition.mean, values) == pytest.approx(mean, rel=1e-9)


def test_quasi_tweedie_is_a_poisson_sum_of_gammas_up_to_a_factor_free_of_mu():
    entry, phi, p = BUILT_IN["QuasiTweedie"], 1.3, 1.4
    counts = np.arange(1, 200)
    for y in (0.0, 0.4, 6.0):
        gaps = []
        for mu in (0.3, 1.0, 4.5):
            rate, shape, scale = mu ** (2 - p) / (phi * (2 - p)), (2 - p) / (p - 1), phi * (p - 1) * mu ** (p - 1)
            terms = stats.poisson.logpmf(counts, rate) + stats.gamma.logpdf(y, counts * shape, scale=scale)
            values = dict(zip([*entry.definition.parameters, entry.definition.variable], (mu, phi, p, y), strict=True))
            gaps.append(np.log(value(entry.unchecked_density, values)) - (logsumexp(terms) if y else -rate))
        assert np.ptp(gaps) < 1e-12


def test_the_multivariate_normal_prior():
    module = Model("y ~ Poisson(exp(w @ x))", "w ~ MultivariateNormal(m, S)").compile()
    w, center, covariance = np.array([0.3, -1.1]), np.array([1.0, 0.5]), np.array([[2.0, 0.6], [0.6, 0.9]])
    expected = 1 + gammaln(3) - stats.multivariate_normal(center, covariance).logpdf(w)
    assert module.neg_log_posterior(w, [[0, 0]], [2], center, covariance) == pytest.approx(expected, rel=1e-12)


ETA = 0.6
NORMAL, LAPLACE = c.law(stats.norm(ETA, 2)), c.law(stats.laplace(-1, 0.5))
POISSON, GEOMETRIC = c.law(stats.poisson(np.exp(ETA))), c.law(stats.geom(0.2, loc=-1))
GAMMA, WEIBULL = c.law(stats.gamma(3, scale=np.exp(-ETA))), c.law(stats.weibull_min(1.5, scale=np.exp(ETA)))
TEXTS = {
    "N": "Normal(w @ x, 2)",
    "L": "Laplace(-1, 0.5)",
    "P": "Poisson(exp(w @ x))",
    "G": "Gamma(3, exp(w @ x))",
    "W": "Weibull(1.5, exp(w @ x))",
}
COMBINED = [
    ("Censored({N}, lower=0)", c.censored(NORMAL, lower=0), [0, 0.3, 4]),
    ("Censored({N}, lower=-1, upper=2)", c.censored(NORMAL, -1, 2), [-1, 0.3, 2]),
    ("Censored({P}, lower=1, upper=4)", c.censored(POISSON, 1, 4), [1, 2, 3, 4]),
    ("Censored({G}, upper=2)", c.censored(GAMMA, upper=2), [0.3, 2]),
    ("RightCensored({W}, 1)", c.right_censored(WEIBULL, 1), [0.3, 4]),
    ("RightCensored({W}, 0)", c.right_censored(WEIBULL, 0), [0.3, 4]),
    ("Truncated({N}, lower=-1, upper=2)", c.law(stats.truncnorm(-0.8, 0.7, ETA, 2)), [-1, 0.3, 2]),
    ("Truncated({N}, upper=2)", c.truncated(NORMAL, upper=2), [-4, 2]),
    ("Truncated({P}, lower=1)", c.truncated(POISSON, lower=1), [1, 2, 7]),
    ("Truncated({P}, lower=2, upper=5)", c.truncated(POISSON, 2, 5), [2, 3, 5]),
    ("ZeroInflated({P}, 0.3)", c.zero_inflated(POISSON, 0.3), [0, 1, 5]),
    ("ZeroInflated({G}, 0.3)", c.hurdle(GAMMA, 0.3), [0, 0.4, 5]),
    ("Hurdle({P}, 0.3)", c.hurdle(POISSON, 0.3), [0, 1, 5]),
    ("Hurdle({N}, 0.3)", c.hurdle(NORMAL, 0.3), [-1, 0, 2]),
    ("Mixture(0.3, {N}, {L})", c.mixture(0.3, NORMAL, LAPLACE), [-2, 0, 3]),
    ("Mixture(0.3, {G}, {L})", c.mixture(0.3, GAMMA, LAPLACE), [-2, 0.5, 3]),
    ("Mixture(0.3, {P}, Geometric(0.2))", c.mixture(0.3, POISSON, GEOMETRIC), [0, 1, 9]),
    ("Censored(Truncated({N}, lower=-1), upper=2)", c.censored(c.truncated(NORMAL, -1), upper=2), [-1, 1, 2]),
    ("Truncated(Censored({N}, lower=0), upper=2)", c.truncated(c.censored(NORMAL, 0), upper=2), [0, 1, 2]),
    ("Censored(ZeroInflated({P}, 0.3), upper=3)", c.censored(c.zero_inflated(POISSON, 0.3), upper=3), [0, 1, 3]),
    ("Truncated(Hurdle({P}, 0.3), upper=4)", c.truncated(c.hurdle(POISSON, 0.3), upper=4), [0, 1, 4]),
    ("ZeroInflated(Censored({N}, lower=0), 0.3)", c.zero_inflated(c.censored(NORMAL, 0), 0.3), [0, 1.5]),
    ("Hurdle(Censored({N}, lower=0), 0.3)", c.hurdle(c.censored(NORMAL, 0), 0.3), [0, 1.5]),
    ("Hurdle(Truncated({P}, upper=4), 0.3)", c.hurdle(c.truncated(POISSON, upper=4), 0.3), [0, 1, 4]),
    ("Censored(Mixture(0.3, {N}, {L}), lower=0)", c.censored(c.mixture(0.3, NORMAL, LAPLACE), 0), [0, 1.5]),
    ("Mixture(0.3, Censored({N}, lower=0), {L})", c.mixture(0.3, c.censored(NORMAL, 0), LAPLACE), [-1, 0, 1.5]),
    ("RightCensored(Mixture(0.3, {W}, {G}), 0)", c.right_censored(c.mixture(0.3, WEIBULL, GAMMA), 0), [0.3, 4]),
    ("RightCensored(Truncated({W}, lower=1), 0)", c.right_censored(c.truncated(WEIBULL, 1), 0), [1.3, 4]),
    ("Censored(Pareto(exp(w @ x)), upper=2)", c.censored(c.law(stats.pareto(np.exp(ETA))), upper=2), [1.3, 2]),
    ("Truncated(Frechet(2, exp(w @ x)), lower=1)", c.truncated(c.law(stats.invweibull(2, 0, np.exp(ETA))), 1), [1, 3]),
]


@pytest.mark.parametrize(("text", "theirs", "responses"), COMBINED, ids=[case[0] for case in COMBINED])
def test_combinators(text, theirs, responses):
    likelihood = read_model([f"y ~ {text.format(**TEXTS)}"], (), (), tuple(TEXTBOOK.values())).likelihood
    tails = likelihood.law.tails_anywhere(likelihood.variable)
    for y in responses:
        at = {likelihood.variable: y, likelihood.slots[0].symbol: ETA}
        assert value(likelihood.density, at) == pytest.approx(theirs.at(y), rel=1e-10)
        assert [value(tail, at) for tail in tails] == pytest.approx([theirs.cdf(y), 1 - theirs.cdf(y)], abs=1e-12)
