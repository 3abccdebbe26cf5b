"""The review as lenders run it, pooled and split, beside what an analyst would run without fairfhe."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .applicants import write_reviews
from .measure import AVX2, measure_g, median_run, run_audit, watch

MILLION = 1_000_000
_ADULTS_ROWS = 16_281  # as many as adult-review has, which is few enough for a bootstrap
_PEERS = {
    "floor": "pandas and statsmodels",
    "rates": "Fairlearn's MetricFrame",
    "intervals": "MetricFrame, with 100 resamples",
}


@contextmanager
def _tables(rows: int, numbers: int = 30, suffix: str = "csv") -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        write_reviews(Path(folder), rows, numbers, suffix)
        yield Path(folder)


def _figures(report: dict) -> dict:
    traffic = report["cost"]["bytes_to_ml"] + report["cost"]["bytes_to_comp"]
    measured = {key: report[key] for key in ("seconds", "peak_bytes", "forecast_seconds")}
    return measured | {"traffic_bytes": traffic}


def _both(folder: Path, **options) -> dict:
    return {f"fairfhe, {kind}": _figures(run_audit(f"{folder}/{kind}.toml", **options)) for kind in ("pooled", "split")}


def _peers(folder: Path, *tools: str) -> dict:
    runs = {}
    for tool in tools:
        seconds, peak, _ = watch([sys.executable, "-m", "bench.peers", tool, f"{folder}/joined.csv"])
        runs[_PEERS[tool]] = {"seconds": seconds, "peak_bytes": peak}
    return runs


def short_jobs() -> dict:
    """The median of three runs of each, with this processor's vectors and with AVX2's."""
    jobs = {
        "adult-review": ("adult-review",),
        "adult-linear, no refresh": ("adult-linear", "crypto.refresh=none", "crypto.solve=comp"),
        "adult-split-linear": ("adult-split-linear",),
    }
    before = measure_g()
    runs = {
        name: _figures(median_run(*job)) | {"avx2_seconds": median_run(*job, environment=AVX2)["seconds"]}
        for name, job in jobs.items()
    }
    return {"g": (before + measure_g()) / 2, "runs": runs}


def beside_peers() -> dict:
    before = measure_g()
    with _tables(_ADULTS_ROWS) as folder:
        few = _both(folder) | _peers(folder, "floor", "intervals")
    with _tables(MILLION) as folder:
        robust = _figures(run_audit(f"{folder}/split.toml", "parity.errors=robust"))
        many = _both(folder) | {"fairfhe, split, robust errors": robust} | _peers(folder, "floor", "rates")
        for name, run in _both(folder, environment=AVX2).items():
            many[name]["avx2_seconds"] = run["seconds"]
    return {"g": (before + measure_g()) / 2, "tables": {f"{_ADULTS_ROWS:,}": few, f"{MILLION:,}": many}}


def growth() -> dict:
    """Parquet, with ten times the rows and with ten times the columns."""
    runs = []
    for rows, numbers in ((MILLION, 30), (10 * MILLION, 30), (MILLION, 300)):
        with _tables(rows, numbers, "parquet") as folder:
            runs += [run | {"job": name, "rows": rows, "numbers": numbers} for name, run in _both(folder).items()]
    return {"runs": runs}
