"""`fit`: from a table and a model to a result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.analysis.hierarchy import to_integrate
from whyloss.fitting.analysis.kernels import row_kernels
from whyloss.fitting.analysis.labels import given_lengths
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.penalty_weights import plan_penalties
from whyloss.fitting.analysis.problems import main_chain, problem_of, stated_penalty
from whyloss.fitting.analysis.structure import Structure, structure_of
from whyloss.fitting.data.binding import Binding, bind_symbols, bound_model, given_arrays, is_number, with_latent
from whyloss.fitting.data.coding import Columns
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.data.sources import LocalSource, open_source
from whyloss.fitting.derived_model import DerivedModel
from whyloss.fitting.latent.effects.each_row import grouped_by_row, latent_numbers
from whyloss.fitting.latent.task import Task
from whyloss.fitting.objective.array_chain import NoClosedForm
from whyloss.fitting.objective.centring import Centring
from whyloss.fitting.results.diagnosis import explained
from whyloss.fitting.results.live_fit import LiveFit
from whyloss.fitting.results.posteriors.laws import without_a_mode
from whyloss.fitting.results.result import Fit
from whyloss.fitting.results.robust.request import Request, cluster_codes
from whyloss.fitting.results.robust.robust_fit import RobustFit
from whyloss.fitting.solvers.outcomes import Failure
from whyloss.fitting.solvers.search.cross_validation import Folding
from whyloss.fitting.solvers.search.estimation import Estimator


def fit(
    model: DerivedModel,
    table: Any,
    bind: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    weights: Any = None,
    intercept: bool = True,
    lam: Any = None,
    *,
    sizes: Mapping[str, int] | None = None,
    drop_missing: bool = False,
    categorical: Iterable[str] | Mapping[str, Sequence[str] | None] = (),
    decimal: str | None = None,
    folds: int = 5,
    seed: int = 0,
    progress: bool | None = None,
    robust: bool = False,
    cluster: Any = None,
    bootstrap: int | None = None,
) -> Fit:
    """Estimate a model's unknowns.

    table: a CSV, TSV or Parquet path, a pandas, Polars, Arrow or Dask frame, or a dict of arrays.
    bind: a number, a column or a list of columns for each symbol that has no column of its own name.
    start: starting values for some or all unknowns.
    weights: a column or an array that says how many times each row counts.
    intercept: whether each weight vector begins with an intercept, which has no prior.
    lam: the penalty weight, or "cv" to choose it by cross-validation; a dict or list if there are several.
    sizes: a length that the data does not give, such as {"U": 2} for the factors of U[u] @ V[v].
    drop_missing: leave out rows that have a missing value, instead of refusing them.
    categorical: columns to dummy-code although they look numeric; a dict also states the levels, base first.
    decimal: "." or ",", where the text of a number is ambiguous.
    folds, seed, progress: cross-validation's folds, their shuffling, and its progress bar (default: on a terminal).
    robust: take the standard errors from the sandwich (HC0), which holds even if the model's variance is wrong.
    cluster: a column or an array of labels. The sandwich, or the bootstrap, then allows for dependence within each.
    bootstrap: how many resamples, drawn with `seed`, to take standard errors and percentile intervals from.
    """
    for name, value in (("bind", bind), ("start", start), ("sizes", sizes)):
        if not (value is None or isinstance(value, Mapping)):
            raise WhylossError(f"{name} must be a dict from symbols to values; got {quoted(value)}.")
    _refuse_unspecified(model)
    folding = Folding(folds, seed, progress).checked()
    request = Request(robust, cluster, bootstrap, seed, progress)
    table, bind = _without_numbers(model, table, bind or {})
    bind, weights, arrays = given_arrays(model, bind, weights)
    source = open_source(table, arrays | request.arrays, decimal)
    if (cluster is not None or bootstrap) and not isinstance(source, LocalSource):
        raise WhylossError("cluster and bootstrap need the rows in memory. Call .compute() first, or use robust=True.")
    cluster = request.column and source.table.find(request.column)
    binding = bind_symbols(model, source.table, bind, weights, cluster)
    if latent_numbers(model.assumptions):
        model, source, binding = grouped_by_row(model, source, binding)
    penalties = plan_penalties(bound_model(model, binding), binding, lam)
    if hierarchical := to_integrate(penalties.model.assumptions):
        penalties = plan_penalties(bound_model(with_latent(penalties.model, hierarchical), binding), binding, lam)
    structure = structure_of(penalties.model)
    is_marginal = bool(structure.assumptions.latent)
    if is_marginal and not (request.is_empty and lam is None and isinstance(source, LocalSource)):
        raise WhylossError(
            "A fit that integrates out a latent variable needs its rows in memory, and takes no lam, robust, cluster "
            "or bootstrap. Give each other prior's scale with bind."
        )
    _check_numbers(structure, binding)
    lengths = given_lengths(structure.assumptions, sizes or {})
    if structure.has_arrays and not isinstance(source, LocalSource):
        raise WhylossError("A model with vectors needs its rows in memory. Call .compute() first.")
    has_latent_design = len(structure.rows) < len(structure.assumptions.rows)
    intercept = bool(intercept) and not (structure.has_cutpoints or has_latent_design)
    if (structure.has_arrays or structure.is_bilinear) and not (
        request.is_empty or (bootstrap and structure.has_arrays)
    ):
        raise WhylossError(
            "A model with vectors has no sandwich. Use bootstrap=200, unless it is a product of factors."
        )
    with np.errstate(all="ignore"):
        levels = dict.fromkeys(binding.columns[name] for name in structure.indices) | _levels(source.table, categorical)
        solved = structure.has_arrays and not (is_marginal or penalties.searched) and hasattr(structure.module, "solve")
        source = LocalSource(source.table, checks_later=True) if solved else source
        loaded = source.load(structure, binding, levels, intercept, drop_missing)
        clusters = cluster_codes(Columns(source.table, binding, levels, drop_missing), cluster) if cluster else None
        parameters, data = Parameters(structure, loaded.coding, intercept, loaded.classes, lengths), loaded.data
        given = parameters.given(start or {})
        if is_marginal:
            from whyloss.fitting.latent.dispatch import fit_latent

            assert isinstance(data, Rows)
            loaded.check()
            return fit_latent(Task(parameters, penalties, data, given, loaded.dropped, decimal), seed)
        if solved and parameters.holds_zeros:  # so that it is searched for after all
            loaded.check()
        kernels = row_kernels(penalties.model, data, folding.folds if penalties.searched else 0)
        problem = problem_of(parameters, penalties, data, kernels)
        centring = Centring(problem, wanted=not start)
        penalty = partial(stated_penalty, parameters, penalties, data.total_weight)
        estimator = Estimator(centring.problem, main_chain(problem.chain, parameters), penalty, penalties.cancelled)
        try:
            with problem.threads():
                found = estimator.estimate(given, penalties.stated, penalties.searched, folding)
        except (Failure, ValueError) as error:
            loaded.check()
            if isinstance(error, Failure):
                named = without_a_mode(error, penalties.model, parameters, data)
                raise named or explained(error, problem, parameters, bool(start)) from None
            if isinstance(error, NoClosedForm):
                raise WhylossError(f"There is no estimate on these data. {error}") from None
            raise
    fitted = parameters, penalties, estimator, found, centring, loaded.dropped, decimal
    return LiveFit(*fitted) if request.is_empty else RobustFit(*fitted, request=request, clusters=clusters)


def _refuse_unspecified(model: DerivedModel) -> None:
    for operand in model.assumptions.operands:
        if not operand.specified:
            raise WhylossError(
                f"{operand.form.args[0]} is an unspecified function, so fit cannot compute it. "
                'Write it out, as in w @ x, or train a network on the loss of model.compile("torch") or "jax".'
            )


def _without_numbers(model: DerivedModel, table: Any, bind: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A dict's single numbers bind their symbols, as in {"k": 3, "n": 5}."""
    numbers = {key: value for key, value in table.items() if is_number(value)} if isinstance(table, Mapping) else {}
    if not numbers:
        return table, dict(bind)
    assumptions = model.assumptions
    symbols = {symbol.name for symbol in assumptions.domains}
    bound = {key: value for key, value in numbers.items() if key in symbols}
    bound |= {key: numbers.get(value, value) if isinstance(value, str) else value for key, value in bind.items()}
    return {key: value for key, value in table.items() if key not in numbers}, bound


def _levels(table: Any, categorical: Iterable[str] | Mapping[str, Sequence[str] | None]) -> dict[str, Any]:
    if not isinstance(categorical, Mapping):
        categorical = dict.fromkeys([categorical] if isinstance(categorical, str) else categorical)
    return {table.find(name): levels for name, levels in categorical.items()}


def _check_numbers(structure: Structure, binding: Binding) -> None:
    for constant in structure.assumptions.constants:
        value, domain = binding.numbers.get(constant.symbol.name), constant.domain
        if isinstance(value, float) and constant.symbol.name not in structure.likelihood_constants:
            lower, upper = float(domain.lower), float(domain.upper)
            if not (
                lower < value < upper or (value, True) in ((lower, domain.lower_closed), (upper, domain.upper_closed))
            ):
                raise WhylossError(f"{constant.symbol} is {value:g}, outside its domain, {domain}. Bind another value.")
