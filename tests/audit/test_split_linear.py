"""Linear regression on split data: ML keeps its columns, and only the sensitive ones are encrypted."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe import AuditError, InputError
from fairfhe._audit import split_fitters
from fairfhe._ckks import keys
from fairfhe._ckks.embedding import embedding
from fairfhe._evidence.fit_check import solve_linear
from fairfhe._jobs.audit import AuditJob
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._scenario.loading import bundled
from tests.support.commands import comp, fairfhe, finish, listening, run_audit, sets
from tests.support.parties import audit, split_audit
from tests.support.paths import REFERENCE
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import FEATURES, divide, loans, scored


@pytest.mark.slow
def test_adult_split_in_two_equals_statsmodels_with_rare_levels_joined(tmp_path):
    frame = pd.read_csv(bundled()["adult-linear"].with_name("adult-train.csv.gz"))
    options = divide(tmp_path, frame, ["age"])
    report = run_audit(
        "adult-linear", tmp_path / "out", *options, *sets("data.test_path=", "crypto.solve=comp", "report.min_cell=11")
    )
    used = frame.mask(frame == "?").dropna()
    used = used.replace({"native-country": {"Holand-Netherlands": "United-States"}})
    used = used.replace({"occupation": {"Armed-Forces": used.occupation.mode()[0]}})
    married = used["marital-status"].str.startswith("Married")
    used = used.assign(**{"marital-status=Married": married, "marital-status=Unmarried": ~married})
    assert_equals_statsmodels(report, used, np.where(used.income == ">50K", 1, -1))
    stored = json.loads((REFERENCE / "adult-linear.json").read_text())["rounds"]
    assert [each["flagged"] for each in report["rounds"]] == [each["flagged"] for each in stored]
    assert report["cost"]["bytes_to_ml"] < 11e6 + 4 * 8 * 2.1e6  # the keys, and four sets in buckets of eight
    assert report["rows"]["used"] == 30162
    assert report["checked"]
    assert "used its true file" in (tmp_path / "out/report.html").read_text()


def flat(groups):
    """The groups' figures with a column for each number of a calibration curve, so that a tolerance reaches them."""
    curves = [[value for point in curve for value in point.values()] for curve in groups.get("calibration_curve", [])]
    return groups.drop(columns="calibration_curve", errors="ignore").join(pd.DataFrame(curves))


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([0, 2]), st.booleans())
def test_split_equals_pooled(tmp_path_factory, seed, proxy, intercept):
    folder, frame = tmp_path_factory.mktemp("split"), loans(500, seed, proxy)
    frame["y"] = (frame.approved == "yes").astype(int)
    divide(folder, frame, seed=seed)
    shared = {"model": {"intercept": intercept}, "parity": {"given": ["income"], "cuts": {"age": 45}}}
    found, pooled = (
        split_audit(folder, **shared),
        audit(frame, data={"features": FEATURES, "sensitive": ["age", "race"]}, **shared),
    )
    assert_equals_statsmodels(found, frame, frame.y)
    assert found["status"] == pooled["status"]
    for one, other in zip(found["rounds"], pooled["rounds"], strict=True):
        assert (one["flagged"], one["actions"]) == (other["flagged"], other["actions"])
        assert one["evaluation"]["auc"] == pytest.approx(other["evaluation"]["auc"], abs=2e-4)
        for name, figures in other["evaluation"]["sensitive"].items():
            own = one["evaluation"]["sensitive"][name]
            # A split audit needs more rows than these for a group's AUC.
            expected = pd.DataFrame(figures["groups"]).filter(regex="^(?!auc)")
            pd.testing.assert_frame_equal(flat(pd.DataFrame(own["groups"])), flat(expected), rtol=2e-3, atol=1.5e-4)
            assert own.get("score_correlation") == pytest.approx(figures.get("score_correlation"), abs=2e-4)
            assert own["predicted_r2"] == pytest.approx(figures["predicted_r2"], abs=2e-4)


def tampering(position, damage):
    """Alters ML's Sums at that place among them. The clear back end lets a test see what it does."""
    seen = []

    def alter(frame, number):
        message = frames.decode(frame, number)
        if isinstance(message, m.Sums):
            seen.append(number)
            if len(seen) == position + 1:
                parts = list(message.parts)
                values = np.frombuffer(parts[0], complex, offset=1)
                if damage == "swapped":  # each total goes to the next column of its stack
                    stacks = embedding(8192).coefficients(values[None]).reshape(4, -1)
                    values = embedding(8192).slots(np.roll(stacks, 1, axis=0).reshape(1, -1))[0]
                else:
                    values = values + (-(2.0**20) if damage == "overflowed" else 0.05)
                parts[0] = parts[0][:1] + values.tobytes()
                return [frames.encode(m.Sums(parts=tuple(parts)), number)]
        return [frame]

    return alter, seen


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(1, 5), st.sampled_from(["altered", "swapped", "overflowed"]))
def test_a_damaged_sum_fails_the_check(tmp_path_factory, position, damage):
    folder = tmp_path_factory.mktemp("check")
    divide(folder, loans())
    alter, seen = tampering(position, damage)
    report = split_audit(folder, to_comp=alter)
    assert len(seen) > position
    assert (report["status"], report["accepted"]) == ("check-failed", None)


