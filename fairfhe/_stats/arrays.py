"""Arrays, Series and DataFrames as checked matrices and labels."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from .._errors import InputError
from .._types import Floats, Ints

MOST_GROUPS = 200

Data = Any  # an array, a list, a Series or a DataFrame


def as_decimals(values: NDArray[Any]) -> Floats:
    """Each number as the shortest decimal that its own type stores alike, which is what its CSV holds.

    Widened bit for bit, a float32 0.7 is 0.699999988, and so falls below a cut-off of 0.7.
    """
    if values.dtype == np.float32:
        decimals = pa.array(values.ravel()).cast(pa.large_string())
        return np.array(decimals.cast(pa.float64())).reshape(values.shape)
    if values.dtype == np.float16:  # Arrow widens these before it writes them
        distinct, positions = np.unique(values, return_inverse=True)
        return distinct.astype(str).astype(float)[positions]
    return values.astype(float)


def widened(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column of narrow floats as float64, and any other column as it is."""
    stored = cells.iloc[:0].to_numpy().dtype  # also of a nullable, Arrow, sparse or categorical column
    if stored not in (np.float32, np.float16):
        return cells
    return pd.Series(as_decimals(cells.to_numpy(stored, na_value=np.nan)), cells.index, name=cells.name)


def frame(data: Data, name: str) -> pd.DataFrame:
    table = pd.DataFrame(data).reset_index(drop=True).infer_objects()
    if table.empty:
        raise InputError(f"{name} is empty.")
    table = pd.concat([widened(cells) for _, cells in table.items()], axis=1)
    if table.isna().any(axis=None) or np.isinf(table.select_dtypes("number").to_numpy(float)).any():
        raise InputError(f"{name} has missing or infinite values. Drop those rows first.")
    return table


def aligned(**arrays: Data) -> list[Data]:
    """The arguments, with their rows in the order of the first that has an index.

    Series and DataFrames that hold the same labels are matched by label. Anything else is matched by position.
    """
    lengths = {name: len(data) for name, data in arrays.items() if data is not None}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The numbers of rows differ: {lengths}.")
    orders: list[pd.Index[Any]] = []
    matched = []
    for name, data in arrays.items():
        if (index := index_of(data)) is not None:
            order = next((order for order in orders if _same_labels(order, index)), None)
            if order is None:
                orders.append(index)
            elif not order.equals(index):
                if not index.is_unique:
                    raise InputError(f"The index of `{name}` has repeated labels in another order. Reset the indexes.")
                data = data.reindex(order)
        matched.append(data)
    return matched


def index_of(data: Data) -> "pd.Index[Any] | None":
    return data.index if isinstance(data, pd.Series | pd.DataFrame) else None


def _same_labels(one: "pd.Index[Any]", other: "pd.Index[Any]") -> bool:
    if one.equals(other):
        return True
    return one.nlevels == other.nlevels and bool(one.isin(other).all() and other.isin(one).all())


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
    codes, distinct = _combinations(table)
    if len(distinct) > most:
        raise InputError(f"{name} has {len(distinct):,} distinct values, and the limit is {most}. Cut it into groups.")
    keys = distinct.to_frame().itertuples(index=False)
    names = [" & ".join(str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in key) for key in keys]
    for label, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Two different groups would both be called {label!r}. Rename one of their levels.")
    return codes, names


def _combinations(table: pd.DataFrame) -> "tuple[Ints, pd.Index[Any]]":
    """Each row's code, and the sorted combinations of values that the codes stand for."""
    first = table.iloc[:, 0]
    if table.shape[1] == 1 and isinstance(first.dtype, pd.CategoricalDtype):  # which has codes already
        codes = first.cat.codes.to_numpy(np.int64)
        used = np.bincount(codes, minlength=len(first.cat.categories)) > 0
        return (np.cumsum(used) - 1)[codes], first.cat.categories[used]
    groups = table.groupby([table.iloc[:, i] for i in range(table.shape[1])], observed=True, sort=True)
    return np.asarray(groups.ngroup(), dtype=np.int64), groups.size().index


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


def standardised(values: Floats, lost_degrees: int = 1) -> Floats:
    """The columns with mean 0 and variance 1, whose divisor is n less `lost_degrees`. A constant column becomes 0."""
    largest = np.abs(values).max(axis=0)
    values = values / np.where(largest > 0, largest, 1)  # or the squares could overflow, or vanish
    spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0, ddof=lost_degrees), np.inf)
    return np.asarray((values - values.mean(axis=0)) / spread)


def testable(score: Data, sensitive: Data, given: Data | None) -> tuple[Data, Data, Data | None]:
    """A test's three arguments, aligned."""
    score, sensitive, given = aligned(score=score, sensitive=sensitive, given=given)
    if len(score) < 10:
        raise InputError(f"Insufficient evidence: a test needs 10 rows, and there are {len(score)}.")
    for name, data in (("score", score), ("sensitive feature", sensitive)):
        if (frame(data, f"The {name}").nunique() == 1).all():
            raise InputError(f"The {name} is constant, so there is nothing to test.")
    return score, sensitive, given


def median_distance(values: Floats, most: int, rng: np.random.Generator) -> float:
    """The median distance among random rows, which are the same whatever the file's order.

    Zeros are left out, so that ties are no trap.
    """
    if not values.any():
        return 1.0
    rows = values[np.lexsort(values.T)[rng.choice(len(values), min(most, len(values)), replace=False)]]
    distances = np.concatenate([np.linalg.norm(rows[i + 1 :] - row, axis=1) for i, row in enumerate(rows)])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
