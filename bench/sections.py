"""The benchmark's sections. Each takes the preset and returns figures for results.json."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fairfhe.actors._launcher import local_ml

from fairfhe._jobs.comp import conduct
from fairfhe._jobs.job import read_task
from fairfhe._progress import Progress
from fairfhe._scenario.loading import bundled, load
from fairfhe._threads import all_cores

from . import alternatives as searching
from . import calibration as calibrating
from . import kernel as timing_kernel
from . import million as growing
from . import one_model
from . import pricing as lending
from . import proxies as planting
from . import reading as timing_reads
from . import reviews as reviewing
from . import secretflow as peer
from . import segments as dividing
from . import workbench as browsing
from .adult import Adult
from .measure import measure_g, run_audit, watch

ROOT = Path(__file__).parents[1]
NO_REFRESH = ("crypto.refresh=none", "crypto.solve=comp")


def _figures(report: dict) -> dict:
    crypto = {key: report["crypto"][key] for key in ("refreshes", "bootstraps", "security_bits")}
    whole = {key: report[key] for key in ("seconds", "peak_bytes", "forecast_seconds")}
    return report["cost"] | crypto | whole | {"rows": report["rows"]["used"], "rounds": len(report["rounds"])}


def _openfhe_python() -> str:
    venv = subprocess.check_output([sys.executable, ROOT / "tools/setup_env.py", "bootstrap"], text=True)
    return f"{venv.strip()}/bin/python"


def audits(full: bool) -> dict:
    """G is measured before and after."""
    before = measure_g()
    runs = {
        "linear, solved at ML": run_audit("adult-linear"),
        "logistic, six models": run_audit("adult-logistic"),
    }
    if full:
        runs["logistic, solved at ML"] = run_audit("adult-logistic", "crypto.solve=ml")
    return {"g": (before + measure_g()) / 2, "runs": {name: _figures(report) for name, report in runs.items()}}


def models(full: bool) -> dict:
    adult = Adult()
    found = {"fairfhe, solved at Comp": one_model.encrypted(adult, "adult-logistic")}
    if full:
        found["fairfhe, solved at ML"] = one_model.encrypted(adult, "adult-logistic", "crypto.solve=ml")
    found["fairfhe, split data, with age"] = one_model.encrypted(adult, "adult-split-logistic")
    return found | {"statsmodels, unencrypted": one_model.plain(adult)}


def secretflow(full: bool) -> dict:
    return peer.measure()


def kernel(full: bool) -> dict:
    return timing_kernel.measure()


def _helr(python: str, *arguments: str) -> dict:
    return json.loads(subprocess.check_output([python, "-m", "bench.helr_run", *arguments], cwd=ROOT))


def helr(full: bool) -> dict:
    on_openfhe = _helr(_openfhe_python(), "openfhe", "32" if full else "4", "levelled", "interactive", "bootstrap")
    return on_openfhe | _helr(sys.executable, "pyfhel", "32", "interactive")


def bootstrapped_model(full: bool) -> dict:
    before = measure_g()
    _, peak, output = watch([_openfhe_python(), "-m", "bench.one_model", "adult-logistic", "crypto.refresh=bootstrap"])
    return json.loads(output.splitlines()[-1]) | {"peak_bytes": peak, "g": (before + measure_g()) / 2}


def bootstrap(full: bool) -> dict:
    """Whole audits, each with whether it flags what the interactive mode does."""
    runs = {}
    for name in ("german-logistic", "adult-bootstrap"):
        report = run_audit(name, "crypto.refresh=bootstrap", python=_openfhe_python())
        interactive = run_audit(name, "crypto.refresh=interactive")
        found, expected = ([record["flagged"] for record in each["rounds"]] for each in (report, interactive))
        runs[name] = _figures(report) | {"same_flags": found == expected, "interactive_seconds": interactive["seconds"]}
    return {"runs": runs}


def _adult_times(factor: float, folder: str) -> str:
    """The override that swaps in Adult's rows, repeated or cut."""
    table = pd.read_csv(bundled()["adult-linear"].with_name("adult-train.csv.gz"))
    table.iloc[np.arange(round(factor * len(table))) % len(table)].to_csv(f"{folder}/{factor}.csv", index=False)
    return f"data.path={folder}/{factor}.csv"


def growth(full: bool) -> dict:
    """The linear audit without refreshes, with one thing changed at a time."""

    def timed(*overrides: str, workers: int = all_cores()) -> dict:
        fixed = (*NO_REFRESH, "data.test_path=", "model.intercept=true", *overrides)
        report = run_audit("adult-linear", *fixed, options=("--workers", str(workers)))
        return _figures(report) | {"terms": len(report["rounds"][0]["model"]["coef"]), "workers": workers}

    with tempfile.TemporaryDirectory() as folder:
        rows = [timed(_adult_times(factor, folder)) for factor in (1, 2)]
    few = "data.features=workclass,marital-status,hours-per-week"
    return {"runs": [*rows, timed(few), timed(f"{few},education,occupation"), timed(workers=1)]}


