"""Race from names and places."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import surgeo

from fairfhe import InputError
from fairfhe._rows import bisg
from fairfhe._rows.bisg import RACES, estimate_race
from fairfhe._scenario.data import Bisg
from fairfhe._tables.table import Table
from tests.support.parties import both_reviews, reviewed, unheld

SURNAMES = ["Washington", "Garcia", "Nguyen", "Olson", "Begay", "Smith", "Null"]
ZIPS = ["02121", "60619", "78521", "95122", "56001", "86515", "10001"]
FIRST_NAMES = ["Tyrone", "Maria", "Minh", "Karen", "John", "Mary", "James"]
SETTINGS = {"bisg": {"race": {"surname": "surname", "zip": "zip"}}}


def shares(**columns):
    table = Table(pd.DataFrame(columns), "table", "")
    found = estimate_race(table, "race", Bisg(**{name: name for name in columns}), []).shares
    return pd.DataFrame(found.values, columns=found.levels)[RACES].to_numpy()


def applicants(rows=2000):
    rng = np.random.default_rng(0)
    columns = {"surname": rng.choice(SURNAMES, rows), "zip": rng.choice(ZIPS, rows)}
    return pd.DataFrame(columns | {"income": rng.normal(size=rows), "score": rng.normal(size=rows)})


def test_the_shares_are_surgeos_where_everything_matches():
    first, last, zips = map(pd.Series, (FIRST_NAMES, SURNAMES, ZIPS))
    expected = surgeo.SurgeoModel().get_probabilities(last, zips)[RACES]
    assert shares(surname=last, zip=zips) == pytest.approx(expected.to_numpy())
    by_first_name = surgeo.FirstNameModel().get_probabilities(first)[RACES].to_numpy()
    joint = expected.to_numpy() * by_first_name / [0.82329, 0.04205, 0.06268, 0.00166, 0.00155, 0.06877]
    assert shares(surname=last, zip=zips, first_name=first) == pytest.approx(joint / joint.sum(axis=1, keepdims=True))


def test_what_is_unknown_is_left_out_of_the_estimate():
    by_name = surgeo.SurnameModel().get_probabilities(pd.Series(SURNAMES))[RACES].to_numpy()
    assert shares(surname=SURNAMES, zip="99999") == pytest.approx(by_name, abs=1e-3)  # the table is rounded
    by_place = surgeo.GeocodeModel().get_probabilities(pd.Series(ZIPS))[RACES].to_numpy()
    assert shares(surname="Qqzzx", zip=ZIPS) == pytest.approx(by_place)
    # The 2010 Census counted 63.7 %, 12.2 %, 4.8 %, 0.7 %, 1.9 % and 16.3 %. The tables add Puerto Rico.
    assert shares(surname=[None], zip=[None])[0] == pytest.approx([0.637, 0.122, 0.048, 0.007, 0.019, 0.163], abs=0.011)
    assert shares(surname=SURNAMES, zip=ZIPS, first_name="Qqzzx") == pytest.approx(shares(surname=SURNAMES, zip=ZIPS))


def test_untidy_cells_give_the_shares_of_tidy_ones():
    names = {
        " garcía ": "Garcia",
        "Smith, Jr.": "Smith",
        "Olson III": "Olson",
        "O’Brien": "Obrien",
        "Nguyen-Olson": "Nguyen",
        "Qqzzx-Olson": "Olson",
        "de la Cruz": "Delacruz",
        "de la Garcia Olson": "Garcia",
    }
    assert shares(surname=list(names), zip="02121") == pytest.approx(shares(surname=list(names.values()), zip="02121"))
    tidy = shares(surname=["Smith"], zip=["02121"])[0]
    for cell in (2121, 2121.0, "2121.0", "02121-1234", "021211234", 21211234):
        assert shares(surname="Smith", zip=[cell, None])[0] == pytest.approx(tidy)


def test_a_tract_follows_bayes_rule_however_it_is_written():
    place = pd.DataFrame({"state": ["01"], "county": ["001"], "tract": ["020200"]})
    by_place = surgeo.GeocodeModel("TRACT").get_probabilities_tract(place)[RACES].to_numpy()
    assert shares(surname="Qqzzx", **place) == pytest.approx(by_place, abs=0.02)
    expected = by_place * shares(surname=["Smith"], zip="") / shares(surname=[""], zip="")
    tidy = shares(surname="Smith", **place)
    assert tidy == pytest.approx(expected / expected.sum(), abs=0.02)
    for state, county, tract in [(1, 1, 20200), (1.0, 1001, "0202.00"), (1, 1, 202.0), ("AL", None, 1001020200)]:
        assert shares(surname=["Smith"], state=state, county=county, tract=tract) == pytest.approx(tidy)


@pytest.mark.slow
def test_a_review_keeps_every_row_and_tells_no_name(tmp_path):
    frame = applicants().assign(sex=np.resize(["F", "M"], 2000))
    frame.loc[:99, "surname"] = "Qqzzx"
    frame.loc[80:119, "zip"] = None
    frame.loc[200, "surname"] = "GARCIA"
    data = SETTINGS | {"sensitive": ["race", "both"], "crossed": {"both": ["race", "sex"]}}
    data["merge"] = {"race": {"other": ["native", "multiple"]}}
    tables = {
        "review": {"score": "score"},
        "parity": {"favourable": "high", "cut_off": 0.0},
        "crypto": {"backend": "clear"},
    }
    black = shares(surname=frame.surname, zip=frame.zip)[:, RACES.index("black")]
    for report in both_reviews(tmp_path, frame, ["surname", "zip", "sex"], data=data, **tables):
        rates = {"year": 2010, "rows": 2000, "surname": 0.95, "place": 0.98, "first_name": None, "neither": 0.01}
        assert report["left_out"]["bisg"] == {"race": rates}
        assert any("2010 Census" in note and "95.0%" in note for note in report["notes"])
        found = report["review"]["sensitive"]["race"]
        assert list(found["columns"]) == ["income"]
        (group,) = (each for each in found["groups"] if each["group"] == "black")
        assert group["approval_rate"] == pytest.approx(np.average(frame.score >= 0, weights=black), abs=5e-5)
        assert "coverage" not in unheld(report)
        assert "garcia" not in json.dumps(report, default=str).lower()


@pytest.mark.parametrize("column", ["surname", "zip"])
def test_a_low_match_rate_is_no_pass(column):
    frame = applicants()
    frame.loc[:599, column] = "Qqzzx"
    report = reviewed(frame, "score", data=SETTINGS, parity={"cut_off": 0.0})
    assert "coverage" in unheld(report)
    assert any("only 70%" in finding["text"] for finding in report["findings"])


@pytest.mark.parametrize("role", [{"parity": {"given": ["surname"]}}, {"segments": {"by": ["surname"]}}])
def test_names_can_have_no_other_role(role):
    with pytest.raises(InputError, match="people's names"):
        reviewed(applicants(), "score", data=SETTINGS, **role)


def test_without_surgeo_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "surgeo", None)
    bisg._census.cache_clear()
    with pytest.raises(InputError, match=r"fairfhe\[bisg\]"):
        shares(surname=SURNAMES, zip=ZIPS)
