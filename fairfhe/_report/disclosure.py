"""The one pass that keeps a result from describing fewer than `min_cell` people, by subtraction either.

Figures and verdict are computed whole. This pass then only removes or rounds, and whatever is rendered, stored or
returned reads what it leaves. withholding.py chooses the cells, and restating.py rewrites the sentences.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from .._records.base import Record
from .._records.evidence import (
    CalibrationPoint,
    Disparity,
    Evaluation,
    Group,
    ParityResult,
    Segment,
    WithheldPart,
    Within,
)
from .._records.report import CoefficientTest, LeftOut, Loss, Report, RoundResult
from .._records.search import Alternative, GroupChange, Search
from .._rows.terms import INTERCEPT
from .._scenario.data import Data
from .._stats.figures import GroupStatus
from .._tables.columns import MISSING
from .remainders import cells_of
from .restating import Sentences, first_digit, names_any, places_for, screened_figures, vaguer_warnings
from .withholding import Layout, Place, Withheld, choose, rows_by_outcome, withheld_losses

_UNTESTED = "Insufficient evidence about a small group, which is withheld."

R = TypeVar("R", bound=Record)


def screened_report(report: Report) -> Report:
    """The report as it may be shown, under its own `min_cell`."""
    floor, data = report.min_cell, report.scenario.data
    if floor <= 1:
        return report
    # A resumed round has been screened already, so whole figures are preferred to it.
    evaluations = [report.review] if report.review else [record.evaluation for record in report.rounds]
    resumed, fresh = evaluations[: report.cost.resumed_rounds], evaluations[report.cost.resumed_rounds :]
    sources = [*(each.sensitive for each in resumed), *report.scores.values(), *(each.sensitive for each in fresh)]
    features = sources[-1] if sources else {}
    withheld = choose(
        features, data, [*(each for each in report.figures if each.stops_a_pass), *report.findings], floor
    )
    return _screened(report, features, withheld)


def screened_part(report: Report, cells: set[Place]) -> Report:
    """A screened review of some of the rows, without the cells that would tell of a few beside the whole's."""
    assert report.review is not None
    features, floor = report.review.sensitive, report.min_cell
    sizes = {place: group.rows or floor for place, group in cells_of(features)}
    if not any(group.rows for place, group in cells_of(features) if place in cells):
        return report
    shown = _screened(report, features, Withheld(floor, sizes, cells, set()))
    review, left_out = shown.review, shown.left_out
    assert review is not None
    # The part's totals, less the whole's and the other parts', would describe the same few.
    losing = {place.feature for place in cells if not place.column}
    sensitive = {
        name: _changed(found, unjudged=None) if name in losing else found for name, found in review.sensitive.items()
    }
    if losing and (traits := review.traits):
        places = _places_of_total(review.rows, floor)
        rate, rates = traits.approval_rate, traits.possible_rates
        rounded = {
            "approval_rate": rate and round(rate, places),
            "possible_rates": rates and tuple(round(each, places) for each in rates),
        }
        accuracy = review.accuracy and round(review.accuracy, places)
        review = _changed(review, traits=traits.model_copy(update=rounded), accuracy=accuracy)
    if losing and left_out:
        by_outcome, by_decision = (list(map(_uncounted, each)) for each in (left_out.by_outcome, left_out.by_decision))
        left_out = _changed(left_out, by_outcome=by_outcome, by_decision=by_decision)
    return _changed(shown, review=_changed(review, sensitive=sensitive), left_out=left_out)


