"""A loss of the residual, and the places where its formula changes."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from typing import Any

import sympy as sp

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import REAL, Domain, read_domain
from whyloss.derive.symbolic.expressions import names_in, read_expression, real_symbol, syntax_tree, tree_size
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler, Values
from whyloss.derive.symbolic.tidying import factored, term_counts

R = real_symbol("r")
MAX_PARAMETERS = 6
_LARGEST_SIMPLIFIED, _HIGHEST_DEGREE = 120, 60
_DRAWS, _MOST_CORNERS, _MOST_SIGNS = 3, 27, 16


@dataclass(frozen=True)
class Loss:
    expr: sp.Expr
    support: Domain
    domains: dict[sp.Symbol, Domain]  # of the free parameters, as far as they are settled

    @property
    def parameters(self) -> list[sp.Symbol]:
        return sorted(self.expr.free_symbols - {R}, key=str)

    @cached_property
    def knowledge(self) -> Knowledge:
        return Knowledge(self.domains)

    @cached_property
    def kernel(self) -> sp.Expr:
        """exp(-loss), with exp(a·log b) written as a power."""
        factors = []
        for term in sp.Add.make_args(-self.expr):
            logs = [part for part in sp.Mul.make_args(term) if isinstance(part, sp.log)]
            power = len(logs) == 1 and not (term / logs[0]).has(R)
            factors.append(logs[0].args[0] ** fn.held(term / logs[0]) if power else sp.exp(term))
        return sp.powsimp(sp.Mul(*factors), combine="exp")

    def draws(self) -> list[Values]:
        """Values of the free parameters that are in no way special."""
        sampler = Sampler(self.domains, seed=3)
        return [sampler.draw() for _ in range(_DRAWS if self.domains else 1)]

    @cached_property
    def landmarks(self) -> list[sp.Expr]:
        return landmarks(self.expr)

    def places(self, values: Values) -> dict[Any, sp.Expr]:
        """The landmarks inside the support, in order, under their values."""
        point, found = Point(values), dict[Any, sp.Expr]()
        for landmark in self.landmarks:
            try:
                if point(self.support.lower) < (at := point(landmark)) < point(self.support.upper):
                    found.setdefault(at, landmark)
            except Undefined:
                continue
        return dict(sorted(found.items()))


def read_loss(text: str, constants: Mapping[str, Any], support: str) -> Loss:
    if not isinstance(text, str):
        raise WhylossError(f'Give the loss as text, such as "log(cosh(r))", not {quoted(text)}.')
    names = names_in(syntax_tree(text))
    others = [name for name in names if name != R.name]
    if R.name not in names:
        raise WhylossError(f"{quoted(text)} does not contain r. Write the loss in the residual r, as in log(cosh(r)).")
    meanings: dict[str, sp.Expr] = {}
    domains = {}
    for name, given in constants.items():
        if name not in others:
            raise WhylossError(f"{quoted(name)} is not a parameter of the loss.{did_you_mean(str(name), others)}")
        if _is_domain(typed := str(given).strip()):
            domain = _interval(typed, name)
            meanings[name] = domain.symbol(name)
            domains[meanings[name]] = domain
        elif (value := read_expression(typed)).free_symbols or value.is_infinite:
            raise WhylossError(f"Give {name} a finite number, or a domain such as (0, 1); got {quoted(given)}.")
        else:
            meanings[name] = value
    expr = read_expression(text, lambda name: meanings.get(name, real_symbol(name)))
    if expr.has(fn.softmax):
        raise WhylossError("softmax takes a vector, and a loss of the residual has none. Use sigmoid.")
    if len(expr.free_symbols - {R}) > MAX_PARAMETERS:
        raise WhylossError(f"{quoted(text)} has over {MAX_PARAMETERS} free parameters. Give some of them numbers.")
    kept = {symbol: domain for symbol, domain in domains.items() if expr.has(symbol)}
    return Loss(expr, _interval(support, "support"), kept)


def _is_domain(text: str) -> bool:
    return text.lower() in ("real", "positive") or ".." in text or ("," in text and text.startswith(("(", "[", "{")))


def _interval(text: str, subject: str) -> Domain:
    domain = read_domain(str(text))
    if domain.discrete or domain.free_symbols:
        raise WhylossError(f"{subject} takes an interval between numbers, such as [0, inf); got {quoted(text)}.")
    return domain


def corners(domains: dict[sp.Symbol, Domain]) -> Iterator[Values]:
    """Values near the ends of each range and inside it."""
    levels = []
    for domain in domains.values():
        lower, upper = float(domain.lower), float(domain.upper)
        if domain == REAL:
            levels.append([-7.3, 0.0, 11.9])
        elif math.isfinite(lower + upper):
            levels.append([lower + share * (upper - lower) for share in (0.02, 0.43, 0.98)])
        else:
            levels.append([lower + gap if math.isfinite(lower) else upper - gap for gap in (0.02, 1.37, 237.0)])
    every = list(product(*levels))
    for corner in random.Random(0).sample(every, min(len(every), _MOST_CORNERS)):
        yield dict(zip(domains, corner, strict=True))


def landmarks(expr: sp.Expr) -> list[sp.Expr]:
    """The values of r at which a case changes or a linear part is 0, the simplest first."""
    candidates, walk = switches(expr, frozenset({R})), sp.preorder_traversal(expr)
    for node in walk:
        if isinstance(node, sp.Expr) and R in symbols_of(node) and _degree(node) == 1:
            candidates.append(node)
            walk.skip()
    found = []
    for candidate in candidates:
        sizes = [size for size in candidate.atoms(sp.Abs) if size.has(R)]
        for signs in islice(product((1, -1), repeat=len(sizes)), _MOST_SIGNS):
            chosen, plain = dict(zip(sizes, signs, strict=True)), candidate
            for size in sorted(sizes, key=sp.count_ops, reverse=True):
                plain = plain.xreplace({size: chosen[size] * size.args[0]})
            found += _zeros(plain)
    return sorted(dict.fromkeys(found), key=lambda at: (sp.count_ops(at), str(at)))


def _degree(expr: sp.Expr) -> int | None:
    """0, 1 or 2, for a polynomial in r of that degree."""
    if expr.is_polynomial(R):
        for degree in range(3):
            if R not in symbols_of(expr):
                return degree
            expr = derivative(expr, R)
    return None


def _zeros(expr: sp.Expr) -> list[sp.Expr]:
    if not (degree := _degree(expr)):
        return []
    slope = derivative(expr, R)
    a, b, c = derivative(slope, R) / 2, slope.xreplace({R: sp.S.Zero}), expr.xreplace({R: sp.S.Zero})
    zeros = [-c / b] if degree == 1 else [(-b + sign * sp.sqrt(b**2 - 4 * a * c)) / (2 * a) for sign in (-1, 1)]
    return [sp.factor_terms(zero) for zero in zeros if not zero.has(sp.I, sp.zoo, sp.nan)]


def in_sympy(expr: sp.Expr) -> sp.Expr:
    """`expr` in SymPy's own functions and numbers, so that `lambdify` and `integrate` take it."""
    numbers = {held: held.value if held.value < 1000 else sp.Float(held.value, 30) for held in expr.atoms(fn.Literal)}
    return expr.xreplace(numbers).replace(
        lambda e: isinstance(e, fn.RealFunction), lambda e: e.rewrite(sp.exp, deep=False)
    )


def simplest(expr: sp.Expr) -> sp.Expr:
    """The shortest of a formula's forms. `simplify` has no bound of its own, so it sees only what is small."""
    forms = [factored(expr), expr]
    degrees = [abs(n.p) for e in expr.atoms(sp.exp, sp.Pow) for n in e.exp.atoms(sp.Rational)]
    if max(tree_size(expr), *term_counts(expr)) <= _LARGEST_SIMPLIFIED and sum(degrees) <= _HIGHEST_DEGREE:
        forms.insert(0, sp.simplify(expr))
    return min(forms, key=sp.count_ops)
