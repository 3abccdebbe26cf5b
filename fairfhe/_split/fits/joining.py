"""One design from both sides' columns: ML's terms, then the sensitive ones, then ML's target."""

from collections.abc import Mapping
from itertools import combinations_with_replacement

import numpy as np

from ..._design.design import Design
from ..._design.terms import Term, sources_of, terms_of, values_of
from ..._errors import InputError
from ..._limits import MAX_TERMS
from ..._protocol.messages import OwnTerms
from ..._scenario.settings import Scenario
from ..._stats.parity_result import SMALL_GROUP
from ..._tables.columns import Column, Levels, Numbers, Shares, as_series
from ..._tables.names import setting_for
from ..._types import Floats


def join(own: OwnTerms, sensitive: Mapping[str, Column], scenario: Scenario) -> tuple[Design, Floats]:
    """The design, and the sensitive columns at unit length. The cosines between the two sides are still NaN."""
    *terms, target = (Term(*term) for term in own.terms)
    first, rows = len(terms), len(next(iter(sensitive.values())).present)
    sources = list(own.sources[:first])
    places = {}
    for name, column in sensitive.items():
        _refuse_rare(column)
        added = terms_of(column, setting_for(name, scenario.data.baseline))
        places[name] = list(range(len(terms), len(terms) + len(added)))
        sources += sources_of(added, len(terms))
        terms += added
    if len(terms) > min(MAX_TERMS, rows - 1):
        raise InputError(f"There are {len(terms)} terms for {rows} rows, and the limit is {MAX_TERMS}.")
    values = np.column_stack([values_of(term, sensitive, rows) for term in terms[first:]])
    means = values.mean(axis=0)
    centre = np.where([scenario.model.intercept and not term.levels for term in terms[first:]], means, 0.0)
    largest = np.abs(values - centre).max(axis=0)
    scale = largest * np.linalg.norm((values - centre) / largest, axis=0)  # squares alone could overflow
    unit = (values - centre) / scale

    def both(at_ml: tuple[float, ...], at_comp: Floats) -> Floats:
        return np.concatenate([at_ml[:first], at_comp, at_ml[first:]])

    at_ml = [*range(first), len(terms)]
    overlap = np.full((len(terms) + 1,) * 2, np.nan)
    overlap[np.ix_(at_ml, at_ml)] = own.overlap
    overlap[first:-1, first:-1] = unit.T @ unit
    design = Design(
        rows=rows,
        terms=[*terms, target],
        sources=[*sources, len(terms)],
        features=list(own.features),
        sensitive=places,
        recoded={name: list(columns) for name, columns in own.recoded.items()},
        target=len(terms) if scenario.model.kind == "linear" else None,
        levels=own.levels,
        codes=own.codes,
        date_formats=own.date_formats,
        binary=own.binary,
        centre=both(own.centre, centre),
        scale=both(own.scale, scale),
        means=both(own.means, means),
        overlap=overlap,
        overlap_with_constant=both(own.overlap_with_constant, unit.sum(axis=0) / np.sqrt(rows)),
    )
    design.refuse_ambiguous_terms()
    return design, unit


def complete_overlap(design: Design, cosines: Floats) -> None:
    """`cosines` has a row for each of ML's columns, and a column for each of Comp's."""
    at_comp = design.sensitive_columns
    at_ml = [j for j in range(len(design.terms)) if j not in at_comp]
    design.overlap[np.ix_(at_ml, at_comp)] = cosines
    design.overlap[np.ix_(at_comp, at_ml)] = cosines.T


def meeting_pairs(design: Design) -> list[tuple[int, int]]:
    """The sensitive terms whose products a weighted fit needs: those of one feature that can meet in a row."""
    pairs = (pair for columns in design.sensitive.values() for pair in combinations_with_replacement(columns, 2))
    return [(j, k) for j, k in pairs if j == k or design.sources[j] != design.sources[k]]


def reweigh(design: Design, totals: Floats, products: Floats) -> Floats:
    """Puts ML's weights into the design, from its weighted sums of Comp's columns and of their pairs.

    Returns the lengths of those columns under the weights.
    """
    at_comp = design.sensitive_columns
    design.overlap[np.ix_(at_comp, at_comp)] = 0  # no fit holds two sensitive features, so those pairs are not needed
    for (j, k), product in zip(meeting_pairs(design), products, strict=True):
        design.overlap[j, k] = design.overlap[k, j] = product
    design.overlap_with_constant[at_comp] = totals / np.sqrt(design.rows)
    lengths = np.sqrt(np.diag(design.overlap))
    design.overlap /= np.outer(lengths, lengths)
    design.overlap_with_constant /= lengths
    design.scale *= lengths
    design.means[at_comp] = design.centre[at_comp] + (design.scale * design.overlap_with_constant)[at_comp] / np.sqrt(
        design.rows
    )
    return np.asarray(lengths[at_comp])


def _refuse_rare(column: Column) -> None:
    """The cross-products of a level are the sums of its rows, and one row's sums are that row."""
    if isinstance(column, Shares):
        rarest = int(column.values.sum(axis=0).argmin())
        if (rows := column.values[:, rarest].sum()) < SMALL_GROUP:
            raise InputError(
                f"The shares of {column.levels[rarest]!r} add up to {rows:.0f} matched rows. Sums over fewer than "
                f"{SMALL_GROUP} would give ML's rows away. Join it to another level with data.merge."
            )
        return
    if isinstance(column, Numbers) and column.states:
        _refuse_rare(column.states.with_level("a number", ~column.states.present))
        return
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
