"""A fit's results for people, for JSON and for the derivation document."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from whyloss.codegen.documents.typesetting.blocks import Section, Table
from whyloss.codegen.documents.typesetting.escaping import printable
from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.objective.hessians import MOST_FORMED
from whyloss.fitting.results.findings import MOST_SAVED_COVARIANCES, Findings, Record

_PROFILE_WORK = 3e8  # about a few seconds; each interval takes a dozen fits
_MOST_LISTED = 12


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value + 0.0:.6g}"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def _plural(noun: str, count: float) -> str:
    return noun if count == 1 else f"{noun}s"


class Summary:
    def __init__(
        self, fit: Findings, parameters: Parameters, record: Record, derived: Any, level: float, intervals: str | None
    ) -> None:
        """`derived` is the Model whose derivation a report shows."""
        if intervals not in (None, "profile", "wald", "percentile", "none"):
            raise WhylossError(f'intervals must be "profile", "wald" or "none"; got {quoted(intervals)}.')
        if intervals == "profile" and not fit.has_data:
            raise WhylossError('A profile needs the training data, which a saved fit lacks. Use intervals="wald".')
        self.fit, self.record, self.derived, self.level = fit, record, derived, level
        self.structure, self.coding, size = parameters.structure, parameters.coding, len(fit.names)
        work = (fit.rows + 4000) * size * (size + 20) * 3
        if self.structure.assumptions.latent:  # each point of a profile is an integral
            work *= 100
        self.uncertainty = fit._uncertainty
        usual = fit.interval_method(None if intervals == "none" else intervals)
        self.too_slow = usual == "profile" and fit.has_data and intervals is None and work > _PROFILE_WORK
        if usual == "profile" and (self.too_slow or not fit.has_data):
            usual = "wald"
        self.method = None if fit.withheld or intervals == "none" else intervals or usual
        self.has_covariance = not fit.withheld and size <= (MOST_FORMED if fit.has_data else MOST_SAVED_COVARIANCES)
        self.normalized = self.structure.assumptions.likelihood.law.normalized
        self.limits, self.failed = np.full((size, 2), np.nan), []
        if self.method:
            self.limits = fit.wald_limits(level)
        if self.method in ("profile", "percentile"):
            for at, label in enumerate(fit.names):
                try:
                    self.limits[at] = fit.interval(label, level, self.method)
                except WhylossError as error:
                    self.limits[at] = np.nan
                    self.failed.append(f"The interval of {label} is withheld. {error}")

    @cached_property
    def heading(self) -> list[str]:
        fit = self.fit
        kind = "Maximum a posteriori" if self.structure.penalized else "Maximum likelihood"
        if self.structure.assumptions.latent:
            kind = "Maximum marginal likelihood"
        weight = f" of total weight {self.record.total_weight:.10g}" if self.coding.binding.weights is not None else ""
        return [f"{kind} on {fit.rows:,} {_plural('row', fit.rows)}{weight}, by {fit.method}."]

    @cached_property
    def table(self) -> Table:
        columns = {"estimate": self.fit._estimate.theta[self.fit._estimate.shown]}
        if not self.fit.withheld:
            columns["std. error"] = self.fit._errors[self.fit._estimate.shown]
        if self.method:
            columns |= {f"{100 * self.level:g}% from": self.limits[:, 0], "to": self.limits[:, 1]}
        rows = [
            [label, *map(_number, values)] for label, *values in zip(self.fit.names, *columns.values(), strict=True)
        ]
        return Table(header=["", *columns], rows=rows)

    @cached_property
    def figures(self) -> str:
        fit = self.fit
        if not self.normalized:
            return f"Objective {fit.objective:.10g}. The density is not normalised, so there is no log-likelihood."
        counted = _plural("unknown", fit.degrees_of_freedom)
        if self.structure.penalized and not self.structure.assumptions.latent:
            counted = "effective unknowns"
        return (
            f"Log-likelihood {fit.log_likelihood:.8g}, AIC {fit.aic:.8g} with {fit.degrees_of_freedom:.4g} {counted}."
        )

    @cached_property
    def notes(self) -> list[str]:
        return [*self._data_notes(), *self._penalty_notes(), *self._estimate_notes(), *self.failed]

    def _data_notes(self) -> Iterator[str]:
        binding, classes, dropped = self.coding.binding, self.coding.classes, self.fit.dropped
        if dropped:
            yield f"Dropped {dropped:,} {_plural('row', dropped)} with missing values."
        found, groups = [], binding.designs | binding.vectors
        for name in binding.automatic:
            columns = groups[name] if name in groups else [binding.columns[name]]
            more = f" and {len(columns) - _MOST_LISTED} more" if len(columns) > _MOST_LISTED else ""
            found.append(f"{name} = {', '.join(columns[:_MOST_LISTED]) or 'no columns'}{more}")
        if found:
            yield f"Bound automatically to columns: {'; '.join(found)}."
        if numbers := [f"{name} = {value:g}" for name, value in binding.numbers.items() if isinstance(value, float)]:
            yield f"Given: {', '.join(numbers)}."
        if bases := self.coding.base_levels:
            yield f"Base levels: {', '.join(f'{column} = {level}' for column, level in bases.items())}."
        if classes and self.structure.elementwise:
            yield f"The success class is {classes[1]}."
        if self.structure.class_scores:
            part = "intercept" if self.structure.penalized else "weights"
            yield f"Class {classes[0] if classes else 0} is the base, with its {part} fixed at zero."

    def _penalty_notes(self) -> Iterator[str]:
        for name, value in self.fit.penalty_weights.items():
            how = ""
            if path := self.fit.cross_validation.get(name):
                end = {path.values[0]: ", and the largest tried", path.values[-1]: ", and the smallest tried"}
                how = f", the best of {len(path.values)} values by cross-validation{end.get(value, '')}"
            yield f"{name} = {value:.6g}{how}."
        for name, value in self.fit.prior_scales.items():
            yield f"This penalty weight implies the prior scale {name} = {value:.6g}."

    def _estimate_notes(self) -> Iterator[str]:
        record = self.record
        if estimated := record.estimated:
            yield f"Estimated automatically, having no value: {', '.join(estimated)}."
        if scales := [name for name in self.structure.dispersions if name not in self.structure.penalized]:
            yield f"{scales[0]} is the maximum-likelihood estimate, with no correction for degrees of freedom."
        for name in self.structure.effects:
            groups = len(self.fit.estimates[name])
            yield f"For each of {groups:,} groups, estimates and stderr give the posterior mean and spread of {name}."
        if self.structure.assumptions.latent and not self.fit.withheld:
            for label in np.array(self.fit.names)[np.isnan(self.fit._errors[self.fit._estimate.shown])][:1]:
                yield f"{label} has no standard error, since a spread is 0. The other errors take that as known."
        if not record.unique:
            yield "Other values reach the same objective; these lie in the middle of them."
        if self.fit.moves:
            yield "Profiling found a better optimum than the first search, and the fit has moved there."
        if record.unbounded:
            yield "The likelihood is unbounded elsewhere, so this is a local maximum: the best one found."
        elif record.local:
            yield "The objective may have several local optima. This is the best one found; start can lead to others."
        if self.fit.withheld:
            yield f"Standard errors and intervals are withheld, because {self.fit.withheld}."
        elif self.method:
            target = "posterior" if self.structure.penalized and not self.structure.assumptions.latent else "likelihood"
            ways = {"profile": f"the profile {target}", "percentile": "their percentiles"}
            how, source = ways.get(self.method, "the standard errors (Wald)"), self.uncertainty.words
            slow = ' Profiles would be slow here; ask for them with intervals="profile" (--intervals profile).'
            yield f"Standard errors are from {source}, and intervals from {how}.{slow if self.too_slow else ''}"
        elif self.uncertainty.source != "hessian":
            yield f"Standard errors are from {self.uncertainty.words}."
        if not self.fit.withheld:
            yield from self.uncertainty.cautions

    def text(self) -> str:
        cells = [[printable(cell) for cell in row] for row in (self.table.header, *self.table.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join(
                [row[0].ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))]
            ).rstrip()
            for row in cells
        ]
        notes = [textwrap.fill(printable(note), 100, subsequent_indent="  ") for note in (self.figures, *self.notes)]
        return "\n".join([*self.fit.model.statements, *self.heading, "", *lines, "", *notes])

    def section(self) -> Section:
        return Section("Fitted results", [*self.heading, self.table, self.figures, " ".join(self.notes)])

    def data(self) -> dict[str, Any]:
        fit, binding, parameters = self.fit, self.coding.binding, self.fit._estimate.parameters
        limits = np.full((parameters.size, 2), np.nan)
        limits[parameters.shown_positions] = self.limits
        intervals = {name: limits[parameters.shown(name)] for name in parameters.listed}
        return _plain(
            {
                "statements": fit.model.statements,
                "rows": fit.rows,
                "dropped_rows": fit.dropped,
                "method": fit.method,
                "local": fit.local,
                "names": fit.names,
                "estimates": fit.estimates,
                "stderr": None if fit.withheld else fit.stderr,
                "intervals": intervals if self.method else None,
                "stderr_method": self.uncertainty.source,
                "interval_method": self.method,
                "level": self.level,
                "covariance": fit.covariance if self.has_covariance else None,
                "withheld": fit.withheld,
                "log_likelihood": fit.log_likelihood if self.normalized else None,
                "aic": fit.aic if self.normalized else None,
                "objective": fit.objective,
                "penalty_weights": fit.penalty_weights,
                "prior_scales": fit.prior_scales,
                "bound": binding.columns | binding.vectors | binding.designs | binding.numbers,
                "base_levels": self.coding.base_levels,
                "classes": fit.classes,
                "levels": fit.levels,
                "notes": self.notes,
            }
        )
