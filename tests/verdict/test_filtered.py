"""A pass says which rows it leaves out."""

import numpy as np
import pandas as pd

from tests.support.parties import reviewed


def test_a_pass_counts_the_rows_that_were_filtered():
    rows = np.arange(6000)
    frame = pd.DataFrame(
        {"race": np.where(rows % 2, "a", "b"), "ok": rows // 2 % 2, "channel": np.where(rows < 1000, "web", "branch")}
    )
    report = reviewed(frame, "ok", data={"only": {"channel": ["branch"]}})
    uncovered = "The verdict does not cover what was left out on purpose: 1,000 rows."
    assert report["verdict"] == "meets"
    assert report["verdict_reason"].endswith(uncovered)
    assert report["checks"][0]["text"].endswith(uncovered)
    assert "does not cover" not in reviewed(frame, "ok")["verdict_reason"]
