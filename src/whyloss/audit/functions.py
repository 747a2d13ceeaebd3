"""Call a user's function in whichever way it can be called, and read what it returns."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any, NamedTuple

import numpy as np

from whyloss.audit.constants import python_name
from whyloss.audit.result import named
from whyloss.audit.rows import Row, Rows
from whyloss.codegen.verify.reference import Array
from whyloss.derive.base.errors import WhylossError, quoted

QUANTITIES = ("loss", "gradient", "hessian")  # the index is the order of the derivative
AUTODIFF = "autodiff"
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Style(NamedTuple):
    arrays: bool  # or else plain numbers
    response_type: type  # indexing by class needs int


class Raised(Exception):
    """The user's function gave no numbers. The text says what it did instead."""


class Subject(NamedTuple):
    """A function to audit."""

    quantity: str
    call: Callable[..., Any]
    parameters: Mapping[str, Parameter]  # those after the response and the first predictor
    origin: str = ""  # "autodiff" or "objective's", where the user did not write this function on its own
    convention: str = ""  # how the user's function is called, unless that is as f(y, eta)


def is_required(parameter: Parameter) -> bool:
    return parameter.kind in _POSITIONAL and parameter.default is Parameter.empty


def parameters_of(quantity: str, function: object) -> Mapping[str, Parameter]:
    """The parameters that follow the response and the first predictor."""
    if not callable(function):
        raise WhylossError(f"The {named(quantity)} must be a function f(y, eta), not {quoted(function)}.")
    try:
        # A torch.nn.Module takes the arguments of its `forward`.
        parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except ValueError:  # a compiled function need not have a signature
        parameters = [Parameter("arguments", Parameter.VAR_POSITIONAL)]
    return {one.name: one for at, one in enumerate(parameters) if at > 1 or one.kind not in _POSITIONAL}


class Function:
    """A function is given one row at a time, so that a counterexample fails on its own."""

    def __init__(self, subject: Subject, rows: Rows) -> None:
        self.subject, self.rows, parameters = subject, rows, subject.parameters
        self.quantity, self.order = subject.quantity, QUANTITIES.index(subject.quantity)
        self.name = named(subject.quantity, subject.origin)
        self.keywords = {python_name(s): s for s in rows.constants.symbols if python_name(s) in parameters}
        further = [one for name, one in parameters.items() if name not in self.keywords]
        # f(y, eta) with several predictors takes them as the columns of eta.
        self.stacked = len(rows.predictors) > 1 and not any(
            one.kind is Parameter.VAR_POSITIONAL or is_required(one) for one in further
        )
        self.warnings: set[str] = set()
        self.epsilon = float(np.finfo(float).eps)
        self.style, self.size = self._discover()
        self.diagonal = self.order == 2 and self.size < rows.width**2

    def _discover(self) -> tuple[Style, int]:
        """The first style of call that works on most ordinary rows, and how many numbers a row gives."""
        rows, failures = self.rows, []
        sample = [row for row in rows.all if row.reach == 0][::3]
        types = (float, int) if rows.assumptions.response_domain.integer else (float,)
        working: dict[Style, list[Array]] = {}
        for style in (Style(arrays, kind) for arrays in (True, False) for kind in types):
            self.style, working[style] = style, []
            for row in sample:
                try:
                    working[style].append(self.at(row))
                except Raised as error:
                    failures.append(str(error))
            if len(working[style]) == len(sample):
                break
        self.warnings.clear()
        style = max(working, key=lambda style: len(working[style]))
        call = f"f({', '.join([rows.response.name, *rows.predictors, *self.keywords])})"
        if not working[style]:
            raise WhylossError(
                f"The {self.name} fails on ordinary input, as arrays and as numbers: it {failures[0]}. "
                f"It is called as {self.subject.convention or call}; wrap it in a function of that form. "
                "A function in torch or JAX needs library= or --library."
            )
        size = working[style][0].size
        if size not in (rows.width**self.order, rows.width ** min(self.order, 1)):
            raise WhylossError(
                f"The {self.name} returns {size} number(s) for one row, where {call} should give "
                f"{rows.width**self.order}. If it returns several results, wrap it in a function that picks one; "
                "a booster's (gradient, Hessian) goes in objective= or --objective."
            )
        return style, size

    def at(self, row: Row) -> Array:
        """The flat result for one row. Columns of per-row constants fix how many rows a call must have."""
        constants = self.rows.constants
        if constants.length == 1 or not self.style.arrays or set(constants.columns) <= set(self.keywords.values()):
            return self.on([row]).ravel()
        responses, coordinates = (part.copy() for part in self.rows.filler)
        responses[row.position], coordinates[row.position] = row.data[self.rows.response], row.coordinates
        keywords = {name: np.copy(constants.columns.get(s, row.data[s])) for name, s in self.keywords.items()}
        result = self._invoke(responses, coordinates, keywords)
        if result.shape[:1] != responses.shape:
            raise WhylossError(
                f"The {self.name} returns shape {result.shape} for {len(responses)} rows. "
                "With a column of constants it must return a result for each row; or give each constant one number."
            )
        return np.ravel(result[row.position])

    def on(self, rows: Sequence[Row]) -> Array:
        """The result of one call with these rows."""
        per_row = self.rows.assumptions.per_row if self.style.arrays else frozenset()
        keywords = {
            name: np.array([row.data[symbol] for row in rows]) if symbol in per_row else rows[0].data[symbol]
            for name, symbol in self.keywords.items()
        }
        responses = np.array([row.data[self.rows.response] for row in rows])
        return self._invoke(responses, np.array([row.coordinates for row in rows]), keywords)

    def _invoke(self, responses: Array, coordinates: Array, keywords: dict[str, Any]) -> Array:
        def passed(column: Any, shared: bool = False) -> Any:
            if self.style.arrays and not shared:
                return np.array(column, order="C")
            return column[0].copy() if column.ndim > 1 else column[0].item()

        parts = {"": coordinates.T} if self.stacked else self.rows.arguments(list(coordinates.T))
        predictors = [passed(np.transpose(part), name == self.rows.shared_vector) for name, part in parts.items()]
        response = passed(responses.astype(self.style.response_type))
        try:
            with (
                warnings.catch_warnings(record=True, action="always") as caught,
                np.errstate(all="warn", under="ignore"),
            ):
                result = self.subject.call(response, *predictors, **keywords)
        except Exception as error:
            raise Raised(f"raises {type(error).__name__}: {' '.join(str(error).split())[:200]}".rstrip(".")) from error
        self.warnings |= {str(warning.message) for warning in caught if issubclass(warning.category, RuntimeWarning)}
        return self._numbers(result, len(responses))

    def _numbers(self, result: Any, count: int) -> Array:
        try:
            values = np.asarray(result)
            if result is None or values.dtype.kind in "cSU":
                raise TypeError
            if values.dtype.kind == "f":
                self.epsilon = max(self.epsilon, float(np.finfo(values.dtype).eps))
            values = values.astype(float)
        except (TypeError, ValueError, RuntimeError):
            raise Raised(f"returns what is not an array of real numbers: {quoted(repr(result))}") from None
        # A tuple holds a column for each predictor, so its rows come last.
        columns = isinstance(result, tuple) or values.shape[:1] != (count,)
        return np.moveaxis(values, -1, 0) if columns and values.shape[-1:] == (count,) else values
