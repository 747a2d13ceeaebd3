"""What a column of text means: numbers, true and false, or labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from whyloss.derive.base.errors import WhylossError, quoted

TEXT = np.dtypes.StringDType()
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n", ".", "-", "–", "—", "?"}
_TRUTHS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"))
# A number with a unit or a currency, a date or a time. Dummy-coding any of them would be a misreading.
_NEARLY_A_NUMBER = re.compile(r"[-+(<>~'=\"]*[$€£¥]? ?[-+]?[.,]?\d[\d.,' /:TZ+-]*(%|[$€£¥]| [^\W\d]{1,3}|°\w?)?[)\"]?")
# 1.234 is 1234 in much of the world.
_GROUPED_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_PLAIN_NUMBER, _DIGITS = re.compile(r"[-+]?\d*\.?\d+"), re.compile(r"(\d+)")


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}((\{group}\d\d)*\{group}\d{{3}}|[ '’]\d{{3}})+)"
    return re.compile(rf"[-+]?(({whole}(\{decimal}\d*)?|\{decimal}\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class StatedLevels(NamedTuple):
    levels: list[Any]
    ordered: bool


@dataclass(frozen=True)
class CodedCells:
    """A column of text, in which each cell is a position among the distinct `texts`."""

    codes: np.ndarray
    texts: np.ndarray

    @staticmethod
    def of(cells: Collection[str]) -> "CodedCells":
        known = defaultdict[str, int](count().__next__)
        codes = np.fromiter(map(known.__getitem__, cells), np.intp, len(cells))
        return CodedCells(codes, np.array(list(known), TEXT))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.texts[self.codes]


@dataclass(frozen=True)
class Labels:
    """A column of categories. A code is a position in `levels`, or -1 where the value is missing."""

    codes: np.ndarray
    levels: tuple[str, ...]
    ordered: bool = False  # whether the order of the levels has a meaning
    truth: bool = False  # whether the levels are false and true
    stated: bool = False  # whether the levels were listed, and not found in the cells

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @staticmethod
    def of_truths(codes: np.ndarray) -> "Labels":
        return Labels(codes, ("False", "True"), ordered=True, truth=True)

    def as_truths(self) -> "Labels | None":
        """The same column as false and true, if its levels are words for those."""
        words = [_word(level) for level in self.levels]
        for pair in _TRUTHS:
            if set(words) <= set(pair):
                return Labels.of_truths(np.array([*map(pair.index, words), -1])[self.codes])
        return None


Column: TypeAlias = np.ndarray | sparse.csr_array | Labels


def tidy(text: Any) -> str:
    """Text without the differences that nobody sees: padding, kinds of space, and how accents are composed."""
    return " ".join(unicodedata.normalize("NFC", str(text)).replace("\u200b", "").replace("\ufeff", "").split())


def _word(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text.replace("−", "-")) for pattern in _NUMBERS.values())


def decimal_marks(texts: Sequence[str]) -> set[str]:
    """The decimal marks that some of `texts` can only be read with."""
    readings = ([mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text)] for text in texts)
    return {marks[0] for marks in readings if len(marks) == 1}


@dataclass(frozen=True)
class CellReader:
    """Reads one column's cells. `decimal` is the mark where it is known, and `place` names a row."""

    name: str
    place: Callable[[int], str]
    decimal: str | None = None
    usual_decimal: str | None = "."  # how to read 1.234 when nothing else tells

    def read(self, cells: np.ndarray) -> np.ndarray | Labels:
        if (self.decimal or self.usual_decimal) == "." and not (np.strings.find(cells, "_") >= 0).any():
            try:
                return cells.astype(float)
            except ValueError:
                pass
        codes, texts = distinct(cells)
        numeric = [is_number(text) for text in texts]
        if not texts or any(numeric):
            if not all(numeric):
                self._refuse(codes, texts, numeric.index(False), "is not a number", "Correct it")
            return np.append(self._numbers(codes, texts), np.nan)[codes]
        lowered = [_word(text) for text in texts]
        # One letter alone, such as F, may stand for anything.
        if (truths := Labels(codes, tuple(texts)).as_truths()) and (len(lowered[0]) > 1 or len(set(lowered)) == 2):
            return truths
        if all(map(_NEARLY_A_NUMBER.fullmatch, texts)):
            self._refuse(
                codes, texts, 0, "is not a plain number", "Remove units and signs, and turn dates into numbers"
            )
        if len(set(lowered)) < len(texts):
            twin = next(at for at, text in enumerate(lowered) if lowered.index(text) < at)
            cause = f"differs from {quoted(texts[lowered.index(lowered[twin])])} only in case or punctuation"
            self._refuse(codes, texts, twin, cause, "Spell them alike")
        return sorted_labels(codes, texts)

    def _numbers(self, codes: np.ndarray, texts: list[str]) -> np.ndarray:
        texts = [text.replace("−", "-") for text in texts]
        marks = {self.decimal} if self.decimal else decimal_marks(texts)
        mark = min(marks, default=None, key=".,".index)
        for at, text in enumerate(texts):
            if mark is None and _GROUPED_OR_DECIMAL.fullmatch(text) and (self.usual_decimal or "?") not in text:
                raise WhylossError(
                    f"{self._cell(codes, texts, at)} could have a decimal mark or a thousands separator. "
                    'Say which mark is the decimal one: decimal="," or decimal="." (--decimal).'
                )
            if mark and not _NUMBERS[mark].fullmatch(text):
                self._refuse(codes, texts, at, f"is not a number with the decimal mark `{mark}`", "Use one mark")
        plain = str.maketrans(mark or ".", ".", " '’" + ("." if mark == "," else ","))
        return np.array([float(text.translate(plain)) for text in texts])

    def _cell(self, codes: np.ndarray, texts: list[str], at: int) -> str:
        return f"{quoted(texts[at])} in column {quoted(self.name)}, {self.place(int(np.argmax(codes == at)))},"

    def _refuse(self, codes: np.ndarray, texts: list[str], at: int, cause: str, remedy: str) -> None:
        raise WhylossError(
            f"{self._cell(codes, texts, at)} {cause}. {remedy}, or, if the column holds categories, "
            "list it in categorical (--categorical)."
        )


