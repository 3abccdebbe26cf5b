"""Group figures and the parity test of a score that ML holds, from encrypted sums."""

from dataclasses import dataclass

import numpy as np

from ..._comp.evaluation import group_records, no_test, rounded_test
from ..._comp.grouping import Groups, is_plain_number
from ..._data.columns import Column, as_series
from ..._data.names import setting_for
from ..._data.scenario import Parity
from ..._errors import InputError
from ..._protocol import messages as m
from ..._protocol.link import Link
from ..._report.record import Disparity, Group, ParityResult
from ..._types import Floats, Ints
from ...parity._groups import figures_from_sums, position_of
from ...parity._inputs import is_discrete, labels
from ...parity._ranks import Features, features_of, group_features
from ...parity._rcot import NULL, ScoreShape, Sums, conclude
from ...parity._result import SMALL_GROUP, InsufficientEvidence, ParityTest
from .exchange import Encrypted, Exchange

_WEIGHTED_PLACES = 4  # of a sum of weights, which are well above the noise


@dataclass(frozen=True)
class Grouped:
    """One sensitive feature, ready to be encrypted."""

    codes: Ints
    names: list[str]
    reference: str | None
    numbers: Features | None  # where a number is tested as it is, and not by its groups
    seed: int

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes)

    @property
    def shown(self) -> Ints:
        """A small group's sums would be close to ML's rows, so it is never encrypted."""
        return np.flatnonzero(self.sizes >= SMALL_GROUP)

    @property
    def width(self) -> int:
        """How many columns it takes."""
        return len(self.shown) + (2 * len(self.numbers.shares) if self.numbers else 0)


def grouped(column: Column, groups: Groups, settings: Parity, *, continuous: bool) -> Grouped:
    codes, names = labels(groups, column.name)
    reference = setting_for(column.name, settings.reference)
    if reference is not None:
        rows = np.sum(codes == position_of(reference, names))
        if rows < SMALL_GROUP:
            raise InputError(f"The reference group {reference!r} has {rows} rows, and needs {SMALL_GROUP}.")
    values = as_series(column)
    tested_whole = continuous and is_plain_number(column) and not is_discrete(values)
    numbers = features_of(values, column.name) if tested_whole else None
    return Grouped(codes, names, reference, numbers, settings.seed)


@dataclass(frozen=True)
class EncryptedFeature:
    """Encrypted once, for any number of scores."""

    link: Link
    plain: Grouped
    tested: Features | None  # None where too few groups are large enough
    indicators: Encrypted
    linear: Encrypted  # the tested features
    quadratic: Encrypted  # their squares

    def examine(self, *, score: str = "", model: tuple[int, ...] = ()) -> tuple[Disparity, dict[str, float | None]]:
        """The figures for one of ML's columns, or for its model on these columns; and that model's quality."""
        request = m.ScoreSums(
            score=score,
            model=model,
            groups=self.indicators.columns,
            linear=self.linear.columns,
            quadratic=self.quadratic.columns,
        )
        self.link.send(request)
        scored = self.link.receive(m.Scored)
        sums = dict(zip(scored.figures, self.indicators.receive_totals(len(scored.figures)), strict=True))
        return Disparity(groups=self._figures(sums), parity_test=self._test(scored)), scored.quality

    def _figures(self, sums: dict[str, Floats]) -> list[Group]:
        plain = self.plain
        places = _WEIGHTED_PLACES if "weight" in sums else 0
        counts = {key: np.abs(values.round(places)) for key, values in sums.items() if not key.startswith("merit")}
        names = [plain.names[group] for group in plain.shown]
        records = group_records(figures_from_sums(sums | counts, names, plain.reference)) if names else []
        for name, size in zip(plain.names, plain.sizes.tolist(), strict=True):
            if size < SMALL_GROUP:
                status = "insufficient evidence: withheld"
                records.append(Group(group=name, rows=size, reference=False, smd=None, status=status))
        return records

    def _test(self, scored: m.Scored) -> ParityResult:
        warnings = (*scored.warnings, *self._warnings())
        count = len(scored.shares)
        if not count:
            return no_test(*warnings)
        cross, projected = np.split(self.linear.receive_totals(count + scored.given_features), [count])
        variance = self.quadratic.receive_totals(count)
        for row in variance:
            row -= 2 * np.sum(projected * self.linear.receive_totals(scored.given_features), axis=0)
        if self.tested is None:
            return no_test(*warnings)
        overlap = np.sum(self.tested.values**2, axis=0) - np.sum(projected**2, axis=0)
        shape = ScoreShape(np.array(scored.moments).T, np.array(scored.shares), scored.margin)
        try:
            statistic, p_value = conclude(Sums(cross, variance, overlap), shape, self.tested)
        except InsufficientEvidence as error:
            return no_test(str(error), *warnings)
        test = ParityTest("rcot", statistic, p_value, len(self.plain.codes), NULL, self.plain.seed, warnings)
        return rounded_test(test, weighted="weight" in scored.figures).model_copy(
            update={"by_groups": self.plain.numbers is None}
        )

    def _warnings(self) -> list[str]:
        if self.tested is None:
            return [f"Insufficient evidence: fewer than two groups have {SMALL_GROUP} rows."]
        if self.plain.numbers is None and len(self.plain.shown) < len(self.plain.names):
            return [f"Insufficient evidence about groups under {SMALL_GROUP} rows: they are untested."]
        return []


def encrypt_feature(exchange: Exchange, plain: Grouped) -> EncryptedFeature:
    link = exchange.session.link
    values = np.eye(len(plain.names))[plain.codes][:, plain.shown]
    indicators = exchange.send(values)
    if plain.numbers:
        linear = exchange.send(plain.numbers.values)
        quadratic = exchange.send(plain.numbers.values**2)
        return EncryptedFeature(link, plain, plain.numbers, indicators, linear, quadratic)
    if len(plain.shown) < 2:
        nothing = indicators.subset([])
        return EncryptedFeature(link, plain, None, indicators, nothing, nothing)
    chosen = [1] if len(plain.names) == 2 else list(range(len(plain.shown)))  # one of two says it all
    linear = indicators.subset(chosen)
    # An indicator is its own square.
    return EncryptedFeature(link, plain, group_features(values[:, chosen]), indicators, linear, linear)
