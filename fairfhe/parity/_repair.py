"""What the repairs share. Each reads the sensitive feature when applied, which lending law may forbid."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from .._errors import InputError, listing
from .._report.folder import write_files
from .._types import Ints
from ._inputs import Data, labels


class Repair(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal[1] = 1
    groups: list[str]
    columns: dict[str, Any] = {}  # where `fairfhe repair` found its inputs

    def save(self, path: str | Path) -> None:
        """Never replaces an existing file."""
        write_files(Path(path).parent, {Path(path).name: self.model_dump_json(indent=1) + "\n"})

    def _group_codes(self, sensitive: Data) -> Ints:
        codes, names = labels(sensitive, "The sensitive feature")
        known = [group.casefold() for group in self.groups]
        if unseen := [name for name in names if name.casefold() not in known]:
            raise InputError(f"The repair was fitted without the group {listing(unseen)}.")
        return np.array([known.index(name.casefold()) for name in names])[codes]


def two_or_more_groups(sensitive: Data) -> tuple[Ints, list[str]]:
    codes, names = labels(sensitive, "The sensitive feature", 20)
    if len(names) < 2:
        raise InputError("A repair needs two or more groups.")
    return codes, names
