"""The blind check of ML's file against the results that Comp knows already, from the column that split.known names.

It rides on the question that gives the group figures. Comp puts secret weights on the known rows, and bounds how far
their sums over a true file can lie from what is known.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation

import numpy as np
from scipy.special import ndtri

from .._errors import AuditError, InputError, RunStatus, listing
from .._protocol.questions import ScoreFacts, ScoreQuestion
from .._protocol.source import CompColumns, Reply
from .._protocol.vectors import ColumnSet, VectorName
from .._records.report import SpotCheck
from .._rows.encoding import Encoding
from .._rows.groups import GroupColumns
from .._rows.reviewed import read_score
from .._scenario.settings import Scenario
from .._stats.blocks import dense
from .._stats.figures import BY_SQUARE, approvals
from .._stats.parity_result import SMALL_GROUP
from .._tables.table import Table
from .._types import Bools, Favourable, Floats, Ints
from .sums_comp import Exchange

POWER = 0.95
_PROBES = 4  # of a score without noise
_LARGEST = 2.0  # of a secret weight's size there. The smallest is 1
_MARGIN = 4  # each probe misses a change of this many tolerances at most one time in as many
_PRECISION = 1e-8  # of a sum, over the lengths of its two vectors: ten times what the secret mix allows
_STORAGE = 1e-7  # of a number's size, which covers a file that stores float32
_TAIL = float(np.log(2 / 1e-9))  # a true file passes a probe's tolerance with a chance of at most 1e-9
_Z = float(ndtri(POWER))


@dataclass(frozen=True)
class Known:
    values: Floats  # NaN where the result is not known
    rounding: Floats  # how far a true value may lie from each
    are_decisions: bool

    @property
    def present(self) -> Bools:
        return ~np.isnan(self.values)

    def at(self, places: Ints) -> "Known":
        """The results at these places. At −1 there is none."""
        return Known(np.append(self.values, np.nan)[places], np.append(self.rounding, 0)[places], self.are_decisions)


def _require_enough(count: int, where: str) -> None:
    if count < SMALL_GROUP:
        raise InputError(f"split.known gives the result of {count} rows {where}, and a spot check needs {SMALL_GROUP}.")


def read_known(table: Table, scenario: Scenario) -> Known:
    """The known results in all of Comp's rows, read as the reviewed column is."""
    assert scenario.review and scenario.split and scenario.split.known
    name, review = scenario.split.known, scenario.review
    try:
        table.require(name)
    except InputError as error:
        raise InputError(f"split.known must name a column of Comp's file. {error}") from None
    if review.approved:
        labels = Encoding.of(scenario.data).read_levels(table, name)
        others = labels.take(~labels.among([*review.approved, *review.denied])).levels
        if len(others) > (0 if review.denied else 1):
            raise InputError(
                f"split.known: {name!r} holds {listing(others)}. Write each decision as review.approved or "
                "review.denied does, and leave the other cells empty."
            )
    values = read_score(table, scenario.model_copy(update={"review": review.model_copy(update={"score": name})})).values
    rows = np.flatnonzero(~np.isnan(values))
    are_decisions = scenario.pricing is None and bool(np.isin(values[rows], (0, 1)).all())
    rounding = np.zeros(len(values))
    if not are_decisions:
        cells = table.raw(name).iloc[rows]
        rounding[rows] = [half_unit(str(cell), value) for cell, value in zip(cells, values[rows].tolist(), strict=True)]
    _require_enough(len(rows), f"in {table.origin}")
    return Known(values, rounding, are_decisions)


def half_unit(cell: str, value: float) -> float:
    """Half a unit of the last decimal place that is written."""
    written = Decimal(repr(value)).normalize()
    with suppress(InvalidOperation):  # a currency sign or a decimal comma leaves the value's own digits
        if float(Decimal(cell)) == value and not cell.endswith(".0"):  # programs write a whole 700 as 700.0
            written = Decimal(cell)
    return 0.5 * 10.0 ** min(int(written.as_tuple().exponent), 0)


@dataclass(frozen=True)
class Agreement:
    passed: bool
    caught_share: float | None  # None where no share of altered rows would be caught
    smallest_change: float | None  # None for decisions


