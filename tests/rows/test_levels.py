"""Baselines and merged levels, as the settings choose them."""

import pandas as pd
import pytest

from fairfhe.model import Model
from tests.support.parties import audit
from tests.support.reference import assert_equals_statsmodels, design
from tests.support.tables import FEATURES, loans

LOANS = loans(500, proxy=2)


def test_a_chosen_baseline_and_merged_levels():
    data = {"features": FEATURES, "baseline": {"job": "Nurse"}, "merge": {"job": {"trade": ["driver", "smith"]}}}
    report = audit(LOANS, data=data)
    assert [term for term in report["accepted"].coef if "=" in term] == ["job=clerk", "job=trade"]
    merged = LOANS.assign(job=LOANS.job.replace(["driver", "smith"], "trade"))
    assert_equals_statsmodels(report, merged, LOANS.y)
    coef = pd.Series(report["accepted"].coef)
    assert Model(report["accepted"]).predict(LOANS) == pytest.approx(design(merged, coef.index) @ coef)
