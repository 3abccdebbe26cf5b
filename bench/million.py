"""Split data at 100,000 and a million rows, with 30 terms: a linear audit and a logistic one."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .measure import run_audit

NUMBERS, LEVELS = 15, 8  # with two such columns of levels and the intercept, that is 30 terms
SCENARIO = """
[data]
path = "comp.csv"
target = "approved"
sensitive = ["group"]
features = {features}

[split]
key = "id"
ml_path = "ml.csv"

[audit]
alpha = 1e-300  # so that both sizes take one round
"""
JOBS = {
    "linear audit": (),
    "logistic audit": ("model.kind=logistic",),
}


def write_tables(folder: Path, rows: int) -> Path:
    rng = np.random.default_rng(0)
    group = rng.random(rows) < 0.3
    table = pd.DataFrame(rng.standard_normal((rows, NUMBERS)).round(3)).add_prefix("x")
    table["x0"] += 0.5 * group
    score = table.to_numpy() @ np.linspace(0.5, -0.5, NUMBERS)
    for name in ("region", "purpose"):
        table[name] = rng.choice([f"{name} {level}" for level in range(LEVELS)], rows)
    (folder / "split.toml").write_text(SCENARIO.format(features=list(table)))
    table["approved"] = (score - 0.3 * group + rng.logistic(size=rows) > 0).astype(int)
    table.to_csv(folder / "ml.csv", index_label="id")
    pd.DataFrame({"group": np.where(group, "b", "a")}).to_csv(folder / "comp.csv", index_label="id")
    return folder / "split.toml"


def measure() -> list[dict]:
    runs = []
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            scenario = write_tables(Path(folder), rows)
            for job, settings in JOBS.items():
                report = run_audit(str(scenario), *settings)
                runs.append(
                    {"job": job, "rows": rows}
                    | {key: report[key] for key in ("seconds", "peak_bytes", "forecast_seconds")}
                )
    return runs


def private_matching() -> dict:
    """100,000 ids a side, all shared."""
    with tempfile.TemporaryDirectory() as folder:
        report = run_audit(str(write_tables(Path(folder), 100_000)), "split.match=private")
    return {"ids": report["rows"]["used"], "seconds": report["cost"]["phase_seconds"]["matching"]}
