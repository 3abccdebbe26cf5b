"""A test's result, and the cautions that go with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._errors import InputError
from .._notes import Code, Note
from .._types import Floats
from .arrays import Data, is_discrete, labels

SMALL_GROUP = 30
_MOST_CALIBRATED_COLUMNS = 6  # as far as the table in docs/reference/parity.md goes


@dataclass(frozen=True)
class ParityTest:
    """A small p-value is evidence against parity. A large one is not evidence for it."""

    test: str
    statistic: float
    p_value: float
    rows: int
    null: str
    seed: int
    warnings: tuple[str, ...] = ()


class InsufficientEvidence(InputError):
    """The input is sound, but no test is valid on it."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"Insufficient evidence: {self.cause}"


def given_cautions(given: Data | None) -> list[Note]:
    columns = 0 if given is None else pd.DataFrame(given).shape[1]
    if columns <= _MOST_CALIBRATED_COLUMNS:
        return []
    return [Note(code=Code.MANY_GIVEN, count=columns)]


def group_cautions(sensitive: Data) -> list[str]:
    if not is_discrete(sensitive):
        return []
    codes, names = labels(sensitive, "The sensitive feature", np.inf)
    return size_cautions(names, np.bincount(codes).astype(float))


def size_cautions(names: Sequence[str], sizes: Floats) -> list[str]:
    if sizes.min(initial=SMALL_GROUP) >= SMALL_GROUP:
        return []
    return [f"Insufficient evidence about group {names[int(sizes.argmin())]!r}: it has {sizes.min():.0f} rows."]
