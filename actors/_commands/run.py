"""`fairfhe run` and `fairfhe comp`: one audit, from a scenario file to an output folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from fairfhe._comp.progress import Progress
from fairfhe._data import scenario as scenarios
from fairfhe._protocol.link import Link, Wire
from fairfhe._report.folder import CHECKPOINT

from .._claim import claim, claim_default
from .console import Display, describe_rows, describe_target, describe_terms, say, summarise

ReachML = Callable[[Path | None], AbstractContextManager[Wire]]  # takes ML's file


def run(name: str, out: Path | None, overrides: Sequence[str], resume: bool, reach_ml: ReachML, *, local: bool) -> None:
    started = time.perf_counter()
    path = scenarios.locate(name)
    scenario = scenarios.load(path, overrides)
    with claim(out, resume) if out else claim_default(path.stem, resume) as folder:
        if not local and _ml_file(scenario, path):
            say("split.ml_path is not used: ML names its file with `fairfhe ml --data`.", error=True)
            scenario = scenarios.load(path, [*overrides, "split.ml_path="])
        with reach_ml(_ml_file(scenario, path)) as wire:
            # Imported here, so that ML starts while pandas and SciPy load.
            from fairfhe._comp.outcome import build_report
            from fairfhe._comp.party import drive
            from fairfhe._comp.trainers import trainer_for
            from fairfhe._report import checkpoint
            from fairfhe._report.results import save_results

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
        save_results(folder, report.as_dict(), outcome.model.model_dump() if outcome.model else None)
        (folder / CHECKPOINT).unlink(missing_ok=True)
    summarise(report, folder)
    if outcome.failure:
        raise outcome.failure


def _ml_file(scenario: scenarios.Scenario, path: Path) -> Path | None:
    ml_path = scenario.split and scenario.split.ml_path
    return (path.parent / Path(ml_path).expanduser()).absolute() if ml_path else None


def dry_run(name: str, overrides: Sequence[str], reach_ml: ReachML) -> None:
    from fairfhe._comp.evaluation import check_parity_settings
    from fairfhe._comp.forecast import forecast
    from fairfhe._comp.split_audit import Joined
    from fairfhe._comp.study import read_study
    from fairfhe._comp.trainers import match_rows, refuse_hopeless
    from fairfhe._report.record import RowCounts

    path = scenarios.locate(name)
    scenario = scenarios.load(path, overrides)
    describe_target(scenario.data.target, scenario.data.positive)
    if scenario.split:
        with reach_ml(_ml_file(scenario, path)) as wire:
            joined = Joined(match_rows(scenario, path.parent, Link(wire), Progress()))
        describe_rows(RowCounts(**joined.counts), joined.notes)
        describe_terms(joined, joined.features)
    else:
        study = read_study(scenario, path.parent)
        check_parity_settings(study)
        describe_rows(RowCounts(**study.design.counts), study.notes)
        for column, count in study.design.sample.missing.items():
            say(f"  {column} is missing in {count:,} rows")
        describe_terms(study.design, study.features.permitted)
        refuse_hopeless(study)
        say(f"\n{forecast(study)}")
    say("This was a dry run: nothing was encrypted or written.")
