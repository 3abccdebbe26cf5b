"""Writes the made-up table of the bundled pricing scenario. Run it as `python -m tools.make_car_loans`."""

from pathlib import Path

from bench.pricing import made_up_loans

TABLE = Path(__file__).parents[1] / "scenarios" / "made-up-car-loans.csv.gz"

if __name__ == "__main__":
    loans = made_up_loans(rows=20_000, dealers=300, mark_up=0.12, seed=1)
    loans.to_csv(TABLE, index=False, compression={"method": "gzip", "mtime": 0})
