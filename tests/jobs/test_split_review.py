"""A review of a score on split data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from tests.support.parties import split_audit
from tests.support.tables import divide, loans

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("weighted", [False, True])
def test_a_split_review_has_statsmodels_odds_ratios(tmp_path, weighted):
    frame = loans(3000).assign(w=np.resize([1.0, 3.0], 3000))
    frame["gbm"] = frame.y + 0.6 * (frame.race == "b")
    divide(tmp_path, frame)
    tables = {
        "review": {"score": "gbm"},
        "parity": {"favourable": "high", "cut_off": 0.3, "given": ["income", "job"], "reference": {"race": "a"}},
    }
    tables["parity"]["form"] = "linear"
    report = split_audit(tmp_path, data={"sensitive": ["race"], "weights": "w" if weighted else None}, **tables)
    x = sm.add_constant(pd.get_dummies(frame[["race", "job", "income"]], drop_first=True, dtype=float))
    weights = frame.w / frame.w.mean() if weighted else None
    errors = "HC0" if weighted else "nonrobust"
    fit = sm.GLM((frame.gbm >= 0.3) * 1, x, sm.families.Binomial(), var_weights=weights).fit(cov_type=errors)
    for group in report["review"]["sensitive"]["race"]["groups"][1:]:
        term = f"race_{group['group']}"
        found = [group[f"adjusted_odds_ratio{end}"] for end in ("", "_low", "_high")]
        assert found == pytest.approx(np.exp([fit.params[term], *fit.conf_int().loc[term]]), rel=1e-3)
