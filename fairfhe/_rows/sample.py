"""A table's usable rows, in the roles that a scenario gives its columns, and the matrix that an audit trains on."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from .._errors import InputError, listing
from .._limits import MAX_ROWS, MAX_TERMS
from .._notes import Code, Note
from .._scenario.data import Data
from .._scenario.settings import Scenario
from .._stats.blocks import row_blocks
from .._tables.columns import MISSING, Column, Levels, Numbers, Shares, as_frame, match_key, setting_for
from .._tables.table import Table
from .._types import Bools, Floats, Ints
from .encoding import Encoding
from .roles import read_controls
from .selection import RowSelection, check_target_labels, coded_target, mean_one, read_weights
from .terms import (
    INTERCEPT,
    REST,
    Design,
    Term,
    check_merge,
    check_merges,
    common_levels,
    labelled_part,
    levels_of,
    sources_of,
    sparse_matrix,
    stand_in_for_rare,
    terms_of,
    values_of,
    varies_in_few,
    with_stand_in,
)

_MOST_CODES = 10
_SHARE_NAME = re.compile(r"pct|percent|share|prob|bisg|^p_", re.IGNORECASE)
_MOST_DATE_LEVELS = 12  # so few dates are vintages

_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Sample:
    positions: Ints  # which of the table's rows these are
    ranks: Ints  # which order rows that hold the same
    target: Floats  # in the scenario's coding
    features: dict[str, Column]
    sensitive: dict[str, Column]  # empty unless the table is pooled
    outcome: Column  # the target as it was read
    weights: Floats | None  # with a mean of 1
    given: pd.DataFrame  # what the parity test conditions on
    date_formats: dict[str, str]
    challengers: dict[str, Floats]  # other models' scores
    rare: dict[str, str | float] = field(default_factory=dict)  # what each feature's rare levels or codes count as

    @property
    def rows(self) -> int:
        return len(self.target)

    @property
    def is_binary(self) -> bool:
        """Whether the target has two labels."""
        return isinstance(self.outcome, Levels) or bool(np.isin(self.outcome.values, (0, 1)).all())

    def take(self, rows: Bools) -> "Sample":
        if rows.all():
            return self
        return Sample(
            self.positions[rows],
            self.ranks[rows],
            self.target[rows],
            {name: column.take(rows) for name, column in self.features.items()},
            {name: column.take(rows) for name, column in self.sensitive.items()},
            self.outcome.take(rows),
            None if self.weights is None else mean_one(self.weights[rows]),
            self.given[rows].reset_index(drop=True),
            self.date_formats,
            {name: score[rows] for name, score in self.challengers.items()},
        )


def whole_sample(selection: RowSelection, scenario: Scenario, required: Sequence[str] = ()) -> Sample:
    """Every usable row. `required` names the scores that a row must have too."""
    data, table = scenario.data, selection.source
    declared = (*data.categorical, *data.dates, *data.codes, *data.bins, *data.baseline)
    for name in (*(name for name in declared if name not in data.derived), *scenario.audit.recode):
        if name not in data.shares:
            table.require(name)
    check_merges(table, data, data.merge)
    check_target_labels(table, data)
    selection.keep_labelled(data)
    sample = _read(selection, scenario, required)
    if not np.ptp(sample.target):
        raise InputError(f"Column {data.target!r} has one value in all {sample.rows:,} complete rows.")
    return sample


def feature_names(table: Table, scenario: Scenario, other_roles: Iterable[str] = ()) -> list[str]:
    """The scenario's features or, by default, every column with no other role. An index only labels the rows."""
    data, encoding = scenario.data, Encoding.of(scenario.data)
    roles = [data.target, data.weights or "", data.id or "", *data.protected_columns, *data.place_columns]
    roles += [scenario.split.key if scenario.split else "", *scenario.further_scores, *scenario.challengers]
    role_keys = set(map(match_key, [*roles, *scenario.never_features, *table.index_names, *other_roles]))
    names = data.features or [name for name in table.names if match_key(name) not in role_keys]
    dates = [name for name in names if not encoding.is_declared(name) and _has_many_dates(table, name, data)]
    table.notes += [Note(code=Code.HOLDS_DATES, column=name) for name in dates]
    return [name for name in names if name not in dates]


def _has_many_dates(table: Table, name: str, data: Data) -> bool:
    return table.holds_dates(name, data.missing) and table.raw(name).nunique() > _MOST_DATE_LEVELS


