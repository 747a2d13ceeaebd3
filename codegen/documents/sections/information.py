"""The Fisher information, where its expectation has a closed form."""

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting.blocks import say
from whyloss.codegen.documents.typesetting.typeset import Math, atom, called, joined, scripted
from whyloss.derive.analysis.fisher import abbreviated_information, has_fixed_support
from whyloss.derive.expectations.quadrature import CONFIRMED_DIGITS
from whyloss.derive.symbolic.calculus import switches

_LONGEST_ENTRY = 50
FISHER = atom(r"\mathcal{I}", "ℐ")
Entries = dict[tuple[int, int], sp.Expr]


def fisher_entries(page: Page, observed: Entries) -> Entries | None:
    """One row's Fisher information, if there is a readable one. `observed` is the curvature of its -log density."""
    data = page.derivation.data
    if is_expected(page, observed):
        return observed
    entries = abbreviated_information(page.derivation, page.names, _LONGEST_ENTRY)
    if entries is None:
        return None
    if data.factor.law.normalized:
        how = "summation" if data.factor.law.support.discrete else "quadrature"
        page.remarks += say(f"The Fisher information was confirmed by {how} to {CONFIRMED_DIGITS} digits.")
    else:
        page.remarks += say("The Fisher information rests on the distribution's stated mean.")
    return entries


def is_expected(page: Page, observed: Entries) -> bool:
    """Whether the curvature is its own expectation: it is free of the response, and the density is regular."""
    factor = page.assumptions.likelihood
    count, y = len(factor.slots), factor.variable
    natural = frozenset().union(*(law.own_per_row for law in factor.law.family() if hasattr(law, "event")))
    return (
        not factor.has_summaries
        and len(observed) == count * (count + 1) // 2
        and not any(page.names.depends_on(entry) & ({y} | natural) for entry in observed.values())
        and not switches(page.derivation.data.body, factor.variables)
        and has_fixed_support(factor)
    )


def fisher_name(page: Page, *unknowns: sp.Symbol) -> Math:
    if len(page.assumptions.unknowns) == 1:
        return called(FISHER, page.notation.unknowns)
    return scripted(FISHER, joined(atom(" ", "", 0), (page.notation.name(unknown).math() for unknown in unknowns)))
