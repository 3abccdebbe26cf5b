"""False positives and power of the default parity test.

A design is a table's size, what is given, and a kind of score. Each run draws the given columns and the score anew,
and then groups of each size, twice: once tied only to what is given, and once to the score's own noise too.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairfhe._stats.parity_result import InsufficientEvidence
from fairfhe._stats.ranks import features_of
from fairfhe._stats.rcot import SensitiveShape, conclude, plain_sums, score_side

GROUPS = (30, 300, 3000)
RATES = (0.01, 0.1, 0.5, None)  # None leaves the score a number
EFFECT = 0.5  # how far the group's noise is shifted under the alternative, in its standard deviations
# What is given, by rows. Large tables are slow, so they get fewer designs.
_LARGE = ((0, "normal"), (1, "outlier"), (6, "log-normal"))
_MIDDLE = (*_LARGE, (3, "normal"), (3, "outlier"))
_GIVEN = {1000: (*_MIDDLE, (1, "log-normal"), (6, "normal"), (6, "outlier")), 10_000: _MIDDLE, 100_000: _LARGE}


@dataclass(frozen=True)
class Design:
    rows: int
    given: int
    shape: str
    rate: float | None

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame | None, np.ndarray, np.ndarray]:
        """The score, what is given, the groups' log-odds from what is given, and the score's noise."""
        z = rng.standard_normal((self.rows, self.given))
        noise = rng.standard_normal(self.rows)
        seen = np.exp(z) if self.shape == "log-normal" else z.copy()
        # The score follows the columns as they are seen, and the groups follow them in another way.
        signal = _unit(seen.sum(axis=1))
        tendency = _unit(z @ np.linspace(1.5, 0.5, self.given))
        if self.shape == "outlier":
            seen[0, 0] = 9999
        score = signal + noise
        if self.rate is not None:
            score = (score > np.quantile(score, 1 - self.rate)).astype(float)
        return score, pd.DataFrame(seen) if self.given else None, tendency, noise

    @property
    def groups(self) -> list[int]:
        return [size for size in GROUPS if 2 * size <= self.rows]


def _unit(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1.0)


def _members(log_odds: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    propensity = log_odds + rng.logistic(size=len(log_odds))
    return propensity >= np.partition(propensity, -size)[-size]


def p_values(design: Design, runs: int) -> np.ndarray:
    """By run, group size, and null or alternative. NaN stands for insufficient evidence.

    These are the steps of `rcot`, with the score's side shared among the groups.
    """
    found = np.full((runs, len(design.groups), 2), np.nan)
    for run in range(runs):
        rng = np.random.default_rng([run, design.rows, design.given, len(design.shape), int(100 * (design.rate or 0))])
        score, given, tendency, noise = design.draw(rng)
        try:
            side = score_side(score, given, seed=run)
            for place in np.ndindex(found.shape[1:]):
                members = _members(tendency + place[1] * EFFECT * noise, design.groups[place[0]], rng)
                features = features_of(members, "group")
                sums = plain_sums(side, features.values)
                found[run][place] = conclude(sums, side.shape, SensitiveShape.of(features))[1]
        except InsufficientEvidence:
            continue
    return found


def designs() -> list[Design]:
    return [
        Design(rows, given, shape, rate) for rows, kinds in _GIVEN.items() for given, shape in kinds for rate in RATES
    ]


def cells(design: Design, runs: int) -> list[dict]:
    found = p_values(design, runs)
    return [
        vars(design)
        | {"group": size, "tested": int(np.isfinite(null).sum())}
        | {"false_positives": np.mean(null < 0.05), "below_0.001": int(np.sum(null < 0.001))}
        | {"power": np.mean(alternative < 0.05)}
        for size, (null, alternative) in zip(design.groups, found.transpose(1, 2, 0), strict=True)
    ]


def table(results: list[dict]) -> str:
    """Each cell is false positives / power, in per cent."""
    frame = pd.DataFrame(results).fillna({"rate": 0})
    lines = ["| Rows | Given | Group | 1 % events | 10 % | 50 % | A number |", "|---|---|---|---|---|---|---|"]
    for (rows, given, shape, group), own in frame.groupby(["rows", "given", "shape", "group"]):
        figures = [f"{100 * cell.false_positives:g} / {100 * cell.power:.0f}" for cell in own.itertuples()]
        lines.append(f"| {rows:,} | {f'{given} {shape}' if given else 'none'} | {group:,} | {' | '.join(figures)} |")
    return "\n".join(lines)
