"""A saved model's scores for new rows, with each row's main adverse reasons."""

import numpy as np
import pandas as pd

from .._tables.columns import Column, Levels
from .._tables.table import Table
from .model import SavedModel
from .rare import with_stand_in
from .sample import require_known_levels, without_new_levels


def score_table(model: SavedModel, table: Table, reasons: int, *, skip_unknown: bool = False) -> pd.DataFrame:
    """Each row's score and adverse reasons.

    With `skip_unknown`, a level that training never saw counts as a missing value. Else it is refused.
    """
    columns = _columns(model, table, skip_unknown)
    names = np.array(list(columns), dtype=object)
    present = np.column_stack([column.present for column in columns.values()])
    complete = present.all(axis=1)
    score = np.where(complete, model.score(columns, table.rows), np.nan)
    prediction = score if model.divides_at is None else np.where(complete, score >= model.divides_at, np.nan)
    result = pd.DataFrame({"score": score, "prediction": prediction})
    harm = np.zeros(present.shape)
    for name, term in model.terms.items():
        if term.column is not None:
            effect = model.coef[name] * (model.values(name, columns, table.rows) - term.mean)
            harm[:, list(columns).index(term.column)] += -effect if model.favourable == "high" else effect
    for rank, worst in enumerate(np.argsort(-harm, axis=1, kind="stable").T[:reasons], 1):
        result[f"reason_{rank}"] = np.where(complete & (harm[np.arange(table.rows), worst] > 0), names[worst], "")
    result["missing"] = np.where(complete, "", names[present.argmin(axis=1)])
    return result


def _columns(model: SavedModel, table: Table, skip_unknown: bool) -> dict[str, Column]:
    columns, encoding = {}, model.encoding
    for name, known in model.columns.items():
        column = encoding.read(table, name, categorical=known is not None)
        seen = known or model.seen_codes.get(name, ())
        if name in model.rare:
            column = with_stand_in(column, seen, model.rare[name])
        column = without_new_levels(column, seen)
        if isinstance(column, Levels):
            if skip_unknown:
                column = Levels.of(name, np.where(column.among(known or ()), column.codes, -1), column.levels)
            require_known_levels(column, known or (), table.origin)
        columns[name] = column
    return columns
