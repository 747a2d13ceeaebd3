"""Which number or column each symbol gets, and the model that this implies."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.maps.plates import OVER_ROWS
from whyloss.derive.model.assumptions import Assumptions, Variable
from whyloss.derive.model.syntax.conventions import stem
from whyloss.derive.model.syntax.spelling import as_name
from whyloss.fitting.data.spare_columns import spare_columns
from whyloss.fitting.derived_model import DerivedModel
from whyloss.tables import Table

_VARIANTS: WeakKeyDictionary[DerivedModel, dict[Any, DerivedModel]] = WeakKeyDictionary()


@dataclass
class Binding:
    designs: dict[str, list[str]] = field(default_factory=dict)  # the columns of each design row
    columns: dict[str, str] = field(default_factory=dict)  # the observed numbers and labels, and per-row constants
    numbers: dict[str, Any] = field(default_factory=dict)  # a multivariate prior's constants are arrays
    weights: str | None = None
    automatic: list[str] = field(default_factory=list)  # the symbols that found their own columns
    vectors: dict[str, list[str]] = field(default_factory=dict)  # the columns of each observed vector
    blanks: dict[str, float] = field(default_factory=dict)  # what an empty cell means in a column, as in an open end

    def __contains__(self, symbol: str) -> bool:
        return symbol in self.designs or symbol in self.vectors or symbol in self.columns or symbol in self.numbers

    @property
    def used(self) -> list[str]:
        groups = *self.vectors.values(), *self.designs.values()
        listed = [*self.columns.values(), *(name for names in groups for name in names)]
        if self.weights is not None:
            listed.append(self.weights)
        return list(dict.fromkeys(listed))


def variant(
    model: DerivedModel, estimate: Iterable[str], per_row: Iterable[str], known_arrays: Iterable[str] = ()
) -> DerivedModel:
    """`model` with other roles for its scalars, and with some presumed arrays known. It is derived once."""
    estimate, per_row, known_arrays = key = frozenset(estimate), frozenset(per_row), frozenset(known_arrays)
    assumptions, arguments = model.assumptions, model.arguments
    scalars = _scalar_unknowns(assumptions)
    if key == (scalars, _per_row(assumptions), frozenset()):
        return model
    variants = _VARIANTS.setdefault(model, {})
    if key not in variants:
        known = {*arguments["known"], *scalars, *known_arrays} - estimate - per_row
        estimate |= set(arguments["estimate"]) - scalars
        per_row |= set(arguments["per_row"]) - _per_row(assumptions)  # a latent variable, which is no constant
        roles: dict[str, Any] = {"estimate": sorted(estimate), "per_row": sorted(per_row), "known": sorted(known)}
        variants[key] = type(model)(*model.statements, **(arguments | roles))
    return variants[key]


def seen_variables(assumptions: Assumptions) -> list[Variable]:
    """The observed variables that the data must hold."""
    return [one for one in assumptions.observations if one.symbol not in assumptions.latent]


def is_vector(variable: Variable) -> bool:
    return any(plate != OVER_ROWS for plate in variable.plates)


def several_columns(assumptions: Assumptions) -> list[str]:
    """The symbols that take a list of columns: design rows, and observed vectors."""
    rows = [row.name for row in assumptions.rows if row not in assumptions.latent]
    return list(dict.fromkeys(rows + [one.symbol.name for one in seen_variables(assumptions) if is_vector(one)]))


def _bindable_arrays(assumptions: Assumptions) -> dict[str, Variable]:
    """The vectors and matrices that are constants, or that only a default made unknown."""
    presumed = [one for one in assumptions.unknowns if one.symbol.name in assumptions.presumed]
    return {one.symbol.name: one for one in (*assumptions.constants, *presumed) if not (one.is_scalar or one.per_row)}


def _scalar_unknowns(assumptions: Assumptions) -> set[str]:
    return {unknown.symbol.name for unknown in assumptions.unknowns if unknown.is_scalar}


def _per_row(assumptions: Assumptions) -> set[str]:
    return {constant.symbol.name for constant in assumptions.constants if constant.per_row}


def symbol_named(name: Any, known: Iterable[str], option: str) -> str:
    """The model's symbol that a user means: a keyword has gained an underscore, X holds the rows x, and y is y_i."""
    known = list(known)
    row = "x" if name == "X" else name
    for spelling in (name, f"{name}_", str(name).removesuffix("_"), row, f"{row}_i", as_name(str(name))):
        if spelling in known:
            return str(spelling)
    raise WhylossError(
        f"{option} names {quoted(name)}, which is not among {', '.join(known)}.{did_you_mean(str(name), known)}"
    )


