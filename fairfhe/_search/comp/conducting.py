"""A whole search: explore, choose, and confirm the choice once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from ..._design.model import SavedModel
from ..._errors import PeerError
from ..._protocol.questions import Candidate, Stage
from ..._report.base import Interval
from ..._report.evidence_record import Evaluation
from ..._report.folder import ALTERNATIVES
from ..._report.search_record import Alternative, Confirmation, Search
from ..._scenario.settings import Scenario
from ..._stats.parity_result import SMALL_GROUP
from . import exploring
from .judging import Standard, frontier
from .paired import Measured, Z, measure
from .trials import Entry, Trials

_CURRENT = Entry("current", Candidate(method="current"))
_LONGEST_FILE_NAME = 50


@dataclass(frozen=True)
class Searched:
    record: Search
    models: dict[str, SavedModel]  # by path


def search(trials: Trials | None, final: Evaluation, scenario: Scenario) -> Searched:
    """`trials` is None where no groups can be compared."""
    if trials is None:
        return _nothing(f"No search was made: no two groups have {SMALL_GROUP} rows.")
    (current,) = _run(trials, "choosing", [_CURRENT])
    if not current.compared:
        return _nothing(
            f"No search was made: no two groups have {SMALL_GROUP} rows and an approval among those set aside."
        )
    furthest = min(current.compared, key=lambda group: group.before)
    standard = Standard(current, furthest, scenario)
    tried = _explore(trials, standard, final)
    chosen = standard.choose(tried)
    front = frontier(tried, current)
    # The choice is final by now, so the frontier's figures on the test rows cannot bend it.
    shown = [each.entry for each in tried if each is chosen or any(each is other for other in front)]
    baseline, *tested = _run(trials, "test", [_CURRENT, *shown])
    at_test = {each.entry: each for each in tested}
    paths = {each.entry: _path(number, each.entry) for number, each in enumerate(tested, 1) if each.facts.saved}
    on_front = [each.entry for each in front]
    standard = Standard(baseline, furthest, scenario)
    confirmed = at_test[chosen.entry] if chosen else None
    objection = standard.objection(confirmed, must_be_sure=True) if confirmed else None
    record = Search(
        conclusion=_conclusion(standard, confirmed, objection, len(tried)),
        recommended=confirmed.entry.name if confirmed and not objection else None,
        chosen=confirmed.entry.name if confirmed else None,
        confirmation=_confirmation(standard, confirmed) if confirmed else None,
        current=_alternative(current, baseline, None, False),
        candidates=[
            _alternative(each, at_test.get(each.entry), paths.get(each.entry), each.entry in on_front) for each in tried
        ],
        choosing_rows=current.facts.rows,
        test_rows=baseline.facts.rows,
        own_test_rows=not trials.has_test_rows,
        notes=[
            *dict.fromkeys(note for each in tried for note in each.facts.notes),
            *_unjudged(trials, current, baseline),
        ],
    )
    return Searched(record, {path: _model(at_test[entry]) for entry, path in paths.items()})


def _nothing(why: str) -> Searched:
    return Searched(Search(conclusion=why, recommended=None, candidates=[]), {})


def _run(trials: Trials, stage: Stage, entries: Sequence[Entry]) -> list[Measured]:
    return measure(entries, trials.run(stage, entries), trials.groups[stage]) if entries else []


def _explore(trials: Trials, standard: Standard, final: Evaluation) -> list[Measured]:
    scenario, run = standard.scenario, partial(_run, trials, "choosing")
    assert scenario.search is not None
    tried = run(exploring.challengers(scenario.challengers))
    if "drop" in scenario.search.methods:
        tried += exploring.dropping(run, standard)
    if "reweight" in scenario.search.methods and standard.current.merit < 1:
        tried += exploring.reweighted(run, standard.current.facts.columns, final.proxies)
    return tried


def _unjudged(trials: Trials, *stages: Measured) -> list[str]:
    judged = set.intersection(*({(group.sensitive, group.group) for group in each.groups} for each in stages))
    left = [
        f"{feature} “{group}”" for feature, group in trials.groups["choosing"].names if (feature, group) not in judged
    ]
    return [f"There are too few rows to compare {', '.join(left)} in both the choice and the test."] if left else []


def _conclusion(standard: Standard, found: Measured | None, objection: str | None, count: int) -> str:
    if found is None or objection:
        nothing = (
            f"No alternative was found among {'these ' + str(count) if count > 1 else 'the ' + str(count) + ' tried'}."
        )
        return (
            f"{nothing} The most promising, “{found.entry.name}”, failed the test: {objection}." if found else nothing
        )
    before, after = standard.current, found
    return (
        f"A less discriminatory alternative was found: “{found.entry.name}”. On the test rows it raises the lowest "
        f"ratio from {before.air:.2f} to {after.air:.2f}, "
        f"with an AUC of {after.facts.auc:.3f} against {before.facts.auc:.3f}."
    )


def _confirmation(standard: Standard, found: Measured) -> Confirmation:
    change, reach = -standard.loss(found), Z * found.facts.auc_error
    return Confirmation(
        auc_change=Interval(round(change, 4) + 0.0, round(change - reach, 4), round(change + reach, 4)),
        furthest=standard.gain(found),
        groups=found.groups,
        moved=found.facts.moved,
    )


def _alternative(choosing: Measured, test: Measured | None, path: str | None, on_frontier: bool) -> Alternative:
    shown = test or choosing
    return Alternative(
        name=shown.entry.name,
        method=shown.entry.candidate.method,
        dropped=list(shown.entry.candidate.dropped),
        on="test" if test else "choosing",
        auc=round(shown.facts.auc, 4),
        air=shown.air,
        accuracy=shown.facts.accuracy,
        approval_rate=shown.facts.approval_rate,
        choosing_auc=round(choosing.facts.auc, 4),
        choosing_air=choosing.air,
        frontier=on_frontier,
        model=path,
    )


def _path(number: int, entry: Entry) -> str:
    words = "-".join(re.findall(r"[a-z0-9]+", entry.name.lower()))[:_LONGEST_FILE_NAME].rstrip("-")
    return f"{ALTERNATIVES}/{number:02}-{words}.json"


def _model(found: Measured) -> SavedModel:
    try:
        return SavedModel.model_validate_json(found.facts.saved or b"")
    except ValidationError as error:
        raise PeerError("ML sent a malformed model.") from error
