"""A spread of named models gives the numpy module's numbers on each target, and their modules are clean."""

import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from whyloss import Model, WhylossError
from whyloss.codegen.loading import load_module
from whyloss.codegen.targets.registry import TARGETS
from whyloss.codegen.verify.numpy_views import as_numpy
from whyloss.codegen.verify.reference import Effort
from whyloss.codegen.verify.whole_data import WholeData

BOOSTERS, WITHOUT_PREDICTOR = ("xgboost", "lightgbm"), ("coin_beta",)
# One model of each build: scalars with a prior, two priors, cases, class scores, and cutpoints.
EACH_BUILD = ("coin_beta", "elastic_net", "tobit", "softmax", "ordinal")
COMPARED = {
    "numba": ("coin_beta", "elastic_net", "ordinal"),
    "jax": ("elastic_net", "softmax"),
    "torch": EACH_BUILD,
    "xgboost": EACH_BUILD,
    "lightgbm": EACH_BUILD,
}
named = cache(Model.load)


@cache
def calls(name):
    """{function: [(arguments, options)]}: what verification asks on several weighted rows, then the same far out."""
    model, found = named(name), {}

    def recording(function):
        def call(*arguments, **options):
            found.setdefault(function.__name__, [(arguments, options)])
            return function(*arguments, **options)

        return call

    module = model.compile()
    wanted = ("value_and_gradient", "hessian", "neg_log_posterior", "nll", "nll_derivatives", "solve", "objective")
    functions = {name: recording(getattr(module, name)) for name in wanted if hasattr(module, name)}
    spy = SimpleNamespace(**functions, gradient=module.gradient, penalty_weights=module.penalty_weights)
    survey = model.modules.survey
    whole = WholeData(survey, spy, next(trial for trial in survey.trials.all if len(trial.data) > 1))
    for claim in whole.claims(Effort.PLAIN):
        claim.compute()
    if hasattr(module, "solve"):
        whole.call("solve")
    del found["objective"]
    if name not in WITHOUT_PREDICTOR:
        for function in ("nll", "nll_derivatives"):
            (y, eta, *rest), _ = found[function][0]
            found[function] += [((y, factor * np.asarray(eta), *rest), {}) for factor in (0.0, 20.0, -20.0)]
    return found


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, marks=() if target in BOOSTERS else pytest.mark.slow)
        for target, names in COMPARED.items()
        for name in names
    ],
)
def test_a_named_model_gives_numpys_numbers(name, target):
    if target in BOOSTERS and name in WITHOUT_PREDICTOR:
        with pytest.raises(WhylossError, match="needs a predictor"):
            named(name).source(target)
        return
    if target not in BOOSTERS:
        pytest.importorskip(target)
    view, reference = as_numpy(named(name).compile(target), target), named(name).compile()
    for function in ("nll", "nll_derivatives") if target in BOOSTERS else calls(name):
        for arguments, options in calls(name)[function]:
            got, wanted = (getattr(module, function)(*arguments, **options) for module in (view, reference))
            for a, b in zip(got, wanted, strict=True) if isinstance(wanted, tuple) else [(got, wanted)]:
                np.testing.assert_allclose(np.reshape(a, np.shape(b)), b, rtol=1e-10, atol=1e-13, err_msg=function)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "right", "wrong", "quantity"),
    [
        ("numba", "0.1666666666666667,", "0.1666666,", "nll_derivatives, first"),
        ("jax", "next(slopes) * step", "next(slopes) * step * 1.000001", "gradient"),
        ("torch", "+ _times(step, slope)", "+ _times(step, slope.detach())", "hessian"),
        ("xgboost", "return slope, curvature\n", "return slope, 2.0 * curvature\n", "nll_derivatives, second"),
        ("lightgbm", "/ _total_weight(weights, len(labels))", "/ 2.0", "nll"),
    ],
)
def test_verification_finds_a_planted_fault(target, right, wrong, quantity):
    if target not in BOOSTERS:
        pytest.importorskip(target)
    model = named("poisson")
    assert right in model.source(target)
    report = model.modules.report(load_module(model.source(target).replace(right, wrong), target), target)
    assert quantity in {miss.quantity for miss in report.misses}
    assert not any(miss.fault for miss in report.misses)


@pytest.mark.slow
def test_modules_pass_ruff(tmp_path):
    pytest.importorskip("ruff")
    for name in EACH_BUILD:
        for target in TARGETS.keys() - (BOOSTERS if name in WITHOUT_PREDICTOR else ()):
            (tmp_path / f"{name}_{target}.py").write_text(named(name).source(target), encoding="utf-8")
    rules = ["--isolated", "--no-cache", "--line-length=120", "--select=B,C4,E,F,I,PIE,SIM,UP,W"]
    result = subprocess.run([sys.executable, "-m", "ruff", "check", *rules, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("target", ["numba", "jax", "torch"])
def test_source_needs_no_library_and_compiling_says_how_to_install_it(target, monkeypatch):
    monkeypatch.setitem(sys.modules, target, None)
    model = Model("y ~ Poisson(exp(w @ x))", name="never compiled")
    assert f"import {target}" in model.source(target)
    with pytest.raises(WhylossError, match=rf"pip install .*\[{target}\]"):
        model.compile(target)


@pytest.mark.parametrize("target", [pytest.param("numba", marks=pytest.mark.slow), "torch", "xgboost"])
def test_the_users_names_win(target):
    if target not in BOOSTERS:
        pytest.importorskip(target)
    model = Model("losses ~ Normal(np * (w @ x) + like + self, row + torch + valid + nll)", per_row="like")
    arguments = [1.0, 2.0], [0.5, -1.0], 2.0, [1.0, 3.0], 0.5, 1.0, 2.0, 3.0, 4.0
    got, wanted = (
        module.nll_derivatives(*map(np.array, arguments))
        for module in (as_numpy(model.compile(target), target), model.compile())
    )
    np.testing.assert_allclose([np.ravel(part) for part in got], wanted, rtol=1e-12)


@pytest.mark.parametrize("statement", ["y ~ Gamma(k, k / (w @ x))", "y ~ Uniform(0, 2 * (w @ x))"])
def test_the_mean_under_constraints(statement):
    pytest.importorskip("torch")
    model = Model(statement)
    constants = {"k": 2.0} if "Gamma" in statement else {}
    for target in ("torch", "xgboost"):
        assert float(model.compile(target).mean([3.0], **constants)[0]) == pytest.approx(3.0)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "row"), [("numba", "terms"), ("torch", "like")])
def test_a_design_may_have_the_name_of_a_local_variable(target, row):
    pytest.importorskip(target)
    module = Model(f"y ~ Poisson(exp(w @ {row}))").compile(target)
    assert module.gradient([0.0], [[2.0]], [3.0]).tolist() == [-4.0]
