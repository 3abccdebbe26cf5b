"""The figures of each group against a reference group, computed from the groups' sums.

Rates have score intervals, which stay honest when everyone, or no one, is approved. `z` is the normal quantile.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._errors import InputError, listing
from .._types import Bools, Favourable, Floats
from .arrays import standardised
from .labels import is_comparator
from .parity_result import SMALL_GROUP

Z_95 = float(ndtri(0.975))  # standard errors on each side of a 95 % interval
_FARTHEST = 30.0  # that a ratio's bound is sought from the estimate, in logarithms
_HALVINGS = 50
BY_SQUARE = "_by_squared_weight"  # ends the name of a term that has the square of the weights
_DIGITS = 4  # significant ones, in a report
_COUNT_PLACES = 4
_MERIT_PLACES = 8  # further places are noise
_NEGLIGIBLE = 1e-6  # of a row: round-off in a difference of sums
_CONSTANT = 1e-6  # a share whose variance is less than this part of its mean square is the same in every row


class GroupStatus(str, Enum):
    """Whether a group could be compared with the reference. Each value is the text that a report stores."""

    OK = "ok"
    TOO_FEW_ROWS = "insufficient evidence"
    WITHHELD = f"{TOO_FEW_ROWS}: withheld"
    NO_APPROVALS = "undefined: no approvals"
    REFERENCE_HAS_NO_APPROVALS = "undefined: the reference, {reference}, has no approvals"

    def __str__(self) -> str:
        return self.value

    @classmethod
    def _missing_(cls, text: object) -> "GroupStatus | None":
        """Recognises the status whose stored text has the reference's name in it."""
        start, end = cls.REFERENCE_HAS_NO_APPROVALS.value.split("{reference}")
        if isinstance(text, str) and text.startswith(start) and text.endswith(end):
            return cls.REFERENCE_HAS_NO_APPROVALS
        return None


def require_dividing(cut_off: float | None, score: Floats) -> None:
    """Refuses a cut-off in other units than the score's, which would approve everyone and so show no disparity."""
    if cut_off is None:
        return
    low, high = float(score.min()), float(score.max())
    if low >= 0 and high <= 1:  # probabilities or decisions, which could have reached either end
        low, high = 0.0, 1.0
    if not np.isfinite(cut_off) or (low < high and not low <= cut_off <= high):
        raise InputError(f"The cut-off {cut_off:g} is outside the range of the scores. Give it in the scores' units.")


def approvals(score: Floats, cut_off: float, favourable: Favourable) -> Floats:
    """1 in each approved row: at or above the cut-off if high scores are favourable, and else below it."""
    return np.asarray((score >= cut_off) == (favourable == "high"), np.float64)


@dataclass(frozen=True)
class RandomisedResponse:
    """Each of two labels is kept with this chance, and otherwise becomes the other."""

    keep: float

    def unbiased(self, values: Floats) -> Floats:
        """Values whose expectation is the true one, for a column of two numbers."""
        middle = (values.min() + values.max()) / 2
        return np.asarray(middle + (values - middle) / (2 * self.keep - 1))

    def variance(self, values: Floats) -> float:
        """That of the noise in each unbiased value."""
        return float(np.ptp(values) ** 2 * self.keep * (1 - self.keep) / (2 * self.keep - 1) ** 2)


@dataclass(frozen=True)
class LaplaceNoise:
    """Noise of mean 0 is added to each number."""

    scale: float

    def unbiased(self, values: Floats) -> Floats:
        return values

    def variance(self, values: Floats) -> float:
        return 2 * self.scale**2


Noise = RandomisedResponse | LaplaceNoise  # in a column that ML has randomised


@dataclass(frozen=True)
class NoisyRows:
    """The noise in a randomised score, whose values are unbiased already."""

    variance: float  # in each row
    approvals: Floats | None  # the unbiased ones, if it is a decision


