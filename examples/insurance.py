"""The car-insurance study of Ritov, Sun and Zhao (2017).

    python examples/insurance.py FOLDER [PLOT.png]

FOLDER holds ca-per-zip.csv, il-per-zip.csv and tx-per-zip.csv, compressed or not. The data is by ProPublica and
Consumer Reports (Larson et al., 2017), from Quadrant Information Services and S&P Global.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fairfhe import parity


def quotes(folder: Path, state: str) -> pd.DataFrame:
    files = sorted(folder.glob(f"{state}-per-zip.csv*"))
    if not files:
        sys.exit(f"{folder} has no {state}-per-zip.csv")
    table = pd.read_csv(files[0]).dropna(subset="white_non_hisp_pct")
    white = table.white_non_hisp_pct / (1 if state == "ca" else 100)  # only California's is a fraction
    return table.assign(white=white, minority_share=(1 - white).round(10))


def by_zip_code(rows: pd.DataFrame) -> pd.DataFrame:
    """A group's companies quote in the same zip codes, which must count once each."""
    means = rows.groupby("zipcode")[["combined_premium", "state_risk", "minority_share", "minority"]].mean()
    return means.assign(minority_share=means.minority_share.round(10))


def hypotheses(table: pd.DataFrame, by: str = "name") -> pd.DataFrame:
    """Given risk, is the premium independent of the minority share (H1), and of the state's flag (H2)?"""
    results = {}
    for insurer, rows in table.groupby(by):
        areas = by_zip_code(rows)
        h1, h2 = (
            parity.kci(areas.combined_premium, a, areas.state_risk) for a in (areas.minority_share, areas.minority)
        )
        results[insurer] = {"zip codes": len(areas), "p, H1": h1.p_value, "p, H2": h2.p_value}
    return pd.DataFrame.from_dict(results, orient="index")


def sweep(california: pd.DataFrame) -> pd.DataFrame:
    areas = by_zip_code(california[california.name == "PROGRESSIVE GRP"])
    thresholds = [tenths / 10 for tenths in range(1, 10)]
    return parity.threshold_sweep(areas.combined_premium, areas.minority_share, areas.state_risk, thresholds=thresholds)


def garrison(california: pd.DataFrame, plot: Path) -> dict:
    rows = california[california.companies_name == "Garrison Prop & Cas Ins Co"]
    price, white, risk = rows.pd_policy_premium, rows.white, rows.state_risk
    repair = parity.CrossSubsidy.fit(price, white, risk)
    fair_price = repair.risk_fit[0] + repair.risk_fit[1] * risk
    figure = Figure(figsize=(8, 3), layout="constrained")
    prices = {"Before": price, "After the repair": repair.apply(price, white, seed=0)}
    for axes, (title, charged) in zip(figure.subplots(1, 2, sharey=True), prices.items(), strict=True):
        for label, weights in (("White", white), ("Minority", 1 - white)):
            bins = np.arange(-100, 130, 10)
            axes.hist(charged - fair_price, bins, weights=weights, density=True, histtype="step", label=label)
        axes.set(title=title, xlabel="Premium above what risk predicts, $")
    axes.legend(frameon=False)
    figure.savefig(plot)
    return repair.evaluate(price, white, risk)


def main(folder: str, plot: str = "garrison.png") -> None:
    california, illinois, texas = (quotes(Path(folder), state) for state in ("ca", "il", "tx"))
    for title, table in {
        "California, by group": hypotheses(california),
        "California, by company": hypotheses(california, "companies_name"),
        "Illinois without Chicago": hypotheses(illinois[~illinois.chicago]),
        "Texas": hypotheses(texas),
        "Progressive in California, split at each minority share": sweep(california).drop(columns="warnings"),
    }.items():
        print(f"\n{title}\n{table.to_string(float_format='{:.2g}'.format)}")
    figures = garrison(california, Path(plot))
    for when in ("before", "after"):
        print(f"\nGarrison's excess premium, {when} the repair\n{pd.DataFrame(figures[when]).round(2) + 0.0}")
    print(f"\nThe plot is in {plot}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
