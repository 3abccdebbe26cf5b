"""Crossed sensitive features."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, count, selection_rate

from fairfhe import InputError
from fairfhe._rows.sensitive import read_sensitive
from fairfhe._scenario.loading import validate
from fairfhe._tables.table import Table
from tests.support.parties import audit, both_reviews, reviewed, split_audit, unheld
from tests.support.tables import divide

DECISION = {"review": {"score": "score"}, "parity": {"cut_off": 0.0, "favourable": "high"}}


def people(rows=3000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "race": rng.choice(["White", "Black", "Chinese", "Korean"], rows, p=[0.5, 0.3, 0.1, 0.1]),
            "sex": rng.choice(["Female", "Male"], rows),
            "age": rng.integers(20, 90, rows),
            "income": rng.normal(size=rows),
            "p_black": rng.uniform(size=rows),
        }
    )
    return frame.assign(score=frame.income + rng.normal(size=rows))


def groups(report, name="both"):
    return {group["group"]: group for group in report["review"]["sensitive"][name]["groups"]}


@pytest.mark.slow
@pytest.mark.parametrize("cut", [None, 50])
def test_the_figures_are_fairlearns_pooled_and_split(tmp_path, cut):
    frame = people()
    data = {
        "sensitive": ["both"],
        "crossed": {"both": ["race", "sex", "age"]},
        "merge": {"race": {"Asian": ["Chinese", "Korean"]}},
    }
    parity = DECISION["parity"] | {"cuts": {"age": cut} if cut else {}}
    tables = DECISION | {"parity": parity, "crypto": {"backend": "clear"}}
    pooled, split = both_reviews(tmp_path, frame, ["race", "sex", "age"], data=data, **tables)
    at = cut or 62
    parts = frame[["race", "sex"]].replace({"Chinese": "Asian", "Korean": "Asian"})
    parts["age"] = np.where(frame.age >= at, f"{at} and over", f"under {at}")
    approved = frame.score >= 0
    metrics = {"rows": count, "approval_rate": selection_rate}
    expected = MetricFrame(metrics=metrics, y_true=approved, y_pred=approved, sensitive_features=parts).by_group
    for report in (pooled, split):
        found = groups(report)
        assert len(found) == len(expected) == 12
        for labels, figures in expected.iterrows():
            assert [found[" & ".join(labels)][name] for name in metrics] == pytest.approx(list(figures), abs=5e-5)
        assert set(report["review"]["sensitive"]["both"]["columns"]) == {"income", "p_black"}
    assert not any(word in frame for frame in split["sent_to_ml"] for word in (b"Korean", b'"race"', b'"sex"'))


def test_shares_are_multiplied_by_the_known_part():
    frame = people()
    data = {"crossed": {"both": ["proxy", "sex"]}, "shares": {"proxy": ["p_black"]}}
    found = groups(reviewed(frame, "score", "both", data=data, parity={"cut_off": 0.0}))
    expected = np.average(frame.score >= 0, weights=frame.p_black * (frame.sex == "Female"))
    assert found["p_black & Female"]["approval_rate"] == pytest.approx(expected, abs=5e-5)
    assert len(found) == 4


def test_a_non_answer_in_a_part_is_neither_reference_nor_finding():
    frame = people()
    frame.loc[:1999, "race"] = "Not provided"
    frame.loc[:1999, "score"] -= 2
    report = reviewed(frame, "score", "both", data={"crossed": {"both": ["sex", "race"]}}, parity={"cut_off": 0.0})
    (reference,) = (name for name, group in groups(report).items() if group["reference"])
    assert reference.endswith("White")
    assert not any("Not provided" in (finding.get("group") or "") for finding in report["findings"])
    assert "coverage" in unheld(report)


@pytest.mark.parametrize(("penalty", "expected"), [(0, set()), (5, {"coverage"})])
def test_many_small_groups_break_a_check_only_if_they_fare_differently(penalty, expected):
    frame = people()
    frame.loc[:499, "race"] = [f"nation {row % 25}" for row in range(500)]
    frame.loc[:499, "score"] -= penalty
    report = reviewed(frame, "score", "both", data={"crossed": {"both": ["race", "sex"]}}, parity={"cut_off": 0.0})
    assert unheld(report) == expected


def test_an_audit_is_that_of_a_column_crossed_by_hand(tmp_path):
    frame = people().drop(columns="age")
    data = {"target": "score", "sensitive": ["both"], "features": None, "baseline": {"both": "White & Male"}}
    data["merge"] = {"both": {"Asian men": ["Chinese & Male", "Korean & Male"]}}
    by_hand = audit(frame.assign(both=frame.race + " & " + frame.sex).drop(columns=["race", "sex"]), data=data)
    data["crossed"] = {"both": ["race", "sex"]}
    divide(tmp_path, frame, ["race", "sex"])
    for report in (audit(frame, data=data), split_audit(tmp_path, data=data)):
        found, expected = (each["rounds"][0]["tests"]["both"]["coef"] for each in (report, by_hand))
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_score_that_reads_a_part_is_a_finding():
    report = reviewed(people(), "score", "both", data={"crossed": {"both": ["race", "sex"]}}, review={"reads": "sex"})
    assert "The score uses both itself. It reads sex." in [finding["text"] for finding in report["findings"]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"crossed": {"both": ["a", "b"]}, "shares": {"a": ["p_black"], "b": ["p_black"]}}, "independent"),
        ({"crossed": {"both": ["race", "income"]}}, "needs groups"),
        ({"crossed": {"both": ["race", "sex"]}, "features": ["sex"]}, "no other role"),
        ({"crossed": {"other": ["race", "sex"]}}, "never examined"),
    ],
)
def test_a_crossing_that_would_mislead_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        reviewed(people(), "score", "both", data=data)


def test_a_code_in_a_part_is_not_taken_for_an_age():
    frame, data = people(), {"crossed": {"both": ["age", "sex"]}}
    frame.loc[:199, "age"] = 8888
    with pytest.raises(InputError, match="code 8888"):
        reviewed(frame, "score", "both", data=data)
    found = groups(reviewed(frame, "score", "both", data=data | {"codes": {"age": [8888]}}))
    assert found["missing (8888) & Female"]["rows"] == (frame.sex[:200] == "Female").sum()


def test_a_test_file_is_cut_as_the_training_file_is():
    frame = people()
    data = {"path": "", "target": "score", "sensitive": "both", "crossed": {"both": ["age", "sex"]}}
    scenario = validate({"data": data}, "test")
    trained, _ = read_sensitive(Table(frame, "training", ""), scenario)
    young, _ = read_sensitive(Table(frame[frame.age < 62], "test", ""), scenario, trained)
    assert young["both"].levels == ("under 62 & Female", "under 62 & Male")


def test_ml_is_told_nothing_of_names_or_places():
    data = {"path": "", "sensitive": "both", "crossed": {"both": ["race", "sex"]}, "categorical": ["postal", "sex"]}
    data["bisg"] = {"race": {"surname": "family", "zip": "postal"}}
    told = validate({"data": data, "split": {"key": "id"}} | DECISION, "test").for_ml().model_dump_json()
    assert not any(word in told for word in ("race", "sex", "family", "postal"))
