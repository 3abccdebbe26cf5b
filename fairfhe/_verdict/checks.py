"""The checks that must hold before a score can meet the policy, and the groups that an audit's removals harmed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import listing
from .._limits import LEAST_JUDGED_SHARE
from .._records.evidence import Disparity, Evaluation, Group
from .._records.figures import Figure, FindingKind
from .._records.report import Check, Finding, LeftOut, MatchRates, uneven_losses
from .._scenario.policy import end_of, start_of
from .._scenario.settings import Scenario
from .._stats.labels import is_comparator, is_elderly, is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._tables.columns import match_key
from .._tables.vocabulary import favourability
from .._types import Favourable
from .rule import ODDS_RATIO

_RATE_TOLERANCE = 0.02  # between an approval rate and the wanted one
_LEAST_CLUSTERS = 20  # effective ones. With fewer, clustered errors are too narrow
_WIDEST_GAP = 2  # in standard deviations, between two groups of one size
_OPPOSITE: dict[Favourable, Favourable] = {"high": "low", "low": "high"}
_CODE_ADVICE = "List the codes in data.codes, or correct the rows. If every value is right, give an empty list there."
_LABEL_ADVICE = (
    "List a control in data.categorical, or a decision's approvals in review.approved. "
    "If the numbers are quantities, give the column an empty list in data.codes."
)

_CLEAR = 3.0  # standard errors
_MOST_UNJUDGED = 0.5  # of the rows
_MOST_NAMED = 5  # labels in one sentence
_LEAST_MATCHED = 0.8  # of the rows. The Census lists the surnames of nine people in ten
_COVERAGE_ADVICE = "Fill in what is missing or, if such rows are outside the review, leave them out with data.only."

_WORSE = 0.02  # in a ratio, or in standard deviations: a smaller fall is not remarked on


@dataclass(frozen=True)
class Problem:
    """One reason why a check does not hold."""

    text: str
    advice: str  # what the user can do about it
    sensitive: str | None = None
    column: str | None = None


def checked(
    final: Evaluation | None, left_out: LeftOut, figures: Sequence[Figure], scenario: Scenario, uncovered: str
) -> Iterator[tuple[Check, list[Finding]]]:
    """Each check that applies, with a finding for each of its problems. `uncovered` says what data.only left out."""
    held = "No large or uneven part of the rows was lost." + uncovered
    yield _check("coverage", "rows", _coverage(final, left_out, figures, scenario), held)
    if final is None:
        return
    held = "Each sensitive feature has known groups that could be compared."
    yield _check("groups", "rows", _groups(final, left_out), held)
    held = "The cut-off divides the applicants, so a disparity could have shown."
    if scenario.event:
        yield _check("event", "check", _event(final, scenario), f"Some had “{scenario.event}”, and some did not.")
    elif final.cut_off is not None:
        yield _check("cut_off", "check", _cut_off(final, scenario), held)
    elif not scenario.pricing and (unjudged := list(_no_cut_off(final))):
        yield _check("cut_off", "check", unjudged, held)
    yield _check("values", "rows", _values(final, scenario), "No value that was read as a quantity seems to be a code.")
    if not (scenario.pricing or scenario.event):
        held = "It is known which scores are good for the applicant."
        yield _check("direction", "check", _direction(final, scenario), held)
    if scenario.review and scenario.review.contributions:
        held = "The contributions add up to the score, or to a rising function of it."
        yield _check("contributions", "check", _contributions(final), held)
    if scenario.parity.cluster:
        held = "There are enough clusters for the errors of the adjusted figures."
        yield _check("adjusted", "adjusted", _clusters(final), held)


def _check(name: str, kind: FindingKind, found: Iterable[Problem], held: str) -> tuple[Check, list[Finding]]:
    """`held` is what the check says when it finds no problem."""
    problems = list(found)
    findings = [
        Finding(kind=kind, sensitive=p.sensitive, column=p.column, group=None, text=f"{p.text} {p.advice}", check=name)
        for p in problems
    ]
    return Check(name=name, held=not problems, text=" ".join(each.text for each in problems) or held), findings


def _groups(final: Evaluation, left_out: LeftOut) -> Iterator[Problem]:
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


def _event(final: Evaluation, scenario: Scenario) -> Iterator[Problem]:
    assert final.traits is not None
    if (absent := final.traits.approval_rate) in (0, 1):
        text = f"{'None' if absent else 'All'} of the rows that have a group had “{scenario.event}”."
        yield Problem(text, "Check the event's labels and the filters.")


def _cut_off(final: Evaluation, scenario: Scenario) -> Iterator[Problem]:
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


def _no_cut_off(final: Evaluation) -> Iterator[Problem]:
    """A difference in mean score that is within its limit can still give a low ratio at some cut-off."""
    for name, found in final.sensitive.items():
        differing = [
            (group.group if group.smd.value > 0 else found.reference or "")
            for group in found.groups
            if group.is_judged and group.size >= LEAST_JUDGED_SHARE * final.rows and group.smd
            if group.smd.is_clearly_not(0)
        ]
        if any(is_comparator(ahead) and not is_elderly(name, ahead) for ahead in differing):
            text = f"The scores differ by {name}, and with no cut-off there is no ratio of approvals to judge."
            yield Problem(text, "Set parity.cut_off or parity.approval_rate or, if it is a price, add [pricing].", name)


def _clusters(final: Evaluation) -> Iterator[Problem]:
    clustered = next((found for found in final.sensitive.values() if found.effective_clusters), None)
    if clustered and (effective := clustered.effective_clusters or 0) < _LEAST_CLUSTERS:
        text = (
            f"The {clustered.clusters:,} clusters count for only {effective} of equal size. With under "
            f"{_LEAST_CLUSTERS}, clustered errors are too narrow, so the adjusted figures cannot be relied on."
        )
        yield Problem(text, "Cluster by a column with more levels, or remove parity.cluster.")


def _values(final: Evaluation, scenario: Scenario) -> Iterator[Problem]:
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
    if (limit := start_of(stated)) > _WIDEST_GAP * deviation:
        text = f"The limit of {limit:g} is over twice the score's standard deviation, so hardly a gap could cross it."
        yield Problem(text, 'State it in the score\'s unit. For a rate, set pricing.unit = "percent".')


def _direction(final: Evaluation, scenario: Scenario) -> Iterator[Problem]:
    assert final.traits is not None
    if "favourable" in scenario.parity.model_fields_set or (scenario.review and scenario.review.approved):
        return
    implied = _direction_by_target(final, scenario)
    advice = 'Set parity.favourable to "high", or to "low" for a risk or a price.'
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


def _contributions(final: Evaluation) -> Iterator[Problem]:
    assert final.traits is not None
    if not final.traits.contributions_fit:
        text = "The contributions do not add up to the score, nor to a rising function of it, so they give no drivers."
        yield Problem(text, "Check that they belong to the same rows, model and class, and that none is left out.")


def _coverage(
    final: Evaluation | None, left_out: LeftOut, figures: Sequence[Figure], scenario: Scenario
) -> Iterator[Problem]:
    """Whether the examined rows stand for all decisions."""
    features = {str(uneven): uneven.by for uneven in uneven_losses(left_out) if uneven.by in left_out.by_group}
    for warning in left_out.warnings:
        yield Problem(warning, _COVERAGE_ADVICE, features.get(warning))
    if repeats := left_out.repeats:
        ids = "1 id" if repeats.ids == 1 else f"{repeats.ids:,} ids"
        text = f"{repeats.rows:,} rows share {ids} in {repeats.column}, so some applications count more than once."
        yield Problem(text, "Keep one row for each application, in the file or with data.only.")
    for name, rates in left_out.bisg.items():
        yield from _unmatched(name, rates)
    for name, found in final.sensitive.items() if final else ():
        if not left_out.warnings and (group := _could_hide(found, *_excess_lost(left_out, scenario), scenario)):
            text = f"The lost rows differ in their decisions, by enough to hide a disparity for {name} “{group}”."
            yield Problem(text, _COVERAGE_ADVICE, name)
        if (rest := found.unknown or found.unjudged) and final:
            yield from _unjudged(name, found, rest, final.rows, figures, scenario)


def _unmatched(name: str, rates: MatchRates) -> Iterator[Problem]:
    """Rows with an unknown name or place get much the same shares whatever their race, so their gaps do not show."""
    for what, rate in (("surname", rates.surname), ("place", rates.place)):
        if rate < _LEAST_MATCHED:
            text = (
                f"The tables of the {rates.year} Census have the {what} in only {rate:.0%} of the rows, "
                f"so the estimate of {name} could hide a disparity."
            )
            yield Problem(text, f"Check the columns that data.bisg.{name} names, and fill in their empty cells.", name)


def _excess_lost(left_out: LeftOut, scenario: Scenario) -> tuple[float, float]:
    """The approvals and the denials that were lost beyond the other decision's rate, if that is clearly no chance."""
    by_label = {loss.label: loss for loss in left_out.by_decision}
    if not set(scenario.decisions) <= by_label.keys():
        return 0.0, 0.0
    denied, approved = (by_label[label] for label in scenario.decisions)
    pooled = 1 - (approved.used + denied.used) / (approved.eligible + denied.eligible)
    error = np.sqrt(pooled * (1 - pooled) * (1 / approved.eligible + 1 / denied.eligible))
    excess = denied.lost_share - approved.lost_share
    if abs(excess) < _CLEAR * error:
        return 0.0, 0.0
    return max(0.0, -excess) * approved.eligible, max(0.0, excess) * denied.eligible


