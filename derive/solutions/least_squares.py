"""The rule for several unknowns at once: J is a sum of squares of a residual that is linear in them."""

from collections.abc import Collection

import sympy as sp

from whyloss.derive.maps.forms import InverseForm
from whyloss.derive.solutions.problem import Penalty, Problem
from whyloss.derive.solutions.results import Column, LeastSquares, Pull
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import factored

_LARGEST_ROW = 300


def least_squares(problem: Problem, waiting: Collection[sp.Symbol]) -> LeastSquares | None:
    """The normal equations in the waiting unknowns in which a row's term is a polynomial, if they are linear."""
    row = problem.row
    columns = _coupled([column for column in _candidates(problem) if column.unknown in waiting], row)
    symbols = frozenset(column.symbol for column in columns)
    if not columns or tree_size(row) > _LARGEST_ROW or switches(row, symbols):
        return None
    slopes = {name: derivative(row, name) for name in symbols}
    bends = {column: derivative(slopes[column.symbol], column.symbol) for column in columns}
    if any(symbols_of(bend) & symbols or bend == 0 for bend in bends.values()):
        return None
    # The slope in each unknown must be curvature·factor·(fitted value - target). The plainest fixes the scale.
    first = min(columns, key=lambda column: (column.row is None, tree_size(bends[column])))
    own_factor = _squared_part(factored(bends[first]), problem)
    curvature = factored(bends[first] / own_factor**2)
    gap = slopes[first.symbol] / (curvature * own_factor)
    columns = [Column(one.unknown, one.symbol, factored(derivative(gap, one.symbol)), one.row) for one in columns]
    target = factored(-gap.xreplace(dict.fromkeys(symbols, sp.S.Zero)))
    shared, weight = curvature.as_independent(*problem.per_row, as_Add=False)
    pulls = _pulls(problem, {column.unknown for column in columns}, shared)
    if pulls is None or not problem.data_knowledge.positive(curvature):
        return None
    found = LeastSquares(tuple(columns), target, weight, shared, pulls)
    if any(symbols_of(formula) & symbols for formula in found.formulas):
        return None
    if any(factored(slopes[one.symbol] + curvature * one.factor * found.residual) != 0 for one in columns):
        return None
    return found


def _candidates(problem: Problem) -> list[Column]:
    """The unconstrained unknowns that a row sees once, by themselves or times a design row, and in a polynomial."""
    constrained = problem.unknowns_in(*(need.expr for need in problem.gaps))
    found = []
    for unknown in problem.unknowns:
        name = unknown.symbol
        slots = [slot for slot in problem.slots if slot.unknown == name and not slot.is_shared]
        if not slots and unknown.is_scalar:
            found.append(Column(name, name, sp.S.One))
        elif len(slots) == 1 and slots[0].is_predictor and slots[0].map.affine and slots[0].row is not None:
            found.append(Column(name, slots[0].symbol, sp.S.One, slots[0].row))
    return [one for one in found if one.unknown not in constrained and _is_polynomial(problem.row, one.symbol)]


def _coupled(columns: list[Column], row: sp.Expr) -> list[Column]:
    """The first column, and those that share a term of the row with it. Any others have equations of their own."""
    moving = row.as_independent(*(column.symbol for column in columns), as_Add=False)[1] if columns else row
    terms = [symbols_of(term) for term in sp.Add.make_args(moving)]
    group = {column.symbol for column in columns[:1]}
    for _ in columns:
        group |= {column.symbol for column in columns for held in terms if column.symbol in held and held & group}
    return [column for column in columns if column.symbol in group]


def _is_polynomial(expr: sp.Expr, x: sp.Symbol) -> bool:
    """In each of its cases."""
    if x not in symbols_of(expr) or expr == x:
        return True
    if isinstance(expr, sp.Piecewise):
        return all(_is_polynomial(case.expr, x) for case in expr.args)
    whole_power = expr.is_Pow and expr.exp.is_Integer and expr.exp > 0
    return bool(expr.is_Add or expr.is_Mul or whole_power) and all(_is_polynomial(part, x) for part in expr.args)


def _squared_part(bend: sp.Expr, problem: Problem) -> sp.Expr:
    """The root of the squares of the data in a curvature: the x of 2x²/σ²."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(bend) if symbols_of(factor) & problem.per_row)
    return sp.Mul(*(base ** (power / 2) for base, power in powers if power.is_even and power > 0))


def _pulls(problem: Problem, unknowns: set[sp.Symbol], curvature: sp.Expr) -> tuple[Pull, ...] | None:
    """The penalties on these unknowns; None unless each is a quadratic in one of them."""
    found = []
    for penalty in problem.penalties:
        if involved := problem.unknowns_in(penalty.body) & unknowns:
            pull = _pull(problem, penalty, min(involved, key=str), curvature) if len(involved) == 1 else None
            if pull is None:
                return None
            found.append(pull)
    return tuple(found)


def _pull(problem: Problem, penalty: Penalty, unknown: sp.Symbol, curvature: sp.Expr) -> Pull | None:
    summary = next((slot for slot in penalty.slots if slot.unknown == unknown and slot.is_summary), None)
    x = summary.symbol if summary else unknown
    if switches(penalty.body, frozenset({x})) or (summary and not isinstance(summary.map.form, InverseForm)):
        return None
    slope = derivative(penalty.body, x)
    bend = 2 * slope if summary else derivative(slope, x)
    if unknown in problem.unknowns_in(bend) or not problem.data_knowledge.positive(bend):
        return None
    if summary:
        offset, covariance = summary.map.form.args
        plain = covariance.is_Symbol and (unknown - offset).is_Atom and offset.has(unknown)
        return Pull(unknown, factored(bend / curvature), unknown - offset, covariance) if plain else None
    return Pull(unknown, factored(bend / curvature), sp.expand_mul(-slope.xreplace({x: 0}) / bend))