def row_terms(
    score: Floats,
    favourable: Favourable,
    cut_off: float | None,
    deserving: Floats | None,
    weights: Floats | None = None,
    noisy: NoisyRows | None = None,
) -> dict[str, Floats]:
    """The values of each row, by name, from whose sums over a group every figure is computed.

    `deserving` is 1 where the true outcome was favourable, 0 where it was not, and NaN where it is not known.
    """
    if favourable not in ("high", "low"):
        raise InputError('`favourable` is "high" or "low".')
    merit = standardised(score[:, None], lost_degrees=0)[:, 0] * (1 if favourable == "high" else -1)
    terms: dict[str, Floats] = {"merit": merit, "merit_squared": merit**2}
    if cut_off is not None:
        terms["approved"] = approved = approvals(score, cut_off, favourable)
        if deserving is not None:
            for name, rows in (("deserving", deserving == 1), ("undeserving", deserving == 0)):
                terms |= {name: rows.astype(float), f"{name}_approved": rows * approved}
    if noisy:
        terms["merit_noise"] = np.full(len(score), noisy.variance / score.var())
        if noisy.approvals is not None:
            terms["approved"] = noisy.approvals
            terms["approval_noise"] = noisy.approvals * (noisy.approvals - 1)  # which is the same in every row
    if weights is not None:
        terms["weight"] = np.ones(len(score))
        by_square = {name + BY_SQUARE: weights**2 * term for name, term in terms.items()}
        terms = {name: weights * term for name, term in terms.items()}
        terms.update(by_square)
    return {"rows": np.ones(len(score)), **terms}


def of_residual(term: str) -> str:
    """The name of a term of merit, for what the controls leave of the score."""
    return term.replace("merit", "merit_left")


def residual_sums(sums: Mapping[str, Floats]) -> Mapping[str, Floats] | None:
    """The sums with the residual's terms in the place of the score's, if they have those."""
    if of_residual("merit") not in sums:
        return None
    return {name: sums.get(of_residual(name), each) for name, each in sums.items()}


def merit_scale(score: Floats, favourable: Favourable) -> tuple[float, float]:
    """The score at a merit of 0, and its change for one more."""
    largest = float(np.abs(score).max()) or 1.0  # squares alone could overflow
    deviation = largest * float(np.std(score / largest))
    return largest * float(np.mean(score / largest)), deviation if favourable == "high" else -deviation


def mean_merits(sums: Mapping[str, Floats]) -> tuple[Floats, Floats]:
    """Each group's mean merit, and the sandwich variance of that mean."""
    everyone = "weight" if "weight" in sums else "rows"
    squares, merits, ones = (sums.get(term + BY_SQUARE, sums[term]) for term in ("merit_squared", "merit", everyone))
    mean = sums["merit"] / sums[everyone]
    scatter = (squares - 2 * mean * merits + mean**2 * ones).clip(0)  # noise can take a constant group's below 0
    return mean, scatter / sums[everyone] ** 2


def _rate_and_size(sums: Mapping[str, Floats], hits: str, trials: str) -> tuple[Floats, Floats]:
    """The rate of one term among another, and the number of unweighted rows that would tell it as well."""
    hits_by_square, trials_by_square = (sums.get(term + BY_SQUARE, sums[term]) for term in (hits, trials))
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = (sums[hits] / sums[trials]).clip(0, 1)
        scatter = hits_by_square * (1 - 2 * rate) + trials_by_square * rate**2  # the sandwich's
        if "approval_noise" in sums:
            noise = sums.get("approval_noise" + BY_SQUARE, sums["approval_noise"])
            edge = (np.sqrt(noise) / sums[trials] / 4).clip(0, 0.25)  # noise cannot show a rate to be 0 or 1
            rate = rate.clip(edge, 1 - edge)
            scatter = scatter.clip(0) + noise
        variance = np.where((rate > 0) & (rate < 1), scatter / (rate * (1 - rate)), trials_by_square)
        return rate, sums[trials] ** 2 / variance


def approval_counts(sums: Mapping[str, Floats]) -> tuple[Floats, Floats]:
    """Each group's effective numbers of approvals and of rows."""
    rate, size = _rate_and_size(sums, "approved", "weight" if "weight" in sums else "rows")
    return rate * size, size


