"""The checks on the groups, the cut-off, the values, the direction, the contributions and the clusters."""

from collections.abc import Iterator

from .._drafting.vocabulary import favourability
from .._errors import listing
from .._limits import LEAST_JUDGED_SHARE
from .._report.evidence_record import Evaluation
from .._report.record import LeftOut
from .._scenario.settings import Scenario
from .._stats.ages import is_elderly
from .._stats.labels import is_comparator, is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._tables.names import match_key
from .._types import Favourable
from .problem import Problem

_RATE_TOLERANCE = 0.02  # between an approval rate and the wanted one
_LEAST_CLUSTERS = 20  # effective ones. With fewer, clustered errors are too narrow
_WIDEST_GAP = 2  # in standard deviations, between two groups of one size
_OPPOSITE: dict[Favourable, Favourable] = {"high": "low", "low": "high"}
_CODE_ADVICE = "List the codes in data.codes, or correct the rows. If every value is right, give an empty list there."
_LABEL_ADVICE = (
    "List a control in data.categorical, or a decision's approvals in review.approved. "
    "If the numbers are quantities, give the column an empty list in data.codes."
)


def groups(final: Evaluation, left_out: LeftOut) -> Iterator[Problem]:
    for name, found in final.sensitive.items():
        known = [group for group in found.groups if not is_non_answer(group.group)]
        compared = [group for group in known if group.is_judged and not group.reference]
        trained = {loss.label for loss in left_out.by_group.get(name, []) if loss.used >= SMALL_GROUP}
        untested = sorted(trained & {group.group for group in known if not group.is_judged})
        if not compared:
            text = (
                f"No groups of {name} could be compared: that takes the reference and another, of {SMALL_GROUP} rows."
            )
            yield Problem(text, "Examine more rows, or join small groups with data.merge.", name)
        elif final.on == "test" and untested:
            yield Problem(f"There are too few test rows to compare {name} {listing(untested)}.", "Test on more.", name)
        if found.cut_at_median:
            advice = "Give the cut in parity.cuts, or list the column in data.categorical or data.shares."
            yield Problem(f"{name} was cut at its median, which may not divide the groups that matter.", advice, name)
        weighted = [each.group for each in compared if not (each.adverse_impact_ratio_linear or each.smd_linear)]
        if found.probabilistic and weighted:
            text = f"The shares of {name} {listing(weighted)} allow only a weighted figure, which understates a gap."
            yield Problem(text, "Join shares that hardly vary to another with data.merge.", name)


def cut_off(final: Evaluation, scenario: Scenario) -> Iterator[Problem]:
    assert final.traits is not None and final.traits.approval_rate is not None
    rate, wanted, limit = final.traits.approval_rate, scenario.parity.approval_rate, scenario.policy.least_air
    advice = "Set parity.cut_off or parity.approval_rate to what the lender really uses."
    below, above = final.traits.possible_rates or (0.0, 0.0)
    if wanted is not None and min(wanted - below, above - wanted) > _RATE_TOLERANCE + 1 / final.rows:
        text = f"Ties in the score allow an approval rate of {below:.0%} or {above:.0%}, not {wanted:.0%}."
        yield Problem(f"{text} The figures are at {rate:.0%}.", advice)
    if rate in (0, 1):
        yield Problem(
            f"The cut-off approves {'everyone' if rate else 'nobody'}, so no ratio can show a disparity.", advice
        )
        return
    if scenario.parity.held_equal:  # an adjusted figure is judged then, and shows a gap at any rate
        return
    for name, found in final.sensitive.items():
        sizes = [group.size for group in found.groups if group.is_judged and not group.reference]
        if sizes and (1 - rate) * final.rows <= (1 - limit) * min(sizes):
            text = (
                f"The cut-off approves {rate:.1%}, so no ratio by {name} could have been under {limit:g}, "
                "even if one group had every denial."
            )
            yield Problem(text, f"{advice} If it does approve so many, raise policy.air.", name)


def no_cut_off(final: Evaluation) -> Iterator[Problem]:
    """A difference in mean score that is within its limit can still give a low ratio at some cut-off."""
    for name, found in final.sensitive.items():
        reference = next(group.group for group in found.groups if group.reference)
        differing = [
            (group.group if group.smd.value > 0 else reference)
            for group in found.groups
            if group.is_judged and group.size >= LEAST_JUDGED_SHARE * final.rows and group.smd
            if group.smd.is_clearly_not(0)
        ]
        if any(is_comparator(ahead) and not is_elderly(name, ahead) for ahead in differing):
            text = f"The scores differ by {name}, and with no cut-off there is no ratio of approvals to judge."
            yield Problem(text, "Set parity.cut_off or parity.approval_rate or, if it is a price, add [pricing].", name)


def clusters(final: Evaluation) -> Iterator[Problem]:
    clustered = next((found for found in final.sensitive.values() if found.effective_clusters), None)
    if clustered and (effective := clustered.effective_clusters or 0) < _LEAST_CLUSTERS:
        text = (
            f"The {clustered.clusters:,} clusters count for only {effective} of equal size. With under "
            f"{_LEAST_CLUSTERS}, clustered errors are too narrow, so the adjusted figures cannot be relied on."
        )
        yield Problem(text, "Cluster by a column with more levels, or remove parity.cluster.")


