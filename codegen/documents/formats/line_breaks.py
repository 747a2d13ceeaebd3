"""Equations broken into lines that fit, for LaTeX and for Markdown's LaTeX."""

from dataclasses import dataclass, field, replace

from whyloss.codegen.documents.typesetting.blocks import Equations, Paragraph, Row, punctuated
from whyloss.codegen.documents.typesetting.typeset import Math, break_lines

_NUMBER, _INDENT, _BETWEEN, _BOX = 3.0, 2.3, 2.2, 1.4  # em
_WIDEST_LEFT = 10.0
_TALLEST_BOX = 8  # lines; a taller formula may break across pages, so it gets no box


@dataclass(frozen=True)
class Line:
    source: str  # with & at each alignment point
    lead: Paragraph = field(default_factory=Paragraph)
    number: int | None = None
    left: str = ""  # of the equation that this line continues, if it has none of its own
    attached: bool = False  # no page may break before it
    label: str | None = None


@dataclass(frozen=True)
class Display:
    lines: tuple[Line, ...]
    aligned: bool = True

    @property
    def numbered(self) -> bool:
        return any(line.number or line.label for line in self.lines)


def _alone(source: str) -> Display:
    return Display((Line(source),), aligned=False)


def _whole(row: Row) -> str:
    source = (row.left + punctuated(row)).tex
    return rf"\boxed{{{source}}}\,{row.end}" if row.boxed else source


def _width(row: Row) -> float:
    return row.left.width + punctuated(row).width + (_BOX if row.boxed else 0)


def laid_out(equations: Equations, width: float, labelled: bool = False) -> list[Display]:
    """If `labelled`, equations that have a label get a number to go with it."""
    if labelled and equations.label:
        first, *rest = laid_out(equations, width - _NUMBER)
        return [replace(first, lines=(*first.lines[:-1], replace(first.lines[-1], label=equations.label))), *rest]
    rows = equations.rows
    if not any(row.number or row.lead for row in rows):
        if len(rows) <= equations.abreast and sum(_width(row) + _BETWEEN for row in rows) - _BETWEEN <= width:
            return [_alone(r" \qquad ".join(map(_whole, rows)))]
        if rows[0].boxed:
            rest = laid_out(replace(equations, rows=rows[1:]), width) if rows[1:] else []
            return [_boxed(rows[0], width), *rest]
        columns = [rows[0::2], rows[1::2]]
        needed = sum(
            max(row.left.width for row in side) + max(punctuated(row).width for row in side) for side in columns if side
        )
        if equations.abreast > 1 and len(rows) > 2 and needed + _BETWEEN <= width:
            cells = [f"{row.left.tex} &{punctuated(row).tex}" for row in rows]
            return [Display(tuple(Line(" & ".join(cells[at : at + 2])) for at in range(0, len(cells), 2)))]
    return [Display(_stacked(rows, width - _NUMBER if any(row.number for row in rows) else width))]


def _boxed(row: Row, width: float) -> Display:
    if _width(row) <= width:
        return _alone(_whole(row))
    lines = _stacked((row,), width - _BOX)
    if len(lines) > _TALLEST_BOX:
        return Display(_stacked((replace(row, boxed=False),), width))
    inner = " \\\\\n    ".join(line.source for line in lines)
    return _alone(rf"\boxed{{\begin{{aligned}} {inner} \end{{aligned}}}}\,{row.end}")


def _stacked(rows: tuple[Row, ...], width: float) -> tuple[Line, ...]:
    """One under another, aligned at their relations. If that leaves too little room, aligned at the left."""
    margin = max(row.left.width for row in rows)
    broken = [break_lines(punctuated(row).tex_pieces, width - margin, _INDENT) for row in rows]
    cramped = margin > _WIDEST_LEFT and any(len(lines) > 1 for lines in broken)
    if cramped or (margin and any(used > width - margin for lines in broken for _, used in lines)):
        return _stacked(tuple(replace(row, left=Math(), right=row.left + row.right) for row in rows), width)
    lines, left = [], ""
    for row, pieces in zip(rows, broken, strict=True):
        left = row.left.tex or left
        for at, (source, _) in enumerate(pieces):
            number = row.number if at + 1 == len(pieces) else None
            if at:
                indent = "" if source.startswith("=") else r"\qquad {}"
                lines.append(Line(f"&{indent}{source}", number=number, attached=len(pieces) <= _TALLEST_BOX))
            else:
                lines.append(Line(f"{row.left.tex} &{source}".strip(), row.lead, number, "" if row.left else left))
    return tuple(lines)
