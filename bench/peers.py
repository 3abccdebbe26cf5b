"""What an analyst would run without fairfhe, on the joined table: `python -m bench.peers TOOL FILE`."""

import sys

import numpy as np
import pandas as pd

from .applicants import CONTROLS, CUT_OFF

SENSITIVE = ["race", "sex"]
RESAMPLES = 100


def floor(table: pd.DataFrame) -> None:
    """The group figures, both regressions and each feature's deciles by group. It has no parity test or drivers."""
    import statsmodels.api as sm

    table = table.assign(approved=(table.score >= CUT_OFF) * 1)
    table = table.assign(wrongly_denied=table.repaid * (1 - table.approved))
    deciles = {name: pd.qcut(table[name], 10, labels=False) for name in table.filter(regex=r"^x\d+$")}
    for name in SENSITIVE:
        groups = table[name].astype("category")
        print(table.groupby(groups)[["score", "approved", "repaid", "wrongly_denied"]].agg(["size", "mean", "std"]))
        x = sm.add_constant(pd.get_dummies(groups, drop_first=True, dtype=float).join(table[CONTROLS]))
        print(sm.OLS(table.score, x).fit().conf_int())
        print(np.exp(sm.Logit(table.approved, x).fit(disp=False).conf_int()))
        print(sum(len(bins.groupby([bins, groups]).size()) for bins in deciles.values()), "counts")


def metric_frame(table: pd.DataFrame, resamples: int | None = None) -> None:
    """Three rates by group, for each sensitive feature."""
    from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate, selection_rate

    metrics = {
        "approved": selection_rate,
        "wrongly denied": false_negative_rate,
        "wrongly approved": false_positive_rate,
    }
    intervals = {"n_boot": resamples, "ci_quantiles": [0.025, 0.975], "random_state": 0} if resamples else {}
    approved = (table.score >= CUT_OFF) * 1
    for name in SENSITIVE:
        frame = MetricFrame(
            metrics=metrics, y_true=table.repaid, y_pred=approved, sensitive_features=table[name], **intervals
        )
        print(frame.by_group_ci if resamples else frame.by_group, frame.ratio())


TOOLS = {"floor": floor, "rates": metric_frame, "intervals": lambda table: metric_frame(table, RESAMPLES)}

if __name__ == "__main__":
    TOOLS[sys.argv[1]](pd.read_csv(sys.argv[2]))
