"""Corrections of a boosted score, beside Fairlearn's reductions over the same learner.

Run it with `python -m bench.correcting`. Every method learns on one half of the rows, and is measured on the other.
"""

import time
import warnings

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient, GridSearch
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict, train_test_split
from threadpoolctl import threadpool_limits

from fairfhe import actors
from fairfhe._scenario.loading import bundled, load

from .alternatives import HMDA, rows_of

LEARNER = LGBMClassifier(n_estimators=30, learning_rate=0.25, num_leaves=15, n_jobs=1, verbose=-1)
SETTINGS = {
    "search": {"methods": ["correct"], "max_auc_loss": 0.06},
    "policy": {"proxy_auc": 1, "power_lost": 1},  # Fairlearn leaves no column out either
    "data": {"on_missing": "level"},
    "crypto": {"backend": "clear"},
}


def adult() -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    path = bundled()["adult-review"]
    table = pd.concat([pd.read_csv(path.with_name(f"adult-{part}.csv.gz")) for part in ("train", "test")])
    table = table.reset_index(drop=True)
    return table[load(path, []).data.features], table["income"].str.startswith(">50K") * 1, table["sex"]


def hmda() -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The applications of White, Black and Asian applicants."""
    table = pd.read_csv(HMDA, low_memory=False)
    race = table["applicant_race-1"].map({2: "Asian", 3: "Black", 5: "White"}).dropna()
    table = table.loc[race.index]
    numbers = table[["loan_amount", "income", "loan_to_value_ratio", "property_value"]]
    levels = table[["debt_to_income_ratio", "loan_purpose", "occupancy_type"]].fillna("none")
    features = numbers.apply(pd.to_numeric, errors="coerce").join(levels.map("level {}".format))
    return features, table["approved"] * 1, race


def _corrected(features, x, y, groups, train, test, rate) -> list[np.ndarray]:
    """The points are learnt on cross-validated scores, as a score's own training rows would flatter it."""
    known = cross_val_predict(LEARNER, x[train], y[train], cv=3, method="predict_proba")[:, 1]
    table = features.iloc[train].assign(score=known, outcome=y[train], group=groups[train])
    result = actors.review(
        "score",
        table,
        sensitive="group",
        target="outcome",
        features=list(features),
        favourable="high",
        approval_rate=rate,
        settings=SETTINGS,
        workers=1,
    )
    new = features.iloc[test].assign(score=LEARNER.fit(x[train], y[train]).predict_proba(x[test])[:, 1])
    return [new["score"].to_numpy(), *(each.score(new)["score"].to_numpy() for each in result.alternatives.values())]


def _grid(features, x, y, groups, train, test, rate) -> list[np.ndarray]:
    grid = GridSearch(LEARNER, DemographicParity(), grid_size=31, grid_limit=1.0)
    grid.fit(x[train], y[train], sensitive_features=groups[train])
    return [each.predict_proba(x[test])[:, -1] for each in grid.predictors_]


def _mixtures(features, x, y, groups, train, test, rate) -> list[np.ndarray]:
    scores = []
    for bound in (0.06, 0.03, 0.01):
        mixture = ExponentiatedGradient(LEARNER, DemographicParity(difference_bound=bound), max_iter=10)
        mixture.fit(x[train], y[train], sensitive_features=groups[train])
        parts = zip(mixture.weights_.sort_index(), mixture.predictors_, strict=True)
        scores.append(sum(weight * each.predict_proba(x[test])[:, -1] for weight, each in parts if weight))
    return scores


def frontier(features: pd.DataFrame, outcome: pd.Series, group: pd.Series, rate: float) -> dict:
    """Each method's models as (AUC, lowest ratio, accuracy), cut to the same approval rate on the same test rows."""
    x, y, groups = pd.get_dummies(features).to_numpy(float), outcome.to_numpy(), group.to_numpy(str)
    train, test = train_test_split(np.arange(len(y)), test_size=0.5, random_state=0)
    reference = group.mode()[0]

    def figures(score):
        order = np.lexsort([np.random.default_rng(0).random(len(score)), -score])
        approved = np.argsort(order) < rate * len(score)
        rates = pd.Series(approved).groupby(groups[test]).mean()
        lowest = (rates.drop(reference) / rates[reference]).min()
        return [roc_auc_score(y[test], score), lowest, np.mean(approved == y[test])]

    results = {}
    for name, method in {"fairfhe": _corrected, "GridSearch": _grid, "ExponentiatedGradient": _mixtures}.items():
        started = time.perf_counter()
        scores = method(features, x, y, groups, train, test, rate)
        results[name] = {"seconds": time.perf_counter() - started, "models": list(map(figures, scores))}
    return results


def main() -> None:
    tables = {"Adult, sex": (adult, 0.25)} | ({"HMDA sample, race": (hmda, 0.75)} if HMDA.exists() else {})
    for title, (read, rate) in tables.items():
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = frontier(*read(), rate)
        print(f"\n### {title}: corrections of a boosted score\n")
        for row in [["AUC at least", *results], ["---"] * 4, *rows_of(results)]:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