def add_means(table: pd.DataFrame, sums: Mapping[str, Floats], scale: tuple[float, float]) -> None:
    """Adds each group's mean and raw gap, in the score's units. `scale` is the score's `merit_scale`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        means, variances = mean_merits(sums)
    base = int(table["reference"].argmax())
    table["mean"] = scale[0] + scale[1] * means.round(_MERIT_PLACES)
    reach = Z_95 * np.sqrt(variances + variances[base])
    put_raw_gaps(table, np.where(table["smd"].notna(), means - means[base], np.nan), reach, scale[1])


def put_raw_gaps(table: pd.DataFrame, gaps: Floats, reach: Floats, unit: float) -> None:
    """Writes gaps in merit, and the half widths of their intervals, in the score's units."""
    gaps, reach = unit * gaps.round(_MERIT_PLACES), abs(unit) * reach.round(_MERIT_PLACES)
    put_interval(table, "raw_gap", gaps, gaps - reach, gaps + reach)


def add_shortfalls(table: pd.DataFrame, sums: Mapping[str, Floats]) -> None:
    """Adds the approvals that each compared group lacks, at the reference's rate."""
    if "approved" in sums:
        due = sums.get("weight", sums["rows"]) * table["approval_rate"][table["reference"]].item()
        is_compared = ~table["reference"] & (table["status"] != GroupStatus.TOO_FEW_ROWS)
        table["shortfall"] = np.where(is_compared, (due - sums["approved"]).round(_COUNT_PLACES).clip(0), np.nan)


def rounded_sums(sums: pd.DataFrame) -> dict[str, Floats]:
    """The sums of `row_terms`, with each count rounded far above the noise of an encrypted sum."""
    by_term = {str(name): values.to_numpy() for name, values in sums.iterrows()}
    return {
        k: each if k.startswith("merit") else each.round(_COUNT_PLACES).clip(0) + 0.0 for k, each in by_term.items()
    }


def with_mean_weight_one(sums: pd.DataFrame, over: pd.DataFrame) -> pd.DataFrame:
    """The sums of `row_terms`, had the weights a mean of 1 in the rows behind the sums `over`."""
    if "weight" not in sums.index:
        return sums
    factor = over.loc["rows"].to_numpy().sum() / over.loc["weight"].to_numpy().sum()
    powers = [0 if term == "rows" else 2 if term.endswith(BY_SQUARE) else 1 for term in sums.index]
    return sums.mul(factor ** np.array(powers), axis=0)


def position_of(reference: str, names: list[str]) -> int:
    if str(reference) in names:
        return names.index(str(reference))
    keys = [name.casefold() for name in names]
    if str(reference).casefold() not in keys:
        raise InputError(f"The reference group {reference!r} is not among {listing(names)}.")
    return keys.index(str(reference).casefold())


