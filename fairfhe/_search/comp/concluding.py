"""The search's verdict. “None” is said only where a gain that matters is ruled out."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..._report.search_record import SearchVerdict
from ..._report.wording import counted
from .judging import Standard
from .paired import Measured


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
