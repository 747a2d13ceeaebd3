"""From statements to assumptions. This file holds the order of the stages, and each stage has a file of its own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.catalogue import by_name
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.element_laws import CLASSES
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.reading.domain_inference import infer_domains
from whyloss.derive.model.reading.factors import Assembly
from whyloss.derive.model.reading.formulas import Formulas
from whyloss.derive.model.reading.identifiability import confounding, with_anchors
from whyloss.derive.model.reading.outline import Outline, StatedRoles
from whyloss.derive.model.reading.roles import Roles
from whyloss.derive.model.syntax.shorthands import written_out
from whyloss.derive.model.syntax.statements import Statement, read_statements, split_lines
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.domains import POSITIVE, REAL, Domain, Requirement
from whyloss.derive.symbolic.expressions import real_symbol


def read_model(
    texts: Iterable[str],
    estimate: Iterable[str] = (),
    per_row: Iterable[str] = (),
    distributions: Sequence[Distribution] = (),
    known: Iterable[str] = (),
    conventions: bool = True,
    latent: Iterable[str] = (),
) -> Assumptions:
    stated = StatedRoles(tuple(estimate), tuple(per_row), tuple(known), conventions, tuple(latent))
    lines, catalogue = split_lines(texts), by_name(distributions)
    statements = read_statements(lines, conventions)
    if conventions:
        statements = written_out(statements, stated.names)
    outline = Outline(statements, stated, _pi_is_a_probability(statements, stated, catalogue))
    # Domains come from the laws, and the laws simplify once their symbols have domains: so read twice.
    domains = _domains(Formulas(outline, catalogue, real_symbol))
    formulas = Formulas(outline, catalogue, lambda name: domains.get(name, REAL).symbol(name))
    assumptions = Assembly(Roles(formulas), domains).assumptions(lines, distributions)
    if not conventions:
        return assumptions
    assumptions = with_anchors(assumptions)
    return replace(assumptions, confounding=confounding(assumptions, stated.known))


def _pi_is_a_probability(
    statements: list[Statement], stated: StatedRoles, catalogue: Mapping[str, Distribution]
) -> bool:
    """Whether pi, or 1 - pi, stands where only a probability may."""
    if not any("pi" in line.uses for line in statements):
        return False
    pi = real_symbol("pi")
    formulas = Formulas(Outline(statements, stated, pi_is_a_name=True), catalogue, real_symbol)
    needs = [need for draw in formulas.draws for need in draw.law.requirements(draw.variable)]
    if any(argument.expr == pi for draw in formulas.draws for argument in draw.array_arguments):
        return True
    return any(need.expr in (pi, 1 - pi) and (need.domain.lower, need.domain.upper) == (0, 1) for need in needs)


def _domains(formulas: Formulas) -> dict[str, Domain]:
    for draw in formulas.draws:
        if not draw.law.takes_scores and sp.Tuple(*draw.law.expressions).has(fn.softmax):
            raise WhylossError("softmax belongs in Categorical(softmax(W @ x)). For two classes, use sigmoid.")
    roles = Roles(formulas)
    laws = [law for draw in (*formulas.draws, *formulas.variational) for law in draw.law.family()]
    needs = [Requirement(scale, POSITIVE, "a scale") for law in laws for scale in law.implied_scales]
    for square in (square for law in laws for square in law.given_squares if square.is_Mul):
        powers = (factor.as_base_exp() for factor in square.args)
        scales = [
            base for base, power in powers if abs(power) == 2 and base.is_Symbol and base.name not in roles.per_row
        ]
        needs += [Requirement(one, POSITIVE, "a scale") for one in (*scales, square)]
    needs += roles.requirements + [
        need for draw in formulas.variational for need in draw.law.requirements(draw.variable)
    ]
    needs += [Requirement(formulas.symbol(name), CLASSES, "an index") for name in sorted(formulas.outline.labels)]
    picked = {one.symbol: formulas.symbol(one.array.name) for one in formulas.references.values() if one.is_entry}
    found = infer_domains(needs, [*map(formulas.symbol, roles.unknowns), *picked])
    # An unknown has the domain that all its entries need.
    found = infer_domains([Requirement(picked.get(one, one), domain, str(one)) for one, domain in found.items()])
    return {symbol.name: domain for symbol, domain in found.items()}
