"""What a reviewer asks of a module, the choice of its functions, and the tests that it brings."""

import ast
import inspect
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

from whyloss import Model, WhylossError

RNG = np.random.default_rng(0)
X, W, LABELS = RNG.normal(size=(30, 3)), RNG.normal(size=3), RNG.choice([-1.0, 1.0], 30)


def public(module):
    own = (name for name, item in inspect.getmembers(module, inspect.isfunction) if item.__module__ == module.__name__)
    return {name for name in own if name[0] != "_"}


@pytest.mark.parametrize("name", ["ridge", "softmax", "tobit"])
def test_a_module_is_plain_and_has_its_loss_first(name):
    source = Model.load(name).source()
    _, *statements = ast.parse(source).body
    imported = {getattr(node, "module", None) or node.names[0].name for node in statements if hasattr(node, "names")}
    allowed = {"collections", "functools", "itertools", "typing", "numpy", "scipy"}
    assert {module.partition(".")[0] for module in imported} <= allowed
    assert not any(isinstance(node, ast.Expr) for node in statements) and "Any" not in source
    assert next(node.name for node in statements if isinstance(node, ast.FunctionDef)) == "row_loss"


def test_only_the_functions_asked_for_are_written():
    model = Model.load("logistic_ridge")
    assert public(model.compile(functions=["nll"])) == {"nll"}
    assert "def data_term" not in model.source(functions="nll")
    brief = model.compile(functions=["value_and_gradient"])
    assert public(brief) == {"value_and_gradient"}
    for options in ({}, {"weights": np.arange(30), "unpenalized": [0]}):
        got, wanted = (module.value_and_gradient(W, X, LABELS, 2, **options) for module in (brief, model.compile()))
        assert np.r_[got] == approx(np.r_[wanted], rel=1e-14)
    with pytest.raises(ValueError, match="X must be finite"):
        brief.value_and_gradient(W, np.where(X > 2, np.inf, X), LABELS, 2)


@pytest.mark.parametrize(
    ("functions", "message"),
    [(["gradiant"], "no function 'gradiant'.*gradient"), (["solve"], "no function 'solve'"), ([], "one or more")],
)
def test_a_function_that_is_not_there_is_refused(functions, message):
    with pytest.raises(WhylossError, match=message):
        Model.load("logistic_ridge").source(functions=functions)


def test_a_model_of_an_unspecified_function_has_the_functions_of_a_row():
    model = Model("y ~ Categorical(softmax(f(x, theta)))")
    assert public(model.compile()) == {"nll", "nll_derivatives", "check_data", "row_loss"}
    assert model.verify().ok


@pytest.mark.slow
@pytest.mark.parametrize("names", [("np", "len", "float"), ("totals", "order", "slope"), ("rows", "_rows", "nll")])
def test_the_users_names_win(names):
    def compiled(a, b, c):
        return Model(f"y ~ StudentT({a}, w @ x, {b} * exp(v @ z))", f"w ~ Laplace(0, {c})", per_row=b).compile()

    values, arguments = (4.0, np.full(30, 2.0), 0.5), (np.r_[W, W], X, X / 9, LABELS)
    named, usual = compiled(*names), compiled("nu", "t", "b")
    wanted = usual.neg_log_posterior(*arguments, *values)
    assert named.neg_log_posterior(*arguments, **dict(zip(names, values, strict=True))) == approx(wanted, rel=1e-14)
    assert named.hessian(*arguments, *values) == approx(usual.hessian(*arguments, *values), rel=1e-12)


@pytest.mark.parametrize(
    "target", ["numpy", *(pytest.param(one, marks=pytest.mark.slow) for one in ("numba", "torch"))]
)
def test_a_function_survives_cloudpickle(target):
    cloudpickle = pytest.importorskip("cloudpickle")
    pytest.importorskip(target)
    nll = Model.load("softmax").compile(target).nll
    script = "import pickle, sys; nll = pickle.load(sys.stdin.buffer); print(float(nll([1.0], [[0.0, 0.0]])[0]))"
    done = subprocess.run([sys.executable, "-c", script], input=cloudpickle.dumps(nll), capture_output=True, check=True)
    assert float(done.stdout) == approx(np.log(2))


def test_the_tests_that_a_module_brings_pass_and_can_fail(monkeypatch):
    model = Model.load("logistic_ridge")
    monkeypatch.setitem(sys.modules, "saved_loss", model.compile())
    namespace = {}
    exec(source := model.tests("saved_loss"), namespace)
    cases, test = namespace["CASES"], namespace["test_it_agrees_with_mpmath"]
    assert "import whyloss" not in source
    assert {"objective", "hessian", "nll_derivatives", "mean"} <= {case.function for case in cases}
    for case in cases:
        test(case)
    right = model.compile().gradient
    monkeypatch.setattr(model.compile(), "gradient", lambda **arguments: 1.000001 * right(**arguments))
    with pytest.raises(AssertionError, match="mpmath gives"):
        test(next(case for case in cases if case.function == "gradient"))
