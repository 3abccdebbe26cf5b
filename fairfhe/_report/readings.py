"""A judged figure as a table or a list gives it: in a few words, and in the terms that a lender uses."""

from collections.abc import Callable
from dataclasses import dataclass

from .._scenario.policy import Limit, end_of, start_of
from .figure_record import RATIOS, Figure, Measure
from .wording import beside, gap_format

_NAMES: dict[Measure, str] = {
    "air": "ratio of approvals",
    "air_of_applications": "ratio of approvals over all applications",
    "smd": "mean difference",
    "adjusted_odds_ratio": "odds of denial",
    "adjusted_gap": "adjusted gap",
    "parity_test": "parity test",
    "false_denials": "gap in false denials",
    "calibration": "gap in calibration",
    "proxy_auc": "AUC",
    "joint_proxy_auc": "columns' joint AUC",
    "power_lost": "power lost",
    "direct_use": "direct use",
    "kept_term": "flagged term",
}
_MOST_ODDS = 1000  # of denial, which have no bound where those of approval may be 0


@dataclass(frozen=True)
class Reading:
    """The parts of one figure as text. A part that the figure lacks is empty."""

    name: str
    where: str  # the rows, the column or the other group, if they are not the usual ones
    value: str
    interval: str
    limit: str
    to_rule_out: str  # for a pass, if that is not the limit itself

    def __str__(self) -> str:
        parts = self.name, self.where, self.value or "with no value", self.interval and f"({self.interval})"
        return " ".join(filter(None, parts))


def reading(figure: Figure, reference: str | None) -> Reading:
    """`reference` is the group that the reader takes a figure to be against."""
    column, _, level = (figure.segment or "").partition("=")
    places = [
        f"of {figure.column}" if figure.column else "",
        f"against {figure.against}" if figure.against not in (None, reference) else "",
        f"where {column} is {level}" if level else f"with the same {column}" if column else "",
    ]
    if (limit := signed_limit(figure)) is not None:
        limit = _shown(figure, limit)
    form = gap_format(limit or figure.value or 1) if figure.measure == "adjusted_gap" else ".2f"
    if figure.measure == "adjusted_gap" and limit:  # in one digit fewer, unless a number would seem to touch a limit
        short = gap_format(10 * limit)
        numbers = {format(each, short) for each in (figure.value, figure.low, figure.high) if each is not None}
        form = form if numbers & {format(each, short) for each in (limit, signed_limit(figure, end_of))} else short
    value = interval = ""
    if figure.value is not None:
        shown = _shown(figure, figure.value)
        if figure.rounded:
            value = f"about {shown:.2g}"
        else:
            value = beside(shown, limit) if form == ".2f" and limit is not None else format(shown, form)
    if figure.low is not None and figure.high is not None and figure.low != figure.high:
        low, high = sorted(_shown(figure, bound) for bound in (figure.low, figure.high))
        is_unbounded = figure.measure in RATIOS and high >= _MOST_ODDS
        interval = f"{low:{form}} or more" if is_unbounded else f"{low:{form}} to {high:{form}}"
    start, end = (_limit_text(figure, signed_limit(figure, part)) for part in (start_of, end_of))
    where = " ".join(filter(None, places))
    return Reading(_NAMES[figure.measure], where, value, interval, start, "" if end == start else end)


def _limit_text(figure: Figure, limit: float | None) -> str:
    if limit is None:
        return ""
    return format(float(f"{_shown(figure, limit):.3g}"), "+,g" if figure.measure == "adjusted_gap" else "g")


def signed_limit(figure: Figure, part: Callable[[Limit], float] = start_of) -> float | None:
    """One end of the figure's limit, on the side of parity that is adverse."""
    if figure.limit is None:
        return None
    return part(figure.limit) * (1 if figure.measure in RATIOS or figure.adverse == "high" else -1)


def _shown(figure: Figure, value: float) -> float:
    """The odds of approval are judged, and those of denial are shown."""
    return 1 / max(value, 1 / _MOST_ODDS) if figure.measure == "adjusted_odds_ratio" else value
