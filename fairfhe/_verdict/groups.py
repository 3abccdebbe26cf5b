"""The figures that compare groups: over all rows, with the best-treated group, in segments, and where nobody asked."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from .._limits import LEAST_JUDGED_SHARE
from .._report.base import Interval
from .._report.evidence_record import Disparity, Evaluation, Group
from .._report.figure_record import RATIOS, Measure
from .._scenario.policy import start_of
from .._scenario.settings import Scenario
from .._stats.ages import is_elderly
from .._stats.intervals import Z_95, ratio_interval
from .._stats.labels import is_joint, is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .limits import limits_for, subject_of
from .outcomes import outcome_gap, why_unmeasured
from .rule import Question, judged

_MATERIAL = 0.1  # by which a segment must be worse than the whole, in the logarithm of a ratio or in deviations
_UNEVEN = 0.001  # the p-value under which the parity test stops a pass
_SHOWN_PLACES = 3  # of a figure that nobody asked for, whose counts no report gives


@dataclass(frozen=True)
class _Estimate:
    """One measure of a group against another."""

    figure: Interval | None
    p: float | None = None
    second: Interval | None = None  # weighted by the shares where the figure is by regression on them, or less a bias


class GroupQuestions:
    """The questions about one score's groups of one sensitive feature. `score` names one of ML's further scores."""

    def __init__(self, name: str, found: Disparity, scenario: Scenario, score: str | None = None) -> None:
        self._name, self._found, self._scenario, self._score = name, found, scenario, score
        self.limits = limits_for(found, scenario, score)
        if any(group.undecided for group in found.groups):
            self.limits["air_of_applications"] = scenario.policy.air
        self._least = LEAST_JUDGED_SHARE * sum(group.size for group in found.groups)

    def overall(self) -> Iterator[Question]:
        """Each known group against the reference and, where that may be the one behind, the other way round."""
        for group, reference in _pairs(self._found.groups):
            both = list(self._both_ways([self._question(measure, group, reference) for measure in self.limits]))
            for label in (group.group, reference.group):
                yield from _beside_the_odds([each for each in both if each.group == label])

    def against_best(self) -> Iterator[Question]:
        """The best-treated group was picked for its luck too, so a figure against it must be clearly past the limit."""
        references = [group.group for group in self._found.groups if group.reference]  # compared both ways already
        for group, best in _pairs(self._found.against_best):
            for measure in ("air", "smd"):
                if measure in self.limits and group.group not in references:
                    asked = self._question(measure, group, best)
                    family = self._score, measure, "best"
                    yield replace(asked, p=p_of_limit(asked), family=family, excused="unnamed", is_minor=True)

    def segments(self, beyond: set[tuple[str | None, str | None, Measure]]) -> Iterator[Question]:
        """The same within each segment, and across them. `beyond` has what fails over all rows."""
        whole = {group.group: group for group in self._found.groups}
        shares: Literal["shares"] | None = "shares" if self._found.probabilistic else None
        for column, levels in self._found.segments.items():
            for level, segment in levels.items():
                for group, reference in _pairs(segment.groups):
                    for measure in self._of_segments if group.is_judged else ():
                        asked = self._question(measure, group, reference)
                        asked = replace(asked, segment=f"{column}={level}", family=(measure, "segments"))
                        overall = self._question(measure, whole[group.group], whole[reference.group])
                        for own, wide in zip(*(self._both_ways([each]) for each in (asked, overall)), strict=True):
                            if (own.group, own.against, measure) in beyond:  # only a worse segment says anything new
                                own = replace(own, p=group.differs_p if self._is_worse(own, wide) else None)
                            yield replace(own, excused=own.excused or "segment", cannot_fail=shares)
            for group, reference in _pairs(self._found.groups):
                ratio = group.within[column].ratio if column in group.within else None
                if ratio and (group.group, reference.group, "air") not in beyond:
                    asked = self._question("air", group, reference)
                    asked = replace(asked, figure=ratio, second=None, p=p_of(ratio, ratio=True), segment=column)
                    yield replace(asked, family="across", excused=asked.excused or "segment", cannot_fail=shares)

    def unevenness(self) -> Iterator[Question]:
        if uneven := self._found.unevenness:
            yield Question(
                sensitive=self._name,
                score=self._score,
                measure="parity_test",
                figure=None,
                p=uneven.p,
                limit=None,
                adverse="low",
                detail=uneven.where if uneven.p < _UNEVEN else "",
                level=_UNEVEN,
                cannot_fail="uneven",
            )

    @property
    def _of_segments(self) -> list[Measure]:
        """A segment has no regression of its own, but a price's gap there comes from the residuals."""
        is_price = subject_of(self._found, self._scenario) == "price" and self._scenario.parity.held_equal
        return [each for each in self.limits if each in ("air", "smd") or (each == "adjusted_gap" and is_price)]

    def _is_worse(self, segment: Question, whole: Question) -> bool:
        if segment.figure is None or whole.figure is None:
            return False
        if segment.measure in RATIOS:
            return segment.figure.value < whole.figure.value * math.exp(-_MATERIAL)
        unit = self._found.deviation or 1.0 if segment.measure == "adjusted_gap" else 1.0
        return (segment.figure.value - whole.figure.value) * (1 if segment.adverse == "high" else -1) > _MATERIAL * unit

    def _question(self, measure: Measure, group: Group, other: Group) -> Question:
        scenario, found = self._scenario, self._found
        estimate = self._estimate(measure, group, other)
        is_outcome = measure in ("false_denials", "calibration")
        is_high = is_outcome or (measure == "adjusted_gap" and scenario.parity.favourable == "low")
        lacks_controls = measure == "adjusted_gap" and not scenario.parity.held_equal
        asked = Question(
            sensitive=self._name,
            score=self._score,
            group=group.group,
            against=other.group,
            measure=measure,
            figure=estimate.figure,
            second=estimate.second,
            disagreement="small levels" if measure == "adjusted_odds_ratio" else "shares",
            p=estimate.p,
            limit=self.limits[measure],
            adverse="high" if is_high else "low",
            family=(self._score, measure),
            detail="" if estimate.figure else self._why_lacking(measure, group, other),
            excused=favoured(self._name, group.group, other.group) or ("small" if group.size < self._least else None),
            cannot_fail="no controls" if lacks_controls and scenario.policy.adjusted_gap is None else None,
            cannot_pass="shares" if found.probabilistic and is_outcome else None,
        )
        if group.has_few_clusters and measure in ("adjusted_gap", "adjusted_odds_ratio"):
            return replace(asked, cannot_fail="few clusters", cannot_pass="few clusters")
        return asked

    def _both_ways(self, questions: Sequence[Question]) -> Iterator[Question]:
        for asked in questions:
            yield asked
            if self._scenario.policy.against_reference:
                yield _mirrored(asked)

    def _estimate(self, measure: Measure, group: Group, other: Group) -> _Estimate:
        if measure == "air":
            return _by_shares(group.adverse_impact_ratio_linear, _ratio(group, other), group.parity_p, ratio=True)
        if measure == "air_of_applications":
            return _of_applications(self._estimate("air", group, other), group, other)
        if measure == "smd":
            p = p_of(group.smd, ratio=False) if group.smd else None
            return _by_shares(group.smd_linear, group.smd, p, ratio=False)
        if measure == "adjusted_odds_ratio":
            return _odds(group, is_clustered=bool(self._found.clusters))
        if measure == "adjusted_gap":
            if (gap := group.adjusted_gap) is None:
                return _Estimate(None)
            # A robust error rests on the group's own rows, so those are its degrees of freedom at the most.
            return _Estimate(gap, max(group.adjusted_gap_p or 0.0, p_of(gap, ratio=False, degrees=group.size - 1)))
        gap = outcome_gap(measure, group, other, self._scenario.parity.favourable)
        return _Estimate(gap, p_of(gap, ratio=False) if gap else None)

    def _why_lacking(self, measure: Measure, group: Group, other: Group) -> str:
        """A sentence on why a figure could not be computed."""
        if measure in ("false_denials", "calibration"):
            return why_unmeasured(measure, self._found)
        if measure in ("adjusted_gap", "adjusted_odds_ratio") and not self._scenario.adjusts:
            return "There are no controls. Name them in parity.given, or unset the limit."
        if measure == "adjusted_odds_ratio" and group.approval_rate is None:
            return "There is no cut-off. Set parity.cut_off or parity.approval_rate, or unset the limit."
        if not group.has_enough_rows:
            return f"It takes {SMALL_GROUP} rows in each of the two groups."
        if measure in RATIOS and any(
            each.approval_rate and each.approval_rate.value in (0, 1) for each in (group, other)
        ):
            return "One of the two groups has one decision throughout."
        return "The controls leave too few rows to compare, or the fit did not converge. Use fewer controls."


