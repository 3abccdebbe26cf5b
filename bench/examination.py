"""A made-up lender's year: how often a programme finds planted faults, how often it errs, and what it costs."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit
from scipy.special import expit
from threadpoolctl import threadpool_limits

from fairfhe._jobs.programme import conduct_programme
from fairfhe._progress import Progress
from fairfhe._records.figures import Figure
from fairfhe._scenario.loading import bundled
from fairfhe._scenario.programme import Programme, load_programme, validate_programme
from fairfhe._tables.files import from_frame

from .measure import watch

RACES = {"White": 0.66, "Black": 0.13, "Hispanic": 0.13, "Asian": 0.08}
PRODUCTS = ["Car", "Card", "Home equity", "Mortgage", "Personal"]
CUT_OFF = 620
FAULTS = {"override": 1.6, "withdrawal": 1.6, "steering": 1.6, "mark_up": 0.25}
# The group that each fault harms, and the event by which the bundled programme must name it. A price has no event.
PLANTED = {
    "override": ("Black", "denied above the cut-off"),
    "withdrawal": ("Black", "withdrawn"),
    "steering": ("Hispanic", "placed in the high-cost plan"),
    "mark_up": ("Hispanic", None),
}
SENSITIVE, CONTROLS = ["race", "sex"], ["fico", "ltv", "dti"]
_APPROVED = {"only": {"action": ["Approved"]}}
OUTCOMES = {
    "Denials": {"review": {"score": "action", "approved": ["Approved"], "denied": ["Denied"]}},
    "Withdrawals": {"review": {"score": "action", "events": {"withdrawn": ["Withdrawn"]}}},
    "Steering": {"review": {"score": "plan", "events": {"high-cost": ["High-cost"]}}, "data": _APPROVED},
    "Prices": {"review": {"score": "apr"}, "pricing": {"unit": "percent"}, "data": _APPROVED},
}


def applications(
    rows: int, seed: int, override: float = 1, withdrawal: float = 1, steering: float = 1, mark_up: float = 0
) -> pd.DataFrame:
    """Applications whose credit files differ by race. With the defaults, like applicants are treated alike.

    Black applicants have `override` times the odds of a denial above the cut-off, and `withdrawal` times those of a
    withdrawal. Hispanic borrowers have `steering` times the odds of the high-cost plan, and pay `mark_up` points more.
    """
    rng = np.random.default_rng(seed)

    def happens(log_odds: np.ndarray) -> np.ndarray:
        return rng.random(rows) < expit(log_odds)

    race = rng.choice(list(RACES), rows, p=list(RACES.values()))
    black, hispanic = race == "Black", race == "Hispanic"
    product = rng.integers(len(PRODUCTS), size=rows)
    fico = rng.normal(710 - 12 * black - 8 * hispanic, 50).clip(450, 850).round()
    ltv, dti = rng.normal(80 + 2 * black, 10).round(), rng.normal(35, 8, rows).clip(5, 65).round()
    scorecard = (660 + 0.7 * (fico - 710) - 0.8 * (ltv - 80) - 1.5 * (dti - 35) + rng.normal(0, 20, rows)).round()
    overridden = happens(-1.9 - 0.005 * (fico - 710) + np.log(override) * black)
    excepted = happens(-0.9 + 0.005 * (fico - 660))
    withdrawn = happens(-2.1 - 0.003 * (fico - 710) + np.log(withdrawal) * black)
    approved = ~withdrawn & np.where(scorecard >= CUT_OFF, ~overridden, excepted)
    high_cost = happens(-1.5 - 0.012 * (fico - 710) + 0.02 * (ltv - 80) + np.log(steering) * hispanic)
    apr = 7 + 0.5 * product - 0.012 * (fico - 710) + 0.01 * (ltv - 80) + mark_up * hispanic + rng.normal(0, 0.5, rows)
    columns = {
        "id": np.arange(1, rows + 1),
        "race": race,
        "sex": rng.choice(["Female", "Male"], rows, p=[0.45, 0.55]),
        "product": np.array(PRODUCTS)[product],
        "fico": fico.astype(int),
        "ltv": ltv.astype(int),
        "dti": dti.astype(int),
        "scorecard": scorecard.astype(int),
        "action": np.select([withdrawn, approved], ["Withdrawn", "Approved"], "Denied"),
        "plan": np.where(approved, np.where(high_cost, "High-cost", "Standard"), None),
        "apr": np.where(approved, apr.round(2), np.nan),
    }
    return pd.DataFrame(columns)


def twenty_reviews(path: str) -> dict:
    """The settings of a programme of four outcomes for each of five products."""
    return {
        "data": {"path": path, "sensitive": SENSITIVE, "features": CONTROLS},
        "parity": {"given": CONTROLS, "reference": {"race": "White", "sex": "Male"}},
        "reviews": [{"name": name, "each": "product", **tables} for name, tables in OUTCOMES.items()],
    }


def _no_ml() -> None:
    raise AssertionError("A pooled review needs no ML.")


def findings(programme: Programme, table: pd.DataFrame) -> list[Figure]:
    """The figures that are beyond their limits, when a pooled programme is run on this table."""
    tables = {programme.scenarios[0].data.path: from_frame(table)}
    outcome = conduct_programme(programme, Path(), _no_ml, Progress(), tables=tables)
    if outcome.errors:
        raise outcome.errors[0]
    return [row for report in outcome.reports.values() for row in report.figures if row.status == "beyond"]


def faults_found(rows: int, seed: int) -> list[str]:
    """The faults that the bundled programme finds, and names in its own words, in a table that has them all."""
    found = findings(load_programme(bundled()["made-up-programme"]), applications(rows, seed, **FAULTS))

    def names(row: Figure, group: str, event: str | None) -> bool:
        is_named = event in row.text if event else row.measure == "adjusted_gap"
        return row.is_overall and (row.group, row.event) == (group, event) and is_named

    return [fault for fault, planted in PLANTED.items() if any(names(row, *planted) for row in found)]


def false_findings(rows: int, seed: int) -> list[str]:
    """["any"] if the twenty reviews of a fair lender have a finding."""
    programme = validate_programme(twenty_reviews("applications.csv"), "the fair programme")
    return ["any"] if findings(programme, applications(rows, seed)) else []


def cost(rows: int) -> tuple[float, float]:
    """The seconds of the twenty reviews on split data: as a programme, and one by one.

    The second is five times that of each outcome's review of one product.
    """
    table, settings = applications(rows, seed=0), twenty_reviews("comp.csv")
    settings["split"] = {"key": "id", "ml_path": "ml.csv"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table[["id", *SENSITIVE]].to_csv(folder / "comp.csv", index=False)
        table.drop(columns=SENSITIVE).to_csv(folder / "ml.csv", index=False)

        def seconds(title: str, scenario: dict) -> float:
            path = folder / f"{title}.toml"
            path.write_text(tomlkit.dumps(scenario))
            return watch([sys.executable, "-m", "fairfhe.actors", "run", str(path), "--out", str(folder / title)])[0]

        one_by_one = 0.0
        for entry in validate_programme(settings, "the programme").entries:
            data = entry.settings["data"]
            only = data.get("only", {}) | {"product": PRODUCTS[:1]}
            one_by_one += len(PRODUCTS) * seconds(entry.name, entry.settings | {"data": data | {"only": only}})
        return seconds("programme", settings), one_by_one


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.examination", description=__doc__)
    parser.add_argument("--seeds", type=int, default=0, help="how many tables to draw for each rate")
    parser.add_argument("--rows", type=int, default=20_000, help="of each of those tables")
    parser.add_argument("--only", choices=["planted", "fair"], help="measure one of the two rates")
    parser.add_argument("--cost", type=int, metavar="ROWS", help="time the twenty reviews on split data")
    options = parser.parse_args()
    if not (options.seeds or options.cost):
        parser.error("give --seeds, --cost or both")
    rates = {
        "planted": (faults_found, {fault: f"The planted {fault.replace('_', '-')} is found" for fault in PLANTED}),
        "fair": (false_findings, {"any": "A fair programme of 20 reviews has a finding"}),
    }
    for name, (measure, sentences) in rates.items():
        if options.seeds and options.only in (None, name):
            started = time.process_time()
            with threadpool_limits(1):
                counts = Counter(each for seed in range(options.seeds) for each in measure(options.rows, seed))
            for key, sentence in sentences.items():
                print(f"{sentence} in {counts[key]} of {options.seeds} tables of {options.rows:,} rows.")
            print(
                f"A table took {(time.process_time() - started) / options.seeds:.1f} s of processor time.", flush=True
            )
    if options.cost:
        together, apart = cost(options.cost)
        print(f"On {options.cost:,} split rows the programme took {together:.1f} s.")
        print(f"One by one its reviews take {apart:.1f} s, which is five times one product's review of each outcome.")
        print(f"The ratio is {together / apart:.2f}.")


if __name__ == "__main__":
    main()
