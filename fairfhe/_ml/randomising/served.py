"""The table that ML serves under `[randomise]`. It is a function of the public columns and the stored draws alone."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..._errors import InputError, listing
from ..._stats.noise import Noise
from ..._tables.readers.files import read_table
from ..._tables.table import Table
from ..._types import Floats
from ..limits import Randomise
from .mechanisms import Mechanism, mechanisms_of
from .store import CopyStore, StoredCopy

_MOST_UNKNOWN = 0.01  # of a column's cells. Each pulls its group's figure towards the middle


@dataclass(frozen=True)
class ServedCopy:
    table: Table
    epsilon: float
    noise: Mapping[str, Noise]  # by protected column


def serve_copy(data: Path, settings: Randomise, ledger: Path, tell: Callable[[str], None]) -> ServedCopy:
    """Draws whoever in the file has no draw yet, and stores the draws before any can be served."""
    mechanisms = mechanisms_of(settings)
    table, ids = _rows_by_id(read_table(data), settings, tell)
    true = {name: _true_values(table, name, mechanism, tell) for name, mechanism in mechanisms.items()}
    store = CopyStore(Path(settings.copy_path), ledger)
    with store.locked():
        copy = store.read() or _empty_copy(settings)
        _refuse_changed_settings(copy, settings)
        _refuse_changed_values(copy, ids, true)
        is_new = ~ids.isin(copy.ids)
        if is_new.any():
            copy.ids += ids[is_new].tolist()
            for name, mechanism in mechanisms.items():
                values = true[name][is_new]
                copy.true[name] += [None if np.isnan(value) else value for value in values.tolist()]
                copy.drawn[name] += mechanism.draw(values).tolist()
            store.write(copy)
        store.write_receipt(copy)
    tell(
        f"Serving {listing(mechanisms)} from a randomised copy, at ε = {settings.epsilon:g}. "
        f"{is_new.sum():,} people were drawn now, and {(~is_new).sum():,} earlier."
    )
    places = pd.Index(copy.ids).get_indexer(ids)
    public = table.keeping(settings.public)
    drawn = {name: each.cells(np.array(copy.drawn[name])[places]) for name, each in mechanisms.items()}
    cells = pd.concat([public.cells(), pd.DataFrame(drawn)], axis=1)
    # The file's own hash would let Comp test a guess at the true values.
    digest = hashlib.sha256(cells.to_csv(index=False).encode()).hexdigest()
    noise = {name: each.noise for name, each in mechanisms.items()}
    return ServedCopy(public.with_cells(cells, digest), settings.epsilon, noise)


def _rows_by_id(table: Table, settings: Randomise, tell: Callable[[str], None]) -> tuple[Table, "pd.Index[str]"]:
    """The rows in the order of their ids, since the file's own order may follow a protected column."""
    for name in (*settings.public, *settings.columns):
        table.require(name)
    positions = table.positions_by_key(settings.key, ()).sort_index()
    if not len(positions):
        raise InputError(f"{table.origin}: no row has an id in {settings.key!r}, the first of randomise.public.")
    if without_id := table.rows - len(positions):
        tell(f"{without_id:,} rows have no id in {settings.key!r}, and are not served.")
    return table.take(np.asarray(positions, np.int64)), positions.index


def _true_values(table: Table, name: str, mechanism: Mechanism, tell: Callable[[str], None]) -> Floats:
    values = mechanism.read(table, name)
    unknown = int(np.isnan(values).sum())
    found = f"{unknown:,} of {table.rows:,} cells of {name!r} are empty, or hold what randomise.columns does not list."
    if unknown > _MOST_UNKNOWN * table.rows:
        raise InputError(
            f"{table.origin}: {found} Over {_MOST_UNKNOWN:.0%} would bias the figures. Mend or remove those rows."
        )
    if unknown:
        tell(f"{found} They are drawn as a fair coin, or from the middle of the bounds.")
    if clipped := mechanism.count_clipped(values):
        tell(f"{clipped:,} cells of {name!r} are outside its bounds. Figures describe them as clipped to the bounds.")
    return values


def _empty_copy(settings: Randomise) -> StoredCopy:
    return StoredCopy(
        epsilon=settings.epsilon,
        key=settings.key,
        columns=settings.columns,
        ids=[],
        true={name: [] for name in settings.columns},
        drawn={name: [] for name in settings.columns},
    )


def _refuse_changed_settings(copy: StoredCopy, settings: Randomise) -> None:
    for what, then, now in (
        ("epsilon", copy.epsilon, settings.epsilon),
        ("the id column", copy.key, settings.key),
        ("the protected columns", copy.columns, settings.columns),
    ):
        if then != now:
            raise InputError(
                f"{settings.copy_path} was drawn with {what} {then!r}, and the policy now has {now!r}. "
                "Change it back: a second draw would spend each person's ε again."
            )


def _refuse_changed_values(copy: StoredCopy, ids: "pd.Index[str]", true: Mapping[str, Floats]) -> None:
    places = pd.Index(copy.ids).get_indexer(ids)
    known = places >= 0
    for name, values in true.items():
        then, now = np.array(copy.true[name], float)[places[known]], values[known]
        changed = ids[known][(then != now) & ~(np.isnan(then) & np.isnan(now))]
        if len(changed):
            raise InputError(
                f"Column {name!r} has changed since the randomised copy was drawn, for the ids {listing(changed, 3)}. "
                "Change it back, or remove those rows: a second draw would spend their ε again."
            )
