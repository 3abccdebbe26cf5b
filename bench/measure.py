"""The unit of speed, and whole-process measurements of a command."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

G_PRODUCTS = 32_040  # Adult's cross-product matrix: 89 · 90 / 2 pairs of columns, 8 ciphertexts each
# What keeps the kernel, NumPy, OpenBLAS and Arrow to AVX2 on a processor that has AVX-512.
AVX2 = {
    "FAIRFHE_VECTORS": "avx2",
    "NPY_DISABLE_CPU_FEATURES": " ".join(
        name for name in np.show_config("dicts")["SIMD Extensions"].get("found", []) if re.search("512|V4", name)
    ),
    "OPENBLAS_CORETYPE": "Haswell",
    "ARROW_USER_SIMD_LEVEL": "AVX2",
}


def measure_g() -> float:
    """G: the seconds that one core takes for 32,040 multiply-and-adds at ring 8,192, primes [60, 60, 60]."""
    from fairfhe._ckks.pyfhel import Pyfhel  # loaded as the product loads it

    context = Pyfhel()
    context.contextGen("ckks", n=8192, scale_bits=60, qi_sizes=[60, 60, 60])
    context.keyGen()
    a, b = (context.encryptFrac(np.full(4096, 0.001), scale=2.0**55) for _ in range(2))
    total = context.multiply(a, b, True)
    started = time.perf_counter()
    for _ in range(G_PRODUCTS):
        context.add(total, context.multiply(a, b, True))
    return time.perf_counter() - started


def watch(command: list[str], environment: dict[str, str] | None = None) -> tuple[float, int, str]:
    """Wall seconds, the peak of the resident bytes summed over all of the command's processes, and its output."""
    started, peak = time.perf_counter(), 0
    variables = os.environ | (environment or {})
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=variables) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                peak = max(peak, sum(p.memory_info().rss for p in [root, *root.children(recursive=True)]))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{output}")
    return seconds, peak, output


def _forecast_seconds(output: str) -> int | None:
    found = re.search(r"expect roughly (\d+) (seconds|minutes|hours)", output)
    return int(found[1]) * {"seconds": 1, "minutes": 60, "hours": 3600}[found[2]] if found else None


def run_audit(
    scenario: str,
    *overrides: str,
    options: tuple[str, ...] = (),
    python: str = sys.executable,
    environment: dict[str, str] | None = None,
) -> dict[str, Any]:
    """The report of `fairfhe run`, with the whole command's time and memory added."""
    with tempfile.TemporaryDirectory() as out:
        settings = [word for override in overrides for word in ("--set", override)]
        command = [python, "-m", "fairfhe.actors", "run", scenario, "--out", out, *settings, *options]
        seconds, peak, output = watch(command, environment)
        measured = {"seconds": seconds, "peak_bytes": peak, "forecast_seconds": _forecast_seconds(output)}
        measured["forecast"] = "".join(re.findall(r"expect roughly (.*?)\.(?:\s|$)", output)[:1])
        return json.loads(Path(out, "report.json").read_text()) | measured


def median_run(scenario: str, *overrides: str, **options: Any) -> dict[str, Any]:
    """The middle one of three runs, by their time."""
    return sorted((run_audit(scenario, *overrides, **options) for _ in range(3)), key=lambda run: run["seconds"])[1]


def machine() -> dict[str, Any]:
    processor = platform.processor()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if line.startswith("model name")).partition(": ")[2]
    return {
        "processor": processor,
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "system": platform.system(),
        "python": platform.python_version(),
    }
