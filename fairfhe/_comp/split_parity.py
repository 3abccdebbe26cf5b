"""Group figures and the parity test of a score that ML holds, from encrypted sums."""

from typing import Any

import numpy as np
import pandas as pd

from .._data.names import setting_for
from .._data.scenario import Parity
from .._data.table import Column, as_series
from .._errors import InputError
from .._protocol import messages as m
from .._protocol import split
from .._types import Floats, Ints
from ..parity._groups import as_records, figures_from_sums, position_of
from ..parity._inputs import is_discrete, labels
from ..parity._ranks import Features, features_of, group_features
from ..parity._rcot import NULL, ScoreShape, Sums, conclude
from ..parity._result import SMALL_GROUP, InsufficientEvidence, ParityTest
from .evaluation import groups_of, no_test, rounded_test
from .exchange import Exchange


def checked_groups(groups: "pd.Series[Any]", name: str, settings: Parity) -> tuple[Ints, list[str]]:
    """Each row's code and the groups' names. A reference that cannot serve is refused."""
    codes, names = labels(groups, name)
    if (reference := setting_for(name, settings.reference)) is not None:
        rows = np.sum(codes == position_of(reference, names))
        if rows < SMALL_GROUP:
            raise InputError(f"The reference group {reference!r} has {rows} rows, and needs {SMALL_GROUP}.")
    return codes, names


def _tested_numbers(column: Column, continuous: bool) -> Features | None:
    """With `continuous`, a number is tested as it is. Else, and for levels, the groups are."""
    values = as_series(column)
    return features_of(values, column.name) if continuous and not is_discrete(values) else None


def encrypted_columns(column: Column, groups: "pd.Series[Any]", *, continuous: bool) -> int:
    """How many an EncryptedFeature sends."""
    numbers = _tested_numbers(column, continuous)
    return int((groups.value_counts() >= SMALL_GROUP).sum()) + (2 * len(numbers.shares) if numbers else 0)


class EncryptedFeature:
    """One sensitive feature, encrypted once for any number of scores."""

    def __init__(self, exchange: Exchange, column: Column, groups: "pd.Series[Any]", *, continuous: bool) -> None:
        self._exchange, self._settings = exchange, exchange.scenario.parity
        self._reference = setting_for(column.name, self._settings.reference)
        codes, self._names = checked_groups(groups, column.name, self._settings)
        self._sizes = np.bincount(codes)
        self._shown = np.flatnonzero(self._sizes >= SMALL_GROUP)
        self._warnings: list[str] = []
        # A small group's sums would be close to ML's rows. It is never encrypted as a group of its own.
        indicators = np.eye(len(self._names))[codes][:, self._shown]
        self._groups = exchange.send(indicators)
        self._features = _tested_numbers(column, continuous)
        self._by_groups = self._features is None
        if self._features:
            self._linear = exchange.send(self._features.values)
            self._quadratic = exchange.send(self._features.values**2)
        elif len(self._shown) < 2:
            self._warnings.append(f"Insufficient evidence: fewer than two groups have {SMALL_GROUP} rows.")
            self._linear = self._quadratic = self._groups.subset([])
        else:
            if len(self._shown) < len(self._names):
                self._warnings.append(
                    f"Insufficient evidence about groups under {SMALL_GROUP} rows: they are untested."
                )
            tested = [1] if len(self._names) == 2 else list(range(len(self._shown)))  # one of two says it all
            self._features = group_features(indicators[:, tested])
            self._linear = self._quadratic = self._groups.subset(tested)  # an indicator is its own square

    def examine(self, *, score: str = "", model: tuple[int, ...] = ()) -> tuple[dict[str, Any], dict[str, Any]]:
        """The figures for one of ML's columns, or for its model on these columns; and that model's quality."""
        link, columns = self._exchange.link, (self._groups.columns, self._linear.columns, self._quadratic.columns)
        link.send(m.ScoreSums(score=score, model=model, groups=columns[0], linear=columns[1], quadratic=columns[2]))
        scored = split.receive_record(link, split.Scored)
        groups = self._figures(dict(zip(scored.figures, self._groups.totals(len(scored.figures)), strict=True)))
        return {"groups": groups, "parity_test": self._test(scored)}, scored.quality

    def _figures(self, sums: dict[str, Floats]) -> list[dict[str, Any]]:
        whole = {key: values if key.startswith("merit") else values.round() + 0.0 for key, values in sums.items()}
        names = [self._names[group] for group in self._shown]
        records = as_records(figures_from_sums(whole, names, self._reference).reset_index()) if names else []
        withheld = {"reference": False, "smd": None, "status": "insufficient evidence: withheld"}
        small = [
            (name, size) for name, size in zip(self._names, self._sizes.tolist(), strict=True) if size < SMALL_GROUP
        ]
        return records + [{"group": name, "rows": size} | withheld for name, size in small]

    def _test(self, scored: split.Scored) -> dict[str, Any]:
        warnings, count = (*scored.warnings, *self._warnings), len(scored.shares)
        if not count:
            return no_test(*warnings)
        cross, projected = np.split(self._linear.totals(count + scored.given_features), [count])
        variance = self._quadratic.totals(count)
        for row in variance:
            row -= 2 * np.sum(projected * self._linear.totals(scored.given_features), axis=0)
        if self._features is None:
            return no_test(*warnings)
        overlap = np.sum(self._features.values**2, axis=0) - np.sum(projected**2, axis=0)
        shape = ScoreShape(np.array(scored.moments).T, np.array(scored.shares), scored.margin)
        try:
            statistic, p_value = conclude(Sums(cross, variance, overlap), shape, self._features)
        except InsufficientEvidence as error:
            return no_test(str(error), *warnings)
        test = ParityTest("rcot", statistic, p_value, self._exchange.rows, NULL, self._settings.seed, warnings)
        return rounded_test(test) | {"by_groups": self._by_groups}


def is_tested_whole(name: str, settings: Parity) -> bool:
    """Whether ML's own scores are tested against this number itself, and not its groups."""
    return setting_for(name, settings.cuts) is None


def examine_scores(exchange: Exchange) -> dict[str, dict[str, Any]]:
    """Each of the scenario's `split.scores` against each sensitive feature."""
    assert exchange.scenario.split is not None
    settings = exchange.scenario.parity
    found: dict[str, dict[str, Any]] = {score: {} for score in exchange.scenario.split.scores}
    for name, column in exchange.sensitive.items() if found else ():
        groups = groups_of(column, column, settings)
        feature = EncryptedFeature(exchange, column, groups, continuous=is_tested_whole(name, settings))
        for score in found:
            exchange.session.progress.step(f"Testing {score} against {name}")
            with exchange.session.timing("evaluation"):
                found[score][name] = feature.examine(score=score)[0]
    return found
