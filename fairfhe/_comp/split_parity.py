"""Group figures and the random-feature test of a score that ML holds, from encrypted sums."""

from itertools import combinations_with_replacement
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
from ..parity._inputs import encoded, is_discrete, labels, standardised
from ..parity._rcot import conclude, sensitive_features
from ..parity._result import SMALL_GROUP, ParityTest
from .evaluation import groups_of, rounded_test
from .exchange import Exchange


def checked_groups(groups: "pd.Series[Any]", name: str, settings: Parity) -> tuple[Ints, list[str]]:
    """Each row's code and the groups' names. A reference that cannot serve is refused."""
    codes, names = labels(groups, name)
    if (reference := setting_for(name, settings.reference)) is not None:
        rows = np.sum(codes == position_of(reference, names))
        if rows < SMALL_GROUP:
            raise InputError(f"The reference group {reference!r} has {rows} rows, and needs {SMALL_GROUP}.")
    return codes, names


class EncryptedFeature:
    """One sensitive feature, encrypted once for any number of scores."""

    def __init__(self, exchange: Exchange, column: Column, groups: "pd.Series[Any]", *, continuous: bool) -> None:
        """With `continuous`, a number is tested as it is; else by its groups."""
        self._exchange, self._settings = exchange, exchange.scenario.parity
        self._reference = setting_for(column.name, self._settings.reference)
        codes, self._names = checked_groups(groups, column.name, self._settings)
        self._sizes = np.bincount(codes)
        self._shown = np.flatnonzero(self._sizes >= SMALL_GROUP)
        self._warnings: list[str] = []
        self._mix: Floats  # takes the linear columns to the test's features
        self._products: Floats  # takes the quadratic columns to those features' products
        # A small group's sums would be close to ML's rows. It is never encrypted as a group of its own.
        indicators = np.eye(len(self._names))[codes][:, self._shown]
        self._groups = exchange.send(indicators)
        self._by_groups = is_discrete(as_series(column)) or not continuous
        if not self._by_groups:
            fa = sensitive_features(encoded(as_series(column), column.name), self._settings.seed)
            pairs = list(combinations_with_replacement(range(fa.shape[1]), 2))
            self._linear = exchange.send(fa)
            self._quadratic = exchange.send(np.column_stack([fa[:, j] * fa[:, k] for j, k in pairs]))
            self._mix, self._products = np.eye(fa.shape[1]), np.zeros((len(pairs), fa.shape[1], fa.shape[1]))
            for pair, (j, k) in enumerate(pairs):
                self._products[pair, j, k] = self._products[pair, k, j] = 1
            return
        self._linear = self._groups
        if len(self._shown) < 2:
            self._warnings.append(f"Insufficient evidence: fewer than two groups have {SMALL_GROUP} rows.")
            self._linear = self._groups.subset([])
        elif len(self._shown) < len(self._names):
            host = self._sizes[self._shown].argmin()
            self._warnings.append(
                f"Groups under {SMALL_GROUP} rows are tested as part of {self._names[self._shown[host]]!r}."
            )
            indicators[indicators.sum(axis=1) == 0, host] = 1
            self._linear = exchange.send(indicators)
        # Standardised indicators, and their products, are linear in the indicators.
        self._quadratic, indicators = self._linear, indicators[:, : len(self._linear.columns)]
        self._mix = np.linalg.lstsq(indicators, standardised(indicators[:, int(len(self._shown) == 2) :].copy()))[0]
        self._products = self._mix[:, :, None] * self._mix[:, None, :]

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
        p, given, rows = scored.score_features, scored.given_features, self._exchange.rows
        cross, projected = np.split(self._linear.totals(p + given) @ self._mix, [p])
        r = cross.shape[1]
        covariance = np.zeros((p, r, p, r))
        for i, k in combinations_with_replacement(range(p), 2):
            squares = np.tensordot(self._quadratic.totals(1)[0], self._products, 1)
            correction = projected.T @ self._linear.totals(given) @ self._mix
            covariance[i, :, k] = covariance[k, :, i] = (squares - correction - correction.T) / rows
        warnings = (*scored.warnings, *self._warnings)
        if not r:
            return {"statistic": None, "p_value": None, "warnings": list(warnings)}
        statistic, p_value = conclude(cross, covariance.reshape(p * r, -1), rows)
        test = ParityTest("rcot", statistic, p_value, rows, "hbe", self._settings.seed, warnings)
        return rounded_test(test) | {"by_groups": self._by_groups}


def examine_scores(exchange: Exchange) -> dict[str, dict[str, Any]]:
    """Each of the scenario's `split.scores` against each sensitive feature."""
    assert exchange.scenario.split is not None
    settings = exchange.scenario.parity
    found: dict[str, dict[str, Any]] = {score: {} for score in exchange.scenario.split.scores}
    for name, column in exchange.sensitive.items() if found else ():
        groups, uncut = groups_of(column, column, settings), setting_for(name, settings.cuts) is None
        feature = EncryptedFeature(exchange, column, groups, continuous=uncut)
        for score in found:
            exchange.session.progress.step(f"Testing {score} against {name}")
            with exchange.session.timing("evaluation"):
                found[score][name] = feature.examine(score=score)[0]
    return found
