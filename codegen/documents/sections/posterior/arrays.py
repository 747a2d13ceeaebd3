"""A named posterior of vectors or matrices: element by element, or by completing the square."""

import sympy as sp

from whyloss.codegen.documents.sections.laws import distribution_math
from whyloss.codegen.documents.sections.matrices import chain
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.posterior.predictive import new_row
from whyloss.codegen.documents.sections.theory.matrix_formulas import MatrixPrinter
from whyloss.codegen.documents.sections.theory.symbols import DRAWN, GIVEN, PROPORTIONAL, expectation, normal_math
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, equation, say
from whyloss.codegen.documents.typesetting.names import Name, as_typed, read_name
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.expectations.splitting import exponentiated
from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.totals import EVIDENCE
from whyloss.derive.posteriors.arrays import ArrayConjugate, ArrayPart
from whyloss.derive.posteriors.inference import why_no_evidence
from whyloss.derive.theory.instances import place_on


def array_blocks(page: Page, posterior: ArrayConjugate) -> list[Block]:
    page.checked.append("the posterior")
    if posterior.moments:
        return [*_Squares(page, posterior).blocks(), _evidence(page)]
    data = page.notation.own("D").math()
    blocks: list[Block] = [say("The posterior given the data {} is likelihood times prior.", data)]
    if posterior.parts[1:]:
        blocks.append(say("No factor holds two unknowns, so they are independent given the data."))
    for part in posterior.parts:
        blocks += _Elements(page, posterior, part).blocks()
    return [*blocks, _evidence(page)]


def _evidence(page: Page) -> Paragraph:
    if reason := why_no_evidence(page.assumptions):
        return say("The evidence is not defined, because {}.", reason)
    return say("The evidence {} is likelihood times prior over this posterior, at any value.", page.math(EVIDENCE))


class _Elements:
    def __init__(self, page: Page, posterior: ArrayConjugate, part: ArrayPart) -> None:
        assert isinstance(part.law, Applied)
        self.page, self.notation, self.posterior, self.part, self.law = page, page.notation, posterior, part, part.law
        self.plates, self.data = part.unknown.plates, page.notation.own("D").math()
        self.names = {symbol: self._name(at, key) for at, (key, symbol) in enumerate(part.parameters.items())}
        for symbol, name in self.names.items():
            self.notation.show(symbol, name, self.plates)
        self.notation.looks |= {place_on(plate): self.notation.index(plate) for plate in self.plates}

    def _name(self, position: int, parameter: str) -> Name:
        """The prior's own parameter with a tilde, if it has one of that family."""
        notation, priors = self.notation, self.page.assumptions.priors
        laws = (prior.law for prior in priors if prior.variable == self.part.unknown.symbol)
        typed = [law.values[position] for law in laws if isinstance(law, Applied) and law.name == self.law.name]
        names = [notation.name(value) for value in typed if value.is_Symbol and value.name in notation.names]
        names += [read_name(letter) for letter in (parameter, *"abcuv", "alpha", "beta")]
        name = next(
            one.tilde() for one in names if len(one.head.text) == 1 and notation.is_free(one.tilde().math().text)
        )
        notation.taken.add(name.math().text)
        return name

    def blocks(self) -> list[Block]:
        page, notation, part = self.page, self.notation, self.part
        assert part.kernel is not None
        whole, leading = notation.name(part.unknown.symbol), self.plates[: len(self.plates) - part.joined]
        density = ts.called(notation.density.math(), whole.math() + GIVEN + self.data)
        kernel = notation.over_plates("Π", self.plates) + page.math(exponentiated(part.kernel))
        arguments = [page.stand_in(notation.typical(name, leading)) for name in self.names.values()]
        law = distribution_math(page, self.law.distribution, arguments)
        rows = [Row(notation.typical(whole, leading) + GIVEN + self.data, DRAWN + law, boxed=True)]
        definitions = [equation(page.math(symbol), page.math(self.posterior.updated[symbol])) for symbol in self.names]
        return [
            say("Keeping only the factors that involve {},", whole.math()),
            *page.explained([Row(density, PROPORTIONAL + kernel)]),
            say("A density is fixed by those factors, and their exponents give its parameters:"),
            *page.explained(definitions),
            say("The posteriors are independent, and each is" if leading else "The posterior is"),
            *page.explained(rows),
            *self._mean(),
        ]

    def _mean(self) -> list[Block]:
        page, notation, part = self.page, self.notation, self.part
        if part.mean is None:
            return []
        left, lead = expectation(page.math(part.unknown.symbol) + GIVEN + self.data), say("Its mean is")
        if self.posterior.draws_a_class:
            event = new_row(page, page.assumptions.response) + ts.EQUALS + notation.index(self.plates[0])
            left = ts.called(notation.mass.math(), event + GIVEN + self.data) + ts.EQUALS + left
            lead = say("Its mean is also the predictive probability of each class for a new row:")
        return [lead, *page.explained([equation(left, page.math(page.with_sums_apart(part.mean)))])]


