"""Group figures against those that SolasAI's library gave for the same table.

The values are from solas-ai 0.6.0 (`solas_disparity`), which needs pydantic 1 and so cannot be installed beside this.
Each call had group_data=pd.get_dummies(GROUP, dtype=int), protected_groups=["b", "c"], reference_groups=["a", "a"]:

    adverse_impact_ratio(outcome=SCORE >= 690, sample_weight=...).summary_table["AIR"]
    standardized_mean_difference(outcome=SCORE, smd_denominator=SMDDenominator.POOLED, sample_weight=...)
        .summary_table["SMD"]

Its SMD is 100 times ours. Its default denominator, POPULATION, is the deviation of all rows, and gives −58.2 and 26.9.
"""

import numpy as np
import pytest

from fairfhe.parity import group_figures

RNG = np.random.default_rng(0)
GROUP = RNG.choice(["a", "b", "c"], 600, p=[0.6, 0.25, 0.15])
SCORE = RNG.normal(700 - 25 * (GROUP == "b") + 10 * (GROUP == "c"), 40 + 20 * (GROUP == "b"))
WEIGHTS = RNG.integers(1, 4, 600).astype(float)


def figures(weights=None):
    return group_figures(SCORE, GROUP, favourable="high", cut_off=690, weights=weights).loc[["b", "c"]]


def test_plain_figures():
    assert list(figures().adverse_impact_ratio) == pytest.approx([0.6269825535289453, 1.1855670103092784], rel=1e-9)
    assert list(100 * figures().smd) == pytest.approx([-59.4270302554006, 32.31966720736036], rel=1e-9)


def test_weighted_figures():
    weighted = figures(WEIGHTS)
    assert list(weighted.adverse_impact_ratio) == pytest.approx([0.5813924595812352, 1.187628161312372], rel=1e-9)
    # Ours pools the deviations by Kish's effective sizes, so the two are close and not equal.
    assert list(100 * weighted.smd) == pytest.approx([-60.51593125898561, 31.43742168264223], rel=2e-3)
