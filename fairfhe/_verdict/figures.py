"""The table of figures: everything that is judged, each row by the one rule.

Groups are compared over all rows, with the best-treated group, in segments, and where nobody asked. Columns are asked
whether they stand in for a sensitive feature.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from .._limits import LEAST_JUDGED_SHARE
from .._records.base import Interval
from .._records.evidence import Disparity, Evaluation, Group
from .._records.figures import RATIOS, Figure, Measure, adverse_side, figure_between, raw_odds_ratio, worst_first
from .._records.report import Repeats, RoundResult
from .._scenario.policy import start_of
from .._scenario.settings import Scenario
from .._stats.figures import Z_95, ratio_interval
from .._stats.labels import CROSSING, is_elderly, is_joint, is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._tables.columns import match_key
from .._tables.vocabulary import words_of
from .._wording import first_names
from .rule import Question, judged, limits_for, subject_of

_MATERIAL = 0.1  # by which a segment must be worse than the whole, in the logarithm of a ratio or in deviations
_UNEVEN = 0.001  # the p-value under which the parity test stops a pass
_FARTHEST_REPEAT = 3  # standard deviations from its group's mean, at which a repeated row is taken to lie
_NO_CUT_OFF = "There is no cut-off. Set parity.cut_off or parity.approval_rate, or unset the limit."
_ONE_SIDED = "In one of the two groups it happened to nobody, or to everybody."
_SHOWN_PLACES = 3  # of a figure that nobody asked for, whose counts no report gives

_DERIVED = {"", "bin", "binned", "band", "bucket", "group", "flag", "ind", "code", "sq", "squared", "log", "woe"}
_COMMON_LABELS = {"", "yes", "no", "true", "false", "other", "joint", "none", "under", "and over", "everyone else"}

FurtherScores = Mapping[str, Mapping[str, Disparity]]


def table_of_figures(
    final: Evaluation, last: RoundResult | None, further: FurtherScores, repeats: Repeats | None, scenario: Scenario
) -> list[Figure]:
    """Judges the reviewed score or the model that `last` accepted, and any `further` scores."""
    main = {name: GroupQuestions(name, found, scenario) for name, found in final.sensitive.items()}
    others = [
        GroupQuestions(name, found, scenario, score) for score, each in further.items() for name, found in each.items()
    ]
    level = scenario.policy.significance
    overall = judged([asked for each in (*main.values(), *others) for asked in each.overall()], level)
    beyond = [each for each in overall if each.status == "beyond"]
    failing = {(each.sensitive, each.group, each.score) for each in beyond}
    best = (asked for each in (*main.values(), *others) for asked in each.against_best())
    questions = [asked for asked in best if (asked.sensitive, asked.group, asked.score) not in failing]
    for name, each in main.items():
        own = {(row.group, row.against, row.measure) for row in beyond if (row.sensitive, row.score) == (name, None)}
        questions += [*each.segments(own), *each.unevenness()]
        if not (scenario.review and scenario.review.denial_as):  # the review of the decision has judged these columns
            questions += proxy_questions(name, final, last, scenario)
    questions += subgroup_questions(final, scenario, {(name, group) for name, group, _ in failing})
    surplus = repeats.rows - repeats.ids if repeats else 0
    figures = [*overall, *judged(questions, level)]
    if event := scenario.event:
        figures = [each if each.score else each.model_copy(update={"event": event}) for each in figures]
    return worst_first(_open_if_distorted(each, final, further, surplus, scenario) for each in figures)


def _open_if_distorted(
    figure: Figure, final: Evaluation, further: FurtherScores, surplus: int, scenario: Scenario
) -> Figure:
    """A gap between groups is no finding if a fault that a check shows in the rows could have made it.

    `surplus` counts the rows that repeat an earlier row's id. A code or a second unit in the score moves its mean by
    any amount, but it changes no other row's decision, so a ratio of approvals stands.
    """
    if figure.status != "beyond" or figure.against is None:
        return figure
    coded = map(match_key, final.traits.coded_columns if final.traits else [])
    is_of_means = figure.measure in ("smd", "adjusted_gap", "calibration") and not figure.score
    if is_of_means and scenario.review and match_key(scenario.review.score) in coded:
        return figure.model_copy(update={"status": "open", "reason": "mixed units"})
    found = (further[figure.score] if figure.score else final.sensitive)[figure.sensitive]
    if surplus and _repeats_could_explain(figure, found, surplus):
        return figure.model_copy(update={"status": "open", "reason": "repeated rows"})
    return figure


def _repeats_could_explain(figure: Figure, found: Disparity, surplus: int) -> bool:
    """Whether the figure could be within its limit without so many rows, were they those that widen it most."""
    group, other = (
        found.group_in(each, figure.segment) or found.group_in(each) for each in (figure.group, figure.against)
    )
    assert group and other and figure.value is not None and figure.limit is not None
    rows = min(group.size, other.size)
    if figure.measure in RATIOS and group.approval_rate and other.approval_rate:
        # The repeats are then the group's denials, or the other's approvals. Odds turn on those denials alone.
        share = 1 - group.approval_rate.value if figure.measure == "adjusted_odds_ratio" else 1
        rows = min(share * group.size, other.approval_rate.value * other.size)
    if surplus >= rows:
        return True
    unit = found.deviation or 1.0 if figure.measure == "adjusted_gap" else 1.0
    moved = surplus / (rows - surplus)
    reach = math.log1p(moved) if figure.measure in RATIOS else _FARTHEST_REPEAT * unit * moved
    return figure.shortfall(figure.value) - reach <= figure.allowance(start_of(figure.limit))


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
        self._subject = subject_of(found, scenario, score)
        # With nothing to hold equal, two rates give an event's odds ratio wherever no regression does.
        self._has_raw_odds = self._subject == "event" and not (scenario.parity.held_equal or found.probabilistic)
        if self._subject != "event" and any(group.undecided for group in found.groups):
            self.limits["air_of_applications"] = scenario.policy.air
        self._least = LEAST_JUDGED_SHARE * sum(group.size for group in found.groups)

    def overall(self) -> Iterator[Question]:
        """Each known group against the reference and, where that may be the one behind, the other way round."""
        for group, reference in _pairs(self._found.groups):
            both = list(self._both_ways([self._question(measure, group, reference) for measure in self.limits]))
            for label in (group.group, reference.group):
                own = [each for each in both if each.group == label]
                yield from _beside_the_odds(own, self._scenario.policy.significance)

    def against_best(self) -> Iterator[Question]:
        """The best-treated group was picked for its luck too, so a figure against it must be clearly past the limit."""
        for group, best in _pairs(self._found.against_best):
            for measure in ("air", "smd"):
                if measure in self.limits and group.group != self._found.reference:  # compared both ways already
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
                if ratio and "air" in self.limits and (group.group, reference.group, "air") not in beyond:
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
        is_price = self._subject == "price" and bool(self._scenario.parity.held_equal)
        has = {"air": True, "smd": True, "adjusted_gap": is_price, "adjusted_odds_ratio": self._has_raw_odds}
        return [each for each in self.limits if has.get(each)]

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
            adverse=adverse_side(measure, scenario.parity.favourable),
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
            if self._has_raw_odds and not group.adjusted_odds_ratio and (raw := raw_odds_ratio(group, other)):
                return _Estimate(raw, p_of(raw, ratio=True) if group.parity_p is None else group.parity_p)
            return _odds(group, is_clustered=bool(self._found.clusters))
        if measure == "adjusted_gap":
            if (gap := group.adjusted_gap) is None:
                return _Estimate(None)
            # A robust error rests on the group's own rows, so those are its degrees of freedom at the most.
            return _Estimate(gap, max(group.adjusted_gap_p or 0.0, p_of(gap, ratio=False, degrees=group.size - 1)))
        figure = figure_between(measure, group, other, self._scenario.parity.favourable)
        return _Estimate(figure, p_of(figure, ratio=measure in RATIOS) if figure else None)

    def _why_lacking(self, measure: Measure, group: Group, other: Group) -> str:
        """A sentence on why a figure could not be computed."""
        if measure in ("false_denials", "calibration"):
            return _why_unmeasured(measure, self._found)
        if measure in ("adjusted_gap", "adjusted_odds_ratio") and not self._scenario.adjusts:
            return "There are no controls. Name them in parity.given, or unset the limit."
        if measure == "adjusted_odds_ratio" and group.approval_rate is None:
            return _NO_CUT_OFF
        if not group.has_enough_rows:
            return f"It takes {SMALL_GROUP} rows in each of the two groups."
        if measure in RATIOS and any(
            each.approval_rate and each.approval_rate.value in (0, 1) for each in (group, other)
        ):
            return "One of the two groups has one decision throughout." if self._subject != "event" else _ONE_SIDED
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
            adverse=adverse_side(each.measure, final.favourable),
            named=False,
            family="unnamed",
            is_minor=each.is_beside_few,
            excused=favoured(each.sensitive, each.group, each.against) or "unnamed",
            cannot_fail="unnamed",
        )


def _why_unmeasured(measure: Measure, found: Disparity) -> str:
    """A sentence on why a group lacks the figure, and what to do."""
    observed = [group for group in found.groups if group.observed is not None]
    if all(group.known_outcomes is None for group in found.groups):
        return (
            "There is no target with two labels, or it is known in too few rows, or far more often on one side of the "
            "cut-off. Name in data.target an outcome that is known whatever the decision, or unset the limit."
        )
    if measure == "false_denials" and all(group.approval_rate is None for group in found.groups):
        return _NO_CUT_OFF
    if measure == "calibration" and observed and all(group.expected is None for group in observed):
        return "The score is not a probability. Examine the probability behind it, or unset the limit."
    return "Too few outcomes are known. Examine more rows, or join small groups with data.merge."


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


def _beside_the_odds(questions: Sequence[Question], significance: float) -> list[Question]:
    """One group's questions. Where like applicants fare alike, a raw ratio fails only if it is clearly past its limit.

    Such a group does differ from parity, by its controls. A test of parity would then fail a true ratio of 0.82 for
    each sample that falls under 0.8.
    """
    odds = [replace(each, is_minor=False) for each in questions if each.measure == "adjusted_odds_ratio"]
    if not any(each.status == "within" for each in judged(odds, significance)):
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


def proxy_questions(name: str, final: Evaluation, last: RoundResult | None, scenario: Scenario) -> Iterator[Question]:
    """`last` is the round of an audit that accepted the model."""
    found, policy = final.sensitive[name], scenario.policy
    small = {group.group for group in found.groups if group.size < LEAST_JUDGED_SHARE * final.rows}

    def strength(measure: Measure, column: str | None, auc: float, low: float, group: str | None) -> Question:
        """Nearly every column differs by group a little, so its test is against the limit."""
        figure, limit = Interval(auc, low, min(1.0, round(2 * auc - low, 4))), policy.proxy_auc
        asked = Question(
            sensitive=name, column=column, measure=measure, figure=figure, p=None, limit=limit, adverse="high"
        )
        return replace(asked, group=group, p=p_of_limit(asked), excused="small" if group in small else None)

    def certain(measure: Measure, column: str, detail: str = "") -> Question:
        asked = Question(sensitive=name, column=column, measure=measure, figure=None, p=0.0, limit=None, adverse="high")
        return replace(asked, detail=detail)

    flagged = last.tests[name].flagged if last else []
    kept = {action.column for action in last.actions if set(action.flagged) & set(flagged)} if last else set()
    for column, evidence in found.columns.items():
        if evidence.auc is not None and evidence.auc_low is not None:
            yield strength("proxy_auc", column, evidence.auc, evidence.auc_low, evidence.group)
        if (lost := evidence.power_lost) is not None:  # which is given only where its tests are significant
            yield replace(certain("power_lost", column), figure=Interval(lost, lost, lost), limit=policy.power_lost)
        if column in kept and not evidence.proxy:
            yield certain("kept_term", column)
    if (joint := found.joint_proxy) and not any(evidence.proxy for evidence in found.columns.values()):
        detail = f"Most of that comes from {first_names(joint.columns)}."
        asked = replace(strength("joint_proxy_auc", None, joint.auc, joint.auc_low, joint.group), detail=detail)
        # Enough sound credit factors together tell the young or the old, so that alone shows nothing.
        are_controls = set(map(match_key, joint.columns)) <= set(map(match_key, scenario.parity.held_equal))
        is_harmless = are_controls or not _has_gap(name, joint.group, found, scenario)
        yield replace(asked, excused="harmless") if is_harmless else asked
    sources = dict.fromkeys(final.traits.contributions if final.traits else [], "Its contributions include")
    sources |= dict.fromkeys(scenario.review.reads if scenario.review else [], "It reads")
    stating = scenario.data.columns_stating(name)
    for column, how in sources.items():
        if match_key(column) in map(match_key, stating) or _encodes(column, name, found):
            yield certain("direct_use", column, f"{how} {column}.")


def _has_gap(feature: str, label: str, found: Disparity, scenario: Scenario) -> bool:
    """Whether the group is clearly behind or ahead, but for being favoured as the law allows."""
    reference = found.reference
    sign = 1 if scenario.parity.favourable == "high" else -1
    for group in (each for each in found.groups if each.is_judged and label in (each.group, reference)):
        for gap, way in ((group.smd, 1), (group.adjusted_gap, sign)):
            pair = (group.group, reference) if gap and way * gap.value < 0 else (reference, group.group)
            if gap and gap.is_clearly_not(0) and not favoured(feature, *pair):
                return True
    return False


def _encodes(column: str, feature: str, found: Disparity) -> bool:
    """Whether a column's name is the feature's, or an encoding of it such as race_Black, cat__age_band or is_female."""
    if match_key(column) == match_key(feature):
        return True
    words, own = words_of(column.rpartition("__")[2]), words_of(feature)
    labels = {words_of(part) for group in found.groups for part in (group.group, *group.group.split(CROSSING))}
    if own and (rest := re.fullmatch(rf"{re.escape(own)}\b ?(.*)", words)):
        return rest[1] in labels | _DERIVED
    named = {label for label in labels - _COMMON_LABELS if len(label) > 2 and not is_non_answer(label)}
    return words.removeprefix("is ") in named
