"""`fairfhe run` and `fairfhe comp`: one job, from a scenario file to an output folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from pathlib import Path

from fairfhe._audit import methods
from fairfhe._errors import FindingError
from fairfhe._files import CHECKPOINT, FILE_REVIEW
from fairfhe._progress import Progress
from fairfhe._protocol.link import Wire
from fairfhe._scenario import loading as scenarios
from fairfhe._scenario.settings import Scenario
from fairfhe._trainer import Trainer, require_trainer

from ._claim import claim, claim_default
from ._console import Display, describe_left_out, describe_rows, describe_target, say, summarise
from ._imports import lasting_imports
from ._plugins import named_loader

ReachML = Callable[[Path | None, Path | None], AbstractContextManager[Wire]]  # takes ML's two files


def run(
    name: str,
    out: Path | None,
    overrides: Sequence[str],
    resume: bool,
    reach_ml: ReachML,
    *,
    local: bool,
    trainer: str | None = None,
) -> None:
    started = time.perf_counter()
    path = scenarios.locate(name)
    scenario = _load(path, overrides, local)
    own_trainer = _own_trainer(scenario, trainer, local)
    with claim(out, resume) if out else claim_default(path.stem, resume) as folder:
        if resume and not (folder / CHECKPOINT).exists():
            say("No round was saved; starting anew.", error=True)
        with ExitStack() as stack:
            connect = cache(lambda: stack.enter_context(reach_ml(*_ml_files(scenario, path))))
            if methods.choose(scenario):
                connect()
            with lasting_imports():  # here, so that ML starts while pandas and SciPy load
                from fairfhe._jobs.comp import conduct
                from fairfhe._jobs.job import read_task
                from fairfhe._report.results import save_results

            with Display() as display:
                outcome = conduct(
                    read_task(scenario, path.parent, own_trainer), connect, display, folder=folder, started=started
                )
        alternatives = {path: model.model_dump() for path, model in outcome.alternatives.items()} | outcome.recipes
        accepted = outcome.model.model_dump() if outcome.model else None
        written = save_results(folder, outcome.report.as_dict(), accepted, alternatives, outcome.files)
        (folder / CHECKPOINT).unlink(missing_ok=True)
    summarise(outcome.report, folder)
    say(f"  {', '.join(written)}")
    if outcome.files:
        say(f"  Pairs in {FILE_REVIEW}: {len(outcome.files.pairs):,}. It names people, so share it with care.")
    if outcome.failure:
        raise outcome.failure
    if scenario.policy.enforce and (count := outcome.report.unaccepted):
        which = " and are not accepted" if scenario.policy.accepted else ""
        raise FindingError(
            f"policy.enforce is set, and the verdict is “{outcome.report.verdict}”. "
            f"Figures and checks that stop a pass{which}: {count}."
        )


def dry_run(name: str, overrides: Sequence[str], reach_ml: ReachML, *, local: bool, trainer: str | None = None) -> None:
    path = scenarios.locate(name)
    scenario = _load(path, overrides, local)
    own_trainer = _own_trainer(scenario, trainer, local)
    describe_target(scenario.data.target, scenario.data.positives)
    with ExitStack() as stack:
        connect = cache(lambda: stack.enter_context(reach_ml(*_ml_files(scenario, path))))
        if local and scenario.split:
            connect()
        with lasting_imports():
            from fairfhe._jobs.comp import prepared
            from fairfhe._jobs.job import read_task
            from fairfhe._report.disclosure import screened_left_out

        with prepared(read_task(scenario, path.parent, own_trainer), connect, Progress()) as job:
            preview = job.preview()
            describe_rows(job.rows.counts, list(preview.notes))
            describe_left_out(screened_left_out(job.rows.left_out, scenario.data, job.rows.floor))
            if preview.terms:
                say("", f"Terms ({len(preview.terms)}): {', '.join(preview.terms)}")
            for feature, terms in preview.sensitive_terms.items():
                say("", f"Sensitive {feature} ({len(terms)}): {', '.join(terms)}")
            if preview.forecast:
                say("", str(preview.forecast))
    if scenario.split:
        say("This was a dry run: the rows were counted under encryption, and nothing was examined or written.")
    else:
        say("This was a dry run: nothing was encrypted or written.")


def _load(path: Path, overrides: Sequence[str], local: bool) -> Scenario:
    scenario = scenarios.load(path, overrides)
    methods.choose(scenario)  # refuses settings that cannot work, before anything is started or read
    if local or not any(_ml_files(scenario, path)):
        return scenario
    say("split.ml_path is not used: ML names its file with `fairfhe ml --data`.", error=True)
    return scenarios.load(path, [*overrides, "split.ml_path=", "split.ml_test_path="])


def _own_trainer(scenario: Scenario, name: str | None, local: bool) -> Trainer | None:
    """The trainer of a pooled table. On split data it is ML's, and a remote ML says itself if it has none."""
    if local or not scenario.split:
        require_trainer(scenario, given=name is not None)
    load = named_loader(name) if name else None
    return Trainer(load) if load and not scenario.split else None


def _ml_files(scenario: Scenario, path: Path) -> tuple[Path | None, Path | None]:
    def located(name: str | None) -> Path | None:
        return (path.parent / Path(name).expanduser()).absolute() if name else None

    split = scenario.split
    return (located(split.ml_path), located(split.ml_test_path)) if split else (None, None)
