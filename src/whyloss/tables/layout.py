"""Where the table is in the first records of a file: its delimiter, its header, and any row names."""

import re
from collections import Counter

from whyloss.tables.cells import is_number, tidy

Record = tuple[int, list[str]]  # the line on which it ends, and its cells


def evenness(head: list[Record], delimiter: str) -> float:
    """How well a delimiter cuts the records into rows of one width, under a header of that width."""
    widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    rows = [cells for _, cells in head if len(cells) == width]
    if count <= len(head) / 3 or (delimiter == " " and (count < len(head) or any("," in cell for cell in rows[0]))):
        return 0
    named = not all(is_number(tidy(cell)) for cell in rows[0])
    if count < len(head) and not named and len(head[0][1]) == 1 and delimiter == ",":
        return 0  # one column, with decimal commas
    return count / len(head) + named


def header_position(head: list[Record]) -> int:
    """The first record that is as wide as the table, and is more than a title padded with empty cells."""
    width = Counter(_width(cells) for _, cells in head).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    wide = [at for at, (_, cells) in enumerate(head) if _width(cells) >= width]
    first_data = next((at for at in wide if _has_numbers(head[at][1])), len(head))
    above = [at for at in wide if at < first_data]
    if not above:
        # A first row that is like the second is no header. The true one is then too short, and the rows are refused.
        short = short_header_position(head)
        return short if short is not None and _is_like(head[wide[0] :][:2]) else wide[0]
    # A title may have commas of its own, but a blank line or a fuller row then follows it.
    apart = [at for at in above[:-1] if head[at + 1][0] > head[at][0] + 1 and first_data < len(head)]
    return max((at for at in above if at > max(apart, default=-1)), key=filled.__getitem__)


def short_header_position(head: list[Record]) -> int | None:
    """The record just above the data, if it has one cell fewer than the rows."""
    if len(head) < 2:
        return None
    width = Counter(len(cells) for _, cells in head[1:]).most_common(1)[0][0]
    if all(len(cells) != width - 1 for _, cells in head):
        return None
    first = next((at for at, (_, cells) in enumerate(head) if len(cells) == width and _has_numbers(cells)), 0)
    above = [len(cells) for _, cells in head[:first]]
    # Under a header of the full width, a short record is a faulty row.
    return first - 1 if above[-1:] == [width - 1] and width not in above else None


def has_row_names(rows: list[list[str]], first_row: str, delimiter: str) -> bool:
    """Whether the rows' one cell too many is their first. `first_row` is as it was written, with its quotes."""
    names = [cells[0].strip() for cells in rows]
    if len(set(names)) < len(names):
        return False
    if 2 * sum(bool(cells[-1].strip()) for cells in rows) <= len(rows):
        # These may be trailing delimiters. But only R puts quotes round its first number and not round the others.
        return bool(re.match(r'"\d+"', first_row)) and _has_numbers(first_row.split(delimiter))
    if first_row.startswith('"') and not all(is_number(name) and not name.isdecimal() for name in names):
        return True
    # One row shows no pattern, and a comma or a space may instead be cutting a number in two.
    if len(rows) == 1 or (delimiter in ", " and len(rows[0]) == 2):
        return False
    if not _has_numbers(names):
        return True
    if delimiter == ",":
        return any(names == [str(start + at) for at in range(len(names))] for start in (0, 1))
    return all(map(str.isdecimal, names))


def _is_like(records: list[Record]) -> bool:
    """Whether the records have their numbers in the same places."""
    return len({tuple(is_number(tidy(cell)) for cell in cells) for _, cells in records}) == 1


def _width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell.strip())


def _has_numbers(cells: list[str]) -> bool:
    return any(is_number(tidy(cell)) for cell in cells)
