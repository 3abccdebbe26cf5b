"""What an analyst would run without fairfhe, on the joined table of the main job: `python -m bench.peers FILE`."""

import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm

from .underwriting import CONTROLS, NUMBERS, SENSITIVE


def review(table: pd.DataFrame) -> None:
    """The groups' rates, both regressions and each control's bins by group.

    It has no flexible controls, parity test, drivers or subgroups.
    """
    approved = 1.0 * (table.decision == "Approved")
    controls = pd.get_dummies(table[CONTROLS], drop_first=True, dtype=float)
    bins = [pd.qcut(table[name], 10, labels=False) if name in NUMBERS else table[name] for name in CONTROLS]
    for name in SENSITIVE:
        groups = (table.age >= 62 if name == "age" else table[name]).astype("category")
        print(approved.groupby(groups).agg(["size", "mean"]))
        x = sm.add_constant(pd.get_dummies(groups, drop_first=True, dtype=float).join(controls))
        print(sm.OLS(approved, x).fit(cov_type="HC1").conf_int())
        print(np.exp(sm.Logit(approved, x).fit(disp=False).conf_int()))
        print(sum(len(each.groupby([each, groups]).size()) for each in bins), "counts")


if __name__ == "__main__":
    review(pd.read_csv(sys.argv[1]))
