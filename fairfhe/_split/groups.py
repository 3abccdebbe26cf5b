"""Group figures and the parity test of a score that ML holds, from encrypted sums."""

from dataclasses import dataclass

import numpy as np

from .._errors import InputError
from .._evidence.comp.disparity import GroupSums
from .._evidence.comp.evaluation import no_test, rounded_test
from .._evidence.comp.membership import Membership
from .._protocol import messages as m
from .._protocol.link import Link
from .._report.record import ParityResult
from .._scenario.settings import Parity
from .._stats.arrays import is_discrete
from .._stats.figures import position_of
from .._stats.parity_result import SMALL_GROUP, InsufficientEvidence, ParityTest
from .._stats.ranks import Features, features_of, group_features
from .._stats.rcot import NULL, ScoreShape, Sums, conclude, overlap_cautions
from .._types import Floats, Ints
from .sums.comp import Encrypted, Exchange


@dataclass(frozen=True)
class Grouped:
    """One sensitive feature, ready to be encrypted."""

    membership: Membership
    numbers: Features | None  # where a number is tested as it is, and not by its groups
    seed: int

    @property
    def shown(self) -> Ints:
        """A small group's sums would be close to ML's rows, so it is never encrypted."""
        return np.flatnonzero(self.membership.sizes >= SMALL_GROUP)

    @property
    def indicators(self) -> Floats:
        return np.asarray(self.membership.matrix[:, self.shown].toarray())

    @property
    def width(self) -> int:
        """The most columns that it takes, with the check of each set of them."""
        tested = 2 * (len(self.numbers.shares) + 1) if self.numbers else 2
        return len(self.shown) + 1 + tested


def grouped(membership: Membership, settings: Parity, *, continuous: bool) -> Grouped:
    if (reference := membership.reference) is not None:
        rows = membership.sizes[position_of(reference, membership.names)]
        if rows < SMALL_GROUP:
            raise InputError(f"The reference group {reference!r} has {rows:.0f} rows, and needs {SMALL_GROUP}.")
    tested = membership.tested
    if membership.probabilistic:
        if (membership.sizes < SMALL_GROUP).any():
            rare = membership.names[int(membership.sizes.argmin())]
            raise InputError(f"The shares of {rare!r} add up to under {SMALL_GROUP} rows. Join them with data.merge.")
        continuous = True
    numbers = features_of(tested, "The sensitive feature") if continuous and not is_discrete(tested) else None
    return Grouped(membership, numbers, settings.seed)


def receive_bin_counts(link: Link, groups: Encrypted) -> dict[str, Floats]:
    """For each of ML's features, the groups' rows in each of its bins."""
    link.send(m.BinSums(groups=groups.columns))
    sizes = link.receive(m.Binned).sizes
    if not sizes:
        return {}
    counts = groups.receive_totals(sum(sizes.values()))
    return dict(zip(sizes, np.split(counts, np.cumsum(list(sizes.values()), dtype=int))[:-1], strict=True))


@dataclass(frozen=True)
class EncryptedFeature:
    """Encrypted once, for any number of scores."""

    link: Link
    plain: Grouped
    tested: Features | None  # None where too few groups are large enough
    indicators: Encrypted
    linear: Encrypted  # the tested features
    quadratic: Encrypted  # their squares

    def examine(self, *, score: str = "", model: tuple[int, ...] = ()) -> tuple[GroupSums, ParityResult]:
        """For one of ML's columns, for its model on these columns, or else for the reviewed score."""
        request = m.ScoreSums(
            score=score,
            model=model,
            groups=self.indicators.columns,
            linear=self.linear.columns,
            quadratic=self.quadratic.columns,
        )
        self.link.send(request)
        scored = self.link.receive(m.Scored)
        values = self.indicators.receive_totals(sum(scored.outline.sizes))
        return GroupSums(scored.outline, self.plain.membership, self.plain.shown, values), self._test(scored)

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
        sums = Sums(cross, variance, overlap)
        try:
            statistic, p_value = conclude(sums, shape, self.tested)
        except InsufficientEvidence as error:
            return no_test(str(error), *warnings)
        warnings += tuple(overlap_cautions(sums, self.tested))
        test = ParityTest("rcot", statistic, p_value, len(self.tested.values), NULL, self.plain.seed, warnings)
        return rounded_test(test, weighted="weight" in scored.outline.figures).model_copy(
            update={"by_groups": self.plain.numbers is None}
        )

    def _warnings(self) -> list[str]:
        if self.tested is None:
            return [f"Insufficient evidence: fewer than two groups have {SMALL_GROUP} rows."]
        if self.plain.numbers is None and len(self.plain.shown) < len(self.plain.membership.names):
            return [f"Insufficient evidence about groups under {SMALL_GROUP} rows: they are untested."]
        return []


def encrypt_feature(exchange: Exchange, plain: Grouped) -> EncryptedFeature:
    link = exchange.session.link
    values = plain.indicators
    indicators = exchange.send(values)
    if plain.numbers:
        linear = exchange.send(plain.numbers.values)
        quadratic = exchange.send(plain.numbers.values**2)
        return EncryptedFeature(link, plain, plain.numbers, indicators, linear, quadratic)
    if len(plain.shown) < 2:
        nothing = exchange.send(values[:, :0])
        return EncryptedFeature(link, plain, None, indicators, nothing, nothing)
    chosen = [1] if len(plain.membership.names) == 2 else list(range(len(plain.shown)))  # one of two says it all
    linear = exchange.send(values[:, chosen]) if len(chosen) == 1 else indicators
    names = [plain.membership.names[plain.shown[i]] for i in chosen]
    # An indicator is its own square.
    return EncryptedFeature(link, plain, group_features(values[:, chosen], names), indicators, linear, linear)
