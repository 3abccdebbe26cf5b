"""`fairfhe run` and `fairfhe comp`: one job, from a scenario file to an output folder."""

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
from fairfhe._trainer import Trainer, require_trainer

from ._claim import claim, claim_default
from ._console import Display, describe_left_out, describe_rows, describe_target, say, summarise
from ._imports import lasting_imports
from ._launcher import on_demand
from ._plugins import named_loader

ReachML = Callable[[Path | None, Path | None], AbstractContextManager[Wire]]  # takes ML's two files


class Run:
    """A scenario whose settings are checked, with the way to its ML, which is `local` or on its own host."""

    def __init__(
        self, name: str, overrides: Sequence[str], reach_ml: ReachML, *, local: bool, trainer: str | None = None
    ) -> None:
        self._started, self._local = time.perf_counter(), local
        self._path = scenarios.locate(name)
        self._scenario = scenario = scenarios.load(self._path, overrides)
        self._method = methods.choose(scenario)  # refuses settings that cannot work, before anything is started or read
        split = scenario.split
        names = (split.ml_path, split.ml_test_path) if split else (None, None)
        if any(names) and not local:
            say("split.ml_path is not used: ML names its file with `fairfhe ml --data`.", error=True)
            self._scenario = scenarios.load(self._path, [*overrides, "split.ml_path=", "split.ml_test_path="])
        ml_files = [(self._path.parent / Path(name).expanduser()).absolute() if name else None for name in names]
        self._reach_ml = partial(reach_ml, *ml_files)
        if local or not split:  # on split data the trainer is ML's, and a remote ML says itself if it has none
            require_trainer(scenario, given=trainer is not None)
        load = named_loader(trainer) if trainer else None
        self._trainer = Trainer(load) if load and not split else None

    def start(self, out: Path | None, resume: bool, dry: bool) -> None:
        if dry:
            self._preview()
        else:
            self._complete(out, resume)

    def _complete(self, out: Path | None, resume: bool) -> None:
        with claim(out, resume) if out else claim_default(self._path.stem, resume) as folder:
            if resume and not (folder / CHECKPOINT).exists():
                say("No round was saved; starting anew.", error=True)
            with on_demand(self._reach_ml) as connect:
                if self._method:
                    connect()
                with lasting_imports():  # here, so that ML starts while pandas and SciPy load
                    from fairfhe._jobs.comp import conduct
                    from fairfhe._jobs.job import read_task
                    from fairfhe._report.results import save_results

                with Display() as display:
                    task = read_task(self._scenario, self._path.parent, self._trainer)
                    outcome = conduct(task, connect, display, folder=folder, started=self._started)
            alternatives = {path: model.model_dump() for path, model in outcome.alternatives.items()} | outcome.recipes
            accepted = outcome.model.model_dump() if outcome.model else None
            written = save_results(folder, outcome.report, accepted, alternatives, outcome.files)
            (folder / CHECKPOINT).unlink(missing_ok=True)
        summarise(outcome.report, folder)
        say(f"  {', '.join(written)}")
        if outcome.files:
            say(f"  Pairs in {FILE_REVIEW}: {len(outcome.files.pairs):,}. It names people, so share it with care.")
        if outcome.failure:
            raise outcome.failure
        if self._scenario.policy.enforce and (count := outcome.report.unaccepted):
            which = " and are not accepted" if self._scenario.policy.accepted else ""
            raise FindingError(
                f"policy.enforce is set, and the verdict is “{outcome.report.verdict}”. "
                f"Figures and checks that stop a pass{which}: {count}."
            )

    def _preview(self) -> None:
        scenario = self._scenario
        describe_target(scenario.data.target, scenario.data.positives)
        with on_demand(self._reach_ml) as connect:
            if self._local and scenario.split:
                connect()
            with lasting_imports():
                from fairfhe._jobs.comp import prepared
                from fairfhe._jobs.job import read_task
                from fairfhe._report.disclosure import screened_left_out

            with prepared(read_task(scenario, self._path.parent, self._trainer), connect, Progress()) as job:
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
