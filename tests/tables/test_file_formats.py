"""One table, saved in the many ways that people and spreadsheets save it."""

import bz2
import gzip
import lzma
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairfhe import InputError
from fairfhe import _limits as size
from fairfhe._tables.files import from_frame, read_table
from tests.support.drafts import draft
from tests.support.reading import read

FRAME = pd.DataFrame(
    {
        "income": [1234.5, 52000.25, -80.0, 7.125],
        "town": ["Zürich", "Lyon, Sud", "Lyon, Sud", "NA"],
        "zip": ["06520", "10001", "06520", "10001"],
        "rate": [0.125, 0.5, None, 0.04],
    }
)
CLEAN = FRAME.to_csv(index=False)
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")
FORMATTED = FRAME.assign(income=["$1,234.50", "$52,000.25", "($80.00)", "$7.125"], rate=["12.5%", "50%", "N/A", "4 %"])

VARIANTS = {
    "semicolons and decimal commas.csv": EUROPEAN.encode(),
    "grouped thousands.csv": EUROPEAN.replace("52000", "52.000").replace("1234", "1\u00a0234").encode(),
    "windows.csv": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r").encode(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "unicode text.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "blank rows.csv": ("\n" + CLEAN.replace("\n", "\n\n,,,\n") + "   \n").encode(),
    "title.csv": ('"Loans, 2024"\nExported today,,,\n\n' + CLEAN).encode(),
    "separator hint.csv": ("sep=;\n" + EUROPEAN).encode(),
    "spaces and case.csv": CLEAN.replace("income,town", " Income , TOWN").replace("Zürich", " Zürich ").encode(),
    "index.csv": FRAME.to_csv().encode(),
    "trailing commas.csv": CLEAN.replace("\n", ",\n").encode(),
    "formatted.csv": FORMATTED.to_csv(index=False).encode(),
    "compressed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
}


def assert_reads_right(table):
    assert [name.lower() for name in table.names] == list(FRAME)
    for name in ("income", "rate"):
        np.testing.assert_allclose(table.column(name).values, FRAME[name].to_numpy(float))
    for name in ("town", "zip"):
        column = table.column(name, categorical=True)
        assert [column.levels[code] for code in column.codes] == list(FRAME[name])


@pytest.mark.parametrize("name", VARIANTS)
def test_text_variants(tmp_path, name):
    (tmp_path / name).write_bytes(VARIANTS[name])
    assert_reads_right(read_table(tmp_path / name))


def test_other_containers(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    FRAME.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    FRAME.to_csv(tmp_path / "t.csv.zip", index=False)
    for path in tmp_path.iterdir():
        assert_reads_right(read_table(path))
    assert_reads_right(from_frame(FRAME.set_axis([9, 9, 3, 1]).convert_dtypes()))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", "\n".encode("utf-16"), "is empty"),
        ("t.csv", b"a,b\n", "no rows"),
        ("t.csv", b"a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3 has 2 cells"),
        ("t.csv", b"a,b\n1,2\n4,5,6\n7,8\n", "row 3 has 3 cells"),
        ("t.csv", b"a,b,a\n1,2,3\n", "'a' twice"),
        ("t.csv", b"a;b\n1.234;x\n2.500;y\n", "'1.234'.*could be thousands"),
        ("t.csv", b"a;b\n730.000;x\n12;y\n", "'730.000'.*could be thousands"),
        ("t.csv", b'a,b\n"1,234",x\n12,y\n', "'1,234'.*could be thousands"),
        ("t.csv", b"a,b\n12%,x\n3,y\n4,y\n", "'12%'"),
        ("t.csv", bytes(range(256)), "not text"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cannot be read"),
        ("t.xlsx", b"a,b\n1,2\n", "cannot be read"),
        ("t.parquet", b"a,b\n1,2\n", "cannot be read"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name).column("a")


def grid(rows=300):
    return [["id", "town", "income", "note"], *([str(i), "Lyon", f"{i}.5", "none"] for i in range(2, rows + 2))]


def joined(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("column", [0, 1, 3])
@pytest.mark.parametrize("closing", [None, '"see file', '12"', '"', '"a b"'])
@pytest.mark.parametrize(("first", "last"), [(1, 50), (2, 3), (2, 290), (150, 151), (150, 301)])
def test_stray_quotes_are_refused_by_row(tmp_path, delimiter, column, closing, first, last):
    rows = grid()
    rows[first - 1][column] = '"7'
    if closing:
        rows[last - 1][column] = closing
    with pytest.raises(InputError, match=f"row {first} opens a quote"):
        read(tmp_path, joined(rows, delimiter))


@pytest.mark.parametrize(("rows", "row", "end"), [(300, 301, "\n"), (300, 9, "\r"), (60_000, 200, "\r\n")])
def test_an_open_quote_in_the_last_row_or_a_long_file(tmp_path, rows, row, end):
    cells = grid(rows)
    cells[row - 1][3] = '"see file'
    with pytest.raises(InputError, match=f"row {row} .*quote"):
        read(tmp_path, joined(cells, end=end).rstrip())


def test_an_open_quote_among_decimal_commas(tmp_path):
    rows = grid()
    rows[1][1] = '"Lyon'
    with pytest.raises(InputError, match="row 2 opens a quote"):
        read(tmp_path, joined(rows, ";").replace(".", ","))


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ","), ("\t", "."), ("|", ".")])
@pytest.mark.parametrize("column", [0, 1, 3])
@pytest.mark.parametrize("note", ["1 High St\nLeeds", 'He said "no",\n\nthen left\n', "a, b, c, d\ne, f, g, h\ni; j"])
def test_cells_of_several_lines_are_read(tmp_path, delimiter, decimal, column, note):
    frame = pd.DataFrame({"id": range(200), "height": ['5" 2'] * 200, "income": np.arange(200) + 0.5})
    frame.insert(column, "note", note)
    table = read(tmp_path, frame.to_csv(index=False, sep=delimiter, decimal=decimal))
    assert list(table.raw("note")) == [note] * 200
    np.testing.assert_array_equal(table.column("income").values, frame.income)


