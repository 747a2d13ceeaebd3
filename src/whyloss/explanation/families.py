"""Find the distribution whose negative log-density is the loss, up to a constant.

A least-squares fit finds the family and numbers for its parameters. Equating derivatives and kinks then gives
formulas, with the numbers choosing among the roots. The two densities are compared in mpmath last of all.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product
from typing import Any

import numpy as np
import sympy as sp
from scipy.optimize import least_squares
from scipy.special import expit, logit

from whyloss.codegen.verify.reference import Array
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions import catalogue
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.steps.algebra import Algebra
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.cases import branch_at
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values, holds
from whyloss.explanation.loss import Loss, R, corners, in_sympy, landmarks, simplest
from whyloss.explanation.profile import BITS, Profile

_RISES = (0.02, 0.15, 0.5, 1.2, 2.5, 5.0, 9.0, 16.0)
_MOST_STARTS, _FITS = 300, 3
_FIT_TOLERANCE, _SAME_NUMBER = 1e-9, 1e-6
Formulas = dict[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class Match:
    distribution: Distribution
    formulas: dict[str, sp.Expr] | None  # None if only numbers were found, and the loss has free parameters
    numbers: dict[str, float]  # at the first draw of the loss's parameters
    density: sp.Expr | None  # with exact formulas put in


def match_family(profile: Profile, draws: Sequence[Values], own: Sequence[Distribution]) -> Match | None:
    """Users' distributions come first, and then those with the fewest parameters: Cauchy before StudentT."""
    loss = profile.loss
    entries = sorted(dict.fromkeys(catalogue.by_name(own).values()), key=lambda d: (d.built_in, len(d.parameters)))
    if loss.expr.has(sp.oo):  # it rules out values that each family with this support allows
        return None
    sample, near_miss = _Sample(profile), False
    for distribution in entries:
        support = distribution.definition.support
        if (
            support.discrete
            or not distribution.normalized
            or (support.lower, support.upper) != (loss.support.lower, loss.support.upper)
        ):
            continue
        family = _family(distribution)
        if (fitted := family.fit(sample)) is None:
            continue
        numbers = {symbol.name: value for symbol, value in fitted.items()}
        formulas = _solve(family, fitted, profile)
        if formulas is not None:
            if all(family.agrees(formulas, loss, values, 1e-40) for values in (*draws, *corners(loss.domains))):
                named = {symbol.name: formulas[symbol] for symbol in family.domains}
                return Match(distribution, named, numbers, family.density.xreplace(formulas))
            near_miss = True  # so a wider family that agrees only to a float's digits proves nothing
        elif not near_miss and all(family.agrees_numerically(loss, values) for values in draws):
            rounded = {name: sp.Float(value, 9) for name, value in numbers.items()}
            return Match(distribution, None if loss.domains else rounded, numbers, None)
    return None


