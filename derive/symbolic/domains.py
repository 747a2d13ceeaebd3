"""Sets of allowed values: supports of distributions and domains of parameters."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.symbolic.expressions import Reader, read_expression, real_symbol, syntax_tree


@dataclass(frozen=True)
class Domain:
    """An interval or integer range, whose ends may be formulas, or a finite set."""

    lower: sp.Expr = -sp.oo
    upper: sp.Expr = sp.oo
    lower_closed: bool = False
    upper_closed: bool = False
    integer: bool = False
    values: tuple[sp.Expr, ...] = ()  # if any, the whole domain; `lower` and `upper` are then their hull
    also: tuple[sp.Expr, ...] = ()  # isolated points outside the interval, such as a hurdle's zero

    @staticmethod
    def of(*values: sp.Expr) -> "Domain":
        ordered = tuple(sorted(set(map(sp.S, values))))
        return Domain(ordered[0], ordered[-1], True, True, all(value.is_Integer for value in ordered), ordered)

    @property
    def discrete(self) -> bool:
        return self.integer or bool(self.values)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.lower.free_symbols | self.upper.free_symbols

    def substituted(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Domain":
        return replace(self, lower=sp.S(self.lower.xreplace(values)), upper=sp.S(self.upper.xreplace(values)))

    def contains(self, expr: sp.Expr) -> sp.Basic:
        """The condition that `expr` lies between the ends, or in the set. Whole numbers are not its concern."""
        if self.values:
            return sp.Or(*(sp.Eq(expr, value) for value in self.values))
        above = self.lower == -sp.oo or (sp.Ge if self.lower_closed else sp.Gt)(expr, self.lower)
        below = self.upper == sp.oo or (sp.Le if self.upper_closed else sp.Lt)(expr, self.upper)
        return sp.Or(sp.And(above, below), *(sp.Eq(expr, point) for point in self.also))

    def numeric_part(self) -> "Domain":
        """This domain without the ends that are formulas."""
        domain = replace(self, lower=-sp.oo, lower_closed=False) if self.lower.free_symbols else self
        return replace(domain, upper=sp.oo, upper_closed=False) if self.upper.free_symbols else domain

    def intersection(self, other: "Domain") -> "Domain | None":
        """The values in both of two numeric domains, or None if there are none."""
        if self == REAL:
            return other
        if self.values or other.values:
            finite, rest = (self, other) if self.values else (other, self)
            kept = [value for value in finite.values if rest.contains(value) and (value.is_Integer or not rest.integer)]
            return Domain.of(*kept) if kept else None
        lower, lower_open = max((side.lower, not side.lower_closed) for side in (self, other))
        upper, upper_closed = min((side.upper, side.upper_closed) for side in (self, other))
        if lower > upper or (lower == upper and (lower_open or not upper_closed)):
            return None
        return Domain(lower, upper, not lower_open, upper_closed, self.integer or other.integer)

    def symbol(self, name: str) -> sp.Symbol:
        """A symbol that carries as much of this domain as SymPy can express."""
        if not self.lower.is_number or self.lower < 0 or any(point < 0 for point in self.also):
            return real_symbol(name)
        if self.also or (self.lower == 0 and self.lower_closed):
            return sp.Symbol(name, nonnegative=True)
        return sp.Symbol(name, positive=True)

    @property
    def phrase(self) -> str:
        """What follows "must be": `positive`, or `in [0, 1]`."""
        return _NAMES.get(self, f"in {self}")

    def __str__(self) -> str:
        if self in _NAMES:
            return _NAMES[self]
        if self.values:
            return "{" + ", ".join(map(str, self.values)) + "}"
        lower, upper = (re.sub(r"\boo\b", "inf", str(end)) for end in (self.lower, self.upper))
        left, right = "(["[self.lower_closed], ")]"[self.upper_closed]
        body = f"{lower}..{upper}" if self.integer else f"{left}{lower}, {upper}{right}"
        return " or ".join([body, *map(str, self.also)])


REAL = Domain()
POSITIVE = Domain(lower=sp.S.Zero)
NON_NEGATIVE = Domain(lower=sp.S.Zero, lower_closed=True)
PROBABILITY = Domain(sp.S.Zero, sp.S.One, True, True)
_NAMES = {REAL: "real", POSITIVE: "positive"}


@dataclass(frozen=True)
class Requirement:
    """`expr` must lie in `domain`. `label` says who asks, such as "sigma of Normal"."""

    expr: sp.Expr
    domain: Domain
    label: str

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.expr.free_symbols | self.domain.free_symbols


def read_domain(text: str, lookup: Callable[[str], sp.Expr] = real_symbol) -> Domain:
    """`real`, `positive`, an interval `[0, inf)`, an integer range `0..n` or a set `{-1, 1}`."""
    text = text.strip()
    for domain, name in _NAMES.items():
        if text.lower() == name:
            return domain
    if ".." in text:
        first, _, last = text.partition("..")
        lower, upper = read_expression(first, lookup), read_expression(last, lookup)
        if not any(end.is_number and end.is_finite and not end.is_Integer for end in (lower, upper)):
            return _ordered(Domain(lower, upper, lower != -sp.oo, upper != sp.oo, integer=True), text)
    elif text[:1] + text[-1:] in ("{}", "()", "[]", "(]", "[)"):
        tree = syntax_tree(f"({text[1:-1]},)")
        items = [Reader(lookup).number_valued(item) for item in tree.elts] if isinstance(tree, ast.Tuple) else []
        if text[0] == "{" and items and all(item.is_Rational for item in items):
            return Domain.of(*items)
        if text[0] != "{" and len(items) == 2:
            lower, upper = items
            return _ordered(
                Domain(lower, upper, text[0] == "[" and lower != -sp.oo, text[-1] == "]" and upper != sp.oo), text
            )
    raise WhylossError(
        f"{quoted(text)} is not a domain. Write real, positive, an interval such as [0, inf), "
        "an integer range such as 0..n, or a set of numbers such as {-1, 1}."
    )


def _ordered(domain: Domain, text: str) -> Domain:
    if (domain.upper - domain.lower).is_extended_nonpositive:
        raise WhylossError(f"The domain {quoted(text)} is empty or a single point. Put the lower end first.")
    return domain
