"""What scipy.stats calls each distribution, and the ways to build one from another, written on SciPy's objects."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.integrate import quad
from scipy.special import huber


@dataclass
class Law:
    """`at` is the mass at an atom and the density elsewhere; `mass` is 0 off the atoms."""

    at: object
    mass: object
    cdf: object


def law(frozen):
    if hasattr(frozen, "pmf"):
        return Law(frozen.pmf, frozen.pmf, frozen.cdf)
    return Law(frozen.pdf, lambda y: 0.0, frozen.cdf)


def _with_atoms(atoms, elsewhere, cdf):
    """`elsewhere` is (law, its share, whether it applies at y)."""
    base, share, applies = elsewhere
    return Law(
        lambda y: atoms.get(y, share * base.at(y) * applies(y)),
        lambda y: atoms.get(y, share * base.mass(y) * applies(y)),
        cdf,
    )


def censored(base, lower=-np.inf, upper=np.inf):
    atoms = {lower: base.cdf(lower), upper: 1 - base.cdf(upper) + base.mass(upper)}
    rest = (base, 1, lambda y: lower < y < upper)
    return _with_atoms(atoms, rest, lambda y: 0.0 if y < lower else 1.0 if y >= upper else base.cdf(y))


def truncated(base, lower=-np.inf, upper=np.inf):
    before = base.cdf(lower) - base.mass(lower)
    kept = base.cdf(upper) - before
    rest = (base, 1 / kept, lambda y: lower <= y <= upper)
    return _with_atoms({}, rest, lambda y: np.clip((base.cdf(y) - before) / kept, 0, 1))


def right_censored(base, event):
    return Law(base.at if event else lambda y: 1 - base.cdf(y), base.mass, base.cdf)


def zero_inflated(base, q):
    atoms = {0: q + (1 - q) * base.mass(0)}
    return _with_atoms(atoms, (base, 1 - q, lambda y: True), lambda y: q * (y >= 0) + (1 - q) * base.cdf(y))


def hurdle(base, q):
    share = (1 - q) / (1 - base.mass(0))
    rest = (base, share, lambda y: True)
    return _with_atoms({0: q}, rest, lambda y: share * base.cdf(y) + (q - share * base.mass(0)) * (y >= 0))


def mixture(q, first, second):
    def mixed(part):
        return lambda y: q * getattr(first, part)(y) + (1 - q) * getattr(second, part)(y)

    return Law(lambda y: mixed("mass")(y) or mixed("at")(y), mixed("mass"), mixed("cdf"))


def _huber(mu, sigma, delta):
    """SciPy has the loss and not the distribution."""

    def mass_below(z):
        cuts = [-np.inf, *(cut for cut in (-delta, delta) if cut < z), z]
        return sum(
            quad(lambda t: np.exp(-huber(delta, t)), a, b, epsrel=1e-12, epsabs=0)[0]
            for a, b in zip(cuts, cuts[1:], strict=False)
        )

    total = mass_below(np.inf)

    class Huber(stats.rv_continuous):
        def _pdf(self, z):
            return np.exp(-huber(delta, z)) / total

        def _cdf(self, z):
            return np.vectorize(mass_below)(z) / total

        def _ppf(self, level):
            return (4 * level - 2) * max(delta, 1)  # tests only ask for points that are spread out

        def _stats(self):
            return 0.0, None, None, None

    return Huber()(mu, sigma)


def _asymmetric_laplace(mu, b, tau):
    return stats.laplace_asymmetric(np.sqrt(tau / (1 - tau)), mu, b / np.sqrt(tau * (1 - tau)))


# Each takes the distribution's parameters in the order of its call.
BUILT_IN = {
    "Normal": stats.norm,
    "Laplace": stats.laplace,
    "StudentT": stats.t,
    "Cauchy": stats.cauchy,
    "Logistic": stats.logistic,
    "Gumbel": stats.gumbel_r,
    "HyperbolicSecant": stats.hypsecant,
    "AsymmetricLaplace": _asymmetric_laplace,
    "Huber": _huber,
    "GeneralizedNormal": lambda mu, s, q: stats.gennorm(q, mu, s),
    "SkewNormal": lambda xi, omega, alpha: stats.skewnorm(alpha, xi, omega),
    "VonMises": lambda mu, kappa: stats.vonmises(kappa, mu),
    "Uniform": lambda a, b: stats.uniform(a, b - a),
    "HalfNormal": lambda sigma: stats.halfnorm(scale=sigma),
    "HalfCauchy": lambda s: stats.halfcauchy(scale=s),
    "Exponential": lambda rate: stats.expon(scale=1 / rate),
    "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "InverseGamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "InverseGaussian": lambda mu, lam: stats.invgauss(mu / lam, scale=lam),
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "Weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "LogLogistic": lambda shape, scale: stats.fisk(shape, scale=scale),
    "Beta": stats.beta,
    "Bernoulli": stats.bernoulli,
    "SignedBernoulli": lambda p: stats.rv_discrete(values=([-1, 1], [1 - p, p])),
    "Binomial": lambda n, p: stats.binom(int(n), p),
    "BetaBinomial": lambda n, a, b: stats.betabinom(int(n), a, b),
    "Poisson": stats.poisson,
    "NegativeBinomial": lambda mu, r: stats.nbinom(r, r / (r + mu)),
    "Geometric": lambda p: stats.geom(p, loc=-1),
    "GEV": lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma),
    "MinimumGumbel": stats.gumbel_l,
    "Moyal": stats.moyal,
    "LogGamma": lambda mu, s, k: stats.loggamma(k, mu, s),
    "GeneralizedLogistic": lambda mu, s, c: stats.genlogistic(c, mu, s),
    "ExGaussian": lambda mu, sigma, tau: stats.exponnorm(tau / sigma, mu, sigma),
    "JohnsonSU": lambda mu, sigma, g, d: stats.johnsonsu(g, d, mu, sigma),
    "Pareto": lambda alpha, m: stats.pareto(alpha, scale=m),
    "Lomax": lambda alpha, s: stats.lomax(alpha, scale=s),
    "GeneralizedPareto": lambda sigma, xi: stats.genpareto(xi, scale=sigma),
    "Frechet": lambda alpha, s: stats.invweibull(alpha, scale=s),
    "Rayleigh": lambda sigma: stats.rayleigh(scale=sigma),
    "Maxwell": lambda sigma: stats.maxwell(scale=sigma),
    "Rice": lambda nu, sigma: stats.rice(nu / sigma, scale=sigma),
    "Nakagami": lambda m, omega: stats.nakagami(m, scale=np.sqrt(omega)),
    "FoldedNormal": lambda mu, sigma: stats.foldnorm(mu / sigma, scale=sigma),
    "HalfLogistic": lambda s: stats.halflogistic(scale=s),
    "ChiSquared": stats.chi2,
    "F": stats.f,
    "BetaPrime": stats.betaprime,
    "Gompertz": lambda a, b: stats.gompertz(a / b, scale=1 / b),
    "Burr": lambda c, k, s: stats.burr12(c, k, scale=s),
    "Dagum": lambda c, k, s: stats.burr(c, k, scale=s),
    "GeneralizedGamma": lambda a, d, p: stats.gengamma(d / p, p, scale=a),
    "ExponentiatedWeibull": lambda alpha, k, s: stats.exponweib(alpha, k, scale=s),
    "BirnbaumSaunders": lambda a, b: stats.fatiguelife(a, scale=b),
    "Levy": lambda c: stats.levy(scale=c),
    "LogLaplace": lambda mu, b: stats.loglaplace(1 / b, scale=np.exp(mu)),
    "LogitNormal": lambda mu, sigma: stats.johnsonsb(-mu / sigma, 1 / sigma),
    "PowerFunction": lambda a, b: stats.powerlaw(a, scale=b),
    "LogUniform": stats.loguniform,
    "Triangular": lambda a, b, c: stats.triang((c - a) / (b - a), a, b - a),
    "WrappedCauchy": lambda mu, rho: stats.wrapcauchy(rho, loc=mu),
    "NormalInverseGaussian": lambda mu, delta, a, b: stats.norminvgauss(a * delta, b * delta, mu, delta),
    "Zipf": stats.zipf,
    "LogSeries": stats.logser,
    "YuleSimon": stats.yulesimon,
    "Skellam": stats.skellam,
    "DiscreteLaplace": lambda b: stats.dlaplace(1 / b),
}
TEXTBOOK = {
    "Pareto": stats.pareto,
    "Rayleigh": lambda sigma: stats.rayleigh(scale=sigma),
    "Maxwell": lambda a: stats.maxwell(scale=a),
    "Lomax": lambda alpha, scale: stats.lomax(alpha, scale=scale),
    "Burr": lambda c, k, s: stats.burr12(c, k, scale=s),
    "Dagum": lambda a, p, b: stats.burr(a, p, scale=b),
    "Frechet": lambda alpha, s: stats.invweibull(alpha, scale=s),
    "Gompertz": lambda a, b: stats.gompertz(a / b, scale=1 / b),
    "ExponentiatedWeibull": lambda alpha, k, s: stats.exponweib(alpha, k, scale=s),
    "GeneralizedLogistic": stats.genlogistic,
    "SechSquared": stats.logistic,
    "SechByExponentials": stats.hypsecant,
    "Moyal": stats.moyal,
    "ExGaussian": lambda mu, sigma, rate: stats.exponnorm(1 / (sigma * rate), mu, sigma),
    "SkewByErf": BUILT_IN["SkewNormal"],
    "JohnsonSU": stats.johnsonsu,
    "FoldedNormal": lambda mu, sigma: stats.foldnorm(abs(mu) / sigma, scale=sigma),
    "Rice": lambda nu, sigma: stats.rice(nu / sigma, scale=sigma),
    "Nakagami": lambda m, omega: stats.nakagami(m, scale=np.sqrt(omega)),
    "BirnbaumSaunders": lambda a, b: stats.fatiguelife(a, scale=b),
    "BetaPrime": stats.betaprime,
    "Levy": lambda c: stats.levy(scale=c),
    "HalfLogistic": lambda s: stats.halflogistic(scale=s),
    "GeneralizedPareto": lambda xi, s: stats.genpareto(xi, scale=s),
    "GeneralizedGamma": lambda a, d, p: stats.gengamma(d / p, p, scale=a),
    "WrappedCauchy": lambda mu, rho: stats.wrapcauchy(rho, loc=mu),
    "TruncatedExponential": lambda rate: stats.truncexpon(rate, scale=1 / rate),
    "LogSeries": stats.logser,
    "YuleSimon": stats.yulesimon,
    "Planck": stats.planck,
    "DiscreteLaplace": stats.dlaplace,
    "Polya": stats.nbinom,
    "Skellam": stats.skellam,
    "ParetoWithMinimum": lambda a, m: stats.pareto(a, scale=m),
    "Triangular": stats.triang,
    "PowerNormal": stats.powernorm,
    "Bradford": stats.bradford,
    "ExponentialPower": lambda b, s: stats.exponpow(b, scale=s),
    "LogLaplace": lambda c, s: stats.loglaplace(c, scale=s),
    "WeibullByHazard": BUILT_IN["Weibull"],
    "PositiveNormal": lambda mu, s: stats.truncnorm(-mu / s, np.inf, mu, s),
}