class _Sample:
    """The loss at points across its bulk, and on both sides of each kink."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.mode, self.width = profile, float(profile.mode), profile.width
        self.kinks = [abs(float(place) - self.mode) for place in profile.places]
        offsets = [side * profile.reach(profile.mode, side, rise) for rise in _RISES for side in (-1, 1)]
        offsets += [(place - profile.mode) * share for place in profile.places for share in (0.6, 1.7, 4.0)]
        points = dict.fromkeys(float(profile.mode + offset) for offset in offsets)
        rises = {r: float(profile.at(mp.mpf(r)) - profile.least) for r in points}
        kept = sorted((rise, r) for r, rise in rises.items() if abs(rise) < 1e100)
        self.rises, self.points = np.array([rise for rise, _ in kept]), np.array([r for _, r in kept])


class _Family:
    """A distribution in r and in symbols of its own, which cannot collide with the loss's."""

    def __init__(self, distribution: Distribution) -> None:
        definition = distribution.definition
        fresh = {symbol: sp.Dummy(symbol.name, **symbol.assumptions0) for symbol in definition.parameters}
        self.domains = {fresh[symbol]: domain.substituted(fresh) for symbol, domain in definition.parameters.items()}
        self.density = distribution.checked_density.xreplace(fresh | {definition.variable: R})
        algebra = Algebra(Knowledge(self.domains | {R: definition.support}), frozenset({R}), frozenset({R}))
        self.nll = algebra.drop_constants(algebra.negative_log(self.density))[0]
        self._in_numpy = sp.lambdify([R, *self.domains], in_sympy(self.nll), "scipy", dummify=True, docstring_limit=0)

    def fit(self, sample: _Sample) -> Values | None:
        """Parameters at which the family's loss passes through the sample, if there are any."""
        ends = [
            (float(domain.lower), float(domain.upper)) for domain in (d.numeric_part() for d in self.domains.values())
        ]
        target = np.arcsinh(sample.rises - sample.rises[0])

        def natural(free: Iterable[float]) -> list[float]:
            return [_constrained(t, *pair, sample) for t, pair in zip(free, ends, strict=True)]

        def misfit(free: Iterable[float]) -> Array:
            levels = np.real(self._in_numpy(sample.points, *natural(free))) + np.zeros_like(target)
            return np.clip(np.nan_to_num(np.arcsinh(levels - levels[0]) - target, nan=1e3), -1e3, 1e3)

        with np.errstate(all="ignore"):
            grid = islice(product(*(_starts(*pair, sample) for pair in ends)), _MOST_STARTS)
            for start in sorted(grid, key=lambda start: float(np.sum(misfit(start) ** 2)))[:_FITS]:
                best = np.array(start)
                if 0 < len(start) <= len(target):
                    best = least_squares(
                        misfit, best, method="lm", xtol=1e-15, ftol=1e-15, gtol=1e-15, max_nfev=80 * len(start)
                    ).x
                if len(target) > len(start) + 3 and np.abs(misfit(best)).max() < _FIT_TOLERANCE * (
                    1 + abs(sample.mode) / sample.width
                ):
                    return dict(zip(self.domains, map(float, natural(best)), strict=True))
        return None

    def agrees_numerically(self, loss: Loss, values: Values) -> bool:
        fitted = self.fit(_Sample(Profile(loss, values)))
        return fitted is not None and self.agrees({s: sp.Float(x) for s, x in fitted.items()}, loss, values, 1e-8)

    def agrees(self, formulas: Formulas, loss: Loss, values: Values, tolerance: float) -> bool:
        """Whether loss + log density is constant, from next to each landmark to far in the tails."""
        with mp.workprec(2 * BITS):
            point = Point(values)
            try:
                settings = {symbol: point(formula) for symbol, formula in formulas.items()}
            except Undefined:
                return False
            if not all(holds(Requirement(*item, ""), Point(settings)) for item in self.domains.items()):
                return False
            lower, upper = point(loss.support.lower), point(loss.support.upper)
            origins = {*loss.places(values), *filter(mp.isfinite, (lower, upper)), 0}
            steps = [
                sign * mp.mpf(1.37) * mp.mpf(10) ** k
                for k in (-6, -3, -1, -0.4, 0, 0.4, 1, 2, 4, 8, 16)
                for sign in (1, -1)
            ]
            pairs = []
            for r in (origin + step for origin in origins for step in steps if lower < origin + step < upper):
                with suppress(Undefined):
                    log_density = Point(settings | {R: r})(sp.log(self.density, evaluate=False))
                    pairs.append((Point({**values, R: r})(loss.expr), log_density))
            if len(pairs) < len(steps) / 4:
                return False
            first = min(pairs, key=lambda pair: abs(pair[0]))
            return all(abs(a + b - sum(first)) < tolerance * (1 + abs(a) + abs(sum(first))) for a, b in pairs)


_family = lru_cache(maxsize=64)(_Family)


def _constrained(t: float, lower: float, upper: float, sample: _Sample) -> float:
    if np.isfinite(lower) and np.isfinite(upper):
        return float(lower + (upper - lower) * expit(t))
    return lower + np.exp(t) if np.isfinite(lower) else upper - np.exp(t) if np.isfinite(upper) else sample.width * t


