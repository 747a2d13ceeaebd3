"""A document as lines of Unicode text, each with the part that it plays."""

import textwrap
from collections.abc import Iterator
from typing import Literal

from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Code,
    Document,
    Equations,
    Figure,
    Inline,
    Paragraph,
    StepNumber,
    Table,
    punctuated,
)
from whyloss.codegen.documents.typesetting.escaping import printable
from whyloss.codegen.documents.typesetting.typeset import Math, break_lines

Role = Literal["title", "heading", "text", "formula", "result", "note"]
Line = tuple[str, Role]
_INDENT, _NO_BREAK = " " * 4, "\ue000"
_LONGEST_UNBROKEN = 30  # columns of a formula within a sentence


def lines(document: Document, columns: int, headings: bool = True) -> Iterator[Line]:
    parts = [list(_wrapped(document.title, columns, "title"))] if headings else []
    for section in document.sections:
        heading = _wrapped(section.title if headings else "", columns, "heading")
        parts.append([*heading, *(line for block in section.blocks for line in _block(block, columns))])
    parts.append(list(_wrapped(document.checks, columns, "note")))
    for number, part in enumerate(filter(None, parts)):
        if number:
            yield "", "text"
        yield from part


def _inline(part: Inline) -> str:
    if isinstance(part, Math):
        if len(part.text) < _LONGEST_UNBROKEN:
            return part.text.replace(" ", _NO_BREAK)
        return "".join(
            piece.source.replace(" ", _NO_BREAK) if piece.depth is None else piece.source for piece in part.text_pieces
        ).strip(" " + _NO_BREAK)
    if isinstance(part, StepNumber):
        return f"({part.number})"
    return printable(part.text if isinstance(part, Code) else part)


def _wrapped(paragraph: Paragraph | str, columns: int, role: Role = "text") -> Iterator[Line]:
    text = "".join(map(_inline, [paragraph] if isinstance(paragraph, str) else paragraph.parts))
    for line in textwrap.wrap(text, columns, break_on_hyphens=False):
        yield line.replace(_NO_BREAK, " "), role


def _block(block: Block, columns: int) -> Iterator[Line]:
    if isinstance(block, Equations):
        left = Math()
        for row in block.rows:
            yield from _wrapped(row.lead, columns)
            left, number = row.left or left, f"  ({row.number})" if row.number else ""
            room = columns - len(_INDENT) - len(number)
            broken = break_lines((left + punctuated(row)).text_pieces, room, len(_INDENT))
            for at, (source, width) in enumerate(broken):
                padding = " " * int(room - width) + number if number and at + 1 == len(broken) else ""
                yield _INDENT * (2 if at else 1) + source + padding, "result" if row.boxed else "formula"
    elif isinstance(block, Table):
        rows = [[printable(str(cell)) for cell in row] for row in (block.header, *block.rows)]
        sizes = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        for cells in rows:
            yield (_INDENT + "  ".join(map(str.ljust, cells, sizes))).rstrip(), "text"
    elif not isinstance(block, Figure):
        yield from _wrapped(block, columns)
