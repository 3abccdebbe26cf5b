"""The search for an alternative: beside Fairlearn on real tables, and how often it is right on made-up ones."""

import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.optimize  # noqa: F401  (loads its own BLAS, which must be there to be limited)
from threadpoolctl import threadpool_limits

from fairfhe._jobs.comp import prepared
from fairfhe._jobs.job import Task, read_task
from fairfhe._progress import Progress
from fairfhe._records.search import Search
from fairfhe._scenario.loading import bundled, load, validate
from fairfhe._search.refits import fitting_of, matrix_of
from fairfhe._search.search import search
from fairfhe._search.trials import Trials
from fairfhe._tables.table import Table

from .tables import PUBLIC_TABLES

COLUMNS = ["income", "debt", "zone", "noise"]
HMDA = PUBLIC_TABLES / "hmda_sample.csv.gz"
_SHIFT = 0.8  # of `zone`, whose removal then raises the ratio by about 0.05
NO_PROXIES = ["policy.proxy_auc=1", "policy.power_lost=1"]  # Fairlearn leaves none out either


def planted(rows: int, seed: int, *, proxy: float) -> pd.DataFrame:
    """`zone` tells the group by a shift of `proxy`, and nothing else. With none, no column is tied to it."""
    rng = np.random.default_rng(seed)
    group = rng.random(rows) < 0.3
    table = pd.DataFrame(rng.standard_normal((rows, len(COLUMNS))), columns=COLUMNS)
    table["zone"] += proxy * group
    log_odds = 1.5 * table.income - 0.75 * table.debt - 0.9 * group
    return table.assign(group=np.where(group, "b", "a"), repaid=(log_odds + rng.logistic(size=rows) > 0) * 1)


def _search_in_plain(task: Task):
    """The search alone, around the model of all terms. An audit would first fit that model under encryption."""
    with prepared(task, None, Progress()) as job:
        design, columns, rows = job.fitter.design, job.fitter.features.permitted, job.rows
    coef = fitting_of(design, columns, design.sample, design.weights, task.scenario.model).solve()
    job.fitter._coefficients[tuple(columns)] = design.in_table_units(columns, coef, np.eye(len(columns))).coef
    final = job.evaluate(columns, {})
    started = time.perf_counter()
    trials = Trials.of(job.source, columns, final, rows.training, rows.examined)
    record = search(trials, final, task.scenario).record
    return record, time.perf_counter() - started, job.fitter, trials


def searched(table: pd.DataFrame, methods: list[str] | None = None, seed: int = 0) -> Search:
    settings = {
        "data": {"path": "table", "target": "repaid", "sensitive": ["group"], "features": COLUMNS},
        "model": {"kind": "logistic"},
        "parity": {"approval_rate": 0.5, "seed": seed},
        "search": {"methods": methods},
    }
    return _search_in_plain(Task("audit", validate(settings, "bench"), Table(table, "table", "")))[0]


def error_rates(runs: int) -> list[dict]:
    cells = []
    for rows in (2_000, 20_000):
        nulls = [searched(planted(rows, seed, proxy=False), ["drop", "reweight"]) for seed in range(runs)]
        found = [searched(planted(rows, seed, proxy=True)) for seed in range(runs)]
        dropped = sum(each.recommended is not None and "zone" in each.recommended for each in found)
        cells.append(
            {
                "rows": rows,
                "runs": runs,
                "false": sum(each.recommended is not None for each in nulls),
                "dropped": dropped,
            }
        )
    return cells


def stability(seeds: int = 20) -> list[dict]:
    """The verdicts on one table of 25,000 rows under many seeds. The true gain is measured on 400,000 rows."""
    cells = []
    for shift in (0.0, _SHIFT):
        table, large = planted(25_000, 0, proxy=shift), searched(planted(400_000, 1, proxy=shift))
        gain = next(each.gain.value for each in large.candidates if each.name == "without zone")
        cells.append({"gain": gain, "verdicts": Counter(searched(table, seed=seed).verdict for seed in range(seeds))})
    return cells


