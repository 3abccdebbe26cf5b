"""The review as lenders run it, pooled and split, beside what an analyst would run without fairfhe."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import pricing, underwriting
from .applicants import write_reviews
from .measure import AVX2, measure_g, median_run, run_audit, watch

MILLION = 1_000_000


@contextmanager
def _tables(rows: int, numbers: int = 30, suffix: str = "csv") -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        write_reviews(Path(folder), rows, numbers, suffix)
        yield Path(folder)


def _figures(report: dict) -> dict:
    traffic = report["cost"]["bytes_to_ml"] + report["cost"]["bytes_to_comp"]
    measured = {key: report[key] for key in ("seconds", "peak_bytes", "forecast")}
    return measured | {"traffic_bytes": traffic}


def _both(folder: Path) -> dict:
    return {f"fairfhe, {kind}": _figures(run_audit(f"{folder}/{kind}.toml")) for kind in ("pooled", "split")}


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


def main_jobs() -> dict:
    """The underwriting review, pooled, split and by pandas and statsmodels. Then a pricing review, and adult-review."""
    before, runs = measure_g(), {}
    for rows in (200_000, MILLION):
        with tempfile.TemporaryDirectory() as name:
            underwriting.write_reviews(Path(name), rows)
            seconds, peak, _ = watch([sys.executable, "-m", "bench.peers", f"{name}/joined.csv"])
            tools = _both(Path(name)) | {"pandas and statsmodels": {"seconds": seconds, "peak_bytes": peak}}
        runs |= {f"Underwriting, {rows:,} rows: {tool}": run for tool, run in tools.items()}
    runs["Pricing, 100,000 loans and 800 dealers: fairfhe, split"] = _figures(pricing.split_review())
    runs["adult-review: fairfhe, split"] = _figures(run_audit("adult-review"))
    return {"g": (before + measure_g()) / 2, "runs": runs}


def growth() -> dict:
    """Parquet, with ten times the rows and with ten times the columns."""
    runs = []
    for rows, numbers in ((MILLION, 30), (10 * MILLION, 30), (MILLION, 300)):
        with _tables(rows, numbers, "parquet") as folder:
            runs += [run | {"job": name, "rows": rows, "numbers": numbers} for name, run in _both(folder).items()]
    return {"runs": runs}
