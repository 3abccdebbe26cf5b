"""results.json as tables and a chart."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from . import alternatives, calibration, proxies

PAPER_SECONDS = 45 * 60


_VERDICTS = ("found", "none", "inconclusive")


def _table(title: str, header: str, rows: list[list[object]]) -> str:
    lines = [header.split("|"), ["---"] * (header.count("|") + 1), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _mb(size: float) -> str:
    return f"{size / 1e6:,.0f}"


def _logistic_models(results: dict) -> Iterator[tuple[str, float, str, dict]]:
    """Each way to one logistic model on Adult: its name, seconds, where the time comes from, its other figures."""
    for name, run in results.get("models", {}).items():
        yield name, run["seconds"], "measured", run
    if run := results.get("bootstrapped-model"):
        yield "fairfhe, bootstrapped", run["seconds"], "measured", run
    if run := results.get("secretflow"):
        yield f"SecretFlow's engine, split data, with age, {len(run['steps'])} steps", run["seconds"], "measured", run
    for name, run in results.get("helr", {}).items():
        laps, count = run["iteration_seconds"], run["iterations"]
        renewals = {"bootstraps" if "bootstrap" in name else "refreshes": len(run["renewal_seconds"])}
        yield f"HELR, {name}, {count} iterations", sum(laps), "measured", run | renewals
        if count < 32 and "levelled" not in name:  # the first iteration needs no refresh
            yield f"HELR, {name}, 32 iterations", laps[0] + 31 * np.mean(laps[1:]), "extrapolated", {}
    yield "HELR in the CryptoCredit paper", PAPER_SECONDS, "quoted", {}


def _kernel(section: dict) -> Iterator[str]:
    rows = [
        [name, f"{1e6 * old:,.0f}", f"{1e6 * new:,.0f}", f"{old / new:.1f}"]
        for name, (old, new) in section["seconds"].items()
    ]
    yield _table("The kernel, on one core", "Operation|Pyfhel, µs|Kernel, µs|Times as fast", rows)
    share = section["share_of_peak"]
    yield f"Its sums of products run at {share:.0%} of the core's peak rate of vector multiply-and-adds.\n"


def _audits(section: dict) -> Iterator[str]:
    runs, g = section["runs"], section["g"]
    yield _table(
        f"Whole audits of Adult (G = {g:.1f} s)",
        "Audit|Seconds|G|Peak MB|MB to ML|MB to Comp|Refreshes|Round trips|Forecast, seconds",
        [
            [
                *(name, f"{r['seconds']:.1f}", f"{r['seconds'] / g:.2f}"),
                *map(_mb, (r["peak_bytes"], r["bytes_to_ml"], r["bytes_to_comp"])),
                *(r["refreshes"], r["round_trips"], r["forecast_seconds"]),
            ]
            for name, r in runs.items()
        ],
    )
    phases = ("upload", "training", "refreshing", "checking", "evaluation")
    yield _table(
        "Seconds by phase and party",
        "Audit|Upload|Training|Of it, refreshing|Of it, checking|Evaluation|Comp's processor|ML's processors",
        [
            [name, *(r["phase_seconds"].get(phase, 0) for phase in phases), r["comp_cpu_seconds"], r["ml_cpu_seconds"]]
            for name, r in runs.items()
        ],
    )


_COST = "Seconds|G|With AVX2, G|Peak GB|Traffic, MB|Forecast"


def _cost(run: dict, g: float) -> list[object]:
    return [
        f"{run['seconds']:.1f}",
        f"{run['seconds'] / g:.2f}",
        f"{run['avx2_seconds'] / g:.2f}" if "avx2_seconds" in run else "",
        f"{run['peak_bytes'] / 1e9:.2f}",
        _mb(run["traffic_bytes"]) if run.get("traffic_bytes") else "",
        run.get("forecast") or "",
    ]


def _short(section: dict) -> Iterator[str]:
    rows = [[name, *_cost(run, section["g"])] for name, run in section["runs"].items()]
    yield _table(f"Short jobs, as the median of three runs (G = {section['g']:.1f} s)", f"Job|{_COST}", rows)


def _reviews(section: dict) -> Iterator[str]:
    rows = [[name, *_cost(run, section["g"])] for name, run in section["runs"].items()]
    yield _table(f"The reviews that lenders run (G = {section['g']:.1f} s)", f"Job|{_COST}", rows)


def _large_reviews(section: dict) -> Iterator[str]:
    first = {run["job"]: run["seconds"] for run in reversed(section["runs"])}
    rows = [
        [
            *(run["job"], f"{run['rows']:,}", run["numbers"], f"{run['seconds']:.0f}"),
            *(f"{run['seconds'] / first[run['job']]:.1f}", f"{run['peak_bytes'] / 1e9:.1f}"),
            run["forecast"],
        ]
        for run in section["runs"]
    ]
    header = "Review|Rows|Features|Seconds|Times the first|Peak GB|Forecast"
    yield _table("Larger reviews, from Parquet", header, rows)


def _helr(section: dict) -> Iterator[str]:
    yield _table(
        "One refresh of HELR's weights",
        "Method|Seconds|MB exchanged|Keys and set-up, seconds|Final weights' error against plain HELR",
        [
            [
                *(
                    name,
                    f"{np.mean(r['renewal_seconds']):.3g}",
                    f"{r['renewal_bytes'] / len(r['renewal_seconds']) / 1e6:.1f}",
                ),
                *(f"{r['setup_seconds']:.0f}", f"{r['error_against_plain']:.0e}"),
            ]
            for name, r in section.items()
            if r["renewal_seconds"]
        ],
    )


def _bootstrapped_model(run: dict) -> Iterator[str]:
    row = [f"{run['seconds'] / run['g']:.0f}", f"{run['peak_bytes'] / 1e9:.1f}"]
    row += [f"{run['coef_error']:.4f}", f"{run['se_error']:.3%}"]
    header = "G|Peak GB|Largest error of a coefficient, in standard errors|Largest error of a standard error"
    yield _table(f"The bootstrapped model (G = {run['g']:.1f} s)", header, [row])


def _bootstrap(section: dict) -> Iterator[str]:
    rows = [
        [
            *(name, f"{run['seconds']:.0f}", run["forecast_seconds"], run["bootstraps"]),
            *(f"{run['peak_bytes'] / 1e9:.1f}", f"{run['bytes_to_ml'] / 1e9:.1f}"),
            *(f"{run['interactive_seconds']:.1f}", "yes" if run["same_flags"] else "no"),
        ]
        for name, run in section["runs"].items()
    ]
    header = "Audit|Seconds|Forecast, seconds|Bootstraps|Peak GB|GB to ML|Interactive, seconds|The same flags"
    yield _table("Whole audits with bootstrapping", header, rows)


def _growth(section: dict) -> Iterator[str]:
    rows = [
        [f"{r['rows']:,}", r["terms"], r["workers"], f"{r['seconds']:.1f}", _mb(r["peak_bytes"])]
        for r in section["runs"]
    ]
    yield _table("Growth of the linear audit without refreshes", "Rows|Terms|Workers|Seconds|Peak MB", rows)


def _latency(section: dict) -> Iterator[str]:
    rows = [[r["ms"], f"{r['seconds']:.1f}", r["round_trips"]] for r in section["runs"]]
    yield _table("german-logistic with a delay added to each round trip", "Delay, ms|Seconds|Round trips", rows)


def _parity(section: dict) -> Iterator[str]:
    rows = [
        [name, f"{r['rows']:,}", f"{r['seconds']:.2f}", _mb(r["peak_bytes"]), f"{r['p']:.7f}"]
        for name, r in section.items()
    ]
    yield _table("Parity tests, with one column given", "Test|Rows|Seconds|Peak MB|p", rows)


def _scale(section: dict) -> Iterator[str]:
    rows = [[name, f"{r['rows']:,}", f"{r['seconds']:.1f}", _mb(r["peak_bytes"])] for name, r in section.items()]
    yield _table("One round on Adult's rows repeated", "Audit|Rows|Seconds|Peak MB", rows)


def _split(section: dict) -> Iterator[str]:
    rows = [
        [
            name,
            f"{r['seconds']:.1f}",
            f"{r['seconds'] / section['g']:.2f}",
            *(_mb(r[key]) if key in r else "" for key in ("bytes_to_ml", "bytes_to_comp")),
            r.get("forecast_seconds") or "",
        ]
        for name, r in section["runs"].items()
    ]
    yield _table(f"Split data (G = {section['g']:.1f} s)", "Job|Seconds|G|MB to ML|MB to Comp|Forecast, seconds", rows)


def _million(section: dict) -> Iterator[str]:
    small = {r["job"]: r["seconds"] for r in section["runs"] if r["rows"] < 1_000_000}
    rows = [
        [
            r["job"],
            f"{small[r['job']]:.1f}",
            f"{r['seconds']:.1f}",
            f"{r['seconds'] / small[r['job']]:.1f}",
            _mb(r["peak_bytes"]),
            r["forecast_seconds"] or "",
        ]
        for r in section["runs"]
        if r["rows"] == 1_000_000
    ]
    header = "Job|Seconds at 100,000 rows|At a million|Ratio|Peak MB at a million|Forecast, seconds"
    yield _table("One round on split data with 30 terms", header, rows)


def _search(section: dict) -> Iterator[str]:
    for name, methods in section["frontiers"].items():
        title = f"{name}: the lowest ratio, with accuracy, of the best model at each test AUC"
        yield _table(title, "|".join(["AUC at least", *methods]), alternatives.rows_of(methods))
    rows = [[f"{r['rows']:,}", r["runs"], r["false"], r["dropped"]] for r in section["errors"]]
    yield _table("Made-up tables", "Rows|Runs|Recommended, with nothing better|Planted proxy dropped", rows)
    rows = [[f"{r['gain']:.3f}", *(r["verdicts"].get(each, 0) for each in _VERDICTS)] for r in section["stability"]]
    yield _table("One table of 25,000 rows, under 20 seeds", "|".join(["True gain", *_VERDICTS]), rows)
    r = section["split"]
    row = [r["candidates"], f"{r['seconds']:.1f}", f"{r['seconds'] / r['g']:.2f}"]
    yield _table("The search of adult-split-logistic, under encryption", "Candidates|Seconds|G", [row])


def _reading(section: dict) -> Iterator[str]:
    rows = [
        [name, f"{r['seconds']:.2f}", f"{r['pandas_seconds']:.2f}", f"{r['seconds'] / r['pandas_seconds']:.1f}"]
        for name, r in section["runs"].items()
    ]
    yield _table(f"A CSV of {section['rows']:,} rows and ten columns", "Job|Seconds|`pandas.read_csv`|Ratio", rows)


def _workbench(section: dict) -> Iterator[str]:
    pages = next(iter(section.values()))
    rows = [[page, *(f"{seconds[page]:.2f}" for seconds in section.values())] for page in pages]
    yield _table("Seconds to each page of the workbench", "|".join(["Page", *section]), rows)


def _calibration(section: dict) -> Iterator[str]:
    yield f"### False positives / power of the parity test, in per cent\n\n{calibration.table(section['cells'])}\n"


def _proxies(section: dict) -> Iterator[str]:
    title = "Planted proxies found in a review / in an audit / by the paper's test, in per cent"
    yield f"### {title}\n\n{proxies.table(section['cells'])}\n"


def _pricing(section: dict) -> Iterator[str]:
    rates = [[case, f"{rate:.1%}"] for case, rate in section["findings"].items()]
    yield _table("Made-up prices of 20,000 loans", "Prices | Runs with an adjusted finding", rates)


def _segments(section: dict) -> Iterator[str]:
    times = [[case, f"{seconds:.1f}"] for case, seconds in section["seconds"].items()]
    yield _table("adult-review with ten segments, four periods and nine cut-offs", "Run | Seconds", times)
    rates = [[case, f"{rate:.0%}"] for case, rate in section["findings"].items()]
    yield _table("Made-up decisions in 50 branches and 8 quarters", "Tables | Runs with a finding", rates)


SECTIONS = {
    "short": _short,
    "reviews": _reviews,
    "large-reviews": _large_reviews,
    "proxies": _proxies,
    "calibration": _calibration,
    "audits": _audits,
    "kernel": _kernel,
    "helr": _helr,
    "bootstrapped-model": _bootstrapped_model,
    "bootstrap": _bootstrap,
    "split": _split,
    "pricing": _pricing,
    "segments": _segments,
    "growth": _growth,
    "scale": _scale,
    "search": _search,
    "million": _million,
    "latency": _latency,
    "parity": _parity,
    "reading": _reading,
    "workbench": _workbench,
}


def tables(results: dict) -> str:
    machine = "{processor}, {cores} cores, {memory_gb} GB, {system}, Python {python}.\n".format(**results["machine"])
    forms = {
        "processor_seconds": ",.1f",
        "bootstraps": ",",
        "refreshes": ",",
        "accuracy": ".1%",
        "auc": ".3f",
        "excess": ".0e",
    }
    models = [
        [
            name,
            f"{seconds:,.1f}",
            source,
            *(format(run[key], form) if key in run else "" for key, form in forms.items()),
        ]
        for name, seconds, source, run in _logistic_models(results)
    ]
    header = "Method|Seconds|Time is|Processor-seconds|Bootstraps|Refreshes|Test accuracy|AUC|"
    header += "Loss above its own optimum, for each row"
    parts = [part for name, render in SECTIONS.items() if name in results for part in render(results[name])]
    return "\n".join([machine, _table("One logistic model on Adult", header, models), *parts])


def chart(results: dict, path: Path) -> None:
    models = [model for model in _logistic_models(results) if "HELR," not in model[0] or "32 it" in model[0]]
    models.sort(key=lambda model: -model[1])
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [name for name, *_ in models],
        [seconds for _, seconds, *_ in models],
        color=["#1f5fa8" if name.startswith("fairfhe") else "#a9b1ba" for name, *_ in models],
    )
    axes.bar_label(bars, [f" {seconds:,.0f} s, {source}" for _, seconds, source, _ in models], fontsize=9)
    axes.set(xscale="log", xlim=(1, 30_000), xlabel="Seconds to one logistic model on Adult")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
