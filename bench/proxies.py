"""How often a planted proxy is found, by the evidence of docs/reference/figures.md and by the paper's test.

Each run draws a group, a column that tells it with a known AUC, and an outcome. The outcome depends on an income, on
the group, and a little on the column itself. At an AUC of 0.5 the column is unrelated to the group.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from fairfhe._audit.algorithms import wald_statistics
from fairfhe._evidence.coefficient_test import compare
from fairfhe._evidence.proxies import column_evidence, power_lost, proxy_strength
from fairfhe._evidence.surrogate import bins_of
from fairfhe._rows.terms import Term
from fairfhe._scenario.loading import validate
from fairfhe._tables.columns import Column, Levels, Numbers
from fairfhe.wald import Fit

from .planted import GROUP_SHARE, SHAPES, ZIP_CODES

UNRELATED = 0.5
AUCS = (UNRELATED, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99)
RUNS = {1000: 100, 3000: 200, 10_000: 50, 100_000: 20}  # by rows
MORE_IF_UNRELATED = 5  # times the runs, to measure a rate under 1 %
# In standard deviations of the noise. The last two have one sign, so that the column borrows power from the group.
INCOME_EFFECT, GROUP_EFFECT, OWN_EFFECT = 0.5, -0.3, -0.1
DEFAULTS = validate({"data": {"path": "planted", "target": "outcome", "sensitive": "group"}}, "bench")


@dataclass(frozen=True)
class Planted:
    column: Column
    terms: list[Term]
    values: sparse.csr_array  # of the terms
    own_part: np.ndarray  # of the outcome, with a variance of about 1


def _as_number(values: np.ndarray) -> Planted:
    standard = (values - values.mean()) / values.std()
    return Planted(Numbers("x", values), [Term("x", "x", None)], sparse.csr_array(standard[:, None]), standard)


def _as_levels(codes: np.ndarray, rng: np.random.Generator) -> Planted:
    column = Levels.of("x", codes, [f"{code:05}" for code in range(ZIP_CODES)])
    terms = [Term(f"x={level}", "x", (level,)) for level in column.levels[1:]]
    indicators = sparse.csr_array((np.ones(len(codes)), column.codes, np.arange(len(codes) + 1)))
    return Planted(column, terms, indicators[:, 1:], rng.standard_normal(ZIP_CODES)[codes])


def _fits(planted: Planted, member: np.ndarray, rng: np.random.Generator) -> tuple[list[Term], Fit, Fit]:
    """The model's terms, and least squares without and with the group."""
    rows = len(member)
    income, noise = rng.standard_normal((2, rows))
    outcome = INCOME_EFFECT * income + GROUP_EFFECT * member + OWN_EFFECT * planted.own_part + noise
    others = np.column_stack([np.ones(rows), income, member, outcome])
    cross = planted.values.T @ others
    gram = np.block([[(planted.values.T @ planted.values).toarray(), cross], [cross.T, others.T @ others]])
    terms = [*planted.terms, Term("intercept", None, None), Term("income", "income", None)]

    def fit(names: list[str]) -> Fit:
        size = len(names)
        inverse = np.linalg.pinv(gram[:size, :size], hermitian=True)
        coef = inverse @ gram[:size, -1]
        variance = (gram[-1, -1] - coef @ gram[:size, -1]) / (rows - size)
        return Fit(tuple(names), coef, variance * inverse)

    names = [term.name for term in terms]
    return terms, fit(names), fit([*names, "group"])


def verdicts(shape: str, rows: int, auc: float, rng: np.random.Generator) -> dict[str, float]:
    """A review has only the column's AUC. An audit has its loss of power too."""
    member = rng.random(rows) < GROUP_SHARE
    values = SHAPES[shape](member, auc, rng)
    planted = _as_levels(values, rng) if shape == "zip code" else _as_number(values)
    bins = bins_of(planted.column)
    told = proxy_strength(
        np.column_stack([np.bincount(bins, member), np.bincount(bins, ~member)]), ["group", "rest"], seed=0
    )
    terms, model, added = _fits(planted, member, rng)
    tests = compare(model, {"group": added}, {"group": wald_statistics(model, added)}, terms, DEFAULTS.audit)
    return {
        "measured_auc": told.auc,
        "review": column_evidence(told, None, {}, DEFAULTS.policy).proxy,
        "audit": column_evidence(told, power_lost(model, added, terms).get("x"), {}, DEFAULTS.policy).proxy,
        "paper": any(term.name in tests["group"].flagged for term in planted.terms),
    }


def cells() -> list[dict]:
    found = []
    for seed, (shape, rows, auc) in enumerate(product(SHAPES, RUNS, AUCS)):
        rng = np.random.default_rng(seed)
        runs = RUNS[rows] * (MORE_IF_UNRELATED if auc == UNRELATED else 1)
        rates = pd.DataFrame([verdicts(shape, rows, auc, rng) for _ in range(runs)]).mean()
        found.append({"shape": shape, "rows": rows, "auc": auc, "runs": runs} | rates.to_dict())
    return found


def table(results: list[dict]) -> str:
    """Each cell is the per cent found: in a review / in an audit / by the paper's test."""
    lines = [f"| Shape | Rows | AUC {' | '.join(map(str, AUCS))} |", "|---" * (2 + len(AUCS)) + "|"]
    for (shape, rows), own in pd.DataFrame(results).groupby(["shape", "rows"], sort=False):
        figures = [
            " / ".join(f"{100 * rate:g}" for rate in rates) for rates in own[["review", "audit", "paper"]].values
        ]
        lines.append(f"| {shape} | {rows:,} | {' | '.join(figures)} |")
    return "\n".join(lines)
