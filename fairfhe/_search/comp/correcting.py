"""The corrections that a search tries: ever larger points, and then those that just keep within the loss of AUC."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..._errors import PeerError
from ..._protocol.questions import Candidate, GradientFacts, GradientQuestion
from ..._protocol.vectors import VectorName
from .exploring import Explored, Try
from .judging import Standard
from .paired import Measured
from .steps import Gaps
from .trials import Entry, Trials

# The sizes of the points, in standard deviations of the score. A gradient is costly, so each serves a row of them.
_STEPS = ((0.05, 0.1, 0.15), (0.2, 0.25, 0.3), (0.37, 0.44, 0.5), (0.6, 0.7, 0.8))
_AIM = 0.98  # of max_auc_loss
_NEAR = 0.95  # of it, from which a correction counts as just inside
_MOST_REFINEMENTS = 3
_ROWS_FOR_A_VALUE = 2  # on split data. With a value for every row, ML could solve for the groups


@dataclass(frozen=True)
class _Step:
    """The gaps of each fold and of all rows, near one correction."""

    gaps: list[Gaps]
    dropped: tuple[str, ...]

    def entry(self, size: float) -> Entry:
        points = tuple(tuple(each.points_of_size(size).tolist()) for each in self.gaps)
        return Entry(f"corrected by {size:g}", Candidate(method="correct", dropped=self.dropped, points=points))


def corrected(run: Try, standard: Standard, trials: Trials, proxies: Collection[str]) -> Explored:
    """Corrections with no points for a proxy: to lean on one would be treatment by group under another name."""
    if standard.current.merit >= 1:
        return Explored([], "No correction was tried, since no group is behind.")
    dropped = tuple(sorted(proxies))
    shape = trials.source.ask(GradientQuestion(dropped=dropped), {}).facts_of(GradientFacts)
    if not shape.bins:
        return Explored(
            [], "No correction was tried: every feature is a proxy, or lacks two bins of enough rows.", False
        )
    most_steps = len(_STEPS)
    if standard.scenario.split:
        most_steps = standard.current.facts.rows // (_ROWS_FOR_A_VALUE * shape.bins * shape.fits)
    tried = {0.0: standard.current}
    points: tuple[tuple[float, ...], ...] = ((0.0,) * shape.bins,) * shape.fits
    stop, complete = "The corrections stopped at the largest that is tried.", True
    for number, sizes in enumerate(_STEPS):
        if number == most_steps:
            stop = "The corrections stopped since, on so few rows, more points could tell ML who is in which group."
            complete = False
            break
        step = _Step([_gaps(trials, dropped, fit, at) for fit, at in enumerate(points)], dropped)
        tried.update(zip(sizes, run([step.entry(size) for size in sizes]), strict=True))
        last = tried[sizes[-1]]
        if standard.loss(last) > standard.most_loss:
            _approach_limit(run, standard, step, tried)
            stop = "The corrections stopped where they lose more AUC than search.max_auc_loss."
            break
        if last.merit >= 1 or all(np.linalg.norm(each) < 0.99 * sizes[-1] for each in last.entry.candidate.points):
            stop = "The corrections stopped where the gaps were closed in the rows that they were learnt on."
            break
        points = last.entry.candidate.points
    return Explored([tried[size] for size in sorted(tried) if size], stop, complete)


def _gaps(trials: Trials, dropped: tuple[str, ...], fit: int, points: tuple[float, ...]) -> Gaps:
    question = GradientQuestion(dropped=dropped, fit=fit, points=points)
    reply = trials.ask(question)
    if len(reply.by_groups[VectorName.GRADIENT]) != len(points):
        raise PeerError("ML sent a gradient of the wrong length.")
    return Gaps.of(reply.by_groups, trials.measured.reference, np.array(points))


def _approach_limit(run: Try, standard: Standard, step: _Step, tried: dict[float, Measured]) -> None:
    """Adds a correction just inside the limit, by interpolation between the sizes on either side of it."""
    limit = standard.most_loss
    for _ in range(_MOST_REFINEMENTS):
        losses = {size: standard.loss(each) for size, each in tried.items()}
        inside = max(size for size in losses if losses[size] <= limit)
        outside = min(size for size in losses if size > inside)
        squared = np.interp(_AIM * limit, [losses[inside], losses[outside]], [inside**2, outside**2])
        size = round(float(np.sqrt(squared)), 3)
        if losses[inside] >= _NEAR * limit or size in tried:
            return
        (tried[size],) = run([step.entry(size)])
