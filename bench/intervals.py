"""How often the quoted intervals of ratios hold the truth."""

import numpy as np
import pandas as pd

from fairfhe import parity


def _holds(figures: pd.DataFrame, name: str, truth: float) -> bool:
    return bool(figures.loc["b", f"{name}_low"] <= truth <= figures.loc["b", f"{name}_high"])


def coverage(runs: int, rows: int = 3000) -> dict[str, float]:
    """The share of runs in which each 95 % interval holds the truth. Group b is approved at 0.60, and a at 0.95."""
    held = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        share = rng.beta(0.05, 0.95, rows)
        in_b = rng.random(rows) < share
        approved = (rng.random(rows) < np.where(in_b, 0.60, 0.95)) * 1.0
        groups, shares = np.where(in_b, "b", "a"), pd.DataFrame({"a": 1 - share, "b": share})
        options, ratio = {"favourable": "high", "cut_off": 0.5}, 0.60 / 0.95
        by_label = parity.group_figures(approved, groups, **options)
        by_share = parity.group_figures(approved, shares, **options)
        any_weights = rng.lognormal(0, 1, rows)
        both = parity.group_figures(approved, shares, weights=any_weights, **options)
        weighted = parity.group_figures(approved, groups, weights=any_weights, **options)
        unequal = _sampled(rng, 10 * rows, options)
        held.append(
            {
                "ratio": _holds(by_label, "adverse_impact_ratio", ratio),
                "ratio, with weights": _holds(weighted, "adverse_impact_ratio", ratio),
                "ratio, with approvals undersampled": _holds(unequal, "adverse_impact_ratio", ratio),
                "ratio by regression on shares": _holds(by_share, "adverse_impact_ratio_linear", ratio),
                "ratio by regression on shares, with weights": _holds(both, "adverse_impact_ratio_linear", ratio),
            }
        )
    return pd.DataFrame(held).mean().to_dict()


def _sampled(rng: np.random.Generator, rows: int, options: dict) -> pd.DataFrame:
    """The figures of a table that keeps a tenth of its approved rows, at a weight of 10."""
    in_b = rng.random(rows) < 0.05
    approved = (rng.random(rows) < np.where(in_b, 0.60, 0.95)) * 1.0
    weights = np.where(approved, 10.0, 1.0)
    kept = rng.random(rows) < 1 / weights
    return parity.group_figures(approved[kept], np.where(in_b, "b", "a")[kept], weights=weights[kept], **options)


if __name__ == "__main__":
    print(coverage(1000))