def test_quotes_inside_a_cell_hide_nothing(tmp_path):
    assert list(read(tmp_path, 'a,b\n1,12"\n2,x\n3,5" pipe\n').raw("b")) == ['12"', "x", '5" pipe']


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("cell", ["€6500", "Ö Å", "Malmö", "£5 – ½"])
def test_encodings(tmp_path, encoding, cell):
    assert set(read(tmp_path, ("a,b\n" + f"1,{cell}\n" * 200).encode(encoding)).raw("b")) == {cell}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_in_the_last_row(tmp_path, encoding):
    content = ("a,b\n" + "1,Lyon\n" * 100_000 + "2,Malmö\n").encode(encoding)
    assert read(tmp_path, content).levels("b").levels == ("Lyon", "Malmö")


@pytest.mark.parametrize("content", [b"a,b\n1,\x81\x8d\n", b"\xef\xbb\xbfa,b\n\xc3\xa9,\xe9\n"])
def test_no_encoding_is_guessed(tmp_path, content):
    with pytest.raises(InputError, match="not text"):
        read(tmp_path, content)


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?"])
def test_error_cells_read_as_in_csv(tmp_path, error):
    frame = pd.DataFrame({"sex": ["F", error, "M"], "income": [1.5, 2, error]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").active["A3"].data_type == "e"
    for table in (read_table(tmp_path / "t.xlsx"), read(tmp_path, frame.to_csv(index=False))):
        assert table.column("sex").levels == (error, "F", "M")
        assert table.column("sex", [error]).levels == ("F", "M")
        np.testing.assert_array_equal(table.column("income", [error]).values, [1.5, 2, np.nan])


def rewritten_workbook(folder, part, change):
    FRAME.to_excel(folder / "whole.xlsx", index=False)
    with zipfile.ZipFile(folder / "whole.xlsx") as whole, zipfile.ZipFile(folder / "t.xlsx", "w") as changed:
        for name in whole.namelist():
            changed.writestr(name, change(whole.read(name)) if name.endswith(part) else whole.read(name))
    return folder / "t.xlsx"


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("sheet1.xml", lambda xml: xml[:-200]),
        ("sheet1.xml", lambda xml: xml.replace(b"1234.5", b"x")),
        ("workbook.xml", lambda xml: xml.replace(b'sheetId="1"', b'sheetId="x"')),
        ("styles.xml", lambda xml: b"<"),
    ],
)
def test_a_damaged_workbook(tmp_path, part, change):
    with pytest.raises(InputError, match="t.xlsx cannot be read, as the workbook is damaged"):
        read_table(rewritten_workbook(tmp_path, part, change))


