"""The gradient and Hessian of a model with weights, in matrix form, and the normal equations where there are any."""

from dataclasses import replace
from itertools import combinations_with_replacement

import sympy as sp

from whyloss.codegen.documents import typeset as ts
from whyloss.codegen.documents.blocks import Block, Paragraph, Row, Section, display, equation, in_words, say
from whyloss.codegen.documents.findings import convexity_sentence, kinks_sentence, missing_sentence
from whyloss.codegen.documents.information import fisher_entries, fisher_name
from whyloss.codegen.documents.names import Name
from whyloss.codegen.documents.page import Page
from whyloss.codegen.documents.printer import Signed
from whyloss.codegen.documents.typeset import Math, atom
from whyloss.derive.assumptions import Slot
from whyloss.derive.calculus import switches
from whyloss.derive.closed_form import NormalEquations, Quadratic, closed_form
from whyloss.derive.derivation import Term
from whyloss.derive.term_derivatives import Derivatives, term_derivatives
from whyloss.derive.totals import ROWS, total

NABLA = atom(r"\nabla", "∇")
_SOLUTION_CHECK = "the derivatives of each term"


def diagonal(vector: Math) -> Math:
    return ts.called(ts.word("diag"), vector)


def chain(*factors: Math) -> Math:
    """A product of matrices."""
    return ts.joined(ts.TIMES, factors)


class Penalties:
    """What the priors add to each block of the gradient and the Hessian."""

    def __init__(self, page: Page, vector: Math | None = None) -> None:
        """`vector` is the part of a matrix of weights in which derivatives are taken."""
        self.page, self.notation, self.vector = page, page.notation, vector
        self.terms = [term for term in page.derivation.penalties if term.body != 0]
        self.slopes = [term_derivatives(term, page.names, page.checker, by_terms=True) for term in self.terms]
        self.elementwise = False  # whether a function of a whole vector has been shown

    @property
    def identity(self) -> sp.Symbol:
        return self.page.stand_in(self.notation.own("I").math())

    def _as_vector(self, term: Term, expr: sp.Expr, wrap: bool = False) -> list[Signed]:
        """A formula in one element, applied to each; `wrap` makes it a diagonal matrix."""
        page, w = self.page, term.factor.variable
        constant, rest = expr.as_independent(w, as_Add=True)
        with page.looking({w: self.vector or self.notation.name(w).math()}):
            self.elementwise |= rest.diff(w).has(w) if rest.is_polynomial(w) else True
            if not wrap:
                ones = page.stand_in(ts.ONES)
                return page.terms(term.coefficient * sp.factor_terms(rest + constant * ones))
            if rest == 0:
                return page.terms(term.coefficient * constant * self.identity)
            return page.terms(term.coefficient * page.stand_in(diagonal(page.math(expr))))

    def _metric(self, term: Term, slope: sp.Expr, *after: Math) -> list[Signed]:
        inverse = self.notation.inverse(self.notation.name(term.factor.law.covariance).math())  # type: ignore[attr-defined]
        return self.page.terms(2 * term.coefficient * slope * self.page.stand_in(chain(inverse, *after)))

    def _entry(self, term: Term, expr: sp.Expr | None, slots: list[Slot]) -> list[Signed]:
        elements = sum(slot.kind == "element" for slot in slots)
        if expr is None:
            name = self.page.math(total(sp.log(term.symbol), term.index))
            bottoms = (self.notation.name(slot.unknown).math() for slot in slots)
            return self.page.terms(
                -term.coefficient / term.weight * self.page.stand_in(chain(ts.partial(Math(), *bottoms), name))
            )
        if expr == 0:
            return []
        if elements:
            return self._as_vector(term, expr, wrap=elements == 2)
        return self.page.terms(term.coefficient * self.page.summed(expr, term.index))

    def gradient(self, unknown: sp.Symbol) -> list[Signed]:
        found = []
        for term, slopes in zip(self.terms, self.slopes, strict=True):
            for a, slot in enumerate(term.factor.slots):
                if slot.unknown == unknown and slot.kind == "distance":
                    found += self._metric(term, slopes.first[a], self.notation.centred(unknown, term.factor.law.center))  # type: ignore[attr-defined]
                elif slot.unknown == unknown:
                    found += self._entry(term, slopes.first.get(a), [slot])
        return found

    def hessian(self, first: sp.Symbol, second: sp.Symbol) -> list[Signed]:
        found = []
        for term, slopes in zip(self.terms, self.slopes, strict=True):
            for (a, one), (b, other) in combinations_with_replacement(enumerate(term.factor.slots), 2):
                if {one.unknown, other.unknown} == {first, second}:
                    if one.kind == "distance":
                        found += self._metric(term, slopes.first[a])
                    else:
                        found += self._entry(term, slopes.second.get((a, b)), [one, other])
        return found

    def sentence(self) -> Paragraph:
        return say("A function of a vector acts on each element.") if self.elementwise else Paragraph()


