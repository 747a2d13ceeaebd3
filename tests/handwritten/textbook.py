"""The named models' objectives and gradients as textbooks give them, written without whyloss.

Each function returns (objective, gradient), and takes the arguments of the generated `objective` under the same names.
"""

import numpy as np
from scipy.special import boxcox, digamma, expit, gammaln
from scipy.stats import norm


def coin(p, k, n):
    return -np.sum(k * np.log(p) + (n - k) * np.log(1 - p)), -np.sum(k) / p + np.sum(n - k) / (1 - p)


def coin_beta(p, k, n, a, b):
    """The prior counts as a - 1 more heads and b - 1 more tails."""
    return coin(p, np.sum(k) + a - 1, np.sum(n) + a + b - 2)


def least_squares(w, X, y):
    residual = y - X @ w
    return residual @ residual, -2 * X.T @ residual


def half_least_squares(theta, X, y):
    error = X @ theta - y
    return 0.5 * np.sum(error**2), X.T @ error


def logistic(w, X, y):
    margin = y * (X @ w)
    return np.sum(np.log(1 + np.exp(-margin))), -X.T @ (y / (1 + np.exp(margin)))


def cross_entropy(w, X, y):
    p = expit(X @ w)
    return -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p)), X.T @ (p - y)


def lad(w, X, y):
    residual = y - X @ w
    return np.sum(np.abs(residual)), -X.T @ np.sign(residual)


def _penalised(data, w, l1=0.0, l2=0.0):
    return data[0] + l1 * np.sum(np.abs(w)) + l2 * w @ w, data[1] + l1 * np.sign(w) + 2 * l2 * w


def ridge(w, X, y, lam):
    return _penalised(least_squares(w, X, y), w, l2=lam)


def lasso(w, X, y, lam):
    return _penalised(least_squares(w, X, y), w, l1=lam)


def elastic_net(w, X, y, lam1, lam2):
    return _penalised(least_squares(w, X, y), w, l1=lam1, l2=lam2)


def logistic_ridge(w, X, y, lam):
    return _penalised(logistic(w, X, y), w, l2=lam)


def lad_lasso(w, X, y, lam):
    return _penalised(lad(w, X, y), w, l1=lam)


def poisson(w, X, y):
    mu = np.exp(X @ w)
    return np.sum(mu - y * np.log(mu)), X.T @ (mu - y)


def negative_binomial(w, X, y, r):
    mu = np.exp(X @ w)
    return np.sum((y + r) * np.log(1 + mu / r) - y * np.log(mu)), X.T @ ((mu - y) / (1 + mu / r))


def gamma(w, X, y):
    mu = np.exp(X @ w)
    return np.sum(y / mu + np.log(mu)), X.T @ (1 - y / mu)


def tweedie(w, X, y, p):
    mu = np.exp(X @ w)
    return np.sum(mu ** (2 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p)), X.T @ ((mu - y) * mu ** (1 - p))


def probit(w, X, y):
    p = norm.cdf(X @ w)
    return -np.sum(np.log(np.where(y == 1, p, 1 - p))), X.T @ ((p - y) * norm.pdf(X @ w) / (p * (1 - p)))


def cloglog(w, X, y):
    rate = np.exp(X @ w)
    p = 1 - np.exp(-rate)
    return -np.sum(y * np.log(p) - (1 - y) * rate), X.T @ ((p - y) * rate / p)


def softmax(W, X, y):
    odds = np.exp(X @ W.reshape(-1, X.shape[1]).T)
    p = odds / odds.sum(axis=1, keepdims=True)
    one_hot = y[:, None] == np.arange(p.shape[1])
    return -np.sum(np.log(p[one_hot])), ((p - one_hot).T @ X).ravel()


def ordinal(params, X, y):
    w, cuts = np.split(params, [X.shape[1]])
    label, rows = y.astype(int), np.arange(len(y))
    cumulative = expit(np.r_[-np.inf, cuts, np.inf] - (X @ w)[:, None])
    above, below = cumulative[rows, label + 1], cumulative[rows, label]
    p = above - below
    by_cut = np.zeros_like(cumulative)
    by_cut[rows, label + 1] = -above * (1 - above) / p
    by_cut[rows, label] = below * (1 - below) / p
    return -np.sum(np.log(p)), np.r_[X.T @ (1 - above - below), by_cut.sum(axis=0)[1:-1]]


def huber(w, X, y, sigma, delta):
    z = (y - X @ w) / sigma
    inner = np.clip(z, -delta, delta)
    return np.sum(inner * (z - inner / 2)), -X.T @ inner / sigma


