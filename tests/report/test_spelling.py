"""Labels that results spell differently."""

import json

import numpy as np
import pandas as pd

from fairfhe._report.comparison import compare_reports
from tests.support.parties import reviewed


def test_a_group_is_followed_whatever_the_case_of_its_label(tmp_path):
    paths = []
    for n, (rate, spell) in enumerate([(66, str), (67, str), (65, str), (50, str.upper)]):
        race = np.repeat(["Black", "White"], [1200, 2800])
        approved = np.arange(4000) % 100 < np.where(race == "Black", rate, 70)
        report = reviewed(
            pd.DataFrame({"race": list(map(spell, race)), "ok": approved * 1}), "ok", parity={"cut_off": 0.5}
        )
        paths.append(tmp_path / f"{n}.json")
        paths[-1].write_text(json.dumps({key: each for key, each in report.items() if not key.startswith("sent_")}))
    comparison = compare_reports(*paths)
    (ratio,) = (pair for pair in comparison.groups if pair.measure == "ratio")
    assert (ratio.name, round(ratio.old, 2), round(ratio.new, 2), ratio.remark) == ("Black", 0.93, 0.71, "fell")
    assert [finding.group for finding in comparison.findings.new] == ["Black"]
    assert all("BLACK" not in series.title and len(series.points) == 4 for series in comparison.trend.series)
    assert not any("reference" in caution for caution in comparison.trend.cautions)