def _places_of_total(rows: int, floor: int) -> int:
    """The decimals in which the last digit of a share of so many rows spans at least `floor` of them."""
    return max(1, len(str(rows // floor)) - 1)


def _screened(report: Report, features: Mapping[str, Disparity], withheld: Withheld) -> Report:
    floor, data = report.min_cell, report.scenario.data
    screen = _Screen(features, data, withheld, report.left_out, report.test_rows.dropped if report.test_rows else 0)
    left_out = report.left_out and screen.left_out(report.left_out)
    shown = _changed(
        report,
        left_out=left_out,
        rounds=[screen.round(record) for record in report.rounds],
        review=report.review and screen.evaluation(report.review),
        scores={score: screen.features(each) for score, each in report.scores.items()},
        search=report.search and screen.search(report.search),
    )
    reword = Sentences(screen.rare_labels, vaguer_warnings(report.left_out, left_out, floor))
    if search := shown.search:
        stops, notes = list(map(reword, search.stops)), list(map(reword, search.notes))
        search = _changed(search, conclusion=reword(search.conclusion), stops=stops, notes=notes)
    shown = _changed(
        shown,
        reason=report.reason and reword(report.reason),
        figures=list(screened_figures(report, shown, withheld)),
        findings=[_changed(each, text=reword(each.text)) for each in report.findings],
        checks=[_changed(each, text=reword(each.text)) for each in report.checks],
        notes=list(map(reword, report.notes)),
        search=search,
    )
    return shown if shown == report else _changed(shown, notes=[*shown.notes, withheld_note(floor)])


def screened_rounds(
    rounds: Sequence[RoundResult], left_out: LeftOut | None, data: Data, floor: int
) -> list[RoundResult]:
    """An unfinished audit's rounds, as they may be saved."""
    if floor <= 1:
        return list(rounds)
    features = rounds[-1].evaluation.sensitive
    screen = _Screen(features, data, choose(features, data, [], floor), left_out)
    return [screen.round(record) for record in rounds]


def screened_left_out(left_out: LeftOut, data: Data, floor: int) -> LeftOut:
    """The rows that a dry run leaves out, as they may be shown."""
    if floor <= 1:
        return left_out
    return _Screen({}, data, choose({}, data, [], floor), None).left_out(left_out)


def screened_disparity(found: Disparity, floor: int) -> Disparity:
    """The result of a score test, as it may be shown."""
    if floor <= 1:
        return found
    features = {"tested": found}
    return _Screen(features, None, choose(features, None, [], floor), None).features(features)["tested"]


def withheld_note(floor: int) -> str:
    return (
        f"Some figures are withheld or rounded, so that none describes fewer than {floor} people (report.min_cell), "
        "by subtraction either. A smaller group or segment is not named. The verdict rests on the whole figures."
    )


class _Screen:
    """Applies one choice of withheld cells to each part of a result."""

    def __init__(
        self,
        features: Mapping[str, Disparity],
        data: Data | None,
        withheld: Withheld,
        left_out: LeftOut | None,
        dropped_from_test: int = 0,
    ) -> None:
        self.withheld, self._floor, self._features, self._data = withheld, withheld.floor, features, data
        self._layout = Layout(data, {}, {})
        losses = left_out.by_group if left_out else {}
        self.rare_labels = {
            *(
                (place.feature, place.group)
                for place in withheld.cells
                if not place.column and withheld.is_small(place)
            ),
            *((name, loss.label) for name, each in losses.items() for loss in each if (loss.rows or 0) < self._floor),
            *((name, label) for name, found in features.items() for label in found.joined),
        }
        # Rows with no group count in the score's overall figures. Any of these counts may be theirs.
        ungrouped = [loss.lost or 0 for each in losses.values() for loss in each if loss.label == MISSING]
        ungrouped += [dropped_from_test, *([left_out.only_at_ml, *left_out.reasons.values()] if left_out else [])]
        self._rounds_totals = withheld.an_outcome_in_all_rows or any(map(self._is_few, ungrouped))

    def _is_few(self, rows: float) -> bool:
        return 0 < rows < self._floor

    def _overall(self, share: float, rows: int) -> float:
        """A share of all rows. Less the groups' own, it would describe the few others, so its last digit spans more."""
        return round(share, _places_of_total(rows, self._floor)) if self._rounds_totals else share

    def evaluation(self, figures: Evaluation) -> Evaluation:
        shown = _changed(figures, sensitive=self.features(figures.sensitive))
        if figures.traits and (rates := figures.traits.possible_rates):
            rounded = tuple(self._overall(rate, figures.rows) for rate in rates)
            shown = _changed(shown, traits=figures.traits.model_copy(update={"possible_rates": rounded}))
        has_error_rates = any(
            each.deserving is not None for found in figures.sensitive.values() for each in found.groups
        )
        if figures.accuracy is not None and has_error_rates:
            shown = _changed(shown, accuracy=self._overall(figures.accuracy, figures.rows))
        return shown

    def features(self, features: Mapping[str, Disparity]) -> dict[str, Disparity]:
        shown = {name: self._disparity(name, found) for name, found in features.items()}
        curves = _Curves(shown, self._floor).thinned(filter(self._layout.is_crossed, shown))
        for name, found in shown.items():
            groups = [_changed(group, calibration_curve=curves[name, group.group]) for group in found.groups]
            shown[name] = _changed(found, groups=groups)
        return shown

    def _disparity(self, name: str, found: Disparity) -> Disparity:
        gone, uncompared = self.withheld.groups(name), self._uncompared(name)
        columns = {
            column: _changed(
                evidence,
                group=None if self.withheld.is_small(Place(name, evidence.group or "")) else evidence.group,
                gap=_without(evidence.gap, uncompared),
                auc_by_group=_without(evidence.auc_by_group, gone),
            )
            for column, evidence in found.columns.items()
        }
        best = next((group.group for group in found.against_best if group.reference), None)
        unjudged = None if self.withheld.unjudged(name) else found.unjudged
        if unjudged and any(self.withheld.error_rates(name, each.group) for each in found.groups if not each.is_judged):
            unjudged = _lacking(unjudged, "error rates")
        return _changed(
            found,
            groups=[self._across_segments(name, group, found) for group in self._groups(name, found.groups)],
            against_best=[] if best in gone else self._groups(name, found.against_best),
            unjudged=unjudged,
            segments={column: self._segments(name, column, found) for column in found.segments},
            cut_offs=[_changed(each, groups=self._groups(name, each.groups)) for each in found.cut_offs],
            parity_test=_vaguer_test(found.parity_test, gone) if gone else found.parity_test,
            predicted_r2=_without(found.predicted_r2, self._withheld_terms(name, found.predicted_r2)),
            regressions=[] if gone else found.regressions,
            columns=columns,
            joint_proxy=None if found.joint_proxy and found.joint_proxy.group in gone else found.joint_proxy,
            gap=_without(found.gap, uncompared),
            unexplained_gap=_without(found.unexplained_gap, uncompared),
        )

    def _uncompared(self, name: str) -> set[str]:
        """The groups whose figures against the reference are withheld: all of them, if the reference's own are."""
        gone, groups = self.withheld.groups(name), self._features[name].groups if name in self._features else []
        return (
            {each.group for each in groups} if any(each.reference and each.group in gone for each in groups) else gone
        )

    def _groups(self, name: str, groups: Sequence[Group], column: str = "", level: str = "") -> list[Group]:
        """One table's groups. A group that too few people have is not even named."""
        gone = {group.group for group in groups if Place(name, group.group, column, level) in self.withheld}
        lacks_reference = any(group.reference and group.group in gone for group in groups)
        shown = []
        for group in groups:
            if self.withheld.is_small(Place(name, group.group)):
                continue
            if group.group in gone:
                shown.append(_blank(group))
                continue
            if lacks_reference and group.has_enough_rows:
                if group.status is GroupStatus.REFERENCE_HAS_NO_APPROVALS:
                    group = _changed(group, status_text=GroupStatus.OK.value)
                group = _lacking(group, "comparison")
            if self.withheld.error_rates(name, group.group):
                group = _lacking(group, "error rates")
            if self.withheld.calibration(name, group.group):
                group = _lacking(group, "calibration")
            shown.append(group)
        return shown

    def _segments(self, name: str, column: str, found: Disparity) -> dict[str, Segment]:
        named = [group for group in found.groups if not self.withheld.is_small(Place(name, group.group))]
        blurred = {group.group for group in named if self._rests_on_withheld(name, group, column, found)}
        keeps_error_rates = self._has_safe_error_rates(column)
        shown = {}
        for level, segment in found.segments[column].items():
            if self.withheld.is_small(Place("", "", column, level)):
                continue
            groups = {group.group: group for group in self._groups(name, segment.groups, column, level)}
            if any(Place(name, group.group, column, level) in self.withheld for group in segment.groups):
                # An empty cell is withheld too, or the gaps in the table would say who is in the segment.
                groups = {group.group: groups.get(group.group) or _blank(group) for group in named}
            for label, group in groups.items():
                if label in blurred and group.differs_p is not None:
                    group = _changed(group, differs_p=first_digit(group.differs_p))
                groups[label] = group if keeps_error_rates else _lacking(group, "error rates")
            shown[level] = _changed(segment, groups=list(groups.values()))
        return shown

    def _has_safe_error_rates(self, column: str) -> bool:
        """Whether a column's cells keep their error rates. Nothing judges those, so they stay or go all together."""
        if self.withheld.by_outcome or any(place.column == column for place in self.withheld.cells):
            return False
        for found in self._features.values():
            if any(rows_by_outcome(group).get("unknown") for group in found.groups):  # no cell records how many it has
                return False
            for group in (group for segment in found.segments.get(column, {}).values() for group in segment.groups):
                if any(self._is_few(rows) for kind, rows in rows_by_outcome(group).items() if kind != "unknown"):
                    return False
        return True

    def _rests_on_withheld(self, name: str, group: Group, column: str, found: Disparity) -> bool:
        """Whether the figures that compare a group's segments take in a withheld cell, its own or the reference's."""
        labels = [group.group, *(each.group for each in found.groups if each.reference)]
        return any(
            Place(name, label, column, level) in self.withheld for label in labels for level in found.segments[column]
        )

    def _across_segments(self, name: str, group: Group, found: Disparity) -> Group:
        within = dict(group.within)
        for column, exact in group.within.items():
            if self._rests_on_withheld(name, group, column, found):
                ratio = exact.ratio and exact.ratio.rounded(places_for(group.size))
                within[column] = Within(ratio=ratio, differs_p=exact.differs_p and first_digit(exact.differs_p))
        return _changed(group, within=within)

    def round(self, record: RoundResult) -> RoundResult:
        uncompared = {label for name in self._features for label in self._uncompared(name)}
        return _changed(
            record,
            tests={name: self._coefficients(name, test, record) for name, test in record.tests.items()},
            evaluation=self.evaluation(record.evaluation),
            worse_off=[sentence for sentence in record.worse_off if not names_any(sentence, uncompared)],
        )

    def _withheld_terms(self, name: str, terms: Iterable[str]) -> set[str]:
        """The feature's terms that describe a withheld group, or a crossed one that only the training rows have."""
        gone = self.withheld.groups(name) | {label for feature, label in self.rare_labels if feature == name}
        examined = {group.group for group in self._features[name].groups}
        labels = {term: term.removeprefix(f"{name}=") for term in terms if term.startswith(f"{name}=")}
        is_crossed = self._layout.is_crossed(name)
        return {term for term, label in labels.items() if label in gone or (is_crossed and label not in examined)}

    def _coefficients(self, name: str, test: CoefficientTest, record: RoundResult) -> CoefficientTest:
        own = [term for term in test.coef if term not in record.model.coef]
        gone, withheld = self._withheld_terms(name, own), self.withheld.groups(name)
        has_shown_baseline = any(
            f"{name}={group.group}" not in own for group in self._features[name].groups if group.group not in withheld
        )
        if (gone or withheld) and not has_shown_baseline:  # the intercept is the baseline's, and terms are against it
            gone = {*own, INTERCEPT.name}
        by_term = {field: _without(getattr(test, field), gone) for field in ("coef", "se", "wald", "p", "p_adjusted")}
        return _changed(test, **by_term)

    def search(self, search: Search) -> Search:
        def is_shown(change: GroupChange) -> bool:
            return change.group not in self._uncompared(change.sensitive)

        # The lowest ratio over the groups may be that of a withheld one.
        lacks_ratios = any(
            group.has_enough_rows and group.group in self._uncompared(name)
            for name, found in self._features.items()
            for group in found.groups
        )

        def candidate(each: Alternative) -> Alternative:
            accuracy, rate = (self._overall(share, search.test_rows) for share in (each.accuracy, each.approval_rate))
            each = _changed(each, accuracy=accuracy, approval_rate=rate)
            if not lacks_ratios:
                return each
            return _changed(each, air=each.air and round(each.air, 2), gain=each.gain and each.gain.rounded(2))

        if confirmed := search.confirmation:
            furthest = confirmed.furthest if confirmed.furthest and is_shown(confirmed.furthest) else None
            confirmed = _changed(confirmed, furthest=furthest, groups=list(filter(is_shown, confirmed.groups)))
        current = search.current and candidate(search.current)
        candidates = list(map(candidate, search.candidates))
        return _changed(search, confirmation=confirmed, current=current, candidates=candidates)

    def left_out(self, left_out: LeftOut) -> LeftOut:
        labels = {name: [loss.label for loss in each] for name, each in left_out.by_group.items()}
        layout = Layout(self._data, labels, {name: found.joined for name, found in self._features.items()})
        gone = withheld_losses(left_out.by_group, layout, self.withheld)
        by_group = {
            name: [
                _uncounted(loss) if Place(name, loss.label) in gone else loss
                for loss in each
                if (loss.rows or 0) >= self._floor
            ]
            for name, each in left_out.by_group.items()
        }
        by_outcome, by_decision = self._by_result(left_out.by_outcome), self._by_result(left_out.by_decision)
        shown = _changed(left_out, by_group=by_group, by_outcome=by_outcome, by_decision=by_decision)
        reword = Sentences((), vaguer_warnings(left_out, shown, self._floor))
        return _changed(shown, warnings=list(map(reword, left_out.warnings)))

    def _by_result(self, losses: list[Loss]) -> list[Loss]:
        """The results of the rows that were left out are a figure of those rows, so there must be enough of them."""
        known = [loss for loss in losses if loss.label != MISSING]
        counts = sum(loss.lost or 0 for loss in known), sum(loss.filtered or 0 for loss in known)
        return list(map(_uncounted, losses)) if any(map(self._is_few, counts)) else losses


class _Curves:
    """The groups' calibration curves. A point that one lacks follows from its group's total, or from its bin's."""

    def __init__(self, features: Mapping[str, Disparity], floor: int) -> None:
        self._floor = floor
        self._groups = {(name, group.group): group for name, found in features.items() for group in found.groups}
        self._points = {
            key: [point for point in group.calibration_curve if point.rows >= floor]
            for key, group in self._groups.items()
        }
        self._centres = [point.expected for point in max(self._points.values(), key=len, default=[])]

    def thinned(self, crossed: Iterable[str]) -> dict[tuple[str, str], list[CalibrationPoint]]:
        """The curves without the points that would give away a small one. A crossed feature keeps all or none."""
        while found := self._telling_points():
            key, point = min(found, key=lambda each: each[1].rows)
            self._points[key].remove(point)
        for name in crossed:
            own = [key for key in self._points if key[0] == name]
            if any(len(self._points[key]) < len(self._centres) for key in own):
                self._points |= {key: [] for key in own}
        return self._points

    def _telling_points(self) -> list[tuple[tuple[str, str], CalibrationPoint]]:
        """The points of some group, or of some feature's bin, that fall just short of a known total."""
        bins: dict[float, dict[str, list[tuple[tuple[str, str], CalibrationPoint]]]] = {}
        for key, points in self._points.items():
            left = (self._groups[key].known_outcomes or 0) - sum(point.rows for point in points)
            if points and 0.5 < left < self._floor:
                return [(key, point) for point in points]
            for point in points:
                centre = min(self._centres, key=lambda each: abs(each - point.expected))
                bins.setdefault(centre, {}).setdefault(key[0], []).append((key, point))
        for by_feature in bins.values():
            rows = {name: sum(point.rows for _, point in own) for name, own in by_feature.items()}
            for name, own in by_feature.items():
                if any(0 < other - rows[name] < self._floor for other in rows.values()):
                    return own
        return []


def _changed(record: R, **fields: object) -> R:
    """The record with these fields. One that stays as it is stays unset too, and so out of the file."""
    return record.model_copy(update={name: new for name, new in fields.items() if new != getattr(record, name)})


def _without(figures: Mapping[str, float], gone: set[str]) -> dict[str, float]:
    return {label: figure for label, figure in figures.items() if label not in gone}


def _blank(group: Group) -> Group:
    return Group(group=group.group, rows=None, reference=group.reference, smd=None, status=GroupStatus.WITHHELD.value)


def _lacking(group: Group, part: WithheldPart) -> Group:
    """The group without some figures, and marked so if it had any of them."""
    empty = _blank(group)
    shown = _changed(group, **{name: getattr(empty, name) for name in Group.fields_of(part)})
    return group if shown == group else _changed(shown, withheld=[*group.withheld, part])


def _uncounted(loss: Loss) -> Loss:
    return Loss(label=loss.label, rows=None, filtered=None, lost=None)


def _vaguer_test(test: ParityResult, gone: set[str]) -> ParityResult:
    """The statistic is the largest of the groups' own, and a warning may quote a group's size."""
    warnings = dict.fromkeys(_UNTESTED if names_any(warning, gone) else warning for warning in test.warnings)
    statistic, p_value = (each and first_digit(each) for each in (test.statistic, test.p_value))
    return _changed(test, statistic=statistic, p_value=p_value, warnings=list(warnings))
