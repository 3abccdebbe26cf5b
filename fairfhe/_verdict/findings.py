"""Each group's figures against the policy's limits, in plain words. None of it is a legal conclusion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._report.base import Interval
from .._report.evidence_record import Disparity, Group
from .._report.record import Finding
from .._report.wording import beside
from .._scenario.policy import PolicySettings
from .._scenario.settings import Scenario

_MAY_BE_CHANCE = " With so few rows, this may be chance."


@dataclass(frozen=True)
class GroupPairing:
    """One group against another, with its figures turned so that low is adverse for `worse`."""

    worse: Group
    better: Group
    ratio: Interval | None
    smd: Interval | None
    by_regression: bool  # on probabilities of membership
    against_best: bool = False

    def is_only_noise(self, found: Disparity) -> bool:
        """Whether it cannot be told from parity, and may land anywhere, as a rare share's or a randomised one can."""
        reaches_parity = self.ratio.high >= 1 if self.ratio else self.smd is not None and self.smd.high >= 0
        return (self.by_regression or found.randomised) and reaches_parity


@dataclass(frozen=True)
class _Shortfall:
    """A figure beyond its limit."""

    measure: str
    value: float
    words: str


def pairings(found: Disparity, policy: PolicySettings) -> Iterator[GroupPairing]:
    """Every comparison that the policy judges."""
    references = {group.group for group in found.groups if group.reference}
    return (pair for pair in _both_ways(found) if policy.against_reference or pair.worse.group not in references)


def _both_ways(found: Disparity) -> Iterator[GroupPairing]:
    for group, reference in _against_reference(found.groups):
        for estimate in _estimates(group, reference):
            yield estimate
            ratio = estimate.ratio.reciprocal if estimate.ratio and estimate.ratio.value else None
            smd = estimate.smd and estimate.smd.negative
            yield GroupPairing(reference, group, ratio, smd, estimate.by_regression)
    for group, best in _against_reference(found.against_best):
        yield from _estimates(group, best, against_best=True)


def _against_reference(groups: Sequence[Group]) -> Iterator[tuple[Group, Group]]:
    for reference in (group for group in groups if group.reference):
        yield from ((group, reference) for group in groups if group.is_judged and not group.reference)


def _estimates(group: Group, other: Group, *, against_best: bool = False) -> Iterator[GroupPairing]:
    """The estimate by regression comes first, since its interval is the one that holds for shares."""
    if group.adverse_impact_ratio_linear or group.smd_linear:
        yield GroupPairing(group, other, group.adverse_impact_ratio_linear, group.smd_linear, True, against_best)
    yield GroupPairing(group, other, group.adverse_impact_ratio, group.smd, False, against_best)


def disparities(name: str, found: Disparity, scenario: Scenario, score: str = "") -> Iterator[Finding]:
    """Findings that a group is worse off than the policy allows. `score` names one of several scores."""
    raised: set[tuple[str, str]] = set()
    policy, is_price = scenario.policy, scenario.pricing is not None and not score
    for pair in pairings(found, policy):
        worse, better = pair.worse.group, pair.better.group
        if pair.is_only_noise(found):
            continue
        if (worse, better) in raised or (pair.against_best and worse in {group for group, _ in raised}):
            continue
        if short := _approval_shortfall(pair, found.probabilistic, policy) or _score_shortfall(pair, policy, is_price):
            raised.add((worse, better))
            opening = f"Under {score}, applicants" if score else "Borrowers" if is_price else "Applicants"
            yield Finding(
                kind="disparity",
                sensitive=name,
                group=worse,
                text=f"{opening} with {name} “{worse}” {short.words}",
                value=short.value,
                measure=short.measure,
                against=better,
                score=score or None,
            )


def unsure_groups(found: Disparity, policy: PolicySettings) -> list[str]:
    """The groups whose figures are within the limits, while an interval reaches beyond one."""
    unsure, beyond = list[str](), list[str]()
    for pair in pairings(found, policy):
        group = pair.better.group if pair.worse.reference and not pair.against_best else pair.worse.group
        for figure, limit in ((pair.ratio, policy.air), (pair.smd, -policy.smd)):
            if figure and figure.low < limit:
                (beyond if figure.value < limit and not pair.is_only_noise(found) else unsure).append(group)
    return [group for group in dict.fromkeys(unsure) if group not in beyond]


def _named(pair: GroupPairing) -> str:
    return f"“{pair.better.group}”" + (", the best-treated group" if pair.against_best else "")


def _approval_shortfall(pair: GroupPairing, probabilistic: bool, policy: PolicySettings) -> _Shortfall | None:
    worse, better, ratio = pair.worse, pair.better, pair.ratio
    if worse.approved == 0 and better.approved and better.approval_rate:
        rate = better.approval_rate.value
        return _Shortfall(
            "air", 0, f"are never approved, in {worse.rows:,.0f} rows, against {rate:.0%} of {_named(pair)}."
        )
    if ratio is None or ratio.value >= policy.air:
        return None
    times, interval = beside(ratio.value, policy.air), f" ({ratio.low:.2f} to {ratio.high:.2f})"
    how = ", estimated by regression on the shares," if pair.by_regression else ""
    if probabilistic and not pair.by_regression:  # weighting is biased, so its interval would not hold the truth
        how, interval = ", weighted by the shares,", ""
    doubt = _MAY_BE_CHANCE if ratio.high >= 1 else ""
    shortfall = f"are approved{how} {times} times as often as {_named(pair)}{interval}."
    return _Shortfall("air", ratio.value, f"{shortfall} The policy asks for {policy.air:g}.{doubt}")


def _score_shortfall(pair: GroupPairing, policy: PolicySettings, is_price: bool) -> _Shortfall | None:
    if pair.smd is None or pair.smd.value >= -policy.smd:
        return None
    how = ", estimated by regression on the shares" if pair.by_regression else ""
    doubt = _MAY_BE_CHANCE if pair.smd.high >= 0 else ""
    distance = f"{beside(-pair.smd.value, policy.smd)} standard deviations"
    if is_price:
        shortfall = f"pay {distance} more than {_named(pair)}{how}, with nothing held equal"
    else:
        shortfall = f"score {distance} worse than {_named(pair)}{how}"
    return _Shortfall("smd", -pair.smd.value, f"{shortfall}. The policy allows {policy.smd:g}.{doubt}")
