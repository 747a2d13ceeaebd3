"""Read a regular file at once, in compiled code. Anything irregular gives None, and is then read record by record."""

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count, islice
from typing import Any

import numpy as np

from whyloss.tables.cells import MISSING, TEXT, CodedCells
from whyloss.tables.files import File

ARROW_FROM = 4_000_000  # bytes; a smaller file is read before Arrow has been imported
_BATCH = 8_000  # lines
_MISSING_AS_TYPED = frozenset(spelling for text in MISSING for spelling in (text, text.upper(), text.title(), "NaN"))

Parsed = np.ndarray | CodedCells


@dataclass(frozen=True)
class Body:
    """The rows of a file, below its header."""

    file: File
    offset: int  # in bytes
    delimiter: str
    decimal: str

    def columns(self, numeric: Sequence[bool]) -> list[Parsed] | None:
        """Numbers, with NaN for a missing one, where `numeric` says so; and text elsewhere."""
        large = self.file.size >= ARROW_FROM and find_spec("pyarrow") is not None
        for read in (self._by_arrow, self._by_numpy) if large else (self._by_numpy,):
            with suppress(ValueError):
                columns = read(numeric)
                return columns if _is_regular(columns) else None
        return None

    def _by_arrow(self, numeric: Sequence[bool]) -> list[Parsed]:
        import pyarrow
        from pyarrow import csv

        names = [str(at) for at in range(len(numeric))]
        text = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
        conversion = csv.ConvertOptions(
            column_types={name: pyarrow.float64() if own else text for name, own in zip(names, numeric, strict=True)},
            # Looking for these two would slow the reading of every number, so they are left to numpy.
            null_values=sorted(_MISSING_AS_TYPED - {"-", "."}),
            decimal_point=self.decimal,
        )
        parsing = csv.ParseOptions(delimiter=self.delimiter)
        with self.file.open() as stream:
            stream.seek(self.offset)
            table = csv.read_csv(stream, csv.ReadOptions(column_names=names), parsing, conversion)
        columns: list[Parsed] = []
        for column, own in zip(table.columns, numeric, strict=True):
            whole = column.combine_chunks()
            if own:
                columns.append(whole.to_numpy(zero_copy_only=False))
            else:
                columns.append(CodedCells(whole.indices.to_numpy(), np.array(whole.dictionary.to_pylist(), TEXT)))
        return columns

    def _by_numpy(self, numeric: Sequence[bool]) -> list[Parsed]:
        # Each new text gets the next number, so that the whole table is one array of numbers.
        codes = {at: defaultdict[str, int](count().__next__) for at, own in enumerate(numeric) if not own}
        quick = {at: known.__getitem__ for at, known in codes.items()}
        careful = dict.fromkeys(range(len(numeric)), self._number) | quick

        def parsed(lines: list[str], converters: Any) -> np.ndarray:
            return np.loadtxt(
                lines, delimiter=self.delimiter, comments=None, quotechar='"', ndmin=2, converters=converters
            )

        batches = []
        with self.file.open() as stream:
            stream.seek(self.offset)
            text = io.TextIOWrapper(stream, encoding="utf-8")
            while lines := list(islice(text, _BATCH)):
                if not any(map(str.strip, lines)):
                    continue
                try:
                    batches.append(parsed(lines, quick if self.decimal == "." else careful))
                except ValueError:  # a missing value, perhaps
                    batches.append(parsed(lines, careful))
        table = np.concatenate(batches)
        if table.shape[1] != len(numeric):
            raise ValueError("The rows are not as wide as the header.")
        return [
            CodedCells(column.astype(np.intp), np.array(list(codes[at]), TEXT)) if at in codes else column
            for at, column in enumerate(table.T)
        ]

    def _number(self, cell: str) -> float:
        return plain_number(cell, self.decimal)


def plain_number(cell: str, decimal: str) -> float:
    """NaN for a missing value. A ValueError for anything else that is not a number without separators."""
    if cell in _MISSING_AS_TYPED:
        return np.nan
    if "_" in cell or (decimal != "." and "." in cell):
        raise ValueError(cell)
    return float(cell.replace(decimal, "."))


def _is_regular(columns: list[Parsed]) -> bool:
    """False where a quote may be a stray one, or a row may be empty."""
    texts = [column.texts for column in columns if isinstance(column, CodedCells)]
    if any((np.strings.find(own, mark) >= 0).any() for own in texts for mark in '"\n\r'):
        return False
    empty = np.array(True)
    for column in columns:
        if isinstance(column, CodedCells):
            empty = empty & (np.strings.strip(column.texts) == "")[column.codes]
        else:
            empty = empty & np.isnan(column)
        if not empty.any():
            return True
    return False
