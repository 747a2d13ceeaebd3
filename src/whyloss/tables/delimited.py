"""CSV and TSV files. The standard library and numpy parse them."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import TextIO

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.tables.cells import TEXT, decimal_marks, is_number, tidy
from whyloss.tables.files import File
from whyloss.tables.layout import Record, evenness, has_row_names, header_position, short_header_position
from whyloss.tables.quotes import are_rows, is_malformed

_DELIMITERS = "\t;|, "  # in order of preference: a comma or a space may also be part of a number
_HEAD = 200  # records that are enough to find the header
_BATCH = 20_000
_TOTALS = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


class DelimitedFile:
    def __init__(self, file: File) -> None:
        self.file, self.path = file, file.path
        heads = {delimiter: self._with_row_names(self._head(delimiter), delimiter) for delimiter in _DELIMITERS}
        self.delimiter = max(heads, key=lambda delimiter: evenness(heads[delimiter], delimiter))
        if evenness(heads[self.delimiter], self.delimiter) == 0:
            self.delimiter = _DELIMITERS[0]
        head = heads[self.delimiter]
        # A stray quote would hide the header, or the rows that show where it is.
        list(islice(self._records(self.delimiter, strict=True), _HEAD))
        if not head:
            raise WhylossError(f"{self.path} is empty. It needs a row of column names, then the data.")
        start = header_position(head)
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
                        if is_malformed(lines, delimiter) or (not may_be_title and are_rows(lines, cells, delimiter)):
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
        if (at := short_header_position(head)) is None:
            return head
        line, header = head[at]
        with self._opened() as file:
            first_row = next(islice(file, head[at + 1][0] - 1, None), "")
        # A stray quote can also shorten a header, by joining two names.
        if '"' in "".join(header) or not has_row_names([cells for _, cells in head[at + 1 :]], first_row, delimiter):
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
