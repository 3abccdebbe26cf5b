"""Writes the made-up files of docs/tutorial.md. Run it as `python -m tools.make_applications`."""

from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parents[1] / "examples"
ROWS = 6000
RACES = {"White": 0.6, "Black": 0.2, "Hispanic": 0.2}
DISTRICTS = ["Eastgate", "Hillside", "Lakeview", "Old Town", "Riverside"]
SENSITIVE = ["race", "sex"]


def applications() -> pd.DataFrame:
    """The scorecard takes points off in one district, where most Black applicants live."""
    rng = np.random.default_rng(0)
    race = rng.choice(list(RACES), ROWS, p=list(RACES.values()))
    in_eastgate = rng.random(ROWS) < np.where(race == "Black", 0.78, 0.07)
    district = np.where(in_eastgate, DISTRICTS[0], rng.choice(DISTRICTS[1:], ROWS))
    income, fico = rng.lognormal(11, 0.4, ROWS).round(-2), rng.normal(700, 50, ROWS).clip(450, 850).round()
    dti = rng.normal(34, 8, ROWS).clip(5, 65).round(1)
    points = 620 + 0.6 * (fico - 700) - 2 * (dti - 34) + 25 * (np.log(income) - 11) - 24 * in_eastgate
    columns = {
        "application_id": [f"A{number:05}" for number in range(ROWS)],
        "race": race,
        "sex": rng.choice(["Female", "Male"], ROWS, p=[0.45, 0.55]),
        "income": np.where(rng.random(ROWS) < 0.02, "", [f"${value:,.0f}" for value in income]),
        "fico": fico.astype(int),
        "dti": dti,
        "district": district,
        "scorecard": (points + rng.normal(0, 8, ROWS)).round().astype(int),
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    table = applications()
    table.to_csv(FOLDER / "applications.csv", index=False)
    table[["application_id", *SENSITIVE]].to_csv(FOLDER / "people.csv", index=False)
    table.drop(columns=SENSITIVE).to_csv(FOLDER / "scores.csv", index=False)
