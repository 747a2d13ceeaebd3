"""Make the pickles in this folder, and what they predicted. Run it with commit fb493e6 installed."""

import lzma
import pickle
from pathlib import Path

import numpy as np

from whyloss import Distribution, Model
from whyloss.estimators import WhylossClassifier, WhylossRegressor

random = np.random.default_rng(3)
a, t, group = random.normal(size=60), random.uniform(1, 2, 60), random.choice(["p", "q", "r"], 60)
y, grade = random.poisson(t * np.exp(0.4 * a)), np.digitize(a + random.logistic(size=60), [-1, 1])
table = {"a": [0.5, -1.0], "g": ["r", "p"], "t": [1.0, 3.0]}
X, new = np.column_stack([a, t]), np.array([[0.5, 1.0], [-1.0, 3.0]])
wait = Distribution("Wait", "exp(-y/m)/m", "positive", {"m": "positive"}, mean="m")
own = Model("y ~ Wait(exp(w @ x))", distributions=[wait])


def predictor(model, response, **bind):
    return model.fit({"a": a, "g": group, "t": t, "y": response}, {"x": ["a", "g"], **bind}).predictor


counts, softmax = predictor(Model("y ~ Poisson(t * exp(w @ x))"), y), predictor(Model.load("softmax"), grade)
# Each has the object, the method to call, and the arguments of each call.
cases = {
    "counts": (counts, "__call__", [(table,), (table, "linear")]),
    "softmax": (softmax, "__call__", [(table,), (table, "linear")]),
    "ordinal": (predictor(Model.load("ordinal"), grade), "__call__", [(table,), (table, "probabilities")]),
    "quantile": (predictor(Model.load("quantile"), a + t**9, tau=0.2), "__call__", [(table,)]),
    "regressor": (WhylossRegressor(own).fit(X, t + y), "predict", [(new,)]),
    "classifier": (WhylossClassifier().fit(X, group), "predict_proba", [(new,)]),
    "model": (own, "compile", []),
    "module": (own.compile(), "nll", [(2.0, 0.5)]),
    "booster": (Model.load("poisson").compile("xgboost").Objective(), "__call__", [([3.0, 0.0], [0.0, 1.0])]),
}
stored = {
    name: (pickle.dumps(thing), method, [(call, np.asarray(getattr(thing, method)(*call)).tolist()) for call in calls])
    for name, (thing, method, calls) in cases.items()
}
Path(__file__).with_name("fb493e6.pickle.xz").write_bytes(lzma.compress(pickle.dumps(stored)))