class Probes:
    """Columns of secret weights, whose sums with the vectors of `row_terms` compare those with the known results.

    A weight r comes with r times the known value, since only ML has the rows' own weights to multiply that by.
    """

    def __init__(
        self, known: Known, cut_off: float | None, favourable: Favourable, noise: float, rng: np.random.Generator
    ) -> None:
        self._known, self._noise = known, noise
        present = known.present
        self._count = int(present.sum())
        self._centre = float(np.nanmean(known.values))
        values = np.where(present, known.values, self._centre)
        rounding = present * (known.rounding + _STORAGE * np.abs(values))
        self._is_two_valued = len(np.unique(values[present])) <= 2
        self._span = max(float(np.ptp(values)), 1.0)

        def sizes() -> Floats:  # against noise, equal sizes have the most power
            return np.ones(len(values)) if noise else rng.uniform(1, _LARGEST, len(values))

        if noise:  # random signs would cancel the changes as they do the noise
            signs = [np.ones(len(values)), np.where(values > self._centre, -1.0, 1.0)]
        else:
            signs = [rng.choice([-1.0, 1.0], len(values)) for _ in range(_PROBES)]
        weights = [present * sign * sizes() for sign in signs]
        expected: list[Floats] = [values - self._centre] * len(weights)
        self._of_score = len(weights)
        if cut_off is not None and (known.are_decisions or not noise):
            approved = approvals(values, cut_off, favourable)
            is_clear = present & (np.abs(values - cut_off) > rounding)
            weights.append(is_clear * (1 - 2 * approved) * sizes())  # so that no reversal cancels another
            expected.append(approved)
        self._weights = np.column_stack(weights)
        products = self._weights * np.column_stack(expected)
        centred = values - self._centre
        self.columns = np.column_stack([self._weights, products, centred**2, centred, present, rounding**2])

    def rows_used(self, sums: Mapping[str, Floats]) -> int:
        """The known rows that ML uses."""
        return round(float(sums["rows"][-2]))

    def judge(self, sums: Mapping[str, Floats], merit_scale: tuple[float, float], weight_squares: float) -> Agreement:
        """`sums` has each term's sums by these columns. `weight_squares` is that of the weights of all rows."""
        is_weighted = "weight" in sums
        weight = sums["weight" if is_weighted else "rows"]
        squares, rounding_squares = sums["weight" + BY_SQUARE if is_weighted else "rows"][-2:].clip(0)
        probes, of_score = self._weights.shape[1], self._of_score
        origin, deviation = merit_scale
        found = (deviation * sums["merit"] + (origin - self._centre) * weight)[:of_score]
        if probes > of_score:
            found = np.append(found, sums.get("approved", np.full(probes, np.nan))[of_score])
        differences = found - weight[probes : 2 * probes]

        lengths = np.linalg.norm(self.columns, axis=0)
        units = np.where(np.arange(probes) < of_score, abs(deviation) + abs(origin - self._centre), 1)
        tolerances = _PRECISION * np.sqrt(weight_squares) * (units * lengths[:probes] + lengths[probes : 2 * probes])
        if self._noise:
            tolerances += self._noise_bound(squares, np.sqrt(squares) if is_weighted else 1.0)
            tolerances[:of_score] += np.sqrt(self._count * rounding_squares)  # Cauchy and Schwarz
        else:  # Hoeffding's bound over the random signs, which holds however the values were rounded
            tolerances[:of_score] += _LARGEST * np.sqrt(min(2 * _TAIL, self._count) * rounding_squares)
        passed = bool((np.abs(differences) <= tolerances).all())
        if not self._noise:
            passed = passed and self._squares_agree(sums, weight, merit_scale, weight_squares)
        return Agreement(
            passed, *self._power(self.rows_used(sums), float(tolerances.max()), squares, float(weight[-2]))
        )

    def _squares_agree(
        self, sums: Mapping[str, Floats], weight: Floats, merit_scale: tuple[float, float], weight_squares: float
    ) -> bool:
        """Whether the sum of squared differences is within rounding.

        That finds far smaller changes to a file than the probes do. An ML that edits its program can forge the
        squares, so the stated power does not count on it.
        """
        of_squares, of_values, of_ones, of_rounding = range(-4, 0)
        offset, deviation = merit_scale[0] - self._centre, merit_scale[1]
        merit = sums["merit"]
        served = deviation**2 * sums["merit_squared"][of_ones] + 2 * deviation * offset * merit[of_ones]
        served += offset**2 * weight[of_ones]
        crossed = deviation * merit[of_values] + offset * weight[of_values]
        scatter = served - 2 * crossed + weight[of_squares]
        size = abs(deviation) + abs(offset) + np.abs(self.columns[:, of_values]).max()
        longest = np.sqrt(len(self.columns) * weight_squares)  # of the vector of squares, were it all in one row
        slack = _PRECISION * size**2 * longest * np.sqrt(self._count)
        return bool(scatter <= weight[of_rounding] + slack)

    def _noise_bound(self, squares: float, heaviest: float) -> float:
        """Bernstein's bound, since a normal one is too narrow for rare reversals and for Laplace's tails."""
        scale = np.sqrt(self._noise / 2)
        if self._is_two_valued:
            scale = max(scale, np.sqrt(self._span**2 + 4 * self._noise) / 3)
        return float(np.sqrt(2 * _TAIL * self._noise * squares) + _TAIL * scale * heaviest)

    def _power(self, count: int, tolerance: float, squares: float, weight: float) -> tuple[float | None, float | None]:
        """The share of altered rows that is caught with a chance of `POWER`, and by how much each must change."""
        if not self._noise:
            if self._known.are_decisions:
                return (1 - (1 - POWER) ** (1 / count) if tolerance < 1e-2 else None), None
            unseen = (1 - POWER) - _MARGIN**-_PROBES  # the chance that is left for no known row being altered
            return 1 - unseen ** (1 / count), _MARGIN * tolerance
        if weight <= 0:
            return None, None
        if not self._known.are_decisions:
            return 1.0, float((tolerance + _Z * np.sqrt(self._noise * squares)) / weight)
        share = float((tolerance + _Z * np.sqrt((self._noise + 0.25) * squares)) / weight)  # a reversal's variance
        return (share if share <= 1 else None), None