def subgroup_questions(
    final: Evaluation, scenario: Scenario, beyond: set[tuple[str, str | None]]
) -> Iterator[Question]:
    """The comparisons that nobody named, which cannot fail. `beyond` has the features and groups that fail already."""
    limits = limits_for(next(iter(final.sensitive.values())), scenario)
    for each in final.subgroups:
        if each.measure not in limits or ((each.sensitive, each.group) in beyond and "=" not in (each.segment or "")):
            continue
        yield Question(
            sensitive=each.sensitive,
            group=each.group,
            against=each.against,
            segment=each.segment,
            measure=each.measure,
            figure=Interval(*(round(float(bound), _SHOWN_PLACES) for bound in astuple(each.figure))),
            p=float(f"{each.p:.2g}"),
            limit=limits[each.measure],
            adverse="high" if each.measure == "adjusted_gap" and final.favourable == "low" else "low",
            named=False,
            family="unnamed",
            is_minor=each.is_beside_few,
            excused=favoured(each.sensitive, each.group, each.against) or "unnamed",
            cannot_fail="unnamed",
        )


def _pairs(groups: Sequence[Group]) -> Iterator[tuple[Group, Group]]:
    for reference in (group for group in groups if group.reference):
        yield from ((group, reference) for group in groups if not (group.reference or is_non_answer(group.group)))


