"""Made-up car loans with dealer mark-ups: how often a review finds a planted one, and what a large review costs."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from fairfhe.actors import review

from .measure import run_audit

RACES = {"White": 0.62, "Black": 0.16, "Hispanic": 0.16, "Asian": 0.06}
SETTINGS = {"given": ["fico", "ltv", "months"], "absorb": "dealer", "cluster": "dealer"}


def made_up_loans(rows: int, dealers: int, mark_up: float, seed: int, spread: float = 0.8) -> pd.DataFrame:
    """Black borrowers pay `mark_up` points more. Dealers differ widely in size, prices, customers and scatter."""
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, 1.3, dealers)
    dealer = np.append(np.arange(dealers), rng.choice(dealers, rows - dealers, p=sizes / sizes.sum()))
    mix = rng.dirichlet(12 * np.array(list(RACES.values())), dealers)
    race = np.array(list(RACES))[(rng.random(rows)[:, None] > mix.cumsum(axis=1)[dealer, :-1]).sum(axis=1)]
    black = race == "Black"
    fico = rng.normal(705 - 12 * black, 55).clip(450, 850).round()
    ltv, months = rng.normal(95, 15, rows).round(), rng.choice([48, 60, 72], rows)
    dealer_effect = rng.normal(0.5 * mix[:, 1], 0.4)[dealer]
    scatter = rng.lognormal(0, 0.3, dealers)[dealer] * np.where(black, 1.25, 1)
    noise = spread * rng.normal(size=rows) * scatter / np.sqrt(np.mean(scatter**2))
    apr = 8 - 0.012 * (fico - 700) + 0.01 * (ltv - 95) + 0.015 * (months - 60) + dealer_effect + mark_up * black + noise
    columns = {
        "loan_id": [f"L{number:06}" for number in range(rows)],
        "race": race,
        "sex": rng.choice(["Female", "Male"], rows, p=[0.45, 0.55]),
        "dealer": [f"D{number:03}" for number in dealer],
        "product": rng.choice(["new", "used"], rows),
        "fico": fico.astype(int),
        "ltv": ltv.astype(int),
        "amount": rng.lognormal(10.1, 0.35, rows).round(-2).astype(int),
        "months": months,
        "apr": apr.round(2),
    }
    return pd.DataFrame(columns)


def finding_rate(runs: int, mark_up: float, limit: float | None) -> float:
    """The share of tables of 20,000 loans and 800 dealers that get an `adjusted` finding."""
    settings = {"pricing": {}, "policy": {"adjusted_gap": limit}}
    raised = 0
    for seed in range(runs):
        loans = made_up_loans(20_000, 800, mark_up, seed)
        findings = review("apr", loans, sensitive="race", features=["fico"], settings=settings, **SETTINGS).findings
        raised += bool((findings.kind == "adjusted").any())
    return raised / runs


def error_rates(runs: int = 200) -> dict[str, float]:
    return {
        "Fair prices, no limit": finding_rate(runs, 0.0, None),
        "A mark-up of 12 bp, under a limit of 5 bp": finding_rate(runs, 0.12, 0.05),
    }


def split_review(rows: int = 100_000, dealers: int = 800) -> dict:
    """The bundled pricing scenario, by race, on a large table that is split between the two teams."""
    loans = made_up_loans(rows, dealers, 0.12, seed=0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        loans[["loan_id", "race"]].to_csv(folder / "comp.csv", index=False)
        loans.drop(columns=["race", "sex"]).to_csv(folder / "ml.csv", index=False)
        (folder / "split.toml").write_text(_SPLIT)
        return run_audit(str(folder / "split.toml"))


_SPLIT = """
data = {path = "comp.csv", sensitive = ["race"]}
split = {key = "loan_id", ml_path = "ml.csv"}
review = {score = "apr"}
parity = {given = ["fico", "ltv", "months"], absorb = ["dealer"], cluster = "dealer"}
pricing = {amount = "amount", months = "months"}
"""
