"""A symbol takes its domain from where it is used."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Law
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, REAL, Domain, Requirement
from whyloss.derive.symbolic.functions import Picked
from whyloss.derive.symbolic.knowledge import Knowledge

_NAMES = (sp.Symbol, Picked)  # the symbols that take a domain


def requirements_of(variable: sp.Symbol, law: Law) -> list[Requirement]:
    """What a law asks of its arguments and of its variable."""
    supports = [law.support]
    if law.support.free_symbols and not law.support.discrete:
        # A limit may rest on an open end of the support, which the variable itself may not.
        supports.append(law.unlimited_support.numeric_part())
    return [
        *implied_requirements(law.expressions),
        *law.requirements(variable),
        *(Requirement(variable, support, f"{variable} under {law.name}") for support in supports),
    ]


def implied_requirements(expressions: Iterable[sp.Expr]) -> list[Requirement]:
    """What the logarithms and roots in a law's arguments ask of their own arguments."""
    needs = []
    for expr in expressions:
        for node in sp.preorder_traversal(expr):
            if isinstance(node, sp.Piecewise):
                break  # a branch may guard its own argument
            if isinstance(node, sp.log):
                needs.append(Requirement(node.args[0], POSITIVE, "the argument of log"))
            elif node.is_Pow and not node.exp.is_integer and not getattr(node.exp, "value", sp.S.Half).is_integer:
                needs.append(
                    Requirement(node.base, POSITIVE if node.exp.is_negative else NON_NEGATIVE, "the base of a power")
                )
    return needs


def infer_domains(needs: Collection[Requirement], unknowns: Collection[sp.Symbol] = ()) -> dict[sp.Symbol, Domain]:
    """Numeric domains for the users' symbols. With `unknowns` given, products are looked into as well."""
    domains: dict[sp.Symbol, Domain] = {}
    asked_by: dict[sp.Symbol, str] = {}

    def narrow(symbol: sp.Symbol, domain: Domain, label: str) -> None:
        common = domains.get(symbol, REAL).intersection(domain)
        if common is None:
            raise WhylossError(
                f"{symbol} must be in {domains[symbol]} as {asked_by[symbol]}, and in {domain} as {label}. "
                "Nothing is both: use two symbols, or another distribution."
            )
        domains[symbol], asked_by[symbol] = common, label

    for need in needs:
        if type(need.expr) in _NAMES:
            narrow(need.expr, need.domain.numeric_part(), need.label)
    for need in needs:
        extent = Knowledge({need.expr: REAL}).range(need.domain.lower).low.value
        if unknowns and not need.expr.is_Symbol and extent >= 0 and not need.domain.discrete:
            knowledge = Knowledge(domains)
            powers = [factor.as_base_exp() for factor in sp.Mul.make_args(need.expr) if not knowledge.positive(factor)]
            bases = [base.args[0] if isinstance(base, sp.Abs) else base for base, _ in powers]
            # Of t·exp(η), t must be positive. Of b·x with b unknown, the two may be negative together.
            if all(type(base) in _NAMES for base in bases) and (len(bases) == 1 or not set(bases) & set(unknowns)):
                for base, (_, exponent) in zip(bases, powers, strict=True):
                    if not exponent.is_even:
                        zero_allowed = need.domain.lower_closed and exponent.is_positive
                        narrow(base, NON_NEGATIVE if zero_allowed else POSITIVE, need.label)
            elif (shares := _where_odds_are_positive(powers, need.domain.lower_closed)) is not None:
                narrow(*shares, need.label)
    return domains


def _where_odds_are_positive(powers: list[tuple[sp.Expr, sp.Expr]], closed: bool) -> tuple[sp.Symbol, Domain] | None:
    """p/(1 - p) and its inverse are positive just where p is between 0 and 1."""
    exponents = dict(powers)
    for p in (base for base in exponents if type(base) in _NAMES):
        if set(exponents) == {p, 1 - p} and all(exponent.is_odd for exponent in exponents.values()):
            lower_closed, upper_closed = (closed and exponents[end].is_positive for end in (p, 1 - p))
            return p, Domain(sp.S.Zero, sp.S.One, lower_closed, upper_closed)
    return None


def undecided(needs: Iterable[Requirement], domains: Mapping[sp.Symbol, Domain]) -> tuple[Requirement, ...]:
    """The requirements that may or may not hold, given `domains`. One that never holds is an error."""
    kept: list[Requirement] = []
    for need in {(need.expr, need.domain): need for need in needs}.values():
        knowledge, domain = Knowledge(domains, kept), need.domain
        inside = _inside(need, knowledge)
        if (
            inside is not sp.false and domain in (POSITIVE, NON_NEGATIVE) and need.expr.is_Mul
        ):  # k·η > 0 asks only η > 0
            signed = (
                part
                for part in need.expr.args
                if _inside(replace(need, expr=part, domain=POSITIVE), knowledge) is not sp.true
            )
            need = replace(need, expr=sp.Mul(*signed))
        whole = not domain.integer or knowledge.integer(need.expr)
        if inside is sp.false or (not whole and not need.expr.free_symbols):
            shown = str(need.expr).replace("oo", "inf") if need.expr.is_infinite else need.expr
            raise WhylossError(f"{need.label} must be {domain.phrase}, and {shown} never is. Change that argument.")
        if domains.get(need.expr) != domain and (inside is not sp.true or not whole):
            kept.append(need)
    return tuple(kept)


def _inside(need: Requirement, knowledge: Knowledge) -> sp.Basic:
    """Like Domain.contains, but deaf to SymPy's assumptions, which hold only where the objective is finite."""
    if need.expr.has(sp.oo, -sp.oo):
        return sp.false
    plain = {symbol: sp.Dummy(real=True) for symbol in need.free_symbols}
    back = Knowledge(
        {plain[symbol]: domain for symbol, domain in knowledge.domains.items() if symbol in plain},
        [
            Requirement(fact.expr.xreplace(plain), fact.domain.substituted(plain), "")
            for fact in knowledge.requirements
            if fact.free_symbols <= plain.keys()
        ],
    )
    expr, domain = need.expr.xreplace(plain), need.domain.substituted(plain)
    if own := back.domains.get(expr):
        return (
            sp.true
            if not domain.free_symbols and own.intersection(domain) == own
            else back.decide(domain.contains(expr))
        )
    return back.decide(domain.contains(expr))
