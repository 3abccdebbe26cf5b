"""The linear audit when ML keeps its own columns. Only the cross-products come another way."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._data.model import SavedModel
from .._data.names import setting_for
from .._data.sample import suspected_codes
from .._data.schema import Schema
from .._data.table import Column, Levels, as_series
from .._data.terms import Term, terms_of, values_of
from .._errors import InputError, PeerError
from .._limits import MAX_TERMS
from .._protocol import messages as m
from .._protocol import split
from ..parity._result import SMALL_GROUP
from .check import Estimate
from .evaluation import groups_of, predictability, setting_facts
from .exchange import Exchange
from .features import FeatureSet
from .party import Trainer
from .precision import require_precise
from .receivers import LINEAR_DIGITS, solve_linear
from .split_parity import EncryptedFeature, checked_groups, encrypted_columns, examine_scores, is_tested_whole
from .study import Plan


class Joined(Schema):
    """ML's columns, then the sensitive ones, then ML's target. Bad input is refused here."""

    def __init__(self, exchange: Exchange) -> None:
        scenario, own = exchange.scenario, exchange.holdings.columns
        assert own is not None
        self.rows, self.counts = exchange.rows, exchange.counts
        self.notes = [*exchange.notes, *suspected_codes(exchange.sensitive.values())]
        self.features, self.recoded, self.levels, self.binary = own.features, own.recoded, own.levels, own.binary
        count, named = len(own.terms), [j for group in (own.features, *own.recoded.values()) for j in group]
        if not (named and 0 <= min(named) <= max(named) < count - 1):
            raise PeerError("ML's description of its columns does not add up.")
        numbers = split.receive_numbers(exchange.link, 4 + count, count)
        self.terms, self.sensitive = [Term(*term) for term in own.terms[:-1]], {}
        for name, column in exchange.sensitive.items():
            _refuse_rare(column)
            checked_groups(groups_of(column, column, scenario.parity), name, scenario.parity)
            added = terms_of(column, setting_for(name, scenario.data.baseline))
            self.sensitive[name] = list(range(len(self.terms), len(self.terms) + len(added)))
            self.terms += added
        if len(self.terms) > min(MAX_TERMS, self.rows - 1):
            raise InputError(f"There are {len(self.terms)} terms for {self.rows} rows, and the limit is {MAX_TERMS}.")
        self.refuse_ambiguous_terms()
        _refuse_too_many_columns(exchange, len(self.terms) - (count - 1))
        values = np.column_stack([values_of(term, exchange.sensitive, self.rows) for term in self.terms[count - 1 :]])
        means = values.mean(axis=0)
        centre = means * [scenario.model.intercept and not term.levels for term in self.terms[count - 1 :]]
        largest = np.abs(values - centre).max(axis=0)
        scale = largest * np.linalg.norm((values - centre) / largest, axis=0)  # squares alone could overflow
        unit = (values - centre) / scale
        self.target = len(self.terms)
        self.terms.append(Term(*own.terms[-1]))
        order = [*range(count - 1), *range(count, count + len(scale)), count - 1]
        mine = [centre, scale, means, unit.sum(axis=0) / np.sqrt(self.rows)]
        self.centre, self.scale, self.means, self.overlap_with_constant = np.hstack([numbers[:4], mine])[:, order]
        self._parts = numbers[4:], unit, order

    def measure_overlap(self, exchange: Exchange) -> None:
        """The cosines between ML's columns and Comp's are the one encrypted step."""
        at_ml, unit, order = self._parts
        count = len(at_ml)
        exchange.open([term.name for term in self.terms])
        encrypted = exchange.send(unit)
        exchange.session.progress.step("Forming cross-products")
        with exchange.session.timing("training"):
            exchange.link.send(m.CrossProducts(columns=encrypted.columns))
            blocks = range(0, count, split.COLUMNS_PER_BLOCK)
            cross = np.vstack([encrypted.totals(min(split.COLUMNS_PER_BLOCK, count - start)) for start in blocks])
        self.overlap = np.block([[at_ml, cross], [cross.T, unit.T @ unit]])[np.ix_(order, order)]


def _refuse_too_many_columns(exchange: Exchange, terms: int) -> None:
    """Comp encrypts its terms for the fits, and its groups for the parity figures."""
    scenario, total = exchange.scenario, terms
    for name, column in exchange.sensitive.items():
        groups = groups_of(column, column, scenario.parity)
        total += encrypted_columns(column, groups, continuous=False)
        if scenario.split and scenario.split.scores:
            total += encrypted_columns(column, groups, continuous=is_tested_whole(name, scenario.parity))
    if total > MAX_TERMS:
        raise InputError(
            f"The sensitive levels need {total} encrypted columns, and the limit is {MAX_TERMS}. "
            "Join levels with data.merge."
        )


def _refuse_rare(column: Column) -> None:
    """The cross-products of a level are the sums of its rows, and one row's sums are that row."""
    counts = as_series(column).value_counts()
    if isinstance(column, Levels) and counts.iloc[-1] < SMALL_GROUP:
        raise InputError(
            f"Level {counts.index[-1]!r} of {column.name!r} has {counts.iloc[-1]} matched rows. Sums over fewer than "
            f"{SMALL_GROUP} would give ML's rows away. Join it to another level with data.merge."
        )
    if (rest := counts.iloc[1:].sum()) < SMALL_GROUP:
        raise InputError(
            f"Column {column.name!r} has one value in all but {rest} matched rows. "
            f"Sums over fewer than {SMALL_GROUP} would give ML's rows away."
        )


