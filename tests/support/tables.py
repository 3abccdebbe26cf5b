"""Made-up tables of loans, the settings that fit them, and the files that hold them."""

import json

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from tests.support.commands import sets

FEATURES = ["income", "year", "job", "tenure"]
APPROVED = {"target": "approved", "positive": "yes"}
AGE_AND_RACE = {"features": FEATURES, "sensitive": ["age", "race"]}
LOGISTIC = {"data": {"features": FEATURES} | APPROVED, "model": {"kind": "logistic"}}


def loans(rows=400, seed=0, proxy=0.0):
    """`tenure` is a proxy for age when `proxy` is above 0."""
    rng = np.random.default_rng(seed)
    age = rng.normal(45, 12, rows).round(3)
    frame = pd.DataFrame(
        {
            "age": age,
            "race": rng.choice(["a", "b", "c"], rows),
            "income": rng.lognormal(10.5, 0.5, rows).round(2),
            "year": rng.integers(2019, 2024, rows),
            "job": rng.choice(["clerk", "driver", "nurse", "smith"], rows),
            "tenure": proxy * (age - 45) / 12 + rng.normal(size=rows),
        }
    )
    signal = (age - 45) / 8 + np.log(frame.income) - 10.5 + 0.7 * (frame.job == "nurse")
    return frame.assign(
        y=signal + 0.5 * rng.normal(size=rows),
        approved=np.where(signal + rng.logistic(size=rows) > 0, "yes", "no"),
    )


HOME_LOANS = loans(5000, proxy=2)  # the table in the `home` fixture


def write_scenario(folder, frame, extra=""):
    frame.to_csv(folder / "loans.csv", index=False)
    text = f'[data]\npath = "loans.csv"\ntarget = "y"\nsensitive = ["age"]\nfeatures = {json.dumps(FEATURES)}\n'
    (folder / "loans.toml").write_text(text + extra)
    return folder / "loans.toml"


def divide(folder, frame, sensitive=("age", "race"), seed=0):
    frame = frame.rename_axis("id")
    frame[list(sensitive)].sort_values(sensitive[0]).to_csv(folder / "comp.csv")
    frame.drop(columns=list(sensitive)).sample(frac=1, random_state=seed).to_csv(folder / "ml.csv")
    return sets(f"data.path={folder}/comp.csv", f"split.ml_path={folder}/ml.csv", "split.key=id")


def scored(rows=3000):
    frame = loans(rows)
    return frame.assign(
        gbm=np.tanh(frame.tenure) + 0.02 * (frame.race == "a") + 0.002 * frame.age + 0.3 * np.sin(frame.income)
    )


loan_tables = st.builds(loans, rows=st.integers(60, 700), seed=st.integers(0, 999), proxy=st.sampled_from([0, 0.7, 3]))


def counted(columns, *blocks):
    """A table in which each block is a row's cells and then how often it occurs. `income` is pure noise."""
    frame = pd.DataFrame([block[:-1] for block in blocks for _ in range(block[-1])], columns=columns)
    frame["income"] = np.random.default_rng(0).normal(50, 10, len(frame)).round(1)
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def decisions(column, *groups):
    """A table of 0/1 decisions. Each group is its label, its rows and its approvals."""
    blocks = [each for label, rows, good in groups for each in ((label, 1, good), (label, 0, rows - good))]
    return counted([column, "approved"], *blocks)
