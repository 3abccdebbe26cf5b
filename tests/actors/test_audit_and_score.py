"""An audit on each back end or from a script, and the scoring of new rows with its model."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairfhe import InputError, actors
from fairfhe.model import Model
from tests.support.commands import fairfhe, run_audit, sets
from tests.support.reference import assert_equals_statsmodels, design
from tests.support.tables import APPROVED, FEATURES, loans, write_scenario

pytestmark = pytest.mark.slow

LOANS = loans(500, proxy=2)


@pytest.mark.parametrize("backend", ["clear", "tenseal"])  # test_training and test_bootstrap have the others
@pytest.mark.parametrize(("kind", "solve"), [("linear", "ml"), ("logistic", "comp")])
def test_every_back_end_through_both_processes(tmp_path, backend, kind, solve):
    options = sets(f"crypto.backend={backend}", f"crypto.solve={solve}", f"model.kind={kind}")
    report = run_audit(
        write_scenario(tmp_path, LOANS), tmp_path / "out", *options, *sets("data.target=approved", "data.positive=yes")
    )
    assert report["crypto"]["backend"] == backend
    assert_equals_statsmodels(report, LOANS, LOANS.approved == "yes", kind)


def test_the_api_and_the_score_command(tmp_path):
    result = actors.audit(
        LOANS, sensitive="age", features=FEATURES, kind="logistic", settings={"audit": {"alpha": 0.01}}, **APPROVED
    )
    assert result.rounds.flagged.tolist() == [["tenure"], []]
    assert result.tests.query("flagged").term.tolist() == ["tenure"]
    new = LOANS[["income", "year", "job"]].head(50).set_axis(range(100, 150))
    chances = expit(design(new, result.model.coef.index) @ result.model.coef)
    assert result.model.predict_proba(new)[:, 1] == pytest.approx(chances)
    assert result.model.predict(new).tolist() == (chances >= 0.5).tolist()
    result.save(tmp_path)
    people = pd.DataFrame(
        {"who": ["=1+1", "b", "c"], "income": [1, 9e5, None], "year": 2021, "job": ["NURSE", "clerk", "clerk"]}
    )
    people.to_csv(tmp_path / "new.csv", index=False)
    scored = pd.read_csv(io.StringIO(fairfhe("score", "model.json", "new.csv", "--id", "who", cwd=tmp_path).stdout))
    assert scored.id[0] == "'=1+1"
    assert scored.reason_1[0] == "income"
    assert "income" not in scored.loc[1].tolist()
    assert np.isnan(scored.score[2])
    assert scored.missing[2] == "income"
    with pytest.raises(InputError, match="column 'job' holds 'pilot'"):
        Model.load(tmp_path / "model.json").predict(new.assign(job="pilot"))


def test_a_script_needs_no_main_guard(tmp_path):
    LOANS.to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "script.py").write_text(
        "import pandas\nfrom fairfhe.actors import audit\n"
        "print(audit(pandas.read_csv('loans.csv'), target='y', sensitive='age', features=['income']).status)\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "accepted\n"