def quantile(w, X, y, tau):
    residual = y - X @ w
    return np.sum(np.maximum(tau * residual, (tau - 1) * residual)), X.T @ ((residual < 0) - tau)


def log_cosh(w, X, y, s):
    z = (y - X @ w) / s
    return np.sum(np.log(np.cosh(z))), -X.T @ np.tanh(z) / s


def student_t(w, X, y, nu, sigma):
    residual, spread = y - X @ w, nu * sigma**2
    return np.sum(np.log(1 + residual**2 / spread)), -2 * X.T @ (residual / (spread + residual**2))


def beta(w, X, y, phi):
    mu = expit(X @ w)
    a, b = mu * phi, (1 - mu) * phi
    value = np.sum(gammaln(a) + gammaln(b) - (a - 1) * np.log(y) - (b - 1) * np.log(1 - y))
    return value, -phi * X.T @ (mu * (1 - mu) * (np.log(y / (1 - y)) - digamma(a) + digamma(b)))


def learned_variance(params, X, Z, y):
    w, v = np.split(params, [X.shape[1]])
    sigma = np.exp(Z @ v)
    z = (y - X @ w) / sigma
    return np.sum(np.log(sigma) + z**2 / 2), np.r_[-X.T @ (z / sigma), Z.T @ (1 - z**2)]


def tobit(w, X, y, sigma):
    z, seen = (y - X @ w) / sigma, y > 0
    value = np.sum(z[seen] ** 2 / 2) - np.sum(np.log(norm.cdf(z[~seen])))
    return value, X.T @ np.where(seen, -z, norm.pdf(z) / norm.cdf(z)) / sigma


def weibull_survival(w, X, y, k, event):
    cumulative_hazard = (y / np.exp(X @ w)) ** k
    return np.sum(cumulative_hazard + event * k * (X @ w)), k * X.T @ (event - cumulative_hazard)


def zero_inflated_poisson(params, X, Z, y):
    w, v = np.split(params, [X.shape[1]])
    mu, q = np.exp(X @ w), expit(Z @ v)
    counted = (1 - q) * np.exp(-mu) * mu**y
    extra = q * (y == 0)
    share = extra / (extra + counted)  # the E step of EM
    return -np.sum(np.log(extra + counted)), np.r_[X.T @ ((1 - share) * (mu - y)), Z.T @ (q - share)]


def ordered_probit(params, X, y):
    w, c = np.split(params, [X.shape[1]])
    cuts, y = np.r_[-np.inf, c, np.inf], y.astype(int)
    below, above = cuts[y] - X @ w, cuts[y + 1] - X @ w
    p = norm.cdf(above) - norm.cdf(below)
    lower, upper = norm.pdf(below) / p, norm.pdf(above) / p
    by_cut = np.bincount(y, lower, len(cuts)) - np.bincount(y + 1, upper, len(cuts))
    return -np.sum(np.log(p)), np.r_[X.T @ (upper - lower), by_cut[1:-1]]


def soft_labels(w, X, y):
    return np.sum(np.logaddexp(0, X @ w) - y * (X @ w)), X.T @ (expit(X @ w) - y)


def box_cox(params, X, y):
    w, (t, sigma) = params[:-2], params[-2:]
    z = (boxcox(y, t) - X @ w) / sigma
    by_t = np.sum(z / sigma * (y**t * np.log(y) - boxcox(y, t)) / t - np.log(y))
    value = np.sum(z**2 / 2 + np.log(sigma) - (t - 1) * np.log(y))
    return value, np.r_[-X.T @ z / sigma, by_t, np.sum(1 - z**2) / sigma]


def interval_weibull(w, X, lo, hi, k):
    """For intervals of some width, with a positive lower end."""
    first, last = (lo / np.exp(X @ w)) ** k, (hi / np.exp(X @ w)) ** k
    p = np.exp(-first) - np.exp(-last)
    return -np.sum(np.log(p)), k * X.T @ ((last * np.exp(-last) - first * np.exp(-first)) / p)


def focal(w, X, y, gamma):
    sign = 2 * y - 1
    p = expit(sign * (X @ w))
    slope = (1 - p) ** gamma * (gamma * p * np.log(p) - (1 - p))
    return -np.sum((1 - p) ** gamma * np.log(p)), X.T @ (sign * slope)


def gaussian_crps(params, X, Z, y):
    w, v = np.split(params, [X.shape[1]])
    sigma = np.exp(Z @ v)
    z = (y - X @ w) / sigma
    by_mean, by_scale = 1 - 2 * norm.cdf(z), 2 * norm.pdf(z) - 1 / np.sqrt(np.pi)
    return np.sum(sigma * (by_scale - z * by_mean)), np.r_[X.T @ by_mean, Z.T @ (sigma * by_scale)]
