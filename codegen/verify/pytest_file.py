"""A pytest file for a written module, which holds mpmath's values and needs no whyloss."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from whyloss.codegen.kernels.ranges import MEAN
from whyloss.codegen.targets.rendering import render
from whyloss.codegen.targets.wrapping import indented
from whyloss.codegen.verify.arrays.whole_data import ArrayData
from whyloss.codegen.verify.claims import Call
from whyloss.codegen.verify.reference import Effort
from whyloss.codegen.verify.survey import Survey
from whyloss.codegen.verify.whole_data import WholeData
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.symbolic.precise import Undefined

_MOST_REGIONS, _MEANS = 8, 3


class _Case(NamedTuple):
    region: str
    call: Call
    exact: Any
    allowed: Any


def pytest_source(survey: Survey, numpy_module: ModuleType, module: ModuleType, target: str, name: str) -> str:
    """Tests of `module`, imported as `name`: of each function that takes what its namesake in numpy does."""
    lines = []
    for case in (*_whole_data_cases(survey, numpy_module), *_array_cases(survey, numpy_module), *_mean_cases(survey)):
        function, arguments, options, part = case.call
        parameters = _positional(numpy_module, function)
        if hasattr(module, function) and _positional(module, function) == parameters:
            named = dict(zip(parameters, arguments, strict=True))
            named |= {key: value for key, value in options.items() if value is not None and np.size(value)}
            listed = ", ".join(f"{key}={_literal(value)}" for key, value in named.items())
            picked = "" if part is None else f", part={part}"
            expected = f"exact={_literal(np.ravel(case.exact))}, allowed={_literal(_rounded_up(case.allowed))}"
            lines += indented([f'Case("{function}", "{case.region}", dict({listed}), {expected}{picked})'])
            lines[-1] += ","
    if not lines:
        raise WhylossError("None of these functions has values to test. Add one that has, such as nll.")
    return render("code/pytest.py.j2", name=name, target=target, cases="\n".join(lines))


def _whole_data_cases(survey: Survey, module: ModuleType) -> Iterator[_Case]:
    """The first trial of each region that has finite answers."""
    regions = set[str]()
    for trial in survey.trials.all if survey.layout.scalar_rows else ():
        whole = WholeData(survey, module, trial)
        if trial.region in regions or len(regions) == _MOST_REGIONS or not whole.is_in_range:
            continue
        with suppress(OverflowError, Undefined):
            claims = list(whole.claims(Effort.CAREFUL))
            if all(np.isfinite(claim.allowed).all() for claim in claims):
                regions.add(trial.region)
                yield from (_Case(trial.region, one.call, one.exact, one.allowed) for one in claims if one.call)


def _array_cases(survey: Survey, module: ModuleType) -> Iterator[_Case]:
    """An ordinary row of vectors, and a few weighted rows."""
    if survey.rows:
        claims = survey.rows.points[0].claims(module, Effort.ROUNDED)
        yield from (_Case("ordinary", one.call, one.exact, one.allowed) for one in claims if one.call)
    if survey.arrays and survey.layout.assumptions.specified:
        data = ArrayData(survey.arrays, module)
        yield from (
            _Case(data.region, one.call, one.exact, one.allowed) for one in data.claims(Effort.ROUNDED) if one.call
        )


def _mean_cases(survey: Survey) -> Iterator[_Case]:
    probes = [probe for probe in survey.probes.get(MEAN, {}).values() if probe.region == "ordinary"]
    for probe in probes[:_MEANS]:
        if not probe.obstacle and survey.covers(MEAN, probe.values):
            jet, (output,) = probe.reference.jet(Effort.CAREFUL), survey.subjects[MEAN].outputs
            call = Call("mean", [np.array([probe.values[symbol]]) for symbol in output.inputs], {})
            yield _Case(probe.region, call, jet.exact.value, jet.allowed.value)


def _positional(module: ModuleType, function: str) -> list[str]:
    parameters = inspect.signature(getattr(module, function)).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]


def _rounded_up(allowed: Any) -> Any:
    """To two digits, which is all that a reader needs of an allowance."""
    return [float(f"{1.05 * value:.1e}") for value in np.ravel(allowed)]


def _literal(value: Any) -> str:
    """A tuple of indices stays one. `inf` is a name in the file."""
    return repr(value if isinstance(value, (tuple, dict)) else np.asarray(value, dtype=float).tolist())
