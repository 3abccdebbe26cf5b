"""The files that release 0.3.0 stored, which every later release must open."""

import json
import shutil
from pathlib import Path

import pytest
import tomli

from tests.support.commands import fairfhe

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def succeeds(folder, line):
    done = fairfhe(*line.split(), cwd=folder)
    assert done.returncode == 0, done.stderr


def test_a_signed_programme_verifies_and_compares_and_its_key_still_signs(folder):
    succeeds(folder, "verify year --signer compliance.signing")
    succeeds(folder, "run year.toml --out again")
    succeeds(folder, "compare year again --out compared")
    succeeds(folder, "sign again --key compliance.signing_secret")
    stored, again = (json.loads((folder / name / "summary.json").read_text()) for name in ("year", "again"))
    assert again.keys() >= stored.keys()
    assert [each["name"] for each in again["reviews"]] == ["Withdrawals", "Overrides"]


def test_a_catalogue_gives_a_draft(folder):
    succeeds(folder, "init people.csv --ml-catalogue catalogue.json --score action --out again.toml")
    stored, again = (tomli.loads((folder / name).read_text()) for name in ("review.toml", "again.toml"))
    assert again["review"] == stored["review"]
    assert again["split"]["key"] == "id"
