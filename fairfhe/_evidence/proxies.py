"""How far a column stands in for a sensitive feature, and its part of a gap between groups.

docs/reference/figures.md has the methods.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from .._protocol.questions import BinFacts, ScoreFacts
from .._protocol.source import Sums
from .._protocol.vectors import VectorName
from .._records.evidence import ColumnEvidence, Disparity, JointProxy
from .._rows.terms import Design, Term
from .._scenario.policy import PolicySettings
from .._stats.figures import Z_95, GroupStatus
from .._stats.labels import is_non_answer
from .._stats.parity_result import SMALL_GROUP
from .._stats.ranks import auc_of_counts
from .._types import Floats, Ints
from ..wald import Fit, wald_test

_HALVINGS = 10
_DRAWS = 10_000  # of each side, which leave an AUC a standard error of about 0.003
_MOST_NAMED = 5
_COUNT_PLACES = 3
_SIGNIFICANT = 0.01  # for each of the three links that a loss of power needs
_GAP_DIGITS = 7  # of the range of the scores, which is far above CKKS's noise


@dataclass(frozen=True)
class ProxyStrength:
    """How well a column alone tells a group from the rest, for the group where that is highest."""

    auc: float
    auc_low: float
    group: str
    related: bool  # whether column and groups are significantly related at all
    auc_by_group: dict[str, float]


def proxy_strength(counts: Floats, names: Sequence[str], seed: int) -> ProxyStrength | None:
    """`counts` has a row for each bin and a column for each group."""
    counted = [g for g, name in enumerate(names) if counts[:, g].sum() >= SMALL_GROUP - 0.5 and not is_non_answer(name)]
    if len(counted) < 2:
        return None
    table = np.abs(counts[:, counted]).round().astype(np.int64)
    table = table[table.any(axis=1)]
    sizes, everyone = table.sum(axis=0), table.sum(axis=1)
    rng = np.random.default_rng(seed)
    candidates = [int(sizes.argmin())] if len(counted) == 2 else range(len(counted))
    aucs = {g: _cross_fitted_auc(table[:, g], everyone - table[:, g], rng) for g in candidates}
    errors = {g: _standard_error(auc, sizes[g], sizes.sum() - sizes[g]) for g, auc in aucs.items()}
    best = max(aucs, key=aucs.__getitem__)
    # A small group may have the highest AUC by luck. It must not hide one whose lower bound is higher.
    low = max(aucs[g] - Z_95 * errors[g] for g in aucs)
    expected = np.outer(everyone, sizes) / sizes.sum()
    degrees = (len(table) - 1) * (len(counted) - 1)
    related = bool(degrees and chdtrc(degrees, np.sum((table - expected) ** 2 / expected)) < _SIGNIFICANT)
    # Of two groups, each is told from the other equally well.
    by_group = {names[column]: round(aucs.get(g, aucs[best]), 4) for g, column in enumerate(counted)}
    return ProxyStrength(round(aucs[best], 4), round(low, 4), names[counted[best]], related, by_group)


def joint_proxy(counts: Mapping[str, Floats], facts: BinFacts, names: Sequence[str], seed: int) -> JointProxy | None:
    """How well Fisher's discriminant of all the columns would tell each group from the others, in new rows."""
    kept = [n for n, (name, values) in enumerate(facts.terms) if len(counts.get(name, ())) == len(values)]
    terms = [(facts.terms[n][0], np.array(facts.terms[n][1])) for n in kept]
    tables = {name: counts[name].round(_COUNT_PLACES).clip(0) for name, _ in terms}
    if len(tables) < 2:
        return None
    sizes = next(iter(tables.values())).sum(axis=0)
    counted = [g for g, name in enumerate(names) if sizes[g] >= SMALL_GROUP - 0.5 and not is_non_answer(name)]
    covariance, found = np.array(facts.covariance)[np.ix_(kept, kept)], []
    for group in counted if len(counted) > 1 else []:
        others = [g for g in counted if g != group]
        pair = {name: np.array([table[:, group], table[:, others].sum(axis=1)]) for name, table in tables.items()}
        auc, parts = _discriminant(terms, covariance, pair, np.random.default_rng(seed))
        low = auc - Z_95 * _standard_error(auc, sizes[group], sizes[others].sum())
        ranked = sorted(parts, key=lambda name: -parts[name])
        carrying = [name for name in ranked[:_MOST_NAMED] if parts[name] >= parts[ranked[0]] / 4]
        found.append(JointProxy(auc=round(auc, 3), auc_low=round(low, 3), group=names[group], columns=carrying))
    return max(found, key=lambda each: each.auc_low, default=None)


