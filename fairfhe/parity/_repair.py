"""What the repairs share. Each reads the sensitive feature when applied, which lending law may forbid."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from .._errors import InputError, listing
from .._files import write_files
from .._stats.arrays import Data, labels, numbers
from .._types import Floats, Ints

_LARGEST = 1e50


class Repair(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal[1] = 1
    groups: list[str]
    columns: dict[str, Any] = {}  # where `fairfhe repair` found its inputs

    def save(self, path: str | Path) -> None:
        """Writes the repair to a file. It never replaces an existing file."""
        write_files(Path(path).parent, {Path(path).name: self.model_dump_json(indent=1) + "\n"})

    def _group_codes(self, sensitive: Data) -> Ints:
        codes, names = labels(sensitive, "The sensitive feature")
        known = [group.casefold() for group in self.groups]
        if unseen := [name for name in names if name.casefold() not in known]:
            raise InputError(f"The repair was fitted without the group {listing(unseen)}.")
        return np.array([known.index(name.casefold()) for name in names])[codes]


def squarable(data: Data, name: str) -> Floats:
    """Numbers whose variances, and the inverses of those, stay well within a float's range."""
    values = numbers(data, name)
    largest = np.abs(values).max(axis=0)
    if ((largest > _LARGEST) | ((largest > 0) & (largest < 1 / _LARGEST))).any():
        raise InputError(f"{name} is too large or too small to repair. Rescale it to between 1e-12 and 1e12.")
    return values


def two_or_more_groups(sensitive: Data) -> tuple[Ints, list[str]]:
    codes, names = labels(sensitive, "The sensitive feature", 20)
    if len(names) < 2:
        raise InputError("A repair needs two or more groups.")
    return codes, names
