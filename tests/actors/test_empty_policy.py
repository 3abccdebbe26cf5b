"""Ordinary reviews run between two hosts under a policy that names nothing, and give the pooled result."""

import json
import re

import pandas as pd
import pytest

from tests.support.commands import fairfhe, listening, run_audit, sets
from tests.support.paths import ROOT, SHARED, needs_shared_data

pytestmark = pytest.mark.slow

HMDA_AT_COMP = ["applicant_race-1", "applicant_sex", "applicant_age"]
HMDA_ROWS = 8000  # which fit in one ciphertext, and still give a finding in a segment


def over_tcp(home, folder, scenario, data):
    """The report of a scenario, after its dry run."""
    (folder / "policy.toml").write_text("")
    with listening(home, "--data", data, "--policy", folder / "policy.toml") as ml:
        keys = ["--key", home / "comp.key_secret", "--server-key", home / "ml.key"]
        for option in (["--dry-run"], ["--out", folder / "out"]):
            done = fairfhe("comp", scenario, "--connect", ml.endpoint, *keys, *option)
            assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in (folder / "ledger.jsonl").read_text().splitlines()]
    assert sum(event["charged"] for event in events) == 1
    report = json.loads((folder / "out/report.json").read_text())
    assert report["min_cell"] == report["protections"]["policy"]["min_cell"] == 30
    return report


def drafted(folder, at_comp, at_ml, *options):
    done = fairfhe("init", at_comp, "--ml-data", at_ml, *options, "--out", folder / "split.toml")
    assert done.returncode == 0, done.stderr
    return folder / "split.toml"


def test_the_tutorial(home, tmp_path):
    people, scores = ROOT / "examples/people.csv", ROOT / "examples/scores.csv"
    scenario = drafted(tmp_path, people, scores, "--score", "scorecard", "--favourable", "high")
    assert over_tcp(home, tmp_path, scenario, scores)["verdict"] == "fails"


def test_adult_review(home, tmp_path):
    report = over_tcp(home, tmp_path, "adult-review", ROOT / "scenarios/adult-review-ml.csv.gz")
    assert report["rows"]["used"] == 16281


@needs_shared_data
def test_the_hmda_sample_split_in_two(home, tmp_path):
    table = pd.read_csv(SHARED / "hmda_sample.csv.gz", dtype=str, keep_default_na=False)
    table = table.sample(HMDA_ROWS, random_state=0).rename_axis("id")
    table.to_csv(tmp_path / "whole.csv")
    table[HMDA_AT_COMP].to_csv(tmp_path / "comp.csv")
    table.drop(columns=HMDA_AT_COMP).to_csv(tmp_path / "ml.csv")
    scenario = drafted(tmp_path, tmp_path / "comp.csv", tmp_path / "ml.csv", "--score", "approved")
    # The odds ratios of so many controls take minutes under encryption, and have tests of their own.
    draft = re.sub(r"(?m)^given = .*$", "", scenario.read_text()) + '[segments]\nby = ["loan_purpose"]\n'
    scenario.write_text(draft)
    (tmp_path / "pooled.toml").write_text(re.sub(r"\[split\][^[]*", "", draft))
    as_pooled = sets(f"data.path={tmp_path}/whole.csv", "report.min_cell=30")
    split = over_tcp(home, tmp_path, scenario, tmp_path / "ml.csv")
    pooled = run_audit(tmp_path / "pooled.toml", tmp_path / "pooled", *as_pooled)
    assert split["verdict"] == pooled["verdict"]
    for one, other in zip(split["findings"], pooled["findings"], strict=True):
        assert (one["group"], one.get("segment")) == (other["group"], other.get("segment"))
        assert one.get("value") == (other.get("value") and pytest.approx(other["value"], rel=2e-3))
    assert any(finding.get("segment") for finding in split["findings"])
