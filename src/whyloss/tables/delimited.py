"""CSV and TSV files. The standard library and numpy parse them; this finds where the table is."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from ..derive.errors import WhylossError, quoted
from .cells import TEXT, decimal_marks, is_number, tidy

_DELIMITERS = "\t;|, "  # in order of preference: a comma or a space may also be part of a number
_HEAD = 200  # records that are enough to find the header
_BATCH = 20_000
_TOTALS = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)

Record = tuple[int, list[str]]  # the line on which it ends, and its cells


class DelimitedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        heads = {delimiter: self._head(delimiter) for delimiter in _DELIMITERS}
        self.delimiter = max(heads, key=lambda delimiter: _evenness(heads[delimiter], delimiter))
        if _evenness(heads[self.delimiter], self.delimiter) == 0:
            self.delimiter = _DELIMITERS[0]
        head = heads[self.delimiter]
        if not head:
            raise WhylossError(f"{path} is empty. It needs a row of column names, then the data.")
        start = _header_position(head)
        self.header_line, header = head[start]
        self.names = [tidy(cell) for cell in header]
        if all(is_number(name) for name in self.names if name):
            raise WhylossError(
                f"{path}, line {self.header_line}: this row holds numbers where the column names should be. "
                "Put one name above each column."
            )
        self.marks = decimal_marks([tidy(cell) for _, cells in head[start + 1 :] for cell in cells])

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                yield file
        except UnicodeError:
            raise WhylossError(f"{self.path} is not UTF-8 text. Save it as CSV UTF-8.") from None
        except OSError as error:
            raise WhylossError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from None

    def _records(self, delimiter: str, after: int = 0, strict: bool = False) -> Iterator[Record]:
        with self._opened() as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=False)
            try:
                for cells in reader:
                    if (
                        reader.line_num > after
                        and "".join(cells).strip(" \t\xa0\x1a")
                        and not _is_comment(cells, after)
                    ):
                        yield reader.line_num, cells
            except csv.Error as error:
                if strict:
                    raise WhylossError(f"{self.path}, line {reader.line_num}: {error}. Check the quotes.") from None

    def _head(self, delimiter: str) -> list[Record]:
        head = list(islice(self._records(delimiter), _HEAD))
        if any("\0" in cell for _, cells in head[:2] for cell in cells):
            raise WhylossError(f"{self.path} is not UTF-8 text. Save it as CSV UTF-8.")
        return head

    def _body(self) -> Iterator[Record]:
        return self._records(self.delimiter, self.header_line, strict=True)

    @property
    def usual_decimal(self) -> str | None:
        """Where semicolons separate the cells, 1.234 often means 1234."""
        if self.marks:
            return "." if self.marks == {"."} else None
        return None if self.delimiter == ";" else "."

    def place(self, row: int) -> str:
        return f"row {row + 1} (line {next(islice(self._body(), row, None))[0]} of {self.path.name})"

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The whole table, if every cell is a plain number. This is several times faster than `cells`."""
        if next(self._body(), None) is None:
            raise WhylossError(f"{self.path} has column names but no rows. Add the data.")
        with self._opened() as file:
            try:
                table = np.loadtxt(
                    file, delimiter=self.delimiter, skiprows=self.header_line, comments=None, quotechar='"', ndmin=2
                )
            except ValueError:
                return None
        return table if table.shape[1] == len(self.names) else None

    @cached_property
    def cells(self) -> np.ndarray:
        body, batches = self._body(), []
        while batch := list(islice(body, _BATCH)):
            batches.append(np.array([self._fitted(record) for record in batch], TEXT))
            line, last = batch[-1]
        if not batches:
            raise WhylossError(f"{self.path} has column names but no rows. Add the data.")
        table = np.concatenate(batches)
        at, label = next((at, cell) for at, cell in enumerate(last) if cell.strip())
        if _TOTALS.fullmatch(label.strip()) and (table[:, at] == label).sum() == 1:
            raise WhylossError(f"{self.path}, line {line}: the row {quoted(label)} sums up the others. Remove it.")
        return table

    def _fitted(self, record: Record) -> list[str]:
        (line, cells), width = record, len(self.names)
        if len(cells) == width:
            return cells
        if any(cell.strip() for cell in cells[width:]) or any(self.names[len(cells) :]):
            raise WhylossError(
                f"{self.path}, line {line}: {quoted(self.delimiter.join(cells), 40)} has {len(cells)} "
                f"cell{'s' * (len(cells) > 1)}, but the header on line {self.header_line} has {width}. "
                "Give every row one cell for each column, and remove any notes."
            )
        return (cells + [""] * width)[:width]


def _is_comment(cells: list[str], after: int) -> bool:
    return after > 0 and len(cells) == 1 and cells[0].startswith("# ")


def _width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell.strip())


def _evenness(head: list[Record], delimiter: str) -> float:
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


def _header_position(head: list[Record]) -> int:
    """The first record that is as wide as the table, and is more than a title padded with empty cells."""
    width = Counter(_width(cells) for _, cells in head).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    wide = [at for at, (_, cells) in enumerate(head) if _width(cells) >= width]
    first_data = next((at for at in wide if _has_numbers(head[at][1])), len(head))
    above = [at for at in wide if at < first_data]
    if not above:
        return wide[0]
    # A title may have commas of its own, but a blank line or a fuller row then follows it.
    apart = [at for at in above[:-1] if head[at + 1][0] > head[at][0] + 1 and first_data < len(head)]
    return max((at for at in above if at > max(apart, default=-1)), key=filled.__getitem__)


def _has_numbers(cells: list[str]) -> bool:
    return any(is_number(tidy(cell)) for cell in cells)
