"""One table, saved in the many ways that people and spreadsheets save it."""

import gzip

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError
from fairfhe._data.files import from_frame, read_table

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
