"""Which columns are sensitive, which is the weights, and which may be features."""

from collections.abc import Sequence

import numpy as np

from .._errors import InputError, listing
from .._tables import vocabulary
from .._tables.columns import MISSING, Levels, Numbers
from .outcome import leak_reason, parts_of_target
from .plan import CandidateColumn, Doubt, DraftPlan, DraftTarget
from .sensitive import cut_lone_shares
from .shaping import is_constant, shape_feature, shape_sensitive

_MOST_SENSITIVE = 10
_FEWEST_SPLIT_ROWS = 30  # for the term of a code


def usable_sensitive(candidates: Sequence[CandidateColumn], named: bool, *, trains: bool) -> list[CandidateColumn]:
    """A guess that cannot be tested is passed over; a column that the user named is refused."""
    usable = []
    for candidate in candidates:
        if candidate.is_date:
            candidate.left_out = None
            usable.append(candidate)
            continue
        problem = candidate.left_out if candidate.column is None or not named else None
        if not problem and is_constant(candidate):
            problem = "it is constant"
        if not problem:
            shape_sensitive(candidate, trains=trains)
        if problem and named:
            raise InputError(f"{candidate.name!r} cannot be sensitive: {problem}.")
        candidate.left_out = problem
        if not problem:
            usable.append(candidate)
    return usable


def settle_sensitive(plan: DraftPlan) -> None:
    """Decides how many sensitive columns are tested, and cautions where their groups are in doubt."""
    if not plan.options.sensitive:
        limit_sensitive(plan)
        note_doubtful_ages(plan)
    if plan.split:
        pool_rare_codes(plan)
    for candidate in plan.sensitive:
        if candidate.parts:
            plan.caution(
                Doubt.GROUPS,
                f"{listing(part.name for part in candidate.parts)} are one feature, whose reference is "
                f"{candidate.baseline!r}. A Hispanic applicant of a minority race counts under that race.",
            )
    note_unnamed_codes(plan)
    cut_lone_shares(plan)


def limit_sensitive(plan: DraftPlan) -> None:
    """Each costs a fit in every round. The first column of each basis goes before any second one."""
    firsts = {candidate.basis: candidate for candidate in reversed(plan.sensitive)}.values()
    surplus = sorted(plan.sensitive, key=lambda candidate: candidate not in firsts)[_MOST_SENSITIVE:]
    if surplus:
        plan.sensitive = [candidate for candidate in plan.sensitive if candidate not in surplus]
        plan.others += surplus
        for candidate in surplus:
            candidate.cautioned = True
        plan.caution(
            Doubt.GROUPS,
            f"The draft does not test {listing(candidate.name for candidate in surplus)}. Add any that matter.",
        )


def note_doubtful_ages(plan: DraftPlan) -> None:
    """Says which way each age went that may be a person's or a thing's."""
    for candidate in (*plan.sensitive, *plan.features):
        name = candidate.name
        if vocabulary.protected_basis(name) != "age" or not vocabulary.may_be_a_things_age(name):
            continue
        if candidate in plan.sensitive:
            plan.caution(
                Doubt.GROUPS, f"{name!r} is taken for a person's age. If it is not, take it out of `data.sensitive`."
            )
        elif not candidate.basis:
            plan.caution(
                Doubt.GROUPS,
                f"{name!r} is too low for an applicant's age, so it is not tested. If it holds codes for one, "
                "name it with --sensitive.",
            )


def pool_rare_codes(plan: DraftPlan) -> None:
    """Joins a sensitive number's codes to its missing values if one of them is rare.

    They are words from Comp's cells, so they stay out of `data.missing`, which ML is sent.
    """
    for candidate in plan.sensitive:
        if candidate.code_of_row is None:
            continue
        counts = np.bincount(candidate.code_of_row + 1, minlength=len(candidate.codes) + 1)[1:]
        if counts.min() < _FEWEST_SPLIT_ROWS:
            candidate.merge = {MISSING: candidate.codes}
            plan.caution(
                Doubt.GROUPS,
                f"{listing(candidate.codes)} in {candidate.name!r} is too rare for a term of its own, "
                "so it counts as missing.",
            )


def note_unnamed_codes(plan: DraftPlan) -> None:
    """Cautions against groups that are only numbers, since one of them may stand for no answer."""
    for candidate in plan.sensitive:
        if isinstance(candidate.column, Levels) and candidate.basis in vocabulary.CODED_BASES:
            codes = sorted(group for group in candidate.level_counts() if group.isdigit())
            if set(codes) - {"0", "1"}:
                plan.caution(
                    Doubt.GROUPS,
                    f"The draft cannot tell what {listing(codes)} in {candidate.name!r} stand for. "
                    'Name them in `data.merge`, and call any that means no answer "Not available".',
                )


def choose_weights(plan: DraftPlan) -> None:
    for candidate in plan.features:
        if isinstance(candidate.column, Numbers) and vocabulary.names_weights(candidate.name):
            values = candidate.column.values
            if plan.weights is None and np.all(values >= 0):
                plan.weights, candidate.left_out = candidate.name, "it is the weights"
                candidate.cautioned = True
                plan.caution(Doubt.SIZES, f"{candidate.name!r} is taken for sample weights.")
            elif np.nanmin(values, initial=0) >= 0:
                candidate.left_out = "it looks like sample weights"


def choose_features(plan: DraftPlan) -> None:
    revealing = []
    parts = [] if plan.outcome.positive else parts_of_target([c for c in plan.features if not c.basis], plan.outcome)
    for candidate in plan.features:
        if candidate.basis:
            candidate.left_out = f"{candidate.basis} is protected under US lending law"
        elif is_constant(candidate):
            candidate.left_out = "it is constant in the rows that are used"
        elif reason := _revealing_reason(candidate, plan.outcome, parts):
            candidate.left_out, candidate.cautioned = reason, True
            revealing.append(candidate.name)
        else:
            shape_feature(candidate, plan.rows)
    if revealing:
        plan.caution(
            Doubt.FEATURES,
            f"The draft leaves out {listing(revealing)}, which may give the outcome away. "
            "Put back any that is known before the decision.",
        )


def _revealing_reason(candidate: CandidateColumn, outcome: DraftTarget, parts: Sequence[CandidateColumn]) -> str | None:
    if reason := known_afterwards(candidate) or leak_reason(candidate, outcome):
        return reason
    if candidate in parts:
        return "alone or with other columns, it adds up to the target"
    both_prices = all(vocabulary.mentions(name, vocabulary.PRICE) for name in (candidate.name, outcome.name))
    if both_prices and isinstance(candidate.column, Numbers) and not outcome.positive:
        return "it is a price, as the target is"
    return None


def known_afterwards(candidate: CandidateColumn) -> str | None:
    if vocabulary.mentions(candidate.name, vocabulary.AFTERWARDS):
        return "it is known only after the decision"
    one_word = " " not in vocabulary.words_of(candidate.name)
    if one_word and vocabulary.target_rank(candidate.name) >= 2 and candidate.distinct == 2:
        return "it looks like another outcome"
    return None


def left_out_cautions(candidates: Sequence[CandidateColumn]) -> list[str]:
    """A caution for each reason that leaves columns out, unless they have had one."""
    names_by_reason: dict[str, list[str]] = {}
    for candidate in candidates:
        if candidate.left_out and not candidate.cautioned:
            names_by_reason.setdefault(candidate.left_out.rstrip("."), []).append(candidate.name)
    return [f"The draft leaves out {listing(names)}: {reason}." for reason, names in names_by_reason.items()]
