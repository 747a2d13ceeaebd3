"""CSV and TSV files. The standard library reads their first records, and all of an irregular one."""

import codecs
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
from whyloss.tables.cells import TEXT, CodedCells, decimal_marks, is_number, tidy
from whyloss.tables.files import File
from whyloss.tables.layout import Record, evenness, has_row_names, header_position, short_header_position
from whyloss.tables.quotes import are_rows, is_malformed
from whyloss.tables.regular import Body, Parsed, plain_number

_DELIMITERS = "\t;|, "  # in order of preference: a comma or a space may also be part of a number
_HEAD = 200  # records that are enough to find the header
_BATCH = 20_000
_TOTALS = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


class DelimitedFile:
    """`decimal` is the decimal mark, if the user has stated it."""

    def __init__(self, file: File, decimal: str | None = None) -> None:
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
        evident = len(self.marks) == 1 and self.delimiter not in self.marks
        self.decimal = decimal or (min(self.marks) if evident else None)
        self._first_rows = [cells for _, cells in head[start + 1 :]]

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

    def column(self, at: int) -> Parsed:
        return self.cells[:, at] if self._regular is None else self._regular[at]

    def labels(self, at: int) -> Parsed:
        """A column that holds categories. Beside text, 007 stays as it was typed; among numbers alone it is 7."""
        if self._regular is None or isinstance(self._regular[at], CodedCells):
            return self.column(at)
        if all(isinstance(column, np.ndarray) and not np.isnan(column).any() for column in self._regular):
            return self.column(at)
        numeric = [other != at and isinstance(column, np.ndarray) for other, column in enumerate(self._regular)]
        again = self._read_regular(numeric)
        return self.cells[:, at] if again is None else again[at]

    @cached_property
    def _regular(self) -> list[Parsed] | None:
        """The columns of a regular file. This is many times faster than `cells`."""
        if next(self._body(), None) is None:
            raise WhylossError(f"{self.path} has column names but no rows. Add the data.")
        mark = self.decimal or self.usual_decimal
        if mark is None or any(len(cells) != len(self.names) for cells in self._first_rows):
            return None
        numeric = [_are_numbers([cells[at] for cells in self._first_rows], mark) for at in range(len(self.names))]
        # Spaces between cells may come in runs, and a row of one cell may be a comment.
        if not all(numeric) and (self.delimiter == " " or len(numeric) == 1):
            return None
        columns = self._read_regular(numeric)
        last = [column.texts[column.codes[-1]] for column in columns or () if isinstance(column, CodedCells)]
        return None if any(_TOTALS.fullmatch(cell.strip()) for cell in last) else columns

    def _read_regular(self, numeric: list[bool]) -> list[Parsed] | None:
        with self._opened() as file:
            offset = len("".join(islice(file, self.header_line)).encode())
        if self.file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            offset += len(codecs.BOM_UTF8)
        return Body(self.file, offset, self.delimiter, self.decimal or ".").columns(numeric)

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


def _are_numbers(cells: list[str], decimal: str) -> bool:
    try:
        for cell in cells:
            plain_number(cell, decimal)
    except ValueError:
        return False
    return True


def _is_comment(cells: list[str], after: int) -> bool:
    return after > 0 and len(cells) == 1 and cells[0].startswith("# ")
