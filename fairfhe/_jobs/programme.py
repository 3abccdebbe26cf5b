"""A programme's reviews, run in turn on files that are read once. One that fails loses no other."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .._errors import InputError, described
from .._limits import MAX_SEGMENTS
from .._progress import Progress
from .._protocol.link import FewRows, Wire
from .._protocol.messages import LevelCounts
from .._records.programme import Omission, ReviewLine, Summary
from .._records.report import Report, RowCounts
from .._report.programme import line_of, summary_of
from .._report.programme_results import ProgrammeFolder, fingerprint, folder_name
from .._rows.levels import count_levels, least_rows, passing_rows
from .._scenario.programme import Entry, Programme, title_of
from .._scenario.settings import Scenario
from .._tables.columns import Levels, match_key, setting_for
from .._tables.sharing import for_one_review
from .._tables.table import Table
from .._trainer import Trainer
from .comp import Series, save_outcome
from .job import Task, read_task

_MOST_UNREVIEWED = 0.1  # the share of a file's rows that may lie outside the reviewed levels, in a pass


@dataclass(frozen=True)
class ProgrammeOutcome:
    summary: Summary
    reports: dict[str, Report]  # by the folder that the summary names
    errors: list[Exception]  # of the reviews that have no report
    is_stopped: bool  # whether an enforced policy allows no pass


@dataclass(frozen=True)
class Preview:
    """What a dry run finds of one review."""

    title: str
    rows: RowCounts | None = None
    error: Exception | None = None


@dataclass(frozen=True)
class _Review:
    """One review that is due, or an entry whose reviews could not even be listed."""

    entry: Entry
    level: str | None
    task: Task | Exception
    folder: str

    @property
    def title(self) -> str:
        return title_of(self.entry.name, self.level)


@dataclass
class _Plan:
    """The reviews that a programme's entries stand for. `tables` has those of Comp's that are read already, by path."""

    series: Series
    origin: Path
    trainer: Trainer | None
    tables: Mapping[str, Table]
    omissions: list[Omission] = field(default_factory=list)
    _read: dict[tuple[Path, str | None, int | None], Table] = field(default_factory=dict)
    _at_ml: dict[tuple[str, int], LevelCounts] = field(default_factory=dict)

    def reviews(self, programme: Programme) -> list[_Review]:
        listed: list[tuple[Entry, str | None, Exception | None]] = []
        for entry in programme.entries:
            try:
                task = self._task(entry.scenario)
                listed += [(entry, level, None) for level in self._levels(entry, task)]
            except Exception as error:
                listed.append((entry, None, error))
        return [
            _Review(
                entry,
                level,
                failure or self._task(entry.scenario_at(level, len(listed))),
                folder_name(number, len(listed), title_of(entry.name, level)),
            )
            for number, (entry, level, failure) in enumerate(listed, 1)
        ]

    def _task(self, scenario: Scenario) -> Task:
        data = scenario.data
        source = (self.origin / Path(data.path).expanduser()).absolute(), data.sheet, data.header_row
        if source not in self._read:
            self._read[source] = self.tables.get(data.path) or read_task(scenario, self.origin).table
        return Task("review", scenario, self._read[source], trainer=None if scenario.split else self.trainer)

    def _levels(self, entry: Entry, task: Task) -> list[str | None]:
        """The levels that the settings list, or else those that are large enough in the holder's whole file."""
        column, scenario, least = entry.each, entry.scenario, least_rows(entry.scenario)
        if column is None:
            return [None]
        if listed := setting_for(column, scenario.data.only):
            return list({match_key(level): level for level in listed}.values())
        counts = self._counts(task, column)
        if len(counts.rows) > MAX_SEGMENTS:
            raise InputError(
                f"each: {column!r} has more than {MAX_SEGMENTS} levels. List those to review in data.only."
            )
        rows = _as_levels(counts.rows, column, scenario)
        large = [level for level in rows if rows[level] >= least]
        if not large:
            raise InputError(f"each: no level of {column!r} has {max(least, counts.floor):,} rows.")
        self.omissions += [_too_small(entry, level) for level in rows if level not in large]
        stops_a_pass = counts.total - sum(rows[level] for level in large) > _MOST_UNREVIEWED * counts.total
        if stops_a_pass or sum(rows.values()) < counts.total:
            reason = f"Some rows have no {column}, or one that under {max(least, counts.floor):,} rows have."
            if stops_a_pass:
                reason += (
                    f" They are over {_MOST_UNREVIEWED:.0%} of the file, so list the levels to review in data.only."
                )
            self.omissions.append(Omission(name=entry.name, level=None, reason=reason, stops_a_pass=stops_a_pass))
        return list(large)

    def _counts(self, task: Task, column: str) -> LevelCounts:
        floor = task.scenario.report.min_cell
        if column in task.table or not task.scenario.split:
            return count_levels(for_one_review(task.table), column, floor)
        if (asked := (match_key(column), floor)) not in self._at_ml:
            self._at_ml[asked] = self.series.levels_at_ml(task, column)
        return self._at_ml[asked]