def figures_from_sums(sums: Mapping[str, Floats], names: list[str], reference: str | None) -> pd.DataFrame:
    """A row of figures for each group, from its sums of `row_terms`."""
    rows, z = sums["rows"], Z_95
    everyone = "weight" if "weight" in sums else "rows"
    if reference is None:
        base = max(range(len(names)), key=lambda group: (is_comparator(names[group]), rows[group]))
    else:
        base = position_of(reference, names)
    is_base = np.arange(len(names)) == base
    enough = (rows >= SMALL_GROUP) & (rows[base] >= SMALL_GROUP)
    table = pd.DataFrame({"rows": rows, "reference": is_base}, pd.Index(names, name="group"))
    status = np.where(enough, GroupStatus.OK.value, GroupStatus.TOO_FEW_ROWS.value).astype(object)

    def put_rate(name: str, hits: str, trials: str, *, opposite: bool = False) -> tuple[Floats, Floats]:
        """Writes the rate of one term among another, or of its opposite. Returns it with its effective size."""
        rate, size = _rate_and_size(sums, hits, trials)
        rate = 1 - rate if opposite else rate
        put_interval(table, name, rate, *_wilson_interval(rate * size, size, z), sums[trials] > _NEGLIGIBLE)
        return rate, size

    with np.errstate(divide="ignore", invalid="ignore"):
        weight = sums[everyone]
        size: Floats = weight**2 / sums.get(everyone + BY_SQUARE, weight)  # Kish's effective size
        mean, scatter = mean_merits(sums)
        squares = size * (sums["merit_squared"] / weight - mean**2)
        both = size + size[base]
        variance = (squares + squares[base]) / (both - 2)
        smd, errors = (mean - mean[base]) / np.sqrt(variance), 1 / size + 1 / size[base]
        if "weight" in sums:
            errors = (scatter + scatter[base]) / variance
        reach = z * np.sqrt(errors + smd**2 / (2 * both))
        if "merit_noise" in sums:
            smd, reach = _without_noise(sums, base, variance, both, z)
        put_interval(table, "smd", smd, smd - reach, smd + reach, enough & ~is_base)
        if "approved" in sums:
            table["approved"] = approved = sums["approved"]
            rate, size = put_rate("approval_rate", "approved", everyone)
            if "approval_noise" in sums:
                table["approved"] = approved = np.nan_to_num(rate * weight)
            interval = ratio_interval(rate * size, size, rate[base] * size[base], size[base], z)
            put_interval(
                table, "adverse_impact_ratio", rate / rate[base], *interval, enough & (approved > 0) & ~is_base
            )
            if not approved[base]:
                status[enough] = GroupStatus.REFERENCE_HAS_NO_APPROVALS.value.format(reference=names[base])
            status[enough & (approved == 0)] = GroupStatus.NO_APPROVALS.value
        if "deserving" in sums:
            table["deserving"] = sums["deserving"]
            put_rate("false_denial_rate", "deserving_approved", "deserving", opposite=True)
            put_rate("false_approval_rate", "undeserving_approved", "undeserving")
    return table.assign(status=status)


def _without_noise(
    sums: Mapping[str, Floats], base: int, variance: Floats, size: Floats, z: float
) -> tuple[Floats, Floats]:
    """Each standardised mean difference with its reach, in deviations of the true score and not of the noisy one."""
    mean, scatter = mean_merits(sums)
    error = variance * np.sqrt(5 / size)  # of that variance, at the kurtosis of Laplace's noise
    true_variance = np.maximum(variance - sums["merit_noise"] / sums.get("weight", sums["rows"]), error)
    smd = (mean - mean[base]) / np.sqrt(true_variance)
    return smd, z * np.sqrt((scatter + scatter[base]) / true_variance + (smd * error / true_variance / 2) ** 2)


