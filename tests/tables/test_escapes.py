"""Control characters in a column's name never reach a file or a log as they are."""

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors import audit
from fairfhe.actors._server import log

from tests.support.commands import fairfhe


@pytest.mark.slow
def test_the_scores_csv(tmp_path):
    rng = np.random.default_rng(0)
    income = rng.normal(size=300)
    frame = pd.DataFrame(
        {"in\x1b[2Jcome": income, "sex": rng.choice(["F", "M"], 300), "y": income + rng.normal(size=300)}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    settings = {"crypto": {"backend": "clear"}, "model": {"kind": "linear"}, "parity": {"favourable": "high"}}
    audit(frame, target="y", sensitive="sex", workers=1, settings=settings).save(tmp_path / "out")
    command = ("score", tmp_path / "out/model.json", tmp_path / "t.csv", "--reasons", "1")
    piped = fairfhe(*command).stdout
    fairfhe(*command, "--out", tmp_path / "scores.csv")
    for text in (piped, (tmp_path / "scores.csv").read_text()):
        assert r"in\x1b[2Jcome" in text
        assert "\x1b" not in text


def test_an_entry_in_the_log_is_one_line(capsys):
    log("with the columns a\nThe audit has ended.\r")
    assert capsys.readouterr().err == "with the columns a\\nThe audit has ended.\\r\n"
