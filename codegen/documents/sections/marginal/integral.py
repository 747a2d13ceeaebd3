"""The marginal likelihood as an integral, and what is done where that has no closed form."""

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.theory.symbols import ABOUT, DET, LOG
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.steps.derivation import Term

_INTEGRAL, _D = atom(r"\int ", "∫ ", 1.2, ts.STACKED), atom(r"\,\mathrm{d}", " d", 0.75)


def integral(integrand: Math, *variables: Math) -> Math:
    return _INTEGRAL + integrand + ts.joined(Math(), (_D + variable for variable in variables))


class Integrals:
    """The latent variables' integral, taken separately for each unit: a row, a group, or all the data at once."""

    def __init__(self, page: Page) -> None:
        self.page, self.notation, assumptions = page, page.notation, page.assumptions
        self.hidden = [term for term in page.derivation.terms if term.factor.variable in assumptions.latent]
        self.seen = [term for term in page.derivation.observed if term not in self.hidden]
        first = [self.notation.repeats[term.factor.variable][:1] for term in self.hidden]
        levels = {label.levels: label.symbol for label in assumptions.labels}
        shared = first[0] if len(set(first)) == 1 else ()
        self.label = levels.get(shared[0]) if shared else None
        self.unit: tuple[Plate, ...] = shared if self.label is not None or shared == (OVER_ROWS,) else ()
        self.variables = [self.notation.typical(self.notation.name(t.factor.variable), self.unit) for t in self.hidden]

    def _product(self, term: Term) -> Math:
        """A factor over its plates within one unit."""
        notation, plates = self.notation, [plate for plate in term.factor.plates if plate not in self.unit]
        sign = Math()
        if self.label is not None and OVER_ROWS in plates:
            plates.remove(OVER_ROWS)
            members = (
                notation.i
                + atom(":", ": ", 0.5)
                + notation.element(self.label)
                + atom("=")
                + notation.index(self.unit[0])
            )
            sign = ts.scripted(atom(r"\prod", "Π", 1.5, ts.TOWERING), members) + atom(" ", " ", 0.2)
        whole = sign + notation.over_plates("Π", plates) + self.page.math(term.symbol)
        return ts.bracketed(whole) if sign or plates else whole

    @property
    def integrand(self) -> Math:
        return ts.joined(ts.SPACED, map(self._product, (*self.seen, *self.hidden)))

    @property
    def name(self) -> Math:
        unknowns = self.notation.unknowns
        return ts.called(self.notation.own("ell").math(), unknowns) if unknowns else self.notation.own("ell").math()

    def over_units(self, term: Math) -> Math:
        return self.notation.over_plates("Σ", self.unit) + term

    def log_likelihood(self) -> Row:
        return Row(self.name, ts.EQUALS + self.over_units(LOG + integral(self.integrand, *self.variables)))

    def opening(self) -> Paragraph:
        names = in_words(self.notation.name(term.factor.variable).math() for term in self.hidden)
        unit = "group" if self.label is not None else "row"
        apart = say(f"Each {unit} has an integral of its own:") if self.unit else say("That gives the evidence:")
        return say("Since {} is not observed, the likelihood averages over it.", names) + apart


class IntegralText:
    def __init__(self, page: Page) -> None:
        self.page, self.notation, self.integrals = page, page.notation, Integrals(page)

    def result(self) -> list[Block]:
        return []

    def sections(self) -> list[Section]:
        page, notation, integrals = self.page, self.notation, self.integrals
        height, hessian = notation.fresh("h g r"), notation.fresh("H Lambda A").math()
        variable = ts.joined(ts.COMMA, integrals.variables)
        mode = ts.joined(
            ts.COMMA,
            (notation.typical(notation.name(t.factor.variable).hat(), integrals.unit) for t in integrals.hidden),
        )
        blocks: list[Block] = [
            integrals.opening(),
            *page.explained([integrals.log_likelihood()]),
            say("No closed form was found for it. Write {} for the integrand,", ts.called(height.math(), variable)),
            say("{} for its mode, and {} for the negative Hessian of its logarithm there.", mode, hessian),
        ]
        method = (
            self._by_quadrature(height.math(), mode, hessian)
            if integrals.unit
            else self._by_laplace(height.math(), mode, hessian)
        )
        return [Section("The marginal likelihood", [*blocks, *method])]

    def _left(self, height: Math) -> Math:
        return integral(ts.called(height, *self.integrals.variables), *self.integrals.variables)

    def _by_quadrature(self, height: Math, mode: Math, hessian: Math) -> list[Block]:
        notation = self.notation
        index, node, weight, root = (notation.fresh(names) for names in ("q r m", "t v xi", "omega a c", "L R U"))
        t, w = (name.sub(index.math()).math() for name in (node, weight))
        phi = ts.called(notation.fresh("varphi phi psi").math(), t)
        top = ts.called(height, mode + ts.PLUS + root.math() + ts.TIMES + t)
        ratio = ts.fraction(top, phi).reading(top + atom("/") + phi)
        total = (
            DET
            + root.math()
            + ts.SPACED
            + ts.big("Σ", index.math(), Math(), Math(), inline=True)
            + w
            + ts.SPACED
            + ratio
        )
        square = root.math() + ts.transposed(root.math()) + ts.EQUALS + notation.inverse(hessian)
        return [
            say(
                "Adaptive Gauss–Hermite quadrature centres its nodes on the mode, and scales them by a root {}",
                root.math(),
            ),
            say("with {}:", square),
            *self.page.explained([Row(self._left(height), ABOUT + total)]),
            say("The nodes {} and weights {} are those for the standard normal density {}.", t, w, phi),
            say("One node gives Laplace's approximation, which can be far off, so add nodes until the sum settles."),
        ]

    def _by_laplace(self, height: Math, mode: Math, hessian: Math) -> list[Block]:
        scaled = DET + ts.bracketed(hessian + atom("/") + self.page.inline(2 * sp.pi))
        terms = [(False, LOG + ts.called(height, mode)), *self.page.terms(-self.page.stand_in(LOG + scaled) / 2)]
        row = Row(LOG + self._left(height), ABOUT + ts.signed_sum(terms))
        return [
            say("Laplace's approximation treats the integrand as a normal density about that mode:"),
            *self.page.explained([row]),
        ]
