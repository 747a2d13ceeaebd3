"""The pieces of a formula in matrices."""

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom

NABLA = atom(r"\nabla", "∇")


def diagonal(vector: Math) -> Math:
    return ts.called(ts.word("diag"), vector)


def chain(*factors: Math) -> Math:
    """A product of matrices."""
    worded = any(len(factor.text) > 4 and factor.text[:4].isalpha() and factor.text[:4].isascii() for factor in factors)
    return ts.joined(ts.SPACED if worded else ts.TIGHT, factors)


def gradient_name(page: Page, *unknowns: sp.Symbol, parts: list[Math] | None = None) -> Math:
    """∇J or ∇²J. With several unknowns it is one block, and so it is if `parts` names a part of each."""
    above = atom("2") if len(unknowns) == 2 else None
    if len(page.assumptions.unknowns) == 1 and not parts:
        return (ts.scripted(NABLA, above=above) if above else NABLA) + atom(" ", "", 0) + page.objective_name
    below = ts.joined(atom(" ", "", 0), parts or map(page.notation.whole, unknowns))
    return ts.scripted(NABLA, below, above) + atom(" ") + page.notation.own("J").math()


def designs_in_words(page: Page) -> Paragraph:
    notation = page.notation
    return in_words(
        say("{} the matrix whose rows are {}", matrix.math(), ts.transposed(notation.closed(notation.row(row))))
        for row, matrix in notation.matrices.items()
    )