class _Squares:
    def __init__(self, page: Page, posterior: ArrayConjugate) -> None:
        self.page, self.notation, self.posterior = page, page.notation, posterior
        self.data, self.response = page.notation.own("D").math(), page.notation.name(page.assumptions.response)
        self.matrices, count = MatrixPrinter(page, posterior.moments), page.notation.own("n").math()
        for symbol, moment in posterior.moments.items():
            letter = self.response.bar() if moment.centre is None else self.notation.fresh("Q C V")
            self.matrices.looks[symbol] = letter.math()
        for name, plates in posterior.plates.items():
            look = read_name(name.name.removeprefix("updated_")).sub(count).math()
            self.notation.looks[name] = look
            if plates:
                self.matrices.looks[sp.MatrixSymbol(name.name, plates[0].size, plates[0].size if plates[1:] else 1)] = (
                    look
                )

    def _moments(self) -> list[Row]:
        rows, row = [], self.notation.of_row(self.response)
        for symbol, moment in self.posterior.moments.items():
            if moment.centre is None:
                value = self.page.math(self.page.stand_in(self.notation.over("Σ", ROWS) + row) / ROW_COUNT)
            else:
                centre = [(not negative, term) for negative, term in self.matrices.terms(moment.centre)]
                gap = ts.bracketed(ts.signed_sum([(False, row), *centre])) if centre else row
                value = self.notation.over("Σ", ROWS) + chain(
                    gap, ts.transposed(gap if centre else self.notation.closed(gap))
                )
            rows.append(equation(self.matrices.looks[symbol], value))
        return rows

    def _law(self, part: ArrayPart) -> Row:
        page, unknowns = self.page, {one.symbol for one in self.page.assumptions.unknowns}
        later = [
            self.notation.whole(x) for x in sorted(unknowns, key=str) if any(v.has(x) for v in part.parameters.values())
        ]
        arguments = [page.inline(value) for value in part.parameters.values()]
        law = (
            ts.called(as_typed(part.law.name), *arguments) if part.unknown.covariance else normal_math(page, *arguments)
        )
        subject = self.notation.whole(part.unknown.symbol) + GIVEN + ts.joined(ts.COMMA, [*later, self.data])
        return Row(subject, DRAWN + law, boxed=True)

    def blocks(self) -> list[Block]:
        page, method = self.page, Paragraph()
        for part in self.posterior.parts:
            wording = "The log-posterior is quadratic in {}, and completing the square leaves a normal kernel."
            if part.unknown.covariance:
                wording = (
                    "A quadratic form is the trace of an outer product times the inverse of {}. With the "
                    "log-determinants, those traces make an inverse Wishart's kernel."
                )
            method += say(wording, self.notation.whole(part.unknown.symbol))
        parameters = [
            equation(self.notation.looks[name], self.matrices(value) if value.is_Matrix else page.math(value))
            for name, value in self.posterior.updated.items()
        ]
        return [
            say("The data {} affect the posterior only through their number and", self.data),
            *page.explained(self._moments()),
            method + say("The parameters are"),
            *page.explained(parameters, abreast=2),
            say("So the posterior is"),
            *page.explained(map(self._law, self.posterior.parts), abreast=1),
        ]
