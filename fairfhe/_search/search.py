"""A whole search, at Comp: it explores, judges all that it tried at once, and saves what could be deployed."""

import re
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import JsonValue, TypeAdapter, ValidationError

from .._errors import PeerError
from .._files import ALTERNATIVES
from .._progress import Progress
from .._protocol.questions import Candidate, CandidateFacts
from .._records.base import Interval
from .._records.evidence import Evaluation
from .._records.search import Alternative, Confirmation, Search
from .._rows.models import Correction, SavedModel
from .._scenario.settings import Scenario
from .._stats.parity_result import SMALL_GROUP
from .exploring import explore
from .judging import Standard, Yardstick, conclude, frontier
from .trials import Entry, Measured, Trials, simultaneous

_CURRENT = Entry("current", Candidate(method="current"))
_LONGEST_FILE_NAME = 50

Recipe = dict[str, JsonValue]
T = TypeVar("T")


@dataclass(frozen=True)
class Searched:
    """A search's part of the report, and the files that it saves."""

    record: Search
    models: dict[str, SavedModel | Correction] = field(default_factory=dict)  # by path
    recipes: dict[str, Recipe] = field(default_factory=dict)  # by path


def search(trials: Trials | None, final: Evaluation, scenario: Scenario, progress: Progress | None = None) -> Searched:
    """`trials` is None where no groups can be compared."""
    if trials is None:
        return _nothing(f"No search was made: no two groups have {SMALL_GROUP} rows.")
    yardstick = Yardstick(final, scenario)
    (current,) = trials.measure([_CURRENT], yardstick.excused)
    if not current.compared:
        return _nothing(f"No search was made: no two groups have {SMALL_GROUP} rows and an approval.")
    standard = Standard(current, min(current.aimed_at, key=lambda group: group.before), scenario, yardstick)
    explored = explore(trials, standard, final, progress or Progress())
    tried = simultaneous([each for method in explored for each in method.tried])
    conclusion = conclude(standard, tried, complete=all(method.complete for method in explored))
    doubted = [each for each in tried if standard.is_implausible(each)]
    shown = conclusion.shown
    front = [each.entry for each in frontier([each for each in tried if each not in doubted], current)]
    wanted = [each.entry for each in tried if each is shown or each.entry in front]
    recommended = shown.entry if shown and conclusion.verdict == "found" else None
    # A remote ML prints every recipe that it is asked for as the recommended one.
    deployed = trials.deployed(
        [entry for entry in wanted if entry is recommended or entry.candidate.method != "retrain"]
    )
    saved = [entry for entry, facts in deployed.items() if facts.saved]
    paths = {entry: _path(number, entry) for number, entry in enumerate(saved, 1)}
    record = Search(
        verdict=conclusion.verdict,
        conclusion=conclusion.text,
        recommended=recommended.name if recommended else None,
        chosen=shown.entry.name if shown else None,
        confirmation=_confirmation(standard, shown, deployed.get(shown.entry)) if shown else None,
        detectable_gain=conclusion.detectable_gain,
        current=_alternative(standard, current, None, False),
        candidates=[_alternative(standard, each, paths.get(each.entry), each.entry in front) for each in tried],
        stops=[method.stop for method in explored],
        test_rows=current.facts.rows,
        own_test_rows=not trials.has_test_rows,
        notes=[
            *(f"“{each.entry.name}” is not recommended: {standard.objection(each)}." for each in doubted),
            *dict.fromkeys(str(note) for each in tried for note in each.facts.notes),
            *(note for method in explored for note in method.notes),
            *_unjudged(trials, current),
        ],
    )
    searched = Searched(record)
    for entry, path in paths.items():
        if entry.candidate.method == "retrain":
            searched.recipes[path] = _parsed(Recipe, deployed[entry], "recipe")
        elif entry.candidate.method == "correct":
            searched.models[path] = _parsed(Correction, deployed[entry], "model")
        else:
            searched.models[path] = _parsed(SavedModel, deployed[entry], "model")
    return searched


def _nothing(why: str) -> Searched:
    return Searched(Search(verdict="inconclusive", conclusion=why, recommended=None, candidates=[]))


def _unjudged(trials: Trials, current: Measured) -> list[str]:
    judged = {(group.sensitive, group.group) for group in current.groups}
    left = [f"{feature} “{group}”" for feature, group in trials.training.names if (feature, group) not in judged]
    return [f"There are too few rows to compare {', '.join(left)}."] if left else []


def _confirmation(standard: Standard, found: Measured, deployed: CandidateFacts | None) -> Confirmation:
    change, reach = -found.loss, found.z * found.facts.auc_error
    return Confirmation(
        auc_change=Interval(round(change, 4) + 0.0, round(change - reach, 4), round(change + reach, 4)),
        furthest=standard.gain(found),
        groups=found.groups,
        moved=deployed.moved if deployed else {},
    )


def _alternative(standard: Standard, found: Measured, path: str | None, on_frontier: bool) -> Alternative:
    gain = None if found is standard.current else standard.gain(found)
    return Alternative(
        name=found.entry.name,
        method=found.entry.candidate.method,
        dropped=list(found.entry.candidate.dropped),
        auc=round(found.facts.auc, 4),
        air=found.air,
        accuracy=found.facts.accuracy,
        approval_rate=found.facts.approval_rate,
        auc_loss=round(found.loss, 4) + 0.0,
        gain=gain.change if gain else None,
        frontier=on_frontier,
        model=path,
    )


def _path(number: int, entry: Entry) -> str:
    words = "-".join(re.findall(r"[a-z0-9]+", entry.name.lower()))[:_LONGEST_FILE_NAME].rstrip("-")
    return f"{ALTERNATIVES}/{number:02}-{words}.json"


def _parsed(kind: type[T], deployed: CandidateFacts, what: str) -> T:
    try:
        return TypeAdapter(kind).validate_json(deployed.saved or b"")
    except ValidationError as error:
        raise PeerError(f"ML sent a malformed {what}.") from error