def scale(full: bool) -> dict:
    """Adult's rows ten times over. So many rows flag more terms, so alpha is set to end after one round."""
    with tempfile.TemporaryDirectory() as folder:
        one_round = ("audit.alpha=1e-300", "data.test_path=")
        return {
            f"{kind} × {factor}": _figures(
                run_audit(f"adult-{kind}", _adult_times(factor, folder), *one_round, *settings)
            )
            for kind, settings, factors in (("linear", NO_REFRESH, (1, 10)), ("logistic", (), (10,)))
            for factor in factors
        }


def split(full: bool) -> dict:
    rng = np.random.default_rng(0)
    z, e = rng.standard_normal((2, 100_000))
    scored = pd.DataFrame({"z": z, "score": z + e, "group": np.where(rng.logistic(size=len(z)) < 2 * z, "a", "b")})
    g = measure_g()
    with tempfile.TemporaryDirectory() as folder:
        comp, ml = f"{folder}/comp.csv", f"{folder}/ml.csv"
        scored[["group"]].to_csv(comp, index_label="id")
        scored[["z", "score"]].to_csv(ml, index_label="id")
        options = ["--score", "score", "--sensitive", "group", "--given", "z", "--ml-data", ml, "--key", "id"]
        seconds, peak, _ = watch([sys.executable, "-m", "fairfhe.actors", "parity", comp, *options])
    test = {"seconds": seconds, "peak_bytes": peak}
    runs = {"adult-split-logistic": _figures(run_audit("adult-split-logistic"))}
    runs["Parity test, 100,000 rows, two groups"] = test
    runs["Private matching, 100,000 ids a side"] = growing.private_matching()
    return {"g": g, "runs": runs}


class _Delayed:
    """A wire that adds a round-trip time to every exchange."""

    def __init__(self, wire, seconds: float) -> None:
        self._wire, self._seconds, self._spoke_last = wire, seconds, False
        self.has_frame = wire.has_frame

    def send(self, frame: bytes) -> None:
        self._spoke_last = True
        self._wire.send(frame)

    def receive(self):
        if self._spoke_last:
            time.sleep(self._seconds)
        self._spoke_last = False
        return self._wire.receive()


def latency(full: bool) -> dict:
    path, runs = bundled()["german-logistic"], []
    for milliseconds in (0, 1, 10, 50):
        task = read_task(load(path), path.parent)
        started = time.perf_counter()
        with local_ml(all_cores()) as wire:
            cost = conduct(task, partial(_Delayed, wire, milliseconds / 1000), Progress()).report.cost
        runs.append({"ms": milliseconds, "seconds": time.perf_counter() - started, "round_trips": cost.round_trips})
    return {"runs": runs}


def parity(full: bool) -> dict:
    def timed(task: str) -> dict:
        with tempfile.NamedTemporaryFile("r") as result:
            _, peak, _ = watch([sys.executable, "-m", "bench.parity_run", task, result.name])
            return json.load(result) | {"peak_bytes": peak}

    return {task: timed(task) for task in ("kci", "causal-learn", "rcot")}


def reading(full: bool) -> dict:
    return timing_reads.measure()


def workbench(full: bool) -> dict:
    return browsing.measure()


def short(full: bool) -> dict:
    return reviewing.short_jobs()


def reviews(full: bool) -> dict:
    return reviewing.main_jobs()


def large_reviews(full: bool) -> dict:
    return reviewing.growth()


def million(full: bool) -> dict:
    return {"runs": growing.measure()}


def search(full: bool) -> dict:
    g = measure_g()
    split = run_audit("adult-split-logistic", "search.methods=drop")
    drops = {
        "g": g,
        "seconds": split["cost"]["phase_seconds"]["search"],
        "candidates": len(split["search"]["candidates"]),
    }
    return {
        "frontiers": searching.frontiers(),
        "errors": searching.error_rates(40),
        "stability": searching.stability(),
        "split": drops,
    }


def calibration(full: bool) -> dict:
    return {"cells": [cell for design in calibrating.designs() for cell in calibrating.cells(design, runs=200)]}


def proxies(full: bool) -> dict:
    return {"cells": planting.cells()}


def pricing(full: bool) -> dict:
    return {"findings": lending.error_rates()}


def segments(full: bool) -> dict:
    return {"seconds": dividing.added_time(), "findings": dividing.finding_rates()}


QUICK = {
    "reviews": reviews,
    "short": short,
    "parity": parity,
    "kernel": kernel,
    "audits": audits,
    "models": models,
    "helr": helr,
    "growth": growth,
    "latency": latency,
    "split": split,
    "reading": reading,
}
FULL = QUICK | {
    "large-reviews": large_reviews,
    "bootstrapped-model": bootstrapped_model,
    "bootstrap": bootstrap,
    "secretflow": secretflow,
    "scale": scale,
    "search": search,
    "million": million,
    "calibration": calibration,
    "proxies": proxies,
    "pricing": pricing,
    "segments": segments,
    "workbench": workbench,
}
PRESETS = {"refresh": ["models", "helr"], "quick": QUICK, "full": FULL}