def is_number(value: Any) -> bool:
    return isinstance(value, (Real, np.bool_)) or (isinstance(value, np.ndarray) and value.ndim == 0)


def given_arrays(
    model: DerivedModel, bind: Mapping[str, Any], weights: Any
) -> tuple[dict[str, Any], Any, dict[str, Any]]:
    """`bind` and `weights`, with each array that they hold moved into a column of its own."""
    assumptions = model.assumptions
    whole = _bindable_arrays(assumptions)
    rows = {spelling for row in several_columns(assumptions) for spelling in (row, stem(row))} | {"X"}
    columns: dict[str, Any] = {}

    def named(symbol: str, value: Any) -> Any:
        if value is None or isinstance(value, str) or is_number(value) or symbol in whole:
            return value
        listed = isinstance(value, (list, tuple)) or (symbol in rows and type(value).__name__.endswith("Index"))
        if listed and all(isinstance(item, str) or (symbol in rows and isinstance(item, int)) for item in value):
            return [str(item) for item in value]
        columns[f"({symbol})"] = value
        return f"({symbol})"

    return {symbol: named(symbol, value) for symbol, value in bind.items()}, named("weights", weights), columns


def bind_symbols(
    model: DerivedModel, table: Table, bind: Mapping[str, Any], weights: Any, cluster: str | None = None
) -> Binding:
    assumptions = model.assumptions
    response, seen = assumptions.response.name, [one.symbol.name for one in seen_variables(assumptions)]
    constants = {constant.symbol.name: constant for constant in assumptions.constants}
    unknowns, arrays = [unknown.symbol.name for unknown in assumptions.unknowns], _bindable_arrays(assumptions)
    with_priors = {prior.variable.name for prior in assumptions.priors} - set(model.estimate)
    if weights is not None and not isinstance(weights, str):
        raise WhylossError(f"weights must be a column's name or an array; got {quoted(weights)}.")
    binding = Binding(weights=None if weights is None else table.find(weights))
    groups = {name: binding.vectors if name in seen else binding.designs for name in several_columns(assumptions)}
    for typed, value in bind.items():
        name = symbol_named(typed, dict.fromkeys([*seen, *groups, *constants, *unknowns]), "bind")
        if name in binding:
            raise WhylossError(f"bind gives {name} twice. Keep one.")
        if name in with_priors or (name in unknowns and name not in {*_scalar_unknowns(assumptions), *arrays}):
            raise WhylossError(f"{name} is an unknown, so it cannot be bound. To suggest a value, use start.")
        if name in arrays:
            binding.numbers[name] = _array(arrays[name], value)
        else:
            _bind(binding, table, name, value, groups.get(name))

    required = [*seen, *groups, *(name for name, constant in constants.items() if constant.per_row)]
    optional = [*(constant.symbol.name for constant in assumptions.likelihood_constants), *assumptions.presumed]
    for name in dict.fromkeys(required + optional):
        own = name not in binding and name not in arrays
        if own and (column := _own_column(table, name, name in required, {*required, *optional})):
            _bind(binding, table, name, column, groups.get(name))
            binding.automatic.append(name)
    # A lone design row takes the columns that are left. So does an observed vector, where there is no design row.
    takers = [name for name in groups if name not in seen] or list(groups)
    if len(takers) == 1 and takers[0] not in binding and all(name in binding for name in seen if name != takers[0]):
        bound = [*binding.columns.items(), ("weights", binding.weights), ("cluster", cluster)]
        bound += [(name, column) for name, columns in binding.vectors.items() for column in columns]
        if (spare := spare_columns(table, bound, response, takers[0])) or takers[0] not in seen:
            groups[takers[0]][takers[0]] = spare
            binding.automatic.append(takers[0])
    for name in required:
        if name not in binding:
            raise WhylossError(
                f'{name} has no data. Say which column holds it: bind={{"{name}": "COLUMN"}} '
                f"(--bind {name}=COLUMN). {table.listing}"
            )
    for row, names in binding.designs.items():
        for column in binding.vectors.get(response) or [binding.columns.get(response, "")]:
            if column in names:
                raise WhylossError(f"{quoted(column)} is both the response and part of {row}. Remove it.")
    for end, value in assumptions.likelihood.law.open_ends.items():
        if end.name in binding.columns:
            binding.blanks[binding.columns[end.name]] = value
    for label in assumptions.labels:
        if label.symbol.name in binding.numbers:
            raise WhylossError(f"{label.symbol} labels each row, so it takes a column, and not a number.")
    return binding


