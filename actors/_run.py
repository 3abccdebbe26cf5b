"""`fairfhe run`: one audit from a scenario file to an output folder."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from fairfhe._data import scenario as scenarios
from fairfhe._protocol.link import Link
from fairfhe._report.folder import check_folder, write_files

from ._console import Display, describe_rows, say, summarise
from ._launcher import local_ml


def run(name: str, out: Path | None, overrides: Sequence[str], workers: int, learner: str | None) -> None:
    started = time.perf_counter()
    path = scenarios.locate(name)
    scenario = scenarios.load(path, overrides)
    folder = out or next(f for n in itertools.count(1) if not (f := Path("audits", f"{path.stem}-{n}")).exists())
    check_folder(folder)
    with local_ml(workers, learner) as wire, Display() as display:
        # Imported here, so that ML starts while pandas and SciPy load.
        from fairfhe._comp.party import conduct
        from fairfhe._comp.study import read_study
        from fairfhe._report.record import build_report, result_files

        study = read_study(scenario, path.parent)
        outcome = conduct(study, Link(wire), display)
    report = build_report(study, outcome, time.perf_counter() - started)
    write_files(folder, result_files(report, outcome.model))
    summarise(report, folder)
    if outcome.failure:
        raise outcome.failure


def dry_run(name: str, overrides: Sequence[str]) -> None:
    from fairfhe._comp.evaluation import check_parity_settings
    from fairfhe._comp.forecast import forecast
    from fairfhe._comp.party import refuse_hopeless
    from fairfhe._comp.study import read_study

    path = scenarios.locate(name)
    study = read_study(scenarios.load(path, overrides), path.parent)
    check_parity_settings(study)
    design = study.design
    describe_rows(design.sample.counts(), study.scenario.data.model_dump(), study.notes)
    for column, count in design.sample.missing.items():
        say(f"  {column} is missing in {count:,} rows")
    for title, columns in {
        "Terms": study.features.permitted,
        **{f"Sensitive {k}": v for k, v in design.sensitive.items()},
    }.items():
        say(f"\n{title} ({len(columns)}): {', '.join(design.names(columns))}")
    refuse_hopeless(study)
    say(f"\n{forecast(study)}\nThis was a dry run: nothing was encrypted or written.")
