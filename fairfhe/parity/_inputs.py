"""Arrays, Series and DataFrames as checked matrices and labels."""

from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from .._types import Floats, Ints

Data = Any  # an array, a list, a Series or a DataFrame
MOST_GROUPS = 200


def frame(data: Data, name: str) -> pd.DataFrame:
    table = pd.DataFrame(data).reset_index(drop=True).infer_objects()
    if table.empty:
        raise InputError(f"{name} is empty.")
    if table.isna().any(axis=None) or np.isinf(table.select_dtypes("number").to_numpy(float)).any():
        raise InputError(f"{name} has missing or infinite values. Drop those rows first.")
    return table


def same_length(**arrays: Data) -> None:
    lengths = {name: len(data) for name, data in arrays.items() if data is not None}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The numbers of rows differ: {lengths}.")


def numbers(data: Data, name: str) -> Floats:
    """A matrix with a row for each person."""
    try:
        return frame(data, name).to_numpy(float)
    except (TypeError, ValueError) as error:
        raise (error if isinstance(error, InputError) else InputError(f"{name} must hold numbers.")) from None


def vector(data: Data, name: str) -> Floats:
    values = numbers(data, name)
    if values.shape[1] != 1:
        raise InputError(f"{name} must be one column.")
    return values[:, 0]


def labels(data: Data, name: str, most: float = MOST_GROUPS) -> tuple[Ints, list[str]]:
    """Each row's code, and the names of the codes. Several columns give their combinations."""
    table = frame(data, name)
    groups = table.groupby([table.iloc[:, i] for i in range(table.shape[1])], observed=True, sort=True)
    if groups.ngroups > most:
        raise InputError(f"{name} has {groups.ngroups:,} distinct values, and the limit is {most}. Cut it into groups.")
    keys = groups.size().index.to_frame().itertuples(index=False)
    names = [" & ".join(str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in key) for key in keys]
    return np.asarray(groups.ngroup(), dtype=np.int64), names


def is_discrete(data: Data) -> bool:
    table = pd.DataFrame(data).infer_objects()
    return table.select_dtypes("number").empty or bool((table.nunique() <= 2).all())


def encoded(data: Data, name: str) -> Floats:
    """Standardised columns. Text becomes one indicator for two levels, else one for each."""
    columns = []
    for _, column in frame(data, name).items():
        if pd.api.types.is_numeric_dtype(column):
            columns.append(column.to_numpy(float)[:, None])
        else:
            codes, names = labels(column, name)
            columns.append(np.eye(len(names))[codes, int(len(names) == 2) :])
    return standardised(np.hstack(columns))


def standardised(values: Floats) -> Floats:
    """In place, with divisor n − 1. A constant column becomes 0."""
    constant = np.ptp(values, axis=0) == 0
    values -= values.mean(axis=0)
    values /= np.where(constant, np.inf, np.sqrt(np.einsum("ij,ij->j", values, values) / (len(values) - 1)))
    return values


def blocks(score: Data, sensitive: Data, given: Data | None) -> tuple[Floats, Floats, Floats]:
    same_length(score=score, sensitive=sensitive, given=given)
    if len(score) < 10:
        raise InputError(f"Insufficient evidence: a test needs 10 rows, and there are {len(score)}.")
    x, a = encoded(score, "The score"), encoded(sensitive, "The sensitive feature")
    for name, block in (("score", x), ("sensitive feature", a)):
        if not block.any():
            raise InputError(f"The {name} is constant, so there is nothing to test.")
    return x, a, np.zeros((len(x), 0)) if given is None else encoded(given, "What is given")


def median_distance(values: Floats, most: int, rng: np.random.Generator) -> float:
    """Among random rows, the same whatever the file's order; and without zeros, so that ties are no trap."""
    if not values.any():
        return 1.0
    rows = values[np.lexsort(values.T)[rng.choice(len(values), min(most, len(values)), replace=False)]]
    distances = np.concatenate([np.linalg.norm(rows[i + 1 :] - row, axis=1) for i, row in enumerate(rows)])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
