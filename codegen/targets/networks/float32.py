"""Find where a formula's value and slopes may be computed in float32, by trying them against float64 in numpy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from whyloss.codegen.kernels.kernel import Branch, Kernel, Stage
from whyloss.codegen.kernels.row_validity import input_domains
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.totals import TotalJet
from whyloss.codegen.targets.formulas import Formula
from whyloss.codegen.targets.library import PRIMITIVE_FILES, RUNTIME, Library
from whyloss.codegen.targets.networks.kernel_forms import functions_in, special_forms
from whyloss.codegen.targets.printer import Printer
from whyloss.derive.symbolic.domains import REAL, Domain

RELATIVE, ABSOLUTE_VALUE, ABSOLUTE_SLOPE = 1e-4, 5e-5, 1e-6
INPUT_ROUNDING = 16 * 2.0**-23
_SHARE = 1 / 3  # of the allowance, since each library rounds in its own way
_SIZES = (4.0, 8.0, 15.0, 30.0, 80.0, 150.0, 250.0, 1e3, 1e4, 1e6, 1e9)
_WHOLE_DOMAIN = 1e12  # as far as any verification goes
_ROWS, _FEWEST_ROWS, _HALVINGS = 2_000, 100, 14

Array = NDArray[np.float64]
Columns = dict[sp.Symbol, Array]

_BRANCH = """
def _branch(condition, if_true, if_false, *data):
    one, other = if_true(*data), if_false(*data)
    if isinstance(one, tuple):
        return tuple(np.where(condition, *pair) for pair in zip(one, other))
    return np.where(condition, one, other)
"""


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


def allowance(exact: Array, is_value: bool, moved: Sequence[Array]) -> Array:
    """The error allowed in float32. `moved` are the exact answers after rounding each predictor in its last bits."""
    with np.errstate(all="ignore"):
        shifts = sum(np.nan_to_num(np.abs(other - exact), nan=0.0) for other in moved)
        return RELATIVE * np.abs(exact) + (ABSOLUTE_VALUE if is_value else ABSOLUTE_SLOPE) + shifts


def nudged(values: Array) -> Array:
    """A predictor is a sum of terms of ordinary size, so its rounding is at least that of 1."""
    return values + INPUT_ROUNDING * np.maximum(np.abs(values), 1.0)


class _TypedPrinter(Printer):
    """Every number has the type `real`, so that none raises the precision."""

    def number(self, value: float) -> str:
        return f"real({super().number(value)})"


class Float32Trial:
    """`kernel` holds the formula's value and, if it has a second stage, its slopes. Later stages are not tried."""

    def __init__(self, formula: Formula, kernel: Branch | Kernel) -> None:
        self.formula, self.kernel = formula, kernel
        self.slots = [slot.symbol for slot in formula.factor.slots]
        known = input_domains(formula.layout.assumptions, formula.factor, formula.inputs)
        self.domains = {symbol: known.get(symbol, REAL) for symbol in formula.inputs}
        self.summaries = [symbol for symbol in formula.inputs if symbol not in known]

    @cached_property
    def ordinary_range(self) -> dict[sp.Symbol, Interval] | None:
        """The widest intervals found in which float32 is accurate and the usual form serves. None if there are none.

        All ends grow together while they can, and one that fails by itself then stays. Summaries have no limits.
        """
        if self._integrates:
            return None
        growing = [(symbol, side) for symbol in self.domains if symbol not in self.summaries for side in (-1, 1)]
        sizes = dict.fromkeys(growing, _SIZES[0])
        if not self._passes(self._box(sizes)):
            return None
        for size in _SIZES[1:]:
            if self._passes(self._box(wider := sizes | dict.fromkeys(growing, size))):
                sizes = wider
                continue
            for end in list(growing):
                wider = sizes | {end: size}
                if self._box(wider) == self._box(sizes) or self._passes(self._box(wider)):
                    sizes = wider
                else:
                    growing.remove(end)
        return {symbol: interval for symbol, interval in self._box(sizes).items() if symbol not in self.summaries}

    @cached_property
    def is_accurate_throughout(self) -> bool:
        """Whether float32 gives a right number, or overflows and gives none, everywhere in the domain."""
        if self._integrates:
            return False
        boxes = (self._box({}, size) for size in (30.0, 1e3, _WHOLE_DOMAIN))
        return not special_forms(self.kernel) and all(self._passes(box, may_overflow=True) for box in boxes)

    @property
    def _integrates(self) -> bool:
        """Whether it takes a quadrature, whose nodes are spaced for float64."""
        delicate = p.QuadratureJet, p.FixedTailJet, TotalJet
        return any(issubclass(function, delicate) for function in functions_in(self.kernel))

    def rows(self, box: Mapping[sp.Symbol, Interval], seed: int = 0) -> Columns:
        """Valid rows that float32 holds exactly. Half have the first slot near its best, where most terms cancel."""
        random = np.random.default_rng(seed)
        columns = {symbol: _drawn(random, self.domains[symbol], box[symbol]) for symbol in self.domains}
        first, *others = self.domains
        for symbol in others:  # at a limit or a kink, two inputs are equal
            is_tied = (random.random(_ROWS) < 0.15) & (np.abs(columns[first]) <= box[symbol].high)
            is_tied &= box[symbol].low <= columns[first]
            columns[symbol] = np.where(is_tied, columns[first], columns[symbol])
        for symbol in self.summaries:
            columns[symbol][random.random(_ROWS) < 0.1] *= np.inf
        slot = self.slots[0]
        columns[slot] = np.where(random.random(_ROWS) < 0.5, self._best(columns, box[slot]), columns[slot])
        columns = {symbol: values.astype(np.float32).astype(np.float64) for symbol, values in columns.items()}
        (is_valid,) = self._functions[np.float64]["is_valid"](*columns.values())
        return {symbol: values[np.broadcast_to(is_valid, _ROWS)] for symbol, values in columns.items()}

    def _passes(self, box: Mapping[sp.Symbol, Interval], may_overflow: bool = False) -> bool:
        with np.errstate(all="ignore"):
            columns = self.rows(box)
            if len(columns[self.slots[0]]) < _FEWEST_ROWS or self._has_special_rows(columns):
                return False
            exact, got = self._computed(columns), self._computed(columns, np.float32)
            moved = [self._computed(columns | {slot: nudged(columns[slot])}) for slot in self.slots]
            for at, (truth, found) in enumerate(zip(exact, got, strict=True)):
                allowed = _SHARE * allowance(truth, at == 0, [other[at] for other in moved])
                is_right = (np.abs(found - truth) <= allowed) | (found == truth.astype(np.float32)) | np.isnan(truth)
                is_lost = ~np.isfinite(found) | ~np.isfinite(got[0])
                if not np.all(is_right | is_lost if may_overflow else is_right):
                    return False
        return True

    def _has_special_rows(self, columns: Columns) -> bool:
        tests = (f"is_special_{at}" for at in range(len(special_forms(self.kernel))))
        return any(np.any(self._functions[np.float64][name](*columns.values())) for name in tests)

    def _best(self, columns: Columns, interval: Interval) -> Array:
        """Where the slope in the first slot changes sign, by bisection on a scale that is logarithmic far out."""
        low, high = np.full(_ROWS, np.arcsinh(interval.low)), np.full(_ROWS, np.arcsinh(interval.high))
        for _ in range(_HALVINGS):
            middle = 0.5 * (low + high)
            is_rising = self._computed(columns | {self.slots[0]: np.sinh(middle)})[1] > 0.0
            low, high = np.where(is_rising, low, middle), np.where(is_rising, middle, high)
        return np.clip(np.sinh(low), interval.low, interval.high)

    def _box(self, sizes: Mapping[tuple[sp.Symbol, int], float], rest: float = 1e6) -> dict[sp.Symbol, Interval]:
        return {
            symbol: Interval(*(_end(domain, side, sizes.get((symbol, side), rest)) for side in (-1, 1)))
            for symbol, domain in self.domains.items()
        }

    def _computed(self, columns: Columns, real: type = np.float64) -> list[Array]:
        found = self._functions[real]["formula"](1, *(values.astype(real) for values in columns.values()))
        return [np.broadcast_to(np.asarray(one, dtype=np.float64), columns[self.slots[0]].shape) for one in found]

    @cached_property
    def _functions(self) -> dict[type, dict[str, Callable[..., Any]]]:
        """The kernel and its tests in numpy, for each precision."""
        formula, printer = (
            self.formula,
            _TypedPrinter(self.formula.layout.names, self.formula.layout.assumptions.per_row),
        )
        tests = {"is_valid": Stage((), (formula.valid,))}
        for at, choice in enumerate(special_forms(self.kernel)):
            tests[f"is_special_{at}"] = Stage(choice.statements, (choice.condition,))
        sources = printer.functions("formula", self.kernel, formula.inputs, "The formula.", staged=True)
        for name, stage in tests.items():
            sources += printer.functions(name, Kernel((stage,)), formula.inputs, "A test.")
        library = Library.written("\n".join([*sources, _BRANCH]))
        library |= Library.of(RUNTIME / name for name in ("arrays.py", *PRIMITIVE_FILES))
        code = compile(library.module("", ["formula", *tests]), "<float32 trial>", "exec")
        namespaces: dict[type, dict[str, Any]] = {real: {"real": real} for real in (np.float32, np.float64)}
        for namespace in namespaces.values():
            exec(code, namespace)
        return namespaces


