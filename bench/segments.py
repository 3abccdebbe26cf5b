"""Segments and periods on made-up tables: how often they raise a finding, and what they add to a review's time."""

import statistics
import tempfile

import numpy as np
import pandas as pd
from fairfhe.actors import review

from fairfhe._scenario.loading import bundled

from .measure import run_audit

SEGMENTS = {"segments": {"by": "branch", "period": "quarter", "cut_offs": []}}


def applications(seed: int, rows: int = 50_000, branches: int = 50, planted: float = 1.0) -> pd.DataFrame:
    """Branches differ in size and in approval. In branch 0, 600 Black applicants are approved at `planted` times."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, 0.7, branches)
    branch = rng.choice(np.arange(1, branches), rows, p=sizes[1:] / sizes[1:].sum())
    race = rng.choice(["White", "Black", "Hispanic"], rows, p=[0.7, 0.15, 0.15])
    branch[:2400], race[:2400] = 0, np.repeat(["Black", "White"], [600, 1800])
    chance = np.append(0.5, rng.uniform(0.3, 0.9, branches - 1))[branch]
    chance[:600] *= planted
    columns = {
        "race": race,
        "sex": rng.choice(["Female", "Male"], rows),
        "branch": branch,
        "quarter": rng.choice([f"Q{quarter} {year}" for year in (2025, 2026) for quarter in range(1, 5)], rows),
        "approved": (rng.random(rows) < chance).astype(int),
    }
    return pd.DataFrame(columns)


def _findings(seed: int, planted: float) -> pd.DataFrame:
    table = applications(seed, planted=planted)
    options = {"sensitive": ["race", "sex"], "features": ["quarter"], "favourable": "high", "settings": SEGMENTS}
    return review("approved", table, **options).findings


def finding_rates(runs: int = 100) -> dict[str, float]:
    fair = [len(_findings(seed, 1.0)) > 0 for seed in range(runs)]
    found = [(_findings(seed, 0.6).segment == "branch=0").any() for seed in range(runs)]
    return {"Fair tables, any finding": float(np.mean(fair)), "A ratio of 0.6 in one branch": float(np.mean(found))}


def added_time(repeats: int = 1) -> dict[str, float]:
    """The median seconds of adult-review, as it is and with ten segments and four periods in ML's file."""
    scenario, rng = bundled()["adult-review"], np.random.default_rng(0)
    table = pd.read_csv(scenario.with_name("adult-review-ml.csv.gz"))
    table = table.assign(branch=rng.integers(10, size=len(table)), quarter=rng.integers(1, 5, len(table)))
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        plain = (f"split.ml_path={file.name}",)
        cases = {"As it is": plain, "With segments": (*plain, "segments.by=branch", "segments.period=quarter")}
        runs = [
            {name: run_audit("adult-review", *each)["seconds"] for name, each in cases.items()} for _ in range(repeats)
        ]
    return {name: statistics.median(run[name] for run in runs) for name in cases}
