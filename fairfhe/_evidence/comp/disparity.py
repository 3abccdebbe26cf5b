"""One score against one sensitive feature, from its sums by group. They may have come in plain or encrypted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ..._protocol.messages import Outline
from ..._report.record import ColumnEvidence, Disparity, Evaluation, Group, ParityResult, Quality
from ..._scenario.settings import Scenario
from ..._stats.figures import GroupStatus, as_records, figures_from_sums
from ..._stats.shares import add_linear_ratio
from ..._types import Floats, Ints
from .adjustment import add_adjusted_gaps
from .membership import Membership
from .proxies import Telling

_GAP_DIGITS = 7  # of the range of the scores, which is far above CKKS's noise
_COUNT_PLACES = 4


@dataclass(frozen=True)
class GroupSums:
    outline: Outline
    membership: Membership
    shown: Ints  # the groups that were summed
    values: Floats  # a row for each of the portrait's vectors, and a column for each shown group
    weights: Floats | None = None  # of the rows, where Comp has them
    controlled: Floats | None = None  # the same, with 0 where a given column is missing

    @property
    def weight(self) -> Floats:
        """Of each shown group."""
        figures = self.outline.figures
        return np.asarray(self.values[figures.index("weight" if "weight" in figures else "rows")])


def figures_of(sums: GroupSums) -> pd.DataFrame:
    outline, membership = sums.outline, sums.membership
    if not len(sums.shown):
        return pd.DataFrame()
    terms, _, controls = np.split(sums.values, np.cumsum(outline.sizes)[:-1])
    by_term = dict(zip(outline.figures, terms, strict=True))
    for key in by_term.keys() - {"merit", "merit_squared"}:
        by_term[key] = np.abs(by_term[key].round(_COUNT_PLACES))
    names = [membership.names[group] for group in sums.shown.tolist()]
    figures = figures_from_sums(by_term, names, membership.reference)
    whole = len(names) == len(membership.names)
    if membership.probabilistic and whole and "approved" in by_term:
        weight = by_term.get("weight", by_term["rows"]).sum()
        effective_rows = weight**2 / by_term.get("weight_squared", by_term["rows"]).sum()
        add_linear_ratio(figures, membership.gram(sums.weights), by_term["approved"], effective_rows)
    if outline.controls and len(names) > 1:
        if membership.probabilistic and whole:
            add_adjusted_gaps(figures, outline, controls, membership.gram(sums.controlled))
        elif not membership.probabilistic:
            controls = controls if whole else _with_the_rest(controls, outline)
            add_adjusted_gaps(figures, outline, controls, np.diag(controls[1] * np.sqrt(outline.controlled_weight)))
    return figures


def _with_the_rest(controls: Floats, outline: Outline) -> Floats:
    """Over all rows, only the constant's sum is not zero."""
    totals = np.zeros(len(controls))
    totals[1] = np.sqrt(outline.controlled_weight)
    return np.column_stack([controls, totals - controls.sum(axis=1)])


def disparity_of(
    sums: GroupSums,
    figures: pd.DataFrame,
    test: ParityResult,
    tellings: Mapping[str, Telling | None],
    power_lost: Mapping[str, float],
    scenario: Scenario,
) -> Disparity:
    membership, parts = sums.membership, sums.outline.parts
    groups = [Group.model_validate(row) for row in as_records(figures.reset_index())]
    for group in sorted(set(range(len(membership.names))) - set(sums.shown.tolist())):
        rows, status = round(float(membership.sizes[group])), GroupStatus.WITHHELD
        groups.append(Group(group=membership.names[group], rows=rows, reference=False, smd=None, status=status))
    found = Disparity(groups=groups, parity_test=test, probabilistic=membership.probabilistic)
    if parts is None or figures.empty:
        return found
    *of_parts, whole, unexplained = _gaps(sums, figures)
    gaps = dict(zip(parts, of_parts, strict=True))
    columns = {
        name: _evidence(tellings.get(name), power_lost.get(name), gaps.get(name, {}), scenario)
        for name in dict.fromkeys([*tellings, *parts])
    }
    return found.model_copy(update={"columns": columns, "gap": whole, "unexplained_gap": unexplained})


def _gaps(sums: GroupSums, figures: pd.DataFrame) -> list[dict[str, float]]:
    """Differences in mean from the reference: of each part, of their whole, and of what they leave of it."""
    outline = sums.outline
    _, parts, _ = np.split(sums.values, np.cumsum(outline.sizes)[:-1])
    means = np.vstack([parts, parts[-1] - parts[:-1].sum(axis=0)]) / sums.weight
    gaps = pd.DataFrame(means - means[:, [int(figures["reference"].argmax())]], columns=figures.index)
    compared = figures.index[(figures["status"] != GroupStatus.TOO_FEW_ROWS) & ~figures["reference"]]
    places = _GAP_DIGITS - round(np.log10(outline.spread))
    return [{group: round(float(row[group]), places) + 0.0 for group in compared} for _, row in gaps.iterrows()]


def _evidence(telling: Telling | None, lost: float | None, gap: dict[str, float], scenario: Scenario) -> ColumnEvidence:
    if telling is None:
        return ColumnEvidence(auc=None, auc_low=None, group=None, power_lost=None, proxy=False, gap=gap)
    lost = lost if telling.tied else None
    policy = scenario.policy
    proxy = telling.auc_low >= policy.proxy_auc or (lost is not None and lost >= policy.power_lost)
    return ColumnEvidence(
        auc=telling.auc, auc_low=telling.auc_low, group=telling.group, power_lost=lost, proxy=proxy, gap=gap
    )


def evaluation_of(
    outline: Outline,
    on: Literal["training", "test", "all"],
    rows: int,
    sensitive: dict[str, Disparity],
    scenario: Scenario,
) -> Evaluation:
    return Evaluation(
        on=on,
        rows=rows,
        training=None if outline.training_quality is None else Quality(**outline.training_quality),
        outlying_rows=outline.outlying_rows,
        gap_scale=outline.scale,
        surrogate_r2=outline.surrogate_r2,
        cut_off=outline.cut_off,
        favourable=scenario.parity.favourable,
        given=scenario.parity.given,
        sensitive=sensitive,
        **outline.quality,
    )
