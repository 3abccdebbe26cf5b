"""The differentially private copy of ML's protected columns, which `[randomise]` in its policy asks for.

All noise, and the ε that it is worth, come from OpenDP. The table that ML serves is a function of the public columns
and the stored draws alone.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from .._errors import InputError, listing
from .._files import write_durably
from .._locks import taking_turns
from .._stats.figures import LaplaceNoise, Noise, RandomisedResponse
from .._tables.columns import Numbers
from .._tables.files import read_table
from .._tables.table import Table
from .._types import Floats
from .ml_policy import Randomise

_RESTORE = "Restore it from a backup: a second draw would spend each person's ε again."
_MOST_UNKNOWN = 0.01  # of a column's cells. Each pulls its group's figure towards the middle


def _library() -> Any:
    try:
        import opendp.prelude as dp
    except ImportError as error:
        raise InputError("[randomise] needs the extra `dp`: pip install '.[dp]' in the checkout.") from error
    dp.enable_features("contrib")
    return dp


@dataclass(frozen=True)
class TwoLabels:
    """Randomised response. A value is 0 for the first label, 1 for the second, and NaN for any other cell."""

    labels: tuple[str, str]
    noise: RandomisedResponse

    @classmethod
    def within(cls, epsilon: float, labels: tuple[str, str]) -> "TwoLabels":
        dp = _library()
        keep = dp.binary_search(
            lambda chance: dp.m.make_randomized_response_bool(chance).map(1) <= epsilon, bounds=(0.5, 1 - 1e-12)
        )
        return cls(labels, RandomisedResponse(keep))

    def read(self, table: Table, name: str) -> Floats:
        positions = table.which(name, self.labels)
        return np.where(positions < 0, np.nan, positions)

    def draw(self, values: Floats) -> Floats:
        """A cell with neither label gets a fair coin, whose chances lie between those of the two labels."""
        respond = _library().m.make_randomized_response_bool(self.noise.keep)
        toss = _library().m.make_randomized_response_bool(0.5)
        return np.array([toss(True) if np.isnan(value) else respond(bool(value)) for value in values], float)

    def cells(self, drawn: Floats) -> list[str]:
        return [self.labels[int(value)] for value in drawn]


@dataclass(frozen=True)
class BoundedNumber:
    """Laplace noise on a number that is clipped to its bounds."""

    low: float
    high: float
    noise: LaplaceNoise

    @classmethod
    def within(cls, epsilon: float, low: float, high: float) -> "BoundedNumber":
        scale = _library().binary_search_param(_laplace, d_in=high - low, d_out=epsilon, T=float)
        return cls(low, high, LaplaceNoise(scale))

    def read(self, table: Table, name: str) -> Floats:
        column = table.column(name, categorical=False)
        assert isinstance(column, Numbers)
        return column.values

    def count_clipped(self, values: Floats) -> int:
        return int(np.sum((values < self.low) | (values > self.high)))

    def draw(self, values: Floats) -> Floats:
        """An empty cell is drawn from the middle of the bounds."""
        filled = np.where(np.isnan(values), (self.low + self.high) / 2, values)
        return np.array(_laplace(self.noise.scale)(np.clip(filled, self.low, self.high).tolist()), float)

    def cells(self, drawn: Floats) -> Floats:
        return drawn


def _laplace(scale: float) -> Any:
    dp = _library()
    return dp.m.make_laplace(dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.l1_distance(T=float), scale)


Mechanism = TwoLabels | BoundedNumber


def _mechanisms_of(settings: Randomise) -> dict[str, Mechanism]:
    """A person's ε is the sum of the columns', so each column gets an equal part."""
    epsilon = settings.epsilon / len(settings.columns)
    mechanisms: dict[str, Mechanism] = {}
    for name, (first, second) in settings.columns.items():
        if isinstance(first, str):
            mechanisms[name] = TwoLabels.within(epsilon, (first, str(second)))
        else:
            mechanisms[name] = BoundedNumber.within(epsilon, first, float(second))
    return mechanisms


class StoredCopy(BaseModel):
    format: Literal[1] = 1
    epsilon: float
    key: str
    columns: dict[str, list[str] | list[float]]
    ids: list[str]  # everyone who was ever drawn
    true: dict[str, list[float | None]]  # by which a changed value is noticed
    drawn: dict[str, list[float]]

    def receipt(self, people: int) -> "Receipt":
        """The receipt for its first so many people."""
        draws = [self.ids[:people], {name: values[:people] for name, values in self.drawn.items()}]
        return Receipt(people=people, draws=_hash(json.dumps(draws, sort_keys=True).encode()))


class Receipt(BaseModel):
    format: Literal[1] = 1
    people: int
    draws: str  # a hash


class CopyStore:
    """The stored copy, and the receipt beside the ledger by which a lost or older copy is noticed.

    The copy has two lines: the SHA-256 of the second, and a JSON object. People are only ever added, at its end.
    """

    def __init__(self, path: Path, ledger: Path) -> None:
        self._path, self._receipt = path, ledger.with_name(ledger.name + ".copy")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps two servers that start together from each drawing the same person."""
        try:
            with taking_turns(self._path):
                yield
        except OSError as error:
            where = error.filename or self._path
            raise InputError(f"The randomised copy cannot be used: {where}: {error.strerror}.") from error

    def read(self) -> StoredCopy | None:
        """The copy, or None if none was ever drawn."""
        copy = self._read_copy() if self._path.exists() else None
        if not self._receipt.exists():
            return copy
        if copy is None:
            raise InputError(f"{self._path} is missing, and {self._receipt} says that a copy was drawn. {_RESTORE}")
        try:
            receipt = Receipt.model_validate_json(self._receipt.read_bytes())
        except ValidationError as error:
            raise InputError(f"{self._receipt} is damaged. Restore it from a backup.") from error
        if copy.receipt(receipt.people) != receipt:
            raise InputError(f"{self._path} is an older or another copy than {self._receipt} records. {_RESTORE}")
        return copy

    def _read_copy(self) -> StoredCopy:
        checksum, _, content = self._path.read_bytes().partition(b"\n")
        if checksum != _hash(content).encode():
            raise InputError(f"{self._path} is damaged, or is no randomised copy. {_RESTORE}")
        try:
            return StoredCopy.model_validate_json(content)
        except ValidationError as error:
            raise InputError(f"{self._path} has a format that this version of fairfhe cannot read.") from error

    def write(self, copy: StoredCopy) -> None:
        content = copy.model_dump_json().encode()
        write_durably(self._path, _hash(content).encode() + b"\n" + content)

    def write_receipt(self, copy: StoredCopy) -> None:
        write_durably(self._receipt, copy.receipt(len(copy.ids)).model_dump_json().encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class ServedCopy:
    table: Table
    epsilon: float
    noise: Mapping[str, Noise]  # by protected column


def serve_copy(data: Path, settings: Randomise, ledger: Path, tell: Callable[[str], None]) -> ServedCopy:
    """Draws whoever in the file has no draw yet, and stores the draws before any can be served."""
    mechanisms = _mechanisms_of(settings)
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
    digest = _hash(cells.to_csv(index=False).encode())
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
    if isinstance(mechanism, BoundedNumber) and (clipped := mechanism.count_clipped(values)):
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
