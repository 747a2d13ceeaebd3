"""Pickle models whose statements have since come to read otherwise. Run it with commit fb493e6 installed."""

import lzma
import pickle
from pathlib import Path

import numpy as np

from whyloss import Model
from whyloss.estimators import WhylossRegressor

MODELS = [
    "y ~ Normal(w @ x + b, sigma)",
    "y ~ Normal(a + b*x1, sigma_i)",
    "y ~ Poisson(e^(w @ x))",
    "y ~ Normal(w @ x, sigma); w ~ Normal(0, 10^2)",
    "y ~ Normal(w @ x, Sigma); w ~ MultivariateNormal(0, I)",
    "y ~ Laplace(x1 @ z, 2)",
]
stored = {
    text: (pickle.dumps(Model(text)), str(Model(text).objective), str(Model(text).penalty_weights)) for text in MODELS
}
X = np.random.default_rng(0).normal(size=(20, 2))
y = X @ [1, -2] + np.random.default_rng(1).normal(size=20)
regressor = WhylossRegressor(MODELS[3].replace("10^2", "0.5^2"), constants={"sigma": 1}).fit(X, y)
estimator = pickle.dumps(regressor), X.tolist(), y.tolist(), regressor.predict(X).tolist()
Path(__file__).with_name("fb493e6.pickle.xz").write_bytes(lzma.compress(pickle.dumps((stored, estimator))))
