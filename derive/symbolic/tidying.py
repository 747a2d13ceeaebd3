"""Equal forms of a formula that are easier to read. Each is bounded by size, so the result never depends on timing."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations, product

import sympy as sp

from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.named_functions import MEANINGS, Indicator, NormalCDF, familiar_call

_MOST_TERMS = 48
_MOST_POLYNOMIAL_TERMS = 400
_MOST_GENERATORS = 9
_MOST_CONDITIONS = 3
IsNonnegative = Callable[[sp.Expr], bool]


def rebuilt(expr: sp.Basic, rule: Callable[[sp.Basic], sp.Basic]) -> sp.Basic:
    """`rule` applied to every node from the leaves up. Untouched parts are not built again."""
    done: dict[sp.Basic, sp.Basic] = {}

    def visit(node: sp.Basic) -> sp.Basic:
        if node not in done:
            arguments = tuple(map(visit, node.args))
            done[node] = rule(node if arguments == node.args else node.func(*arguments))
        return done[node]

    return visit(expr)


def in_notation(expr: sp.Expr) -> sp.Expr:
    """`expr` in the functions that the rest of the package knows."""
    return rebuilt(expr, lambda node: MEANINGS[node.func](*node.args) if node.func in MEANINGS else node)


def familiar(expr: sp.Expr) -> sp.Expr:
    """`expr` with the functions that a reader knows in place of those that are good for computing."""
    return rebuilt(expr, familiar_call) if expr.has(fn.betainc, fn.gammainc) else expr


def for_differentiating(expr: sp.Expr) -> sp.Expr:
    """`expr` in the functions whose derivatives have names: Φ′ = φ, and log(1 + eᵗ)′ = sigmoid(t)."""

    def rule(node: sp.Basic) -> sp.Basic:
        if isinstance(node, sp.log) and isinstance(rest := node.args[0] - 1, sp.exp):
            return fn.softplus(rest.args[0])
        if isinstance(node, sp.log) and isinstance(node.args[0], sp.gamma):
            return sp.loggamma(node.args[0].args[0])
        return NormalCDF(node.args[0]) if isinstance(node, fn.Phi) else node

    return rebuilt(expr, rule)


def with_indicators(expr: sp.Expr, knowledge: Knowledge) -> sp.Expr:
    """Two cases that differ by a number, or of which one is 0, as one formula. A 0/1 flag is its own indicator."""

    def rule(node: sp.Basic) -> sp.Basic:
        if not (isinstance(node, sp.Piecewise) and len(node.args) == 2 and node.args[1].cond == sp.true):
            return node
        (value, condition), (other, _) = node.args
        if value == 0 and not other.is_Rational:
            value, other, condition = other, value, sp.Not(condition)
        if not ((value - other).is_Rational or other == 0) or value.has(sp.Piecewise, sp.oo, -sp.oo):
            return node
        domain = knowledge.domains.get(condition.lhs) if isinstance(condition, sp.Eq) and condition.rhs == 1 else None
        return other + (value - other) * (condition.lhs if domain and domain.values == (0, 1) else Indicator(condition))

    return rebuilt(expr, rule)


def joined_logs(expr: sp.Expr, fixed: Callable[[sp.Expr], bool], bare: bool = False) -> sp.Expr:
    """Plain logarithms of constants as one: ½ log 2 + ½ log π + log σ = ½ log(2πσ²), or if `bare`, log(√(2π)σ)."""

    def rule(node: sp.Basic) -> sp.Basic:
        groups: dict[sp.Expr, dict[sp.Expr, tuple[sp.Expr, sp.Expr]]] = {}
        for term in node.args if node.is_Add else ():
            number, rest = term.as_coeff_Mul()
            shared, call = rest.as_independent(sp.log, as_Add=False)
            if isinstance(call, sp.log) and call.args[0].is_Atom and abs(number) in (1, sp.S.Half) and fixed(rest):
                groups.setdefault(shared, {})[term] = number, call.args[0]
        for shared, logs in groups.items():
            if len(logs) > 1 and (shared == 1 or all(base.is_number for _, base in logs.values())):
                sign = 1 if any(number > 0 for number, _ in logs.values()) else -1
                outside = sp.S.One if bare and shared == 1 else sign * min(abs(number) for number, _ in logs.values())
                inside = sp.Mul(*(base ** (number / outside) for number, base in logs.values()))
                node = sp.Add(node, *(-term for term in logs), outside * shared * sp.log(inside, evaluate=False))
        return node

    return rebuilt(expr, rule)


def distributed(expr: sp.Expr, opens: Callable[[sp.Expr], bool] = lambda total: True) -> list[sp.Expr]:
    """The terms of `expr` once products are multiplied out. Powers and denominators stay as they are."""
    if expr.is_Add and opens(expr):
        return [term for argument in expr.args for term in distributed(argument, opens)]
    if expr.is_Mul:
        return [sp.Mul(*choice) for choice in product(*(distributed(factor, opens) for factor in expr.args))]
    return [expr]


def term_counts(expr: sp.Expr) -> tuple[int, int]:
    """Bounds on the terms above and below the line, were `expr` written as one fraction of polynomials."""
    if expr.is_Pow and expr.exp.is_Integer:
        power = int(abs(expr.exp))
        above, below = (math.comb(count + power - 1, power) for count in term_counts(expr.base))
        return (above, below) if expr.exp > 0 else (below, above)
    if not (expr.is_Add or expr.is_Mul):
        return 1, 1
    counts = [term_counts(argument) for argument in expr.args]
    if expr.is_Mul:
        return math.prod(above for above, _ in counts), math.prod(below for _, below in counts)
    below = max(below for _, below in counts)
    return sum(above * -(-below // own) for above, own in counts), below


def as_polynomials(expr: sp.Expr, method: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """`method` applied with each function and root as a symbol, unless `expr` is too large for it.

    SymPy would otherwise take exp(450) for a power of degree 450, and multiply out what is inside the functions.
    """
    whole = (e for e in sp.preorder_traversal(expr) if e.is_Function or (e.is_Pow and not e.exp.is_Integer))
    masks = {part: fn.Auxiliary(f"part{number}") for number, part in enumerate(dict.fromkeys(whole))}
    masked = expr.xreplace(masks)
    if max(term_counts(masked)) > _MOST_POLYNOMIAL_TERMS:
        return expr
    return method(masked).xreplace({mask: part for part, mask in masks.items()})


def factored(expr: sp.Expr) -> sp.Expr:
    """`sp.factor`, bounded by size."""
    return as_polynomials(expr, sp.factor)


def tidied(expr: sp.Expr, nonnegative: IsNonnegative, by_terms: bool = False) -> sp.Expr:
    """The shortest of `expr`, its expansion and its factors, case by case. `by_terms` leans to the expansion."""
    stated = {case.cond for cases in expr.atoms(sp.Piecewise) for case in cases.args} - {sp.true}
    conditions = {part for test in stated for part in sp.Or.make_args(test)}
    if len(conditions) > _MOST_CONDITIONS:
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((tidied(value, nonnegative, by_terms), test) for value, test in expr.args))
        return expr
    if conditions:
        # SymPy joins cases of equal value with "or". The simplest test goes first, which parts them again.
        tests = (node.args[0].cond for node in sp.preorder_traversal(expr) if isinstance(node, sp.Piecewise))
        test = min(tests, key=lambda test: len(test.atoms(sp.Rel)))
        held, failed = (tidied(expr.xreplace({test: truth}), nonnegative, by_terms) for truth in (sp.true, sp.false))
        rest = failed.args if isinstance(failed, sp.Piecewise) else [(failed, True)]
        return held if held == failed else sp.Piecewise((held, test), *rest)
    generators: dict[sp.Expr, sp.Symbol] = {}
    rational = _as_rational(expr, generators)
    back = {symbol: meaning for meaning, symbol in generators.items()}
    forms = [rational]
    if term_counts(rational)[0] <= _MOST_TERMS and rational.atoms(sp.Add):
        forms += [sp.Add(*distributed(rational)), sp.factor_terms(rational)]
        if len(generators) <= _MOST_GENERATORS:
            forms.append(_regrouped(sp.factor(rational)))
    readable = [_oriented(_joined_powers(form.xreplace(back)), nonnegative) for form in dict.fromkeys(forms)]
    allowance = 6 if by_terms and expr.is_Add else 0
    return min(readable, key=lambda form: reading_cost(form) - (allowance if form.is_Add else 0))


@lru_cache(maxsize=16384)
def reading_cost(expr: sp.Expr) -> int:
    """About the number of marks on the page."""
    if expr.is_Mul:
        nested = sum(factor.is_Add and any(sp.denom(term) != 1 for term in factor.args) for factor in expr.args)
        return 2 * nested + sum(reading_cost(factor) for factor in expr.args if factor != -1)
    if expr.is_Pow:
        return reading_cost(expr.base) + (1 if expr.exp == -1 else 1 + reading_cost(expr.exp))
    if expr.is_Rational:
        return 1 if expr.is_Integer else 3
    return sum(map(reading_cost, expr.args)) + (len(expr.args) - 1 if expr.is_Add else 1 + bool(expr.args))


def _regrouped(factored: sp.Expr) -> sp.Expr:
    """Factors as people leave them: 1 - z² whole, and a long polynomial gathered by one of its symbols."""
    factors = list(sp.Mul.make_args(factored))
    for a, b in combinations([factor for factor in factors if factor.is_Add], 2):
        if a in factors and b in factors and len(sp.Add.make_args(joined := sp.Add(*distributed(a * b)))) == 2:
            factors = [joined, *(factor for factor in factors if factor not in (a, b))]

    def gathered(total: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        groups: dict[sp.Expr, list[sp.Expr]] = {}
        for term in total.args:
            rest, power = term.as_independent(symbol, as_Add=False)
            groups.setdefault(power, []).append(rest)
        return sp.Add(*(power * sp.factor_terms(sp.Add(*rests)) for power, rests in groups.items()))

    def shortest(factor: sp.Expr) -> sp.Expr:
        base, exponent = factor.as_base_exp()
        symbols = sorted(base.free_symbols, key=str) if base.is_Add and 2 < len(base.args) <= 12 else []
        return min([base, *(gathered(base, symbol) for symbol in symbols)], key=reading_cost) ** exponent

    return sp.Mul(*map(shortest, factors))


def _as_rational(expr: sp.Expr, generators: dict[sp.Expr, sp.Symbol]) -> sp.Expr:
    """`expr` as a rational function, with a plain symbol for each part that is none."""

    def generator(part: sp.Expr) -> sp.Symbol:
        return generators.setdefault(part, sp.Symbol(f"t{len(generators):02}"))

    if expr.is_Rational:
        return expr
    if expr.is_Add or expr.is_Mul:
        return expr.func(*[_as_rational(part, generators) for part in sorted(expr.args, key=tree_size)])
    if isinstance(expr, sp.sinh):
        return generator(sp.tanh(expr.args[0])) * generator(sp.cosh(expr.args[0]))
    if expr.is_Pow and not expr.base.is_number:
        number = expr.exp.as_coeff_Add()[0]
        whole = number if number.is_Integer and abs(number) <= 6 else sp.S.Zero
        if isinstance(expr.base, sp.sign):
            whole %= 2  # sign² = 1, away from the kink
            return generator(expr.base) ** whole
        rest = expr.base ** (expr.exp - whole)
        return (_as_rational(expr.base, generators) ** whole if whole else 1) * (1 if rest == 1 else generator(rest))
    return generator(expr)


def _joined_powers(expr: sp.Expr) -> sp.Expr:
    """a·aᵖ = aᵖ⁺¹, a²·|a|ᵖ = |a|ᵖ⁺², and a·sign(a) = |a|."""

    def rule(node: sp.Basic) -> sp.Basic:
        if not node.is_Mul:
            return node
        for factor in node.args:
            if isinstance(factor, sp.sign) and factor.args[0] in node.args:
                return rule(node / factor / factor.args[0] * sp.Abs(factor.args[0]))
        if not any(factor.is_Pow and symbols_of(factor.exp) for factor in node.args):
            return node
        sizes = {size.args[0]: size for size in node.atoms(sp.Abs)}
        powers: dict[sp.Expr, sp.Expr] = {}
        for factor in node.args:
            base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
            base = sizes.get(base, base) if exponent.is_even else base
            powers[base] = powers.get(base, 0) + exponent
        return sp.Mul(*(base**exponent for base, exponent in powers.items()))

    return rebuilt(expr, rule)


def _oriented(expr: sp.Expr, nonnegative: IsNonnegative) -> sp.Expr:
    """p(1 - p) and not -p(p - 1); r(μ - y) and not -r(y - μ)."""
    if expr.is_Add:
        return sp.Add(*(_oriented(term, nonnegative) for term in expr.args))
    number, rest = expr.as_coeff_Mul()
    factors: list[sp.Expr] = []
    either_way = []
    for factor in sp.Mul.make_args(rest):
        base, exponent = factor.as_base_exp()
        if base.is_Add and exponent.is_Integer:
            base, opposite = _oriented(base, nonnegative), _oriented(-base, nonnegative)
            factor = base**exponent
            signs = nonnegative(base), nonnegative(opposite)
            if signs == (False, True):
                number, factor = number * (-1) ** exponent, opposite**exponent
            elif exponent == 1 and not any(signs) and not base.as_coeff_Add()[0]:
                either_way.append(len(factors))
        factors.append(factor)
    if number < 0 and either_way:
        number, factors[either_way[-1]] = -number, _oriented(-factors[either_way[-1]], nonnegative)
    return sp.Mul(number, *factors)
