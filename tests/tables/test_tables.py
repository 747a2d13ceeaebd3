"""A file as people really save it reads like the clean one, or is refused with the cause."""

import bz2
import gzip
import io
import lzma
import os
import zipfile

import numpy as np
import pytest

from whyloss import Model, WhylossError
from whyloss.tables import Labels, open_table

CLEAN = "price,área útil,zone\n1210.5,54,north\n-3.25,182,south\n455,96,north\n"
SEMICOLONS = CLEAN.replace(",", ";")
FROM_R = '"price" "área útil" "zone"\n"1" 1210.5 54 "north"\n"3" -3.25 182 "south"\n"7" 455 96 "north"\n'
R_WITH_TABS = FROM_R.replace(" ", "\t").replace("\tútil", " útil")
SAVINGS = {
    "write.table": FROM_R,
    "write.table with tabs": R_WITH_TABS,
    "write.table without quotes": R_WITH_TABS.replace('"', ""),
    "write.table with commas": R_WITH_TABS.replace("\t", ","),
    "write.table with decimal commas": FROM_R.replace(".", ","),
    "write.table with named rows": FROM_R.replace('"1"', '"Fiat 128"').replace('"3"', '"Valiant"'),
    "rows that end in a delimiter": CLEAN.replace("th\n", "th,\n"),
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "grouped": SEMICOLONS.replace(".", ",").replace("1210", "1.210"),
    "quoted commas": CLEAN.replace("1210.5", '"1210,5"').replace("-3.25", '"-3,25"'),
    "quoted groups": CLEAN.replace("1210.5", '"1,210.5"'),
    "separator line": "sep=;\n" + SEMICOLONS,
    "title": "House prices, 2024\n\n" + CLEAN,
    "title as wide as the table": "Prices, sizes, zones\n\n" + CLEAN,
    "padded title": "House prices,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("south\n", "south\n\n,,\n") + ",,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
    "decomposed accents": CLEAN.replace("á", "a\u0301"),
    "minus sign": CLEAN.replace("-", "−"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_clean(table):
    assert table.names == ["price", "área útil", "zone"]
    assert table.column("price").tolist() == [1210.5, -3.25, 455]
    assert table.column(table.find("Área_útil")).tolist() == [54, 182, 96]
    zone = table.column("zone")
    assert isinstance(zone, Labels) and [zone.levels[code] for code in zone.codes] == ["north", "south", "north"]


@pytest.mark.parametrize("saving", SAVINGS)
def test_savings_of_one_table(saved, saving):
    assert_clean(open_table(saved(SAVINGS[saving])))


def zipped(content, names=("data.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def zstandard(content):
    return pytest.importorskip("pyarrow").compress(content, "zstd", asbytes=True)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zipped, zstandard])
def test_packed_files_and_streams(saved, pack):
    assert_clean(open_table(saved(pack(CLEAN.encode()))))
    assert_clean(open_table(io.BytesIO(pack(CLEAN.encode()))))


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_loses_no_rows():
    reader, writer = os.pipe()
    with open(writer, "w") as pipe:
        pipe.write("y\n" + "".join(f"{at}\n" for at in range(3000)))
    with open(reader):
        assert open_table(f"/dev/fd/{reader}").column("y").tolist() == list(range(3000))


@pytest.mark.parametrize(
    "notes",
    [{0: '"see'}, {5: '"see, also'}, {298: '"see'}, {5: '"see', 250: '12"'}, {5: '"', 6: '"'}],
    ids=str,
)
@pytest.mark.parametrize("row", ["{y},{y}.5,{note}", "{note};{y};{y},5", "{y}\t{note}\t"])
def test_a_stray_quote_is_found(saved, row, notes):
    header = row.replace("{y}", "y", 1).replace("{y}.5", "a").replace("{y},5", "a").format(note="note")
    lines = [header, *(row.format(y=at, note=notes.get(at, "fine")) for at in range(300))]
    with pytest.raises(WhylossError, match=f"line {min(notes) + 2}: a cell opens a quote"):
        open_table(saved("\n".join(lines))).column("y")


def test_a_quoted_cell_may_have_several_lines(saved):
    table = open_table(saved('y,"the\nnote"\n1,"first, line\nsecond, line"\n2,5" pipe\n3,"said ""no""" \n'))
    assert table.column("y").tolist() == [1, 2, 3] and len(table.column("the note").levels) == 3


def test_row_names_beside_an_empty_last_column_or_a_single_one(saved):
    assert open_table(saved('"y","z"\n"1",5,\n"2",7,\n')).column("y").tolist() == [5, 7]
    assert open_table(saved('"y"\n"1" 5\n"2" 7\n')).column("y").tolist() == [5, 7]
    assert open_table(saved('"y","z"\n"1","5",\n"2","7",\n')).column("y").tolist() == [1, 2]
    assert open_table(saved("y\n1 000\n2 500\n")).column("y").tolist() == [1000, 2500]


def test_one_column_with_decimal_commas(saved):
    assert open_table(saved("y\n1,5\n2\n3,25\n")).column("y").tolist() == [1.5, 2, 3.25]


def test_an_ambiguous_mark_needs_the_option(saved):
    path = saved("y;x\n1.250;1\n2.500;2\n")
    with pytest.raises(WhylossError, match="`1.250` in column `y`, row 1 .* thousands separator"):
        open_table(path).column("y")
    assert [open_table(path, mark).column("y")[0] for mark in ".,"] == [1.25, 1250]


@pytest.mark.parametrize(
    "content, message",
    [
        ("y,x\n\n1,2\n3,\n4,5\n", r"`x`, row 2 \(line 4 of data.csv\), has a missing value"),
        ("y,x\n1,2\n3,NA\n", "row 2 .* missing value"),
        ("y,x\n1,2\n3,4o\n", "`4o` in column `x`, row 2 .* not a number"),
        ("y,x\n1,2\n3,1_0\n", "`1_0` .* not a number"),
        ("y,x\n1,12%\n3,15%\n", "not a plain number"),
        ("y,x\n1,2024-01-05\n3,2024-02-05\n", "not a plain number"),
        ("y,x\n1,north\n3,North\n", "only in case"),
        ("y,x\n1,2\n3,inf\n", "row 2 .* is inf"),
        ("y,x\n1,2\n3,4,5\n6,7\n", "line 3: .* has 3 cells"),
        ("x,y\na,2\nb,4\nTotal,6\n", "sums up"),
        ("y,x,x\n1,2,3\n", "2 columns called `x`"),
        ("1,2\n3,4\n", "numbers where the column names"),
        ("y,x\n", "no rows"),
        ("y,g\n1.5,a,2\n2.5,b,3\n", "line 2: .* has 3 cells"),
        ("y,x\n7,5,2\n9,5,3\n", "line 2: .* has 3 cells"),
        ('"y","a"","b"\n1,5,2\n2,5,3\n', "line 2: .* has 3 cells"),
        ("\ty\tx\n1\t5\n2\t7\t3\n3\t8\t1\n", "line 2: .* has 2 cells"),
        ('y,"x\n1,2\n3,4\n', "line 1: a cell opens a quote"),
        pytest.param('y,x\n1,"2\n' + "3,4\n" * 40_000, "line 2: a cell opens a quote", id="long quote"),
        pytest.param(gzip.compress(CLEAN.encode())[:-9], "Cannot unpack", id="cut short"),
        pytest.param(zipped(CLEAN, ["a.csv", "b.csv"]), "holds 2 files", id="two files"),
        pytest.param(zipped("", ["[Content_Types].xml", "xl/workbook.xml"]), "is a spreadsheet", id="workbook"),
        ("", "empty"),
        ("y,área\n1,2\n".encode("cp1252"), "not UTF-8"),
        ("y,x\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(WhylossError, match=message):
        Model.load("least_squares").fit(saved(content))


COLUMNS = {"price": [1210.5, -3.25, 455], "área útil": [54, 182, 96], "zone": ["north", "south", "north"]}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_and_parquet(library, tmp_path):
    pytest.importorskip("pyarrow")
    frame = pytest.importorskip(library).DataFrame(COLUMNS)
    (frame.to_parquet if library == "pandas" else frame.write_parquet)(tmp_path / "data.parquet")
    assert_clean(open_table(frame))
    assert_clean(open_table(tmp_path / "data.parquet"))


def test_nulls_and_stated_levels_of_frames():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    values = {"n": [1, None], "flag": [True, None], "size": ["small", "large"]}
    order = ["small", "large"]
    for frame in (
        pandas.DataFrame(values).astype(
            {"n": "Int64", "flag": "boolean", "size": pandas.CategoricalDtype(order, True)}
        ),
        polars.DataFrame(values, schema_overrides={"size": polars.Enum(order)}),
    ):
        table = open_table(frame)
        assert np.isnan(table.column("n")).tolist() == [False, True]
        assert table.column("flag").codes.tolist() == [1, -1]
        assert table.column("size").levels == ("small", "large") and table.column("size").ordered
