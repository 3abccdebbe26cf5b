"""Comp's side of the protocol: Algorithms 2 and 4 of CryptoCredit."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._data.model import Model
from .._errors import AuditError, PeerError
from .._protocol import messages as m
from .._protocol.link import Link
from ..wald import Fit
from .evaluation import check_parity_settings, evaluate
from .forecast import forecast
from .progress import Progress
from .receivers import receiver
from .separation import refuse_separating_column, refuse_separation
from .session import Session
from .study import Study
from .verdict import judge, rounded


@dataclass
class Outcome:
    rounds: list[dict[str, Any]] = field(default_factory=list)
    model: Model | None = None
    failure: AuditError | None = None
    cost: dict[str, Any] = field(default_factory=dict)
    renewals: dict[str, int] = field(default_factory=dict)


def conduct(study: Study, link: Link, progress: Progress, finished: Sequence[dict[str, Any]] = ()) -> Outcome:
    """Runs an audit to its end. One that accepts no model is an outcome too.

    `finished` are the rounds of an earlier attempt.
    """
    outcome, started, bootstraps = Outcome(list(finished)), time.process_time(), 0
    check_parity_settings(study)
    progress.note(forecast(study))
    session = Session(link, study.job, progress)
    try:
        outcome.model = _Audit(study, session, outcome.rounds).run()
        farewell = session.close()
        outcome.cost["ml_cpu_seconds"], bootstraps = round(farewell.cpu_seconds, 2), farewell.bootstraps
    except AuditError as error:
        outcome.failure = error
        session.abandon()
    except BaseException:
        session.abandon()
        raise
    outcome.cost |= {
        "comp_cpu_seconds": round(time.process_time() - started, 2),
        "bytes_to_ml": link.bytes_sent,
        "bytes_to_comp": link.bytes_received,
        "round_trips": link.round_trips,
        "resumed_rounds": len(finished),
        "fit_seconds": session.fit_seconds,
        "phase_seconds": {phase: round(seconds, 2) for phase, seconds in session.seconds.items()},
    }
    outcome.renewals = {
        "refreshes": session.refreshes,
        "refresh_budget": session.refresh_budget,
        "bootstraps": bootstraps,
    }
    return outcome


def refuse_hopeless(study: Study) -> None:
    study.features.require_some()
    if study.can_separate:
        refuse_separating_column(study.design, study.features.permitted)


class _Audit:
    def __init__(self, study: Study, session: Session, rounds: list[dict[str, Any]]) -> None:
        self._study, self._design, self._session, self._rounds = study, study.design, session, rounds
        self._receiver = receiver(session, study.design)

    def run(self) -> Model:
        """Algorithm 4: send the table once, then remove proxies until a round flags nothing."""
        features = self._study.features
        for record in self._rounds:
            features.remove([j for j in features.permitted if self._design.terms[j].name in record["flagged"]])
        refuse_hopeless(self._study)
        with self._session.timing("upload"):
            self._session.upload(self._design)
        while True:
            model, record, flagged = self._one_round(features.permitted)
            record["actions"] = features.remove(flagged)
            self._rounds.append(record)
            if all(map(features.justification, flagged)):
                return model
            self._session.progress.round_done(self._rounds)
            features.require_some()

    def _one_round(self, permitted: Sequence[int]) -> tuple[Model, dict[str, Any], list[int]]:
        """Algorithm 2: receive the model, and one more for each sensitive feature, and compare them."""
        design, scenario = self._design, self._study.scenario
        columns = self._ask(permitted)
        fit = self._fit(columns, "the model")
        added = {name: self._fit([*columns, *group], f"with {name}") for name, group in design.sensitive.items()}
        record = judge(fit, added, [design.terms[j] for j in columns], scenario.audit)
        model = Model.of([design.terms[j] for j in columns], fit, design.sample, scenario)
        with self._session.timing("evaluation"):
            record["evaluation"] = evaluate(model, columns, self._study)
        return model, record, [j for j in columns if design.terms[j].name in record["flagged"]]

    def _ask(self, permitted: Sequence[int]) -> list[int]:
        link, terms = self._session.link, self._design.terms
        link.send(m.Round(permitted=tuple(permitted), sensitive=tuple(map(tuple, self._design.sensitive.values()))))
        columns = list(link.receive(m.Selection).columns)
        intercept = [j for j in permitted if terms[j].column is None]
        if columns != [j for j in permitted if j in columns or j in intercept] or columns == intercept:
            raise PeerError("ML must choose among the permitted terms, in order, and keep the intercept.")
        return columns

    def _fit(self, columns: Sequence[int], label: str) -> Fit:
        self._session.progress.step(f"Round {len(self._rounds) + 1}: training {label}")
        started = time.perf_counter()
        try:
            with self._session.timing("training"):
                estimate = self._receiver.fit(columns)
        except AuditError:
            if self._study.can_separate:  # the likeliest cause, and one that the user can act on
                refuse_separation(self._design, columns)
            raise
        self._session.fit_seconds.append(round(time.perf_counter() - started, 2))
        fit = self._design.in_table_units(columns, estimate.coef, estimate.variance * estimate.inverse)
        return rounded(fit, self._receiver.digits)
