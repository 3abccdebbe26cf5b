"""The redlining screen: does a lender do as much of its business in majority-minority tracts as its peers?

A tract's share of minority residents is public, so there is no ML and no encryption.
"""

import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timezone

import numpy as np
import pandas as pd

from .._ckks.backend import derive
from .._errors import RunStatus
from .._records.base import Interval
from .._records.redlining import COUNTED, Area, Counted, PeerComparison, RedliningScreen, Unjudged, Volume
from .._records.report import CkksParameters, Cost, Encryption, Report, RowCounts
from .._rows.markets import Applications, read_applications
from .._stats.peers import Market, Spread, equal_shares_p, share_ratio, shortfall
from .._verdict.redlining import coverage, redlining_figures, unjudged_areas
from .._verdict.rule import verdict_of
from .._verdict.verdict import in_words
from .job import Outcome, Task
from .versions import library_versions


def conduct_redlining(task: Task) -> Outcome:
    started, cpu_started = time.perf_counter(), time.process_time()
    scenario, settings = task.scenario, task.scenario.redlining
    assert settings is not None
    applications = read_applications(task.table, scenario.data, settings)
    screen = _screen(applications, scenario.report.min_cell)
    figures = redlining_figures(screen, settings.area, scenario.policy)
    check, findings = coverage(screen)
    dropped, now = sum(screen.left_out.values()), datetime.now(timezone.utc)
    report = Report(
        format=1,
        verdict=verdict_of(figures, [check]),
        figures=figures,
        checks=[check],
        findings=findings,
        status=RunStatus.REVIEWED,
        reason=None,
        created=now.isoformat(timespec="seconds"),
        rows=RowCounts(read=task.table.rows, used=task.table.rows - dropped, dropped=dropped),
        test_rows=None,
        min_cell=scenario.report.min_cell,
        notes=applications.notes,
        perfect_proxies={},
        rounds=[],
        redlining=screen,
        checked=True,
        scores={},
        crypto=_no_encryption(),
        cost=_cost(time.perf_counter() - started, time.process_time() - cpu_started),
        scenario=scenario,
        data={"sha256": task.table.digest},
        seeds={},
        versions=library_versions("clear"),
    )
    uncovered = f" {check.text}" if unjudged_areas(screen, []) else ""
    return Outcome(in_words(report, now.date(), uncovered), None, None, {}, None, {})


def _screen(applications: Applications, floor: int) -> RedliningScreen:
    counts, lender = applications.counts, applications.lender
    own = counts.xs(lender, level=1)["applications"].sort_values(ascending=False, kind="stable")
    by_area = dict(iter(counts.groupby(level=0)))
    tables = {str(area): _with_peers(by_area[area].droplevel(0), applications) for area in own.index}
    compared = {kind: _comparisons(tables, kind, floor) for kind in COUNTED}

    def area_of(name: str | None, peers: int) -> Area:
        return Area(
            area=name, peer_count=peers, applications=compared["applications"][name], loans=compared["loans"][name]
        )

    areas = [area_of(name, len(table) - 1) for name, table in tables.items()]
    judged = [tables[str(area.area)] for area in areas if not area.applications.unjudged]
    across = area_of(None, len({name for table in judged for name in table.index[1:]})) if len(judged) > 1 else None
    return RedliningScreen(lender=lender, areas=areas, across=across, left_out=applications.left_out)


def _with_peers(area: pd.DataFrame, applications: Applications) -> pd.DataFrame:
    """The lender's row of an area's counts, and then its peers' rows."""
    volumes, lender = area["applications"], applications.lender
    if applications.peers:
        is_peer = area.index.isin(applications.peers)
    else:
        is_peer = volumes.between(volumes[lender] / 2, volumes[lender] * 2).to_numpy() & (area.index != lender)
    return area.loc[[lender, *area.index[is_peer]]]


def _comparisons(tables: dict[str, pd.DataFrame], kind: Counted, floor: int) -> dict[str | None, PeerComparison]:
    """The comparison in each area, and under None that across the judged ones."""
    compared: dict[str | None, PeerComparison] = {None: PeerComparison(unjudged="few rows")}
    markets, peers = {}, {}
    for name, table in tables.items():
        active = table[(table[kind] > 0) | (table.index == table.index[0])]
        market = Market(active[f"{kind}_in_tracts"].to_numpy(float), active[kind].to_numpy(float))
        if why := "no peers" if len(table) == 1 else _why_unjudged(market, floor):
            compared[name] = PeerComparison(unjudged=why)
        else:
            markets[name], peers[name] = market, _shown_peers(list(active.index), market, floor)
    spread = Spread.among(list(markets.values()))
    compared |= {name: _compare([market], spread, peers[name]) for name, market in markets.items()}
    if markets:
        compared[None] = _compare(list(markets.values()), spread, {})
    return compared


def _why_unjudged(market: Market, floor: int) -> Unjudged | None:
    if min(market.rows[0], market.rows[1:].sum()) < floor:
        return "few rows"
    return None if market.hits[1:].any() else "no such tracts"


def _shown_peers(lenders: Sequence[str], market: Market, floor: int) -> dict[str, Volume]:
    """The peers of `floor` rows or more, less the smallest if the others would follow from the total by subtraction."""
    order = 1 + np.argsort(market.rows[1:], kind="stable")
    hidden = int((market.rows[order] < floor).sum())
    hidden += bool(0 < market.rows[order[:hidden]].sum() < floor)
    return {lenders[place]: Volume.of(market.hits[place], market.rows[place]) for place in sorted(order[hidden:])}


def _compare(markets: Sequence[Market], spread: Spread | None, each_peer: dict[str, Volume]) -> PeerComparison:
    return PeerComparison(
        unjudged=None,
        lender=Volume.of(sum(each.hits[0] for each in markets), sum(each.rows[0] for each in markets)),
        peers=Volume.of(sum(each.hits[1:].sum() for each in markets), sum(each.rows[1:].sum() for each in markets)),
        each_peer=each_peer,
        ratio=Interval(*share_ratio(markets)),
        p=equal_shares_p(markets),
        shortfall=shortfall(markets),
        spread_p=spread.lower_p(markets) if spread else None,
    )


def _no_encryption() -> Encryption:
    return Encryption(
        backend="clear",
        encrypted=False,
        security_bits=0,
        refresh="none",
        solve="comp",
        refreshes=0,
        refresh_budget=0,
        bootstraps=0,
        parameters=CkksParameters(**asdict(derive("clear", "none", "comp")), lanes=1),
    )


def _cost(seconds: float, cpu_seconds: float) -> Cost:
    return Cost(
        seconds=round(seconds, 2),
        comp_cpu_seconds=round(cpu_seconds, 2),
        bytes_to_ml=0,
        bytes_to_comp=0,
        round_trips=0,
        fit_seconds=[],
        phase_seconds={},
        resumed_rounds=0,
        ml_cpu_seconds=None,
    )
