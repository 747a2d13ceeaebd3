"""A document before it has a format: sections of paragraphs, equations and tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from whyloss.codegen.documents.typesetting.typeset import EQUALS, Math, atom


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class StepNumber:
    number: int


Inline = str | Math | Code | StepNumber


@dataclass(frozen=True)
class Paragraph:
    parts: tuple[Inline, ...] = ()

    def __add__(self, other: Paragraph) -> Paragraph:
        """The two as sentences of one paragraph."""
        return Paragraph((*self.parts, " ", *other.parts)) if self and other else self or other

    def __bool__(self) -> bool:
        return bool(self.parts)


def say(template: str, *fills: Inline | Paragraph) -> Paragraph:
    """Our own words, with a fill for each {}. Users' text goes in the fills."""
    parts: list[Inline] = []
    for words, fill in zip_longest(template.split("{}"), fills, fillvalue=""):
        parts += [words, *(fill.parts if isinstance(fill, Paragraph) else [fill])]
    return Paragraph(tuple(filter(None, parts)))


def in_words(items: Iterable[Inline | Paragraph], last: str = " and ") -> Paragraph:
    """a, b and c."""
    listed = list(items)
    if len(listed) < 2:
        return say("{}", *listed)
    return say(", ".join("{}" for _ in listed[:-1]) + last + "{}", *listed)


@dataclass(frozen=True)
class Row:
    """`right` starts with its relation. An empty `left` continues the row before."""

    left: Math
    right: Math
    lead: Paragraph = Paragraph()  # said before it
    number: int | None = None
    boxed: bool = False
    end: str = ""


def equation(left: Math, right: Math) -> Row:
    return Row(left, EQUALS + right)


@dataclass(frozen=True)
class Equations:
    rows: tuple[Row, ...]
    abreast: int = 1  # how many rows may share a line, if there is room
    label: str | None = None  # a fragment numbers the first row, and labels it with this after its prefix


def display(rows: Iterable[Row], end: str = ".", abreast: int | None = None) -> Equations:
    """Equations as a list within a sentence. By default they may all share one line."""
    *first, last = rows
    listed = (*(replace(row, end=",") for row in first), replace(last, end=end))
    return Equations(listed, abreast or len(listed))


def punctuated(row: Row) -> Math:
    """The right side with its full stop or comma, which goes inside a list of cases and outside a box."""
    if not row.end:
        return row.right
    *pieces, last = row.right.tex_pieces
    inside = replace(last, source=last.source.replace(r" \end{cases}", row.end + r" \end{cases}"))
    whole = row.right + atom(row.end)
    return replace(
        whole,
        tex_pieces=row.right.tex_pieces if row.boxed else (*pieces, inside) if inside != last else whole.tex_pieces,
    )


@dataclass(frozen=True)
class Table:
    """Cells are plain text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Figure:
    file: str
    caption: str


Block = str | Paragraph | Equations | Table | Figure


@dataclass(frozen=True)
class Section:
    """A plain string among the blocks is a paragraph of plain text."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    label: str  # the prefix of its LaTeX labels
    sections: tuple[Section, ...]  # the result has no title
    checks: Paragraph  # empty if they were not asked for
