"""The redlining screen's ratios as figures under the one rule, and those figures in words."""

from .._records.figures import Figure, Measure, worst_first
from .._records.redlining import MAJORITY_MINORITY, TRACTS, Area, Counted, PeerComparison, RedliningScreen, Unjudged
from .._records.report import Check, Finding, Report
from .._scenario.policy import PolicySettings
from .._wording import beside, counted, first_names
from .rule import Question, judged

MEASURE_OF: dict[Counted, Measure] = {"applications": "redlining_applications", "loans": "redlining_loans"}
WHY_UNJUDGED: dict[Unjudged, str] = {
    "few rows": "the lender or its peers have too few to show",
    "no peers": "the lender has no peers",
    "no such tracts": "the peers have none in majority-minority tracts",
}
_NOTHING_JUDGED = (
    "No area could be judged for redlining. Check that the table has other lenders' applications, and that "
    "redlining.minority_share is the tract's share of minority residents, or list redlining.peers."
)


def redlining_figures(screen: RedliningScreen, column: str, policy: PolicySettings) -> list[Figure]:
    """Any area can fail. As with segments, only the figure over all of them must be cleared."""
    compared = [
        (area, kind, each) for area in screen.places for kind, each in area.comparisons.items() if not each.unjudged
    ]
    level = policy.significance / max(1, len(compared))
    questions = [
        Question(
            sensitive=TRACTS,
            group=MAJORITY_MINORITY,
            segment=area.segment(column),
            measure=MEASURE_OF[kind],
            figure=each.ratio,
            p=each.p,
            limit=policy.air,
            adverse="low",
            level=level,
            excused="segment" if screen.across and area is not screen.across else None,
            cannot_fail="peers differ" if each.spread_p is not None and each.spread_p >= level else None,
        )
        for area, kind, each in compared
    ]
    return worst_first(judged(questions))


def coverage(screen: RedliningScreen) -> tuple[Check, list[Finding]]:
    """The check that there was something to judge, with its finding if there was not."""
    count = sum(not area.applications.unjudged for area in screen.areas)
    text = f"{count:,} of the lender's {counted(len(screen.areas), 'area')} could be judged."
    check = Check(name="peers", held=count > 0, text=text)
    return check, [] if count else [Finding(kind="check", sensitive=None, check=check.name, text=_NOTHING_JUDGED)]


def unjudged_areas(screen: RedliningScreen, figures: list[Figure]) -> list[str]:
    """A sentence for each reason why the lack of a finding in some areas means little."""
    areas: dict[str, list[str]] = {}
    for area in screen.areas:
        for kind, each in area.comparisons.items():
            if each.unjudged:
                start = "Not judged" if kind == "applications" else "Loans are not judged"
                areas.setdefault(f"{start}, since {WHY_UNJUDGED[each.unjudged]}", []).append(str(area.area))
                break
    for figure in (each for each in figures if each.status == "noted"):
        name = str(figure.segment).partition("=")[2]
        areas.setdefault("Areas that are too uncertain to clear on their own", []).append(name)
    return [f"{why}: {first_names(list(dict.fromkeys(names)))}." for why, names in areas.items()]


def comparison_of(figure: Figure, report: Report) -> tuple[Area, Counted, PeerComparison]:
    """The counts behind a figure."""
    assert report.redlining is not None and report.scenario.redlining is not None
    column = report.scenario.redlining.area
    area = next(each for each in report.redlining.places if each.segment(column) == figure.segment)
    kind = next(kind for kind, measure in MEASURE_OF.items() if measure == figure.measure)
    return area, kind, area.comparisons[kind]


def redlining_sentence(figure: Figure, report: Report) -> str:
    area, kind, each = comparison_of(figure, report)
    assert each.lender and each.peers and each.ratio
    limit, ratio = report.scenario.policy.least_air, each.ratio
    where = "Across the areas" if area.area is None else f"In area “{area.area}”"
    said = f"{where}, {each.lender.share:.1%} of the lender's {each.lender.total:,} {kind} are in majority-minority "
    said += f"tracts, against {each.peers.share:.1%} for its {counted(area.peer_count, 'peer')}. "
    said += (
        f"{'Area by area, that' if area.area is None else 'That'} is {beside(ratio.value, limit)} times their share "
    )
    said += f"({ratio.low:.2f} to {ratio.high:.2f}), and the policy asks for {limit:g}."
    if figure.status == "beyond":
        return f"Possible redlining. {said} It is about {each.shortfall:,.0f} {kind} short."
    if figure.reason == "peers differ":
        return f"{said} The peers differ so much among themselves that this neither shows redlining nor rules it out."
    return f"{said} The {kind} are too few to show redlining, or to rule it out."
