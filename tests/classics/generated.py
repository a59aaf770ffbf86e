"""The tables behind the figures that the tests quote from R 4.2, mgcv 1.8 and earth 5.3."""

import numpy as np
from scipy.special import expit


def inputs(rng, n, columns):
    return rng.uniform(-1, 1, (n, columns))


def noisy(family, v, rng):
    if family == "gaussian":
        return v + rng.normal(0, 0.3, len(v))
    if family == "binomial":
        return 1.0 * (rng.uniform(size=len(v)) < expit(2 * v))
    return 1.0 * rng.poisson(np.exp(v)) if family == "poisson" else rng.gamma(4, np.exp(v) / 4)


def additive(family="gaussian"):
    rng = np.random.RandomState(0)  # whose stream NumPy has frozen
    X = inputs(rng, 400, 3)
    return X, noisy(family, np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + X[:, 2] / 2, rng)


def interacting(n=300, seed=0):
    """Inputs, targets, and the targets without their noise."""
    rng = np.random.RandomState(seed)
    X = inputs(rng, n, 4)
    v = 2 * np.abs(X[:, 0] - 0.2) + 3 * np.maximum(X[:, 1], 0) * X[:, 2]
    return X, noisy("gaussian", v, rng), v


def ridged(n=300, seed=0):
    rng = np.random.RandomState(seed)
    X = inputs(rng, n, 4)
    v = np.sin(2 * (X[:, 0] + X[:, 1])) + (X[:, 1] - X[:, 2]) ** 2
    return X, noisy("gaussian", v, rng), v
