"""How often the redlining screen finds a planted pattern, and how often it accuses an ordinary lender.

The applications are made up, in the layout of the public HMDA file. `python -m bench.redlining` prints the rates, and
`python -m bench.redlining FILE` writes one such table with a planted pattern.
"""

import sys
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fairfhe._jobs.job import Task
from fairfhe._jobs.redlining import conduct_redlining
from fairfhe._records.report import Report
from fairfhe._scenario.settings import Scenario
from fairfhe._tables.table import Table

LENDER = "MADEUP00000000000001"
SHARE, AREA = "tract_minority_population_percent", "derived_msa-md"
AREAS = {"90010": (0.45, 0.35), "90020": (0.33, 0.28), "90030": (0.2, 0.2), "90040": (0.02, 0.25)}  # size, and share
_VOLUMES = np.array([4, 7, 6, 5, 4, 4, 3, 3, 2.5, 1, 1, 0.5])  # of the lenders, the examined one first
_ACTIONS = {1: 0.6, 2: 0.03, 3: 0.15, 4: 0.11, 5: 0.04, 6: 0.06, 7: 0.005, 8: 0.005}
_SEEDS = 30


def applications(seed: int, rows: int = 20_000, planted: float = 1.0, spread: float = 0.0) -> pd.DataFrame:
    """In the largest area, the lender has `planted` times its usual share in majority-minority tracts.

    `spread` is the standard deviation of the lenders' own log odds of such a tract.
    """
    random = np.random.default_rng(seed)
    sizes, usual = np.array(list(AREAS.values())).T
    area = random.choice(len(AREAS), rows, p=sizes)
    lender = random.choice(len(_VOLUMES), rows, p=_VOLUMES / _VOLUMES.sum())
    habits = random.normal(size=(len(_VOLUMES), 1)) + random.normal(size=(len(_VOLUMES), len(AREAS)))
    chances = expit(logit(usual) + spread * habits / np.sqrt(2))
    chances[0, 0] *= planted
    in_tracts = random.random(rows) < chances[lender, area]
    return pd.DataFrame(
        {
            "activity_year": 2025,
            "lei": [f"MADEUP{number + 1:014}" for number in lender],
            AREA: np.array(list(AREAS))[area],
            "action_taken": random.choice(list(_ACTIONS), rows, p=list(_ACTIONS.values())),
            "loan_purpose": random.choice([1, 31], rows),
            SHARE: np.where(in_tracts, random.uniform(51, 99, rows), random.uniform(2, 49, rows)).round(2),
        }
    )


def screened(frame: pd.DataFrame, **tables: dict[str, Any]) -> Report:
    settings = {"lender": {"column": "lei", "is": LENDER}, "minority_share": SHARE, "area": AREA}
    tables["redlining"] = settings | tables.get("redlining", {})
    tables["data"] = {"path": "made_up.csv"} | tables.get("data", {})
    return conduct_redlining(Task("review", Scenario.model_validate(tables), Table(frame, "made_up.csv", ""))).report


def main() -> None:
    print("| Lenders' spread | Planted ratio | Fails | Inconclusive | Meets | Fails by Fisher's test alone |")
    print("|---|---|---|---|---|---|")
    for planted in (1.0, 0.5):
        for spread in (0.0, 0.15, 0.3):
            reports = [screened(applications(seed, planted=planted, spread=spread)) for seed in range(_SEEDS)]
            verdicts = Counter(each.verdict for each in reports)
            alone = sum(
                any(row.status == "beyond" or row.reason == "peers differ" for row in each.figures) for each in reports
            )
            counts = " | ".join(str(verdicts[each]) for each in ("fails", "inconclusive", "meets"))
            print(f"| {spread:g} | {planted:g} | {counts} | {alone} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        applications(0, planted=0.5, spread=0.15).to_csv(sys.argv[1], index=False)
    else:
        main()