def favoured(feature: str, group: str | None, against: str | None) -> Literal["favoured"] | None:
    """Regulation B lets a lender favour the elderly, and a joint file is no comparator."""
    kinds: list[Callable[[str], bool]] = [lambda label: is_elderly(feature, label), is_joint]
    return "favoured" if any(is_kind(against or "") and not is_kind(group or "") for is_kind in kinds) else None


def _mirrored(asked: Question) -> Question:
    """The same figure for the reference against the group."""

    def turned(figure: Interval | None) -> Interval | None:
        if figure is None or asked.measure not in RATIOS:
            return figure and figure.negative
        return figure.reciprocal if figure.value else None

    allowed = favoured(asked.sensitive, asked.against, asked.group)
    lacks_figure = turned(asked.figure) is None  # the figure itself is open then, or beyond
    return replace(
        asked,
        group=asked.against,
        against=asked.group,
        figure=turned(asked.figure),
        second=turned(asked.second),
        is_mirror=True,
        is_minor=True,
        excused=allowed
        or (asked.excused if asked.excused != "favoured" else None)
        or ("small" if lacks_figure else None),
    )


def _beside_the_odds(questions: Sequence[Question]) -> list[Question]:
    """One group's questions. Where like applicants fare alike, a raw ratio fails only if it is clearly past its limit.

    Such a group does differ from parity, by its controls. A test of parity would then fail a true ratio of 0.82 for
    each sample that falls under 0.8.
    """
    odds = [replace(each, is_minor=False) for each in questions if each.measure == "adjusted_odds_ratio"]
    if not any(each.status == "within" for each in judged(odds)):
        return list(questions)

    def tested(asked: Question) -> Question:
        is_short = asked.measure == "air" and asked.figure and asked.figure.value < start_of(asked.limit or 0.0)
        return replace(asked, p=p_of_limit(asked), family=None) if is_short else asked

    return list(map(tested, questions))


