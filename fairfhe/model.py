"""Applying an accepted model. It needs no cryptography and no sensitive feature."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError

from ._data.files import from_frame
from ._data.model import Model as Record
from ._data.sample import require_known_levels
from ._data.table import Column, Levels, Table
from ._errors import InputError
from ._types import Floats

__all__ = ["Model"]


class Model:
    """Get one from an audit's result, or with `load`. A row with a missing value gets NaN."""

    def __init__(self, record: Record) -> None:
        self._record = record

    @classmethod
    def load(cls, path: str | Path) -> "Model":
        try:
            return cls(Record.model_validate_json(Path(path).read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        except (UnicodeError, ValidationError) as error:
            raise InputError(f"{path} is not a model.json of format 1 or 2.") from error

    @property
    def coef(self) -> "pd.Series[float]":
        return pd.Series(self._record.coef)

    def score(self, data: pd.DataFrame, reasons: int = 4) -> pd.DataFrame:
        """Each row's score, its prediction, and the columns that count against it most.

        A reason is a column whose terms put the row on the adverse side of the training rows' average.
        """
        return self._score(from_frame(data), reasons).set_axis(data.index)

    def predict(self, data: pd.DataFrame) -> Floats:
        """1 or 0 for the positive label, or the prediction of a numeric target."""
        return self.score(data, 0)["prediction"].to_numpy(float)

    def predict_proba(self, data: pd.DataFrame) -> Floats:
        """The chances of the other label and of the positive one. A linear model's are clipped to [0, 1]."""
        if self._record.target_coding is None:
            raise InputError("A model of a numeric target has no probabilities.")
        score = self.score(data, 0)["score"].to_numpy(float)
        chance = ((score + 1) / 2 if self._record.target_coding == "-1/+1" else score).clip(0, 1)
        return np.column_stack([1 - chance, chance])

    def _columns(self, table: Table) -> dict[str, Column]:
        record, columns = self._record, {}
        for name, known in record.columns.items():
            column = table.column(name, record.missing, categorical=known is not None)
            if isinstance(column, Levels):
                column = column.merged(record.merge.get(name, {}))
                require_known_levels(column, known or (), table.origin)
            columns[name] = column
        return columns

    def _score(self, table: Table, reasons: int) -> pd.DataFrame:
        record, columns = self._record, self._columns(table)
        names, present = np.array(list(columns), dtype=object), np.column_stack([c.present for c in columns.values()])
        complete = present.all(axis=1)
        score = np.where(complete, record.score(columns, table.rows), np.nan)
        prediction = score if record.divides_at is None else np.where(complete, score >= record.divides_at, np.nan)
        result = pd.DataFrame({"score": score, "prediction": prediction})
        harm = np.zeros(present.shape)
        for name, term in record.terms.items():
            if term.column is not None:
                effect = record.coef[name] * (record.values(name, columns, table.rows) - term.mean)
                harm[:, list(columns).index(term.column)] += -effect if record.favourable == "high" else effect
        for rank, worst in enumerate(np.argsort(-harm, axis=1, kind="stable").T[:reasons], 1):
            result[f"reason_{rank}"] = np.where(complete & (harm[np.arange(table.rows), worst] > 0), names[worst], "")
        result["missing"] = np.where(complete, "", names[present.argmin(axis=1)])
        return result
