"""One design from both sides' columns: ML's terms, then the sensitive ones, then ML's target."""

from collections.abc import Mapping
from itertools import combinations_with_replacement

import numpy as np

from ..._design.design import REST, Design
from ..._design.terms import Term, sources_of, terms_of, values_of
from ..._errors import InputError
from ..._limits import MAX_TERMS
from ..._protocol.messages import OwnTerms
from ..._scenario.settings import Scenario
from ..._tables.columns import Column
from ..._tables.names import setting_for
from ..._types import Floats


def join(own: OwnTerms, sensitive: Mapping[str, Column], scenario: Scenario) -> tuple[Design, Floats]:
    """The design, and the sensitive columns at unit length. They have a row for each that ML named.

    Only ML knows which of those it uses, so the cosines of Comp's columns are NaN until `complete` has the sums.
    """
    *terms, target = (Term(*term) for term in own.terms)
    first, rows = len(terms), len(next(iter(sensitive.values())).present)
    sources = list(own.sources[:first])
    places = {}
    for name, column in sensitive.items():
        added = terms_of(column, setting_for(name, scenario.data.baseline))
        places[name] = list(range(len(terms), len(terms) + len(added)))
        sources += sources_of(added, len(terms))
        terms += added
    if len(terms) > min(MAX_TERMS, own.rows - 1):
        raise InputError(f"There are {len(terms)} terms for {own.rows} rows, and the limit is {MAX_TERMS}.")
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
    design = Design(
        rows=own.rows,
        terms=[*terms, target],
        sources=[*sources, len(terms)],
        features=list(own.features),
        rest=places.pop(REST, []),
        sensitive=places,
        recoded={name: list(columns) for name, columns in own.recoded.items()},
        target=len(terms) if scenario.model.kind == "linear" else None,
        levels=own.levels,
        codes=own.codes,
        rare=own.rare,
        date_formats=own.date_formats,
        binary=own.binary,
        centre=both(own.centre, centre),
        scale=both(own.scale, scale),
        means=both(own.means, means),
        overlap=overlap,
        overlap_with_constant=both(own.overlap_with_constant, np.full(len(means), np.nan)),
    )
    design.refuse_ambiguous_terms()
    return design, unit


def meeting_pairs(design: Design) -> list[tuple[int, int]]:
    """The pairs of Comp's columns whose products a fit needs, and which do not follow from the columns' own sums."""

    def is_needed(j: int, k: int) -> bool:
        """Levels never meet the rest. An indicator meets no other of its feature, and is a multiple of its square."""
        one, other = design.terms[j], design.terms[k]
        return one.levels is None or other.levels is None or (one.is_share and k not in design.rest)

    pairs = (pair for columns in design.added.values() for pair in combinations_with_replacement(columns, 2))
    return [pair for pair in pairs if is_needed(*pair)]


def complete(design: Design, cosines: Floats, totals: Floats, products: Floats) -> Floats:
    """Puts ML's sums into the design, and returns the lengths of Comp's columns under ML's weights.

    `cosines` has a row for each of ML's columns, and a column for each of Comp's. `totals` has the weighted sums of
    Comp's columns, and `products` those of their meeting pairs.
    """
    at_comp = design.sensitive_columns
    at_ml = [j for j in range(len(design.terms)) if j not in at_comp]
    design.overlap[np.ix_(at_ml, at_comp)] = cosines
    design.overlap[np.ix_(at_comp, at_ml)] = cosines.T
    # No fit holds two sensitive features, so those pairs are not needed.
    design.overlap[np.ix_(at_comp, at_comp)] = np.diag(totals / design.scale[at_comp])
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
