"""Totals over the rows as plain symbols, so that algebra can treat them as numbers whose signs it may know."""

import sympy as sp

from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.solutions.problem import Problem
from whyloss.derive.solutions.results import QuantileOver
from whyloss.derive.solutions.signs import above_zero
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import Indicator, rebuilt

REDUCTIONS = (SumOver, MaxOver, MinOver, QuantileOver)


class Totals:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._symbols: dict[sp.Expr, sp.Symbol] = {}
        self._signs: dict[Requirement, None] = {}
        self._opposites: dict[sp.Symbol, sp.Expr] = {}  # the count of a case, as n less that of the other rows

    @property
    def certain(self) -> Knowledge:
        """What holds for any valid data."""
        return self.problem.data_knowledge.given(*self._signs)

    @property
    def typical(self) -> Knowledge:
        """What holds if no total of non-negative terms is 0."""
        return self.problem.data_knowledge.given(*(above_zero(need.expr) for need in self._signs))

    def varies(self, expr: sp.Basic) -> bool:
        return bool(symbols_of(expr) & self.problem.per_row)

    def symbol(self, node: sp.Expr) -> sp.Symbol:
        """The symbol for a sum, an extreme or a quantile, or for a square that is not to be multiplied out."""
        spelt = self.spelt(node)
        if spelt not in self._symbols:
            self._symbols[spelt] = Auxiliary(f"total{len(self._symbols):02}", real=True)
            self._note_sign(self._symbols[spelt], node.args[0] if isinstance(node, REDUCTIONS) else node)
        return self._symbols[spelt]

    def named(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._symbols)

    def spelt(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({symbol: node for node, symbol in self._symbols.items()})

    def counted(self, expr: sp.Expr) -> sp.Expr:
        """The counts of a case and of the other rows add up to n."""

        def rule(node: sp.Basic) -> sp.Basic:
            return min(node, node.xreplace(self._opposites), key=tree_size) if node.is_Add else node

        return rebuilt(expr, rule)

    def sum(self, body: sp.Expr) -> sp.Expr:
        """Σ body, by linearity. Differences from a total or an estimate stay whole, since they are more accurate so."""
        shared, own = self._split(body)
        if own == 1:
            return shared * ROW_COUNT
        if not own.is_Add or (self._is_centred(own) and not own.has(Indicator)):
            return shared * self._guarded_sum(own)
        total = sp.Add(*map(self.sum, own.args))
        self._note_sign(total, own)
        return shared * total

    def _guarded_sum(self, body: sp.Expr) -> sp.Expr:
        """A case's formula may have no value in the other rows, so its indicator becomes a choice."""
        flags, rest = sp.sift(sp.Mul.make_args(body), lambda factor: isinstance(factor, Indicator), binary=True)
        value = sp.powsimp(sp.Mul(*rest), combine="exp")
        condition = sp.And(*(flag.args[0] for flag in flags))
        if flags and value.is_Add and not self._is_centred(value):
            return sp.Add(*(self.sum(sp.Mul(*flags, term)) for term in value.args))
        total = self.symbol(self._choice(value, condition))
        opposite = self._symbols.get(self._choice(value, sp.Not(condition))) if value == 1 else None
        if opposite is not None and opposite not in self._opposites:
            self._opposites[total] = ROW_COUNT - opposite
        if body.is_Symbol:
            self._note_sign(ROW_COUNT - total, 1 - body)
        return total

    def _choice(self, value: sp.Expr, condition: sp.Basic) -> sp.Expr:
        flag = self.problem.domains.get(condition.lhs) if isinstance(condition, sp.Eq) else None
        if flag and flag.values == (0, 1) and condition.rhs == 1 and value.is_polynomial():
            return SumOver(condition.lhs * value, ROWS)
        return SumOver(sp.Piecewise((value, condition), (0, True)), ROWS)

    def _is_centred(self, expr: sp.Expr) -> bool:
        centre = sp.Add(*(term for term in expr.args if not self.varies(term)))
        return bool(self.problem.unknowns_in(centre) or symbols_of(centre) & set(self._symbols.values()))

    def _split(self, body: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """The factor that all rows share, and the rest. In a difference, what varies comes first."""
        shared, own = sp.S.One, list[sp.Expr]()
        for factor in sp.Mul.make_args(body):
            base, power = factor.as_base_exp()
            if not (base.is_Add and power.is_Integer and self.varies(base)):
                parts = [factor]
            else:
                parts = []
                for part in sp.Mul.make_args(sp.factor_terms(base)):
                    moving = [term for term in part.args if self.varies(term)] if part.is_Add else []
                    if moving and all(term.could_extract_minus_sign() for term in moving):
                        shared, part = shared * (-1) ** power, -part
                    parts.append(part**power)
            shared *= sp.Mul(*(part for part in parts if not self.varies(part)))
            own += filter(self.varies, parts)
        product = sp.Mul(*own)
        if product.is_Add and self.problem.data_knowledge.nonnegative(-product):
            return -shared, -product
        return shared, product

    def _note_sign(self, total: sp.Expr, term: sp.Expr) -> None:
        knowledge = self.problem.data_knowledge
        for sign in (1, -1):
            if knowledge.nonnegative(sign * term):
                self._signs[above_zero(sign * total, closed=not knowledge.positive(sign * term))] = None