def distinct(cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the distinct texts, in order of appearance; -1 for a missing value."""
    raw = CodedCells.of(cells)
    texts: dict[str, int] = {}
    tidied = map(tidy, raw.texts.tolist())
    merged = [-1 if text.casefold() in MISSING else texts.setdefault(text, len(texts)) for text in tidied]
    return np.array(merged, np.intp)[raw.codes], list(texts)


def cell_text(value: Any) -> str:
    """A value from an array as a file would hold it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode()
    return "" if value is None else str(value)


def numbered_labels(values: np.ndarray) -> Labels:
    """Numbers as labels, in their own order."""
    if values.dtype.kind == "i" and len(values) and values.min() >= 0 and values.max() <= 2 * len(values):
        present = np.bincount(values) > 0
        numbers, codes = np.flatnonzero(present), (np.cumsum(present) - 1)[values]
    else:
        numbers, codes = np.unique(values, return_inverse=True)
        codes[np.isnan(values)] = -1
        numbers = numbers[~np.isnan(numbers)]
    return Labels(codes, tuple(map(cell_text, numbers.tolist())))


def level_order(text: str) -> list[tuple[float, str]]:
    """Alphabetical, with numbers in their own order."""
    if _PLAIN_NUMBER.fullmatch(text):
        return [(float(text), "")]
    return [(float(run), "") if run.isdecimal() else (np.inf, run.casefold()) for run in _DIGITS.split(text) if run]


def sorted_labels(codes: np.ndarray, texts: list[str]) -> Labels:
    levels = sorted(texts, key=level_order)
    return Labels(recoded(codes, texts, levels), tuple(levels))


def recoded(codes: np.ndarray, old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    """Codes in terms of other levels; -2 for a level that is not among them."""
    position = {level: at for at, level in enumerate(new)}
    return np.array([*(position.get(level, -2) for level in old), -1], np.intp)[codes]
