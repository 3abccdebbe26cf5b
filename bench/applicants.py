"""A made-up year of applications, with the review that a lender would run on it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from scipy.special import expit

RACES = {"White": 0.62, "Hispanic": 0.17, "Black": 0.13, "Asian": 0.07, "Native": 0.01}
CONTROLS = ["x0", "x1"]
CUT_OFF = 0.5
_FACTORS = 5  # that the columns share, so that they are correlated as a credit file's are
_SCENARIO = """
[data]
path = "{path}"
target = "repaid"
sensitive = ["race", "sex"]
features = {features}

[review]
score = "score"

[parity]
favourable = "high"
cut_off = {cut_off}
given = {controls}
"""
_SPLIT = """
[split]
key = "id"
ml_path = "{path}"
"""


def applicants(rows: int, numbers: int) -> pa.Table:
    """An id, race and sex, so many numbers, a model's score, and whether the loan was repaid."""
    rng = np.random.default_rng(0)
    race, is_woman = rng.choice(len(RACES), rows, p=list(RACES.values())), rng.random(rows) < 0.45
    factors = rng.standard_normal((_FACTORS, rows))
    factors[0] += np.array([0, -0.4, -0.6, 0.2, -0.5])[race]
    factors[1] -= 0.2 * is_woman
    features, merit = {}, np.full(rows, 0.5)
    for number in range(numbers):
        values = 0.6 * factors[number % _FACTORS] + 0.8 * rng.standard_normal(rows)
        merit += 0.8 / (1 + number) * values
        features[f"x{number}"] = values.round(3)
    people = {
        "id": np.arange(rows),
        "race": pa.array(list(RACES)).take(race),
        "sex": pa.array(["Male", "Female"]).take(is_woman.astype(int)),
    }
    outcomes = {"score": expit(merit).round(5), "repaid": (merit + rng.logistic(size=rows) > 0).astype(int)}
    return pa.table(people | features | outcomes)


def write_reviews(folder: Path, rows: int, numbers: int = 30, suffix: str = "csv") -> None:
    """Writes pooled.toml and split.toml, with their tables."""
    table = applicants(rows, numbers)
    write = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
    write(table, folder / f"joined.{suffix}")
    write(table.select(["id", "race", "sex"]), folder / f"comp.{suffix}")
    write(table.drop_columns(["race", "sex"]), folder / f"ml.{suffix}")
    settings = {"features": [f"x{number}" for number in range(numbers)], "cut_off": CUT_OFF, "controls": CONTROLS}
    (folder / "pooled.toml").write_text(_SCENARIO.format(path=f"joined.{suffix}", **settings))
    split = _SCENARIO.format(path=f"comp.{suffix}", **settings) + _SPLIT.format(path=f"ml.{suffix}")
    (folder / "split.toml").write_text(split)