def as_records(table: pd.DataFrame) -> list[dict[str, object]]:
    """The table's rows as JSON values: rounded, with None for what is undefined."""

    def plain(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        if np.isnan(value):
            return None
        return int(value) if value.is_integer() else float(f"{value:.{_DIGITS}g}")

    return [{str(key): plain(value) for key, value in row.items()} for row in table.to_dict("records")]


def outcome_terms(outcome: Floats, weights: Floats) -> dict[str, Floats]:
    """The values of each row whose sums with `ShareRegression.error_columns` give the sandwich."""
    return {"squared outcome": (weights * outcome) ** 2, "outcome": weights**2 * outcome, "one": weights**2}


class ShareRegression:
    """One figure for each group of `figures`: its ratio to the reference, or else its difference from it.

    The groups' means come from a regression on probabilities of membership, with sandwich errors. Weighting by the
    probabilities pulls the groups together. The regression does not, if they are calibrated and say nothing of the
    outcome beyond the group.

    `products` is the shares' weighted cross-products, and `sums` their weighted sums with the outcome. A group
    that is not in `figures` may follow those that are.
    """

    def __init__(self, figures: pd.DataFrame, products: Floats, sums: Floats, *, ratio: bool) -> None:
        self._figures, self._is_ratio = figures, ratio
        # A constant share only repeats the sum of the others, and would leave none of them with an estimate.
        varies = np.diag(products) * products.sum() > (1 + _CONSTANT) * products.sum(axis=0) ** 2
        products = products * np.outer(varies, varies)
        inverse = np.linalg.pinv(products, rcond=1e-10, hermitian=True)
        self._means = means = inverse @ sums
        base, count = int(figures["reference"].argmax()), len(figures)
        estimable = np.isclose(np.diag(inverse @ products), 1, atol=1e-4)
        compared = (figures["status"] == GroupStatus.OK) & ~figures["reference"]
        self._shown = compared.to_numpy() & estimable[:count] & estimable[base] & (means[base] > 0 or not ratio)
        groups = np.flatnonzero(self._shown)
        if ratio:
            self._values = means[groups] / means[base]
            self._influence = (inverse[:, groups] - inverse[:, [base]] * self._values) / means[base]
        else:
            self._values = means[groups] - means[base]
            self._influence = inverse[:, groups] - inverse[:, [base]]

    def error_columns(self, shares: Floats) -> Floats:
        """Each figure's squared influence of a row, times the row's fitted outcome to the powers 0, 1 and 2."""
        squares, fitted = (shares @ self._influence) ** 2, (shares @ self._means)[:, None]
        return np.hstack([squares, squares * fitted, squares * fitted**2])

    def put(self, name: str, error_sums: pd.DataFrame, scale: float = 1.0) -> None:
        """Writes the figure over `scale`. `error_sums` has a row for each of `outcome_terms`."""
        by_power = {term: np.split(sums.to_numpy(), 3) for term, sums in error_sums.iterrows()}
        variance = by_power["squared outcome"][0] - 2 * by_power["outcome"][1] + by_power["one"][2]
        value, reach = np.zeros((2, len(self._figures)))
        value[self._shown], reach[self._shown] = self._values, Z_95 * np.sqrt(variance.clip(0))
        figure = np.array([value, value - reach, value + reach]) / scale
        value, low, high = figure.clip(0) if self._is_ratio else figure
        put_interval(self._figures, name, value, low, high, self._shown)


def put_interval(
    table: pd.DataFrame, name: str, value: Floats, low: Floats, high: Floats, shown: Bools | bool = True
) -> None:
    """Writes the columns `name`, `name_low` and `name_high`, with NaN where the value is not shown or not finite."""
    for suffix, column in (("", value), ("_low", low), ("_high", high)):
        table[name + suffix] = np.where(shown & np.isfinite(value), column, np.nan)


def _wilson_interval(hits: Floats, trials: Floats, z: float) -> tuple[Floats, Floats]:
    """Wilson's interval for each rate."""
    middle = hits + z * z / 2
    reach = z * np.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return (middle - reach) / (trials + z * z), (middle + reach) / (trials + z * z)


def ratio_interval(
    hits: Floats, trials: Floats, base_hits: Floats | float, base_trials: Floats | float, z: float
) -> tuple[Floats, Floats]:
    """Koopman's interval for each rate over the base rate: the ratios that a score test would keep."""
    rate, base_rate = hits / trials, base_hits / base_trials

    def is_kept(ratio: Floats) -> Floats:
        # The likeliest base rate under that ratio is the smaller root of a quadratic.
        a = (trials + base_trials) * ratio
        b = trials * ratio + hits + base_trials + base_hits * ratio
        c = hits + base_hits
        fitted_base = 2 * c / (b + np.sqrt(np.maximum(b * b - 4 * a * c, 0)))
        fitted = ratio * fitted_base
        variance = fitted * (1 - fitted) / trials + ratio**2 * fitted_base * (1 - fitted_base) / base_trials
        return np.asarray((rate - ratio * base_rate) ** 2 <= z * z * variance)

    def bound(direction: int) -> Floats:
        kept = np.log(rate / base_rate)
        refused = kept + direction * _FARTHEST
        for _ in range(_HALVINGS):
            middle = (kept + refused) / 2
            inside = is_kept(np.exp(middle))
            kept, refused = np.where(inside, middle, kept), np.where(inside, refused, middle)
        return np.asarray(np.exp(kept))

    return bound(-1), bound(1)