def lots(sample: Sample, seed: int | Sequence[int]) -> Ints:
    """A seeded place for each row. It follows what the row holds, so pooled and split data draw alike in any order."""
    held = as_frame([sample.outcome, *sample.features.values()], sample.rows)
    in_order = np.lexsort([sample.ranks, pd.util.hash_pandas_object(held, index=False).to_numpy()])
    places = np.empty(sample.rows, np.int64)
    places[in_order] = np.random.default_rng(seed).permutation(sample.rows)
    return places


def hold_out(sample: Sample, share: float, seed: int) -> tuple[Sample, Sample | None]:
    """The training rows, and a seeded share for testing. A level that only those would have stays in training."""
    if not share:
        return sample, None
    aside = lots(sample, seed) < round(share * sample.rows)
    for column in (sample.outcome, *sample.features.values()):
        if levels := labelled_part(column):
            aside &= np.isin(levels.codes, levels.codes[~aside])
    if aside.sum() < 2 or not np.ptp(sample.target[~aside]):
        raise InputError(f"holdout = {share:g} leaves too few of {sample.rows:,} rows on one side.")
    return sample.take(~aside), sample.take(aside)


def separate_sample(
    selection: RowSelection, scenario: Scenario, training: Sample, required: Sequence[str] = ()
) -> Sample:
    """Another file's rows, read as the training rows were."""
    data = scenario.data
    selection.keep_labelled(data)
    sample = _read(selection, scenario, required, training)
    if isinstance(sample.outcome, Levels) and isinstance(training.outcome, Levels) and data.negative is None:
        known = [*training.outcome.levels, *data.positives]
        require_known_levels(sample.outcome, known, selection.source.origin)
    for name, column in sample.features.items():
        if isinstance(column, Levels):
            require_known_levels(column, levels_of(training.features[name]), selection.source.origin)
    return sample


def _read(
    selection: RowSelection, scenario: Scenario, required: Sequence[str], training: Sample | None = None
) -> Sample:
    data, encoding, table = scenario.data, Encoding.of(scenario.data), selection.eligible_table()
    if training:
        encoding = replace(encoding, date_formats=training.date_formats)
        outcome = encoding.read_strictly(table, data.target, categorical=isinstance(training.outcome, Levels))
        columns = {
            name: without_new_levels(encoding.read(table, name, categorical=isinstance(each, Levels)), levels_of(each))
            for name, each in training.features.items()
        }
    else:
        names = feature_names(selection.source, scenario)
        outcome = encoding.read_strictly(table, data.target)
        columns = {name: encoding.read(table, name) for name in names}
    weights = read_weights(table, data.weights, encoding)
    scores = [encoding.read_strictly(table, name) for name in required]
    used = selection.keep_complete([outcome, *columns.values(), *scores], weights)
    outcome = outcome.take(used)
    return Sample(
        positions=selection.positions,
        ranks=selection.used_ranks,
        target=coded_target(outcome, data, scenario.model),
        sensitive={},
        features={name: column.take(used) for name, column in columns.items()},
        outcome=outcome,
        weights=mean_one(weights.values[used]) if weights else None,
        given=read_controls(table, scenario, used),
        date_formats=encoding.formats_in(table, columns),
        challengers=read_challengers(table, scenario, used),
    )


def read_challengers(table: Table, scenario: Scenario, used: Bools) -> dict[str, Floats]:
    scores = {}
    for name in scenario.challengers:
        scores[name] = Encoding.of(scenario.data).read_numbers(table, name).values[used]
        if unscored := int(np.isnan(scores[name]).sum()):
            raise InputError(
                f"{table.origin}: the challenger {name!r} has no score in {unscored:,} rows. "
                "Models are compared on the same rows, so score them all."
            )
    return scores


def with_rare_joined(sample: Sample, least: int) -> tuple[Sample, list[Note]]:
    """The sample in which no term of a model would rest on fewer than `least` rows, and a note on each change."""
    features, rare, notes = {}, {}, []
    for name, column in sample.features.items():
        common = common_levels(column, least)
        if isinstance(column, Levels) and not common:
            notes.append(Note(code=Code.ALL_LEVELS_RARE, column=name, count=least))
            continue
        if (stand_in := stand_in_for_rare(column, least)) is not None:
            rare[name], column = stand_in, with_stand_in(column, common, stand_in)
        if varies_in_few(column, least) or (name in rare and is_constant(column)):
            notes.append(Note(code=Code.NEARLY_CONSTANT, column=name, count=least))
            continue
        features[name] = column
        notes += [Note(code=Code.RARE_LEVELS, column=name, count=least)] if name in rare else []
    return replace(sample, features=features, rare={name: rare[name] for name in rare if name in features}), notes


