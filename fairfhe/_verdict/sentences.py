"""A figure in words. They are built from the report as it may be shown, so they quote nothing that it withholds."""

from collections.abc import Callable
from operator import attrgetter

from .._records.figures import MEASURES, Figure, Measure
from .._records.report import Report, about_event, noun
from .._scenario.policy import end_of, start_of
from .._wording import beside, money, price_gap
from .redlining import redlining_sentence

_WHY_OPEN = {
    "unnamed": "The scenario does not name this comparison, so it cannot fail. Name it, in data.crossed, parity.cuts "
    "or segments.by, to have it judged.",
    "no controls": "Nothing is held equal, so this cannot fail. Name the applicants' credit factors in parity.given.",
    "shares": "The groups are known only as probabilities, and those do not settle it.",
    "few clusters": "One of the two groups lies nearly all in one or two clusters, so its error cannot be estimated. "
    "Name a finer column in parity.cluster, or remove that setting.",
    "small levels": "With so few rows for each level or other control, an odds ratio lies too far from 1, and the true "
    "one may be within the limit. Join small levels with data.merge, or hold a coarser column equal.",
    "repeated rows": "Some ids are on several rows, and those could have made this figure. Remove the repeats.",
    "mixed units": "The score seems to hold a code or a second unit, and that could have made this figure.",
    "uncertain": "The rows are too few to settle it.",
}


