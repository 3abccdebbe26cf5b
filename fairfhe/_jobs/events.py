"""A review of several events, or one with [overrides], which is run in parts and joined into one report."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd

from .._files import FILE_REVIEW
from .._notes import Code, Note, Refusal, RefusedByMl
from .._records.figures import worst_first
from .._records.report import Check, Cost, Finding, Report, about_event
from .._records.safeguards import joined_safeguards
from .._report.disclosure import screened_part
from .._report.remainders import telling_cells
from .._report.spreadsheet import MatchedFiles
from .._rows.selection import NothingToCompare
from .._scenario.settings import Scenario
from .._verdict.rule import verdict_of
from .._verdict.verdict import concluded, in_words, uncovered_rows, unmatched_notes
from .file_review import overridden_files
from .job import Outcome, Task


def conduct_events(task: Task, conduct_one: Callable[[Task], Outcome]) -> Outcome:
    """A part that does not finish ends the review, since a verdict would seem to cover it."""
    scenario, outcomes, notes = task.scenario, list[Outcome](), list[str]()
    table_notes, refused = list(task.table.notes), list[Finding]()
    for part in scenario.parts():
        task.table.notes = list(table_notes)
        outcome = _unless_empty(replace(task, scenario=part), conduct_one)
        if outcome is None:
            notes.append(_empty_side(part, scenario))
        elif isinstance(outcome, Note):
            notes.append(f"“{part.event}” has no figures. ML refused that side of the cut-off: {outcome}")
            text = f"{notes[-1]} Review a longer period, or ask ML to lower its min_rows."
            refused.append(Finding(kind="rows", event=part.event, sensitive=None, text=text, check="coverage"))
        elif outcome.failure:
            return outcome
        else:
            outcomes.append(outcome)
    files = _matched(outcomes)
    if scenario.overrides and not scenario.split:
        overridden = overridden_files(task.table, scenario)
        files = replace(files or MatchedFiles(pd.DataFrame(), [], {}), overridden=overridden)
        notes.append(f"The overridden files are listed in {FILE_REVIEW}. It names people, so it is kept apart.")
    reports = [each.report for each in outcomes]
    report = _joined(_screened_together(reports) if scenario.overrides else reports, scenario, notes, refused)
    safeguards = joined_safeguards([each.safeguards for each in report.parts if each.safeguards], files is not None)
    report = report.model_copy(update={"safeguards": safeguards})
    return replace(outcomes[0], report=report, files=files)


def _screened_together(reports: Sequence[Report]) -> list[Report]:
    """The reports of the decision and of its sides, with nothing that tells of a few when they are subtracted."""
    whole, *sides = reports
    if not (cells := telling_cells(whole, sides)):
        return list(reports)

    def screened(side: Report) -> Report:
        uncovered = uncovered_rows(side.left_out, side.scenario) if side.left_out else ""
        return in_words(screened_part(side, cells), datetime.fromisoformat(side.created).date(), uncovered)

    return [whole, *map(screened, sides)]


def _unless_empty(task: Task, conduct_one: Callable[[Task], Outcome]) -> Outcome | Note | None:
    """The outcome of one part.

    A side of the cut-off of [overrides] gives None if it has nothing to compare, or ML's note if it is too small.
    """
    review = task.scenario.review
    assert review is not None
    try:
        outcome = conduct_one(task)
    except NothingToCompare:
        if review.denial_as:
            return None
        raise
    except (Refusal, RefusedByMl) as error:
        if not (review.denial_as and error.note and error.note.code in (Code.CONSTANT, Code.FEW_ROWS)):
            raise
        return error.note if error.note.code is Code.FEW_ROWS else None
    # Where the score is in Comp's file, ML reads both sides of the cut-off, and so finds both decisions.
    traits = outcome.report.review and outcome.report.review.traits
    return None if review.denial_as and traits and traits.approval_rate in (0, 1) else outcome


def _empty_side(part: Scenario, whole: Scenario) -> str:
    assert whole.overrides is not None
    score = whole.overrides.score
    return (
        f"“{part.event}” has no figures. Where {score} is {part.data.range[score]}, there are no applications, "
        "or they all have one decision, or are all of one group."
    )


def _matched(outcomes: Sequence[Outcome]) -> MatchedFiles | None:
    """The parts' pairs in one workbook. Those of several events are told apart by a first column."""
    files = {each.report.scenario.event or "": each.files for each in outcomes if each.files}
    if len(files) < 2:
        return next(iter(files.values()), None)
    pairs = pd.concat([each.pairs for each in files.values()], ignore_index=True)
    pairs.insert(
        0, "event", np.repeat(list(files), [len(each.pairs) for each in files.values()]), allow_duplicates=True
    )
    counts = [{"Event": event, **row} for event, each in files.items() for row in each.counts]
    return MatchedFiles(pairs, counts, next(iter(files.values())).method)


def _joined(parts: Sequence[Report], scenario: Scenario, notes: Sequence[str], refused: Sequence[Finding]) -> Report:
    first, figures = parts[0], worst_first(figure for part in parts for figure in part.figures)
    checks = [
        check.model_copy(update={"text": about_event(part.scenario.event, check.text)})
        for part in parts
        for check in part.checks
    ] + [Check(name="coverage", held=False, text=each.text) for each in refused]
    findings = [finding for part in parts for finding in part.findings] + list(refused)
    # An entry of the register is unmatched only if no part matches it.
    said, of_register = Counter(note for part in parts for note in set(part.notes)), unmatched_notes(scenario.policy)
    own_notes = [
        note if said[note] == len(parts) else about_event(part.scenario.event, note)
        for part in parts
        for note in part.notes
        if said[note] == len(parts) or note not in of_register
    ]
    joined = {
        "verdict": verdict_of(figures, checks),
        "figures": figures,
        "checks": checks,
        "findings": sorted(findings, key=lambda each: (each.accepted is not None, each.check is not None)),
        "doubts": [doubt for part in parts for doubt in part.doubts],
        "notes": list(dict.fromkeys([*notes, *own_notes])),
        "parts": [part.model_copy(update={"notes": []}) for part in parts],
        "cost": _total([part.cost for part in parts]),
        "scenario": scenario,
    }
    return concluded(
        first.model_copy(update=joined), uncovered_rows(first.left_out, scenario) if first.left_out else ""
    )


def _total(costs: Sequence[Cost]) -> Cost:
    summed = ("seconds", "comp_cpu_seconds", "ml_cpu_seconds", "bytes_to_ml", "bytes_to_comp", "round_trips")
    totals = {
        name: round(sum(getattr(cost, name) or 0 for cost in costs), 2)
        for name in summed
        if getattr(costs[0], name) is not None
    }
    phases = {
        phase: round(sum(each.phase_seconds.get(phase, 0) for each in costs), 2)
        for cost in costs
        for phase in cost.phase_seconds
    }
    return costs[0].model_copy(update=totals | {"phase_seconds": phases})
