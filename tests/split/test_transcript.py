"""What ML receives, says and records does not depend on Comp's file. docs/method/trust.md names the exceptions."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfhe._jobs.job import Task
from fairfhe._protocol import link as frames
from fairfhe._protocol import messages as m
from fairfhe._protocol.ml_policy import MlPolicy
from fairfhe._scenario.loading import validate
from fairfhe._tables.files import read_table
from tests.support.parties import join, task_of

pytestmark = pytest.mark.slow

ROWS = 6000
SECRET = "Sentinelese"
RACES = ["White", "Black", "Asian", "Hispanic", "Native", "Not provided"]  # which leave room in every bucket
CHANGES = [
    "shuffled",
    "other values",
    "blank race",
    "blank age",
    "coded age",
    "fewer ids",
    "more ids",
    "filtered by sex",
    "rare group",
    "one-race branch",
    "a group that is always denied",
]
CONTROLLED = {"favourable": "high", "given": ["income"]}
DECISION = {"review": {"score": "approved"}, "parity": CONTROLLED}
JOBS = {
    "review": DECISION | {"segments": {"by": ["branch"]}},
    "textbook review": DECISION | {"parity": CONTROLLED | {"form": "linear", "errors": "classical"}},
    "explained review": DECISION | {"parity": CONTROLLED | {"explain": ["dealer"]}, "data": {"features": ["branch"]}},
    "weighted review": DECISION | {"data": {"weights": "weight"}},
    "filtered review": DECISION | {"data": {"only": {"branch": ["A", "B", "C"]}}},
    "clustered prices": {"review": {"score": "score"}, "pricing": {}, "parity": {"cluster": "dealer"}},
    # Unmerged, race fills its bucket of columns, so that one more would show, as the trust page says.
    "score test": {
        "review": {"score": "score"},
        "parity": CONTROLLED,
        "data": {"sensitive": ["race"], "merge": {"race": {"Other": [RACES[2], *RACES[4:]]}}},
    },
    "search": {"review": {"score": "score"}, "parity": {"favourable": "high", "cut_off": 0}, "search": {}},
    "linear audit": {"data": {"target": "score"}},
    "logistic audit": {"model": {"kind": "logistic"}},
}
# The steps of a fit, and the candidates of a search. How many there are is one of the exceptions.
STEPS = ("Shift", "expansion", "trials")


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    """A folder with ML's file, and that table."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("lender")
    table = pd.DataFrame({"income": rng.normal(size=ROWS), "debt": rng.normal(size=ROWS)}).rename_axis("id")
    table["branch"], table["dealer"] = rng.choice(list("ABCD"), ROWS), rng.choice([f"D{n}" for n in range(12)], ROWS)
    table["weight"] = rng.uniform(0.5, 2, ROWS)
    table["score"] = table.income - 0.5 * table.debt + rng.normal(size=ROWS)
    table["approved"] = (table.score > 0) * 1
    table["repaid"] = (table.income + rng.logistic(size=ROWS) > 0) * 1
    table.to_csv(folder / "ml.csv")
    return folder, table


def comps_file(table, changes, seed):
    """Comp's table after these changes, and its own filters."""
    rng = np.random.default_rng(1 + seed * ("other values" in changes))
    people = pd.DataFrame(index=table.index)
    people["race"] = rng.choice(RACES, ROWS, p=[0.4, 0.2, 0.1, 0.1, 0.1, 0.1])
    people["age"], people["sex"] = rng.integers(20, 85, ROWS) * 1.0, rng.choice(["Female", "Male"], ROWS)
    rng = np.random.default_rng(seed)

    def some(count):
        return rng.choice(ROWS, count, replace=False)

    if "one-race branch" in changes:
        people.loc[table.branch == "A", "race"] = "White"
    if "a group that is always denied" in changes:
        people.loc[(people.race == "Asian") & (table.approved == 1), "race"] = "White"
    if "rare group" in changes:
        people.loc[some(rng.integers(1, 11)), "race"] = SECRET
    for change, column, value in [("blank race", "race", None), ("blank age", "age", None), ("coded age", "age", 8888)]:
        if change in changes:
            people.loc[some(rng.choice([1, 7, 400])), column] = value
    if "fewer ids" in changes:
        people = people.drop(index=some(rng.choice([1, 900])))
    if "more ids" in changes:
        people = pd.concat([people, people.head(300).rename(index=lambda key: key + 10**6)])
    if "shuffled" in changes:
        people = people.sample(frac=1, random_state=seed)
    return people.rename_axis("id"), {"sex": ["Female"]} if "filtered by sex" in changes else {}