def test_damaged_text_in_parquet(tmp_path):
    content = FRAME.to_parquet(compression=None).replace(b"Lyon", b"Ly\xffn")
    with pytest.raises(InputError, match="cannot be read as a table"):
        read(tmp_path, content, "t.parquet")


@pytest.mark.slow
def test_a_workbook_with_too_much_xml(tmp_path):
    FRAME.to_excel(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b"<row/>" * 20_000_000)
    with pytest.raises(InputError, match="more than 100,000,000 bytes"):
        read_table(tmp_path / "t.xlsx")


def test_a_workbook_with_a_password(tmp_path):
    with pytest.raises(InputError, match="password"):
        read(tmp_path, bytes.fromhex("d0cf11e0a1b11ae1") + bytes(4088), "t.xlsx")  # the container of encrypted ones


LONG_IDS = [10**17 + 1, None, 10**17 + 2]


@pytest.mark.parametrize("dtype", ["parquet", "Int64", "UInt64", "int64[pyarrow]", "category", object])
@pytest.mark.parametrize("indexed", [False, True])
def test_long_ids_beside_a_gap_are_exact(tmp_path, dtype, indexed):
    frame = pd.DataFrame({"id": pd.Series(LONG_IDS, dtype=object), "x": 1})
    frame = frame.astype({"id": "Int64" if dtype == "parquet" else dtype})
    frame = frame.set_index("id") if indexed else frame
    if dtype == "parquet":
        pq.write_table(pa.table(frame if indexed else {"id": LONG_IDS}), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet") if dtype == "parquet" else from_frame(frame)
    assert table.positions_by_key("id", []).to_dict() == {"100000000000000001": 0, "100000000000000002": 2}
    assert table.column("id", categorical=True).levels == ("100000000000000001", "100000000000000002")
    assert table.raw("id").to_numpy()[2] == table.cells()["id"][2] == "100000000000000002"


@pytest.mark.parametrize("ids", [[7, 5, 9, 1], [1, 2, 3, 4], list("abcd")])
@pytest.mark.parametrize("index", [["id"], ["id", "town"]])
@pytest.mark.parametrize("drop", [True, False])
def test_a_named_index_is_a_column(tmp_path, ids, index, drop):
    frame = FRAME.assign(id=ids).set_index(index, drop=drop)
    frame.to_parquet(tmp_path / "t.parquet")
    for table in (read_table(tmp_path / "t.parquet"), from_frame(frame)):
        assert sorted(table.names) == sorted([*FRAME, "id"])
        assert list(table.positions_by_key("id", []).index) == list(map(str, ids))


@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}])
@pytest.mark.parametrize("arrow", [False, True])
def test_a_column_of_lists_is_refused_only_when_used(tmp_path, cell, arrow):
    frame = FRAME.assign(tags=pd.arrays.ArrowExtensionArray(pa.array([cell] * 4)) if arrow else [cell] * 4)
    frame = frame.assign(amount=["1,234", "5", "6", "7"])
    frame.to_parquet(tmp_path / "t.parquet")
    for table in (read_table(tmp_path / "t.parquet"), from_frame(frame)):
        assert table.column("amount").values[0] == 1234
        text = draft(table, target="zip", sensitive=("town",), favourable="high")
        assert '# "tags",  # left out: it holds lists or records' in text
        with pytest.raises(InputError, match="'tags' holds lists or records"):
            table.column("tags")


def test_a_zip_from_finder(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("loans/", "loans/.DS_Store", "__MACOSX/loans/._t.csv"):
            archive.writestr(name, b"")
        archive.writestr("loans/t.csv", CLEAN)
    assert_reads_right(read_table(tmp_path / "t.zip"))
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("other.csv", CLEAN)
    with pytest.raises(InputError, match="2 files: 'loans/t.csv', 'other.csv'"):
        read_table(tmp_path / "t.zip")


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)])
def test_a_small_file_of_very_many_rows_is_refused(tmp_path, suffix, compress):
    with pytest.raises(InputError, match="more than 10,000,000 rows"):
        read(tmp_path, compress(b"1,2\n" * 100_000) * 1200, f"t.csv.{suffix}")


