"""report.xlsx, read back with another library and redone by hand."""

import io
import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from fairfhe.actors import AuditResult, review
from scipy import stats

from fairfhe._records.evidence import Group
from fairfhe._report import spreadsheet
from fairfhe._report.workbook import heading
from tests.support.paths import ROOT

STORED = sorted(ROOT.glob("tests/release_*/stored/*/report.json"))


def saved(result, folder):
    result.save(folder)
    return pd.read_excel(folder / "report.xlsx", sheet_name=None)


def stored(name):
    return json.loads((ROOT / "tests/release_fe399d6/stored" / name / "report.json").read_text())


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    rng = np.random.default_rng(0)
    loans = pd.DataFrame({"race": rng.choice(["a", "=b"], 1500, p=[0.7, 0.3]), "income": rng.normal(size=1500)})
    loans["score"] = loans.income - 0.6 * (loans.race == "=b") + rng.normal(size=1500)
    linear = {"parity": {"form": "linear"}}
    result = review("score", loans, sensitive="race", favourable="high", cut_off=0, given="income", settings=linear)
    return loans, result, saved(result, tmp_path_factory.mktemp("review"))


def test_the_first_sheet_has_the_verdict_the_findings_and_every_other_sheet(reviewed):
    _, result, book = reviewed
    first, *others = book
    assert "Verdict: fails" in book[first].columns[1]
    assert len(result.findings)
    assert set(result.findings.text) <= set(book[first].iloc[:, 1])
    assert list(book[first].iloc[-len(others) :, 0]) == others


def test_every_figure_of_a_group_is_a_number_under_its_heading(reviewed):
    loans, result, book = reviewed
    groups = book["Groups"]
    assert list(groups["Approved"]) == [((loans.race == name) & (loans.score >= 0)).sum() for name in groups["Group"]]
    figures = result.groups.select_dtypes(float).dropna(axis=1, how="all")
    assert len(set(map(heading, Group.stored_keys()))) == len(Group.stored_keys())
    for name, values in figures.items():
        np.testing.assert_allclose(groups[heading(name)], values, rtol=1e-14)


def test_the_adjusted_coefficients_are_statsmodels(reviewed):
    loans, _, book = reviewed
    rows = loans.assign(b=1 * (loans.race == "=b"), approved=1 * (loans.score >= 0))
    fits = [
        smf.ols("score ~ b + income", rows).fit(cov_type="HC1", use_t=True),
        smf.logit("approved ~ b + income", rows).fit(disp=0),
    ]
    expected = [[fit.params.b, fit.bse.b, fit.pvalues.b] for fit in fits]
    np.testing.assert_allclose(book["Adjusted"][["Coefficient", "Standard error", "P-value"]], expected, rtol=1e-3)


def test_every_judged_figure_is_a_row(reviewed):
    _, result, book = reviewed
    figures, sheet = pd.DataFrame(result.report["figures"]), book["Figures"]
    assert list(zip(sheet["Measure"], sheet["Status"], strict=True)) == list(
        zip(figures.measure, figures.status, strict=True)
    )
    np.testing.assert_allclose(sheet["Value"], figures.value.astype(float))
    gap = sheet.set_index("Measure").loc["adjusted_gap"]
    assert [gap["Limit"], gap["Must rule out"]] == figures.set_index("measure").limit["adjusted_gap"]


def test_a_sheet_prints_across_the_page_under_its_headings():
    tables = {name: spreadsheet.table([{f"c{n}": n for n in range(count)}]) for name, count in (("A", 9), ("B", 60))}
    narrow, wide = openpyxl.load_workbook(io.BytesIO(spreadsheet.as_xlsx(tables)))
    for sheet in (narrow, wide):
        assert (sheet.page_setup.orientation, sheet.print_title_rows) == ("landscape", "$1:$1")
        assert sheet.sheet_properties.pageSetUpPr.fitToPage
        assert sheet.page_setup.fitToHeight == 0
    assert narrow.page_setup.fitToWidth in (None, 1)
    assert (wide.page_setup.fitToWidth, wide.print_title_cols) == (3, "$A:$E")


def test_the_parts_of_a_gap_add_up(reviewed):
    for _, parts in reviewed[2]["Drivers"].groupby("Group"):
        whole = parts["Part"].sum() + parts["Unexplained gap"].iloc[0]
        assert whole == pytest.approx(parts["Whole gap"].iloc[0], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parts[-4]}-{path.parent.name}")
def test_a_stored_report_saves_and_its_wald_tests_can_be_redone(path, tmp_path):
    report = json.loads(path.read_text())
    book = saved(AuditResult(report, None), tmp_path)
    assert book["Counts"].set_index("Count")["Value"].loc[["used"]].iloc[0] == report["rows"]["used"]
    assert ("Search" in book) == bool(report.get("search"))
    if report["rounds"]:
        tests = book["Coefficient tests"].dropna(subset="Wald statistic")
        moved = tests["Coefficient"] - tests["Coefficient with the feature"]
        wald = moved**2 / (tests["Standard error"] ** 2 + tests["Standard error with the feature"] ** 2)
        np.testing.assert_allclose(tests["Wald statistic"], wald, rtol=0.01, atol=0.01)
        np.testing.assert_allclose(tests["P-value"], stats.chi2.sf(tests["Wald statistic"], 1), rtol=0.01)


def test_a_failed_audit_has_a_workbook_that_says_why(tmp_path):
    failure = {"status": "separation", "reason": "It separates.", "rounds": [], "findings": []}
    book = saved(AuditResult(stored("untidy") | failure, None), tmp_path)
    assert book["Summary"].columns[1] == "No model was accepted."
    assert "It separates." in set(book["Summary"].iloc[:, 1])
    assert "Groups" not in book


def cells(*values):
    return next(openpyxl.load_workbook(io.BytesIO(spreadsheet.as_xlsx({"A": [values]})))["A"].iter_rows())


def test_text_stays_text():
    texts = ["=1+1", "{=A1}", "@x", "https://example.org", "007", "1e5", "#N/A", "TRUE", "<r>a & b</r>", "_x0041_"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells(*texts)] == [(t, "s", None) for t in texts]


def test_what_a_cell_cannot_hold_is_spelled_out_or_marked():
    control, long, whole, huge = (cell.value for cell in cells("a\x00\u202e", "😀" * 20_000, 2**62, sys.float_info.max))
    assert control == r"a\x00\u202e"
    assert long.endswith("😀 [cut short]")
    assert len(long.encode("utf-16-le")) <= 2 * 32_767
    assert (whole, huge) == (str(2**62), str(sys.float_info.max))


def test_a_long_sheet_goes_on_in_another(monkeypatch):
    monkeypatch.setattr(spreadsheet, "_MOST_ROWS", 2)
    book = openpyxl.load_workbook(io.BytesIO(spreadsheet.as_xlsx({"A": [[1], [2], [3]]})))
    assert {sheet.title: list(sheet.values) for sheet in book} == {"A": [(1,), (2,)], "A 2": [(3,)]}
