"""Applying an accepted model. It needs no cryptography and no sensitive feature."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._data.files import from_frame
from ._data.model import SavedModel
from ._data.scoring import score_table
from ._errors import InputError
from ._types import Floats

__all__ = ["Model"]


class Model:
    """Get one from an audit's result, or with `load`. A row with a missing value gets NaN."""

    def __init__(self, record: SavedModel) -> None:
        self._record = record

    @classmethod
    def load(cls, path: str | Path) -> "Model":
        return cls(SavedModel.load(Path(path)))

    @property
    def coef(self) -> "pd.Series[float]":
        return pd.Series(self._record.coef)

    def score(self, data: pd.DataFrame, reasons: int = 4) -> pd.DataFrame:
        """Each row's score, its prediction, and the columns that count against it most.

        A reason is a column whose terms put the row on the adverse side of the training rows' average.
        """
        return score_table(self._record, from_frame(data), reasons).set_axis(data.index)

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

    def as_dict(self) -> dict[str, Any]:
        """model.json's content."""
        return self._record.model_dump(mode="json")
