"""A sum of squares in matrices: its design, its weights, its targets and its normal equations."""

import sympy as sp

from whyloss.codegen.documents.sections.matrices import chain, designs_in_words, diagonal
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.formulas import Formulas
from whyloss.codegen.documents.sections.solution.sums import lasting_name
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, say
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.results import Column, LeastSquares, Pull
from whyloss.derive.symbolic.tidying import with_indicators


def stacked(entries: list[Math]) -> Math:
    return ts.bracketed(ts.joined(ts.COMMA, entries))


class MatrixForm:
    """One vector of weights keeps its own design, which a free intercept centres. Anything else is stacked."""

    def __init__(self, page: Page, block: LeastSquares) -> None:
        self.page, self.block, notation = page, block, page.notation
        others = [column for column in block.columns if column != block.intercept]
        self.is_stacked = len(others) > 1 or others[0].row is None or others[0].factor != 1
        self.is_centred = block.intercept is not None and not self.is_stacked
        self.columns = block.columns if self.is_stacked else tuple(others)
        self.target = notation.name(page.assumptions.response).math()
        self.meanings: list[Paragraph] = []
        if self.is_stacked:
            self.unknowns, self.design = (
                lasting_name(page, f"stacked {block.unknowns}", "beta theta gamma").math(),
                lasting_name(page, f"design {block.unknowns}", "Z U V").math(),
            )
            names = stacked([notation.name(column.unknown).math() for column in self.columns])
            entries = stacked([self._entry(column) for column in self.columns])
            self.meanings += [
                say("{}", self.unknowns + ts.EQUALS + names),
                say("{} the matrix whose rows are {}", self.design, entries),
            ]
        else:
            self.unknowns = notation.name(others[0].unknown).math()
            self.design = notation.matrices[others[0].row].math()
            self.meanings.append(designs_in_words(page))
        if block.target != page.assumptions.response:
            self.target = lasting_name(page, f"targets {block.target}", "t u b").math()
            self.meanings.append(say("{} the vector of the targets {}", self.target, page.inline(block.target)))
        if self.is_centred:
            self.design, self.target = (ts.scripted(name, ts.word("c")) for name in (self.design, self.target))
        self.left = ts.transposed(self.design)
        if block.weight != 1:
            weights = lasting_name(page, f"weights {block.weight}", "A V Omega B C").math()
            self.left = chain(self.left, weights)
            self.meanings.append(say("{} the diagonal matrix of the weights {}", weights, page.inline(block.weight)))
        self.gram, self.moment = page.stand_in(chain(self.left, self.design)), chain(self.left, self.target)

    @property
    def residual_part(self) -> Math:
        """Xᵀ(Xw - y)."""
        return chain(self.left, ts.bracketed(chain(self.design, self.unknowns) + ts.MINUS + self.target))

    @property
    def matrix(self) -> Math:
        """The left side of the normal equations, without the unknowns."""
        return ts.signed_sum(self.page.terms(self.gram) + self._placed(self.block.pulls, on_left=True))

    @property
    def right_side(self) -> list[Signed]:
        pulls = tuple(pull for pull in self.block.pulls if pull.center != 0)
        return [(False, self.moment), *self._placed(pulls, on_left=False)]

    def _placed(self, pulls: tuple[Pull, ...], on_left: bool) -> list[Signed]:
        """What some pulls add to one side, each at its unknown's place."""
        part = self._metric if on_left else self._attraction
        added = [
            [term for pull in pulls if pull.unknown == column.unknown for term in self.page.terms(part(pull, column))]
            for column in self.columns
        ]
        if len(added) == 1 or not pulls:
            return added[0]
        entries = list(map(ts.signed_sum, added))
        return [(False, diagonal(ts.joined(ts.COMMA, entries)) if on_left else stacked(entries))]

    def _inverse(self, pull: Pull) -> Math:
        return self.page.notation.inverse(self.page.notation.name(pull.covariance).math())

    def _metric(self, pull: Pull, column: Column) -> sp.Expr:
        if column.row is None:
            return pull.strength
        shape = self.page.notation.own("I").math() if pull.covariance is None else self._inverse(pull)
        return pull.strength * self.page.stand_in(shape)

    def _attraction(self, pull: Pull, column: Column) -> sp.Expr:
        page = self.page
        if pull.covariance is None:
            return pull.strength * pull.center * (1 if column.row is None else page.stand_in(ts.ONES))
        if pull.center.is_Symbol:
            return pull.strength * page.stand_in(chain(self._inverse(pull), page.math(pull.center)))
        return pull.strength * pull.center * page.stand_in(chain(self._inverse(pull), ts.ONES))

    def _entry(self, column: Column) -> Math:
        page = self.page
        row = (
            1
            if column.row is None
            else page.stand_in(ts.transposed(page.notation.closed(page.notation.row(column.row))))
        )
        return page.inline(with_indicators(column.factor, page.assumptions.knowledge) * row)


class SumForm(MatrixForm):
    """The normal equations of one entry of an array, as sums over its rows."""

    def __init__(self, formulas: Formulas, block: LeastSquares) -> None:
        self.page, self.block, self.columns = formulas.page, block, block.columns
        page, notation, first = self.page, self.page.notation, block.columns[0]
        self.is_centred, self.is_stacked = False, len(self.columns) > 1 or first.factor != 1
        entries = [formulas.sums.entry(notation.name(column.unknown)) for column in self.columns]
        self.unknowns = stacked(entries) if entries[1:] else entries[0]
        self.meanings = []
        if self.is_stacked:
            self.design = notation.of_row(lasting_name(page, f"row {block.unknowns}", "u v a"))
            self.meanings.append(say("{}", self.design + ts.EQUALS + stacked(list(map(self._entry, self.columns)))))
        else:
            self.design = page.printer.vectors(first.row)
        outer = page.stand_in(chain(self.design, ts.transposed(notation.closed(self.design))))
        self.gram = formulas.written(SumOver(block.weight * outer, ROWS))
        with page.looking({name: notation.element(name) for name in formulas.sums.shortened()}):
            moment = SumOver(block.weight * block.target * page.stand_in(self.design), ROWS)
            self.moment = page.math(formulas.written(moment))
