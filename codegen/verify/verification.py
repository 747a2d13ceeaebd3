"""Compare every function of the module that is written with mpmath evaluation of the original densities."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from whyloss.codegen.kernels.ranges import LOSS, ROW, bounds_on
from whyloss.codegen.loading import load_module, response_first
from whyloss.codegen.targets.description import Description
from whyloss.codegen.verify.arrays.rows import RowSurvey
from whyloss.codegen.verify.arrays.trials import ArrayTrials
from whyloss.codegen.verify.arrays.whole_data import ArrayData, on_many_levels
from whyloss.codegen.verify.boosters import mean_claims, start_claim
from whyloss.codegen.verify.claims import Claim, compared_claims
from whyloss.codegen.verify.constant_claims import constant_claims
from whyloss.codegen.verify.numpy_views import as_numpy, elementwise_view
from whyloss.codegen.verify.reference import Effort
from whyloss.codegen.verify.report import Comparison, Report
from whyloss.codegen.verify.search.probes import Probe, compared, evaluated, judged, reason_for
from whyloss.codegen.verify.subjects import Output, Subject
from whyloss.codegen.verify.survey import Survey
from whyloss.codegen.verify.trials import Trial
from whyloss.codegen.verify.whole_data import WholeData
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.symbolic.precise import Undefined

_MOST_SECOND_LOOKS, _MOST_REFUSALS = 20, 12
_SMALL_BLOCK = 100  # rows: more than a batch of quadratures
_SOLVED_ROWS = 4_100  # more than a block of least squares
_SOLVED_ROWS = 9_001  # more than two blocks of a QR factorisation
_OUTSIDE = "outside the confirmed range"


def verify(survey: Survey, whole: ModuleType, target: str = "numpy", part: ModuleType | None = None) -> Report:
    """`part` is a module of only some functions. Each of those is tried in place of its namesake in the whole."""
    verifier, parts = _Verifier(survey), [whole] if part is None else [whole, part]
    module = response_first(_overlaid(parts), survey.layout.assumptions)
    view = as_numpy(module, target)
    if survey.layout.scalar_rows:
        for trial in survey.trials.all:
            verifier.on_whole_data(WholeData(survey, view, trial))
        several = next(trial for trial in survey.trials.all if len(trial.data) > 1)
        for pair in _on_many_rows(survey, parts, target, several):
            verifier.on_whole_data(WholeData(survey, *pair))
        if hasattr(module, "initial_score"):
            for trial in (several, *survey.trials.spare):
                verifier.on_initial_score(module, WholeData(survey, view, trial))
            for trial in survey.trials.all:
                verifier.on_booster_mean(module, WholeData(survey, view, trial))
    if survey.rows:
        verifier.on_rows_of_vectors(survey.rows, view)
    if survey.arrays and hasattr(view, "data_term"):
        verifier.on_arrays(survey.arrays, view, _overlaid([_with_small_blocks(one) for one in parts]))
    elif survey.layout.is_plain and hasattr(view, "solve"):
        verifier.on_closed_form(view)
    verifier.on_probes(elementwise_view(module, target))
    ranges = Description(survey.layout, None, survey.ranges).range_lines
    statements = survey.layout.assumptions.statements
    return Report(statements, target, tuple(verifier.comparisons), tuple(verifier.passed_over.items()), tuple(ranges))


def _overlaid(modules: Sequence[ModuleType]) -> ModuleType:
    """One module with the names of them all. A later one's win."""
    if len(modules) == 1:
        return modules[0]
    joined = ModuleType(modules[0].__name__)
    for module in modules:
        vars(joined).update(vars(module))
    return joined


def _with_small_blocks(module: Any) -> ModuleType:
    """Full-sized blocks would take a minute where a row needs quadrature, so a private copy gets small ones."""
    copy = load_module.__wrapped__(*module.__reduce__()[1])
    vars(copy).update(_BLOCK_ROWS=_SMALL_BLOCK)
    return copy


