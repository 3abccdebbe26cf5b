"""Comp's side of the protocol: Algorithms 2 and 4 of CryptoCredit."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .._data.model import SavedModel
from .._errors import AuditError, PeerError
from .._protocol import messages as m
from ..wald import Fit
from .check import Estimate
from .session import Session
from .study import Plan
from .verdict import judge, rounded


class Trainer(ABC):
    """How Comp gets its fits: with the whole table encrypted, or with split data."""

    plan: Plan
    session: Session
    digits: int  # decimal places of a standard error that lie well above the noise

    def begin(self) -> None:  # noqa: B027 - split data is in place before there is a plan
        """Puts the encrypted table in ML's hands."""

    @abstractmethod
    def fit(self, columns: Sequence[int]) -> Estimate: ...

    @abstractmethod
    def evaluate(self, model: SavedModel, columns: Sequence[int]) -> dict[str, Any]: ...

    def other_scores(self) -> dict[str, dict[str, Any]]:
        return {}


@dataclass
class Outcome:
    rounds: list[dict[str, Any]]
    model: SavedModel | None = None
    failure: AuditError | None = None
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    cost: dict[str, Any] = field(default_factory=dict)
    renewals: dict[str, int] = field(default_factory=dict)


def drive(trainer: Trainer, finished: Sequence[dict[str, Any]] = ()) -> Outcome:
    """Runs an audit to its end, after the `finished` rounds of an earlier attempt.

    One that accepts no model is an outcome too.
    """
    outcome, session, farewell = Outcome(list(finished)), trainer.session, None
    try:
        outcome.scores = trainer.other_scores()
        outcome.model = _all_rounds(trainer, outcome.rounds)
    except AuditError as error:
        outcome.failure = error
    except BaseException:
        session.abandon()
        raise
    with suppress(PeerError):  # the verdict stands without ML's last word
        farewell = session.close()
    outcome.cost = session.cost() | {"resumed_rounds": len(finished)}
    outcome.cost["ml_cpu_seconds"] = round(farewell.cpu_seconds, 2) if farewell else None
    outcome.renewals = {
        "refreshes": session.refreshes,
        "refresh_budget": session.refresh_budget,
        "bootstraps": farewell.bootstraps if farewell else 0,
    }
    return outcome


def _all_rounds(trainer: Trainer, rounds: list[dict[str, Any]]) -> SavedModel:
    """Algorithm 4: send the table once, then remove proxies until a round flags nothing."""
    features = trainer.plan.features
    for record in rounds:
        features.remove(record["flagged"])
    features.require_some()
    trainer.begin()
    while True:
        model, record = _one_round(trainer, features.permitted, len(rounds) + 1)
        record["actions"] = features.remove(record["flagged"])
        rounds.append(record)
        if all(action["action"] == "keep" for action in record["actions"]):
            return model
        trainer.session.progress.round_done(rounds)
        features.require_some()


def _one_round(trainer: Trainer, permitted: Sequence[int], number: int) -> tuple[SavedModel, dict[str, Any]]:
    """Algorithm 2: receive the model, and one more for each sensitive feature, and compare them."""
    design, scenario = trainer.plan.design, trainer.plan.scenario
    columns = _selection(trainer, permitted)
    fit = _fit(trainer, columns, f"Round {number}: training the model")
    added = {
        name: _fit(trainer, [*columns, *group], f"Round {number}: training with {name}")
        for name, group in design.sensitive.items()
    }
    record = judge(fit, added, [design.terms[j] for j in columns], scenario.audit)
    model = SavedModel.of(design, columns, fit, scenario)
    with trainer.session.timing("evaluation"):
        return model, record | {"evaluation": trainer.evaluate(model, columns)}


def _selection(trainer: Trainer, permitted: Sequence[int]) -> list[int]:
    link, design = trainer.session.link, trainer.plan.design
    link.send(m.Round(permitted=tuple(permitted), sensitive=tuple(map(tuple, design.sensitive.values()))))
    columns = list(link.receive(m.Selection).columns)
    intercept = [j for j in permitted if design.terms[j].column is None]
    if columns != [j for j in permitted if j in columns or j in intercept] or columns == intercept:
        raise PeerError("ML must choose among the permitted terms, in order, and keep the intercept.")
    return columns


def _fit(trainer: Trainer, columns: Sequence[int], label: str) -> Fit:
    session, started = trainer.session, time.perf_counter()
    session.progress.step(label)
    with session.timing("training"):
        estimate = trainer.fit(columns)
    session.fit_seconds.append(round(time.perf_counter() - started, 2))
    fit = trainer.plan.design.in_table_units(columns, estimate.coef, estimate.variance * estimate.inverse)
    return rounded(fit, trainer.digits)
