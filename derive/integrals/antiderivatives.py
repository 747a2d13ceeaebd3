"""Antiderivatives, by a short table, substitution, linearity and parts.

The search is bounded by a count of its own steps, so its result depends on the integrand alone. `sp.integrate` has no
such bound. The caller confirms each result numerically.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import sympy as sp
from sympy.simplify.fu import TR8

from whyloss.derive.integrals.standard_integrals import IsPositive, NoClosedForm
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import distributed, factored, rebuilt, term_counts

_MOST_STEPS, _DEEPEST, _LARGEST_INTEGRAND, _MOST_TERMS, _HIGHEST_POWER = 120, 4, 160, 24, 8
_LARGEST_INVERSE = 20
_BY_EXPONENTIALS = (sp.sinh, sp.cosh, sp.tanh, fn.sigmoid)
_SIMPLER_WHEN_DIFFERENTIATED = (sp.log, sp.atan, sp.asinh, sp.erf, sp.erfc, fn.Phi, fn.gammainc)


def antiderivative(integrand: sp.Expr, x: sp.Symbol, positive: IsPositive) -> sp.Expr:
    """Of a formula without cases, on the interval where `positive` holds. It raises NoClosedForm if none is found."""
    spelt = rebuilt(integrand, lambda e: e.rewrite(sp.exp, deep=False) if isinstance(e, _BY_EXPONENTIALS) else e)
    # A real power has a positive base, whether or not the domains show it.
    bases = {power.base for power in spelt.atoms(sp.Pow) if not power.exp.is_Integer}
    variable = _Variable(x, x, lambda expr: expr in bases or positive(expr))
    steps = iter(range(_MOST_STEPS))
    for depth in range(1, _DEEPEST + 1):
        with suppress(NoClosedForm):
            return _Search(variable, steps, depth).integral(spelt)
    raise NoClosedForm


class _Product(NamedTuple):
    """constant · xᵖᵒʷᵉʳ · exp(exponent) · Π baseᵒʷⁿ ᵖᵒʷᵉʳ."""

    constant: sp.Expr
    power: sp.Expr
    exponent: sp.Expr
    others: dict[sp.Expr, sp.Expr]


@dataclass(frozen=True)
class _Variable:
    """The variable of integration, with what is known of signs where it ranges."""

    x: sp.Symbol
    meaning: sp.Expr  # in the first variable, of which `known_positive` speaks
    known_positive: IsPositive

    def positive(self, expr: sp.Expr) -> bool:
        if expr.is_positive is not None:
            return bool(expr.is_positive)
        meant = expr.xreplace({self.x: self.meaning})
        return self.known_positive(meant) or self.known_positive(sp.factor_terms(meant))

    def nonzero(self, expr: sp.Expr) -> bool:
        return self.positive(expr) or self.positive(-expr)

    def moves(self, expr: sp.Expr) -> bool:
        return self.x in symbols_of(expr)

    def gathered(self, total: sp.Expr) -> dict[sp.Expr, sp.Expr]:
        """A sum as {what moves: its coefficient}, with products multiplied out."""
        if total.is_polynomial(self.x) and term_counts(total)[0] <= _MOST_TERMS:
            total = rebuilt(total, lambda e: sp.expand_multinomial(e, deep=False) if self.moves(e) else e)
        found: dict[sp.Expr, sp.Expr] = {}
        for term in distributed(total, self.moves) if term_counts(total)[0] <= _MOST_TERMS else sp.Add.make_args(total):
            parts = self.split(term)
            shape = self.joined(parts._replace(constant=sp.S.One))
            found[shape] = found.get(shape, 0) + parts.constant
        return {shape: factor for shape, factor in found.items() if sp.expand_mul(factor) != 0}

    def monomials(self, total: sp.Expr) -> dict[sp.Expr, sp.Expr]:
        """A sum of powers of x as {power: coefficient}; empty for any other sum."""
        found = self.gathered(total)
        if any(shape != 1 and shape.as_base_exp()[0] != self.x for shape in found):
            return {}
        return {sp.S.Zero if shape == 1 else shape.as_base_exp()[1]: factor for shape, factor in found.items()}

    def split(self, expr: sp.Expr) -> _Product:
        """A product with like factors brought together."""
        constant, exponent, powers = sp.S.One, sp.S.Zero, dict[sp.Expr, sp.Expr]()
        waiting = [(expr, sp.S.One)]
        while waiting:
            part, power = waiting.pop()
            if not self.moves(part):
                constant *= part**power
            elif isinstance(part, sp.exp):
                exponent += power * part.args[0]
            elif part.is_Pow and self.moves(part.exp):
                exponent += power * part.exp * sp.log(part.base)
            elif part.is_Pow and (power.is_Integer or not part.exp.is_even or self.positive(part.base)):
                waiting.append((part.base, power * part.exp))
            elif part.is_Mul and (power.is_Integer or sum(not self.positive(factor) for factor in part.args) < 2):
                waiting += [(factor, power) for factor in part.args]
            elif part.is_Add and power.is_Integer and self.positive(-part) and not self.positive(part):
                constant *= (-1) ** power
                waiting.append((-part, power))
            elif part.is_Add and (common := self._common_power(part)) != 1:
                rest = sp.Add(*(self.joined(self.split(term / common)) for term in part.args))
                waiting.append((common, power))
                powers[rest] = powers.get(rest, 0) + power
            else:
                powers[part] = powers.get(part, 0) + power
        for term in sp.Add.make_args(sp.expand_mul(exponent)):
            # exp(a·log b) is a power of b.
            factor, logarithm = term.as_independent(self.x, as_Add=False)
            if isinstance(logarithm, sp.log) and not logarithm.args[0].is_Mul:
                powers[logarithm.args[0]] = powers.get(logarithm.args[0], 0) + factor
                exponent = sp.expand_mul(exponent) - term
        powers = {base: total for base, power in powers.items() if (total := plainest(power)) != 0}
        return _Product(constant, powers.pop(self.x, sp.S.Zero), exponent, powers)

    def _common_power(self, total: sp.Expr) -> sp.Expr:
        """The least power of x among the terms of a sum, so that 1 + 1/x and x + 1 can meet."""
        if not self.positive(self.x):
            return sp.S.One
        powers = [self.split(term).power for term in total.args]
        lowest = (low for low in powers if all(power == low or self.positive(power - low) for power in powers))
        return self.x ** next(lowest, sp.S.Zero)

    def joined(self, parts: _Product) -> sp.Expr:
        others = (base**power for base, power in parts.others.items())
        return sp.Mul(parts.constant, self.x**parts.power, sp.exp(parts.exponent), *others)


def plainest(expr: sp.Expr) -> sp.Expr:
    """An exponent in its plainest form."""
    return min(sp.expand_mul(expr), factored(expr), key=tree_size) if expr.args else expr


def _is_count(number: sp.Expr) -> bool:
    return bool(number.is_Integer and 0 < number <= _HIGHEST_POWER)


def _power_rule(v: _Variable, f: _Product) -> sp.Expr | None:
    """∫ xᵖ."""
    if f.others or f.exponent != 0:
        return None
    if f.power == -1:
        return sp.log(-v.x if v.positive(-v.x) else v.x)
    return v.x ** plainest(f.power + 1) / plainest(f.power + 1)


def _gamma_rule(v: _Variable, f: _Product) -> sp.Expr | None:
    """∫ xᵖ·exp(c - z) with z = a·x^q is an incomplete gamma function of z, whose shape is (p + 1)/q."""
    terms = {} if f.others else v.monomials(f.exponent)
    level = terms.pop(sp.S.Zero, sp.S.Zero)
    if len(terms) != 1:
        return None
    ((q, slope),) = terms.items()
    shape, z = plainest((f.power + 1) / q), -slope * v.x**q
    if shape != 1 and v.positive(v.x) and v.positive(-slope) and v.positive(shape):
        share = sp.erf(sp.sqrt(z)) if shape == sp.S.Half else fn.gammainc(shape, z)
        return sp.exp(level) * sp.gamma(shape) / (-slope) ** shape / q * share
    if _is_count(shape):
        series = sp.Add(*(z**k * sp.factorial(shape - 1) / sp.factorial(k) for k in range(shape)))
        return -series * sp.exp(f.exponent) / (-slope) ** shape / q
    return None


def _gauss_rule(v: _Variable, f: _Product) -> sp.Expr | None:
    """∫ xⁿ·exp(c + b·x - a·x²), by completing the square, and by parts for each power of x."""
    terms = {} if f.others else v.monomials(f.exponent)
    if not (terms.keys() <= {0, 1, 2} and 2 in terms and v.positive(-terms[2]) and _is_count(f.power + 1)):
        return None
    a, b, c = -terms[2], terms.get(1, 0), terms.get(0, 0)
    centre = factored(b / (2 * a))
    moments = [sp.sqrt(sp.pi / a) * sp.exp(factored(c + a * centre**2)) * fn.Phi(sp.sqrt(2 * a) * (v.x - centre))]
    for n in range(f.power):
        moments.append(centre * moments[n] + (n * moments[n - 1] - v.x**n * sp.exp(f.exponent)) / (2 * a))
    return moments[-1]


def _beta_rule(v: _Variable, f: _Product) -> sp.Expr | None:
    """∫ xᵖ·(c + a·x^q)ᵇ is an incomplete beta function, whose first shape is (p + 1)/q."""
    if len(f.others) != 1 or f.exponent != 0:
        return None
    ((base, b),) = f.others.items()
    terms = v.monomials(base)
    if len(terms) != 2 or 0 not in terms:
        return None
    c, (q, a) = terms.pop(sp.S.Zero), *terms.items()
    shape, w = plainest((f.power + 1) / q), a * v.x**q / c
    rest, raised = plainest(-b - shape), plainest(b + 1)
    if _is_count(b) and not v.positive(-a / c):  # multiplied out, it has no terms that cancel
        return None
    if shape == 1:
        return (sp.log(-base if v.positive(-base) else base) if b == -1 else base**raised / raised) / (a * q)
    if rest == 1 and shape != 0 and v.positive(v.x):
        return (c / v.x**q + a) ** raised / (c * q * shape)
    rising, falling = v.positive(a / c), v.positive(-a / c)
    if _is_count(b) or not (v.positive(c) and (rising or falling)):
        return None
    size = a / c if rising else -a / c
    if (f.power, q) == (0, 2):
        return _about_zero(sp.sqrt(size) * v.x, b, rising, v, c**b / sp.sqrt(size))
    other = rest if rising else raised
    if not (v.positive(v.x) and v.positive(shape) and v.positive(other)):
        return None
    return c**b / size**shape / q * sp.beta(shape, other) * fn.betainc(shape, other, w / (1 + w) if rising else -w)


def _about_zero(z: sp.Expr, b: sp.Expr, rising: bool, v: _Variable, factor: sp.Expr) -> sp.Expr | None:
    """factor · ∫ (1 ± z²)ᵇ dz, in a form that is smooth through z = 0."""
    if b == -sp.S.Half or (b == -1 and rising):
        return factor * (sp.atan if b == -1 else sp.asinh if rising else sp.asin)(z)
    shape = plainest(-b - sp.S.Half if rising else b + 1)
    if not v.positive(shape):
        return None
    place = fn.sigmoid(2 * sp.asinh(z)) if rising else (1 + z) / 2
    share = place if shape == 1 else fn.betainc(shape, shape, place)
    return factor * sp.sqrt(sp.pi) * sp.gamma(shape) / sp.gamma(shape + sp.S.Half) * share


def _wave_rule(v: _Variable, f: _Product) -> sp.Expr | None:
    """∫ exp(a·x)·g, where g is the sine or cosine of a line, so that g″ = -ω²·g."""
    wave = sp.Mul(*(base**power for base, power in f.others.items()))
    if f.power != 0 or not isinstance(wave, (sp.sin, sp.cos)):
        return None
    a, omega = derivative(f.exponent, v.x), derivative(wave.args[0], v.x)
    if v.moves(a) or v.moves(omega):
        return None
    return sp.exp(f.exponent) * (a * wave - derivative(wave, v.x)) / (a**2 + omega**2)


def _product_rule(v: _Variable, f: _Product) -> sp.Expr | None:
    """The integrand may be the derivative of its own exponential, times its own powers each raised by one."""
    raised = {base: power + 1 for base, power in {v.x: f.power, **f.others}.items() if not _is_count(power + 1)}
    if len(raised) + v.moves(f.exponent) < 2:
        return None
    guess = _Product(sp.S.One, sp.S.Zero, f.exponent, raised)
    rate = derivative(f.exponent, v.x) + sum(power * derivative(base, v.x) / base for base, power in raised.items())
    quotient = v.joined(v.split(v.joined(f._replace(constant=sp.S.One)) / v.joined(guess))) / rate
    if rate == 0 or max(term_counts(quotient)) > _MOST_TERMS or v.moves(multiple := factored(quotient)):
        return None
    return multiple * v.joined(guess)


_TABLE = (_power_rule, _gamma_rule, _gauss_rule, _beta_rule, _wave_rule, _product_rule)


@dataclass(frozen=True)
class _Search:
    variable: _Variable
    steps: Iterator[int]  # shared by the whole search
    depth: int  # how many more methods may be applied, one within another

    def integral(self, expr: sp.Expr) -> sp.Expr:
        """A standard variable such as (x - m)/s comes first, so that it stays whole in the result."""
        v = self.variable
        for line in [*self._parts(expr), v.x]:
            if expr.is_polynomial(v.x) and line in sp.Mul.make_args(expr):
                continue
            slope = derivative(line, v.x)
            if not v.moves(slope) and v.nonzero(slope) and not v.moves(expr.xreplace({line: fn.Auxiliary("line")})):
                if (standard := -line if v.positive(-line) else line) == v.x:
                    break
                new, in_u = self._in_terms_of(expr, standard, invert=True)
                return _Search(in_u, self.steps, self.depth)._as_it_is(new).xreplace({in_u.x: standard})
        return self._as_it_is(expr)

    def _as_it_is(self, expr: sp.Expr) -> sp.Expr:
        v = self.variable
        if next(self.steps, None) is None or tree_size(expr) > _LARGEST_INTEGRAND or expr.has(sp.nan, sp.zoo, sp.I):
            raise NoClosedForm
        parts = v.split(expr)
        for rule in _TABLE:
            if (found := rule(v, parts)) is not None:
                return parts.constant * found
        for method in self._methods(parts._replace(constant=sp.S.One)) if self.depth else ():
            with suppress(NoClosedForm):
                return parts.constant * method()
        raise NoClosedForm

    def _deeper(self, expr: sp.Expr) -> sp.Expr:
        return _Search(self.variable, self.steps, self.depth - 1).integral(expr)

    def _parts(self, expr: sp.Expr) -> list[sp.Expr]:
        """The parts that move with x, the largest first."""
        v = self.variable
        found = {part for part in sp.preorder_traversal(expr) if v.moves(part) and part not in (expr, v.x)}
        return sorted(found, key=lambda part: (-tree_size(part), sp.default_sort_key(part)))

    def _methods(self, parts: _Product) -> Iterator[Callable[[], sp.Expr]]:
        v = self.variable
        expr = v.joined(parts)
        for part in dict.fromkeys([sp.exp(parts.exponent), parts.exponent, *parts.others]):
            if v.moves(derivative(part, v.x)):
                yield partial(self._substituted, expr, part, invert=False)
        yield partial(self._term_by_term, parts)
        for part in dict.fromkeys([*self._centred(parts), *self._parts(expr)]):
            if not part.is_Mul or all(map(v.moves, part.args)):
                yield partial(self._substituted, expr, part, invert=True)
        yield partial(self._by_parts, parts)

    def _centred(self, parts: _Product) -> Iterator[sp.Expr]:
        """x less the vertex of each parabola."""
        for terms in map(self.variable.monomials, parts.others):
            if {1, 2} <= terms.keys() <= {0, 1, 2}:
                yield self.variable.x + factored(terms[1] / (2 * terms[2]))

    def _substituted(self, expr: sp.Expr, part: sp.Expr, invert: bool) -> sp.Expr:
        new, in_u = self._in_terms_of(expr, part, invert)
        return _Search(in_u, self.steps, self.depth - 1).integral(new).xreplace({in_u.x: part})

    def _in_terms_of(self, expr: sp.Expr, part: sp.Expr, invert: bool) -> tuple[sp.Expr, _Variable]:
        """∫ f dx = ∫ f/u′ du, where u is the part. Any x that is left is written in u, if `invert` allows."""
        v = self.variable
        if (slope := derivative(part, v.x)) == 0 or next(self.steps, None) is None:
            raise NoClosedForm
        if slope.is_rational_function(v.x) and max(term_counts(slope)) <= _MOST_TERMS:
            slope = min(slope, factored(slope), key=tree_size)
        u = fn.Auxiliary(f"{v.x.name}_u", **({"positive": True} if v.positive(part) else {"real": True}))
        quotient = sp.Mul(*(sp.factor_terms(factor) for factor in sp.Mul.make_args(expr / slope)))
        new = v.joined(v.split(quotient.xreplace({part: u}))).xreplace({part: u})
        if v.moves(new):
            inverses = (
                roots(part - u, v.x) if invert and part.count(v.x) <= 2 and tree_size(part) <= _LARGEST_INVERSE else []
            )
            if v.positive(v.x):
                inverses = [inverse for inverse in inverses if not v.positive(-inverse)]
            if len(inverses) != 1 or tree_size(inverses[0]) > _LARGEST_INVERSE:
                raise NoClosedForm
            new = (expr / slope).xreplace({part: u, v.x: inverses[0]})
            new = rebuilt(new, lambda e: _with_logs_undone(e, u))
        return new, _Variable(u, part.xreplace({v.x: v.meaning}), v.known_positive)

    def _term_by_term(self, parts: _Product) -> sp.Expr:
        """Sums are multiplied out, products of waves become sums, and a ratio of polynomials its partial fractions."""
        v = self.variable
        expr = v.joined(parts)
        if max(term_counts(expr)) > _MOST_TERMS:
            raise NoClosedForm
        below = [base for base, power in parts.others.items() if power.is_negative]
        rational = expr.is_rational_function(v.x) and not expr.has(sp.exp)
        if below and rational and sp.degree(sp.denom(expr), v.x) <= _HIGHEST_POWER // 2:
            terms = list(sp.Add.make_args(sp.apart(expr, v.x)))
        else:
            opened = (
                sp.expand_multinomial(b**p, deep=False) if _is_count(p) else b**p for b, p in parts.others.items()
            )
            terms = distributed(v.joined(parts._replace(others={})) * TR8(sp.Mul(*opened)), v.moves)
        if not 1 < len(terms) <= _MOST_TERMS:
            raise NoClosedForm
        return sp.Add(*map(self._deeper, terms))

    def _by_parts(self, parts: _Product) -> sp.Expr:
        """∫ f·g = f·G - ∫ f′·G, where f is a logarithm or one of its kin, or else a whole power of x."""
        v = self.variable
        fading = [b**p for b, p in parts.others.items() if isinstance(b, _SIMPLER_WHEN_DIFFERENTIATED) and _is_count(p)]
        if not fading and not _is_count(parts.power):
            raise NoClosedForm
        first = fading[0] if fading else v.x**parts.power
        second = self._deeper(v.joined(parts) / first)
        return first * second - self._deeper(derivative(first, v.x) * second)


def _with_logs_undone(node: sp.Basic, u: sp.Symbol) -> sp.Basic:
    """exp(a·log u + b) = uᵃ·exp(b), and log(a·uᵇ) = log a + b·log u."""
    if isinstance(node, sp.log) and u in symbols_of(node):
        return sp.expand_log(node)
    if isinstance(node, sp.exp) and node.has(sp.log(u)):
        rest, logs = sp.expand_mul(node.args[0]).as_independent(sp.log(u), as_Add=True)
        if u not in symbols_of(power := sp.expand_mul(logs / sp.log(u))):
            return u**power * sp.exp(rest)
    return node
