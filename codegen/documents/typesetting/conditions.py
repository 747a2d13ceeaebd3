"""Formulas with conditions: lists of cases, and domains."""

from __future__ import annotations

from typing import TYPE_CHECKING

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.typeset import Math, atom, bracketed, joined
from whyloss.derive.symbolic.domains import Domain, Requirement

if TYPE_CHECKING:
    from whyloss.codegen.documents.typesetting.printer import Printer


def cases_math(printer: Printer, cases: sp.Piecewise) -> Math:
    values = [printer(value) for value, _ in cases.args]
    tests = [ts.prose("otherwise") if test == sp.true else ts.prose("if ") + printer(test) for _, test in cases.args]
    rows = (value.deeper() + ts.gap("", "  ", 0, 1) + test.deeper() for value, test in zip(values, tests, strict=True))
    text = atom("{ ") + joined(atom(";") + ts.gap("", "  ", 0, -1), rows).deeper() + atom(" }")
    beside = max(test.width for test in tests) + 2.2
    room = printer.room - beside
    broken = [ts.break_lines(value.tex_pieces, room, 1.2) for value in values] if room > 8 else []
    width = max((width for lines in broken for _, width in lines), default=printer.room)
    if printer.is_inline or width > room or sum(map(len, broken)) > 10:
        return _by_indicators(printer, cases).reading(text)
    rows_tex = (
        r" \\ ".join(
            (r"\quad {}" if at else "") + (r"\displaystyle " if value.height >= ts.STACKED else "") + line
            for at, (line, _) in enumerate(lines)
        )
        + f" & {test.tex}"
        for lines, value, test in zip(broken, values, tests, strict=True)
    )
    between = r" \\[2ex] " if max(value.height for value in values) >= ts.STACKED else r" \\ "
    tex = rf"\begin{{cases}} {between.join(rows_tex)} \end{{cases}}"
    return atom(tex, "", width + beside, ts.TOWERING).reading(text)


def _by_indicators(printer: Printer, cases: sp.Piecewise) -> Math:
    """Cases as a sum, which can break anywhere."""
    terms, earlier = [], sp.true
    for value, test in cases.args:
        flag = ts.ONES + bracketed(printer(sp.And(earlier, test)), "[]")
        terms.append(flag + ts.SPACED + printer.factor(value))
        earlier = sp.And(earlier, sp.Not(test))
    return bracketed(joined(ts.PLUS, terms))


def membership(printer: Printer, subject: Math, domain: Domain) -> Math:
    """That `subject` lies in a domain, as an inequality where one will do."""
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


def requirement(printer: Printer, need: Requirement) -> Math:
    return membership(printer, printer.inline(need.expr), need.domain)
