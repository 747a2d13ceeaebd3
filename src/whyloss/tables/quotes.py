"""Tell a quoted cell of several lines from a stray quote that has taken in other rows."""

import csv
import re

from whyloss.tables.cells import MISSING, is_number, tidy


def is_malformed(lines: list[str], delimiter: str) -> bool:
    """Whether a quote stays open, or closes in the middle of a cell."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return False


def are_rows(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether a record's lines are rows in their own right, which two stray quotes have joined into `cells`."""
    numeric = [at for at, cell in enumerate(cells) if is_number(tidy(cell))]

    def is_row(line: str) -> bool:
        plain = re.sub(r'"[^"]*"', lambda cell: cell[0].replace(delimiter, ""), line).replace('"', "")
        row = plain.split(delimiter)
        return len(row) >= len(cells) and all(_is_number_or_missing(row[at]) for at in numeric)

    return sum(map(is_row, filter(str.strip, lines))) > 1


def _is_number_or_missing(cell: str) -> bool:
    return is_number(text := tidy(cell)) or text.casefold() in MISSING
