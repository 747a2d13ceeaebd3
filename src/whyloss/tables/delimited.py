"""CSV and TSV files. The standard library and numpy parse them; this finds where the table is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import TextIO

import numpy as np

from ..derive.errors import WhylossError, quoted
from .cells import MISSING, TEXT, decimal_marks, is_number, tidy
from .files import File

_DELIMITERS = "\t;|, "  # in order of preference: a comma or a space may also be part of a number
_HEAD = 200  # records that are enough to find the header
_BATCH = 20_000
_TOTALS = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)

Record = tuple[int, list[str]]  # the line on which it ends, and its cells


class DelimitedFile:
    def __init__(self, file: File) -> None:
        self.file, self.path = file, file.path
        heads = {delimiter: self._with_row_names(self._head(delimiter), delimiter) for delimiter in _DELIMITERS}
        self.delimiter = max(heads, key=lambda delimiter: _evenness(heads[delimiter], delimiter))
        if _evenness(heads[self.delimiter], self.delimiter) == 0:
            self.delimiter = _DELIMITERS[0]
        head = heads[self.delimiter]
        # A stray quote would hide the header, or the rows that show where it is.
        list(islice(self._records(self.delimiter, strict=True), _HEAD))
        if not head:
            raise WhylossError(f"{self.path} is empty. It needs a row of column names, then the data.")
        start = _header_position(head)
        if (short := _short_header_position(head)) is not None and _is_like(head[start:][:2]):
            start = short  # so that the first row is not taken for the names, and is refused for its width
        self.header_line, header = head[start]
        self.names = [tidy(cell) for cell in header]
        if all(is_number(name) for name in self.names if name):
            raise WhylossError(
                f"{self.path}, line {self.header_line}: this row holds numbers where the column names should be. "
                "Put one name above each column."
            )
        self.marks = decimal_marks([tidy(cell) for _, cells in head[start + 1 :] for cell in cells])

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with io.TextIOWrapper(self.file.open(), encoding="utf-8-sig", newline="") as file:
                yield file
        except UnicodeError:
            raise WhylossError(f"{self.path} is not UTF-8 text. Save it as CSV UTF-8.") from None
        except OSError as error:
            raise WhylossError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from None

    def _records(self, delimiter: str, after: int = 0, strict: bool = False) -> Iterator[Record]:
        """The records below the line `after`. With `strict`, a quote that takes in other rows is an error."""
        with self._opened() as file, self._opened() as again:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            done = reread = 0
            try:
                for cells in reader:
                    line = reader.line_num
                    if strict and line > done + 1:
                        lines, reread = list(islice(again, done - reread, line - reread)), line
                        may_be_title = len(cells) == 1 and not 0 < after < line
                        if _is_malformed(lines, delimiter) or (not may_be_title and _are_rows(lines, cells, delimiter)):
                            raise self._stray_quote(done + 1)
                    if line > after and "".join(cells).replace("\x1a", "").strip() and not _is_comment(cells, after):
                        yield line, cells
                    done = line
            except csv.Error:  # a cell has outgrown the reader's limit
                if strict:
                    raise self._stray_quote(done + 1) from None

    def _stray_quote(self, line: int) -> WhylossError:
        return WhylossError(
            f'{self.path}, line {line}: a cell opens a quote (") and does not close it, so it takes in what follows. '
            "Close the quote or remove it."
        )

    def _head(self, delimiter: str) -> list[Record]:
        head = list(islice(self._records(delimiter), _HEAD))
        if any("\0" in cell for _, cells in head[:2] for cell in cells):
            raise WhylossError(f"{self.path} is not UTF-8 text. Save it as CSV UTF-8.")
        return head

    def _with_row_names(self, head: list[Record], delimiter: str) -> list[Record]:
        """R's write.table starts each row with its name, and puts nothing above those. This adds the empty cell."""
        if (at := _short_header_position(head)) is None:
            return head
        line, header = head[at]
        with self._opened() as file:
            first_row = next(islice(file, head[at + 1][0] - 1, None), "")
        # A stray quote can also shorten a header, by joining two names.
        if '"' in "".join(header) or not _has_row_names([cells for _, cells in head[at + 1 :]], first_row, delimiter):
            return head
        return [*head[:at], (line, ["", *header]), *head[at + 1 :]]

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


def _is_malformed(lines: list[str], delimiter: str) -> bool:
    """Whether a quote stays open, or closes in the middle of a cell."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return False


def _are_rows(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether a record's lines are rows in their own right, which two stray quotes have joined into `cells`."""
    numeric = [at for at, cell in enumerate(cells) if is_number(tidy(cell))]

    def is_row(line: str) -> bool:
        plain = re.sub(r'"[^"]*"', lambda cell: cell[0].replace(delimiter, ""), line).replace('"', "")
        row = plain.split(delimiter)
        return len(row) >= len(cells) and all(_is_number_or_missing(row[at]) for at in numeric)

    return sum(map(is_row, filter(str.strip, lines))) > 1


def _is_number_or_missing(cell: str) -> bool:
    return is_number(text := tidy(cell)) or text.casefold() in MISSING


def _short_header_position(head: list[Record]) -> int | None:
    """The record just above the data, if it has one cell fewer than the rows."""
    if len(head) < 2:
        return None
    width = Counter(len(cells) for _, cells in head[1:]).most_common(1)[0][0]
    if all(len(cells) != width - 1 for _, cells in head):
        return None
    first = next((at for at, (_, cells) in enumerate(head) if len(cells) == width and _has_numbers(cells)), 0)
    return first - 1 if first and len(head[first - 1][1]) == width - 1 else None


def _has_row_names(rows: list[list[str]], first_row: str, delimiter: str) -> bool:
    """Whether the rows' one cell too many is their first. `first_row` is as it was written, with its quotes."""
    names = [cells[0].strip() for cells in rows]
    if len(set(names)) < len(names):
        return False
    if 2 * sum(bool(cells[-1].strip()) for cells in rows) <= len(rows):
        # These may be trailing delimiters. But only R puts quotes round its first number and not round the others.
        return bool(re.match(r'"\d+"', first_row)) and _has_numbers(first_row.split(delimiter))
    if first_row.startswith('"') and not all(is_number(name) and not name.isdecimal() for name in names):
        return True
    # A comma or a space may instead be cutting a number in two.
    if delimiter in ", " and len(rows[0]) == 2:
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
