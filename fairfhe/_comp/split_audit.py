"""The linear audit when ML keeps its own columns. Only the cross-products come another way."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._data.model import Model
from .._data.schema import Schema
from .._data.table import Table, setting_for
from .._data.terms import Term, terms_of, values_of
from .._errors import InputError, PeerError
from .._protocol import messages as m
from .._protocol import split
from .check import Estimate
from .evaluation import predictability, setting_facts
from .exchange import Exchange
from .features import FeatureSet
from .party import Trainer
from .receivers import LINEAR_DIGITS, solve_linear
from .split_parity import EncryptedFeature, examine_scores
from .study import Plan


class _Joined(Schema):
    """ML's columns, then the sensitive ones, then ML's target."""

    def __init__(self, exchange: Exchange) -> None:
        scenario, own = exchange.scenario, exchange.holdings.columns
        assert own is not None
        self.rows, self.counts, self.notes = exchange.rows, exchange.counts, exchange.holdings.notes
        self.features, self.recoded, self.levels, self.binary = own.features, own.recoded, own.levels, own.binary
        count, named = len(own.terms), [j for group in (own.features, *own.recoded.values()) for j in group]
        if not (named and 0 <= min(named) <= max(named) < count - 1):
            raise PeerError("ML's description of its columns does not add up.")
        numbers = split.receive_numbers(exchange.link, 4 + count, count)
        self.terms, self.sensitive = [Term(*term) for term in own.terms[:-1]], {}
        for name, column in exchange.sensitive.items():
            added = terms_of(column, setting_for(name, scenario.data.baseline))
            self.sensitive[name] = list(range(len(self.terms), len(self.terms) + len(added)))
            self.terms += added
        if len(self.terms) > min(m.MAX_TERMS, self.rows - 1):
            raise InputError(f"There are {len(self.terms)} terms for {self.rows} rows, and the limit is {m.MAX_TERMS}.")
        values = np.column_stack([values_of(term, exchange.sensitive, self.rows) for term in self.terms[count - 1 :]])
        means = values.mean(axis=0)
        centre = means * [scenario.model.intercept and not term.levels for term in self.terms[count - 1 :]]
        scale = np.linalg.norm(values - centre, axis=0)
        unit = (values - centre) / scale
        self.target = len(self.terms)
        self.terms.append(Term(*own.terms[-1]))
        order = [*range(count - 1), *range(count, count + len(scale)), count - 1]
        mine = [centre, scale, means, unit.sum(axis=0) / np.sqrt(self.rows)]
        self.centre, self.scale, self.means, self.overlap_with_constant = np.hstack([numbers[:4], mine])[:, order]
        exchange.open([term.name for term in self.terms])
        encrypted = exchange.send(unit)
        exchange.session.progress.step("Forming cross-products")
        with exchange.session.timing("training"):
            exchange.link.send(m.CrossProducts(columns=encrypted.columns))
            blocks = range(0, count, split.COLUMNS_PER_BLOCK)
            cross = np.vstack([encrypted.totals(min(split.COLUMNS_PER_BLOCK, count - start)) for start in blocks])
        self.overlap = np.block([[numbers[4:], cross], [cross.T, unit.T @ unit]])[np.ix_(order, order)]


class SplitTrainer(Trainer):
    """Comp has none of ML's rows, so it cannot check these fits."""

    digits = LINEAR_DIGITS

    def __init__(self, exchange: Exchange, table: Table) -> None:
        self._exchange, self._schema = exchange, _Joined(exchange)
        scenario, self.session = exchange.scenario, exchange.session
        digests = {"sha256": table.digest, "ml_sha256": exchange.holdings.digest}
        features = FeatureSet(self._schema, scenario)
        self.plan = Plan(scenario, self._schema, features, None, self.session.job, digests, table.notes)

    def fit(self, columns: Sequence[int]) -> Estimate:
        return solve_linear(self._schema.overlap, list(columns), self._schema.rows)

    @cached_property
    def _features(self) -> dict[str, EncryptedFeature]:
        sensitive = self._exchange.sensitive
        return {name: EncryptedFeature(self._exchange, column, continuous=False) for name, column in sensitive.items()}

    def evaluate(self, model: Model, columns: Sequence[int]) -> dict[str, Any]:
        schema, figures = self._schema, {}
        for name, feature in self._features.items():
            found, quality = feature.examine(model=tuple(columns))
            figures[name] = found | {"predicted_r2": predictability(schema, columns, schema.sensitive[name])}
        facts = setting_facts(model, self.plan.scenario.parity)
        return {"on": "training", "rows": schema.rows, **quality, **facts, "sensitive": figures}

    def other_scores(self) -> dict[str, dict[str, Any]]:
        return examine_scores(self._exchange)