def _end(domain: Domain, side: int, size: float) -> float:
    """The lower or upper end of an interval that reaches this size, and comes within its inverse of an open end."""
    edge, other = (domain.upper, domain.lower) if side > 0 else (domain.lower, domain.upper)
    is_closed = domain.discrete or (domain.upper_closed if side > 0 else domain.lower_closed)
    if not edge.is_finite:
        end = side * size + (float(other) if other.is_finite and abs(other) > 1 else 0.0)
    elif is_closed:
        end = float(edge)
    else:
        gap = min(1.0, float(abs(edge - other))) / size
        end = float(edge) - side * float(f"{max(gap, 1e-6 * abs(float(edge))):.1g}")  # float32 must tell them apart
    return side * max(side * float(point) for point in (end, *domain.also))


def _drawn(random: np.random.Generator, domain: Domain, interval: Interval) -> Array:
    """A mixture of the ends, an even spread, and every order of magnitude about 0 and beside each end."""
    if domain.values:
        return random.choice([float(value) for value in domain.values], _ROWS)
    low, high = interval.low, interval.high
    largest = max(abs(low), abs(high), high - low)
    sizes = np.exp(random.uniform(np.log(min(1e-9, 1.0 / largest)), np.log(largest), _ROWS))
    large = np.exp(random.uniform(np.log(0.1), np.log(largest), _ROWS))
    signs = random.choice([-1.0, 1.0], _ROWS) if low < 0.0 < high else np.sign(low + high)
    choices = [random.choice([low, high], _ROWS), random.uniform(low, high, _ROWS), signs * sizes, high - sizes]
    choices += [low + sizes, signs * large, signs * large, signs * random.exponential(2.0, _ROWS)]
    values = np.clip(np.choose(random.integers(len(choices), size=_ROWS), choices), low, high)
    return np.round(values) if domain.integer else values
