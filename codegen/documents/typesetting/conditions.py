"""Conditions in print: that a value lies in a domain."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.printer import Printer
from whyloss.codegen.documents.typesetting.typeset import Math, atom, bracketed, joined
from whyloss.derive.symbolic.domains import Domain, Requirement


def membership(printer: Printer, subject: Math, domain: Domain) -> Math:
    """That `subject` lies in a domain, as an inequality where one will do."""
    if isinstance(domain.lower, sp.Piecewise) or isinstance(domain.upper, sp.Piecewise):
        return _by_cases(printer, subject, domain)
    lower, upper = (printer.inline(end) for end in (domain.lower, domain.upper))
    if domain.values:
        inside = subject + ts.relation("∈") + bracketed(joined(ts.COMMA, map(printer.inline, domain.values)), "{}")
    elif domain.integer and domain.lower != -sp.oo:
        steps = [lower, printer.inline(domain.lower + 1), ts.DOTS, upper]
        inside = subject + ts.relation("∈") + bracketed(joined(ts.COMMA, steps[: 3 + (domain.upper != sp.oo)]), "{}")
    elif domain.lower == -sp.oo and domain.upper == sp.oo:
        inside = subject + ts.relation("∈") + (atom(r"\mathbb{Z}", "ℤ") if domain.integer else atom(r"\mathbb{R}", "ℝ"))
    elif domain.upper == sp.oo:
        inside = subject + ts.relation("≥" if domain.lower_closed else ">") + lower
    else:
        ends = "(["[domain.lower_closed] + ")]"[domain.upper_closed]
        inside = subject + ts.relation("∈") + bracketed(lower + ts.COMMA + upper, ends)
    return joined(ts.prose(" or "), [inside, *(subject + ts.EQUALS + printer.inline(at) for at in domain.also)])


def _by_cases(printer: Printer, subject: Math, domain: Domain) -> Math:
    """For ends that are finite only in some cases: y ≥ 0, with y < -σ/ξ if ξ < 0."""
    clauses, plain = [], domain
    sides = {
        "lower": ("≥" if domain.lower_closed else ">", -sp.oo),
        "upper": ("≤" if domain.upper_closed else "<", sp.oo),
    }
    for side, (sign, infinite) in sides.items():
        if isinstance(end := getattr(domain, side), sp.Piecewise):
            plain, earlier = replace(plain, **{side: infinite, f"{side}_closed": False}), sp.true
            for value, test in end.args:
                if value != infinite:
                    limit = subject + ts.relation(sign) + printer.inline(value)
                    clauses.append(limit + ts.prose(" if ") + printer.inline(earlier & test))
                earlier &= ~test
    return (
        membership(printer, subject, plain) + ts.prose(" (with ") + joined(ts.prose(" and "), clauses) + ts.prose(")")
    )


def requirement(printer: Printer, need: Requirement) -> Math:
    """A symbol that stands on both sides of an inequality is gathered on one: θ > 0, and not 2θ > θ."""
    expr, domain = need.expr, need.domain
    if domain.upper == sp.oo and not domain.discrete and expr.free_symbols & domain.lower.free_symbols:
        gap = (expr - domain.lower).as_content_primitive()[1]
        if sp.count_ops(gap) < sp.count_ops(expr) + sp.count_ops(domain.lower):
            expr, domain = gap, replace(domain, lower=sp.S.Zero)
    return membership(printer, printer.inline(expr), domain)
