"""`fairfhe run` and `fairfhe comp`: one job or a programme, from a scenario file to an output folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from fairfhe._audit import methods
from fairfhe._errors import FindingError
from fairfhe._files import CHECKPOINT, FILE_REVIEW
from fairfhe._progress import Progress
from fairfhe._protocol.link import Wire
from fairfhe._scenario import loading as scenarios
from fairfhe._scenario.programme import Programme, is_programme, validate_programme
from fairfhe._scenario.settings import Scenario
from fairfhe._trainer import Trainer, require_trainer

from ._claim import claim, claim_default
from ._console import Display, describe_left_out, describe_rows, describe_target, say, summarise
from ._imports import lasting_imports
from ._launcher import on_demand
from ._plugins import named_loader

ReachML = Callable[[Path | None, Path | None], AbstractContextManager[Wire]]  # takes ML's two files


class Run:
    """A scenario or programme whose settings are checked, with the way to its ML, which is `local` or remote."""

    def __init__(
        self, name: str, overrides: Sequence[str], reach_ml: ReachML, *, local: bool, trainer: str | None = None
    ) -> None:
        self._started, self._local = time.perf_counter(), local
        self._path = scenarios.locate(name)
        self._load(overrides)
        # Choosing a method refuses settings that cannot work, before anything is started or read.
        scenarios_at_ml = [each for each in self._scenarios if not each.redlining and methods.choose(each)]
        split = next((each.split for each in scenarios_at_ml if each.split), None)
        self._needs_ml, self._is_split = bool(scenarios_at_ml), split is not None
        names = (split.ml_path, split.ml_test_path) if split else (None, None)
        if any(names) and not local:
            say("split.ml_path is not used: ML names its file with `fairfhe ml --data`.", error=True)
            if "split" in self._settings:
                self._load([*overrides, "split.ml_path=", "split.ml_test_path="])
        ml_files = [(self._path.parent / Path(name).expanduser()).absolute() if name else None for name in names]
        self._reach_ml = partial(reach_ml, *ml_files)
        for scenario in self._scenarios:
            if local or not scenario.split:  # on split data the trainer is ML's, and a remote ML says if it has none
                require_trainer(scenario, given=trainer is not None)
        load = named_loader(trainer) if trainer else None
        self._trainer = Trainer(load) if load and not all(each.split for each in self._scenarios) else None

    def _load(self, overrides: Sequence[str]) -> None:
        self._settings = settings = scenarios.read_settings(self._path, overrides)
        self._programme = programme = validate_programme(settings, self._path.name) if is_programme(settings) else None
        self._scenarios = programme.scenarios if programme else [scenarios.validate(settings, self._path.name)]

    def start(self, out: Path | None, resume: bool, dry: bool) -> None:
        if dry:
            self._preview()
            return
        with claim(out, resume) if out else claim_default(self._path.stem, resume) as folder:
            if resume and not (folder / CHECKPOINT).exists():
                say(f"No {'review' if self._programme else 'round'} was saved; starting anew.", error=True)
            if self._programme:
                self._complete_programme(self._programme, folder, resume)
            else:
                self._complete(self._scenarios[0], folder)

    def _complete(self, scenario: Scenario, folder: Path) -> None:
        with on_demand(self._reach_ml) as connect:
            if self._needs_ml:
                connect()
            with lasting_imports():  # here, so that ML starts while pandas and SciPy load
                from fairfhe._jobs.comp import conduct, save_outcome
                from fairfhe._jobs.job import read_task

            with Display() as display:
                task = read_task(scenario, self._path.parent, self._trainer)
                outcome = conduct(task, connect, display, folder=folder, started=self._started)
        written = save_outcome(folder, outcome, self._path.parent)
        (folder / CHECKPOINT).unlink(missing_ok=True)
        summarise(outcome.report, folder)
        say(f"  {', '.join(written)}")
        if outcome.files and len(outcome.files.pairs):
            say(f"  Pairs in {FILE_REVIEW}: {len(outcome.files.pairs):,}. It names people, so share it with care.")
        elif outcome.files:
            say(f"  {FILE_REVIEW} may name people, so share it with care.")
        if outcome.failure:
            raise outcome.failure
        if scenario.policy.enforce and (count := outcome.report.unaccepted):
            which = " and are not accepted" if scenario.policy.accepted else ""
            raise FindingError(
                f"policy.enforce is set, and the verdict is “{outcome.report.verdict}”. "
                f"Figures and checks that stop a pass{which}: {count}."
            )

    def _complete_programme(self, programme: Programme, folder: Path, resume: bool) -> None:
        with on_demand(self._reach_ml) as connect:
            if self._needs_ml:
                connect()
            with lasting_imports():
                from fairfhe._jobs.programme import conduct_programme

                from ._programme import conclude

            with Display() as display:
                outcome = conduct_programme(
                    programme, self._path.parent, connect, display, folder=folder, resume=resume, trainer=self._trainer
                )
        conclude(outcome, folder)

    def _preview(self) -> None:
        with on_demand(self._reach_ml) as connect:
            if self._local and self._is_split:
                connect()
            if self._programme:
                with lasting_imports():
                    from fairfhe._jobs.programme import preview_programme

                    from ._programme import describe_previews

                describe_previews(preview_programme(self._programme, self._path.parent, connect, self._trainer))
            else:
                self._preview_job(self._scenarios[0], connect)
        if self._is_split:
            say("This was a dry run: the rows were counted under encryption, and nothing was examined or written.")
        else:
            say("This was a dry run: nothing was encrypted or written.")

    def _preview_job(self, scenario: Scenario, connect: Callable[[], Wire]) -> None:
        describe_target(scenario.data.target, scenario.data.positives)
        with lasting_imports():
            from fairfhe._jobs.comp import conduct, prepared
            from fairfhe._jobs.job import read_task
            from fairfhe._report.disclosure import screened_left_out

        task = read_task(scenario, self._path.parent, self._trainer)
        if scenario.redlining:  # which asks nobody, and writes nothing
            report = conduct(task, connect, Progress()).report
            describe_rows(report.rows, report.notes)
            return
        with prepared(task, connect, Progress()) as job:
            preview = job.preview()
            describe_rows(job.rows.counts, list(preview.notes))
            describe_left_out(screened_left_out(job.rows.left_out, scenario.data, job.rows.floor))
            if preview.terms:
                say("", f"Terms ({len(preview.terms)}): {', '.join(preview.terms)}")
            for feature, terms in preview.sensitive_terms.items():
                say("", f"Sensitive {feature} ({len(terms)}): {', '.join(terms)}")
            if preview.forecast:
                say("", str(preview.forecast))
