"""How often each made-up lender meets the policy or fails, under its own settings and under the draft of `init`."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd
import tomli
from fairfhe.actors import review
from threadpoolctl import threadpool_limits

from fairfhe import InputError
from fairfhe._drafting.draft import plan_draft
from fairfhe._drafting.plan import DraftOptions
from fairfhe._drafting.text import as_toml
from fairfhe._tables.files import from_frame

from . import further_lenders, lenders

LENDERS = {
    name: make
    for module in (lenders, further_lenders)
    for name, make in vars(module).items()
    if name.startswith(("fair_", "unfair_"))
}


def drafted(table: pd.DataFrame, score: str, favourable: str) -> dict:
    """The settings that `fairfhe init FILE --score COLUMN` writes, with `--favourable` if it asks for that."""
    try:
        plan = plan_draft(from_frame(table), "table.csv", DraftOptions(score=score))
    except InputError:
        plan = plan_draft(from_frame(table), "table.csv", DraftOptions(score=score, favourable=favourable))
    settings = tomli.loads(as_toml(plan))
    del settings["data"]["path"]
    return settings


def reviewed(name: str, seed: int, *, draft: bool = False):
    table, settings = LENDERS[name](seed)
    score = settings["review"]["score"]
    settings = drafted(table, score, settings["parity"]["favourable"]) if draft else settings
    return review(score, table, sensitive=settings["data"]["sensitive"], settings=settings, workers=1)


def _verdicts(name: str, seeds: int, draft: bool) -> str:
    with threadpool_limits(1):
        counts = Counter(reviewed(name, seed, draft=draft).verdict for seed in range(seeds))
    return " / ".join(str(counts[verdict]) for verdict in ("meets", "inconclusive", "fails"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.verdicts", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(LENDERS), metavar="LENDER")
    parser.add_argument("--seeds", type=int, default=30)
    options = parser.parse_args()
    print("| Lender | Own settings: meets / inconclusive / fails | Drafted |\n|---|---|---|")
    with ProcessPoolExecutor() as pool:
        cells = pool.map(_verdicts, *zip(*product(options.names, [options.seeds], (False, True)), strict=True))
        for name in options.names:
            print(f"| `{name}` | {next(cells)} | {next(cells)} |", flush=True)


if __name__ == "__main__":
    main()
