"""What a run says of files.xlsx."""

import tomlkit

from tests.jobs.test_events import DECIDED, FRAME, OVERRIDES
from tests.support.commands import fairfhe


def test_a_run_with_overridden_files_and_no_pairs_counts_no_pairs(tmp_path):
    FRAME.to_csv(tmp_path / "loans.csv", index=False)
    data = {"path": "loans.csv", "sensitive": ["race"], "features": ["dti"]}
    settings = {"data": data, "review": {"score": "action"} | DECIDED, "overrides": OVERRIDES}
    (tmp_path / "s.toml").write_text(tomlkit.dumps(settings))
    done = fairfhe("run", "s.toml", "--out", "out", cwd=tmp_path)
    assert "files.xlsx may name people" in done.stdout
    assert "Pairs in" not in done.stdout
