"""How often the 95 % intervals of the adjusted figures cover the truth. Run it as `python -m bench.coverage`.

The truth is statsmodels' coefficient in a large population, from which each run draws a sample.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm

from fairfhe._jobs.comp import conduct
from fairfhe._jobs.job import Task
from fairfhe._progress import Progress
from fairfhe._records.evidence import Group
from fairfhe._scenario.loading import validate
from fairfhe._tables.table import Table

DESIGNS = ("weights", "shares")
_POPULATION = 400_000


def population(design: str, rng: np.random.Generator) -> pd.DataFrame:
    """Black applicants score lower, and with more noise. `black` is the regressor: a share, or else the group."""
    share = rng.beta(0.3, 0.9, _POPULATION)
    black = rng.random(_POPULATION) < share
    income = rng.normal(-0.4 * black)
    score = 0.5 + 0.8 * income - 0.6 * black + rng.logistic(size=_POPULATION) * (1 + black)
    return pd.DataFrame({"black": share if design == "shares" else black * 1.0, "income": income, "score": score})


def reviewed(design: str, people: pd.DataFrame, rng: np.random.Generator) -> Group:
    """The figures of Black applicants in one sample. With weights, a fifth of the approved are kept, at weight 5."""
    sample = people.iloc[rng.integers(len(people), size=2000 if design == "weights" else 1000)]
    data = {"path": "table", "sensitive": ["race"], "features": ["income"]}
    if design == "weights":
        sample = sample.assign(race=np.where(sample.black, "black", "white"), w=np.where(sample.score >= 0, 5, 1))
        sample = sample[rng.random(len(sample)) < 1 / sample.w]
        data["weights"] = "w"
    else:
        sample = sample.assign(white=1 - sample.black)
        data["shares"] = {"race": ["white", "black"]}
    parity = {"favourable": "high", "cut_off": 0.0, "given": ["income"], "reference": {"race": "white"}}
    scenario = validate({"data": data, "review": {"score": "score"}, "parity": parity}, "bench")
    task = Task("review", scenario, Table(sample.reset_index(drop=True), "table", ""))
    groups = conduct(task, None, Progress()).report.review.sensitive["race"].groups
    return next(group for group in groups if group.group == "black")


def coverage(design: str, runs: int) -> dict[str, float]:
    """The share of runs in which each figure's interval covers the truth."""
    rng = np.random.default_rng(0)
    people = population(design, rng)
    x = sm.add_constant(people[["black", "income"]])
    truths = {
        "adjusted_gap": sm.OLS(people.score, x).fit().params.black,
        "adjusted_odds_ratio": np.exp(sm.Logit(people.score >= 0, x).fit(disp=False).params.black),
    }
    covered = dict.fromkeys(truths, 0)
    for _ in range(runs):
        group = reviewed(design, people, rng)
        for name, truth in truths.items():
            interval = getattr(group, name)
            covered[name] += bool(interval.low <= truth <= interval.high)
    return {name: count / runs for name, count in covered.items()}


def print_rates(runs: int = 1000) -> None:
    for design in DESIGNS:
        for name, rate in coverage(design, runs).items():
            print(f"With {design}, {name} covers {rate:.1%} of {runs:,} runs.")


if __name__ == "__main__":
    print_rates()