def _is_known(group: Group, found: Disparity) -> bool:
    return group.is_judged and group.group not in found.unrecognised


def _could_hide(found: Disparity, approvals: float, denials: float, scenario: Scenario) -> str | None:
    """A group that would fall short, if the denials were all its own and the approvals all the reference's."""
    reference = found.group_in(found.reference)
    if reference is None or reference.approval_rate is None or not (approvals or denials):
        return None
    best = (reference.approval_rate.value * reference.size + approvals) / (reference.size + approvals)
    least = LEAST_JUDGED_SHARE * sum(group.size for group in found.groups)

    def falls_short(rate: float, base: float) -> bool:
        if scenario.event:
            limit = start_of(scenario.policy.adjusted_odds_ratio or ODDS_RATIO)
            return rate * (1 - base) < limit * base * (1 - rate)
        return rate < scenario.policy.least_air * base

    for group in (each for each in found.groups if each.size >= least and _is_known(each, found)):
        if group.approval_rate and group.adverse_impact_ratio:
            rate = group.approval_rate.value
            worst = rate * group.size / (group.size + denials)
            if falls_short(worst, best) and not falls_short(rate, reference.approval_rate.value):
                return group.group
    return None


def _could_shift(found: Disparity, figures: Sequence[Figure]) -> str | None:
    """A group whose gap would pass its limit, if all that the non-answers fare worse were that group's own."""
    sizes = {group.group: group.size for group in found.groups}
    unknown = [group for group in found.groups if is_non_answer(group.group) or group.group in found.unrecognised]
    known_share = 1 - sum(group.size for group in unknown) / sum(sizes.values())
    for figure in (each for each in figures if each.status == "within" and each.measure in ("smd", "adjusted_gap")):
        assert figure.value is not None and figure.limit is not None
        gaps = [(group.size, group.smd if figure.measure == "smd" else group.adjusted_gap) for group in unknown]
        excess = sum(rows * figure.shortfall(gap.value) for rows, gap in gaps if gap and gap.is_clearly_not(0))
        if (rows := sizes[figure.group or ""]) < LEAST_JUDGED_SHARE * sum(sizes.values()):
            continue
        if figure.group in found.unrecognised:
            continue
        if figure.shortfall(figure.value) + excess * known_share / rows > end_of(figure.limit):
            return figure.group
    return None


