"""Applying an accepted model. It needs no cryptography and no sensitive feature."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ._errors import InputError
from ._rows.models import Correction, SavedModel, load_saved, score_table
from ._tables.files import from_frame
from ._types import Floats, Ints

if TYPE_CHECKING:
    from sklearn.utils import Tags

__all__ = ["Model"]


class Model:
    """Get one from an audit's result, or with `load`. A row with a missing value gets NaN.

    It is also a fitted scikit-learn estimator, whose classes are 1 for the positive label and 0 for the other.
    A search's correction has only `score` and `as_dict`.
    """

    def __init__(self, record: SavedModel | Correction) -> None:
        self._saved = record

    @property
    def _record(self) -> SavedModel:
        if isinstance(self._saved, Correction):
            raise InputError("A correction is no estimator. Call `score` on rows that have the production score.")
        return self._saved

    @classmethod
    def load(cls, path: str | Path) -> "Model":
        return cls(load_saved(Path(path)))

    @property
    def coef(self) -> "pd.Series[float]":
        return pd.Series(self._record.coef)

    @overload
    def score(self, data: pd.DataFrame, reasons: int = 4) -> pd.DataFrame: ...

    @overload
    def score(self, data: pd.DataFrame, reasons: ArrayLike, /, *, sample_weight: ArrayLike | None = None) -> float: ...

    def score(
        self, data: pd.DataFrame, reasons: ArrayLike = 4, *, sample_weight: ArrayLike | None = None
    ) -> pd.DataFrame | float:
        """Each row's score, its prediction, and the columns that count against it most.

        A reason is a column whose terms put the row on the adverse side of the training rows' average.
        scikit-learn calls `score(X, y)`, with outcomes in place of a count, and gets the accuracy or R².
        """
        if isinstance(reasons, int | np.integer):
            if isinstance(self._saved, Correction):
                return self._saved.apply(from_frame(data)).set_axis(data.index)
            return score_table(self._record, from_frame(data), int(reasons)).set_axis(data.index)
        return self._quality(data, reasons, sample_weight)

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
        return self._saved.model_dump(mode="json")

    # The rest is scikit-learn's protocol. It is not inherited, so that scikit-learn stays optional.

    def fit(self, data: pd.DataFrame, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> "Model":
        """Changes nothing: a refitted model would not be the one that was audited."""
        if y is not None:
            self._outcomes(y)  # a scorer would take the later label for the positive one, and could invert the AUC
        return self

    @property
    def classes_(self) -> Ints:
        if self._record.target_coding is None:
            raise AttributeError("A model of a numeric target has no classes.")
        return np.array([0, 1])

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return np.array(list(self._record.columns), dtype=object)

    def __sklearn_clone__(self) -> "Model":
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

        target = TargetTags(required=False)
        if self._record.target_coding is None:
            return Tags("regressor", target, regressor_tags=RegressorTags())
        return Tags("classifier", target, classifier_tags=ClassifierTags(multi_class=False))

    def _outcomes(self, y: ArrayLike) -> Floats:
        outcomes = pd.Series(np.ravel(y))
        if self._record.target_coding is not None and not outcomes.isin([0, 1, False, True]).all():
            raise InputError(f"`y` must be 1 for the positive label, {self._record.positive or 1!r}, and else 0.")
        return outcomes.to_numpy(float)

    def _quality(self, data: pd.DataFrame, y: ArrayLike, weights: ArrayLike | None) -> float:
        if np.ndim(y) == 0:
            raise InputError(f"`score` takes a whole number of reasons, or an outcome for each row, not {y!r}.")
        from sklearn.metrics import accuracy_score, r2_score

        predicted = self.predict(data)
        if unscored := int(np.isnan(predicted).sum()):
            raise InputError(f"A missing value leaves {unscored:,} of the rows with no prediction. Remove them first.")
        measure = r2_score if self._record.target_coding is None else accuracy_score
        return float(measure(self._outcomes(y), predicted, sample_weight=weights))
