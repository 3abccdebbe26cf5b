"""The draft for split data: Comp's groups from its own table, joined to ML's part from the catalogue.

ML is sent the settings for its columns, so they follow from its file alone. No row of ML's is at hand here.
"""

import shlex
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from .._errors import InputError, listing, suggestion
from .._tables import vocabulary
from .._tables.columns import match_key
from .._tables.table import Table
from . import hmda
from .catalogue import Catalogue, MlPart, Outcome, Request
from .describing import is_key
from .draft import named_groups, read_columns
from .features import left_out_cautions, protected_reason
from .plan import CandidateColumn, Doubt, DraftOptions, DraftPlan, DraftReview, DraftTarget
from .programme import Settings
from .reading import with_parts, without
from .review import note_lack_of_ethnicity
from .sensitive import choose_sensitive, settle_sensitive


@dataclass(frozen=True)
class MlFile:
    """What Comp knows of ML's table."""

    catalogue: Catalogue
    path: str | None = None  # if the table is on this machine
    key: str | None = None  # guessed, unless the user names it


def request_of(options: DraftOptions, *, programme: bool = False) -> Request:
    """The options that concern ML's columns."""
    return Request.model_validate(options).model_copy(update={"programme": programme})


def plan_split(
    table: Table, path: str, options: DraftOptions, ml: MlFile, *, programme: bool = False
) -> tuple[DraftPlan, list[Settings]]:
    """The guesses for split data of which `table` is Comp's file, and each review's own settings in a programme."""
    catalogue = ml.catalogue
    part = _part_for(catalogue, request_of(options, programme=programme))
    key = _key(table, catalogue, ml.key)
    is_hmda = hmda.is_export([*table.names, *catalogue.names])
    races = hmda.race_codes_beside(table, catalogue.names, catalogue.hmda_races) if is_hmda else None
    at_comp = without(read_columns(table, races), key)
    named = named_groups(table, at_comp, options)
    sensitive = choose_sensitive(table, at_comp, named, is_hmda=is_hmda, trains=not part.review)

    taken = {match_key(name) for name in (key, *(column.name for column in with_parts(sensitive)))}
    others = [CandidateColumn(**role.model_dump()) for role in part.others if match_key(role.name) not in taken]
    plan = DraftPlan(path, options, _target(part.outcome), sensitive, others, None, True, key, ml.path)
    plan.weights, plan.ridge, plan.approval_rate = part.weights, part.ridge, part.approval_rate
    for doubt, texts in part.doubts.items():
        plan.caution(doubt, *texts)
    # ML's file holds what a reviewed model read, so a protected column there stays, unless Comp tests that basis.
    tested = [column for column in plan.features if column.basis and column.basis in {c.basis for c in sensitive}]
    for column in tested:
        column.left_out = protected_reason(column)
    plan.caution(Doubt.GROUPS, *left_out_cautions([*(column for column in at_comp if column.basis), *tested]))
    if review := part.review:
        settings = {name: deepcopy(value) for name, value in review}
        settings["target"] = review.target and _target(review.target)
        settings["given"] = [column for column in plan.features if column.name in review.given]
        settings["explain"] = [name for name in review.explain if match_key(name) not in taken]
        plan.review = DraftReview(**settings)
        note_lack_of_ethnicity(plan, plan.review)
        plan.caution(
            Doubt.CONTROLS,
            "The draft has not seen the two files joined. Take out of `parity.given` any control that all but gives "
            "a group, and set `parity.cluster` if the rows of a branch or an area share one. ML sees both settings.",
        )
    settle_sensitive(plan)
    return plan, [_keeping(each, [column.name for column in plan.features]) for each in part.reviews]


def _target(outcome: Outcome) -> DraftTarget:
    return DraftTarget(values=np.zeros(0), **outcome.model_dump())


def _keeping(review: Settings, features: Sequence[str]) -> Settings:
    """A programme's review, with only those of its own features and controls that the draft still has."""
    review = deepcopy(review)
    for table, key in (("data", "features"), ("parity", "given")):
        if key in review.get(table, {}):
            review[table][key] = [name for name in review[table][key] if name in features]
    return review


def _part_for(catalogue: Catalogue, wanted: Request) -> MlPart:
    for name in filter(None, (wanted.score, wanted.target)):
        if match_key(name) not in map(match_key, catalogue.names):
            hint = suggestion(name, catalogue.names) or f" Its columns are {listing(catalogue.names)}."
            raise InputError(f"On split data the outcome is ML's column, and its catalogue has no {name!r}.{hint}")
    fitting = {
        request.favourable: part
        for part in catalogue.drafts
        for request in part.requests
        if _asks_the_same(request, wanted, part.outcome.name)
    }
    if wanted.favourable in fitting:
        return fitting[wanted.favourable]
    if fitting and not wanted.favourable:
        outcome = next(iter(fitting.values())).outcome
        meaning = listing(outcome.positive) if outcome.positive and not wanted.score else "a high value"
        raise InputError(
            f"Cannot tell whether {meaning} in {outcome.name!r} is good for the applicant. "
            "Give --favourable high if it is good, or --favourable low if it is bad."
        )
    if None in fitting:
        raise InputError(f"--favourable {wanted.favourable} contradicts the labels of ML's column. Leave it out.")
    options = [("--score", wanted.score), ("--target", wanted.target), ("--favourable", wanted.favourable)]
    options += [("--positive", label) for label in wanted.positive]
    words = [word for option, value in options if value for word in (option, value)]
    command = shlex.join(["fairfhe", "describe", "FILE", *words, *["--programme"] * wanted.programme])
    if not words and not wanted.programme:
        raise InputError("Cannot tell which of ML's columns is the outcome. Name it with --score or --target.")
    raise InputError(f"ML's catalogue has no draft for these options. Ask ML for one from `{command}`.")


def _asks_the_same(request: Request, wanted: Request, outcome: str) -> bool:
    """Whether the requests agree, but for the direction. To name the column that was guessed changes nothing."""

    def meaning(each: Request) -> tuple[object, ...]:
        is_review = bool(each.score or each.programme)
        named = (each.score or outcome, each.target or "") if is_review else ("", each.target or outcome)
        return *map(match_key, named), set(map(match_key, each.positive)), each.programme

    is_a_guess = not (wanted.score or wanted.target or wanted.programme)
    return meaning(request) == meaning(wanted) and not (is_a_guess and request.target)


def _key(table: Table, catalogue: Catalogue, named: str | None) -> str:
    at_ml = {match_key(column.name): column for column in catalogue.columns}
    if named:
        table.ids(named, [])  # refuses a column that is absent, or that has duplicates
        if match_key(named) not in at_ml or not at_ml[match_key(named)].unique:
            raise InputError(
                f"ML's file has no column {named!r} without duplicates. Ask ML which column holds its ids."
            )
        return named
    shared = [name for name in table.names if match_key(name) in at_ml]
    keys = [name for name in shared if at_ml[match_key(name)].unique and is_key(table, name)]
    like_ids = [name for name in shared if vocabulary.mentions(name, vocabulary.ID)]
    for choices in ([name for name in keys if name in like_ids], keys, like_ids):
        if len(choices) == 1:
            return _key(table, catalogue, choices[0])
    common = f"Both have {listing(shared)}." if shared else "They share no column name."
    raise InputError(f"Cannot tell which column joins {table.origin} and ML's file. Name it with --key. {common}")
