"""The rules that solve all the entries along a plate together: shares, a covariance, and the factors of a product."""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT
from whyloss.derive.maps.predictors import Linear
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Unknown
from whyloss.derive.solutions.arrays.entries import EntryProblem
from whyloss.derive.solutions.arrays.readings import MatrixPart, OpenedTerm, reading_of
from whyloss.derive.solutions.least_squares import least_squares
from whyloss.derive.solutions.problem import Problem
from whyloss.derive.solutions.question import Question
from whyloss.derive.solutions.results import ALL_ROWS, Estimate, Lagrange, LeastSquares, Scatter, Scope, Spread
from whyloss.derive.solutions.signs import above_zero, open_questions
from whyloss.derive.solutions.totals import Totals
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.tidying import as_polynomials


def shares(unknown: Unknown, entry: EntryProblem) -> Estimate | None:
    """-Σ c·log p, with Σ p = 1, is least at p = c/Σ c: a multiplier ν gives c/p = ν, and summing gives ν = Σ c."""
    problem, p, over = entry.problem, unknown.symbol, unknown.plates[-1]
    totals = Totals(problem)
    question = Question(p, problem.row, problem.scalar_penalty, frozenset({p}), (), totals)
    data_count = sp.factor_terms(as_polynomials(-p * question.data_score, sp.expand_mul))
    factor = sp.Mul(*(part for part in sp.Mul.make_args(data_count) if symbols_of(part) <= {ALL_ROWS}))
    count = as_polynomials(-p * question.score / factor, sp.expand_mul)
    if p in symbols_of(totals.spelt(count)) or entry.scope.metric is not None:
        return None
    whole = SumAlong(totals.spelt(count), over.index, over.size)
    # A count of 0 gives a share of 0. Below that, J would fall without limit.
    needs = open_questions([above_zero(count, closed=True)], totals.certain)
    needs = tuple(replace(need, expr=totals.spelt(need.expr)) for need in needs)
    if count != ROW_COUNT or len(entry.scope.plates) > 1:
        needs += (above_zero(whole),)
    return Estimate(
        p, totals.spelt(count) / whole, Lagrange(totals.spelt(count), over, factor), needs, scope=entry.scope
    )


def scatter(unknown: Unknown, terms: Sequence[OpenedTerm]) -> Scatter | None:
    """a·log det Σ + tr(Σ⁻¹B) is least at Σ = B/a."""
    name, knowledge = unknown.symbol, terms[0].assumptions.knowledge
    if any(name in term.opaque for term in terms):
        return None
    found = [(term, part) for term in terms for part in term.matrix_parts.values() if part.covariance.array == name]
    observed = [(term, part) for term, part in found if OVER_ROWS in part.plates]
    priors = [part for _, part in found if OVER_ROWS not in part.plates]
    gaps = [part for _, part in observed if part.gap is not None]
    logs = [part for _, part in observed if _is_determinant(part)]
    if not (len(gaps) == len(logs) == 1 and len(observed) == 2 and gaps[0].plates == (OVER_ROWS,)):
        return None
    scope, factor = Scope((OVER_ROWS,), gaps[0].covariance.labels), logs[0].coefficient
    if len(scope.labels) != len(unknown.plates) - 2 or any(set(part.plates) != set(scope.plates) for part in priors):
        return None
    if symbols_of(factor) & terms[0].assumptions.per_row:
        return None
    spreads = [
        Spread(part.coefficient / factor, part.gap, part.matrix)
        for part in (*gaps, *priors)
        if not _is_determinant(part)
    ]
    added = sp.expand_mul(sp.Add(*(part.coefficient / factor for part in priors if _is_determinant(part))))
    if not all(knowledge.positive(part.coefficient) for _, part in found):
        return None
    return Scatter(name, scope, unknown.plates[-1], ROW_COUNT + added, spreads[0], tuple(spreads[1:]), factor)


def _is_determinant(part: MatrixPart) -> bool:
    return part.gap is None and part.matrix is None


def alternating(derivation: Derivation) -> list[tuple[Problem, LeastSquares]]:
    """In U[u]·V[v], each factor is a regression on the other's vectors. Empty unless both are least squares."""
    assumptions, whole, found = derivation.assumptions, Problem.of(derivation), []
    for slot in (slot for slot in whole.slots if isinstance(slot.map.form, SumAlong) and not slot.is_summary):
        factors = sp.Mul.make_args(slot.map.form.args[0])
        for own, other in (factors, factors[::-1]) if len(factors) == 2 else ():
            read = reading_of(own, assumptions)
            if read is None or sum(read.array in one.map.unknowns for one in whole.slots) > 1 or other.has(read.array):
                return []
            as_weights = Slot(slot.symbol, Linear(read.array, other))
            problem = replace(whole, slots=tuple(as_weights if one == slot else one for one in whole.slots))
            if (block := least_squares(problem, [read.array])) is None:
                return []
            found.append((problem, replace(block, scope=Scope((OVER_ROWS,), read.labels))))
    order = [one.symbol for one in assumptions.unknowns]
    return sorted(found, key=lambda pair: order.index(pair[1].unknowns[0]))