def joined_like(sample: Sample, training: Sample) -> Sample:
    """Test rows with the features and the levels that the training rows were left with."""
    features = {name: sample.features[name] for name in training.features}
    for name, stand_in in training.rare.items():
        features[name] = with_stand_in(features[name], levels_of(training.features[name]), stand_in)
    return replace(sample, features=features, rare=training.rare)


def without_new_levels(column: Column, known: Iterable[str]) -> Column:
    """A row counts as incomplete if it has a code or a missing value that no training row had."""
    keys, levels = set(map(match_key, known)), labelled_part(column)
    if levels is None or isinstance(column, Shares):
        return column
    suspects = [MISSING] if isinstance(column, Levels) else levels.levels
    new = levels.among(level for level in suspects if match_key(level) not in keys)
    remaining = Levels.of(column.name, np.where(new, -1, levels.codes), levels.levels)
    return remaining if isinstance(column, Levels) else Numbers(column.name, column.values, remaining)


def require_known_levels(column: Levels, known: Iterable[str], origin: str) -> None:
    keys = set(map(match_key, known))
    if unseen := [level for level in column.levels if match_key(level) not in keys]:
        raise InputError(
            f"{origin}: column {column.name!r} holds {listing(unseen)}, which the training rows lack. "
            "Remove those rows, or list the level in `missing`."
        )


def suspected_codes(columns: Iterable[Column]) -> list[str]:
    """Notes on sensitive columns that enter a fit as one number, and may be codes or shares."""
    notes = []
    for column in columns:
        if not isinstance(column, Numbers):
            continue
        if _SHARE_NAME.search(column.name) and 1 < column.quantities.max(initial=0) <= 100:
            advice = "If it is a percentage of membership, list it in data.shares: two halves would hide most of a gap."
            notes.append(f"{column.name!r} is read as a number, and cut in two. {advice}")
        if not (column.quantities % 1).any() and 2 < (count := len(pd.unique(column.quantities))) <= _MOST_CODES:
            advice = f"If its {count} values are codes, list it in `categorical`."
            notes.append(f"{column.name!r} is read as a number. {advice}")
    return notes


def is_constant(column: Column) -> bool:
    if isinstance(column, Levels):
        return len(column.levels) < 2
    least = np.fmin.reduce(column.values, initial=np.nan)  # these two pass over NaN, and copy nothing
    greatest = np.fmax.reduce(column.values, initial=np.nan)
    distinct = 0 if np.isnan(least) else 1 + bool(least < greatest)
    return distinct + len(levels_of(column)) < 2


