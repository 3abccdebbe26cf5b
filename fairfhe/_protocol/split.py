"""What only split data needs: ML's description of its columns, and plain sums over its rows."""

from collections.abc import Iterator, Sequence
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .._errors import PeerError
from .._types import Floats
from . import messages as m
from .link import Link

IDS_PER_PART = 20_000
COLUMNS_PER_BLOCK = 16  # of ML's, in one answer

R = TypeVar("R", bound=BaseModel)


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Columns(_Record):
    """ML's terms, with the target last. The fields are those of a Schema."""

    terms: list[tuple[str, str | None, tuple[str, ...] | None]]
    features: list[int]
    recoded: dict[str, list[int]]
    levels: dict[str, tuple[str, ...] | None]
    binary: bool


class Holdings(_Record):
    rows: int  # in ML's file
    matched: int  # of them, those that have one of Comp's keys
    digest: str
    notes: list[str]
    columns: Columns | None  # None when only scores are tested


class Scored(_Record):
    """ML's own figures on one score, and the shapes of the sums that follow."""

    quality: dict[str, float | None]
    figures: list[str]  # the row terms that are summed for each group
    moments: list[tuple[float, float, float]]  # of each column of U; none if the score cannot be tested
    shares: list[float]
    margin: float
    given_features: Annotated[int, Field(ge=0, le=1000)]  # the columns of Q
    warnings: list[str]


def send_record(link: Link, record: BaseModel) -> None:
    link.send(m.Facts(parts=(record.model_dump_json().encode(),)))


def receive_record(link: Link, kind: type[R]) -> R:
    try:
        return kind.model_validate_json(link.receive(m.Facts).parts[0])
    except ValidationError as error:
        raise PeerError("The other party sent a malformed description.") from error


def send_numbers(link: Link, values: Floats | Sequence[Floats]) -> None:
    link.send(m.Facts(parts=(np.asarray(values, "<f8").tobytes(),)))


def receive_numbers(link: Link, *shape: int) -> Floats:
    data = link.receive(m.Facts).parts[0]
    if len(data) != 8 * np.prod(shape) or not np.isfinite(values := np.frombuffer(data, "<f8")).all():
        raise PeerError("The other party sent malformed sums.")
    return values.reshape(shape)


def bundles(count: int) -> Iterator[slice]:
    """The runs of totals that share a ciphertext. Each one's length is a power of two."""
    start = 0
    while start < count:
        size = min(COLUMNS_PER_BLOCK, 1 << (count - start).bit_length() - 1)
        yield slice(start, start := start + size)


def slot_steps(slots: int) -> list[int]:
    return [1 << bits for bits in range(slots.bit_length() - 1)]