def _discriminant(
    terms: Sequence[tuple[str, Floats]], covariance: Floats, pair: Mapping[str, Floats], rng: np.random.Generator
) -> tuple[float, dict[str, float]]:
    """The AUC of weights that are fitted on half the rows, in the other half, and each column's part of the distance.

    `pair` has each bin's rows in the group and in the others. No row's discriminant is known, since the weights would
    tell the holder of the groups. So rows are drawn from the bins, and spread as the covariance says.
    """
    sizes = next(iter(pair.values())).sum(axis=1)
    shares = {name: rows / rows.sum(axis=1, keepdims=True) for name, rows in pair.items()}
    difference = np.array([(shares[name][0] - shares[name][1]) @ values for name, values in terms])
    inverse, rank = np.linalg.pinv(covariance, 1e-8, hermitian=True), np.linalg.matrix_rank(covariance, 1e-8)
    weights, by_bin, parts = inverse @ difference, dict.fromkeys(pair, np.zeros(1)), dict.fromkeys(pair, 0.0)
    for (name, values), weight, apart in zip(terms, weights, difference, strict=True):
        by_bin[name], parts[name] = by_bin[name] + weight * values, parts[name] + float(weight * apart)
    distance, chance, mix = weights @ difference, rank * np.sum(1 / sizes), sizes / sizes.sum()
    if distance <= chance:
        return 0.5, parts
    drawn = np.sum([[rng.choice(by_bin[name], _DRAWS, p=p) for p in shares[name]] for name in pair], axis=0)
    drawn -= drawn.mean(axis=1, keepdims=True)
    within = max(distance * (1 - mix.prod() * distance), 0)
    drawn *= np.sqrt(within / max(mix @ drawn.var(axis=1), 1e-12))
    # Chance adds to the distance in the rows that the weights were fitted on, and takes from it in others.
    members, rest = drawn[0] + (distance - chance) * np.sqrt(distance / (distance + chance)), np.sort(drawn[1])
    below = np.searchsorted(rest, members, "left") + np.searchsorted(rest, members, "right")
    return float(below.mean() / (2 * _DRAWS)), parts


def _cross_fitted_auc(members: Ints, rest: Ints, rng: np.random.Generator) -> float:
    """Bins are ranked on half the rows and measured on the other. The counts alone are enough to draw such halves."""
    both = np.array([members, rest])
    share = members.sum() / both.sum()
    aucs = []
    for _ in range(_HALVINGS):
        half = rng.binomial(both, 0.5)
        for ranked, measured in ((half, both - half), (both - half, half)):
            _, place = np.unique((ranked[0] + share) / (ranked.sum(axis=0) + 1), return_inverse=True)
            aucs.append(auc_of_counts(np.bincount(place, measured[0]), np.bincount(place, measured[1])))
    return float(np.mean(aucs))


def _standard_error(auc: float, members: int, rest: int) -> float:
    """The standard error of an AUC, after Hanley and McNeil."""
    among_members = auc / (2 - auc) - auc**2
    among_rest = 2 * auc**2 / (1 + auc) - auc**2
    variance = (auc * (1 - auc) + (members - 1) * among_members + (rest - 1) * among_rest) / (members * rest)
    return float(np.sqrt(max(0.0, variance)))


def as_the_model_bins(counts: Mapping[str, Floats], design: Design, columns: Sequence[int]) -> dict[str, Floats]:
    """The counts of the model's columns only. One that has been recoded is judged by its new levels."""
    merged = {}
    for name in dict.fromkeys(design.terms[j].column for j in columns):
        if name is None:
            continue
        merged[name] = counts[name]
        recoded = design.recoded.get(name, [])
        if set(recoded) & set(columns):
            levels = design.levels[name] or ()
            own = np.array([[level in (design.terms[j].levels or ()) for level in levels] for j in recoded])
            merged[name] = np.vstack([own, ~own.any(axis=0)]) @ counts[name]
    return merged


def power_lost(model: Fit, added: Fit, terms: Sequence[Term]) -> dict[str, float]:
    """1 − W₁/W₀ for each column whose own effect is significant, if the sensitive feature's is too."""
    if _joint(added, list(range(len(terms), len(added.terms))))[1] >= _SIGNIFICANT:
        return {}
    lost = {}
    for column in dict.fromkeys(term.column for term in terms if term.column is not None):
        own = [i for i, term in enumerate(terms) if term.column == column]
        before, p = _joint(model, own)
        if p < _SIGNIFICANT:
            lost[column] = round(1 - _joint(added, own)[0] / before, 4)
    return lost


def _joint(fit: Fit, chosen: list[int]) -> tuple[float, float]:
    test = wald_test(fit.coef[chosen], fit.covariance[np.ix_(chosen, chosen)], np.eye(len(chosen)))
    return test.statistic, test.p_value


def predicted_r2(design: Design, columns: Sequence[int], name: str) -> dict[str, float]:
    """The adjusted R² of each of a sensitive feature's terms on the model's terms, over the training rows."""
    covariance, group = design.covariance, design.sensitive[name]
    chosen = [j for j in columns if design.terms[j].column is not None]
    cross = covariance[np.ix_(chosen, group)]
    weights = np.linalg.lstsq(covariance[np.ix_(chosen, chosen)], cross, rcond=1e-11)[0]
    unexplained = 1 - np.sum(cross * weights, axis=0) / np.diag(covariance)[list(group)]
    adjusted = 1 - unexplained * (design.rows - 1) / max(1, design.rows - len(chosen) - 1)
    return dict(zip(design.names(group), adjusted.round(4).tolist(), strict=True))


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