@pytest.mark.parametrize("name", ["t.csv.zip", "t.csv.zst", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize(("limit", "most"), [("ROWS", 50), ("CELLS", 150), ("BYTES", 50_000)])
def test_every_container_has_the_limits(tmp_path, monkeypatch, name, limit, most):
    monkeypatch.setattr(size, f"_MOST_{limit}", most)
    frame = pd.DataFrame({"a": ["x" * 1000] * 100, "b": 1})
    write = {"t.xlsx": frame.to_excel, "t.parquet": frame.to_parquet}.get(name, frame.to_csv)
    write(tmp_path / name, index=False)
    with pytest.raises(InputError, match=f"more than {most:,} {limit.lower()}"):
        read_table(tmp_path / name)


def test_the_limits_admit_real_tables():
    size.SizeLimit("packed", 1000).check(rows=10**6, cells=10**8, unpacked_bytes=9 * 10**8)
    size.SizeLimit("plain", 4 * 10**8).check(rows=10**8, cells=2 * 10**8, unpacked_bytes=4 * 10**8)


def test_stata_with_value_labels(tmp_path):
    frame = pd.DataFrame({"sex": [1, 2, 1], "income": [1.5, None, 0]})
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels={"sex": {1: "F", 2: "M"}})
    table = read_table(tmp_path / "t.dta")
    assert table.column("sex").levels == ("F", "M")
    np.testing.assert_array_equal(table.column("income").values, frame.income)


def test_zero_in_xport(tmp_path):
    def card(kind, numbers="0" * 30):
        return f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{numbers}  ".encode()

    when = "01JAN20:00:00:00"
    library = f"{'SAS     SAS     SASLIB':64}{when}{when:80}".encode()
    member = f"{'SAS     LOANS   SASDATA':64}{when}{when:80}".encode()
    variable = (bytes.fromhex("0001000000080001") + b"a".ljust(56)).ljust(140, b"\0").ljust(160)
    head = card("LIBRARY") + library + card("MEMBER", "000000000000000001600000000140") + card("DSCRPTR") + member
    zero_and_one = bytes(8) + bytes.fromhex("4110000000000000")
    content = head + card("NAMESTR", "0000000001" + "0" * 20) + variable + card("OBS") + zero_and_one.ljust(80)
    assert list(read(tmp_path, content, "t.xpt").column("a").values) == [0, 1]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", ["t.dta", "t.xpt", "t.sas7bdat"])
def test_a_damaged_statistical_file(tmp_path, name):
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read(tmp_path, CLEAN, name)


@pytest.mark.parametrize(
    "text",
    [FRAME.to_csv(sep=" ", index=False), FRAME.to_csv(sep=" ", decimal=","), FRAME.drop(columns="town").to_string()],
)
def test_spaces_between_cells_are_named(tmp_path, text):
    with pytest.raises(InputError, match="spaces between its cells"):
        read(tmp_path, text, "t.asc")


@pytest.mark.parametrize(
    "text",
    ["net income\n1 250\n12 500\n", "home town\nNew York\nLe Mans\n", "Loans 2024\nid,net pay\n1,1 250\n2,2 500\n"],
)
def test_spaces_within_cells_divide_nothing(tmp_path, text):
    assert read(tmp_path, text).rows == 2


def with_formula(folder, cell):
    """A workbook with this XML in the place of the cell that holds 1234.5."""
    return rewritten_workbook(folder, "sheet1.xml", lambda xml: re.sub(rb'<c r="A2".*?</c>', cell, xml, count=1))


@pytest.mark.parametrize("stored", [b"", b"<v/>", b"<v>0</v>"])
def test_a_formula_that_was_never_calculated(tmp_path, stored):
    with pytest.raises(InputError, match="cell A2 .* formula with no stored value"):
        read_table(with_formula(tmp_path, b'<c r="A2"><f>D2*2</f>' + stored + b"</c>"))


@pytest.mark.parametrize(("kind", "stored", "value"), [("n", "0.25", 0.25), ("str", "", np.nan)])
def test_a_formula_with_its_value(tmp_path, kind, stored, value):
    path = with_formula(tmp_path, f'<c r="A2" t="{kind}"><f>D2*2</f><v>{stored}</v></c>'.encode())
    np.testing.assert_equal(read_table(path).column("income").values[0], value)


def test_an_uncalculated_total_is_no_row(tmp_path):
    pd.concat([FRAME, pd.DataFrame({"income": ["=SUM(A2:A5)"]})]).to_excel(tmp_path / "t.xlsx", index=False)
    assert_reads_right(read_table(tmp_path / "t.xlsx"))