def _as_levels(labels: Mapping[str, int], column: str, scenario: Scenario) -> dict[str, int]:
    """The rows of each level, once data.missing and data.merge have been applied to the labels."""
    absent = set(map(match_key, scenario.data.missing))
    kept = {label: rows for label, rows in labels.items() if match_key(label) not in absent}
    levels = Levels(column, np.arange(len(kept)), tuple(kept)).merged(setting_for(column, scenario.data.merge) or {})
    return dict(zip(levels.levels, map(int, np.bincount(levels.codes, list(kept.values()))), strict=True))


def _too_small(entry: Entry, level: str | None) -> Omission:
    return Omission(name=entry.name, level=level, reason=f"A review needs {least_rows(entry.scenario):,} rows.")


def _runnable(review: _Review) -> Task:
    """The review's task, unless the filters leave too few rows of a level in Comp's file. ML sees to its own."""
    if isinstance(task := review.task, Exception):
        raise task
    data, each = task.scenario.data, review.entry.each
    if each and each in task.table:
        own = [name for name in data.filtered_columns if name in task.table or not task.scenario.split]
        if passing_rows(for_one_review(task.table), data, own) < least_rows(task.scenario):
            raise FewRows
    return task


def conduct_programme(
    programme: Programme,
    origin: Path,
    connect: Callable[[], Wire],
    progress: Progress,
    *,
    folder: Path | None = None,
    resume: bool = False,
    trainer: Trainer | None = None,
    tables: Mapping[str, Table] | None = None,
) -> ProgrammeOutcome:
    """Runs every review. The programme's paths start at `origin`, and `tables` stand in for the files at theirs.

    With `folder`, each result is saved as it comes, and then the summary. If none comes, the first error is raised.
    """
    saved = ProgrammeFolder(folder, resume=resume) if folder else None
    lines, errors = list[ReviewLine](), list[Exception]()
    with Series(connect, Progress()) as series:
        plan = _Plan(series, origin, trainer, tables or {})
        reviews = plan.reviews(programme)
        tasks = {each.folder: each.task for each in reviews if isinstance(each.task, Task)}
        fingerprints = {name: fingerprint(task.scenario, task.table.digest) for name, task in tasks.items()}
        try:
            reports = saved.finished(fingerprints) if saved else {}
        except InputError as change:  # which may only seem so, because an entry's levels could not be had
            raise next((each.task for each in reviews if isinstance(each.task, Exception)), change) from None
        for number, review in enumerate(reviews, 1):
            name, level = review.entry.name, review.level
            if review.folder not in reports:
                progress.step(f"Review {number} of {len(reviews)}: {review.title}")
                try:
                    outcome = series.conduct(_runnable(review))
                except Exception as error:
                    if isinstance(error, FewRows) and level is not None:
                        plan.omissions.append(_too_small(review.entry, level))
                    else:
                        errors.append(error)
                        lines.append(
                            ReviewLine(name=name, level=level, verdict=None, folder=None, reason=described(error))
                        )
                    continue
                if saved:
                    if len({each.data.get("ml_sha256") for each in (*reports.values(), outcome.report)} - {None}) > 1:
                        raise saved.changed("the data at ML")
                    save_outcome(saved.place_for(review.folder), outcome, origin)
                    saved.record(review.folder, fingerprints[review.folder])
                reports[review.folder] = outcome.report
            lines.append(line_of(name, level, review.folder, reports[review.folder]))
    if not reports:
        raise errors[0] if errors else InputError("No level has enough rows for a review.")
    omissions = _with_unreviewed_entries(plan.omissions, {line.name for line in lines})
    summary = summary_of(lines, omissions, reports, programme.cover)
    if saved:
        saved.close(summary, reports, programme.settings, origin)
    enforced = {entry.name for entry in programme.entries if entry.scenario.policy.enforce}
    is_stopped = any(line.unaccepted for line in lines if line.name in enforced)
    is_stopped |= any(each.stops_a_pass for each in omissions if each.name in enforced)
    return ProgrammeOutcome(summary, reports, errors, is_stopped)


def _with_unreviewed_entries(omissions: list[Omission], reviewed: set[str]) -> list[Omission]:
    """An entry of which no level was reviewed stops a pass."""
    return [each if each.name in reviewed else each.model_copy(update={"stops_a_pass": True}) for each in omissions]


def preview_programme(
    programme: Programme, origin: Path, connect: Callable[[], Wire], trainer: Trainer | None = None
) -> Iterator[Preview | Omission]:
    """Counts each review's rows, and examines nothing."""
    with Series(connect, Progress()) as series:
        plan = _Plan(series, origin, trainer, {})
        for review in plan.reviews(programme):
            try:
                yield Preview(review.title, series.count_rows(_runnable(review)))
            except Exception as error:
                is_small = isinstance(error, FewRows) and review.level is not None
                yield _too_small(review.entry, review.level) if is_small else Preview(review.title, error=error)
        yield from plan.omissions
