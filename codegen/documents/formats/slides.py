"""A document cut into frames. Heights are estimates, so the template shrinks any frame that is still too tall."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from whyloss.codegen.documents.formats.line_breaks import laid_out
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Code,
    Document,
    Equations,
    Figure,
    Paragraph,
    Section,
    Table,
)
from whyloss.codegen.documents.typesetting.typeset import Math

# All in em.
_FRAME_HEIGHT = 21.5
_TEXT_LINE, _FLAT_LINE, _TALL_LINE, _AROUND_DISPLAY = 1.25, 1.55, 3.1, 1.4
_CHARACTER = 0.47
_TABLE_ROWS = 12


@dataclass(frozen=True)
class Frame:
    title: str
    blocks: tuple[Block, ...]


def frames(document: Document, width: float) -> list[Frame]:
    checks = [Section("How this was checked", [document.checks])] if document.checks else []
    found = []
    for section in (*document.sections, *checks):
        title = section.title or "Result"
        for number, blocks in enumerate(_packed(_passages(section.blocks, width), width)):
            found.append(Frame(f"{title} (continued)" if number else title, tuple(blocks)))
    return found


def _passages(blocks: Iterable[Block], width: float) -> list[list[Block]]:
    """Runs of blocks between which a frame may end. A sentence stays whole, with its equations, if it fits."""
    passages: list[list[Block]] = []
    for piece in (piece for block in blocks for piece in _pieces(block)):
        alone = len(passages) == 1 and len(passages[0]) == 1  # an opening sentence is too little for a frame
        if not passages or (_ends_sentence(passages[-1][-1]) and not _is_gloss(piece) and not alone):
            passages.append([])
        passages[-1].append(piece)
    return [part for passage in passages for part in _within_a_frame(passage, width)]


def _pieces(block: Block) -> Iterator[Block]:
    """A paragraph's sentences, a chain's steps each after its sentence, or a table's pages."""
    if isinstance(block, Paragraph):
        parts = block.parts
        stops = [at for at, part in enumerate(parts) if at and part == " " and _is_full_stop(parts[at - 1])]
        yield from (Paragraph(parts[start + 1 : stop]) for start, stop in pairwise([-1, *stops, len(parts)]))
    elif isinstance(block, Equations) and any(row.lead for row in block.rows):
        left = Math()
        for row in block.rows:
            left = row.left or left
            yield from _pieces(row.lead) if row.lead else ()
            yield Equations((replace(row, left=left, lead=Paragraph()),))
    elif isinstance(block, Table):
        for start in range(0, max(len(block.rows), 1), _TABLE_ROWS):
            yield replace(block, rows=block.rows[start : start + _TABLE_ROWS])
    else:
        yield block


def _is_full_stop(part: object) -> bool:
    return isinstance(part, str) and part.endswith(".")


def _ends_sentence(block: Block) -> bool:
    if isinstance(block, Paragraph):
        return _is_full_stop(block.parts[-1])
    return not isinstance(block, Equations) or block.rows[-1].end == "."


def _is_gloss(block: Block) -> bool:
    """Whether it explains the notation of the formula before it."""
    return isinstance(block, Paragraph) and block.parts[0] == "Here "


def _within_a_frame(passage: list[Block], width: float) -> list[list[Block]]:
    """The passage; or, if it is too tall, its parts, cut between the rows of its equations."""
    if _height(passage, width) <= _FRAME_HEIGHT:
        return [passage]
    parts: list[list[Block]] = [[]]
    for block in passage:
        if not isinstance(block, Equations):
            parts[-1].append(block)
            continue
        for number, row in enumerate(block.rows):
            last = parts[-1]
            longer = [*last, Equations((row,))]
            if number and isinstance(last[-1], Equations):
                longer = [*last[:-1], Equations((*last[-1].rows, row))]
            if not number or _height(longer, width) <= _FRAME_HEIGHT:
                parts[-1] = longer
            else:
                parts.append([Equations((row,))])
        parts.append([])
    return [part for part in parts if part]


def _packed(passages: list[list[Block]], width: float) -> list[list[Block]]:
    pages: list[list[Block]] = []
    for passage in passages:
        if pages and _height([*pages[-1], *passage], width) <= _FRAME_HEIGHT:
            pages[-1] += passage
        else:
            pages.append([*passage])
    return pages


def _height(blocks: list[Block], width: float) -> float:
    height = text = 0.0  # text is the length of the sentences since the last display
    for block in blocks:
        if isinstance(block, (Paragraph, str)):
            text += _length(block)
            continue
        height += _TEXT_LINE * math.ceil(text / width) + _display_height(block, width)
        text = 0.0
    return height + _TEXT_LINE * math.ceil(text / width)


def _length(text: Paragraph | str) -> float:
    length = 0.0
    for part in text.parts if isinstance(text, Paragraph) else [text]:
        if isinstance(part, Math):
            length += part.width
        elif isinstance(part, (str, Code)):
            length += _CHARACTER * len(part if isinstance(part, str) else part.text)
    return length


def _display_height(block: Equations | Table | Figure, width: float) -> float:
    if isinstance(block, Figure):
        return _FRAME_HEIGHT
    if isinstance(block, Table):
        return _AROUND_DISPLAY + _FLAT_LINE * (len(block.rows) + 1)
    displays = laid_out(block, width)
    lines = (text for display in displays for line in display.lines for text in line.source.split(r"\\"))
    tall = re.compile(r"\\(frac|binom|sum_\{[^}]*=|prod|mathop)")
    return _AROUND_DISPLAY * len(displays) + sum(_TALL_LINE if tall.search(text) else _FLAT_LINE for text in lines)