class SplitTrainer(Trainer):
    """Comp has none of ML's rows, so it cannot check these fits."""

    digits = LINEAR_DIGITS

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._schema = exchange, Joined(exchange)
        self._schema.measure_overlap(exchange)
        scenario, self.session = exchange.scenario, exchange.session
        digests = {"sha256": exchange.digest, "ml_sha256": exchange.holdings.digest}
        features = FeatureSet(self._schema, scenario)
        self.plan = Plan(scenario, self._schema, features, None, self.session.job, digests, [])

    def fit(self, columns: Sequence[int]) -> Estimate:
        schema = self._schema
        estimate = solve_linear(schema.overlap, list(columns), schema.rows)
        encrypted = np.isin(columns, [j for group in schema.sensitive.values() for j in group])
        require_precise(estimate, encrypted, schema.rows)
        return estimate

    @cached_property
    def _features(self) -> dict[str, EncryptedFeature]:
        exchange, settings = self._exchange, self.plan.scenario.parity
        return {
            name: EncryptedFeature(exchange, column, groups_of(column, column, settings), continuous=False)
            for name, column in exchange.sensitive.items()
        }

    def evaluate(self, model: SavedModel, columns: Sequence[int]) -> dict[str, Any]:
        schema, figures = self._schema, {}
        for name, feature in self._features.items():
            found, quality = feature.examine(model=tuple(columns))
            figures[name] = found | {"predicted_r2": predictability(schema, columns, schema.sensitive[name])}
            if not isinstance(self._exchange.sensitive[name], Levels):
                figures[name]["score_correlation"] = self._correlation(list(columns), *schema.sensitive[name])
        facts = setting_facts(schema, self.plan.scenario)
        return {"on": "training", "rows": schema.rows, **quality, **facts, "sensitive": figures}

    def _correlation(self, columns: list[int], j: int) -> float:
        """Of the model's score with column j."""
        coef, covariance = self.fit(columns).coef, self._schema.covariance
        variance = coef @ covariance[np.ix_(columns, columns)] @ coef
        return round(float(coef @ covariance[columns, j] / np.sqrt(variance * covariance[j, j])), 4)

    def other_scores(self) -> dict[str, dict[str, Any]]:
        return examine_scores(self._exchange)