def _unjudged(
    name: str, found: Disparity, rest: Group, rows: int, figures: Sequence[Figure], scenario: Scenario
) -> Iterator[Problem]:
    """Rows whose group is a non-answer, unrecognised or too small are lost to this feature's figures."""
    share = rest.size / rows
    opening = f"{share:.0%} of the rows are in no known group of {name} that is large enough to judge"
    advice = "Join small groups with data.merge."
    if 2 * sum(group.size for group in found.groups if is_non_answer(group.group)) > rest.size:
        advice = "Most of them gave no answer. Unless your records have their groups, this file cannot pass."
    if strange := [f"“{each.group}”" for each in found.groups if each.is_judged and not _is_known(each, found)]:
        opening += f" (not recognised: {', '.join(strange[:_MOST_NAMED])})"
        advice = f"List the labels that are groups of people in data.groups.{name}. The others count as no answer."
    ratio, rate = rest.adverse_impact_ratio, rest.approval_rate
    if share > _MOST_UNJUDGED:
        yield Problem(f"{opening}, so the others may not stand for them.", advice, name)
    elif strange and sum(_is_known(group, found) for group in found.groups) < 2:
        yield Problem(f"{opening}, which leaves no two groups to compare.", advice, name)
    elif rate is None:
        if group := _could_shift(found, [each for each in figures if each.sensitive == name and each.is_overall]):
            yield Problem(
                f"{opening}. They fare so much worse that they could hide a disparity for “{group}”.", advice, name
            )
    elif ratio is None or ratio.is_clearly_not(1):
        usual = next(
            (group.approval_rate.value for group in found.groups if group.reference and group.approval_rate), 0
        )
        usual = rate.value / ratio.value if ratio else usual
        approvals = rest.size * max(0.0, rate.value - usual) / max(1 - usual, 1e-9)
        denials = rest.size * max(0.0, usual - rate.value) / max(usual, 1e-9)
        if group := _could_hide(found, approvals, denials, scenario):
            rates = f"{rate.value:.0%} of them are approved, against {usual:.0%} of the others"
            if scenario.event:
                rates = f"{1 - rate.value:.0%} of them had “{scenario.event}”, against {1 - usual:.0%} of the others"
            yield Problem(f"{opening}. {rates}, which could hide a disparity for “{group}”.", advice, name)


def worse_off(before: Evaluation, after: Evaluation) -> list[str]:
    """A sentence for each group that a round's removals harmed."""
    sentences = []
    for name, found in after.sensitive.items():
        earlier = {group.group: group for group in before.sensitive[name].groups}
        for new in found.groups:
            if (old := earlier.get(new.group)) is None or is_non_answer(new.group):
                continue
            if old.adverse_impact_ratio and new.adverse_impact_ratio:
                figure, parity = "adverse impact ratio", 1
                was, now = old.adverse_impact_ratio.value, new.adverse_impact_ratio.value
            elif old.smd and new.smd:
                figure, parity = "standardised mean difference", 0
                was, now = old.smd.value, new.smd.value
            else:
                continue
            if now < min(parity, was) - _WORSE:
                fall = f"its {figure} fell from {was:.2f} to {now:.2f}"
                sentences.append(f"The last removals left {name} “{new.group}” worse off: {fall}.")
    return sentences