def what_ml_gets(folder, job, people, filters, *, ml_folder, match="plain", backend="clear"):
    """ML's transcript without the bytes of ciphertexts, its console, and its ledger without the times."""
    people.to_csv(folder / "comp.csv")
    tables = dict(JOBS[job])
    data = {"path": "comp.csv", "sensitive": ["race", "age"], "features": ["income", "debt"], "codes": {"age": [8888]}}
    data |= {"target": None if job == "score test" else "repaid"} | tables.pop("data", {})
    data["only"] = data.get("only", {}) | filters
    data["codes"] = data["codes"] if "age" in data["sensitive"] else {}
    crypto, split = {"backend": backend}, {"key": "id", "match": match}
    scenario = validate(tables | {"data": data, "split": split, "crypto": crypto}, "test")
    kind = job if job == "score test" else "review" if scenario.review else "audit"
    ledger, logged = folder / "ledger.jsonl", []
    limits = MlPolicy(unencrypted=True, audits=5, ledger=str(ledger))
    task = Task(kind, scenario, read_table(folder / "comp.csv"))
    report = join(task, data=ml_folder / "ml.csv", policy=limits, log=logged.append)
    assert report["status"] in ("reviewed", "accepted")
    assert not any(SECRET.encode() in frame for frame in report["sent_to_ml"])
    events = [json.loads(line) | {"time": None} for line in ledger.read_text().splitlines()]
    return transcript(report["sent_to_ml"]), report["ml_console"] + logged, events


def transcript(sent):
    def shape(value):
        if isinstance(value, bytes):
            return f"{len(value)} bytes"
        return tuple(map(shape, value)) if isinstance(value, tuple) else value

    messages = [frames.decode(frame, number) for number, frame in enumerate(sent)]
    return [
        (type(each).__name__, dict(each) if isinstance(each, m.Inquiry) else {key: shape(value) for key, value in each})
        for each in messages
    ]


def without_steps(messages):
    """The transcript without a fit's steps beyond its first, and with only the first round of an audit."""
    kept, skipping, seen = [], False, set()
    for name, fields in messages:
        if name == "Round" and "Round" in seen:
            break
        step = getattr(fields.get("question"), "about", name)
        if name != "RowBlock":
            skipping = step in STEPS and (step in seen or step == "Shift")
        seen.add(step)
        kept += [] if skipping else [(name, fields)]
    return [each for each in kept if each[0] != "Terminate"]


@pytest.fixture(scope="module")
def usual(lender, tmp_path_factory):
    """What ML gets of each job when Comp's file has no change."""
    folder, table = lender
    return cache(
        lambda job: what_ml_gets(tmp_path_factory.mktemp("usual"), job, *comps_file(table, (), 0), ml_folder=folder)
    )


def assert_alike(found, expected):
    (messages, *records), (usual_messages, *usual_records) = found, expected
    assert without_steps(messages) == without_steps(usual_messages)
    if messages != usual_messages:  # the number of sums follows the steps
        records, usual_records = (
            re.sub(r"[\d,]+ unencrypted sums|'sums': \d+", "", str(each)) for each in (records, usual_records)
        )
    assert records == usual_records


@pytest.mark.parametrize("job", JOBS)
@settings(max_examples=6)
@given(changes=st.sets(st.sampled_from(CHANGES), min_size=2), seed=st.integers(0, 999))
def test_ml_gets_the_same_whatever_comps_file(lender, usual, tmp_path_factory, job, changes, seed):
    folder, table = lender
    if job.endswith("audit"):  # a level with one outcome has no fit, and a code is one more column
        changes = changes - {"a group that is always denied", "coded age"}
    changes = changes - ({"coded age"} if job == "filtered review" else set())  # beside a rare group, it fills a bucket
    found = what_ml_gets(tmp_path_factory.mktemp("job"), job, *comps_file(table, changes, seed), ml_folder=folder)
    assert_alike(found, usual(job))


@pytest.mark.parametrize("change", CHANGES)
def test_no_single_change_alters_one_message_of_a_review(lender, usual, tmp_path, change):
    folder, table = lender
    assert what_ml_gets(tmp_path, "review", *comps_file(table, [change], 3), ml_folder=folder) == usual("review")


@pytest.mark.parametrize("options", [{"match": "private"}, {"backend": "pyfhel"}], ids=str)
def test_the_same_holds_with_private_matching_and_real_ciphertexts(lender, tmp_path_factory, options):
    pytest.importorskip("private_set_intersection" if "match" in options else "Pyfhel")
    folder, table = lender
    one, other = (
        what_ml_gets(
            tmp_path_factory.mktemp("job"), "review", *comps_file(table, changes, 3), ml_folder=folder, **options
        )
        for changes in ((), CHANGES)
    )
    assert_alike(one, other)


def test_a_pooled_audit_names_no_sensitive_label(lender):
    _, table = lender
    people, _ = comps_file(table, ["blank race"], 1)
    frame = table.join(people.replace({"Asian": SECRET}))
    report = join(task_of(frame, data={"target": "score", "sensitive": ["race"], "features": ["income", "branch"]}))
    (terms,) = (fields for name, fields in transcript(report["sent_to_ml"]) if name == "Terms")
    assert terms["rows"] == ROWS
    assert "branch=B" in terms["names"]
    assert not any("race" in name or "rest" in name for name in terms["names"])
