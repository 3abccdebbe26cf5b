"""The audit in which Comp encrypts the whole table, and the choice between that and split data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._data.files import read_table
from .._data.model import SavedModel
from .._data.scenario import Scenario
from .._errors import AuditError
from .._protocol.link import Link
from .check import Estimate
from .evaluation import check_parity_settings, evaluate
from .exchange import Exchange
from .forecast import forecast
from .party import Outcome, Trainer, drive
from .progress import Progress
from .receivers import receiver
from .separation import refuse_separating_column, refuse_separation
from .session import Session
from .split_audit import SplitTrainer
from .study import Study, read_study


class PooledTrainer(Trainer):
    plan: Study

    def __init__(self, study: Study, link: Link, progress: Progress) -> None:
        check_parity_settings(study)
        self.plan, self.session = study, Session(link, study.job, progress)
        self._receiver = receiver(self.session, study.design)
        self.digits = self._receiver.digits

    def begin(self) -> None:
        refuse_hopeless(self.plan)
        self.session.progress.note(forecast(self.plan))
        with self.session.timing("upload"):
            self.session.upload(self.plan.design)

    def fit(self, columns: Sequence[int]) -> Estimate:
        try:
            return self._receiver.fit(columns)
        except AuditError:
            if self.plan.can_separate:  # the likeliest cause, and one that the user can act on
                refuse_separation(self.plan.design, columns)
            raise

    def evaluate(self, model: SavedModel, columns: Sequence[int]) -> dict[str, Any]:
        return evaluate(model, columns, self.plan)


def refuse_hopeless(study: Study) -> None:
    study.features.require_some()
    if study.can_separate:
        refuse_separating_column(study.design, study.features.permitted)


def conduct(study: Study, link: Link, progress: Progress) -> Outcome:
    return drive(PooledTrainer(study, link, progress))


def match_rows(scenario: Scenario, folder: Path, link: Link, progress: Progress) -> Exchange:
    return Exchange(scenario, read_table(folder / Path(scenario.data.path).expanduser()), link, progress, audit=True)


def trainer_for(scenario: Scenario, folder: Path, link: Link, progress: Progress) -> Trainer:
    if scenario.split is None:
        return PooledTrainer(read_study(scenario, folder), link, progress)
    return SplitTrainer(match_rows(scenario, folder, link, progress))
