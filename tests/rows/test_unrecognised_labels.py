"""Labels beside known races, ethnicities or sexes that may be no group of people."""

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError
from tests.support.parties import group_of, reviewed, unheld

DECISIONS = {"parity": {"cut_off": 0.5}}


def decisions(rows, rates=None):
    """So many rows of each label, of which 70 % are approved unless `rates` says otherwise."""
    approved = [np.arange(count) % 100 < (rates or {}).get(label, 70) for label, count in rows.items()]
    return pd.DataFrame({"race": np.repeat(list(rows), list(rows.values())), "ok": np.concatenate(approved) * 1})


@pytest.mark.parametrize(
    "labels", [("White", "Black", "Unanswered"), ("M", "F", "U"), ("5 - White", "3 - Black", "41")]
)
def test_an_unknown_label_is_judged_but_is_no_reference_and_no_coverage(review, labels):
    frame = decisions(dict(zip(labels, (1500, 1000, 4000), strict=True)))
    report = review(frame, "ok", data={"categorical": ["race"]}, **DECISIONS)
    assert report["verdict"] == "inconclusive"
    assert unheld(report) == {"coverage"}
    assert group_of(report, labels[0])["reference"]
    assert any(figure["group"] == labels[2] for figure in report["figures"])
    assert any(f"“{labels[2]}”" in note and "data.groups.race" in note for note in report["notes"])


@pytest.mark.parametrize("data", [{"groups": {"race": ["romani"]}}, {"merge": {"race": {"Sinti": ["Romani"]}}}])
def test_a_label_that_the_scenario_names_is_a_group_and_is_not_sent_to_ml(tmp_path, data):
    frame = decisions({"White": 1500, "Black": 1000, "Romani": 4000})
    report = reviewed(frame, "ok", folder=tmp_path, data=data, **DECISIONS)
    assert report["verdict"] == "meets"
    assert b"romani" not in b"".join(report["sent_to_ml"]).lower()


@pytest.mark.parametrize(
    "labels",
    [
        ("a", "b", "f"),
        ("Non-Hispanic White", "Amer-Indian-Eskimo", "2 or more minority races"),
        ("Male", "Female", "Other"),
    ],
)
def test_known_labels_and_arbitrary_ones_meet_the_policy(labels):
    assert (
        reviewed(decisions(dict(zip(labels, (1500, 1000, 4000), strict=True))), "ok", **DECISIONS)["verdict"] == "meets"
    )


def test_a_list_of_groups_closes_a_column_of_arbitrary_labels():
    frame = decisions({"a": 1500, "b": 1000, "c": 4000})
    assert "coverage" in unheld(reviewed(frame, "ok", data={"groups": {"race": ["a", "b"]}}, **DECISIONS))
    with pytest.raises(InputError, match="names no sensitive feature"):
        reviewed(frame, "ok", data={"groups": {"rase": ["a"]}})


@pytest.mark.parametrize(
    ("rows", "rate", "holds"),
    [({"Black": 1000, "41": 100}, 70, True), ({"Black": 1000, "41": 2000}, 58, False), ({"41": 2000}, 70, False)],
)
def test_fewer_unknown_rows_stop_a_pass_only_if_they_could_hide_a_gap(rows, rate, holds):
    report = reviewed(decisions({"White": 4000} | rows, {"41": rate}), "ok", **DECISIONS)
    assert ("coverage" not in unheld(report)) == holds


def test_a_crossing_with_an_unknown_part_is_unknown():
    frame = decisions({"White": 1500, "Black": 1000, "Skipped": 4000}).assign(band=np.resize(["x", "y"], 6500))
    data = {"crossed": {"both": ["race", "band"]}}
    assert "coverage" in unheld(reviewed(frame, "ok", "both", data=data, **DECISIONS))
    data["groups"] = {"race": ["Skipped"]}
    assert "coverage" not in unheld(reviewed(frame, "ok", "both", data=data, **DECISIONS))
