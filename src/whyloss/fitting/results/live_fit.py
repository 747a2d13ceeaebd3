"""A fit that still has its data."""

# mypy takes a cached property for read-only, and so will not let one stand for an attribute.
# mypy: disable-error-code="override"

from __future__ import annotations

from copy import deepcopy
from functools import cached_property
from typing import Any, Self

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.penalty_weights import Penalties
from whyloss.fitting.analysis.structure import structure_of
from whyloss.fitting.analysis.verified_range import confirm_range
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.objective.centring import Centring
from whyloss.fitting.results.diagnosis import explained
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.findings import Record
from whyloss.fitting.results.posteriors.laws import measure
from whyloss.fitting.results.posteriors.measures import PosteriorData
from whyloss.fitting.results.precision.inference import Inference, LowerPoint
from whyloss.fitting.results.result import Fit
from whyloss.fitting.solvers.outcomes import Failure
from whyloss.fitting.solvers.search.estimation import Estimation, Estimator


class LiveFit(Fit):
    """All but the estimates is computed when it is first asked for, from the caller's arrays, which are not copied."""

    has_data = True

    def __init__(
        self,
        parameters: Parameters,
        penalties: Penalties,
        estimator: Estimator,
        found: Estimation,
        centring: Centring,
        dropped: int,
        decimal: str | None,
    ) -> None:
        self._parameters, self._estimator = parameters, estimator
        self._penalties, self._centring, self._decimal = penalties, centring, decimal
        self.dropped, self.cross_validation, self._stated_in = dropped, found.paths, penalties.stated_in
        self._adopt(found, moves=0)

    def _adopt(self, found: Estimation, moves: int) -> None:
        problem, solution, penalties = found.problem, found.solution, self._penalties
        confirm_range(problem, self._parameters, solution.theta)
        self._found, self._inference = found, Inference(found, self._parameters, self._centring)
        record = Record(
            rows=int(problem.data.count),
            dropped=int(self.dropped),
            total_weight=float(problem.full_weight),
            method=solution.method,
            local=bool(solution.local),
            unique=bool(solution.unique),
            unbounded=bool(solution.unbounded),
            moves=moves,
            estimated=penalties.estimated,
            cancelled=penalties.cancelled,
        )
        theta = self._inference.reported(solution.theta)
        self._hold(Estimate(penalties.model, self._parameters, theta, self._decimal), record)

    def _training_rows(self) -> Rows | None:
        self._inference.refuse_changed_data()
        return self._centring.original if isinstance(self._centring.original, Rows) else None

    def _profile_limits(self, position: int, reach: float) -> list[float] | None:
        with self._found.problem.threads():
            try:
                return [self._inference.profile_limit(position, side * reach) for side in (-1, 1)]
            except LowerPoint as lower:
                self._move_below(lower.theta, self._estimate.parameters.labels[position])
                return None

    @np.errstate(all="ignore")
    def _move_below(self, theta: np.ndarray, label: str) -> None:
        """Take the optimum beyond a lower point that the profile of `label` has found."""
        problem = self._found.problem
        try:
            found = self._estimator.improved(self._found, theta)
        except Failure as failure:
            cause = explained(failure, problem, self._parameters, started=False)
            raise WhylossError(
                f"The profile of {label} leaves this local optimum, and finds no other. {cause}"
            ) from None
        if found is None:
            raise WhylossError(
                f"With lam given, the estimate is not the mode that the profile of {label} needs. "
                'Use method="wald" instead.'
            )
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(self)[name]
        self._adopt(found, self.moves + 1)

    @cached_property
    def withheld(self) -> str | None:
        return self._inference.withheld

    @cached_property
    def covariance(self) -> np.ndarray:
        shown = self._estimate.shown
        return self._inference.covariance[np.ix_(shown, shown)]

    @cached_property
    def _errors(self) -> np.ndarray:
        return np.sqrt(self._inference.variances)

    @cached_property
    def _log_likelihood(self) -> float:
        return self._inference.log_likelihood

    @cached_property
    def degrees_of_freedom(self) -> float:
        return self._inference.degrees_of_freedom

    @cached_property
    def objective(self) -> float:
        problem = self._found.problem
        return problem.loss.scale(problem.full_weight) * self._inference.value

    @cached_property
    def penalty_weights(self) -> dict[str, float]:
        problem, formulas = self._found.problem, structure_of(self._stated_in).lambdas
        stated = self._found.stated
        return {
            name: stated[name] if name in stated else evaluated(expr, problem.numbers, problem.full_weight)
            for name, expr in formulas.items()
        }

    @cached_property
    def prior_scales(self) -> dict[str, float]:
        return self._penalties.implied(self._found.problem.lambdas, self._found.problem.full_weight)

    def _posterior_data(self) -> PosteriorData:
        return measure(self, self._found.problem.data, lambda: self._inference.log_determinant)

    def __copy__(self) -> Self:
        """A copy keeps the data, which a pickle leaves out."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Only the public members are copied. The rest never changes, and the data is the caller's."""
        twin = self.__copy__()
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        vars(twin).update(deepcopy(public, memo))
        return twin
