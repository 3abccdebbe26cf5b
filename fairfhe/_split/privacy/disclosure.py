"""What Comp may read of ML's file, and may hear of it."""

from collections.abc import Iterable, Sequence

from ..._design.reviewed import contribution_names
from ..._design.sample import feature_names
from ..._errors import InputError, PeerError
from ..._ml.limits import Limits
from ..._notes import Code, Note, Refusal
from ..._scenario.settings import Scenario
from ..._tables.names import setting_for
from ..._tables.table import Table
from ..._types import JobKind


def named_columns(scenario: Scenario) -> list[str]:
    """The columns of ML's file that the settings name, in Comp's own words."""
    assert scenario.split is not None
    data, split = scenario.data, scenario.split
    names = [split.key, data.target, scenario.review.score if scenario.review else "", *(data.features or [])]
    names += [
        *split.scores,
        *scenario.challengers,
        *scenario.parity.held_equal,
        *scenario.parity.explain,
        data.weights or "",
    ]
    names += [scenario.parity.cluster or "", *(scenario.pricing.columns if scenario.pricing else [])]
    names += scenario.segment_columns
    names += [*data.only, *data.categorical, *data.dates, *data.codes, *data.bins, *data.baseline, *data.merge]
    return [name for name in dict.fromkeys([*names, *scenario.audit.recode]) if name]


def columns_read(table: Table, scenario: Scenario, job: JobKind) -> list[str]:
    """The named columns, and those that the job reads by prefix or by default."""
    names = named_columns(scenario)
    if job == "review":
        names += contribution_names(table, scenario)
    if job != "score test":
        names += feature_names(table, scenario)
    return list(dict.fromkeys(names))


def within_policy(table: Table, named: Sequence[str], limits: Limits | None) -> Table:
    """From here on, a column that the policy leaves out does not exist. Comp cannot tell it from one that never did."""
    allowed = table.keeping(limits.columns) if limits and limits.columns else table
    for name in named:
        try:
            allowed.require(name)
        except InputError as error:
            detail = "The policy leaves it out." if name in table else str(error)
            raise Refusal(Code.NO_COLUMN, column=name, detail=detail) from error
    return allowed


def reason_for_comp(error: Exception, named: Sequence[str]) -> Note | str:
    """What Comp hears of an error. Only a fault in the protocol is put in words, since it concerns no file."""
    if isinstance(error, Refusal):
        return error.note
    if isinstance(error, PeerError):
        return str(error)
    if not isinstance(error, InputError):
        return Note(code=Code.FAILED)
    column = setting_for(error.column, {name: name for name in named})
    return Note(code=Code.UNSUITED_COLUMN, column=column) if column else Note(code=Code.UNSUITED)


def notes_for_comp(notes: Iterable[Note | str]) -> tuple[list[Note], list[str]]:
    """The notes that Comp gets, and the plain text that stays at ML."""
    notes = list(dict.fromkeys(notes))
    shared, kept = [each for each in notes if isinstance(each, Note)], [each for each in notes if isinstance(each, str)]
    return [*shared, *([Note(code=Code.KEPT_AT_ML, count=len(kept))] if kept else [])], kept
