"""A draft that `fairfhe init` writes is one that `fairfhe run` takes."""

import numpy as np
import pytest
from fairfhe.actors._init import init

from fairfhe import InputError
from fairfhe._drafting.plan import DraftOptions
from fairfhe._scenario.loading import load
from tests.support.parties import join, task_from_files
from tests.support.tables import loans

ROWS = 600
ROW = np.arange(ROWS)
LOANS = loans(ROWS).drop(columns="y")
AWKWARD = {
    "BIRTH": [f"21-Jan-{30 + row % 50}" for row in ROW],
    "dob": [f"{1 + row % 12}/{1 + row % 11}/1980" for row in ROW],
    "birthday": [f"19{50 + row % 40}-03-21" if row % 50 else "unknown" for row in ROW],
    "born": [f"19{50 + row % 40}-03-21" for row in ROW],
    "salary": [f"${20_000 + 131 * row:,} " for row in ROW],
    "twice_income": 2 * LOANS.income,
    "job_again": LOANS.job.str.upper(),
    "bureau": np.where(ROW % 9, ROW % 80, -9),
    "gender": np.resize(["F", "M", "M", None, "Declined"], ROWS),
    "empty": None,
}


def write_draft(folder, frame, **options):
    frame.to_csv(folder / "t.csv", index=False)
    init(folder / "t.csv", folder / "s.toml", DraftOptions(**options), None, None)
    return load(folder / "s.toml", ["crypto.backend=clear"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_draft_runs_whatever_else_the_table_holds(tmp_path, seed):
    names = np.random.default_rng(seed).choice(list(AWKWARD), 5, replace=False)
    scenario = write_draft(tmp_path, LOANS.assign(**{name: AWKWARD[name] for name in names}))
    report = join(task_from_files(scenario, tmp_path))
    assert (report["status"], report["rows"]["used"]) == ("accepted", ROWS)


def test_only_birth_dates_that_a_run_can_read_are_sensitive(tmp_path, capsys):
    frame = LOANS.assign(BIRTH=AWKWARD["BIRTH"], born=AWKWARD["born"])
    assert write_draft(tmp_path, frame).data.dates == ["born"]
    assert "Confirm: The draft leaves out 'BIRTH': it cannot be read" in capsys.readouterr().err
    with pytest.raises(InputError, match="either century"):
        write_draft(tmp_path, frame, sensitive=("BIRTH",))


def test_no_draft_is_written_that_a_run_would_refuse(tmp_path):
    frame = LOANS.assign(**{"job=nurse": ROW % 7})
    with pytest.raises(InputError, match=r"a run would refuse it.*two meanings"):
        write_draft(tmp_path, frame)
    assert not (tmp_path / "s.toml").exists()