class Sentence:
    """The words for one figure."""

    def __init__(self, figure: Figure, report: Report) -> None:
        self._figure, self._scenario = figure, report.scenario
        self._report = report
        self._pricing = None if figure.score else report.scenario.pricing
        self._found = report.features_of(figure.score).get(figure.sensitive)
        self._is_decision, self._figures = not figure.score and noun(report) in ("decision", "event"), report.figures
        # The two groups' own figures, where the report shows them for these rows.
        self._own = self._found.group_in(figure.group, figure.segment) if self._found else None
        self._other = self._found.group_in(figure.against, figure.segment) if self._found else None
        self._value, self._against = figure.value or 0.0, f"“{figure.against}”"
        self._limit = 0.0 if figure.limit is None else start_of(figure.limit)

    def __str__(self) -> str:
        figure = self._figure
        if MEASURES[figure.measure].kind == "redlining":
            return redlining_sentence(figure, self._report)
        of_columns = _OF_COLUMNS.get(figure.measure)
        if of_columns:
            said = of_columns(figure)
        elif figure.measure == "direct_use":
            said = f"The {'decision' if self._is_decision else 'score'} uses {figure.sensitive} itself."
        elif figure.value is None:
            lacking = "could not be cleared" if figure.rounded else "could not be computed"
            what = "is beyond the limit" if figure.status == "beyond" else lacking
            said = f"{self._opening('For')}, {figure.noun} against {self._against} {what}."
        else:
            said = _OF_GROUPS.get(figure.measure, Sentence.plain)(self)
        withheld = "The exact figures are withheld, to protect a small group." if figure.rounded else ""
        why_open = _WHY_OPEN.get(figure.reason or "") if figure.status == "open" else ""
        if figure.event and not figure.is_of_event:
            said = about_event(figure.event, said)
        return " ".join(filter(None, [said, figure.detail, withheld, why_open]))

    def _opening(self, first: str = "") -> str:
        """Says who the figure is about, and among which rows."""
        figure = self._figure
        column, _, level = (figure.segment or "").partition("=")
        where = f"Where {column} is “{level}”" if level else f"With the same {column}" if column else ""
        clauses = [each for each in (where, f"Under {figure.score}" if figure.score else "", first) if each]
        who = f"{'borrowers' if self._pricing else 'applicants'} with {figure.sensitive} “{figure.group}”"
        text = ", ".join(each[0].lower() + each[1:] for each in clauses) + (
            " " if first == "For" else ", " * bool(clauses)
        )
        text += who
        return text[0].upper() + text[1:]

    def _range(self, turn: Callable[[float], float] = float, form: str = ".2f") -> str:
        figure = self._figure
        if figure.low is None or figure.high is None or figure.rounded:
            return ""
        low, high = sorted([turn(figure.low), turn(figure.high)])
        return f" ({low:{form}} to {high:{form}})"

    def _number(self, value: float, limit: float) -> str:
        return f"about {value:.2g}" if self._figure.rounded else beside(value, limit)

    def _asks(self, verb: str, turn: Callable[[float], float] = float) -> str:
        """The limit. An open figure may be within it, and yet not rule out what a pass must."""
        limit = self._figure.limit
        assert limit is not None
        said = f"The policy {verb} {turn(start_of(limit)):.3g}"
        if self._figure.status == "open" and end_of(limit) != start_of(limit):
            said += f", and a pass must rule out {turn(end_of(limit)):.3g}"
        return said + "."

    def plain(self) -> str:
        """The sentence of a measure that has no words of its own."""
        value = f"{self._number(self._value, self._limit)}{self._range()}"
        said = f"{self._opening('For')}, {self._figure.noun} against {self._against} is {value}."
        return f"{said} {self._asks('sets a limit of')}"

    def ratio(self) -> str:
        figure, own, other = self._figure, self._own, self._other
        if not self._value:
            rows = f", in {own.size:,.0f} rows" if own and own.rows else ""
            rate = f"{other.approval_rate.value:.0%} of " if other and other.approval_rate else "some of "
            return f"{self._opening()} are never approved{rows}, against {rate}{self._against}."
        how = ", estimated by regression on the shares," if own and own.adverse_impact_ratio_linear else ""
        best = ", the best-treated group" if other and own and not (other.reference or own.reference) else ""
        times = f"{self._number(self._value, self._limit)} times as often as {self._against}{best}{self._range()}"
        if figure.measure == "air_of_applications":
            opening = self._opening("Counting the files that were neither approved nor denied")
            return f"{opening} are approved{how} {times}. {self._asks('asks for')}"
        denials = "" if how else self._denials()
        return f"{self._opening()} are approved{how} {times}.{denials} {self._asks('asks for')}"

    def _denials(self) -> str:
        own, other = self._own, self._other
        if not (self._is_decision and own and other and own.approval_rate and other.approval_rate):
            return ""
        if own.event_rate and other.event_rate:
            return f" Their rate is {own.event_rate.value:.1%}, against {other.event_rate.value:.1%}."
        return f" {1 - own.approval_rate.value:.1%} were denied, against {1 - other.approval_rate.value:.1%}."

    def mean(self) -> str:
        how = ", estimated by regression on the shares" if self._own and self._own.smd_linear else ""
        distance = f"{self._number(abs(self._value), self._limit)} standard deviations"
        is_behind = self._value < 0
        side = "worse" if is_behind else "better"
        if self._pricing:
            gap = None if how else self._raw_gap()
            amount = distance if gap is None else f"{price_gap(gap, self._pricing.unit)}, or {distance},"
            fare = f"pay {amount} {'more' if is_behind else 'less'} than {self._against}{how}, with nothing held equal."
        elif self._is_decision:
            size = self._number(abs(self._value), self._limit)
            fare = f"fare {side} than {self._against}, by a mean difference of {size}{how}.{self._denials()}"
        else:
            fare = f"score {distance} {side} than {self._against}{how}."
        return f"{self._opening()} {fare} {self._asks('allows')}"

    def _raw_gap(self) -> float | None:
        own, other = self._own, self._other
        if self._figure.rounded or own is None or other is None or own.mean is None or other.mean is None:
            return None
        return abs(own.mean - other.mean)

    def odds(self) -> str:
        def of_denial(ratio: float) -> float:
            return 1 / max(ratio, 1e-9)

        odds = self._number(of_denial(self._value), of_denial(self._limit))
        if event := self._figure.event:
            said = f"{self._held_equal()} have {odds} times the odds of “{event}” that {self._against} have"
            said += f"{self._range(of_denial)}.{self._denials()} {self._asks('allows', of_denial)}"
            if self._own and (excess := self._own.excess_denials or 0) >= 1:
                like = "like applicants had" if self._scenario.parity.held_equal else f"at the rate of {self._against}"
                said += f" They had about {money(excess)} more cases than {like}."
            return said + self._explained()
        said = f"{self._held_equal()} have {odds} times the odds of denial of {self._against}{self._range(of_denial)}."
        said += f" {self._asks('allows', of_denial)}"
        if self._is_decision and self._own and (excess := self._own.excess_denials or 0) >= 1:
            said += f" They had about {money(excess)} more denials than like applicants had."
        if (denials := self._denials()) and not self._has_its_own_sentence("air"):
            said += f" With nothing held equal,{denials}"
        return said + self._explained()

    def _has_its_own_sentence(self, measure: Measure) -> bool:
        """Whether the same two groups' figure of another measure has this one's status, and so is stated beside it."""
        matter = attrgetter("sensitive", "group", "against", "status")
        others = (each for each in self._figures if each.measure == measure and each.is_overall)
        return matter(self._figure) in map(matter, others)

    def gap(self) -> str:
        size, is_higher = abs(self._value), self._value >= 0
        interval = self._range(lambda bound: bound if is_higher else -bound, ".3g")
        about = "about " * self._figure.rounded
        if self._pricing:
            fare = f"pay {about}{price_gap(size, self._pricing.unit)} {'more' if is_higher else 'less'}"
        elif self._figure.event:
            fare = f"have it at a rate {about}{size:.3g} {'lower' if is_higher else 'higher'}"
        elif self._is_decision:
            is_better = is_higher == (self._figure.adverse == "low")
            fare = f"are approved at a rate {about}{size:.3g} {'higher' if is_better else 'lower'}"
        else:
            fare = f"score {about}{size:.3g} {'higher' if is_higher else 'lower'}"
        said = f"{self._held_equal()} {fare} than {self._against}{interval}."
        said += f" {self._asks('allows')}"
        if self._figure.status == "beyond" and self._own and self._own.harm and not self._figure.rounded:
            said += f" The gap costs them about {money(self._own.harm.value)} over their loans' terms."
        return said + self._explained()

    def outcome(self) -> str:
        points = f"{self._number(100 * self._value, 100 * self._limit)} points"
        if self._figure.measure == "false_denials":
            fare = f"whose outcome was favourable are denied {points} more often than those of {self._against}"
        else:
            fare = f"are underrated by the score, against their true outcomes, by {points} more than {self._against}"
        is_weighted = self._found and self._found.probabilistic
        fare += ", weighted by the shares" if is_weighted else self._range(lambda share: 100 * share, ".1f")
        return f"{self._opening()} {fare}. {self._asks('allows', lambda share: 100 * share)}"

    def _held_equal(self) -> str:
        return self._opening("With the controls held equal" if self._scenario.parity.held_equal else "")

    def _explained(self) -> str:
        own = next((each for each in (self._own, self._other) if each and not each.reference), None)
        if own is None or own.explained_gap is None or not (own.adjusted_gap and own.adjusted_gap.value):
            return ""
        share = min(1.0, max(0.0, 1 - own.explained_gap / own.adjusted_gap.value))
        return f" About {share:.0%} of that gap goes with {', '.join(self._scenario.parity.explain)}."


