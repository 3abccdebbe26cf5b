"""`fairfhe run` and `fairfhe comp`: one audit, from a scenario file to an output folder."""

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from fairfhe._data import scenario as scenarios
from fairfhe._protocol.link import Link, Wire
from fairfhe._report.folder import CHECKPOINT, check_folder, write_files

from ._console import Display, describe_rows, say, summarise


def run(
    name: str,
    out: Path | None,
    overrides: Sequence[str],
    resume: bool,
    reach_ml: Callable[[Path | None], AbstractContextManager[Wire]],
) -> None:
    started = time.perf_counter()
    path = scenarios.locate(name)
    scenario = scenarios.load(path, overrides)
    folder = out or _default_folder(path.stem, resume)
    check_folder(folder, resume)
    ml_path = scenario.split and scenario.split.ml_path
    with reach_ml((path.parent / Path(ml_path).expanduser()).absolute() if ml_path else None) as wire:
        # Imported here, so that ML starts while pandas and SciPy load.
        from fairfhe._comp.party import drive
        from fairfhe._comp.trainers import trainer_for
        from fairfhe._report import checkpoint
        from fairfhe._report.record import build_report, result_files

        with Display(lambda rounds: checkpoint.save(folder, study, rounds)) as display:
            trainer = trainer_for(scenario, path.parent, Link(wire), display)
            study = trainer.plan
            finished = checkpoint.load(folder, study)
            if resume:
                display.note(
                    f"Resuming after round {len(finished)}." if finished else "No round was saved; starting anew."
                )
            outcome = drive(trainer, finished)
    report = build_report(study, outcome, time.perf_counter() - started)
    write_files(folder, result_files(report, outcome.model))
    (folder / CHECKPOINT).unlink(missing_ok=True)
    summarise(report, folder)
    if outcome.failure:
        raise outcome.failure


def _default_folder(stem: str, resume: bool) -> Path:
    """The next free one or, to resume, the latest that is unfinished."""
    taken = list(itertools.takewhile(Path.exists, (Path("audits", f"{stem}-{n}") for n in itertools.count(1))))
    unfinished = [folder for folder in taken if resume and (folder / CHECKPOINT).exists()]
    return unfinished[-1] if unfinished else Path("audits", f"{stem}-{len(taken) + 1}")


def dry_run(name: str, overrides: Sequence[str]) -> None:
    from fairfhe._comp.evaluation import check_parity_settings
    from fairfhe._comp.forecast import forecast
    from fairfhe._comp.study import read_study
    from fairfhe._comp.trainers import refuse_hopeless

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
