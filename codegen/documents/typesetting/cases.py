"""A list of cases, behind a brace."""

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.typeset import Math, atom, joined

_NARROWEST_VALUE, _MOST_LINES = 8, 10


def cases_on_the_line(values: list[Math], tests: list[Math]) -> Math:
    """For a terminal, which cannot stack them."""
    rows = (value.deeper() + ts.gap("", "  ", 0, 1) + test.deeper() for value, test in zip(values, tests, strict=True))
    return atom("{ ") + joined(atom(";") + ts.gap("", "  ", 0, -1), rows).deeper() + atom(" }")


def stacked_cases(values: list[Math], tests: list[Math], room: float) -> Math | None:
    """One under another, if they fit in `room` em."""
    beside = max(test.width for test in tests) + 2.2
    if room - beside <= _NARROWEST_VALUE:
        return None
    broken = [ts.break_lines(value.tex_pieces, room - beside, 1.2) for value in values]
    width = beside + max(width for lines in broken for _, width in lines)
    if width > room or sum(map(len, broken)) > _MOST_LINES:
        return None
    rows = []
    for lines, value, test in zip(broken, values, tests, strict=True):
        style = r"\displaystyle " if value.height >= ts.STACKED else ""
        rows.append(r" \\ \quad {}".join(style + line for line, _ in lines) + f" & {test.tex}")
    between = r" \\[2ex] " if max(value.height for value in values) >= ts.STACKED else r" \\ "
    return atom(rf"\begin{{cases}} {between.join(rows)} \end{{cases}}", "", width, ts.TOWERING)
