"""The files of SAS, SPSS and Stata."""

import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fairfhe import InputError
from fairfhe import _limits as size
from fairfhe._tables.files import read_table
from tests.support.paths import SHARED
from tests.support.reading import read

FRAME = pd.DataFrame({"income": [0, 1.5, np.nan, -2] * 25, "town": ["Zürich", "Lyon", "Lyon", ""] * 25})
HMEQ = SHARED / "hmeq.sas7bdat"
WRITERS = {
    "5.xpt": lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=5),
    "8.xpt": pyreadstat.write_xport,
    "t.sas7bdat": pyreadstat.write_sas7bdat,
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
}


def written(folder, name, frame=FRAME):
    WRITERS[name](frame, folder / name)
    return (folder / name).read_bytes()


def labels_of(table, name):
    column = table.column(name)
    return [column.levels[code] if code >= 0 else "" for code in column.codes]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(tmp_path, name):
    table = read(tmp_path, written(tmp_path, name), name)
    np.testing.assert_array_equal(table.column("income").values, FRAME.income)
    assert labels_of(table, "town") == list(FRAME.town)


def test_windows_text_in_xport(tmp_path):
    content = written(tmp_path, "5.xpt").replace("Zürich".encode(), "Zürich ".encode("cp1252"))
    assert labels_of(read(tmp_path, content, "t.xpt"), "town") == list(FRAME.town)


def test_utf8_text_in_xport_keeps_a_last_byte_that_latin_1_has_for_a_space(tmp_path):
    towns = ["Città", "Å", "Łódź"]
    table = read(tmp_path, written(tmp_path, "8.xpt", pd.DataFrame({"town": towns})), "t.xpt")
    assert labels_of(table, "town") == towns


@pytest.mark.parametrize("name", ["5.xpt", "8.xpt"])
def test_two_members_are_refused(tmp_path, name):
    content = written(tmp_path, name)
    library_header = 3 * 80
    with pytest.raises(InputError, match="holds 2 data sets"):
        read(tmp_path, content + content[library_header:], name)


def test_cport_is_named(tmp_path):
    with pytest.raises(InputError, match="PROC CPORT"):
        read(tmp_path, b"**COMPRESSED** " * 20, "t.xpt")


def test_rows_marked_as_deleted_are_left_out(tmp_path):
    """The file is edited as SAS does it: a count of deleted rows, a flag on the page, and a bit for each row."""
    values = [11.0, 12.0, 13.0, 14.0, 15.0]
    content = bytearray(written(tmp_path, "t.sas7bdat", pd.DataFrame({"a": values})))
    rows = content.index(struct.pack("<5d", *values))
    page = struct.unpack_from("<I", content, 200)[0]  # the header's length
    struct.pack_into("<Q", content, content.index(struct.pack("<3Q", 8, 5, 0)) + 16, 2)
    content[page + 32] |= 0x80
    unused_bytes = struct.unpack_from("<Q", content, page + 24)[0]
    content[rows + 8 * len(values) + unused_bytes] = 0b01010000
    assert list(read(tmp_path, bytes(content), "t.sas7bdat").column("a").values) == [11, 13, 15]


@pytest.mark.skipif(not HMEQ.exists(), reason="needs hmeq.sas7bdat")
def test_a_file_from_sas_reads_as_in_pandas():
    pd.testing.assert_frame_equal(read_table(HMEQ).cells(), pd.read_sas(HMEQ, encoding="infer"))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("limit", "most"), [("ROWS", 50), ("CELLS", 150), ("BYTES", 1000)])
def test_the_limits_hold(tmp_path, monkeypatch, name, limit, most):
    monkeypatch.setattr(size, f"_MOST_{limit}", most)
    with pytest.raises(InputError, match=f"more than {most:,} {limit.lower()}"):
        read(tmp_path, written(tmp_path, name), name)


@pytest.fixture(params=["t.dta", "t.sav"])
def with_labels(request, tmp_path):
    def write_and_read(codes, labels):
        frame, path = pd.DataFrame({"a": np.int32(codes)}), tmp_path / request.param
        if path.suffix == ".dta":
            frame.to_stata(path, write_index=False, value_labels={"a": labels})
        else:
            pyreadstat.write_sav(frame, path, variable_value_labels={"a": labels})
        return read_table(path)

    return write_and_read


def test_two_codes_with_one_label(with_labels):
    assert labels_of(with_labels([1, 2, 3], {1: "White", 2: "Black", 3: "Black"}), "a") == ["White", "Black", "Black"]


@pytest.mark.parametrize("label", ["90 or more", "90+", "90 years and over", "Top-coded"])
def test_a_top_code_is_a_number(with_labels, label):
    assert list(with_labels([20, 35, 90], {90: label}).column("a").values) == [20, 35, 90]


@pytest.mark.parametrize("label", ["Refused", "99. Unknown or refused"])
def test_a_labelled_code_is_no_quantity(with_labels, label):
    table = with_labels([20, 35, 90, 99], {90: "90 or more", 99: label})
    with pytest.raises(InputError, match=label):
        table.column("a")
    np.testing.assert_array_equal(table.column("a", [label]).values, [20, 35, 90, np.nan])