def gradient_name(page: Page, *unknowns: sp.Symbol) -> Math:
    """∇J or ∇²J; with several unknowns, one block of it."""
    above = atom("2") if len(unknowns) == 2 else None
    if len(page.assumptions.unknowns) == 1:
        return (ts.scripted(NABLA, above=above) if above else NABLA) + atom(" ", "", 0) + page.objective_name
    below = ts.joined(atom(" ", "", 0), (page.notation.name(unknown).math() for unknown in unknowns))
    return ts.scripted(NABLA, below, above) + atom(" ") + page.notation.own("J").math()


def designs_in_words(page: Page) -> Paragraph:
    notation = page.notation
    return in_words(
        say("{} the matrix whose rows are {}", matrix.math(), ts.transposed(notation.closed(notation.row(row))))
        for row, matrix in notation.matrices.items()
    )


def matrix_section(page: Page) -> Section:
    alone = closed_form(replace(page.derivation, penalties=()))
    page.checked.append(_SOLUTION_CHECK)
    if isinstance(alone, NormalEquations):
        return _LeastSquares(page, alone.data).section()
    return Section("Gradient and Hessian", _ByChainRule(page).blocks())


class _LeastSquares:
    """A data term that is quadratic in its one predictor."""

    def __init__(self, page: Page, data: Quadratic) -> None:
        self.page, self.data, notation = page, data, page.notation
        (self.slot,) = data.term.factor.slots
        self.w, self.design = notation.name(self.slot.unknown).math(), notation.matrices[self.slot.row].math()
        self.shared, own = data.curvature.as_independent(*page.assumptions.per_row, as_Add=False)
        self.meanings = [designs_in_words(page)]
        self.left = ts.transposed(self.design)
        if own != 1:
            weights = notation.fresh("A V Omega").math()
            self.left += ts.TIMES + weights
            self.meanings.append(say("{} the diagonal matrix of the weights {}", weights, page.inline(own)))
        self.target = notation.name(page.assumptions.response).math()
        if data.target != page.assumptions.response:
            self.target = notation.fresh("t u b").math()
            self.meanings.append(say("{} the vector of the targets {}", self.target, page.inline(data.target)))
        self.gram = page.stand_in(chain(self.left, self.design))

    def _checked_slope(self, part: Quadratic) -> sp.Expr:
        slot = part.term.factor.slots[0]
        slope = part.curvature / 2 if slot.kind == "distance" else part.curvature * (slot.symbol - part.target)
        values = self.page.derivation.lambdas
        self.page.checker.slopes(
            [((part.term.coefficient * part.term.body).xreplace(values), slot.symbol, slope.xreplace(values))]
        )
        return slope

    def section(self) -> Section:
        page, unknown, penalties = self.page, self.slot.unknown, Penalties(self.page)
        self._checked_slope(self.data)
        gap = ts.signed_sum(page.terms(self.slot.symbol) + page.terms(-self.data.target))
        share = page.inline(
            self.data.curvature * page.stand_in(chain(ts.bracketed(gap), page.notation.row(self.slot.row)))
        )
        residual = ts.bracketed(chain(self.design, self.w) + ts.MINUS + self.target)
        gradient = page.terms(self.shared * page.stand_in(chain(self.left, residual))) + penalties.gradient(unknown)
        solved = closed_form(page.derivation)
        if isinstance(solved, NormalEquations):
            matrix, right = self._sides(solved, penalties)
            hessian = page.math(self.shared * page.stand_in(ts.bracketed(matrix) if solved.penalties and self.shared != 1 else matrix))  # fmt: skip
        else:
            hessian = ts.signed_sum(page.terms(self.shared * self.gram) + penalties.hessian(unknown, unknown))
        rows = [
            equation(gradient_name(page, unknown), ts.signed_sum(gradient)),
            equation(gradient_name(page, unknown, unknown), hessian),
        ]
        lead = say("Row {} adds {} to the gradient. With {},", page.notation.i, share, in_words(self.meanings))
        blocks: list[Block] = [lead, *page.explained(rows)]
        if not isinstance(solved, NormalEquations):
            blocks.append(penalties.sentence() + kinks_sentence(page) + convexity_sentence(page))
            return Section("Gradient and Hessian", [*blocks, self._information()])
        condition = Paragraph() if solved.penalties else say("If the columns of {} are independent,", self.design)
        claim = "he Hessian is positive definite, so {} is strictly convex and its one minimum is where the gradient vanishes, "
        normal = chain(ts.bracketed(matrix) if solved.penalties else matrix, self.w) + ts.EQUALS + right
        blocks.append(
            condition + say(("t" if condition else "T") + claim + "{}:", page.notation.own("J").math(), normal)
        )
        inverse = page.notation.inverse(ts.bracketed(matrix))
        whole = ts.bracketed(right) if any(_center(part) != 0 for part in solved.penalties) else right
        blocks.append(display([equation(page.estimates(), chain(inverse, whole))]))
        return Section("Gradient and solution", [*blocks, self._information()])

    def _information(self) -> Paragraph:
        page, term = self.page, self.data.term
        if self.data.curvature.has(page.assumptions.response):
            return Paragraph()
        value = page.inline(self.shared * term.weight / term.coefficient * self.gram)
        return say("The information in the data, observed or expected, is {}.", fisher_name(page) + ts.EQUALS + value)

    def _sides(self, solved: NormalEquations, penalties: Penalties) -> tuple[Math, Math]:
        """The matrix and the right side of the normal equations, divided by the data's shared curvature."""
        page = self.page
        matrix, right = page.terms(self.gram), [(False, chain(self.left, self.target))]
        for part in solved.penalties:
            self._checked_slope(part)
            weight, center = part.curvature / self.shared, _center(part)
            if part.term.factor.slots[0].kind == "distance":
                inverse = page.notation.inverse(page.notation.name(part.term.factor.law.covariance).math())  # type: ignore[attr-defined]
                matrix += page.terms(weight * page.stand_in(inverse))
                mean = page.stand_in(chain(inverse, page.math(center) if center.is_Symbol else ts.ONES))
                pull = weight * mean * (1 if center.is_Symbol else center)
            else:
                matrix += page.terms(weight * penalties.identity)
                pull = weight * center * page.stand_in(ts.ONES)
            right += page.terms(pull) if center != 0 else []
        return ts.signed_sum(matrix), ts.signed_sum(right)


