"""The named models with arrays, as their negative log-posteriors in SciPy's own densities.

Each function takes the unknowns and the data by name. Labels are whole numbers from 0.
"""

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp


def multivariate_normal(mu, Sigma, y):
    return -stats.multivariate_normal(mu, Sigma).logpdf(y).sum()


def multi_output(W, Sigma, X, y):
    return multivariate_normal(np.zeros(len(W)), Sigma, y - X @ W.T)


def smoothed_shares(p, y, a):
    return -np.log(p[y]).sum() - stats.dirichlet(a).logpdf(p)


def group_means(mu, sigma, y, g):
    return -stats.norm.logpdf(y, mu[g], sigma).sum()


def qda(p, mu, Sigma, y, x):
    return sum(multivariate_normal(mu[k], Sigma[k], x[y == k]) for k in range(len(p))) - np.log(p[y]).sum()


def lda(p, mu, Sigma, y, x):
    return qda(p, mu, [Sigma] * len(p), y, x)


def naive_bayes(p, theta, y, x):
    return -stats.bernoulli.logpmf(x, theta[y]).sum() - np.log(p[y]).sum()


def dirichlet_regression(W, X, y):
    return -sum(stats.dirichlet(np.exp(W @ x)).logpdf(shares) for x, shares in zip(X, y, strict=True))


def bradley_terry(s, y, a, b):
    return -stats.bernoulli.logpmf(y, expit(s[a] - s[b])).sum()


def matrix_factorisation(U, V, r, u, v, sigma, tau):
    return -stats.norm.logpdf(r, (U @ V.T)[u, v], sigma).sum() - stats.norm.logpdf(np.r_[U, V], 0, tau).sum()


def gaussian_mixture(p, mu, Sigma, y):
    parts = [stats.multivariate_normal(mean, covariance).logpdf(y) for mean, covariance in zip(mu, Sigma, strict=True)]
    return -logsumexp(np.transpose(parts), b=p, axis=1).sum()


def ppca(W, mu, sigma, z, y):
    """As if z were seen."""
    return -stats.norm.logpdf(z).sum() - stats.norm.logpdf(y, z @ W.T + mu, sigma).sum()


def random_intercept(w, sigma, tau, X, y, g):
    """With u integrated out."""
    return multivariate_normal(X @ w, sigma**2 * np.eye(len(y)) + tau**2 * np.equal.outer(g, g), y)


def vae(y, eta, sigma, m, s):
    """The reconstruction term, and the divergence of q from the prior as cross-entropy less entropy."""
    return -stats.norm.logpdf(y, eta, sigma), (np.log(2 * np.pi) + m**2 + s**2) / 2 - stats.norm(m, s).entropy()