def _starts(lower: float, upper: float, sample: _Sample) -> list[float]:
    """Nothing says which parameter is a location, a scale or a shape, so each starts as all that it could be."""
    width = sample.width
    if np.isfinite(lower) and np.isfinite(upper):
        return [float(logit(share)) for share in (0.5, 0.15, 0.85)]
    if np.isfinite(lower) or np.isfinite(upper):
        kinks = [
            size for kink in sample.kinks if kink > 1e-9 * width for size in (kink / width, (kink * width) ** 0.5, kink)
        ]
        return list(np.log(list(dict.fromkeys([width, 1.0, 3.0, 1 / width, 0.3, *kinks[:3]]))))
    return list(dict.fromkeys([sample.mode / width, 0.0, 1 / width, -1 / width]))


def _equations(family: _Family, fitted: Values, profile: Profile) -> Iterator[sp.Expr]:
    """Differences that are 0 at the fit: between like landmarks, like exponents, and the two losses' derivatives."""
    loss, known = profile.loss, {**profile.values, **fitted}

    def powers(expr: sp.Expr) -> list[sp.Expr]:
        return [power.exp for power in expr.atoms(sp.Pow) if power.base.has(R) and not power.exp.has(R)]

    pairs = [*product(landmarks(family.nll), loss.landmarks), *product(powers(family.nll), powers(loss.expr))]
    for place in dict.fromkeys([*list(loss.places(profile.values).values())[:4], sp.S.Zero]):
        for side, offset in product((1, -1), (0, 1)):
            near = Point(known)(place) + side * (offset + mp.mpf(1e-5) * profile.width)
            with suppress(Undefined):
                sides = [branch_at(expr, R, Point(known | {R: near})) for expr in (family.nll, loss.expr)]
                for _ in range(2 if offset else 4):
                    sides = [derivative(expr, R) for expr in sides]
                    pairs.append(tuple(expr.xreplace({R: place + side * offset}) for expr in sides))
    for ours, theirs in dict.fromkeys(pairs):
        if not any(expr.has(sp.nan, sp.zoo, sp.oo, -sp.oo) for expr in (ours, theirs)):
            with suppress(Undefined):
                if _close(Point(known)(ours), Point(known)(theirs), min(profile.width, 1)):
                    yield ours - theirs


def _close(a: Any, b: Any, unit: float) -> bool:
    return bool(abs(a - b) <= _SAME_NUMBER * (abs(a) + abs(b) + 0.1 * unit))


def _solve(family: _Family, fitted: Values, profile: Profile) -> Formulas | None:
    """Eliminate one parameter at a time, by the simplest equation that has a root at its fitted value."""
    known = Point({**profile.values, **fitted})
    equations, solved = list(_equations(family, fitted, profile)), Formulas()

    def fitting_roots() -> Iterator[tuple[sp.Symbol, sp.Expr]]:
        def cost(equation: sp.Expr) -> tuple[bool, int, int]:
            unknowns = symbols_of(equation) & fitted.keys()
            return not equation.is_rational_function(*unknowns), len(unknowns), sp.count_ops(equation)

        for equation in sorted(dict.fromkeys(equations), key=cost):
            for symbol in sorted(symbols_of(equation) & fitted.keys(), key=lambda s: (equation.count(s), s.name)):
                for root in roots(equation, symbol):
                    with suppress(Undefined):
                        if _close(known(root), fitted[symbol], 0 if symbol.is_positive else profile.width):
                            yield symbol, root

    while len(solved) < len(fitted):
        if (found := next(fitting_roots(), None)) is None:
            return None
        step = dict([found])
        solved = {symbol: formula.xreplace(step) for symbol, formula in solved.items()} | step
        equations = [e for e in (equation.xreplace(step) for equation in equations) if not e.has(sp.nan, sp.zoo)]
    return {symbol: simplest(formula) for symbol, formula in solved.items()}
