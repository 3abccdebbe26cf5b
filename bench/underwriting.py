"""A made-up year of mortgage decisions, with the underwriting regression that a lender would run on it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from .applicants import RACES

SENSITIVE = ["race", "sex", "age"]
NUMBERS = ["fico", "ltv", "dti", "income", "amount"]
LEVELS = {"product": 4, "purpose": 3, "occupancy": 3, "region": 12}  # with the numbers and the constant, 24 terms
CONTROLS = [*NUMBERS, *LEVELS]
_SCENARIO = """
[data]
path = "{path}"
sensitive = {sensitive}
features = {controls}

[review]
score = "decision"
approved = ["Approved"]
denied = ["Denied"]

[parity]
given = {controls}
"""
_SPLIT = """
[split]
key = "id"
ml_path = "ml.csv"
"""


def applications(rows: int, odds: float = 0.8, seed: int = 0) -> pd.DataFrame:
    """Black applicants have these `odds` of approval beside like White ones, and the groups' credit files differ."""
    rng = np.random.default_rng(seed)
    race, is_woman = rng.choice(len(RACES), rows, p=list(RACES.values())), rng.random(rows) < 0.45
    age = rng.normal(45, 14, rows).clip(18, 90).round()
    wealth = np.array([0, -0.4, -0.6, 0.2, -0.5])[race] + 0.01 * (age - 45) + rng.standard_normal(rows)
    income = np.exp(11.2 + 0.3 * wealth - 0.1 * is_woman + rng.normal(0, 0.4, rows))
    table = pd.DataFrame(
        {
            "id": np.arange(rows),
            "race": pd.Categorical.from_codes(race, list(RACES)),
            "sex": pd.Categorical.from_codes(is_woman.astype(int), ["Male", "Female"]),
            "age": age.astype(int),
            "fico": (715 + 30 * wealth + rng.normal(0, 40, rows)).clip(450, 850).round(),
            "ltv": (78 - 4 * wealth + rng.normal(0, 12, rows)).round(1),
            "dti": (36 - 2 * wealth + rng.normal(0, 8, rows)).round(1),
            "income": income.round(),
            "amount": (3 * income * np.exp(rng.normal(0, 0.3, rows))).round(),
        }
    )
    merit = 1.4 + 0.016 * (table.fico - 715) - 0.03 * (table.ltv - 78) - 0.06 * (table.dti - 36)
    for name, count in LEVELS.items():
        codes = np.minimum(count - 1, (count * rng.random(rows) ** np.exp(0.3 + 0.1 * wealth)).astype(int))
        table[name] = pd.Categorical.from_codes(codes, [f"{name} {chr(65 + code)}" for code in range(count)])
        merit += np.linspace(0.2, -0.2, count)[codes]
    is_approved = merit + np.log(odds) * (table.race == "Black") + rng.logistic(size=rows) > 0
    return table.assign(decision=pd.Categorical.from_codes(is_approved.astype(int), ["Denied", "Approved"]))


def write_reviews(folder: Path, rows: int, odds: float = 0.8) -> None:
    """Writes pooled.toml and split.toml, with their tables."""
    table = pa.Table.from_pandas(applications(rows, odds))
    files = {"joined": table, "comp": table.select(["id", *SENSITIVE]), "ml": table.drop_columns(SENSITIVE)}
    for name, columns in files.items():
        pyarrow.csv.write_csv(columns, folder / f"{name}.csv")
    settings = {"sensitive": SENSITIVE, "controls": CONTROLS}
    (folder / "pooled.toml").write_text(_SCENARIO.format(path="joined.csv", **settings))
    (folder / "split.toml").write_text(_SCENARIO.format(path="comp.csv", **settings) + _SPLIT)
