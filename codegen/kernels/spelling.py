"""A short formula as an identifier: eta - log(r) is eta_minus_log_r, and y < 1 is y_below_one."""

from collections.abc import Callable

import sympy as sp

from whyloss.codegen.kernels.elementary import Decay
from whyloss.codegen.stable import primitives as p

_NUMBERS = {0: "zero", 1: "one", 2: "two", 3: "three", 4: "four", sp.S.Half: "half", sp.pi: "pi", sp.oo: "infinity"}
_POWERS = {2: "{}_squared", 3: "{}_cubed", -1: "inverse_{}", -2: "inverse_{}_squared", sp.S.Half: "root_{}"}
_POWERS |= {-3: "inverse_{}_cubed", 4: "{}_fourth", -4: "inverse_{}_fourth", -sp.S.Half: "inverse_root_{}"}
_FUNCTIONS = {p.LogGamma: "log_gamma", p.LogAbs: "log_abs", Decay: "decay"}
_RELATIONS = {
    p.Less: ("below", "at_least"),
    p.LessEqual: ("at_most", "above"),
    p.Equal: ("at", "not_at"),
}
_MIRRORED = {"below": "above", "at_least": "at_most", "at_most": "at_least", "above": "below"}


class _TooInvolved(Exception):
    """The formula would need brackets, or a number that has no word."""


def spelled(expr: sp.Expr, name_of: Callable[[sp.Symbol], str] = str, holds: bool = True) -> str | None:
    """None where words would not be clear. With `holds` false, a comparison is spelled as its opposite."""
    try:
        return _Speller(name_of).test(expr, holds) if isinstance(expr, p.Condition) else _Speller(name_of).sum(expr)
    except _TooInvolved:
        return None


class _Speller:
    """Each method takes what binds at least as tightly as its name says."""

    def __init__(self, name_of: Callable[[sp.Symbol], str]) -> None:
        self.name_of = name_of

    def test(self, test: p.Condition, holds: bool) -> str:
        if test.func not in _RELATIONS:
            raise _TooInvolved
        (left, right), relation = test.args, _RELATIONS[test.func][not holds]
        if left.is_number:
            left, right, relation = right, left, _MIRRORED.get(relation, relation)
        return f"{self.sum(left)}_{relation}_{self.sum(right)}"

    def sum(self, expr: sp.Expr) -> str:
        if type(expr) is p.Group:
            return self.sum(expr.args[0])
        terms = sorted(
            sp.Add.make_args(expr), key=lambda term: (_is_negated(term), not term.is_number, sp.default_sort_key(term))
        )
        if len(terms) > 2:
            raise _TooInvolved
        return "_".join(map(self.signed, terms)).removeprefix("plus_")

    def signed(self, term: sp.Expr) -> str:
        return f"minus_{self.product(-term)}" if _is_negated(term) else f"plus_{self.product(term)}"

    def product(self, expr: sp.Expr) -> str:
        number, rest = expr.as_coeff_Mul()
        if expr in _NUMBERS or not expr.is_Mul:
            return self.power(expr)
        factors = sorted(sp.Mul.make_args(rest), key=sp.default_sort_key)
        below = [1 / factor for factor in factors if factor.is_Pow and factor.exp.is_negative]
        above = [factor for factor in factors if 1 / factor not in below]
        words = "_times_".join(map(self.power, above))
        if number != 1:
            words = f"{self.power(number)}_{words}".rstrip("_")
        if not below:
            return words
        return f"{words + '_over' if words else 'inverse'}_{'_'.join(map(self.power, below))}"

    def power(self, expr: sp.Expr) -> str:
        if expr in _NUMBERS:
            return _NUMBERS[expr]
        if expr.is_Symbol:
            return self.name_of(expr)
        if expr.is_Pow and expr.exp in _POWERS:
            return _POWERS[expr.exp].format(self.argument(expr.base))
        routine = getattr(expr, "routine", "").strip("_")
        if expr.is_Function and (len(expr.args) == 1 or routine) and type(expr) is not p.Group:
            function = _FUNCTIONS.get(expr.func) or routine or type(expr).__name__.lower()
            return f"{function}_{self.argument(expr.args[0])}"
        raise _TooInvolved

    def argument(self, expr: sp.Expr) -> str:
        if expr.is_Add or type(expr) is p.Group:
            raise _TooInvolved
        return self.sum(expr)


def _is_negated(term: sp.Expr) -> bool:
    return bool(term.as_coeff_Mul()[0] < 0)
