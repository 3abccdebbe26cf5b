"""The candidates that a search tries, by each method."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..._protocol.questions import Candidate
from .judging import Standard
from .paired import Measured
from .trials import Entry

MOST_DROPS = 200  # candidates; a step that would pass it is the last
_LIFTS = 20  # reweighted refits, evenly spaced up to parity

Try = Callable[[Sequence[Entry]], list[Measured]]


@dataclass(frozen=True)
class Explored:
    """What one method tried."""

    tried: list[Measured]
    stop: str  # a sentence on why it stopped
    complete: bool = True  # else it was cut short, and rules nothing out
    notes: tuple[str, ...] = ()


def challengers(run: Try, names: Sequence[str]) -> Explored:
    entries = [Entry(name, Candidate(method="score", score=name)) for name in names]
    return Explored(run(entries), "Every challenger in search.scores was tried.")


def _without(dropped: Sequence[str], refit: bool) -> Entry:
    words = f"without {', '.join(dropped)}" if dropped else "of all columns"
    return Entry(f"scorecard {words}" if refit else words, Candidate(method="drop", dropped=tuple(dropped)))


def dropping(run: Try, standard: Standard) -> Explored:
    """Refits with ever fewer columns. Each step drops the column that gains most for the AUC that it costs."""
    is_review, columns = standard.scenario.review is not None, standard.current.facts.columns
    tried = run([_without((), is_review)]) if is_review else []
    last = tried[0] if tried else standard.current
    while len(last.entry.candidate.dropped) < len(columns) - 1:
        if len(tried) >= MOST_DROPS:
            return Explored(tried, f"Dropping columns stopped at its limit of {MOST_DROPS} candidates.", complete=False)
        dropped = last.entry.candidate.dropped
        step = run([_without([*dropped, name], is_review) for name in columns if name not in dropped])
        tried += step
        onward = [each for each in step if each.merit > last.merit and standard.loss(each) <= standard.most_loss]
        if not onward or last.merit >= 1:
            return Explored(tried, "Dropping columns stopped when no further drop gained within search.max_auc_loss.")
        last = best_bargain(onward, last, standard.most_loss)
    return Explored(tried, "Dropping columns stopped when one was left.")


def best_bargain(onward: Sequence[Measured], last: Measured, most_loss: float) -> Measured:
    def cost(each: Measured) -> float:
        return max(0.0, last.facts.auc - each.facts.auc) + most_loss / 10 + 1e-6

    return max(onward, key=lambda each: (each.merit - last.merit) / cost(each))


def reweighted(run: Try, standard: Standard, proxies: Collection[str]) -> Explored:
    """Reweighted refits, without the proxies: to lean on one would be treatment by group under another name."""
    columns = standard.current.facts.columns
    dropped = tuple(name for name in columns if name in proxies)
    if standard.current.merit >= 1:
        return Explored([], "Nothing was reweighted, since no group is behind.")
    if len(dropped) == len(columns):
        return Explored([], "Nothing was reweighted, since every column is a proxy.")
    tried: list[Measured] = []
    for lift in np.linspace(0, 1, _LIFTS + 1)[1:].tolist():
        tried += run([Entry(f"reweighted {lift:.0%}", Candidate(method="reweight", dropped=dropped, lift=lift))])
        if tried[-1].merit >= 1:
            break
    return Explored(tried, "Reweighting went on until it aimed at parity, or reached it.")
