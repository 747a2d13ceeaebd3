"""From a zero gradient to the normal equations, and their solution."""

from whyloss.codegen.documents.sections.matrices import chain
from whyloss.codegen.documents.sections.solution.formulas import Formulas
from whyloss.codegen.documents.sections.solution.matrix_form import MatrixForm, SumForm, stacked
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, equation, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.results import LeastSquares


class NormalEquations:
    def __init__(self, formulas: Formulas, block: LeastSquares) -> None:
        self.formulas, self.page, self.block = formulas, formulas.page, block
        self.form = MatrixForm(self.page, block)

    def blocks(self) -> list[Block]:
        form, objective = self.form, self.formulas.objective
        matrix = ts.bracketed(form.matrix) if self.block.pulls else form.matrix
        normal = equation(chain(matrix, form.unknowns), ts.signed_sum(form.right_side))
        blocks = self._centring() if form.is_centred else []
        alone = len(self.page.assumptions.unknowns) == 1 and not form.is_stacked
        if alone and self.page.shows("derivatives"):
            lead = say("Set the gradient to zero. That gives the normal equations")
        elif form.is_centred:
            lead = say("Now set the gradient in {} to zero, which gives the normal equations", form.unknowns)
        else:
            words = "With {}, {} is quadratic in {}. Set that gradient to zero, which gives the normal equations"
            lead = say(words, in_words(form.meanings), objective, form.unknowns)
        return [*blocks, lead, *self.page.explained([normal]), self._uniqueness()]

    def results(self) -> list[Row]:
        form, notation = self.form, self.page.notation
        right = ts.signed_sum(form.right_side)
        solved = chain(
            notation.inverse(ts.bracketed(form.matrix)), ts.bracketed(right) if form.right_side[1:] else right
        )
        hats = [notation.name(column.unknown).math() for column in form.columns]
        rows = [equation(stacked(hats) if hats[1:] else hats[0], solved)]
        if form.is_centred and (intercept := self.block.intercept):
            rows.append(equation(notation.name(intercept.unknown).math(), self._intercept(hats[0])))
        return rows

    def _uniqueness(self) -> Paragraph:
        pulled = {pull.unknown for pull in self.block.pulls}
        ending = "is positive definite, so there is one solution, and it is the minimum."
        if all(column.unknown in pulled for column in self.form.columns):
            return say(f"The matrix on the left {ending}")
        return say(f"If the columns of {{}} are independent, the matrix on the left {ending}", self.form.design)

    def _means(self) -> tuple[Math, Math]:
        return self.formulas.mean_look(self.form.columns[0].row), self.formulas.mean_look(self.block.target)

    def _intercept(self, weights: Math) -> Math:
        mean_row, mean_target = self._means()
        return mean_target + ts.MINUS + ts.transposed(weights) + mean_row

    def _centring(self) -> list[Block]:
        page, block, form = self.page, self.block, self.form
        assert block.intercept is not None
        name = page.math(block.intercept.unknown)
        slope = -block.curvature * SumOver(block.weight * block.residual, ROWS)
        vanishing = equation(ts.partial(self.formulas.objective, name), page.math(slope) + ts.EQUALS + ts.ZERO)
        means = "the means" if block.weight == 1 else "the weighted means"
        return [
            say("Set the derivative of {} in {} to zero:", self.formulas.objective, name),
            *page.explained([vanishing]),
            say(
                f"So {{}}, where {{}} are {means} over the rows.",
                name + ts.EQUALS + self._intercept(form.unknowns),
                in_words(self._means()),
            ),
            say("Putting that into {} subtracts the means from the data.", self.formulas.objective),
            say("With {}, write {} and {} for the centred data.", in_words(form.meanings), form.design, form.target),
        ]


class EntryEquations:
    """A regression for each entry of an array. Make it, and use it, within its scope."""

    def __init__(self, formulas: Formulas, block: LeastSquares) -> None:
        self.formulas, self.block = formulas, block

    def blocks(self) -> list[Block]:
        formulas, form = self.formulas, SumForm(self.formulas, self.block)
        normal = equation(chain(ts.bracketed(form.matrix), form.unknowns), ts.signed_sum(form.right_side))
        lead = say("{} is quadratic in {}.", formulas.objective, form.unknowns)
        lead += say("With {}, a zero gradient gives", *form.meanings) if form.meanings else say("A zero gradient gives")
        blocks = [lead + say("the normal equations"), *formulas.explained([normal])]
        if {pull.unknown for pull in self.block.pulls} >= set(self.block.unknowns):
            return blocks
        return [*blocks, say("They have one solution if the vectors {} span their space.", form.design)]

    def results(self) -> list[Row]:
        form = SumForm(self.formulas, self.block)
        right = ts.signed_sum(form.right_side)
        inverse = self.formulas.notation.inverse(ts.bracketed(form.matrix))
        return [equation(form.unknowns, inverse + ts.SPACED + (ts.bracketed(right) if form.right_side[1:] else right))]
