"""The output folder. A file appears whole or not at all, and never replaces an earlier run's."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"(?![+-][\d.,]+([eE][+-]?\d+)?$)\s*[=+@-]")  # a signed number is no formula
CHECKPOINT = "checkpoint.json"
RESULTS = ("report.json", "report.html", "model.json")


def check_folder(folder: Path, resume: bool = False) -> None:
    """Refuses, before any work, a folder that the results could not go to."""
    if taken := [name for name in RESULTS if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]} from an earlier run. Choose another --out.")
    if not resume and (folder / CHECKPOINT).exists():
        raise InputError(f"{folder} holds an unfinished audit. Add --resume, or choose another --out.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder} cannot be written: {nearest} is not a writable folder.")


def as_json(content: Any) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def as_csv(table: "pd.DataFrame") -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    return table.map(inert).rename(columns=inert).to_csv(index=False)


def write_files(folder: Path, files: Mapping[str, str], *, replace: bool = False) -> None:
    """Writes them all aside first, so that a full disk leaves none of them."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as aside:
            for name, text in files.items():
                if not replace and (folder / name).exists():
                    raise InputError(f"{folder / name} exists already, and is left as it is.")
                with open(Path(aside, name), "w", encoding="utf-8", newline="") as file:
                    file.write(text)
                    file.flush()
                    os.fsync(file.fileno())
            for name in files:
                os.replace(Path(aside, name), folder / name)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
