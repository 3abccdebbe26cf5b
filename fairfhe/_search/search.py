"""A whole search, at Comp: it explores, judges all that it tried at once, and saves what could be deployed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from pydantic import JsonValue, TypeAdapter, ValidationError

from .._errors import PeerError
from .._files import ALTERNATIVES
from .._progress import Progress
from .._protocol.questions import Candidate, CandidateFacts
from .._records.base import Interval
from .._records.evidence import Evaluation
from .._records.search import Alternative, Confirmation, Search, SearchVerdict
from .._rows.models import Correction, SavedModel
from .._scenario.settings import Scenario
from .._stats.parity_result import SMALL_GROUP
from .._wording import counted
from . import exploring
from .exploring import Explored, corrected, retrained
from .judging import Standard, Yardstick, frontier
from .trials import Entry, Measured, Trials, measure, simultaneous

# The search's verdict. “None” is said only where a gain that matters is ruled out.


@dataclass(frozen=True)
class Conclusion:
    verdict: SearchVerdict
    text: str
    shown: Measured | None = None  # the recommended candidate, or else the most promising
    detectable_gain: float | None = None


def conclude(standard: Standard, tried: Sequence[Measured], *, complete: bool) -> Conclusion:
    """`tried` has simultaneous intervals. A search that was cut short is not `complete`."""
    if found := standard.choose(tried):
        return Conclusion("found", _recommendation(standard, found), found)
    settings, count = standard.settings, counted(len(tried), "candidate")
    if tried and all(each.is_its_baseline for each in tried):
        text = "The search is inconclusive: every candidate scores as the model it came from, so nothing new was tried."
        return Conclusion("inconclusive", text)
    believed = [each for each in tried if not standard.is_implausible(each)]
    accurate = [each for each in believed if standard.may_be_accurate(each)]
    if open_cases := [each for each in accurate if standard.may_matter(each)]:
        best = max(open_cases, key=lambda each: each.merit)
        detectable = round(standard.detectable_gain(best), 4)
        text = (
            f"The search is inconclusive. None of {count} is recommended, but a gain of {settings.min_gain:g} in the "
            f"ratio is not ruled out. The most promising is “{best.entry.name}”, and {standard.objection(best)}. "
            f"These rows could have shown a gain of about {detectable:.2g}."
        )
        return Conclusion("inconclusive", text, best, detectable)
    if len(believed) < len(tried):
        return Conclusion("inconclusive", "The search is inconclusive: a challenger's AUC is too high to be believed.")
    if not complete or not tried:
        return Conclusion("inconclusive", f"The search is inconclusive: it stopped early, after {count}.")
    if not accurate and standard.scenario.review and all(_is_scorecard(each) for each in tried):
        text = (
            f"The search is inconclusive: no scorecard came within {settings.max_auc_loss:g} of the score's AUC, so "
            'they say nothing of models like it. Try the methods "retrain" or "correct".'
        )
        return Conclusion("inconclusive", text)
    text = (
        f"No alternative was found among {count}: each loses more than {settings.max_auc_loss:g} of AUC, or is shown "
        f"to raise the lowest ratio by less than {settings.min_gain:g}. That speaks only of what was tried."
    )
    return Conclusion("none", text)


def _is_scorecard(found: Measured) -> bool:
    return found.entry.candidate.method in ("drop", "reweight")


def _recommendation(standard: Standard, found: Measured) -> str:
    before, gain, caveat = standard.current, standard.gain(found), ""
    if found.entry.candidate.method == "retrain" and gain:
        caveat = (
            f" It was judged against the same learner on all columns, trained on the same rows, which has a ratio of "
            f"{gain.before:.2f} and an AUC of {found.facts.baseline_auc:.3f}."
        )
    is_given = found.entry.candidate.method == "score"
    if is_given:
        caveat = " Its scores were given: if its model was trained on these rows, they flatter it."
    where = "On these rows" if is_given else "Out of sample"
    return (
        f"A less discriminatory alternative was found: “{found.entry.name}”. {where} it raises the lowest "
        f"ratio from {before.air:.2f} to {found.air:.2f}, "
        f"with an AUC of {found.facts.auc:.3f} against {before.facts.auc:.3f}.{caveat}"
    )


# A whole search: it explores, judges all that it tried at once, and saves what could be deployed.

_CURRENT = Entry("current", Candidate(method="current"))
_LONGEST_FILE_NAME = 50

Recipe = dict[str, JsonValue]


@dataclass(frozen=True)
class Searched:
    record: Search
    models: dict[str, SavedModel | Correction]  # by path
    recipes: dict[str, Recipe] = field(default_factory=dict)  # by path


def search(trials: Trials | None, final: Evaluation, scenario: Scenario, progress: Progress | None = None) -> Searched:
    """`trials` is None where no groups can be compared."""
    if trials is None:
        return _nothing(f"No search was made: no two groups have {SMALL_GROUP} rows.")
    yardstick = Yardstick(final, scenario)
    (current,) = _run(trials, yardstick, [_CURRENT])
    if not current.compared:
        return _nothing(f"No search was made: no two groups have {SMALL_GROUP} rows and an approval.")
    standard = Standard(current, min(current.aimed_at, key=lambda group: group.before), scenario, yardstick)
    explored = _explore(trials, standard, final, progress or Progress())
    tried = simultaneous([each for method in explored for each in method.tried])
    conclusion = conclude(standard, tried, complete=all(method.complete for method in explored))
    doubted = [each for each in tried if standard.is_implausible(each)]
    shown = conclusion.shown
    front = [each.entry for each in frontier([each for each in tried if each not in doubted], current)]
    wanted = [each.entry for each in tried if each is shown or each.entry in front]
    recommended = shown.entry if shown and conclusion.verdict == "found" else None
    # A remote ML prints every recipe that it is asked for as the recommended one.
    deployed = trials.deployed([entry for entry in wanted if entry is recommended or not _is_retrained(entry)])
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
        choosing_rows=0,
        test_rows=current.facts.rows,
        own_test_rows=not trials.has_test_rows,
        notes=[
            *(f"“{each.entry.name}” is not recommended: {standard.objection(each)}." for each in doubted),
            *dict.fromkeys(str(note) for each in tried for note in each.facts.notes),
            *(note for method in explored for note in method.notes),
            *_unjudged(trials, current),
        ],
    )
    models = {path: _model(entry, deployed[entry]) for entry, path in paths.items() if not _is_retrained(entry)}
    recipes = {path: _recipe(deployed[entry]) for entry, path in paths.items() if _is_retrained(entry)}
    return Searched(record, models, recipes)


def _is_retrained(entry: Entry) -> bool:
    return entry.candidate.method == "retrain"


def _nothing(why: str) -> Searched:
    return Searched(Search(verdict="inconclusive", conclusion=why, recommended=None, candidates=[]), {})


def _run(trials: Trials, yardstick: Yardstick, entries: Sequence[Entry]) -> list[Measured]:
    found = measure(entries, trials.run(entries), trials.measured) if entries else []
    return [replace(each, excused=yardstick.excused) for each in found]


def _explore(trials: Trials, standard: Standard, final: Evaluation, progress: Progress) -> list[Explored]:
    scenario, run, explored = standard.scenario, partial(_run, trials, standard.yardstick), []
    methods = standard.settings.methods
    if scenario.challengers:
        explored.append(exploring.challengers(run, scenario.challengers))
    if "drop" in methods:
        explored.append(exploring.dropping(run, standard))
    if "reweight" in methods:
        explored.append(exploring.reweighted(run, standard, final.proxies))
    if "retrain" in methods:
        explored.append(retrained(run, standard, final, progress))
    if "correct" in methods:
        explored.append(corrected(run, standard, trials, final.proxies))
    return explored


def _unjudged(trials: Trials, current: Measured) -> list[str]:
    judged = {(group.sensitive, group.group) for group in current.groups}
    left = [f"{feature} “{group}”" for feature, group in trials.training.names if (feature, group) not in judged]
    return [f"There are too few rows to compare {', '.join(left)}."] if left else []


def _confirmation(standard: Standard, found: Measured, deployed: CandidateFacts | None) -> Confirmation:
    change, reach = -standard.loss(found), found.z * found.facts.auc_error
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
        on="test",
        auc=round(found.facts.auc, 4),
        air=found.air,
        accuracy=found.facts.accuracy,
        approval_rate=found.facts.approval_rate,
        choosing_auc=round(found.facts.auc, 4),
        choosing_air=found.air,
        auc_loss=round(standard.loss(found), 4) + 0.0,
        gain=gain.change if gain else None,
        frontier=on_frontier,
        model=path,
    )


def _path(number: int, entry: Entry) -> str:
    words = "-".join(re.findall(r"[a-z0-9]+", entry.name.lower()))[:_LONGEST_FILE_NAME].rstrip("-")
    return f"{ALTERNATIVES}/{number:02}-{words}.json"


def _recipe(deployed: CandidateFacts) -> Recipe:
    try:
        return TypeAdapter(Recipe).validate_json(deployed.saved or b"")
    except ValidationError as error:
        raise PeerError("ML sent a malformed recipe.") from error


def _model(entry: Entry, deployed: CandidateFacts) -> SavedModel | Correction:
    kind = Correction if entry.candidate.method == "correct" else SavedModel
    try:
        return kind.model_validate_json(deployed.saved or b"")
    except ValidationError as error:
        raise PeerError("ML sent a malformed model.") from error
