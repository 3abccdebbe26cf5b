"""The table is found among titles, totals, footers and other sheets, and what was skipped is noted."""

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError
from fairfhe._tables.files import read_table

LOANS = pd.DataFrame({"id": range(101, 141), "sex": ["F", "M"] * 20, "income": np.arange(40) + 0.5, "ok": [0, 1] * 20})
HEADER, *ROWS = LOANS.to_csv(index=False).splitlines()


def read(folder, lines, suffix="csv", **settings):
    path = folder / f"t.{suffix}"
    if suffix == "csv":
        path.write_text("\n".join(lines) + "\n")
    else:
        pd.Series(lines).str.split(",", expand=True).to_excel(path, header=False, index=False)
    return read_table(path, **settings)


def assert_is_loans(table):
    assert table.names == list(LOANS)
    np.testing.assert_array_equal(table.column("income").values, LOANS.income)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("lines", "noted"),
    [
        ([",X1,X2,Y", HEADER, *ROWS], "X1"),
        (["Applicant,Applicant,Loan,Loan", HEADER, *ROWS], "Applicant"),
        ([HEADER, ",,($000),", *ROWS], "$000"),
        ([HEADER, ",,-,-", *ROWS], "'-, -'"),
        ([HEADER, "Number,Sex of applicant,Yearly income,Approved", *ROWS], "Yearly"),
        (["Extract", HEADER, *ROWS, "", "Amount funded, code 1: 4602961"], "Amount funded"),
        ([HEADER, *ROWS, "(40 rows affected)"], "affected"),
        ([HEADER, *ROWS, "Total,,800,20", "Source: the ledger,,,"], "Total"),
        ([HEADER, *ROWS, ",,800,20"], "800"),
        ([HEADER, *ROWS[:10], "Subtotal,,50,5", *ROWS[10:]], "Subtotal"),
        ([HEADER, *ROWS[:10], HEADER, *ROWS[10:]], "repeated header"),
    ],
)
def test_what_surrounds_the_table_is_skipped(tmp_path, suffix, lines, noted):
    table = read(tmp_path, lines, suffix)
    assert_is_loans(table)
    assert noted in " ".join(table.notes)


@pytest.mark.parametrize("lines", [[HEADER + ",", *ROWS], [HEADER, *(row + "," for row in ROWS)]])
def test_a_trailing_delimiter(tmp_path, lines):
    table = read(tmp_path, lines)
    assert_is_loans(table)
    assert "delimiter" in table.notes[0]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (ROWS, "no header.*data.header_row"),
        (["Ann,34,1", "Bo,51,0", "Cy,29,1", "Di,40,1"], "no header"),
        ([HEADER, *ROWS, "141,F"], "row 42 has 2 cells"),
        ([HEADER, *ROWS[:5], "See note: late", *ROWS[5:]], "row 7 has 1 cells"),
        ([HEADER, *(row + "," for row in ROWS * 3), "141,F,1,000,1"], "more cells than the header"),
    ],
)
def test_what_is_no_table_is_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, lines)


@pytest.mark.parametrize("row", ["141,,,", ",F,NA,NA", "Exempt,F,Exempt,Exempt", "141,Average,3,1", "NA,X,NA,NA"])
def test_an_odd_first_or_last_row_is_kept(tmp_path, row):
    assert read(tmp_path, [HEADER, row, *ROWS]).rows == read(tmp_path, [HEADER, *ROWS, row]).rows == 41


def test_names_may_be_numbers(tmp_path):
    assert read(tmp_path, ["0,1,2,3", *ROWS]).rows == read(tmp_path, ["id,sex,2010,2020", *ROWS]).rows == 40


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_stated_header_row(tmp_path, suffix):
    lines = [*["a,b,c,d"] * 120, "", HEADER, *ROWS]
    assert_is_loans(read(tmp_path, lines, suffix, header_row=122))
    with pytest.raises(InputError, match="no names in row 121"):
        read(tmp_path, lines, suffix, header_row=121)


def workbook(folder, first, state="visible"):
    with pd.ExcelWriter(folder / "t.xlsx") as writer:
        first.to_excel(writer, sheet_name="First", index=False)
        LOANS.to_excel(writer, sheet_name="Loans", index=False)
        writer.sheets["First"].sheet_state = state
    return folder / "t.xlsx"


def test_a_cover_or_a_hidden_sheet_is_passed_over(tmp_path):
    cover = pd.DataFrame({"Report": ["Year", "By"], "Loans": [2024, "Risk"]})
    for first, state in ((cover, "visible"), (LOANS.add_prefix("old "), "hidden")):
        table = read_table(workbook(tmp_path, first, state))
        assert_is_loans(table)
        assert "'Loans' is read" in table.notes[0]


def test_a_summary_before_the_table_needs_a_choice(tmp_path):
    path = workbook(tmp_path, LOANS.head(3))
    for sheet in (None, "Lones"):
        with pytest.raises(InputError, match="data.sheet"):
            read_table(path, sheet)
    assert_is_loans(read_table(path, "loans"))