class SpotCheckFailed(AuditError):
    """Sums that differ from the results that Comp knows."""


class SpotChecker:
    """Puts the probes in one set with the groups.

    The set's secret mix then binds ML to one vector for both, so it cannot answer them from different files.
    """

    def __init__(self, known: Known, layout: GroupColumns, favourable: Favourable) -> None:
        self._known, self._favourable = known.at(layout.places_among(np.arange(len(known.values)))), favourable
        self._offered = int(np.sum(known.present & layout.offered))
        _require_enough(int(self._known.present.sum()), "that both sides can use")
        self.record: SpotCheck | None = None

    def ask(self, exchange: Exchange, columns: Mapping[ColumnSet, CompColumns]) -> Reply:
        """The reply on the reviewed score, once its sums have matched the known results."""
        # The weights depend on the cut-off, which ML may have set from an approval rate.
        first, groups = exchange.ask(ScoreQuestion(), {}).facts_of(ScoreFacts), columns[ColumnSet.GROUPS]
        rng = np.random.default_rng()  # never seeded, so that ML cannot know the weights
        probes = Probes(self._known, first.cut_off, self._favourable, first.noise, rng)
        joined = CompColumns(np.hstack([dense(groups.matrix), probes.columns]))
        reply = exchange.ask(ScoreQuestion(), {**columns, ColumnSet.GROUPS: joined})
        facts, table = reply.facts_of(ScoreFacts), reply.by_groups.of(VectorName.FIGURES).table
        figures = {str(name): sums.to_numpy()[groups.count :] for name, sums in table.iterrows()}
        _require_enough(rows := probes.rows_used(figures), "that both sides can use")
        agreement = probes.judge(figures, facts.merit_scale, facts.weight_squares)
        passed = agreement.passed and (facts.cut_off, facts.noise) == (first.cut_off, first.noise)
        self.record = SpotCheck(
            passed=passed,
            rows=rows,
            dropped=self._offered - rows,
            caught_share=agreement.caught_share,
            smallest_change=agreement.smallest_change,
            within_noise=first.noise > 0,
        )
        if not passed:
            raise SpotCheckFailed(
                f"ML's file failed the spot check: it does not give the {rows:,} results in split.known. "
                "Either ML used other results, or some of the known ones are wrong or in other units.",
                RunStatus.CHECK_FAILED,
            )
        by_groups = reply.by_groups.times(np.eye(joined.count, groups.count))
        return replace(reply, sums={**reply.sums, ColumnSet.GROUPS: by_groups})
