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


def watch(command: list[str]) -> tuple[float, int, str]:
    """Wall seconds, the peak of the resident bytes summed over all of the command's processes, and its output."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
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
    scenario: str, *overrides: str, options: tuple[str, ...] = (), python: str = sys.executable
) -> dict[str, Any]:
    """The report of `fairfhe run`, with the whole command's time and memory added."""
    with tempfile.TemporaryDirectory() as out:
        settings = [word for override in overrides for word in ("--set", override)]
        command = [python, "-m", "fairfhe.actors", "run", scenario, "--out", out, *settings, *options]
        seconds, peak, output = watch(command)
        measured = {"seconds": seconds, "peak_bytes": peak, "forecast_seconds": _forecast_seconds(output)}
        return json.loads(Path(out, "report.json").read_text()) | measured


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
