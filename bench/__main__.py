"""Runs the benchmarks, and writes results.json, results.md and chart.png. Run nothing else meanwhile."""

import argparse
import json
from pathlib import Path

from . import present, sections
from .measure import machine


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--preset", choices=sections.PRESETS, default="quick")
    parser.add_argument("--only", nargs="*", choices=sections.FULL, help="run these sections and keep the rest")
    parser.add_argument("--out", type=Path, default=Path("bench-results"))
    options = parser.parse_args()
    full, record = options.preset == "full", options.out / "results.json"
    options.out.mkdir(parents=True, exist_ok=True)
    results = json.loads(record.read_text()) if options.only is not None and record.exists() else {}
    results["machine"] = machine()
    for name in sections.PRESETS[options.preset] if options.only is None else options.only:
        print(f"Running {name} ...", flush=True)
        results[name] = sections.FULL[name](full)
        record.write_text(json.dumps(results, indent=1) + "\n")
    (options.out / "results.md").write_text(present.tables(results))
    present.chart(results, options.out / "chart.png")
    print(present.tables(results))


if __name__ == "__main__":
    main()
