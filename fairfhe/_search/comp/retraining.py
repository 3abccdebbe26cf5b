"""The challengers that the method `retrain` asks the holder to train."""

import time
from collections.abc import Sequence

from ..._protocol.questions import Candidate
from ..._report.evidence_record import Evaluation
from ..._session.progress import Progress
from .exploring import MOST_DROPS, Explored, Try, best_bargain
from .judging import Standard
from .paired import Measured
from .trials import Entry

_FURTHER_SEEDS = 2


class _CutShort(Exception):
    """The search cannot go on. `stop` says why, and `note` gives the cause or the remedy."""

    def __init__(self, stop: str, note: str) -> None:
        self.stop, self.note = stop, note


def retrained(run: Try, standard: Standard, final: Evaluation, progress: Progress) -> Explored:
    """Drops columns greedily, and then varies the settings and the seed."""
    search = _Retraining(run, standard, final, progress)
    try:
        search.explore()
    except _CutShort as cut:
        return Explored(search.tried, cut.stop, complete=False, notes=(cut.note, *search.notes))
    if all(each.is_its_baseline for each in search.tried):
        stop = "Retraining tried nothing new: no drop, variant or seed changed the learner's scores."
        return Explored(search.tried, stop, complete=False, notes=tuple(search.notes))
    stop = "Retraining stopped when no further drop gained within search.max_auc_loss, after its variants and seeds."
    return Explored(search.tried, stop, notes=tuple(search.notes))


class _Retraining:
    def __init__(self, run: Try, standard: Standard, final: Evaluation, progress: Progress) -> None:
        self._run, self._standard, self._final, self._progress = run, standard, final, progress
        self._deadline = time.monotonic() + standard.settings.seconds
        self._measured: dict[tuple[frozenset[str], int, int], Measured] = {}
        self.notes: list[str] = []

    @property
    def tried(self) -> list[Measured]:
        """The challengers, but for any that scores as an earlier one, as when the learner ignores its seed."""
        distinct: dict[tuple[float, ...], Measured] = {}
        for each in self._measured.values():
            facts = each.facts
            distinct.setdefault((facts.auc, facts.auc_error, facts.accuracy, facts.approval_rate), each)
        return list(distinct.values())

    def explore(self) -> None:
        (whole,) = self._train("Retraining on all columns", [_entry(())])
        self._compare_with_current(whole)
        dropped = self._drop_columns(whole).entry.candidate.dropped
        variants = [_entry(each, variant) for each in (dropped, ()) for variant in range(1, whole.facts.variants)]
        seeds = [_entry(dropped, seed=seed) for seed in range(1, _FURTHER_SEEDS + 1)]
        self._train("Retraining with other settings and seeds", [*variants, *seeds])
        if repeats := len(self._measured) - len(self.tried):
            self.notes.append(f"Challengers that scored as an earlier one did, and so are not counted: {repeats}.")

    def _compare_with_current(self, whole: Measured) -> None:
        current = self._standard.current
        if abs(current.facts.auc - whole.facts.auc) > self._standard.most_loss:
            self.notes.append(
                f"Retrained on all columns, the learner has an AUC of {whole.facts.auc:.3f}, and the current score has "
                f"{current.facts.auc:.3f}. A retrained challenger's loss and gain are measured from the former. The "
                "current model may have been trained on these rows or on more, or by another learner."
            )

    def _drop_columns(self, whole: Measured) -> Measured:
        """Each step drops what gains most for the AUC that it costs. Returns the last step's choice."""
        standard, last = self._standard, whole
        columns = sorted(whole.facts.columns, key=self._suspicion, reverse=True)
        proxies = [name for name in columns if name in self._final.proxies]
        # Proxies can stand in for each other, so that no single drop gains.
        together = [_entry(proxies)] if 1 < len(proxies) < len(columns) else []
        while len(dropped := last.entry.candidate.dropped) < len(columns) - 1:
            entries = [_entry([*dropped, name]) for name in columns if name not in dropped]
            step = self._train(f"Retraining without {len(dropped) + 1} of the columns", [*together, *entries])
            onward = [each for each in step if each.merit > last.merit and standard.loss(each) <= standard.most_loss]
            if not onward:
                break
            last, together = best_bargain(onward, last, standard.most_loss), []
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
        if len(self._measured) >= MOST_DROPS:
            raise _CutShort(
                f"Retraining stopped at its limit of {MOST_DROPS} candidates.", "Some challengers were not trained."
            )
        (found,) = self._run([entry])
        if found.facts.failure:
            raise _CutShort(
                "Retraining stopped when the trainer failed.",
                f"The trainer failed on “{entry.name}”: {found.facts.failure}",
            )
        return found


def _entry(dropped: Sequence[str], variant: int = 0, seed: int = 0) -> Entry:
    name = f"retrained without {', '.join(dropped)}" if dropped else "retrained on all columns"
    if variant:
        name += f" (variant {variant + 1})"
    if seed:
        name += f" (seed +{seed})"
    return Entry(name, Candidate(method="retrain", dropped=tuple(dropped), variant=variant, seed=seed))
