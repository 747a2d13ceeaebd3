"""EM for a density that is a sum of positive parts, such as `Mixture` gives, with no class in the statements."""

from dataclasses import dataclass, replace

import sympy as sp

from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.checks import check_solution
from whyloss.derive.solutions.problem import Problem
from whyloss.derive.solutions.results import Solution, with_formulas
from whyloss.derive.solutions.search import solve
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.domains import Domain
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.sampling import Sampler

_SHARE = Domain(sp.S.Zero, sp.S.One)


@dataclass(frozen=True)
class Components:
    parts: tuple[sp.Expr, ...]  # they add up to the density
    shares: tuple[sp.Expr, ...]  # each one's responsibility for a row
    losses: tuple[sp.Expr, ...]  # -log of each part
    step: Solution  # of Σ share·loss, plus the priors' terms


def components(derivation: Derivation) -> Components | None:
    """None unless the density is a sum of parts, each of which has unknowns and the response."""
    assumptions, data = derivation.assumptions, derivation.data
    parts = sorted(sp.Add.make_args(data.factor.density), key=lambda part: (_last_slot(derivation, part), str(part)))
    alone = len(derivation.observed) == 1 and not (data.factor.has_summaries or data.factor.plates[1:])
    if not (alone and parts[1:] and assumptions.specified) or assumptions.latent or assumptions.labels:
        return None
    if not all(assumptions.knowledge.nonnegative(part) and part.has(assumptions.response) for part in parts):
        return None
    shares = [Auxiliary(f"responsibility{number}", positive=True) for number in range(len(parts))]
    losses = [-_logarithm(part) for part in parts]
    new = dict.fromkeys(shares, _SHARE)
    plain = Problem.of(derivation)
    scale = data.coefficient / data.weight  # the priors' terms are on J's scale
    problem = replace(
        plain,
        row=scale * sp.Add(*(share * loss for share, loss in zip(shares, losses, strict=True))),
        per_row=plain.per_row | new.keys(),
        domains=plain.domains | new,
    )
    found, known = solve(problem), assumptions.sampler()
    sampler = Sampler(known.domains | new, known.requirements, seed=5)
    step = replace(found, checked=check_solution(problem, found, sampler, derivation.lambdas))
    every_row = sp.Add(*(SumOver(share, ROWS) for share in shares))  # a row's responsibilities add up to 1
    step = with_formulas(step, lambda formula: formula.subs(every_row, ROW_COUNT))
    return Components(tuple(parts), tuple(shares), tuple(losses), step)


def _last_slot(derivation: Derivation, part: sp.Expr) -> int:
    """Parts go in the order in which their unknowns were typed."""
    return max((at for at, slot in enumerate(derivation.data.factor.slots) if part.has(slot.symbol)), default=-1)


def _logarithm(part: sp.Expr) -> sp.Expr:
    """Of a product of non-negative factors."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(part))
    return sp.Add(*(exponent * sp.log(base) for base, exponent in powers))
