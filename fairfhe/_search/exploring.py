"""The candidates that Comp asks the holder for, by each method, and when each method stops."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._errors import PeerError
from .._progress import Progress
from .._protocol.questions import Candidate, GradientFacts, GradientQuestion
from .._protocol.source import Sums
from .._protocol.vectors import VectorName
from .._records.evidence import Evaluation
from .._types import Floats, Ints
from .judging import Standard
from .trials import Entry, Measured, Trials

_MOST_CANDIDATES = 200  # of one method; a step of drops that would pass it is the last
_LIFTS = 20  # reweighted refits, evenly spaced up to parity
_FURTHER_SEEDS = 2  # of a retrained challenger

# The sizes of a correction's points, in standard deviations. A gradient is costly, so each serves a row of them.
_STEPS = ((0.05, 0.1, 0.15), (0.2, 0.25, 0.3), (0.37, 0.44, 0.5), (0.6, 0.7, 0.8))
_AIM = 0.98  # of max_auc_loss
_NEAR = 0.95  # of it, from which a correction counts as just inside
_MOST_REFINEMENTS = 3
_ROWS_FOR_A_VALUE = 2  # on split data. With a value for every row, ML could solve for the groups
_LOG_PENALTIES = (-12.0, 8.0)  # the range of log λ
_LEAST_SHARE = 1e-6  # of all weight. A smaller sum may be CKKS's noise

Try = Callable[[Sequence[Entry]], list[Measured]]


@dataclass(frozen=True)
class Explored:
    """What one method tried."""

    tried: list[Measured]
    stop: str  # a sentence on why it stopped
    complete: bool = True  # else it was cut short, and rules nothing out
    notes: tuple[str, ...] = ()


def explore(trials: Trials, standard: Standard, final: Evaluation, progress: Progress) -> list[Explored]:
    """Tries each method that the scenario names."""
    run, methods = partial(trials.measure, excused=standard.yardstick.excused), standard.settings.methods
    explored = []
    if names := standard.scenario.challengers:
        entries = [Entry(name, Candidate(method="score", score=name)) for name in names]
        explored.append(Explored(run(entries), "Every challenger in search.scores was tried."))
    if "drop" in methods:
        explored.append(_dropping(run, standard))
    if "reweight" in methods:
        explored.append(_reweighted(run, standard, final.proxies))
    if "retrain" in methods:
        explored.append(_Retraining(run, standard, final, progress).explored())
    if "correct" in methods:
        explored.append(corrected(run, standard, trials, final.proxies))
    return explored


def _without(dropped: Sequence[str], refit: bool) -> Entry:
    words = f"without {', '.join(dropped)}" if dropped else "of all columns"
    return Entry(f"scorecard {words}" if refit else words, Candidate(method="drop", dropped=tuple(dropped)))


def _dropping(run: Try, standard: Standard) -> Explored:
    """Refits with one column fewer in each step."""
    is_review, columns = standard.scenario.review is not None, standard.current.facts.columns
    tried = run([_without((), is_review)]) if is_review else []
    last = tried[0] if tried else standard.current
    while len(last.entry.candidate.dropped) < len(columns) - 1:
        if len(tried) >= _MOST_CANDIDATES:
            stop = f"Dropping columns stopped at its limit of {_MOST_CANDIDATES} candidates."
            return Explored(tried, stop, complete=False)
        dropped = last.entry.candidate.dropped
        step = run([_without([*dropped, name], is_review) for name in columns if name not in dropped])
        tried += step
        if not (best := _best_bargain(step, last, standard.most_loss)):
            return Explored(tried, "Dropping columns stopped when no further drop gained within search.max_auc_loss.")
        last = best
    return Explored(tried, "Dropping columns stopped when one was left.")


def _best_bargain(step: Sequence[Measured], last: Measured, most_loss: float) -> Measured | None:
    """The candidate within the limit that gains most for the AUC that it costs, if any gains."""

    def cost(each: Measured) -> float:
        return max(0.0, last.facts.auc - each.facts.auc) + most_loss / 10 + 1e-6

    onward = [each for each in step if each.merit > last.merit and each.loss <= most_loss]
    return max(onward, key=lambda each: (each.merit - last.merit) / cost(each), default=None)


def _reweighted(run: Try, standard: Standard, proxies: Collection[str]) -> Explored:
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


@dataclass(frozen=True)
class Gaps:
    """Each group's gap, 1 less its smoothed ratio, as the linear function `at_zero − slopes @ points`.

    Its minimum is one Gauss–Newton step of a correction.
    """

    at_zero: Floats
    slopes: Floats

    @classmethod
    def of(cls, sums: Sums, reference: Ints, points: Floats) -> "Gaps":
        """The gaps near the points at which the sums were taken."""
        (weight,), (approved,) = sums[VectorName.FITTED_WEIGHT], sums[VectorName.SMOOTH_APPROVALS]
        gradient = sums[VectorName.GRADIENT].T
        compared = (reference != np.arange(len(reference))) & (weight > _LEAST_SHARE)
        own = np.flatnonzero(compared & (approved[reference] > _LEAST_SHARE))
        base = reference[own]
        scale = weight[base] / (weight[own] * approved[base])
        ratios = scale * approved[own]
        slopes = scale[:, None] * gradient[own] - (ratios / approved[base])[:, None] * gradient[base]
        return cls(1 - ratios + (slopes @ points if len(points) else 0), slopes)

    def points(self, penalty: float) -> Floats:
        """The points that minimise |points|² + λ Σ gap², over the gaps that are positive. It solves the dual."""
        from scipy.optimize import nnls

        if not len(self.at_zero):
            return np.zeros(self.slopes.shape[1])
        matrix = np.vstack([self.slopes.T, np.eye(len(self.at_zero)) / np.sqrt(penalty)])
        wanted = np.append(np.zeros(self.slopes.shape[1]), np.sqrt(penalty) * self.at_zero)
        return np.asarray(self.slopes.T @ nnls(matrix, wanted)[0])

    def points_of_size(self, size: float) -> Floats:
        """The points at the λ that gives them this length, or those that close the gaps if they are shorter."""
        from scipy.optimize import brentq

        def excess(log_penalty: float) -> float:
            return float(np.linalg.norm(self.points(np.exp(log_penalty)))) - size

        low, high = _LOG_PENALTIES
        if excess(high) <= 0:
            return self.points(np.exp(high))
        return self.points(np.exp(low if excess(low) >= 0 else brentq(excess, low, high)))


def corrected(run: Try, standard: Standard, trials: Trials, proxies: Collection[str]) -> Explored:
    """Ever larger corrections, and then one just within the loss of AUC. As in reweighting, a proxy is left out."""
    if standard.current.merit >= 1:
        return Explored([], "No correction was tried, since no group is behind.")
    dropped = tuple(sorted(proxies))
    shape = trials.source.ask(GradientQuestion(dropped=dropped), {}).facts_of(GradientFacts)
    if not shape.bins:
        stop = "No correction was tried: every feature is a proxy, or lacks two bins of enough rows."
        return Explored([], stop, complete=False)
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
        entry = partial(_correction, [_gaps(trials, dropped, fit, at) for fit, at in enumerate(points)], dropped)
        tried.update(zip(sizes, run([entry(size) for size in sizes]), strict=True))
        last = tried[sizes[-1]]
        if last.loss > standard.most_loss:
            _approach_limit(run, standard.most_loss, entry, tried)
            stop = "The corrections stopped where they lose more AUC than search.max_auc_loss."
            break
        if last.merit >= 1 or all(np.linalg.norm(each) < 0.99 * sizes[-1] for each in last.entry.candidate.points):
            stop = "The corrections stopped where the gaps were closed in the rows that they were learnt on."
            break
        points = last.entry.candidate.points
    return Explored([tried[size] for size in sorted(tried) if size], stop, complete)


def _correction(gaps: Sequence[Gaps], dropped: tuple[str, ...], size: float) -> Entry:
    """The correction of this size, from the gaps of each fold and of all rows."""
    points = tuple(tuple(each.points_of_size(size).tolist()) for each in gaps)
    return Entry(f"corrected by {size:g}", Candidate(method="correct", dropped=dropped, points=points))


def _gaps(trials: Trials, dropped: tuple[str, ...], fit: int, points: tuple[float, ...]) -> Gaps:
    reply = trials.ask(GradientQuestion(dropped=dropped, fit=fit, points=points))
    if len(reply.by_groups[VectorName.GRADIENT]) != len(points):
        raise PeerError("ML sent a gradient of the wrong length.")
    return Gaps.of(reply.by_groups, trials.measured.reference, np.array(points))


def _approach_limit(run: Try, limit: float, entry: Callable[[float], Entry], tried: dict[float, Measured]) -> None:
    """Adds a correction just inside the limit, by interpolation between the sizes on either side of it."""
    for _ in range(_MOST_REFINEMENTS):
        losses = {size: each.loss for size, each in tried.items()}
        inside = max(size for size in losses if losses[size] <= limit)
        outside = min(size for size in losses if size > inside)
        squared = np.interp(_AIM * limit, [losses[inside], losses[outside]], [inside**2, outside**2])
        size = round(float(np.sqrt(squared)), 3)
        if losses[inside] >= _NEAR * limit or size in tried:
            return
        (tried[size],) = run([entry(size)])


class _CutShort(Exception):
    """The search cannot go on. `stop` says why, and `note` gives the cause or the remedy."""

    def __init__(self, stop: str, note: str) -> None:
        self.stop, self.note = stop, note


class _Retraining:
    """The method `retrain`. It drops columns greedily, and then varies the settings and the seed."""

    def __init__(self, run: Try, standard: Standard, final: Evaluation, progress: Progress) -> None:
        self._run, self._standard, self._final, self._progress = run, standard, final, progress
        self._deadline = time.monotonic() + standard.settings.seconds
        self._measured: dict[tuple[frozenset[str], int, int], Measured] = {}
        self._notes: list[str] = []

    @property
    def _tried(self) -> list[Measured]:
        """The challengers, but for any that scores as an earlier one, as when the learner ignores its seed."""
        distinct: dict[tuple[float, ...], Measured] = {}
        for each in self._measured.values():
            facts = each.facts
            distinct.setdefault((facts.auc, facts.auc_error, facts.accuracy, facts.approval_rate), each)
        return list(distinct.values())

    def explored(self) -> Explored:
        try:
            self._explore()
        except _CutShort as cut:
            return Explored(self._tried, cut.stop, complete=False, notes=(cut.note, *self._notes))
        if all(each.is_its_baseline for each in self._tried):
            stop = "Retraining tried nothing new: no drop, variant or seed changed the learner's scores."
            return Explored(self._tried, stop, complete=False, notes=tuple(self._notes))
        stop = "Retraining stopped when no further drop gained within search.max_auc_loss,"
        return Explored(self._tried, f"{stop} after its variants and seeds.", notes=tuple(self._notes))

    def _explore(self) -> None:
        (whole,) = self._train("Retraining on all columns", [_retrained(())])
        self._compare_with_current(whole)
        dropped = self._drop_columns(whole).entry.candidate.dropped
        variants = [_retrained(each, variant) for each in (dropped, ()) for variant in range(1, whole.facts.variants)]
        seeds = [_retrained(dropped, seed=seed) for seed in range(1, _FURTHER_SEEDS + 1)]
        self._train("Retraining with other settings and seeds", [*variants, *seeds])
        if repeats := len(self._measured) - len(self._tried):
            self._notes.append(f"Challengers that scored as an earlier one did, and so are not counted: {repeats}.")

    def _compare_with_current(self, whole: Measured) -> None:
        current = self._standard.current
        if abs(current.facts.auc - whole.facts.auc) > self._standard.most_loss:
            self._notes.append(
                f"Retrained on all columns, the learner has an AUC of {whole.facts.auc:.3f}, and the current score has "
                f"{current.facts.auc:.3f}. A retrained challenger's loss and gain are measured from the former. The "
                "current model may have been trained on these rows or on more, or by another learner."
            )

    def _drop_columns(self, whole: Measured) -> Measured:
        """Drops columns one step at a time, and returns the last step's choice."""
        standard, last = self._standard, whole
        columns = sorted(whole.facts.columns, key=self._suspicion, reverse=True)
        proxies = [name for name in columns if name in self._final.proxies]
        # Proxies can stand in for each other, so that no single drop gains.
        together = [_retrained(proxies)] if 1 < len(proxies) < len(columns) else []
        while len(dropped := last.entry.candidate.dropped) < len(columns) - 1:
            entries = [_retrained([*dropped, name]) for name in columns if name not in dropped]
            step = self._train(f"Retraining without {len(dropped) + 1} of the columns", [*together, *entries])
            if not (best := _best_bargain(step, last, standard.most_loss)):
                break
            last, together = best, []
        return last

    def _suspicion(self, column: str) -> tuple[bool, float]:
        """Whether a column is a proxy, and the size of its part in the gap of the group that is furthest behind."""
        furthest = self._standard.furthest
        evidence = self._final.sensitive[furthest.sensitive].columns.get(column)
        return column in self._final.proxies, abs(evidence.gap.get(furthest.group, 0.0)) if evidence else 0.0

    def _train(self, label: str, entries: Sequence[Entry]) -> list[Measured]:
        """Asks for one challenger at a time, so that the limits are checked between them."""
        self._progress.step(label, len(entries))
        found = []
        for entry in entries:
            key = frozenset(entry.candidate.dropped), entry.candidate.variant, entry.candidate.seed
            if key not in self._measured:
                self._measured[key] = self._measure(entry)
            found.append(self._measured[key])
            self._progress.advance()
        return found

    def _measure(self, entry: Entry) -> Measured:
        if time.monotonic() > self._deadline:
            raise _CutShort(
                f"Retraining stopped when search.seconds, which is {self._standard.settings.seconds:g}, ran out.",
                "Some challengers were not trained. Raise search.seconds, or give a quicker trainer.",
            )
        if len(self._measured) >= _MOST_CANDIDATES:
            raise _CutShort(
                f"Retraining stopped at its limit of {_MOST_CANDIDATES} candidates.",
                "Some challengers were not trained.",
            )
        (found,) = self._run([entry])
        if found.facts.failure:
            raise _CutShort(
                "Retraining stopped when the trainer failed.",
                f"The trainer failed on “{entry.name}”: {found.facts.failure}",
            )
        return found


def _retrained(dropped: Sequence[str], variant: int = 0, seed: int = 0) -> Entry:
    name = f"retrained without {', '.join(dropped)}" if dropped else "retrained on all columns"
    if variant:
        name += f" (variant {variant + 1})"
    if seed:
        name += f" (seed +{seed})"
    return Entry(name, Candidate(method="retrain", dropped=tuple(dropped), variant=variant, seed=seed))
