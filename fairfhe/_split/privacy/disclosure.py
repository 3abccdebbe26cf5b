"""What ML may say to Comp of its own file. A message about a cell tends to quote it, so few pass."""

from collections.abc import Iterable, Sequence

from ..._design.reviewed import contribution_names
from ..._design.sample import feature_names
from ..._errors import InputError, PeerError, Refusal, listing
from ..._ml.ledger import LedgerError
from ..._ml.limits import Limits
from ..._scenario.settings import Scenario
from ..._tables.names import match_key
from ..._tables.table import Table
from ..._types import JobKind


def named_columns(scenario: Scenario) -> list[str]:
    """The columns of ML's file that the settings name, in Comp's own words."""
    assert scenario.split is not None
    data, split = scenario.data, scenario.split
    names = [split.key, data.target, scenario.review.score if scenario.review else "", *(data.features or [])]
    names += [*split.scores, *scenario.challengers, *scenario.parity.held_equal, data.weights or ""]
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
            raise Refusal(f"its file has no column {name!r}, or its policy does not allow it.", detail) from error
    return allowed


def reason_for_comp(error: Exception, named: Sequence[str]) -> str:
    if isinstance(error, Refusal):
        return error.shared
    if isinstance(error, LedgerError):
        return (
            "its ledger is damaged or cannot be written, and it answers nothing unrecorded. Its own console says why."
        )
    if isinstance(error, PeerError):  # about the protocol
        return str(error)
    if not isinstance(error, InputError):
        return "it failed. Its own console says why."
    concerned = [name for name in named if match_key(repr(name)) in match_key(str(error))]
    about = f", in what concerns {listing(concerned)}" if concerned else ""
    return f"its file does not suit these settings{about}. Its own console says why."


def notes_for_comp(notes: Iterable[str], table: Table) -> tuple[list[str], list[str]]:
    """The notes that Comp gets, and those that stay at ML."""
    openings = tuple(f"{name!r} is left out:" for name in table.names)
    notes = list(dict.fromkeys(notes))
    shared = [note for note in notes if note.startswith((*openings, "parity.cut_off", "ML's policy"))]
    kept = [note for note in notes if note not in shared]
    if kept:
        shared.append(
            f"Notes on how ML's file was read, {len(kept)} in all, stay on its console: they may quote cells."
        )
    return shared, kept
