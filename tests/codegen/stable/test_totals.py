"""Series and integrals that have no closed form, against brute force and SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from whyloss import Distribution, Model, WhylossError
from whyloss.codegen.runtime.totals import _log_integral, _log_sum

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a module silences these around its kernels


def drafted(statement, **arguments):
    return Model(statement, **arguments).modules.draft("numpy")


def poisson_term(k, t):
    return k * t - special.gammaln(k + 1), k, 0.0


def poisson_profile(k, t):
    return k * t - special.gammaln(k + 1), t - special.digamma(k + 1)


def test_a_series_and_its_derivatives_at_narrow_and_wide_peaks():
    t = np.log([1e-9, 0.3, 8.0, 14.0, 40.0, 3000.0])
    found = _log_sum(0.0, np.inf, t, term=poisson_term, profile=poisson_profile, count=1)
    np.testing.assert_allclose(found, [np.exp(t)] * 3, rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("upper", [0.0, 60.0, 81.0, 500.0, np.inf])
def test_a_slow_series_to_any_limit(upper):
    term, profile = (lambda k: (-1.5 * np.log1p(k),)), (lambda k: (-1.5 * np.log1p(k), -1.5 / (1 + k)))
    exact = special.zeta(1.5, 1) - (special.zeta(1.5, upper + 2) if upper < np.inf else 0)
    assert np.exp(_log_sum(0.0, upper, term=term, profile=profile, count=0)[0]) == pytest.approx(exact, rel=1e-12)


def test_an_integral_that_does_not_settle_is_not_a_number():
    def profile(u):
        return np.log(2 + np.cos(400 * u)) - u, -1.0 + 0 * u

    assert np.isnan(_log_integral(0.0, np.inf, term=lambda u: profile(u)[:1], profile=profile, count=0)[0])


def test_a_missing_cdf_is_a_quadrature():
    eta = np.array([-3.0, 0.4, 9.0])
    nll = drafted("y ~ Censored(SkewNormal(w @ x, 2, 3), lower=0)").nll(0.0, eta)
    np.testing.assert_allclose(nll[:2], -stats.skewnorm.logcdf(0, 3, eta[:2], 2), rtol=1e-7)
    assert nll[2] > 100  # where SciPy's own has lost its digits


def test_a_missing_cdf_of_counts_is_a_sum():
    trials = np.array([5.0, 70.0, 900.0])
    nll = drafted("y ~ Censored(BetaBinomial(m, exp(w @ x), 2), upper=4)").nll(4.0, 0.5, trials)
    np.testing.assert_allclose(nll, -stats.betabinom.logsf(3, trials.astype(int), np.exp(0.5), 2), rtol=1e-8)


def test_tweedie_is_a_poisson_number_of_gamma_amounts():
    y, (mu, phi, p), counts = np.array([0.0, 0.4, 6.0]), (2.0, 0.3, 1.4), np.arange(1, 300)[:, None]
    rate, shape, scale = mu ** (2 - p) / (phi * (2 - p)), (2 - p) / (p - 1), phi * (p - 1) * mu ** (p - 1)
    terms = stats.poisson.logpmf(counts, rate) + stats.gamma.logpdf(y[1:], counts * shape, scale=scale)
    nll = drafted("y ~ Tweedie(exp(w @ x), phi, p)").nll(y, np.log(mu), phi, p)
    np.testing.assert_allclose(nll, [rate, *-special.logsumexp(terms, axis=0)], rtol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["numba", "jax", "torch"])
def test_every_target_sums_a_series(target):
    pytest.importorskip(target)
    model, y = Model("y ~ Tweedie(exp(w @ x), phi, p)"), np.array([0.0, 1.5, 40.0])
    found, wanted = (model.modules.draft(name).nll(y, 0 * y, 0.3, 1.6) for name in (target, "numpy"))
    np.testing.assert_allclose(found, wanted, rtol=1e-4 if target == "jax" else 1e-12)


def test_a_users_series_is_checked_as_any_density_is():
    def entry(first):
        return Distribution(
            "D", f"a^y/factorial(y)/sum(a^j/factorial(j), j, {first}, inf)", "0..inf", {"a": "positive"}
        )

    entry(0).check()
    with pytest.raises(WhylossError, match="not to 1"):
        entry(1).check()


def test_a_point_mass_counts_towards_the_total():
    def entry(mass):
        return Distribution("D", "q*exp(-y)", "[0, inf)", {"q": "(0, 1)"}, atoms={0: mass})

    nll = drafted("y ~ Censored(D(q), upper=2)", distributions=[entry("1 - q")]).nll([0.0, 1.0, 2.0], 0.25)
    np.testing.assert_allclose(nll, [-np.log(0.75), 1 - np.log(0.25), 2 - np.log(0.25)], rtol=1e-12)
    with pytest.raises(WhylossError, match="not to 1"):
        entry("q").check()
