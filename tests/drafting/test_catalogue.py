"""A catalogue holds no cell of a few people, and gives the draft that the pooled table would."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import tomli
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from fairfhe._drafting.catalogue import load_catalogue
from fairfhe._drafting.describing import describe
from fairfhe._drafting.joining import MlFile, plan_split
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.text import as_toml
from fairfhe._errors import InputError
from fairfhe._split.wanted import wanted_by
from fairfhe._tables.files import from_frame
from tests.support.drafts import draft, split_draft
from tests.support.paths import ROOT, SHARED, needs_shared_data

ROWS = 240
PEOPLE, SCORES = (pd.read_csv(ROOT / f"examples/{name}.csv", nrows=900) for name in ("people", "scores"))


def awkward(rng, few):
    """A table in which `few` rows of each column hold something that the others do not."""

    def with_rare(common, rare):
        cells = np.resize(np.array(common, object), ROWS)
        cells[:few] = rare
        return rng.permutation(cells)

    spread = rng.permutation(np.arange(1000, 1000 + 100 * ROWS, 100))
    return pd.DataFrame(
        {
            "loan_id": [f"Zid{row}Z" for row in range(ROWS)],
            "account": rng.permutation(ROWS) + 5_550_000,
            "decision": with_rare(["Approved", "Denied", "Approved", "Withdrawn"], "Denied ZoddZ"),
            "status": with_rare([1, 2], 4321),
            "default": with_rare(["yes", "no"], "ZmaybeZ"),
            "product": with_rare(["fixed", "floating", None], [f"Zproduct{row % 2}Z" for row in range(few)]),
            "branch": [f"Zbranch{row}Z" for row in rng.integers(0, rng.integers(5, 90), ROWS)],
            "income": np.where(np.arange(ROWS) < min(few, 2), 987_654_321, spread),
            "debt": with_rare(spread + 7, "ZrefusedZ"),
            "assets": with_rare(spread + 3, [f"Z{row}x{row}Z" for row in range(few)]),
            "fico": with_rare(rng.integers(600, 800, ROWS), 99_999),
            "apr": with_rare(rng.uniform(3, 9, ROWS).round(5), 9999),
            "score": rng.uniform(0, 1, ROWS).round(7),
            "opened": with_rare(["2020-01-05", "2021-03-04"], "2019-07-23"),
        }
    ).astype("string")


@pytest.mark.slow
@seed(39)
@settings(max_examples=8, deadline=None, database=None)
@given(st.integers(0, 1000), st.integers(1, 29), st.sampled_from([11, 30]))
def test_no_id_and_no_value_of_a_few_rows_is_in_a_catalogue(number, few, floor):
    frame = awkward(np.random.default_rng(number), few)
    catalogue = describe(from_frame(frame), min_cell=floor)
    text = catalogue.as_text()
    numbers = set(map(float, re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d)", "", text))))
    for name, cells in frame.items():
        counts = cells.value_counts()
        rare = counts.index[counts < floor]
        rare_numbers = pd.to_numeric(rare, errors="coerce")
        assert not [cell for cell in rare[rare_numbers.isna()] if cell in text], name
        # Another column's bin edge may equal a value of this one by chance.
        edges = {edge for part in catalogue.drafts for role in part.others if role.name != name for edge in role.bins}
        assert not set(rare_numbers.dropna()) & (numbers - edges), name
    binned = [role.bins for part in catalogue.drafts for role in part.others if role.name == "income" and role.bins]
    assert binned
    for bins in binned:
        assert np.bincount(np.digitize(frame.income.astype(float), bins)).min() >= floor


def split_settings(text):
    found = tomli.loads(text)
    assert found.pop("split").keys() == {"key"}
    return found


def from_catalogue(comp, ml, **options):
    """The draft from a catalogue that was made with no option."""
    return as_toml(*plan_split(from_frame(comp), "t.csv", DraftOptions(**options), MlFile(describe(from_frame(ml)))))


def test_one_step_and_two_give_the_pooled_draft():
    options = {"score": "scorecard", "favourable": "high"}
    text = from_catalogue(PEOPLE, SCORES, **options)
    assert text == split_draft(PEOPLE, SCORES, **options)
    pooled = tomli.loads(draft(from_frame(PEOPLE.merge(SCORES)), **options))
    del pooled["data"]["id"]
    assert split_settings(text) == pooled


@pytest.mark.slow
@needs_shared_data
def test_the_hmda_sample_in_two_gives_the_pooled_draft():
    frame = pd.read_csv(SHARED / "hmda_sample.csv.gz", nrows=8000, dtype=str, keep_default_na=False)
    keyed, at_comp = frame.assign(key=frame.index), ["applicant_race-1", "applicant_sex", "applicant_age"]
    text = from_catalogue(keyed[["key", *at_comp]], keyed.drop(columns=at_comp), score="approved")
    assert split_settings(text) == tomli.loads(draft(from_frame(frame), score="approved"))


def test_what_is_handed_to_ml_does_not_depend_on_comps_file():
    other = PEOPLE.assign(ethnicity=np.resize(["Hispanic", "Not Hispanic", "Not Hispanic"], 900), age=SCORES.fico // 10)
    drafts = [split_draft(comp, SCORES, score="scorecard", favourable="high") for comp in (PEOPLE, other)]
    one, another = (wanted_by(tomli.loads(text), "t") for text in drafts)
    assert one == another
    assert sorted(one.columns) == sorted(SCORES.columns)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"score": "dti", "favourable": "low"}, "Ask ML for one from `fairfhe describe FILE --score dti --favourable"),
        ({"score": "scorecrad"}, "scorecard"),
        ({"score": "scorecard"}, "Give --favourable high"),
    ],
)
def test_a_refusal_says_what_to_do(options, words):
    with pytest.raises(InputError, match=words):
        from_catalogue(PEOPLE, SCORES, **options)


def test_a_catalogue_of_another_format_is_refused(tmp_path):
    (tmp_path / "c.json").write_text(json.dumps({"format": 2, "min_cell": 11, "columns": []}))
    with pytest.raises(InputError, match="no catalogue of format 1"):
        load_catalogue(tmp_path / "c.json")
