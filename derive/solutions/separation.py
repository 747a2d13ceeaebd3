"""Take the unknowns out of a sum over rows: Σ (y - μ)/σ² = (Σy - nμ)/σ²."""

from functools import reduce

import sympy as sp

from whyloss.derive.solutions.totals import Totals
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import Indicator, rebuilt

_MOST_PRODUCTS, _HIGHEST_POWER, _MOST_FLAGS, _LONGEST_SHIFT = 60, 4, 3, 8

# A sum of products: each factor in the unknowns alone, with the factor in the data that it multiplies.
Products = dict[sp.Expr, sp.Expr]


def summed(slope: sp.Expr, target: sp.Symbol, unknowns: frozenset[sp.Symbol], totals: Totals) -> sp.Expr:
    """Σ slope. Whatever cannot be parted from the data stays inside its total."""
    separator = _Separator(target, unknowns, totals)
    products = separator.by_cases(digammas_cancelled(slope), _MOST_FLAGS)
    return sp.Add(*(sp.powsimp(outside, combine="exp") * totals.sum(inside) for outside, inside in products.items()))


def digammas_cancelled(expr: sp.Expr) -> sp.Expr:
    """ψ(t + 1) = ψ(t) + 1/t, where both occur. This is Γ(t + 1) = t·Γ(t), differentiated."""
    calls = [call for call in expr.atoms(sp.polygamma) if call.args[0] == 0]

    def rule(node: sp.Basic) -> sp.Basic:
        shifts = [node.args[1] - call.args[1] for call in calls] if node in calls else []
        steps = max((shift for shift in shifts if shift.is_Integer and shift <= _LONGEST_SHIFT), default=0)
        if not steps:
            return node
        start = node.args[1] - steps
        return sp.polygamma(0, start) + sp.Add(*(1 / (start + step) for step in range(steps)))

    return rebuilt(expr, rule) if len(calls) > 1 else expr


class _Separator:
    def __init__(self, target: sp.Symbol, unknowns: frozenset[sp.Symbol], totals: Totals) -> None:
        self.target, self.unknowns, self.varies = target, unknowns, totals.varies
        self.knowledge: Knowledge = totals.problem.data_knowledge

    def by_cases(self, expr: sp.Expr, flags: int) -> Products:
        """A sum is split by each flag that chooses between formulas in the target."""
        tests = [
            node.args[0].cond
            for node in sp.preorder_traversal(expr)
            if isinstance(node, sp.Piecewise) and self.target in symbols_of(node)
            if self.varies(node.args[0].cond) and self.target not in symbols_of(node.args[0].cond)
        ]
        if not tests or not flags:
            return self.products(expr)
        held, failed = (self.by_cases(expr.xreplace({tests[0]: truth}), flags - 1) for truth in (sp.true, sp.false))
        joined = {}
        for outside in held | failed:
            first, second = held.get(outside, sp.S.Zero), failed.get(outside, sp.S.Zero)
            split = Indicator(tests[0]) * first + Indicator(sp.Not(tests[0])) * second
            joined[outside] = first if first == second else split
        return joined

    def products(self, expr: sp.Expr) -> Products:
        if not symbols_of(expr) & self.unknowns:
            return {sp.S.One: expr} if expr != 0 else {}
        if not self.varies(expr) and not expr.is_Add:
            inside, outside = expr.as_independent(*self.unknowns, as_Add=False)
            return {outside: inside}
        if expr.is_Add:
            return _added([item for term in expr.args for item in self.products(term).items()])
        factors = expr.args if expr.is_Mul else self._factors(expr)
        if factors:
            parts = [self.products(factor) for factor in factors]
            if reduce(lambda count, part: count * len(part), parts, 1) <= _MOST_PRODUCTS:
                return reduce(_multiplied, parts)
        elif (opened := self._terms(expr)) is not None:
            return self.products(opened)
        return {sp.S.One: expr}

    def _factors(self, expr: sp.Expr) -> list[sp.Expr]:
        """A power as a product of simpler parts, if it is one."""
        if not (expr.is_Pow or isinstance(expr, sp.exp)):
            return []
        base, exponent = expr.as_base_exp()
        if exponent.is_Integer:
            opens = 0 < exponent <= _HIGHEST_POWER and self.target in symbols_of(base)
            return [base] * int(exponent) if opens else []
        if base.is_Mul and all(map(self.knowledge.nonnegative, base.args)):
            return [factor**exponent for factor in base.args]
        terms = sp.Add.make_args(sp.expand_mul(exponent))
        return [base**term for term in terms] if len(terms) > 1 else []

    def _terms(self, call: sp.Expr) -> sp.Expr | None:
        """A logarithm, a sine or a cosine as a sum of simpler parts, if it is one."""
        if not isinstance(call, (sp.log, sp.sin, sp.cos)):
            return None
        argument = call.args[0]
        if isinstance(call, sp.log):
            factors = sp.Mul.make_args(argument)
            splits = len(factors) > 1 and all(map(self.knowledge.nonnegative, factors))
            return sp.Add(*(sp.expand_log(sp.log(factor)) for factor in factors)) if splits else None
        data, angle = sp.expand_mul(argument).as_independent(*self.unknowns, as_Add=True)
        if data == 0 or self.varies(angle):
            return None
        if isinstance(call, sp.sin):
            return sp.sin(angle) * sp.cos(data) + sp.cos(angle) * sp.sin(data)
        return sp.cos(angle) * sp.cos(data) - sp.sin(angle) * sp.sin(data)


def _added(pairs: list[tuple[sp.Expr, sp.Expr]]) -> Products:
    products: Products = {}
    for outside, inside in pairs:
        products[outside] = products.get(outside, sp.S.Zero) + inside
    return {outside: inside for outside, inside in products.items() if inside != 0}


def _multiplied(left: Products, right: Products) -> Products:
    return _added([(a * b, left[a] * right[b]) for a in left for b in right])