def _center(part: Quadratic) -> sp.Expr:
    return getattr(part.term.factor.law, "center", part.target)


class RowVectors:
    """Names for the vectors of the rows' derivatives: g and h, or g₁, h₁₂ and so on if there are several slots."""

    def __init__(self, page: Page) -> None:
        self.page, self.notation, self.slots = page, page.notation, page.assumptions.likelihood.slots
        self.designs = {slot: self._design(slot) for slot in self.slots}

    def _design(self, slot: Slot) -> Math | None:
        if slot.kind in ("cut_above", "cut_below"):
            return self.notation.fresh("A B U V").math()
        return None if slot.row is None else self.notation.matrices[slot.row].math()

    def name(self, letter: Name, *places: int) -> Name:
        digits = ("" if len(self.slots) < 10 else ",").join(str(place + 1) for place in places)
        return letter.sub(atom(digits)) if len(self.slots) > 1 else letter

    def product(self, name: Name, *places: int) -> Math:
        """Xᵀg, Xᵀ diag(h) Z, or a plain sum where a slot is a scalar."""
        designs = [design for place in places if (design := self.designs[self.slots[place]])]
        if not designs:
            return self.notation.over("Σ", ROWS) + self.notation.of_row(name)
        middle = name.math() if len(designs) == 1 else diagonal(name.math())
        return chain(ts.transposed(designs[0]), middle, *designs[1:])

    def block(
        self, letter: Name, entries: dict[tuple[int, int], sp.Expr], first: sp.Symbol, second: sp.Symbol
    ) -> list[Math]:
        """The terms of one block of a matrix that is built from an entry for each pair of slots."""
        rows, columns = ([at for at, slot in enumerate(self.slots) if slot.unknown == end] for end in (first, second))
        pairs = [(a, b) for a in rows for b in columns if entries.get((min(a, b), max(a, b))) != 0]
        return [self.product(self.name(letter, min(a, b), max(a, b)), a, b) for a, b in pairs]


