"""Reading a file at once gives what reading it record by record does, wherever its oddities are."""

import numpy as np
import pytest

from whyloss import WhylossError
from whyloss.tables import Labels, open_table, regular
from whyloss.tables.delimited import DelimitedFile

ROWS = [f"{at}.25,{'north' if at % 3 else 'south'},00{at % 4}" for at in range(260)]
REGULAR = [
    "1.5,east,007",
    ",east,007",
    "NA,,007",
    "-,east,007",
    '"2.5","east, far",007',
    "1e3, east ,7",
    "inf,east,7",
    "",
]
IRREGULAR = [
    ",,",
    '"1,234.5",east,007',
    "abc,east,007",
    "1_0,east,007",
    "0x1A,east,007",
    "1.5,North,007",
    "1.5,east",
    "1.5,east,007,9",
    '1.5,"east,007\n2.5,west",007',
    '1.5,"two\nlines",007',
    '1.5,"east,007',
    '1.5, "east",007',
    "# a note",
    "9,Total,9",
]


def outcome(path):
    def plain(column):
        return (column.levels, column.codes.tolist()) if isinstance(column, Labels) else repr(column.tolist())

    try:
        table = open_table(path)
        return [plain(table.column(name)) for name in table.names], plain(table.column("code", categorical=True))
    except WhylossError as error:
        return str(error)


@pytest.fixture(params=["numpy", "arrow"])
def reader(request, monkeypatch):
    if request.param == "arrow":
        pytest.importorskip("pyarrow")
        monkeypatch.setattr(regular, "ARROW_FROM", 0)
    monkeypatch.setattr(regular, "_BATCH", 100)


@pytest.mark.parametrize("after", [0, 5])
def test_a_late_row_is_read_as_it_is_record_by_record(reader, after, tmp_path, monkeypatch):
    path = tmp_path / "table.csv"
    for row in REGULAR + IRREGULAR:
        path.write_text("\ufeffPrices é\r\n\r\n" + "\r\n".join(["y,site,code", *ROWS, row, *ROWS[:after]]), "utf-8")
        with monkeypatch.context() as patch:
            patch.setattr(DelimitedFile, "_regular", None)
            expected = outcome(path)
        with monkeypatch.context() as patch:
            if row in REGULAR:
                patch.delattr(DelimitedFile, "cells")
            assert outcome(path) == expected, row


@pytest.mark.parametrize(
    ("values", "levels", "codes"),
    [
        ([10, 2, 2, 0, 7, 7], ("0", "2", "7", "10"), [3, 1, 1, 0, 2, 2]),
        ([-5, 10**12, -5], ("-5", "1000000000000"), [0, 1, 0]),
        ([2.5, np.nan, 1.0, np.nan], ("1", "2.5"), [1, -1, 0, -1]),
    ],
)
def test_numbers_as_labels_keep_their_order(values, levels, codes):
    column = open_table({"g": np.array(values)}).column("g", categorical=True)
    assert (column.levels, column.codes.tolist()) == (levels, codes)


def test_decimal_commas_are_read_at_once(reader, tmp_path, monkeypatch):
    (path := tmp_path / "table.csv").write_text("y;site\n1,5;a\n;b\n-2,25;a\n")
    monkeypatch.delattr(DelimitedFile, "cells")
    np.testing.assert_array_equal(open_table(path).column("y"), [1.5, np.nan, -2.25])
