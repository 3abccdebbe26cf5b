"""How often a true gap of 0 is rejected at 5 %, where three of 60 dealers serve most Asian borrowers."""

import argparse
from collections import Counter

from fairfhe.actors import review

from .lenders import few_dealers


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.few_clusters", description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds, rejected = parser.parse_args().seeds, Counter()
    for seed in range(seeds):
        table, settings = few_dealers(seed)
        settings["parity"]["form"] = "linear"
        settings["data"]["features"] = ["fico"]
        report = review("apr", table, sensitive="race", settings=settings, workers=1).report
        groups = (each for each in report["review"]["sensitive"]["race"]["groups"] if not each["reference"])
        rejected.update({each["group"]: int(each["adjusted_gap_p"] < 0.05) for each in groups})
    print(f"| Group | Rejected in {seeds} runs |\n|---|---|")
    for group, count in sorted(rejected.items()):
        print(f"| {group} | {count} |")


if __name__ == "__main__":
    main()