def test_a_damaged_count_of_rows_fails_the_check_and_leaves_no_report(tmp_path):
    divide(tmp_path, loans())
    with pytest.raises(AuditError, match="failed Comp's check.*rows were counted, so there is no report") as raised:
        split_audit(tmp_path, to_comp=tampering(0, "altered")[0])
    assert (raised.value.status, raised.value.exit_code) == ("check-failed", 3)


def test_a_sensitive_level_of_one_row_gets_no_term(tmp_path):
    frame = loans().assign(race=["a", "b"] * 199 + ["a", "c"])
    divide(tmp_path, frame)
    report = split_audit(tmp_path)
    assert "race=c" not in report["rounds"][0]["tests"]["race"]["coef"]
    assert_equals_statsmodels(report, frame.replace({"race": {"c": "b"}}), frame.y)


def test_a_sensitive_column_called_intercept_is_refused(tmp_path):
    divide(tmp_path, loans().rename(columns={"age": "intercept"}), ["intercept"])
    with pytest.raises(InputError, match="'intercept' would have two meanings"):
        split_audit(tmp_path, data={"sensitive": ["intercept"]})


def many_levels(count):
    rows = np.arange(30 * count)
    return loans(len(rows)).assign(age=[f"a{i}" for i in rows % count], race=[f"r{i}" for i in rows // 30])


def test_too_many_groups_are_refused_before_encryption(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "generate", None)
    frame, sensitive = many_levels(170), ["age", "race", "faith"]
    divide(tmp_path, frame.assign(faith=frame.race.sample(frac=1, random_state=0).to_numpy()), sensitive)
    with pytest.raises(InputError, match="510 encrypted columns, and the limit is 500"):
        split_audit(tmp_path, data={"sensitive": sensitive})


@pytest.mark.slow
def test_too_many_sensitive_terms_are_refused_before_any_figure(tmp_path, monkeypatch):
    monkeypatch.setattr(AuditJob, "run", None)
    divide(tmp_path, many_levels(130))
    with pytest.raises(InputError, match="768 encrypted columns, and the limit is 500"):
        split_audit(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["pyfhel", "tenseal"])
def test_a_fit_is_within_tolerance_or_refused(tmp_path, monkeypatch, backend):
    overlaps = []
    monkeypatch.setattr(split_fitters, "solve_linear", lambda *a: overlaps.append(a[0]) or solve_linear(*a))
    for closeness, status in ((1e-2, "accepted"), (2e-4, "check-failed")):
        frame, noise = loans(2000), np.random.default_rng(1).normal(size=(2, 2000))
        frame["tenure"] = frame.age / 12 + closeness * noise[0]
        frame["y"] = frame.age / 12 + frame.income / 2e4 + 2 * closeness * noise[1]
        divide(tmp_path, frame)
        split_audit(tmp_path, audit={"alpha": 1e-300, "keep": {"tenure": "tested"}})
        exact = overlaps[-1]
        report = split_audit(tmp_path, backend, audit={"alpha": 1e-300, "keep": {"tenure": "tested"}})
        assert report["status"] == status
        assert 0 < np.abs(overlaps[-1] - exact).max() < 2 * split_fitters.CKKS_NOISE
        if status == "accepted":
            assert_equals_statsmodels(report, frame, frame.y)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"race": [0] * 399 + [1]}, {}, "one value in all but a few rows"),
        ({}, {"parity": {"cuts": {"agee": 40}}}, "'agee', which is not a sensitive"),
        ({}, {"parity": {"cuts": {"race": 2}}}, "cannot be cut"),
        ({}, {"parity": {"reference": {"race": "z"}}}, "'z' is not among"),
        ({}, {"parity": {"cuts": {"age": 75}, "reference": {"age": "75 and over"}}}, "'75 and over' has under 11 rows"),
        ({}, {"data": {"merge": {"race": {"other": ["x", "z"]}}}}, "no level 'x'"),
        ({}, {"data": {"features": ["income", "age"]}}, "'age' is named twice"),
        ({}, {"data": {"sensitive": ["id"]}}, "'id' is named twice"),
        ({"race=b": np.arange(400)}, {"data": {"features": ["race=b"]}}, "'race=b' would have two meanings"),
        ({}, {"parity": {"cut_off": 700}}, "cut_off is 700"),
        ({}, {"parity": {"cut_off": 700}, "split": {"scores": ["tenure"]}}, "outside the range of the scores"),
    ],
)
def test_refusals(tmp_path, change, settings, message):
    divide(tmp_path, loans().assign(**change))
    with pytest.raises(InputError, match=message):
        split_audit(tmp_path, **settings)


@pytest.mark.slow
def test_split_data_on_two_hosts(home, tmp_path):
    frame = scored(500)
    divide(tmp_path, frame)
    options = sets(f"data.path={tmp_path}/comp.csv", "split.key=id", "split.scores=gbm", "split.ml_path=unread.csv")
    with listening(home, "--data", tmp_path / "ml.csv") as ml:
        report = finish(comp(home, ml.endpoint, tmp_path / "out", *options))
        done = fairfhe(*comp(home, ml.endpoint, tmp_path / "bad", *options, *sets("data.target=why")))
    assert_equals_statsmodels(report, frame, frame.y)
    assert report["scenario"]["split"]["ml_path"] is None
    assert "Encrypted parity test of gbm" in (tmp_path / "out/report.html").read_text()
    assert done.returncode == 2
    assert "its file has no column 'why'" in done.stderr