def _fairlearn(fitter, trials) -> dict:
    """Each method's models as (AUC, lowest ratio, accuracy), cut to the same approval rate on the same test rows."""
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient, GridSearch
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    design, test, scenario = fitter.design, fitter.rows.test, fitter.scenario
    columns = fitter.features.permitted[1:]
    x, test_x = (matrix_of(design, columns, each).toarray() / design.typical[columns] for each in (design.sample, test))
    y, test_y = ((each.target == 1) == (scenario.parity.favourable == "high") for each in (design.sample, test))
    fitted, measured = (each.columns.matrix @ each.mixing for each in (trials.training, trials.measured))
    fitted, measured, reference = fitted[design.sample.positions], measured[test.positions], trials.measured.reference
    known = fitted.sum(axis=1) > 0
    labels = fitted.argmax(axis=1)[known]

    def figures(score):
        order = np.lexsort([np.random.default_rng(0).random(len(score)), -score])
        approved = np.argsort(order) < scenario.parity.approval_rate * len(score)
        rates = approved @ measured / measured.sum(axis=0)
        ratios = np.delete(rates / rates[reference], reference[0])
        return [roc_auc_score(test_y, score), ratios.min(), np.mean(approved == test_y)]

    model, results = LogisticRegression(solver="newton-cholesky"), {}
    started = time.perf_counter()
    grid = GridSearch(model, DemographicParity(), grid_size=21)
    grid.fit(x[known], y[known] * 1, sensitive_features=labels)
    scores = [each.predict_proba(test_x)[:, -1] for each in grid.predictors_]
    results["GridSearch"] = {"seconds": time.perf_counter() - started, "models": list(map(figures, scores))}
    started, scores = time.perf_counter(), []
    for bound in (0.1, 0.05, 0.03, 0.01):
        mixture = ExponentiatedGradient(model, DemographicParity(difference_bound=bound))
        mixture.fit(x[known], y[known] * 1, sensitive_features=labels)
        parts = zip(mixture.weights_.sort_index(), mixture.predictors_, strict=True)
        scores.append(sum(weight * each.predict_proba(test_x)[:, -1] for weight, each in parts if weight))
    results["ExponentiatedGradient"] = {"seconds": time.perf_counter() - started, "models": list(map(figures, scores))}
    return results


def _beside_fairlearn(path: Path, *overrides: str) -> dict:
    with threadpool_limits(1):  # as the command runs it
        record, seconds, fitter, trials = _search_in_plain(
            read_task(load(path, [*NO_PROXIES, *overrides]), path.parent)
        )
    models = [[each.auc, each.air, each.accuracy] for each in (record.current, *record.candidates)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {"fairfhe": {"seconds": seconds, "models": models}} | _fairlearn(fitter, trials)


def frontiers() -> dict:
    tables = {"Adult, sex": _beside_fairlearn(bundled()["adult-search"])}
    if HMDA.exists():
        from fairfhe.actors._init import init

        from fairfhe._drafting.plan import DraftOptions

        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "hmda.toml")
            init(HMDA, draft, DraftOptions(None, ("applicant_race-1",), (), None, None, None), None, None)
            settings = ("data.holdout=0.3", "parity.approval_rate=0.75", "search.methods=drop,reweight")
            tables["HMDA sample, race"] = _beside_fairlearn(draft, *settings)
    return tables


def _best_at(models: list[list[float]], auc: float) -> list[float] | None:
    """Past parity the reference is behind, so such a ratio counts for no more than 1."""
    return max((each for each in models if each[0] >= auc), key=lambda each: min(each[1], 1), default=None)


def rows_of(methods: dict) -> list[list[str]]:
    """At each AUC on Fairlearn's frontier, the highest ratio that each method reaches with that AUC or more."""
    theirs = [each for name, found in methods.items() if name != "fairfhe" for each in found["models"]]
    aucs = sorted({round(each[0] - 5e-5, 4) for each in theirs if _best_at(theirs, each[0]) == each}, reverse=True)
    best = [[_best_at(found["models"], auc) for found in methods.values()] for auc in aucs]
    cells = [[f"{each[1]:.3f} ({each[2]:.1%})" if each else "" for each in row] for row in best]
    times = ["Seconds", *(f"{found['seconds']:.1f}" for found in methods.values())]
    return [*([f"{auc:.4f}", *row] for auc, row in zip(aucs, cells, strict=True)), times]