def _on_many_rows(survey: Survey, modules: Sequence[Any], target: str, trial: Trial) -> Iterator[tuple[Any, Trial]]:
    """The same few rows, repeated until the module takes its paths for large inputs: blocks and threads."""
    whole = modules[0]
    if hasattr(whole, "_PIECE_WORK"):
        rows = max(2 * getattr(whole, "_SHARED_ROWS", 0), 2 * whole._PIECE_WORK // whole._ROW_WORK)
        subject = _overlaid(modules)
    elif hasattr(whole, "_BLOCK_ROWS"):
        rows = _SOLVED_ROWS if hasattr(whole, "solve") else _SMALL_BLOCK
        subject = _overlaid([_with_small_blocks(module) for module in modules])
    else:
        return
    for weights in (None, trial.weights):
        count = 2 * rows - 1 if weights is None else rows + 3
        repeats = np.random.default_rng(2).integers(len(trial.data), size=count)
        region = "many rows" if weights is None else "many weighted rows"
        view = elementwise_view(response_first(subject, survey.layout.assumptions), target)
        yield view, replace(trial, region=region, weights=weights, repeats=repeats)


class _Verifier:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.comparisons, self.passed_over = survey, list[Comparison](), dict[str, str]()
        self._second_looks = 0

    def on_whole_data(self, whole: WholeData) -> None:
        if not whole.is_in_range:
            return
        try:
            for effort in Effort:
                found = _compared(whole, [*whole.claims(effort), *constant_claims(whole, effort)])
                self._second_looks += effort == Effort.CAREFUL
                if all(one.ok for one in found) or (effort and self._second_looks >= _MOST_SECOND_LOOKS):
                    break
            self.comparisons += found
        except (OverflowError, Undefined) as error:
            self.passed_over[whole.point] = reason_for(error)

    def on_rows_of_vectors(self, rows: RowSurvey, module: Any) -> None:
        ranges = self.survey.ranges
        for point in rows.points:
            try:
                found = point.compared(module)
            except (OverflowError, Undefined) as error:
                self.passed_over[point.point] = reason_for(error)
                continue
            unrefused = [one for one in found if not _is_refusal(one)]
            if not point.is_within(ranges.get(ROW, ())):
                self.comparisons += (replace(one, region=_OUTSIDE) for one in unrefused if not one.ok)
            elif LOSS in ranges and point.region != "ordinary":  # the range of the response's own density may refuse it
                self.comparisons += unrefused
            else:
                self.comparisons += found

    def on_arrays(self, trials: ArrayTrials, module: Any, with_small_blocks: Any) -> None:
        few = ArrayData(trials, module)
        for data in (few, few.repeated(with_small_blocks, 5 * _SMALL_BLOCK)):
            try:
                for effort in Effort:
                    found = compared_claims(data.region, data.point, list(data.claims(effort)))
                    if all(one.ok for one in found):
                        break
                self.comparisons += found
            except (OverflowError, Undefined) as error:
                self.comparisons.append(Comparison.failed("objective", data.region, data.point, reason_for(error)))
        if hasattr(module, "solve") or hasattr(module, "em_step"):
            data, claims = on_many_levels(trials, module)
            try:
                self.comparisons += compared_claims(data.region, data.point, claims())
            except Exception as error:
                quantity = "solve" if hasattr(module, "solve") else "em_step"
                self.comparisons.append(Comparison.failed(quantity, data.region, data.point, f"raised {error!r}"))

    def on_closed_form(self, module: Any) -> None:
        """A closed form may refuse data that fail its condition, but not every data set."""
        for trial in self.survey.trials.to_solve():
            if _solves(WholeData(self.survey, module, trial)):
                break
        repeats = np.random.default_rng(2).integers(len(trial.data), size=_SOLVED_ROWS)
        many = replace(trial, region="many rows", weights=None, repeats=repeats)
        for whole in (WholeData(self.survey, module, one) for one in (trial, many)):
            if whole.trial is many and not _solves(whole) and not whole.designs:
                continue  # the condition may depend on the weights
            try:
                self.comparisons += _compared(whole, _minimises(whole, np.asarray(whole.call("solve"))))
            except Exception as error:
                if not (isinstance(error, ValueError) and _solves(whole) and self.survey.ranges):
                    self.comparisons.append(
                        Comparison.failed("solve", whole.trial.region, whole.point, f"raised {error!r}")
                    )

    def on_initial_score(self, module: Any, whole: WholeData) -> None:
        try:
            self.comparisons += _compared(whole, [start_claim(module, whole)])
        except ValueError as error:  # a few rows need not have a best constant
            self.passed_over[f"initial_score at {whole.point}"] = str(error)

    def on_booster_mean(self, module: Any, whole: WholeData) -> None:
        if whole.trial.feasible and whole.is_in_range:
            with suppress(OverflowError, Undefined):  # float64 cannot hold the answer
                self.comparisons += _compared(whole, mean_claims(module, whole))

    def on_probes(self, module: Any) -> None:
        survey = self.survey
        for key, subject in survey.subjects.items():
            probes = list(survey.probes[key].values())
            self.passed_over |= {probe.point: probe.obstacle for probe in probes if probe.obstacle}
            probes = [probe for probe in probes if not probe.obstacle]
            outputs = (*subject.outputs, *subject.brief_outputs)
            for output in (output for output in outputs if hasattr(module, output.function)):
                bounds = bounds_on(survey.ranges, key, output.inputs)
                inside = [probe for probe in probes if survey.covers(key, probe.values, bounds)]
                self.comparisons += (one for found in compared(subject, output, module, inside) for one in found)
                outside = [probe for probe in probes if not survey.covers(key, probe.values, bounds)]
                for probe in outside[:: len(outside) // _MOST_REFUSALS + 1]:
                    (found,) = evaluated(output, module, [probe])
                    if not _is_refused_or_right(subject, output, probe, found):
                        miss = Comparison.failed(output.function, _OUTSIDE, probe.point, "wrong, and not refused")
                        self.comparisons.append(miss)


def _is_refusal(comparison: Comparison) -> bool:
    """A ValueError or, from a target that cannot raise one, NaN."""
    return comparison.fault.startswith("raised ValueError") if comparison.fault else bool(np.isnan(comparison.got))


def _is_refused_or_right(subject: Subject, output: Output, probe: Probe, found: Any) -> bool:
    if isinstance(found, Exception):
        return isinstance(found, ValueError)
    return all(np.isnan(got).all() for _, _, got in found) or all(
        one.ok for one in judged(subject, output, probe, found)
    )


def _compared(whole: WholeData, claims: Iterable[Claim]) -> list[Comparison]:
    return compared_claims(whole.trial.region, whole.point, claims)


def _solves(whole: WholeData) -> bool:
    try:
        whole.call("solve")
    except Exception:  # whoever needs the solution reports this
        return False
    return True


def _minimises(whole: WholeData, best: Any) -> list[Claim]:
    """No small step from the closed form may lower J, whose value and derivatives have just been verified."""
    sizes = np.abs(best) + 1e-3
    least = whole.call("objective", best)
    lowest = min(
        least, *(whole.call("objective", best + side * 1e-5 * step) for step in np.diag(sizes) for side in (1, -1))
    )
    slope = np.abs(whole.call("gradient", whole.trial.unknowns)).max()
    claims = [Claim("solve", lambda: least, lowest, 1e-13 * (abs(lowest) + slope))]
    estimates = solution_of(whole.layout.derivation).estimates
    if whole.designs and not any(estimate.limits for estimate in estimates):  # so a Newton step must be 0
        step = np.linalg.solve(whole.call("hessian", best), whole.call("gradient", best))
        claims.append(Claim("solve", lambda: best, best - step, np.full(len(best), 1e-10 * sizes.max())))
    return claims