class _ByChainRule:
    def __init__(self, page: Page) -> None:
        page.name_predictors()
        self.page, self.notation, self.data = page, page.notation, page.derivation.data
        self.f, self.g, self.h = (self.notation.own(letter) for letter in "fgh")
        self.vectors = RowVectors(page)

    def _row_derivatives(self, slopes: Derivatives) -> list[Row]:
        page, f = self.page, self.notation.of_row(self.f)
        looks = [page.math(slot.symbol) for slot in self.data.factor.slots]
        entries = [(self.g, (a,), slopes.first.get(a)) for a in range(len(looks))]
        entries += [(self.h, pair, value) for pair, value in slopes.second.items()]
        return [
            equation(
                self.notation.of_row(self.vectors.name(letter, *places)),
                ts.joined(
                    ts.EQUALS,
                    [ts.partial(f, *(looks[at] for at in places)), Math() if value is None else page.math(value)],
                ),
            )
            for letter, places, value in entries
        ]

    def _scaled(self, products: list[Math]) -> list[Signed]:
        return [
            part
            for product in products
            for part in self.page.terms(self.data.coefficient * self.page.stand_in(product))
        ]

    def blocks(self) -> list[Block]:
        page, vectors, slots = self.page, self.vectors, self.data.factor.slots
        slopes, penalties = term_derivatives(self.data, page.names, page.checker), Penalties(page)
        lead = say(
            "The term {} that row {} adds to the sum in {} depends on the unknowns through {}. Its derivatives are",
            self.notation.of_row(self.f),
            self.notation.i,
            self.notation.own("J").math(),
            in_words(page.introduced(slot.symbol) for slot in slots),
        )
        blocks: list[Block] = [lead, *page.explained(self._row_derivatives(slopes)), missing_sentence(page, slopes)]
        unknowns, rows = list(self.notation.kinds), []
        for unknown in unknowns:
            own = [
                vectors.product(vectors.name(self.g, a), a) for a, slot in enumerate(slots) if slot.unknown == unknown
            ]
            rows.append(
                equation(gradient_name(page, unknown), ts.signed_sum(self._scaled(own) + penalties.gradient(unknown)))
            )
        for pair in combinations_with_replacement(unknowns if slopes.second else (), 2):
            terms = self._scaled(vectors.block(self.h, slopes.second, *pair)) + penalties.hessian(*pair)
            rows.append(equation(gradient_name(page, *pair), ts.signed_sum(terms)))
        meanings = [designs_in_words(page)] if page.assumptions.rows else []
        meanings += [
            say(
                "{} the 0/1 matrix whose row {} picks out {}",
                vectors.designs[slot] or Math(),
                self.notation.i,
                page.math(slot.symbol),
            )
            for slot in slots
            if slot.kind in ("cut_above", "cut_below")
        ]
        blocks += [say("With {}, the chain rule gives", in_words(meanings)), *page.explained(rows)]
        blocks.append(penalties.sentence() + kinks_sentence(page) + convexity_sentence(page))
        return [*blocks, *self._information(slopes)]

    def _information(self, slopes: Derivatives) -> list[Block]:
        page, data, vectors = self.page, self.data, self.vectors
        observed = {pair: data.weight * value for pair, value in slopes.second.items()}
        expected, factor = fisher_entries(page, observed), data.weight / data.coefficient
        part = "the data's part of the" if page.derivation.penalties else "the"
        times = say("") if factor == 1 else say("{} times ", page.inline(factor))
        relation = Paragraph()
        if slopes.second and not switches(data.body, data.factor.variables):
            relation = say(
                f"The observed information is {{}}{part} Hessian, and the score is minus {{}}{part} gradient.",
                times,
                times,
            )
        if expected is observed:
            return [relation + say("The former does not involve the response, so it is also the Fisher information.")]
        if expected is None:
            return [relation]
        letter = self.notation.fresh("e a u v")
        rows = [
            equation(
                fisher_name(page, *pair),
                ts.signed_sum((False, term) for term in vectors.block(letter, expected, *pair)),
            )
            for pair in combinations_with_replacement(dict.fromkeys(slot.unknown for slot in data.factor.slots), 2)
        ]
        rows += [
            equation(self.notation.of_row(vectors.name(letter, *pair)), page.math(value))
            for pair, value in expected.items()
            if value != 0
        ]
        return [relation + say("The Fisher information, the variance of the score, is"), *page.explained(rows)]
