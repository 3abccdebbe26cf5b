"""The redlining screen as the page, the workbook and the terminal show it."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._records.base import Json
from .._records.figures import Figure, Status
from .._records.redlining import Area, Counted, PeerComparison
from .._records.report import Report
from .._verdict.redlining import MEASURE_OF, WHY_UNJUDGED
from .._wording import beside, counted
from .charts import round_ticks

_WORDS: dict[Status, str] = {"beyond": "Fails", "open": "Open", "noted": "Not cleared", "within": "Meets"}
_TONES = {"beyond": "hit", "open": "doubt"}


@dataclass(frozen=True)
class AreaStanding:
    """One row of the table of areas: an area's applications, or its loans."""

    area: Area
    kind: Counted
    compared: PeerComparison
    figure: Figure | None

    @property
    def name(self) -> str:
        return "All areas" if self.area.area is None else self.area.area

    @property
    def words(self) -> str:
        if self.compared.unjudged:
            return f"Not judged: {WHY_UNJUDGED[self.compared.unjudged]}"
        assert self.figure is not None
        return _WORDS[self.figure.status] + (", accepted" if self.figure.accepted else "")

    @property
    def tone(self) -> str:
        return _TONES.get(self.figure.status, "") if self.figure else ""


def area_standings(report: Report) -> list[AreaStanding]:
    if report.redlining is None or report.scenario.redlining is None:
        return []
    figures, column = {(each.segment, each.measure): each for each in report.figures}, report.scenario.redlining.area
    return [
        AreaStanding(area, kind, each, figures.get((area.segment(column), MEASURE_OF[kind])))
        for area in report.redlining.places
        for kind, each in area.comparisons.items()
    ]


def share_ticks(rows: list[AreaStanding]) -> list[float]:
    """The scale that an area's chart needs, from 0 to the highest share."""
    volumes = [
        each for row in rows for each in (row.compared.lender, row.compared.peers, *row.compared.each_peer.values())
    ]
    return round_ticks(0, max(each.share for each in volumes if each))


def area_lines(report: Report) -> Iterator[str]:
    """The table of areas, for the terminal."""
    yield "Share in majority-minority tracts:"
    for row in area_standings(report):
        each, facts = row.compared, ""
        if each.lender and each.peers and (ratio := each.ratio):
            facts = f"{each.lender.share:.1%} of {each.lender.total:,}, against {each.peers.share:.1%} for "
            facts += f"{counted(row.area.peer_count, 'peer')}, ratio "
            facts += f"{beside(ratio.value, report.scenario.policy.least_air)} ({ratio.low:.2f} to {ratio.high:.2f}). "
        yield f"  {row.name}, {row.kind}: {facts}{row.words}."


def area_rows(report: Report) -> Iterator[Json]:
    for row in area_standings(report):
        fields = row.compared.model_dump(exclude={"unjudged", "each_peer"})
        volumes = {
            f"{who}_{key}": value for who in ("lender", "peers") for key, value in (fields.pop(who) or {}).items()
        }
        place = {"area": row.name, "counted": row.kind, "status": row.words, "peers": row.area.peer_count}
        yield place | volumes | fields


def peer_rows(report: Report) -> Iterator[Json]:
    for row in area_standings(report):
        for name, volume in row.compared.each_peer.items():
            yield {"area": row.name, "counted": row.kind, "peer": name} | volume.model_dump()
