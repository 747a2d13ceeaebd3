"""What every stabilising rule is given, and the few forms that they all build."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import permutations
from typing import Any, NamedTuple, Protocol

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.derive.symbolic.knowledge import Knowledge


class Context(Protocol):
    """A formula has a form to read and a form to compute. Rules reach one another only through these."""

    knowledge: Knowledge
    variables: frozenset[sp.Symbol]  # those that may be far out in a tail, and in which derivatives will be taken

    value: Callable[[sp.Expr], sp.Expr]  # the computed form of either form
    log: Callable[[sp.Expr], sp.Expr]  # the same for its logarithm, whose log-gamma terms stay open until `tidy`
    log_complement: Callable[[sp.Expr], sp.Expr]  # the same for log(1 - P)
    log_magnitude: Callable[[sp.Expr], sp.Expr]  # and for log|x|
    condition: Callable[[sp.Basic], sp.Expr]
    tidy: Callable[[sp.Expr], sp.Expr]  # a sum of logarithms, with what cancels on paper gone
    guarded: Callable[..., sp.Expr]  # with 0·∞ taken as 0 wherever it should be
    wide: Callable[[sp.Expr], bool]  # whether ordinary arguments can take it near the ends of floating point
    may_be_infinite: Callable[
        [sp.Expr], bool
    ]  # whether it holds the logarithm or the reciprocal of something that may be 0
    holds_growth: Callable[[sp.Expr], bool]
    holds_decay: Callable[[sp.Expr], bool]

    def moves(self, expr: sp.Basic) -> bool: ...

    def assuming(self, condition: sp.Basic) -> "Context": ...

    def record(self, expr: sp.Expr) -> Any:
        """What `functions.FUNCTIONS` knows of the outermost function."""


# A rule gives an equal expression that is better to compute, or None where it does not apply.
Rule = Callable[..., sp.Expr | None]


def first_result(rules: Iterable[Rule], *arguments: Any) -> sp.Expr | None:
    return next((found for rule in rules if (found := rule(*arguments)) is not None), None)


def scaled(factor: sp.Expr, total: sp.Expr) -> sp.Expr:
    return sp.Add(*(factor * term for term in sp.Add.make_args(total)))


def is_logarithm(expr: sp.Expr) -> bool:
    return bool(getattr(expr, "is_logarithm", False))


def has_logarithm(term: sp.Expr) -> bool:
    return any(is_logarithm(factor) or isinstance(factor, sp.log) for factor in sp.Mul.make_args(term))


def in_order(parts: Iterable[sp.Basic]) -> list[Any]:
    """A set's order changes from run to run, and a module must not."""
    return sorted(parts, key=sp.default_sort_key)


def with_sums(change: Callable[[sp.Expr], sp.Expr], expr: sp.Expr) -> sp.Expr:
    """`change` applied to every sum, innermost first. Unlike SymPy's `replace`, this visits a shared part once."""

    @cache
    def visit(node: sp.Expr) -> sp.Expr:
        arguments = tuple(map(visit, node.args))
        rebuilt = node if arguments == node.args else node.func(*arguments)
        return change(rebuilt) if rebuilt.is_Add else rebuilt

    return visit(expr)


def merged_logs(s: Context, total: sp.Expr) -> sp.Expr:
    """c·log a - c·log b = c·log(a/b), which keeps its digits where a and b are huge and close."""
    groups: dict[sp.Expr, list[tuple[sp.Expr, sp.Expr, int]]] = {}
    for term in sp.Add.make_args(total):
        for log in sp.Mul.make_args(term):
            if isinstance(log, (p.Log, p.Log1p)) and not s.wide(log.args[0]):
                sign = -1 if (term / log).could_extract_minus_sign() else 1
                argument = log.args[0] + int(isinstance(log, p.Log1p))
                groups.setdefault(sign * term / log, []).append((term, argument, sign))
                break
    for multiple, members in groups.items():
        if (log := _log_of_ratio(s, members)) is not None:
            total += multiple * log - sp.Add(*(term for term, _, _ in members))
        elif len(plain := [member for member in members if not member[0].has(p.Log1p)]) > 1:
            product = sp.Mul(*(argument**sign for _, argument, sign in plain))
            total += multiple * p.Log(product) - sp.Add(*(term for term, _, _ in plain))
    return total


def _log_of_ratio(s: Context, members: list[tuple[sp.Expr, sp.Expr, int]]) -> sp.Expr | None:
    """log(b/a) = log1p((b - a)/a), where b is known to be the larger."""
    for (_, b, sign), (_, a, other) in permutations(members) if len(members) == 2 else ():
        if sign != other and s.knowledge.nonnegative(b - a) and s.knowledge.positive(a):
            return sign * p.Log1p((b - a) / a)
    return None


@lru_cache(maxsize=1024)  # J, `nll` and its derivatives each ask for the same ones
def factored(polynomial: sp.Expr) -> sp.Expr:
    return sp.factor(polynomial)


class Mask:
    """Hides the parts of a formula that are not sums or products behind symbols, for SymPy's polynomial algebra."""

    def __init__(self, opens: Callable[[sp.Expr], bool]) -> None:
        self._opens, self._names = opens, dict[sp.Expr, sp.Expr]()

    def __call__(self, node: sp.Expr) -> sp.Expr:
        if node.is_Rational:
            return node
        if self._opens(node):
            return node.func(*map(self, node.args))
        return self._names.setdefault(node, sp.Symbol(f"atom{len(self._names):03}"))

    def lifted(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({name: node for node, name in self._names.items()})


class SpecialForm(NamedTuple):
    """A form that is needed where `condition` holds."""

    condition: sp.Expr
    form: sp.Expr
    kind: type[p.Regime] = p.Regime
    takes_all_large: bool = False  # so the usual form never meets a large count

    def beside(self, usual: sp.Expr) -> sp.Expr:
        return self.kind(self.condition, self.form, usual)