def values(final: Evaluation, scenario: Scenario) -> Iterator[Problem]:
    assert final.traits is not None
    traits = final.traits
    coded = [*traits.coded_columns, *(name for name, found in final.sensitive.items() if found.holds_codes)]
    for column in coded:
        text = f"{column} seems to hold a code, such as 9999, or some values in another unit, such as 0.07 for 7."
        yield Problem(text, _CODE_ADVICE, column=column)
    for column in traits.labels_as_numbers:
        text = f"{column} is read as a quantity, though its name or its uneven counts say that its numbers are labels."
        yield Problem(text, _LABEL_ADVICE, column=column)
    yield from _undated_ages(scenario)
    yield from _limit_in_another_unit(final, scenario)
    # One far rate only widens the interval of a gap in points. It shrinks what is counted in standard deviations.
    is_in_points = _is_rate(scenario) and scenario.parity.held_equal and scenario.policy.smd is None
    if traits.outlying_rows > (1 if is_in_points else 0) and final.cut_off is None and not coded:
        text = (
            f"The score lies far from all others in {traits.outlying_rows:,} of the rows, "
            "which shrinks every difference between groups."
        )
        yield Problem(text, "If such a value is a code, list it in data.codes.")


def _is_rate(scenario: Scenario) -> bool:
    return scenario.pricing is not None and scenario.pricing.unit != "amount"


def _undated_ages(scenario: Scenario) -> Iterator[Problem]:
    data, advice = scenario.data, "Set parity.age_at to a date, or to the column of the applications' dates."
    for name in () if scenario.parity.age_at else data.dates:
        if match_key(name) in map(match_key, data.protected_columns):
            yield Problem(f"{name} holds dates, and nothing says on which day an age counts.", advice, name)


def _limit_in_another_unit(final: Evaluation, scenario: Scenario) -> Iterator[Problem]:
    """A limit in points could not be crossed by rates that are read as fractions."""
    stated = scenario.policy.adjusted_gap
    deviation = max((found.deviation or 0.0 for found in final.sensitive.values()), default=0.0)
    if stated is None or _is_rate(scenario) or not deviation:
        return
    if (limit := min(stated) if isinstance(stated, tuple | list) else stated) > _WIDEST_GAP * deviation:
        text = f"The limit of {limit:g} is over twice the score's standard deviation, so hardly a gap could cross it."
        yield Problem(text, 'State it in the score\'s unit. For a rate, set pricing.unit = "percent".')


def direction(final: Evaluation, scenario: Scenario) -> Iterator[Problem]:
    assert final.traits is not None
    if "favourable" in scenario.parity.model_fields_set or (scenario.review and scenario.review.approved):
        return
    implied, advice = (
        _direction_by_target(final, scenario),
        'Set parity.favourable to "high", or to "low" for a risk or a price.',
    )
    if final.traits.is_decision and scenario.review:
        implied = implied or favourability(scenario.review.score)
    if implied == "low":
        yield Problem(
            "A high score was taken to be good for the applicant, but the columns' names say that it is bad.", advice
        )
    elif implied is None and not final.traits.is_decision:
        yield Problem("A high score was taken to be good for the applicant, and nothing confirms that.", advice)
    elif implied is None and _differs_if_turned(final, scenario):
        yield Problem("The higher value was taken to mean approval. If it means denial, a group falls short.", advice)


def _direction_by_target(final: Evaluation, scenario: Scenario) -> Favourable | None:
    """Which scores are favourable, as far as the target's name and labels tell."""
    assert final.traits is not None
    label = (scenario.data.positives or ["1"])[0].casefold()
    of_label, of_name = favourability(label), favourability(scenario.data.target)
    if of_label is None and of_name and label in ("1", "yes", "y", "true", "0", "no", "n", "false"):
        of_label = of_name if label in ("1", "yes", "y", "true") else _OPPOSITE[of_name]
    if of_label is None or final.traits.falls_with_target is None:
        return None
    return _OPPOSITE[of_label] if final.traits.falls_with_target else of_label


def _differs_if_turned(final: Evaluation, scenario: Scenario) -> bool:
    """Whether some group's rate of the other decision is clearly short of another's."""
    for found in final.sensitive.values():
        rates = [group.approval_rate for group in found.groups if group.is_judged and group.approval_rate]
        if len(rates) > 1:
            least, most = max(rates, key=lambda rate: rate.low), min(rates, key=lambda rate: rate.high)
            if least.low > most.high and 1 - least.value < scenario.policy.least_air * (1 - most.value):
                return True
    return False


def contributions(final: Evaluation) -> Iterator[Problem]:
    assert final.traits is not None
    if not final.traits.contributions_fit:
        text = "The contributions do not add up to the score, nor to a rising function of it, so they give no drivers."
        yield Problem(text, "Check that they belong to the same rows, model and class, and that none is left out.")