def _proxy(figure: Figure) -> str:
    is_it = "is" if figure.status == "beyond" else "may be"
    tells = f"tells “{figure.group}” from the rest with an AUC of {figure.value or 0:.2f}"
    if figure.column is None:
        are_they = "are" if figure.status == "beyond" else "may be"
        return f"The columns together {are_they} a proxy for {figure.sensitive}: a weighted sum of them {tells}."
    return f"{figure.column} {is_it} a proxy for {figure.sensitive}: it alone {tells}."


_OF_GROUPS: dict[Measure, Callable[[Sentence], str]] = {
    "air": Sentence.ratio,
    "air_of_applications": Sentence.ratio,
    "smd": Sentence.mean,
    "adjusted_odds_ratio": Sentence.odds,
    "adjusted_gap": Sentence.gap,
    "false_denials": Sentence.outcome,
    "calibration": Sentence.outcome,
}
_OF_COLUMNS: dict[Measure, Callable[[Figure], str]] = {
    "proxy_auc": _proxy,
    "joint_proxy_auc": _proxy,
    "power_lost": lambda each: (
        f"{each.column} is a proxy for {each.sensitive}: it loses {each.value:.0%} of its predictive power once "
        f"{each.sensitive} is known."
    ),
    "kept_term": lambda each: (
        f"{each.column} is kept, although its coefficient moves when {each.sensitive} is added to the model."
    ),
    "parity_test": lambda each: (
        f"With the controls held equal, the groups of {each.sensitive} differ by more than their average gaps explain "
        "(by the parity test, p < 0.001)."
    ),
}
