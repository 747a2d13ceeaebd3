"""A posterior that has a name: its kernel, its parameters, its mean, the evidence and the predictive."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.laws import distribution_math
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.posterior.predictive import predictive_blocks
from whyloss.codegen.documents.sections.solution.formulas import Formulas
from whyloss.codegen.documents.sections.theory.symbols import (
    DRAWN,
    GIVEN,
    PROPORTIONAL,
    as_product,
    expectation,
    provided,
)
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Equations,
    Paragraph,
    Row,
    equation,
    in_words,
    say,
)
from whyloss.codegen.documents.typesetting.conditions import membership
from whyloss.codegen.documents.typesetting.names import Name, read_name
from whyloss.codegen.documents.typesetting.notation import MOVING
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.expectations.parameters import plainest
from whyloss.derive.expectations.quadrature import CONFIRMED_DIGITS
from whyloss.derive.expectations.splitting import exponentiated
from whyloss.derive.model.totals import EVIDENCE
from whyloss.derive.posteriors.conjugate import Conjugate, Part
from whyloss.derive.posteriors.inference import why_no_evidence
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.tidying import distributed, reading_cost
from whyloss.derive.theory.row_totals import NamedTotals

_LONGEST_SPELT, _LONGEST_EVIDENCE = 30, 110  # reading costs


class ConjugateText:
    def __init__(self, page: Page, posterior: Conjugate) -> None:
        self.page, self.notation, self.posterior = page, page.notation, posterior
        self.formulas, self.data = Formulas(page, posterior.updated.values()), page.notation.own("D").math()
        for coordinate, subject in posterior.coordinates.subjects.items():
            self.notation.looks[coordinate], self.notation.ranks[coordinate] = page.inline(subject), MOVING
        for part in posterior.parts:
            self._name_parameters(part)

    def _name_parameters(self, part: Part) -> None:
        """After the prior's, where it is of the same family: a becomes aₙ, and μ₀ becomes μₙ."""
        notation, single = self.notation, self.page.assumptions.single_observation
        same = part.prior is not None and part.prior.distribution is part.law.distribution
        for at, (parameter, value) in enumerate(part.law.bindings.items()):
            for name in symbols_of(value) & self.posterior.updated.keys():
                typed = part.prior.values[at] if part.prior and same else None
                heads = [read_name(letter).head for letter in (parameter.name, *"abcuv")]
                if name != value:  # it is only a factor of the parameter
                    heads = [read_name(letter).head for letter in "cuv"]
                elif typed is not None and typed.is_Symbol and typed.name in notation.names:
                    heads.insert(0, notation.name(typed).head)
                index = atom("1") if single else notation.own("n").math()
                looks = (Name(head).sub(index).math() for head in heads if len(head.text) == 1)
                look = next((look for look in looks if notation.is_free(look.text)), None)
                notation.looks[name] = look or notation.fresh("u v").math()
                notation.taken.add(notation.looks[name].text)

    def blocks(self) -> list[Block]:
        posterior = self.posterior
        self.page.checked.append("the posterior")
        blocks = [*self._kernel(), *self._laws()]
        for part in posterior.parts:
            blocks += self._mean(part)
        return [*blocks, *self._evidence(), *predictive_blocks(self.page, posterior.predictive, {})]

    def _kernel(self) -> list[Block]:
        page, posterior = self.page, self.posterior
        variables = in_words(page.math(part.variable) for part in posterior.parts)
        lead = say(
            "The posterior given the data {} is likelihood times prior. Keeping only the factors that involve {},",
            self.data,
            variables,
        )
        kernel = self.formulas.math(exponentiated(posterior.log_kernel), means=False)
        named = sp.Mul(*(part.law.density(part.variable) for part in posterior.parts))
        moving = named.as_independent(*posterior.coordinates.subjects, as_Add=False)[1]
        ranges = [
            membership(page.printer, page.math(part.variable), part.law.support)
            for part in posterior.parts
            if part.law.support.free_symbols
        ]
        shape = page.math(moving) + (ts.WIDE_COMMA + ts.joined(ts.COMMA, ranges) if ranges else Math())
        rows = [Row(self.notation.posterior, PROPORTIONAL + kernel), Row(Math(), PROPORTIONAL + shape)]
        definitions = [self._definition(name, value) for name, value in posterior.updated.items()]
        shown = Equations((rows[0], replace(rows[1], end="," if definitions else ".")))
        return [lead, shown, *([say("with"), *self.formulas.explained(definitions)] if definitions else [])]

    def _definition(self, name: sp.Symbol, value: sp.Expr) -> Row:
        """A standard deviation is given as a variance or a precision, whichever is shorter."""
        forms = {name: value}
        if any(abs(factor.as_base_exp()[1]) == sp.S.Half for factor in sp.Mul.make_args(value)):
            forms = {name**2: value**2, name**-2: sp.Add(*distributed(value**-2))}
        left = min(forms, key=lambda side: reading_cost(forms[side]))
        return equation(self.page.math(left), self.formulas.math(forms[left]))

    def _conditioned(self, part: Part) -> Math:
        later = [x for x in self.posterior.coordinates.subjects if x != part.variable and x in part.law.free_symbols]
        return self.page.math(part.variable) + GIVEN + ts.joined(ts.COMMA, [*map(self.page.math, later), self.data])

    def _laws(self) -> list[Block]:
        parts = self.posterior.parts
        rows = [
            Row(self._conditioned(part), DRAWN + distribution_math(self.page, part.law.distribution, part.law.values))
            for part in parts
        ]
        conjugate = all(part.prior and part.prior.distribution is part.law.distribution for part in parts)
        lead = say(
            "A density is fixed by the factors that involve its variable, so"
            if len(parts) == 1
            else "This is a product of known kernels, so"
        )
        closing = say("This is the prior's own family, so the prior is conjugate.") if conjugate else Paragraph()
        return [lead, *self.page.explained([replace(row, boxed=True) for row in rows], abreast=1), closing]

    def _mean(self, part: Part) -> list[Block]:
        page, mean = self.page, self.posterior.mean(part)
        if mean is None:
            return []
        forms = [page.math(mean.value)]
        totals = NamedTotals([spelt := self.posterior.spelt(mean.value)], page.assumptions.knowledge)
        if not mean.value.is_Atom and reading_cost(totals.named(spelt)) <= _LONGEST_SPELT:
            forms.append(self.formulas.math(totals.spelt(plainest(totals.named(spelt), totals.knowledge))))
        if part is self.posterior.parts[0]:
            page.remarks += say(f"The posterior mean was confirmed by quadrature to {CONFIRMED_DIGITS} digits.")
        row = equation(expectation(self._conditioned(part)), ts.joined(ts.EQUALS, dict.fromkeys(forms)))
        condition = say(", {},", provided(page, mean.provisos)) if mean.provisos else Paragraph()
        if mean.value.is_Atom:
            return [say("The posterior mean of {} is {}.", page.math(part.variable), forms[0])]
        return [say("The posterior mean{} is", condition), *self.formulas.explained([row])]

    def _evidence(self) -> list[Block]:
        if reason := why_no_evidence(self.page.assumptions):
            return [say("The evidence is not defined, because {}.", reason)]
        evidence = as_product(self.page, self.posterior.log_evidence)
        if reading_cost(evidence) > _LONGEST_EVIDENCE:
            return []
        self.page.checked.append("the evidence")
        row = equation(self.page.math(EVIDENCE), self.formulas.math(evidence, means=False))
        lead = say("The evidence is likelihood times prior over the posterior, in which the unknown cancels:")
        return [lead, *self.formulas.explained([row])]
