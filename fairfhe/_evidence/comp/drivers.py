"""Each column's part of a gap between groups, beside its strength as a proxy."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..._protocol.questions import ScoreFacts
from ..._protocol.vectors import VectorName
from ..._report.evidence_record import ColumnEvidence, Disparity
from ..._scenario.policy import PolicySettings
from ..._stats.figures import GroupStatus
from ..._sums.comp import Sums
from ..._types import Floats
from .proxies import ProxyStrength

_GAP_DIGITS = 7  # of the range of the scores, which is far above CKKS's noise


def with_drivers(
    found: Disparity,
    figures: pd.DataFrame,
    by_group: Sums,
    facts: ScoreFacts,
    strengths: Mapping[str, ProxyStrength | None],
    power_lost: Mapping[str, float],
    policy: PolicySettings,
) -> Disparity:
    """Adds the columns' evidence, each group's whole gap, and what the columns leave of it."""
    terms = by_group.of(VectorName.FIGURES).table
    weights = terms.loc["weight" if "weight" in terms.index else "rows"].to_numpy()
    is_compared = (figures["status"] != GroupStatus.TOO_FEW_ROWS) & ~figures["reference"]
    places = _GAP_DIGITS - round(np.log10(facts.spread))

    def gaps(sums: Floats) -> dict[str, float]:
        means = pd.Series(sums / weights, figures.index)
        differences = means[is_compared] - means[figures["reference"]].item()
        return {str(group): round(gap, places) + 0.0 for group, gap in differences.items()}

    parts = by_group.of(VectorName.PARTS).table if VectorName.PARTS in by_group else terms.iloc[:0]
    by_column = {str(name): gaps(sums.to_numpy()) for name, sums in parts.iterrows()}
    columns = {
        name: column_evidence(strengths.get(name), power_lost.get(name), by_column.get(name, {}), policy)
        for name in dict.fromkeys([*strengths, *by_column])
    }
    (whole,) = by_group[VectorName.WHOLE]
    unexplained = whole - parts.sum().to_numpy()
    return found.model_copy(update={"columns": columns, "gap": gaps(whole), "unexplained_gap": gaps(unexplained)})


def column_evidence(
    strength: ProxyStrength | None, lost: float | None, gap: dict[str, float], policy: PolicySettings
) -> ColumnEvidence:
    if strength is None:
        return ColumnEvidence(auc=None, auc_low=None, group=None, power_lost=None, proxy=False, gap=gap)
    lost = lost if strength.related else None
    proxy = strength.auc_low >= policy.proxy_auc or (lost is not None and lost >= policy.power_lost)
    return ColumnEvidence(
        auc=strength.auc,
        auc_low=strength.auc_low,
        group=strength.group,
        power_lost=lost,
        proxy=proxy,
        gap=gap,
        auc_by_group=strength.auc_by_group,
    )
