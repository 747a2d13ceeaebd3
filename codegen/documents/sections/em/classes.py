"""EM for a class that is not seen: the likelihood, Jensen's bound, the responsibilities, Q and the M step."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.em.m_step import closing, m_step, weighted_objective
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.sums import lasting_name, responsibility
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Equations, Row, Section, equation, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.latent.bound import JOINT, RESPONSIBILITY, bound_steps, latent_class
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import OVER_ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.solver import solution_of

_LOG = atom(r"\log ", "log ", 1.7)


def class_sections(page: Page) -> list[Section]:
    return _Classes(page).sections() if latent_class(page.assumptions) else []


def class_m_step(page: Page) -> list[Section]:
    return _Classes(page).maximisation() if latent_class(page.assumptions) else []


class _Classes:
    def __init__(self, page: Page) -> None:
        self.page, self.notation, label = page, page.notation, latent_class(page.assumptions)
        assert label is not None and label.levels is not None
        self.label, self.over = label.symbol, label.levels
        self.k, self.steps = self.notation.index(self.over), bound_steps(page.derivation)
        self.r = self.notation.typical(responsibility(page), [OVER_ROWS, self.over])
        self.ell = ts.called(self.notation.own("ell").math(), self.notation.unknowns)
        self.q = lasting_name(page, "expected log-likelihood", "Q G").math()

    def _joint(self, index: Math) -> Math:
        """P(zᵢ = k)·p(yᵢ | zᵢ = k), without the unknowns."""
        notation, assumptions = self.notation, self.page.assumptions
        chosen = notation.element(self.label) + atom("=") + index
        own = next(factor for factor in assumptions.observed if factor.variable == self.label)
        seen = ts.joined(ts.COMMA, (notation.whole(factor.variable) for factor in assumptions.seen))
        given = ts.called(
            notation.letter(assumptions.likelihood).math(), seen + ts.gap(r" \mid ", " | ", 0.85, 1) + chosen
        )
        return ts.called(notation.letter(own).math(), chosen) + ts.SPACED + given

    def _form(self, form: sp.Expr) -> Math:
        """A step's formula. The joint density goes by one letter."""
        if isinstance(form, (SumOver, SumAlong)):
            plate = OVER_ROWS if isinstance(form, SumOver) else self.over
            return self.notation.over_plates("Σ", [plate]) + self._form(form.args[0])
        if form.is_Add:
            first, second = sorted(form.args, key=lambda term: term.could_extract_minus_sign())
            return self._form(first) + ts.MINUS + self._form(-second)
        if isinstance(form, sp.log):
            return _LOG + self._form(form.args[0])
        if form.is_Atom:
            return self.r if form == RESPONSIBILITY else self._letter
        if set(form.args) == {JOINT, 1 / RESPONSIBILITY}:
            return ts.fraction(self._letter, self.r).reading(ts.bracketed(self._letter + atom("/") + self.r))
        return ts.joined(ts.SPACED, map(self._form, sorted(form.args, key=lambda part: part != RESPONSIBILITY)))

    @property
    def _letter(self) -> Math:
        return self.notation.typical(lasting_name(self.page, "joint density", "f g h"), [OVER_ROWS, self.over])

    def _inserted(self) -> Math:
        with self.page.at_levels({self.label: self.k}):
            parts = []
            for term in sorted(self.page.derivation.observed, key=lambda term: term.factor.variable != self.label):
                density = self.page.printer.factor(self.page.noted(term.factor.density))
                parts.append(self.notation.over_plates("Π", term.factor.plates[1:]) + density)
            return ts.joined(ts.SPACED, parts)

    def sections(self) -> list[Section]:
        page, (start, multiplied, bound, split) = self.page, self.steps
        page.line_methods = [step.check.method for step in self.steps]
        positive = self.r + ts.relation(">") + ts.ZERO
        rows = (
            Row(self.ell, ts.EQUALS + self._form(start.form)),
            Row(
                Math(),
                ts.EQUALS + self._form(multiplied.form),
                say("For any {} that sum to 1 over {},", positive, self.k),
            ),
            Row(
                Math(),
                ts.relation("≥") + self._form(bound.form),
                say("The logarithm is concave, so by Jensen's inequality"),
            ),
            Row(Math(), ts.relation("≥") + self._form(split.form), say("That is,"), end="."),
        )
        joint = [equation(self._letter, self._joint(self.k)), Row(Math(), ts.EQUALS + self._inserted())]
        expected = self._form(sp.Add(*(term for term in split.form.args if term.has(JOINT))))
        return [
            Section(
                "A lower bound",
                [
                    say("The joint density of row {} and class {} is", self.notation.i, self.k),
                    Equations((joint[0], replace(joint[1], end="."))),
                    page.glossary(),
                    say("A sum inside a logarithm ties the classes together. EM climbs a bound that parts them:"),
                    Equations(tuple(replace(row, number=number) for number, row in enumerate(rows, 1))),
                ],
            ),
            Section(
                "The E step",
                [
                    say(
                        "The bound touches {} where the ratio inside it is the same for every class.",
                        self.notation.own("ell").math(),
                    ),
                    say(
                        "That makes {} the responsibility of class {} for the row, its posterior probability:",
                        self.r,
                        self.k,
                    ),
                    *page.explained([replace(equation(self.r, self._posterior()), boxed=True)]),
                    say("Compute these at the present values of {}, and hold them fixed.", page.unknowns_in_words()),
                    say("Only the bound's first sum then depends on the unknowns. It is the expected log-likelihood"),
                    *page.explained([equation(ts.called(self.q, self.notation.unknowns), expected)]),
                ],
            ),
        ]

    def _posterior(self) -> Math:
        notation, other = self.notation, self.notation.second_index
        with self.page.looking({self.over.index: other}):
            below = notation.over_plates("Σ", [self.over], inline=True) + self._joint(other)
        above = self._joint(self.k)
        return ts.fraction(above, below).reading(above + atom(" / ") + below)

    def maximisation(self) -> list[Section]:
        page, solution = self.page, solution_of(self.page.derivation)
        if page.shows("derivation"):
            plus = say(" plus the log-priors") if page.derivation.penalties else say("")
            lead = say(
                "To maximise {}{}, minimise the objective of complete data, with the rows so weighted:",
                self.q,
                plus,
            )
        else:
            lead = say("With {} the responsibility of class {} for row {}, minimise", self.r, self.k, self.notation.i)
        return [Section("The M step", [lead, *weighted_objective(page), *m_step(page, solution), closing(page)])]