class DesignMatrix(Design):
    """A design with its rows.

    It holds every column that any round can need, recoded ones too. So it is sent once, and a model is just a list of
    its column numbers. For a linear model the target is its last column. For a logistic one each row is multiplied by
    its label, −1 or +1, so that the likelihood needs no target column.

    Weights enter a linear model as their roots, in every row. A logistic one needs them apart, and they are divided by
    the largest, so that they stay within a ciphertext's range and their scale stays with Comp.
    """

    def __init__(self, sample: Sample, scenario: Scenario) -> None:
        self.sample, self.rows, self._settings = sample, sample.rows, scenario.model
        self.notes: list[Note | str] = []
        self.terms = []
        self.levels = {name: c.levels if isinstance(c, Levels) else None for name, c in sample.features.items()}
        self.codes = {name: levels_of(c) for name, c in sample.features.items() if self.levels[name] is None}
        self.date_formats, self.rare = sample.date_formats, sample.rare
        self.binary = sample.is_binary
        self.sources = []
        self.features = self._append([INTERCEPT] if scenario.model.intercept else [])
        self._refuse_huge()
        baselines = scenario.data.baseline
        for column in sample.features.values():
            if is_constant(column):
                self.notes.append(Note(code=Code.CONSTANT, column=column.name))
            else:
                self.features += self._append(terms_of(column, setting_for(column.name, baselines)))
        self.sensitive = {
            name: self._append(terms_of(column, baselines.get(name))) for name, column in sample.sensitive.items()
        }
        self.rest = self.sensitive.pop(REST, [])
        self.recoded = dict(self._recodes(scenario))
        self._refuse_unfit()
        linear = scenario.model.kind == "linear"
        self.target = self._append([Term(scenario.data.target, scenario.data.target)])[0] if linear else None
        self.centre, self.scale, self.means, self.penalty, self.largest, self.typical = np.zeros((6, len(self.terms)))
        weights = np.ones(self.rows) if sample.weights is None else sample.weights
        self.weight_scale = 1.0 if linear else float(weights.max())  # the likelihood is held at 1 / this of its size
        self.weights = weights / self.weight_scale
        self._row_factors = np.sqrt(weights) if linear else 2 * sample.target - 1
        self.matrix = sparse_matrix(map(self._unit_column, range(len(self.terms))), self.rows)
        self._measure_overlap(np.ones(self.rows) if linear else self.weights)

    def _measure_overlap(self, weights: Floats) -> None:
        """Measures plain cosines, which find collinear columns before encryption. No encrypted fit uses them."""
        products = np.zeros((len(self.terms),) * 2)
        for rows in row_blocks(self.rows, _ROWS_AT_ONCE):
            block = self.matrix[rows].toarray() * np.sqrt(weights[rows, None])
            products += block.T @ block
        lengths = np.sqrt(np.diag(products))
        self.overlap = products / np.outer(lengths, lengths)
        constant = weights * self._row_factors
        self.overlap_with_constant = self.matrix.T @ constant / (np.sqrt(self.weights.sum()) * lengths)

    def _append(self, terms: Sequence[Term]) -> list[int]:
        first = len(self.terms)
        self.terms += terms
        self.sources += sources_of(terms, first)
        return list(range(first, len(self.terms)))

    def _recodes(self, scenario: Scenario) -> Iterator[tuple[str, list[int]]]:
        for name, merged in scenario.audit.recode.items():
            if (column := setting_for(name, self.sample.features)) is None:
                self.notes.append(f"audit.recode.{name} is unused: the column is not a feature.")
            else:
                if column.name not in self.rare:  # or a level that was joined would look misspelt
                    self.notes += check_merge(column, merged, f"audit.recode.{name}")
                yield column.name, self._append(terms_of(column, scenario.data.baseline.get(name), merged))

    def _refuse_huge(self) -> None:
        columns = [*self.sample.features.values(), *self.sample.sensitive.values()]
        widths = {column.name: len(levels_of(column)) + (-1 if isinstance(column, Levels) else 1) for column in columns}
        if (total := sum(widths.values()) + len(self.features)) > min(MAX_TERMS, self.rows):
            widest = max(widths, key=widths.__getitem__)
            limit = f"the limit is {MAX_TERMS}" if total > MAX_TERMS else f"there are {self.rows} complete rows"
            raise InputError(
                f"The table gives {total:,} terms, and {limit}. Column {widest!r} gives {widths[widest]:,}; "
                "if it is an id or a name, leave it out of `features`."
            )
        if self.rows > MAX_ROWS:
            raise InputError(f"The table has {self.rows:,} complete rows, and the limit is {MAX_ROWS:,}.")

    def _refuse_unfit(self) -> None:
        if len(self.terms) > MAX_TERMS:
            raise InputError(f"With its recodes the table gives {len(self.terms)} terms; the limit is {MAX_TERMS}.")
        widest = len(self.features) + max(map(len, self.added.values()), default=0)
        if self.rows <= widest:
            raise InputError(f"There are {self.rows} complete rows for {widest} terms. A fit needs more rows.")
        self.refuse_ambiguous_terms()

    def _unit_column(self, j: int) -> Floats:
        """A column, centred and of length 1.

        That length evens out CKKS's absolute noise. Centring keeps a year from mimicking the intercept.
        """
        term, sample = self.terms[j], self.sample
        columns = {**sample.features, **sample.sensitive}
        values = sample.target if j == self.target else values_of(term, columns, self.rows)
        total = self.weights.sum()
        self.means[j] = self.weights @ values / total
        is_number = term.column is not None and term.levels is None
        if self._settings.intercept and is_number:
            self.centre[j] = self.means[j]
            values = values - self.centre[j]
        largest = np.abs(values).max()
        shrunk = values / largest  # whose squares cannot overflow
        length = largest * np.sqrt(self.weights @ shrunk**2)
        spread = 1.0
        if is_number:
            spread = largest * np.sqrt(self.weights @ (shrunk - self.weights @ shrunk / total) ** 2 / total)
        ridge = 0.0 if term.column is None else self._settings.ridge / self.weight_scale
        # The Hessian is at most XᵀWX / 4 plus the penalty, so this keeps its diagonal at or below 1 / 4.
        self.scale[j] = np.hypot(length, 2 * np.sqrt(ridge) * spread)
        self.largest[j] = largest / self.scale[j]
        self.typical[j] = spread / self.scale[j]
        self.penalty[j] = ridge * self.typical[j] ** 2
        return np.asarray(shrunk * self.largest[j] * self._row_factors)

    def reach(self, coef: Floats) -> float:
        """A bound on the linear predictor, from the columns' extremes alone. `coef` covers all columns."""
        by_source = np.zeros(len(self.terms))
        np.maximum.at(by_source, self.sources, np.abs(coef) * self.largest)
        return float(by_source.sum())
