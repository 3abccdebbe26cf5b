"""How the two files' rows are matched by their keys."""

import pandas as pd
import pytest

from fairfhe import InputError
from tests.support.commands import fairfhe, sets
from tests.support.parties import split_audit
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import FEATURES, divide, loans, scored, write_scenario


def test_unmatched_rows_are_counted_and_duplicates_refused(tmp_path):
    frame = loans()
    divide(tmp_path, frame.assign(age=frame.age.mask(frame.index == 9), income=frame.income.mask(frame.index == 8)))
    own, theirs = (pd.read_csv(tmp_path / name) for name in ("comp.csv", "ml.csv"))
    own[own.id >= 2].to_csv(tmp_path / "comp.csv", index=False)
    theirs[theirs.id < 397].to_csv(tmp_path / "ml.csv", index=False)
    report, trained = split_audit(tmp_path), frame[:397].drop(8)
    assert report["rows"] == {
        "read": 398,
        "used": 393,
        "dropped": 5,
        "read_by_ml": 397,
        "unmatched_at_comp": 3,
        "unmatched_at_ml": 3,
    }
    # The three rows with no group are too few for an indicator, so they have the mean age and the baseline's race.
    rest = trained.index.isin([0, 1, 9])
    trained = trained.assign(age=trained.age.mask(rest, frame.age[2:].drop(9).mean()), race=trained.race.mask(rest))
    assert_equals_statsmodels(report, trained, trained.y)
    for name, table in (("ml.csv", theirs), ("comp.csv", own)):
        pd.concat([table, table[table.id == 7]]).to_csv(tmp_path / name, index=False)
        with pytest.raises(InputError, match=f"{name}: key 'id' has duplicates: '7'"):
            split_audit(tmp_path)
    with pytest.raises(InputError, match='needs solve = "comp"'):
        split_audit(tmp_path, crypto={"solve": "ml"})


@pytest.mark.parametrize(("at_comp", "at_ml"), [("{:04}", "{}"), ("{}", "{:,}"), ("a{}", "A{}")])
def test_keys_that_are_written_differently_are_refused(tmp_path, at_comp, at_ml):
    frame = loans().set_axis(range(800, 1200))
    for name, form, columns in (("comp", at_comp, ["age", "race"]), ("ml", at_ml, [*FEATURES, "y"])):
        frame[columns].rename(index=form.format).to_csv(tmp_path / f"{name}.csv", index_label="id")
    with pytest.raises(InputError, match="only in leading zeros, letter case or separators"):
        split_audit(tmp_path)


@pytest.mark.slow
def test_a_dry_run_says_why_rows_are_dropped(tmp_path):
    frame = scored(400)
    frame = frame.assign(gbm=frame.gbm.mask(frame.index < 2)).rename(index={5: "NA", 6: "NA", 7: "?"})
    options = [*divide(tmp_path, frame), *sets("split.scores=gbm", "data.missing=?", "parity.given=")]
    done = fairfhe("run", write_scenario(tmp_path, frame), "--dry-run", *options, cwd=tmp_path)
    for line in ("395 used", "3 of Comp's rows lack a key", "gbm is missing in 2 rows", "job=nurse"):
        assert line in done.stdout, done.stderr
    assert not (tmp_path / "audits").exists()
