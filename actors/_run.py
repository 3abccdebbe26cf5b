"""`fairfhe run`: one audit from a scenario file to an output folder."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from fairfhe._data import scenario as scenarios
from fairfhe._protocol.link import Link
from fairfhe._report.folder import as_json, check_folder, write_files

from ._console import Display, summarise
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
        from fairfhe._report.record import build_report

        study = read_study(scenario, path.parent)
        outcome = conduct(study, Link(wire), display)
    report = build_report(study, outcome, time.perf_counter() - started)
    files = {"model.json": as_json(outcome.model.model_dump())} if outcome.model else {}
    write_files(folder, files | {"report.json": as_json(report)})
    summarise(report, folder)
    if outcome.failure:
        raise outcome.failure
