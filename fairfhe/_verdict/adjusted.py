"""Whether any group is worse off once the controls are held equal."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._errors import listing
from .._report.base import Interval
from .._report.evidence_record import Evaluation, Group
from .._report.wording import money, price_gap
from .._scenario.policy import PolicySettings
from .._scenario.settings import Pricing
from .problem import Problem

_LEVEL = 0.05  # the chance that any group of a fair table is called worse off
_LEAST_CLUSTERS = 20  # effective ones. With fewer, clustered errors are too narrow


@dataclass(frozen=True)
class _Figure:
    """An adjusted figure, turned to describe whichever of a group and its reference is behind."""

    sensitive: str
    group: str  # the one that is not the reference
    worse: str
    better: str
    words: str
    size: Interval  # how far behind: a gap, or the reciprocal of an odds ratio
    p: float
    setting: str
    limit: float | None  # on the size
    harm: Interval | None = None


def adjusted(final: Evaluation, policy: PolicySettings, pricing: Pricing | None) -> Iterator[Problem]:
    controls = ", ".join(final.given) or "nothing"
    clustered = next((found for found in final.sensitive.values() if found.effective_clusters), None)
    if clustered and (effective := clustered.effective_clusters or 0) < _LEAST_CLUSTERS:
        text = (
            f"The {clustered.clusters:,} clusters count for only {effective} of equal size. With under "
            f"{_LEAST_CLUSTERS}, clustered errors are too narrow, so the adjusted figures cannot be relied on."
        )
        yield Problem(
            text, 'Cluster by a column with more levels, or absorb this one and set parity.errors = "robust".'
        )
    for name, found in final.sensitive.items():
        judged = [group for group in found.groups if group.is_judged and not group.reference]
        if unknown := [group.group for group in judged if group.adjusted_gap is None]:
            text = (
                f"There is no adjusted gap for {name} {listing(unknown)}: the controls leave too few rows to compare."
            )
            yield Problem(text, "Use fewer controls, and none that determines the group.", name)
    figures, raised = _figures(final, policy), set()
    for figure in figures:
        is_within = figure.limit is not None and figure.size.value <= figure.limit
        if not _counts(figure, policy):
            continue
        if figure.p * len(figures) >= _LEVEL or is_within or (figure.sensitive, figure.group) in raised:
            continue
        raised.add((figure.sensitive, figure.group))
        p = "p < 0.0001" if figure.p < 1e-4 else f"p = {figure.p:.2g}"
        who, words = ("borrowers", _in_prices(figure, pricing)) if pricing else ("applicants", figure.words)
        text = f"With {controls} held equal, {who} with {figure.sensitive} “{figure.worse}” {words}; {p}."
        if figure.harm:
            text += f" That costs them about {money(figure.harm.value)} over their loans' terms."
        if figure.limit is None:
            advice = f"Find what explains it, or set policy.{figure.setting} to what the lender accepts."
        else:
            text += f" The policy's limit is {getattr(policy, figure.setting):g}."
            advice = ""
        value = figure.size.value if figure.setting == "adjusted_gap" else 1 / figure.size.value
        yield Problem(
            text,
            advice,
            figure.sensitive,
            figure.worse,
            beyond_limit=figure.limit is not None,
            value=value,
            measure=figure.setting,
            against=figure.better,
        )


def _in_prices(figure: _Figure, pricing: Pricing) -> str:
    size = figure.size
    return f"pay {price_gap(size.value, pricing.unit)} more than “{figure.better}” ({size.low:.3g} to {size.high:.3g})"


def unsure_adjusted(final: Evaluation, policy: PolicySettings) -> list[tuple[str, str]]:
    """The features and groups whose adjusted figure may lie beyond a stated limit, without being shown to."""
    figures = _figures(final, policy)
    return [
        (each.sensitive, each.group)
        for each in figures
        if each.limit is not None
        and _furthest_behind(each, policy) > each.limit
        and not (each.size.value > each.limit and each.p * len(figures) < _LEVEL and _counts(each, policy))
    ]


def _counts(figure: _Figure, policy: PolicySettings) -> bool:
    """Whether the policy minds that the figure's `worse` is behind."""
    return policy.against_reference or figure.worse == figure.group


def _furthest_behind(figure: _Figure, policy: PolicySettings) -> float:
    """The largest size that the interval allows. If the reference's being behind does not count, it is the group's."""
    if _counts(figure, policy):
        return figure.size.high
    return (figure.size.negative if figure.setting == "adjusted_gap" else figure.size.reciprocal).high


def _figures(final: Evaluation, policy: PolicySettings) -> list[_Figure]:
    """The judged figures. Where a group has one that the policy sets a limit for, its other one is not judged."""
    figures = []
    for name, found in final.sensitive.items():
        reference = next((group.group for group in found.groups if group.reference), "")
        for group in (group for group in found.groups if group.is_judged):
            own = [*_gap(name, group, reference, final, policy), *_odds(name, group, reference, policy)]
            figures += [each for each in own if each.limit is not None] or own
    return figures


def _gap(name: str, group: Group, reference: str, final: Evaluation, policy: PolicySettings) -> Iterator[_Figure]:
    if (gap := group.adjusted_gap) is None or group.adjusted_gap_p is None:
        return
    size = gap if gap.value >= 0 else gap.negative
    is_behind = (gap.value < 0) == (final.favourable == "high")
    worse, better = (group.group, reference) if is_behind else (reference, group.group)
    way = "lower" if final.favourable == "high" else "higher"
    words = f"score {size.value:.3g} {way} than “{better}” ({size.low:.3g} to {size.high:.3g})"
    p, harm = group.adjusted_gap_p, group.harm if is_behind else None
    yield _Figure(name, group.group, worse, better, words, size, p, "adjusted_gap", policy.adjusted_gap, harm)


def _odds(name: str, group: Group, reference: str, policy: PolicySettings) -> Iterator[_Figure]:
    if (odds := group.adjusted_odds_ratio) is None or group.adjusted_odds_ratio_p is None:
        return
    worse, better = (group.group, reference) if odds.value < 1 else (reference, group.group)
    low, high = (odds, odds.reciprocal) if odds.value < 1 else (odds.reciprocal, odds)
    words = f"have {low.value:.2f} times the odds of approval of “{better}” ({low.low:.2f} to {low.high:.2f})"
    limit = None if policy.adjusted_odds_ratio is None else 1 / policy.adjusted_odds_ratio
    yield _Figure(
        name, group.group, worse, better, words, high, group.adjusted_odds_ratio_p, "adjusted_odds_ratio", limit
    )