def _ratio(group: Group, other: Group) -> Interval | None:
    """The ratio of approvals, also of a group that is too small for the report's own figure or has no approvals."""
    if group.adverse_impact_ratio or not (group.approval_rate and other.approval_rate and other.approval_rate.value):
        return group.adverse_impact_ratio
    rate, base = group.approval_rate.value, other.approval_rate.value
    hits, rows = np.array([max(rate * group.size, 1e-6)]), np.array([group.size])
    low, high = (
        float(f"{bound.item():.4g}") for bound in ratio_interval(hits, rows, base * other.size, other.size, Z_95)
    )
    return Interval(float(f"{rate / base:.4g}"), low if rate else 0, high)


def _odds(group: Group, *, is_clustered: bool) -> _Estimate:
    """Small levels at worst square an odds ratio, as pairs do (Andersen, 1973). So its root must agree with it."""
    ratio, p = group.adjusted_odds_ratio, group.adjusted_odds_ratio_p
    if ratio is None or p is None or not group.has_inflated_odds:
        return _Estimate(ratio, p)
    if not is_clustered:  # pairs also double the square of an unclustered z
        p = float(f"{2 * ndtr(ndtri(p / 2) / math.sqrt(2)):.4g}")
    return _Estimate(ratio, p, Interval(*map(math.sqrt, astuple(ratio))))


def _by_shares(by_regression: Interval | None, plain: Interval | None, p: float | None, *, ratio: bool) -> _Estimate:
    """The estimate by regression comes first, since its interval is the one that holds for shares."""
    return _Estimate(by_regression, p_of(by_regression, ratio=ratio), plain) if by_regression else _Estimate(plain, p)


def _of_applications(decided: _Estimate, group: Group, other: Group) -> _Estimate:
    """The ratio of approvals over all applications, which is that over the decided ones times that of being decided."""
    shares = [each.size / (each.size + each.undecided) for each in (group, other)]
    variance = sum((1 - share) / each.size for share, each in zip(shares, (group, other), strict=True))

    def widened(ratio: Interval | None) -> Interval | None:
        if ratio is None or not ratio.value:
            return ratio
        value = ratio.value * shares[0] / shares[1]
        reach = math.exp(math.hypot(math.log(ratio.high / ratio.value), Z_95 * math.sqrt(variance)))
        return Interval(*(round(each, _SHOWN_PLACES) for each in (value, value / reach, value * reach)))

    figure = widened(decided.figure)
    return _Estimate(
        figure, p_of(figure, ratio=True) if figure and figure.value else decided.p, widened(decided.second)
    )


def p_of(figure: Interval, *, ratio: bool, degrees: float = math.inf, null: float | None = None) -> float:
    """The two-sided p-value that goes with an interval, for parity or for another value."""
    distance = figure.value - ((1.0 if ratio else 0.0) if null is None else null)
    reach = figure.high - figure.value if distance < 0 else figure.value - figure.low
    z = -Z_95 * abs(distance) / reach if reach else -math.inf if distance else 0.0
    return float(f"{2 * (ndtr(z) if math.isinf(degrees) else stdtr(max(1, degrees), z)):.4g}")


def p_of_limit(asked: Question) -> float | None:
    """The p-value of the test that a figure lies at its limit, and not beyond it."""
    if asked.figure is None or asked.limit is None:
        return None
    is_ratio, limit = asked.measure in RATIOS, start_of(asked.limit)
    return p_of(asked.figure, ratio=is_ratio, null=limit if is_ratio or asked.adverse == "high" else -limit)
