"""What the first page and the terminal say of a decision and of a price."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors._console import summarise

from fairfhe._records.report import Report
from fairfhe._report.page import render
from fairfhe._report.workbook import workbook
from tests.support.pages import cover_of, statuses_in, text_of
from tests.support.parties import reviewed
from tests.support.tables import decisions

CAVEAT = "No control is a <credit> history."


def both(report, capsys):
    summarise(report, Path("out"))
    return text_of(cover_of(render(report))), " ".join(capsys.readouterr().out.split())


@pytest.fixture(scope="module")
def underwriting():
    groups = ("White", 9000, 6876), ("Black", 3000, 1956), ("Asian", 8000, 5920), ("Samoan", 40, 30)
    frame = decisions("race", *groups).assign(lien="first")
    tables = {"data": {"only": {"lien": "first"}}, "report": {"caveats": [CAVEAT]}}
    return Report.model_validate(reviewed(frame, "approved", parity={"given": "income", "form": "linear"}, **tables))


def test_a_decision_is_spoken_of_in_denials(underwriting, capsys):
    for text in both(underwriting, capsys):
        assert "34.8% were denied, against 23.6%" in text
        assert "1.73 times the odds of denial" in text
        assert "about 336 more denials" in text
        assert "score" not in text.lower()
        assert "standard deviation" not in text


def test_the_figure_that_fails_a_group_is_in_its_row(underwriting):
    cover = cover_of(render(underwriting))
    assert ("Black", "Fails") in statuses_in(cover)
    assert "Black 3,000 34.8% Odds of denial 1.73" in text_of(cover)


def test_the_scope_and_what_was_let_pass_are_said(underwriting, capsys):
    for text in both(underwriting, capsys):
        assert text.count("income") == 1
        assert "Rows where lien is first." in text
        assert CAVEAT in text
        assert "Statistically significant, but within the limit: race “Asian” (odds of denial 1.14)." in text
        assert "only noted, with under 2% of the rows: race “Samoan”." in text


@pytest.fixture(scope="module")
def pricing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"race": np.repeat(["White", "Black", "Asian"], [3000, 1000, 1000])})
    is_steered = rng.random(len(frame)) < np.where(frame.race == "Black", 0.7, 0.2)
    frame = frame.assign(fico=rng.normal(size=len(frame)), broker=np.where(is_steered, "dear", "cheap"), amount=1e5)
    frame["rate"] = 6 - 0.3 * frame.fico + 0.6 * is_steered + 0.2 * rng.normal(size=len(frame))
    parity = {"given": "fico", "explain": "broker", "favourable": "low"}
    return Report.model_validate(reviewed(frame, "rate", parity=parity, pricing={"amount": "amount", "months": 360}))


@pytest.mark.slow
def test_a_price_is_spoken_of_in_its_units_with_the_part_of_the_lenders_choices(pricing, capsys):
    for text in both(pricing, capsys):
        assert "percentage points more than “White”" in text
        assert "of that gap goes with broker" in text
        assert "flexible form" in text
        assert "standard deviation" not in text


@pytest.mark.slow
def test_harm_is_given_only_with_a_finding(pricing, capsys):
    for text in both(pricing, capsys):
        assert text.count("costs them") == 1
    rows = render(pricing).partition('id="adjusted"')[2].partition("</table>")[0].split("<tr>")
    assert ["Black" in row for row in rows if "million" in row or "<small>" in row] == [True]
    groups = pd.read_excel(io.BytesIO(workbook(pricing)), "Groups")
    assert list(groups.dropna(subset="Harm")["Group"]) == ["Black"]
