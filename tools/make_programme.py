"""Writes the made-up table of the bundled programme. Run it as `python -m tools.make_programme`."""

from pathlib import Path

from bench.examination import FAULTS, applications

TABLE = Path(__file__).parents[1] / "scenarios" / "made-up-applications.csv.gz"

if __name__ == "__main__":
    table = applications(rows=20_000, seed=1, **FAULTS)
    table.to_csv(TABLE, index=False, compression={"method": "gzip", "mtime": 0})