def _own_column(table: Table, name: str, any_case: bool, symbols: set[str]) -> str | None:
    """The column that has a symbol's name. Failing that, y_i takes the column y."""
    spellings = [name, name.removesuffix("_"), *({stem(name)} - symbols)]
    exact = [spelling for spelling in spellings if spelling in table.variables]
    if exact or not any_case:
        return exact[0] if exact else None
    folded = [spelling.casefold() for spelling in spellings]
    alike = [column for column in table.variables if as_name(column).casefold() in folded and column not in symbols]
    return alike[0] if len(alike) == 1 else None


def _array(constant: Variable, value: Any) -> np.ndarray:
    try:
        return np.asarray(value, float)
    except (TypeError, ValueError):
        shape = "vector" if len(constant.plates) == 1 else "matrix"
        raise WhylossError(f"{constant.symbol} needs a {shape} of numbers.") from None


def _bind(binding: Binding, table: Table, name: str, value: Any, group: dict[str, list[str]] | None) -> None:
    """`group` is where a symbol that takes several columns keeps them."""
    if group is not None:
        if group is binding.vectors and not (value and isinstance(value, (str, list))):
            raise WhylossError(f"{name} is a vector, so it takes a matrix or a list of columns, not {quoted(value)}.")
        if not isinstance(value, (str, list)):
            raise WhylossError(f"{name} is a design row, so it takes columns, not {quoted(value)}. For none, give [].")
        group[name] = [table.find(column) for column in ([value] if isinstance(value, str) else value)]
    elif is_number(value):
        binding.numbers[name] = float(value)
    elif isinstance(value, str) or (isinstance(value, list) and len(value) == 1):
        binding.columns[name] = table.find(value if isinstance(value, str) else value[0])
    else:
        raise WhylossError(f"{name} takes one number or one column; got {quoted(value)}.")


def bound_model(model: DerivedModel, binding: Binding) -> DerivedModel:
    """The model in which symbols with a column are per-row, and bound symbols are known."""
    assumptions = model.assumptions
    estimate = {name for name in _scalar_unknowns(assumptions) if name not in binding}
    arrays = {unknown.symbol.name for unknown in assumptions.unknowns if not unknown.is_scalar}
    if not estimate and all(name in binding for name in arrays):
        raise WhylossError("Every unknown has been given a value, so nothing is left to estimate. Bind fewer symbols.")
    per_row = _per_row(assumptions) | set(binding.columns) - {one.symbol.name for one in assumptions.observations}
    return variant(model, estimate, per_row, arrays & set(binding.numbers))


def with_estimated(model: DerivedModel, names: Iterable[str]) -> DerivedModel:
    assumptions = model.assumptions
    return variant(model, _scalar_unknowns(assumptions) | set(names), _per_row(assumptions))


def with_known(model: DerivedModel, names: Iterable[str]) -> DerivedModel:
    assumptions = model.assumptions
    return variant(model, _scalar_unknowns(assumptions) - set(names), _per_row(assumptions))


def with_latent(model: DerivedModel, names: Iterable[str]) -> DerivedModel:
    """`model` with these unknowns integrated out too. It is derived once."""
    latent, variants = tuple(dict.fromkeys([*model.arguments["latent"], *names])), _VARIANTS.setdefault(model, {})
    if latent not in variants:
        constants = [one.symbol.name for one in model.assumptions.constants if not one.per_row]
        variants[latent] = type(model)(*model.statements, **(model.arguments | {"latent": latent, "known": constants}))
    return variants[latent]


def left_to_estimate(model: DerivedModel, binding: Binding) -> list[str]:
    """The likelihood's real-valued constants that have no value."""
    assumptions = model.assumptions
    unbound = [constant for constant in assumptions.likelihood_constants if constant.symbol.name not in binding]
    if unbound:
        limits = [limit for factor in assumptions.observed for law in factor.law.family() for limit in law.own_limits]
        for constant in unbound:
            is_known = constant.symbol.name in model.arguments["known"]
            if is_known or constant.domain.discrete or any(limit.has(constant.symbol) for limit in limits):
                raise no_value(constant.symbol.name)
    return [constant.symbol.name for constant in unbound]


def no_value(name: str, alternative: str = "") -> WhylossError:
    return WhylossError(f'{name} has no value. Give it one: bind={{"{name}": 1}} (--bind {name}=1){alternative}.')
