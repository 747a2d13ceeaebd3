"""The result of a fit."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..derive.errors import WhylossError, quoted
from .binding import symbol_named
from .centring import Centring
from .diagnosis import explained
from .estimation import Estimation, improved
from .formulas import evaluated
from .inference import Inference, LowerPoint
from .outcomes import Failure
from .penalty_weights import Penalties
from .prediction import Predictor
from .structure import structure_of
from .verified_range import confirm_range

if TYPE_CHECKING:
    from .summary import Summary


class Record(NamedTuple):
    dropped: int
    decimal: str | None


class Fit:
    """Estimates, by the name of each unknown: a number for a scalar, and an array with any intercept first otherwise.

    All else is computed when it is first asked for, from the same arrays, which the fit does not copy.
    """

    def __init__(self, penalties: Penalties, found: Estimation, centring: Centring, record: Record) -> None:
        # As fitted: with the per-row symbols and estimated constants that the data implied.
        self.model = penalties.model
        self.rows, self.dropped, self.cross_validation = found.problem.data.count, record.dropped, found.paths
        self._penalties, self._centring, self._record = penalties, centring, record
        self._parameters, self.moves = found.problem.parameters, 0
        self._adopt(found)

    def _adopt(self, found: Estimation) -> None:
        confirm_range(found.problem, found.solution.theta)
        self._found, self._inference = found, Inference(found, self._centring)
        self._theta, self.method = self._centring.undone(found.solution.theta), found.solution.method
        self.estimates = self._by_name(self._theta)

    @np.errstate(all="ignore")
    def _move_below(self, theta: np.ndarray, label: str) -> None:
        """Take the optimum beyond a lower point that the profile of `label` has found."""
        problem = self._found.problem
        try:
            found = improved(self._found, theta, self._penalties)
        except Failure as failure:
            cause = explained(failure, problem, started=False)
            raise WhylossError(
                f"The profile of {label} leaves this local optimum, and finds no other. {cause}"
            ) from None
        if found is None:
            raise WhylossError(
                f"With lam given, the estimate is not the mode that the profile of {label} needs. "
                'Use method="wald" instead.'
            )
        for name, member in vars(Fit).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)
        self._adopt(found)
        self.moves += 1

    @property
    def local(self) -> bool:
        """Whether this is only the best optimum found, of an objective that may have better ones or be unbounded."""
        return self._found.solution.local

    def _by_name(self, flat: np.ndarray) -> dict[str, Any]:
        parts = {name: flat[self._parameters.shown(name)] for name in self._parameters.spans}
        return {name: part if part.ndim else float(part) for name, part in parts.items()}

    @cached_property
    def _shown(self) -> np.ndarray:
        return np.concatenate([self._parameters.shown(name).ravel() for name in self._parameters.spans])

    @property
    def names(self) -> list[str]:
        """A label for each estimate, in the order of `covariance`."""
        return [self._parameters.labels[at] for at in self._shown]

    @property
    def withheld(self) -> str | None:
        """Why there are no standard errors or intervals; None if there are."""
        return self._inference.withheld

    @cached_property
    def covariance(self) -> np.ndarray:
        """The inverse Hessian of the negative log-posterior; NaN where it is `withheld`."""
        return self._inference.covariance[np.ix_(self._shown, self._shown)]

    @cached_property
    def stderr(self) -> dict[str, Any]:
        """Standard errors, shaped like `estimates`; NaN where they are `withheld`."""
        return self._by_name(np.sqrt(self._inference.covariance.diagonal()))

    def interval(self, name: str, level: float = 0.95, method: str = "profile") -> Any:
        """(lower, upper) for a scalar, and an array with those two on its last axis otherwise.

        `name` is an unknown, or one label from `names`. `method` is "profile", or "wald" for estimate ± z·stderr.
        If a profile comes upon a better optimum, the whole fit moves there, and `moves` counts that.
        """
        if method not in ("profile", "wald"):
            raise WhylossError(f'method must be "profile" or "wald"; got {quoted(method)}.')
        if not 0 < level < 1:
            raise WhylossError(f"level must lie between 0 and 1, as 0.95 does; got {level}.")
        if name in self._parameters.spans or name not in self.names:
            at = self._parameters.shown(symbol_named(name, self._parameters.spans, "interval"))
        else:
            at = np.array(self._parameters.labels.index(name))
        if self.withheld:
            raise WhylossError(f"Intervals are withheld, because {self.withheld}. Resample the rows to get some.")
        reach, limits = NormalDist().inv_cdf((1 + level) / 2), []
        for position in at.ravel():
            error = np.sqrt(self._inference.covariance[position, position])
            if method == "wald" or error == 0:
                limits.append([self._theta[position] - reach * error, self._theta[position] + reach * error])
                continue
            with self._found.problem.threads():
                try:
                    limits.append([self._inference.profile_limit(position, side * reach) for side in (-1, 1)])
                except LowerPoint as lower:
                    self._move_below(lower.theta, self._parameters.labels[position])
                    return self.interval(name, level, method)
        return np.reshape(limits, (*at.shape, 2)) if at.ndim else tuple(map(float, limits[0]))

    @property
    def log_likelihood(self) -> float:
        """With every constant, and without the priors."""
        law = self.model.derivation.assumptions.likelihood.law
        if not law.normalized:
            raise WhylossError(f"{law.name} leaves out a factor (normalized = false), so it has no log-likelihood.")
        return self._inference.log_likelihood

    @property
    def degrees_of_freedom(self) -> float:
        """The number of unknowns; under a prior, their effective number."""
        return self._inference.degrees_of_freedom

    @property
    def aic(self) -> float:
        return 2 * self.degrees_of_freedom - 2 * self.log_likelihood

    @property
    def objective(self) -> float:
        """J of `model` at the estimates."""
        problem = self._found.problem
        return problem.scale(problem.full_weight) * self._inference.value

    @cached_property
    def penalty_weights(self) -> dict[str, float]:
        """Each λ: as given or chosen, or else from the constants."""
        problem, formulas = self._found.problem, structure_of(self._penalties.stated_in).lambdas
        stated = self._found.stated
        return {
            name: stated[name] if name in stated else evaluated(expr, problem.numbers, problem.full_weight)
            for name, expr in formulas.items()
        }

    @property
    def lam(self) -> float | dict[str, float] | None:
        """λ; a dict if there are several."""
        weights = self.penalty_weights
        return weights if len(weights) > 1 else next(iter(weights.values()), None)

    @cached_property
    def prior_scales(self) -> dict[str, float]:
        """The priors' constants that a given or chosen λ implies."""
        return self._penalties.implied(self._found.problem.lambdas, self._found.problem.full_weight)

    @property
    def classes(self) -> tuple[str, ...] | None:
        """A labelled response's levels, in the order of their codes. Of two, the second is the success."""
        return self._parameters.coding.classes

    @cached_property
    def predictor(self) -> Predictor:
        """`predict`, as a small object without the data."""
        return Predictor.of(self._found.problem, self._theta, self._record.decimal)

    def predict(self, table: Any, kind: str | None = None) -> np.ndarray:
        """Each row's "mean", "quantile", "location", "linear" predictor, or class "probabilities".

        The default is a quantile model's quantile, a symmetric density's location, and otherwise the mean.
        """
        return self.predictor(table, kind)

    def summarised(self, level: float = 0.95, intervals: str | None = None) -> Summary:
        """What `summary`, `to_dict` and `report` show, with the intervals computed once for all three."""
        from .summary import Summary

        while True:
            found = self._found
            summary = Summary(self, self._penalties, found, level, intervals)
            if self._found is found:  # or else a profile has moved the fit, and the earlier intervals are stale
                return summary

    def summary(self, level: float = 0.95, intervals: str | None = None) -> str:
        """A readable account. `intervals` is "profile", "wald" or "none"; by default, profile unless that is slow."""
        return self.summarised(level, intervals).text()

    def to_dict(self, level: float = 0.95, intervals: str | None = None) -> dict[str, Any]:
        """The summary as plain data for JSON, with None for a number that is withheld or infinite."""
        return self.summarised(level, intervals).data()

    def report(
        self, path: str | os.PathLike[str], level: float = 0.95, intervals: str | None = None, force: bool = False
    ) -> list[Path]:
        """Write the derivation, followed by these results, as .tex, .md or .pdf."""
        summary = self.summarised(level, intervals)
        return list(summary.derived.save(path, sections=[summary.section()], force=force))

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=20):
            return f"Fit({', '.join(f'{name}={value}' for name, value in self.estimates.items())})"
