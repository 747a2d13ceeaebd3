"""The gradient and the Hessian of a data term that is quadratic in its one vector of weights."""

from dataclasses import replace

from whyloss.codegen.documents.sections.findings import convexity_sentence, kinks_sentence
from whyloss.codegen.documents.sections.information import fisher_name
from whyloss.codegen.documents.sections.matrices import chain, gradient_name
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.sections.solution.matrix_form import MatrixForm
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Section, equation, in_words, say
from whyloss.derive.solutions.arrays.search import has_arrays
from whyloss.derive.solutions.least_squares import least_squares
from whyloss.derive.solutions.problem import Problem
from whyloss.derive.solutions.results import LeastSquares
from whyloss.derive.solutions.solver import solution_of


def least_squares_section(page: Page) -> Section | None:
    """None unless the one unknown is a vector of weights, and the data's term a sum of squares in it."""
    unknown, *others = page.notation.unknown_symbols
    data = (
        None
        if others or has_arrays(page.assumptions)
        else least_squares(replace(Problem.of(page.derivation), penalties=()), [unknown])
    )
    if data is None or data.columns[0].row is None or data.columns[0].factor != 1:
        return None
    (column,), term, form, penalties = data.columns, page.derivation.data, MatrixForm(page, data), Penalties(page)
    curvature = data.curvature * data.weight
    page.checker.slopes([(term.coefficient * term.body, column.symbol, -curvature * data.residual)])
    gap = ts.bracketed(ts.signed_sum(page.terms(column.symbol) + page.terms(-data.target)))
    share = page.inline(curvature * page.stand_in(chain(gap, page.notation.row(column.row))))
    gradient = page.terms(data.curvature * page.stand_in(form.residual_part)) + penalties.gradient(unknown)
    solved = next((stage for stage in solution_of(page.derivation).stages if isinstance(stage, LeastSquares)), None)
    if solved and solved.pulls and data.curvature != 1:
        hessian = page.terms(data.curvature * page.stand_in(ts.bracketed(MatrixForm(page, solved).matrix)))
    else:
        hessian = page.terms(data.curvature * form.gram) + penalties.hessian(unknown, unknown)
    rows = [
        equation(gradient_name(page, unknown), ts.signed_sum(gradient)),
        equation(gradient_name(page, unknown, unknown), ts.signed_sum(hessian)),
    ]
    lead = say("Row {} adds {} to the gradient. With {},", page.notation.i, share, in_words(form.meanings))
    blocks: list[Block] = [lead, *page.explained(rows)]
    if not solved:
        blocks.append(penalties.sentence() + kinks_sentence(page) + convexity_sentence(page))
    return Section("Gradient and Hessian", [*blocks, _information(page, data, form)])


def _information(page: Page, data: LeastSquares, form: MatrixForm) -> Paragraph:
    term = page.derivation.data
    if data.weight.has(page.assumptions.response):
        return Paragraph()
    value = page.inline(data.curvature * term.weight / term.coefficient * form.gram)
    return say(
        "The observed information and the Fisher information are both {}.", fisher_name(page) + ts.EQUALS + value
    )
