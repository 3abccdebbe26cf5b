"""What a randomised copy costs a ratio: its added error, and how often its interval holds the truth."""

import numpy as np
import pandas as pd
from scipy.special import expit

from fairfhe._stats.figures import NoisyRows, RandomisedResponse, figures_from_sums, rounded_sums, row_terms

RATES = 0.7, 0.56  # of the reference, and of a group of a tenth of the rows


def _figures(approved: np.ndarray, groups: np.ndarray, noise: RandomisedResponse | None) -> pd.Series:
    score = noise.unbiased(approved) if noise else approved
    terms = row_terms(score, "high", 0.5, None, None, noise and NoisyRows(noise.variance(approved), score))
    sums = pd.DataFrame({name: term @ groups for name, term in terms.items()}).T
    return figures_from_sums(rounded_sums(sums), ["a", "b"], "a").loc["b"]


def ratio_errors(runs: int = 1000, rows: int = 100_000, epsilon: float = 2.0) -> dict[str, float]:
    """The flips are NumPy's, at the chance that OpenDP's mechanism has for this ε."""
    rng, noise = np.random.default_rng(0), RandomisedResponse(float(expit(epsilon)))
    in_b = np.arange(rows) < rows / 10
    groups, added, held = np.column_stack([~in_b, in_b]) * 1.0, [], []
    for _ in range(runs):
        approved = rng.random(rows) < np.where(in_b, RATES[1], RATES[0])
        found = _figures((approved ^ (rng.random(rows) >= noise.keep)) * 1.0, groups, noise)
        added.append(found.adverse_impact_ratio - approved[in_b].mean() / approved[~in_b].mean())
        held.append(found.adverse_impact_ratio_low <= RATES[1] / RATES[0] <= found.adverse_impact_ratio_high)
    return {"added error": float(np.sqrt(np.mean(np.square(added)))), "coverage": float(np.mean(held))}


if __name__ == "__main__":
    for settings in ({}, {"rows": 2000}, {"rows": 2000, "epsilon": 1.0}):
        print(settings, ratio_errors(**settings))
