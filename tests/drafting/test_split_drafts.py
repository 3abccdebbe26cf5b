"""A draft for split data tells ML nothing of Comp's file, and its reader no count of a small group."""

import numpy as np
import pandas as pd
import pytest
import tomli

from fairfhe._drafting.draft import plan_draft
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.text import as_toml
from fairfhe._scenario.loading import validate
from fairfhe._tables.files import from_frame
from tests.support.commands import fairfhe, run_audit, sets
from tests.support.drafts import split_draft
from tests.support.tables import loans

ROWS = 900
ROW = np.arange(ROWS)
LOANS = loans(ROWS).assign(loan_id=ROW + 7000)
ML = LOANS.drop(columns=["age", "race"]).assign(
    branch=[f"B{each}" for each in ROW % 6], product=np.where(ROW % 5 < 2, "fixed", "floating")
)
COMP = LOANS[["loan_id", "age", "race"]]
FILES_OF_COMP = {
    "a rare word": COMP.assign(age=COMP.age.astype(object).mask(ROW < 3, "Refused")),
    "a rare code": COMP.assign(age=COMP.age.mask(ROW < 12, 9999)),
    "other ids": COMP[(ML.job != "nurse") & (ROW > 99)],
    "branches of one race": COMP.assign(race=np.where(ROW % 6 < 2, "a", "b")),
    "a control that gives race": COMP.assign(race=np.where(ML["product"] == "fixed", "a", "b")),
    "a group with one decision": COMP.assign(race=COMP.race.mask((ML.approved == "no") & (ROW < 200), "d")),
}


def drafted(comp, job):
    return split_draft(comp, ML, **{"score": "y", "favourable": "high"} if job == "review" else {"target": "approved"})


def figures(part):
    if isinstance(part, dict):
        return figures([value for key, value in part.items() if "seconds" not in key])
    return [figure for each in part for figure in figures(each)] if isinstance(part, list) else [part]


def sent_to_ml(draft):
    return validate(tomli.loads(draft), "the draft").for_ml().model_dump()


@pytest.mark.parametrize("job", ["review", "audit"])
@pytest.mark.parametrize("file", FILES_OF_COMP)
def test_what_ml_is_sent_does_not_depend_on_comps_file(file, job):
    assert sent_to_ml(drafted(FILES_OF_COMP[file], job)) == sent_to_ml(drafted(COMP, job))


@pytest.mark.parametrize(
    ("file", "setting"),
    [("branches of one race", "cluster"), ("a control that gives race", "given")],
)
def test_what_only_the_joined_files_could_show_is_a_caution(file, setting):
    (caution,) = [line for line in drafted(FILES_OF_COMP[file], "review").splitlines() if "files joined" in line]
    assert f"`parity.{setting}`" in caution


def test_branches_of_one_race_are_not_held_equal():
    parity = tomli.loads(drafted(FILES_OF_COMP["branches of one race"], "review"))["parity"]
    assert (parity["explain"], parity.get("absorb")) == (["branch"], None)


def audited(folder, rare_age):
    ML.to_csv(folder / "ml.csv", index=False)
    ages = pd.Series([*[rare_age] * 12, *[np.nan] * 40, *COMP.age[52:]])
    COMP.assign(age=ages).to_csv(folder / "comp.csv", index=False)
    done = fairfhe("init", "comp.csv", "--ml-data", "ml.csv", "--target", "approved", "--out", "s.toml", cwd=folder)
    assert done.returncode == 0, done.stderr
    return run_audit(folder / "s.toml", folder / "out", *sets("crypto.backend=clear"))


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return audited(tmp_path_factory.mktemp("empty"), np.nan)


@pytest.mark.slow
@pytest.mark.parametrize(("word", "cell"), [("Refused", "Refused"), ("9999", 9999)])
def test_a_rare_code_of_comps_gives_the_figures_of_an_empty_cell(tmp_path, empty, word, cell):
    coded = audited(tmp_path, cell)
    assert tomli.loads((tmp_path / "s.toml").read_text())["data"]["merge"]["age"] == {"missing": [word]}
    assert coded["rows"]["used"] == empty["rows"]["used"] == ROWS
    assert figures(coded["rounds"]) == pytest.approx(figures(empty["rounds"]), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("empty", "shown"), [(1, "some"), (10, "some"), (11, "11")])
def test_a_draft_does_not_count_a_few_who_gave_no_answer(empty, shown):
    table = from_frame(LOANS.assign(race=LOANS.race.mask(empty > ROW)))
    draft = as_toml(plan_draft(table, "t.csv", DraftOptions(target="approved")))
    assert next(line for line in draft.splitlines() if '"race",' in line).endswith(f"; {shown} empty")
