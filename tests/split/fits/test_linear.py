"""Split data: ML keeps its columns, and only the sensitive ones are encrypted."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe import InputError, parity
from fairfhe import _keys as keys
from fairfhe._fitting.check import solve_linear
from fairfhe._keys import generate
from fairfhe._protocol import frames
from fairfhe._protocol import messages as m
from fairfhe._scenario.settings import bundled
from fairfhe._split.fits.linear import comp as split_comp
from fairfhe._split.fits.linear import precision
from tests.support.commands import comp, fairfhe, finish, listening, run_audit, sets
from tests.support.parties import audit, split_audit
from tests.support.reference import assert_equals_reference, assert_equals_statsmodels
from tests.support.tables import FEATURES, divide, loans, write_scenario


def test_adult_split_in_two_equals_the_pooled_audit(tmp_path):
    options = divide(tmp_path, pd.read_csv(bundled()["adult-linear"].with_name("adult-train.csv.gz")), ["age"])
    report = run_audit("adult-linear", tmp_path / "out", *options, *sets("data.test_path=", "crypto.solve=comp"))
    assert_equals_reference(report, "adult-linear")
    assert report["cost"]["bytes_to_ml"] < 40e6 and report["rows"]["used"] == 30162
    assert report["checked"] and "used its true file" in (tmp_path / "out/report.html").read_text()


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
            expected = pd.DataFrame(figures["groups"]).filter(regex="^(?!adjusted_odds)")  # those are for reviews
            pd.testing.assert_frame_equal(pd.DataFrame(own["groups"]), expected, rtol=2e-3, atol=1e-5)
            assert own.get("score_correlation") == pytest.approx(figures.get("score_correlation"), abs=2e-4)
            assert own["predicted_r2"] == pytest.approx(figures["predicted_r2"], abs=2e-4)


def test_unmatched_rows_are_counted_and_duplicates_refused(tmp_path):
    frame = loans()
    divide(tmp_path, frame.assign(age=frame.age.mask(frame.index == 9), income=frame.income.mask(frame.index == 8)))
    own, theirs = (pd.read_csv(tmp_path / name) for name in ("comp.csv", "ml.csv"))
    own[own.id >= 2].to_csv(tmp_path / "comp.csv", index=False)
    theirs[theirs.id < 397].to_csv(tmp_path / "ml.csv", index=False)
    report, used = split_audit(tmp_path), frame[2:397].drop([8, 9])
    assert report["rows"] == {
        "read": 398,
        "used": 393,
        "dropped": 5,
        "read_by_ml": 397,
        "unmatched_at_comp": 3,
        "unmatched_at_ml": 3,
    }
    assert_equals_statsmodels(report, used, used.y)
    for name, table in (("ml.csv", theirs), ("comp.csv", own)):
        pd.concat([table, table[table.id == 7]]).to_csv(tmp_path / name, index=False)
        with pytest.raises(InputError, match=f"{name}: key 'id' has duplicates: '7'"):
            split_audit(tmp_path)
    with pytest.raises(InputError, match='needs solve = "comp"'):
        split_audit(tmp_path, crypto={"solve": "ml"})


def scored(rows=3000):
    frame = loans(rows)
    return frame.assign(
        gbm=np.tanh(frame.tenure) + 0.02 * (frame.race == "a") + 0.002 * frame.age + 0.3 * np.sin(frame.income)
    )


def encrypted_parity(folder, options):
    done = fairfhe(*f"parity comp.csv --ml-data ml.csv --key id --score gbm --json {options}".split(), cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("sensitive", ["age", "race"])
def test_the_encrypted_parity_test_equals_the_one_party_test(tmp_path, sensitive):
    frame = scored()
    frame["age"] = np.random.default_rng(1).permutation(frame.age) + 3 * frame.tenure
    divide(tmp_path, frame)
    found = encrypted_parity(tmp_path, f"--sensitive {sensitive} --given tenure")
    expected = parity.rcot(frame.gbm, frame[sensitive], frame.tenure)
    assert found["backend"] == "pyfhel" and 0.001 < expected.p_value < 0.995
    assert found["p_value"] == pytest.approx(expected.p_value, rel=1e-3)


def test_the_encrypted_test_holds_for_rare_events_and_skewed_columns(tmp_path):
    frame = loans(4000).assign(race=np.where(np.arange(4000) < 40, "small", "large"))
    frame["gbm"] = (frame.index % 50 == 45) * 1
    divide(tmp_path, frame)
    found = encrypted_parity(tmp_path, "--sensitive race --given income --given tenure")
    expected = parity.rcot(frame.gbm, frame.race, frame[["income", "tenure"]])
    assert (found["statistic"], found["p_value"]) == pytest.approx((expected.statistic, expected.p_value), rel=1e-3)
    assert found["p_value"] > 0.5


def test_the_ids_of_one_group_never_go_to_ml(tmp_path):
    divide(tmp_path, loans())
    (tmp_path / "ml.csv").unlink()  # so the refusal cannot have come after ML's answer
    with pytest.raises(InputError, match="'race' has one value"):
        split_audit(tmp_path, data={"only": {"race": ["a"]}})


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
                if damage == "swapped":
                    parts[0], parts[-1] = parts[-1], parts[0]
                else:
                    parts[0] = parts[0][:1] + (values + {"altered": 0.05, "overflowed": -(2.0**20)}[damage]).tobytes()
                return [frames.encode(m.Sums(parts=tuple(parts)), number)]
        return [frame]

    return alter, seen


@settings(max_examples=12)
@given(st.integers(0, 9), st.sampled_from(["altered", "swapped", "overflowed"]))
def test_a_damaged_sum_fails_the_check(tmp_path_factory, position, damage):
    folder = tmp_path_factory.mktemp("check")
    divide(folder, loans())
    alter, seen = tampering(position, damage)
    report = split_audit(folder, to_comp=alter)
    assert len(seen) > position and (report["status"], report["accepted"]) == ("check-failed", None)


def test_a_sensitive_column_called_intercept_is_refused(tmp_path):
    divide(tmp_path, loans().rename(columns={"age": "intercept"}), ["intercept"])
    with pytest.raises(InputError, match="'intercept' would have two meanings"):
        split_audit(tmp_path, data={"sensitive": ["intercept"]})


def test_too_many_sensitive_levels_are_refused_before_encryption(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "generate", None)
    rows = np.arange(3900)
    divide(tmp_path, loans(3900).assign(age=[f"a{i}" for i in rows % 130], race=[f"r{i}" for i in rows // 30]))
    with pytest.raises(InputError, match="525 encrypted columns, and the limit is 500"):
        split_audit(tmp_path)


@pytest.mark.parametrize("backend", ["pyfhel", "tenseal"])
def test_a_fit_is_within_tolerance_or_refused(tmp_path, monkeypatch, backend):
    overlaps = []
    monkeypatch.setattr(split_comp, "solve_linear", lambda *a: overlaps.append(a[0]) or solve_linear(*a))
    for closeness, status in ((1e-2, "accepted"), (2e-4, "check-failed")):
        frame, noise = loans(2000), np.random.default_rng(1).normal(size=(2, 2000))
        frame["tenure"] = frame.age / 12 + closeness * noise[0]
        frame["y"] = frame.age / 12 + frame.income / 2e4 + 2 * closeness * noise[1]
        divide(tmp_path, frame)
        split_audit(tmp_path, audit={"alpha": 1e-300, "keep": {"tenure": "tested"}})
        exact = overlaps[-1]
        report = split_audit(tmp_path, backend, audit={"alpha": 1e-300, "keep": {"tenure": "tested"}})
        assert report["status"] == status and 0 < np.abs(overlaps[-1] - exact).max() < 2 * precision.CKKS_NOISE
        if status == "accepted":
            assert_equals_statsmodels(report, frame, frame.y)


@pytest.mark.parametrize("options", ["--sensitive race --reference 2", "--sensitive age --at 50"])
def test_the_encrypted_command_forms_the_plain_commands_groups(tmp_path, options):
    frame = scored(600)
    frame["race"] = frame.race.map({"a": 1, "b": 2, "c": 5})
    divide(tmp_path, frame)
    frame.to_csv(tmp_path / "all.csv")
    options += " --favourable high --cut-off 0.2"
    found = encrypted_parity(tmp_path, options)
    plain = fairfhe("parity", "all.csv", *f"--score gbm --test rcot --json {options}".split(), cwd=tmp_path)
    expected = json.loads(plain.stdout)
    assert found.get("cut") == expected.get("cut")
    assert found["p_value"] == pytest.approx(expected["p_value"], abs=1e-3)
    pd.testing.assert_frame_equal(pd.DataFrame(found["groups"]), pd.DataFrame(expected["groups"]), rtol=2e-3)


@pytest.mark.parametrize("races", [["a"] * 200 + ["b"] * 197, ["a"] * 397])
def test_small_groups_are_withheld(tmp_path, races):
    divide(tmp_path, scored(400).assign(race=[*races, "c", "c", "c"]))
    found = encrypted_parity(tmp_path, "--sensitive race --favourable high")
    assert found["groups"][-1] == {
        "group": "c",
        "rows": 3,
        "reference": False,
        "smd": None,
        "status": "insufficient evidence: withheld",
    }
    assert (found["p_value"] is None) == ("b" not in races) and found["warnings"]


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"race": ["a", "b"] * 199 + ["a", "c"]}, {}, "Level 'c' of 'race' has 1 matched rows"),
        ({"race": [0] * 399 + [1]}, {}, "one value in all but 1 matched"),
        ({}, {"parity": {"cuts": {"agee": 40}}}, "'agee', which is not a sensitive"),
        ({}, {"parity": {"cuts": {"race": 2}}}, "cannot be cut"),
        ({}, {"parity": {"reference": {"race": "z"}}}, "'z' is not among"),
        ({}, {"parity": {"cuts": {"age": 75}, "reference": {"age": "75 and over"}}}, "and needs 30"),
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


@pytest.mark.parametrize(("at_comp", "at_ml"), [("{:04}", "{}"), ("{}", "{:,}"), ("a{}", "A{}")])
def test_keys_that_are_written_differently_are_refused(tmp_path, at_comp, at_ml):
    frame = loans().set_axis(range(800, 1200))
    for name, form, columns in (("comp", at_comp, ["age", "race"]), ("ml", at_ml, [*FEATURES, "y"])):
        frame[columns].rename(index=form.format).to_csv(tmp_path / f"{name}.csv", index_label="id")
    with pytest.raises(InputError, match="only in leading zeros, letter case or separators"):
        split_audit(tmp_path)


def test_a_dry_run_says_why_rows_are_dropped(tmp_path):
    frame = scored(400)
    frame = frame.assign(gbm=frame.gbm.mask(frame.index < 2)).rename(index={5: "NA", 6: "NA", 7: "?"})
    options = [*divide(tmp_path, frame), *sets("split.scores=gbm", "data.missing=?", "parity.given=")]
    done = fairfhe("run", write_scenario(tmp_path, frame), "--dry-run", *options, cwd=tmp_path)
    for line in ("395 used", "3 of Comp's rows lack a key", "gbm is missing in 2 rows", "job=nurse"):
        assert line in done.stdout, done.stderr
    assert not (tmp_path / "audits").exists()


def test_neither_side_is_sent_the_others_values(tmp_path, monkeypatch):
    made, frame = [], scored(600)
    monkeypatch.setattr(keys, "generate", lambda parameters: made.append(generate(parameters)) or made[-1])

    def overheard(frame):
        divide(tmp_path, frame)
        no_flags = {"alpha": 1e-300}  # ML is meant to learn which terms were removed
        report = split_audit(tmp_path, "pyfhel", {"scores": ["gbm"]}, data={"sensitive": ["age"]}, audit=no_flags)
        sides = (report[side] for side in ("sent_to_ml", "sent_to_comp"))
        return report, *([frames.decode(f, i) for i, f in enumerate(side)] for side in sides)

    def plain(messages):
        return [message for message in messages if not isinstance(message, m.KeyPiece | m.SensitiveColumn)]

    # Comp's plain messages do not depend on who has which age, and its file's order does not show.
    report, to_ml, to_comp = overheard(frame)
    assert plain(to_ml) == plain(overheard(frame.assign(age=frame.age.to_numpy()[::-1]))[1])
    unit = (frame.age - frame.age.mean()) / np.linalg.norm(frame.age - frame.age.mean())
    assert not any(np.float64(x).tobytes()[2:] in f for x in (*frame.age[:5], *unit[:5]) for f in report["sent_to_ml"])
    # A ciphertext repeats at most 32 totals through its slots. The plain numbers are too few to hold a column.
    sums = [part for message in to_comp if isinstance(message, m.Sums) for part in message.parts]
    assert sums and all(
        np.ptp(made[0].decrypt_complex(part).view(float).reshape(-1, 32), axis=0).max() < 3e-9 for part in sums
    )
    facts = b"".join(frames.encode(message, 0) for message in to_comp if not isinstance(message, m.Sums))
    assert len(facts) < 8 * len(frame)
    values = frame[["income", "tenure", "gbm", "y"]].to_numpy().ravel()
    assert not any(form in facts for x in values for form in (x.tobytes(), x.tobytes()[::-1], f"{x}".encode()))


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
    assert done.returncode == 2 and "its file has no column 'why'" in done.stderr
