"""The output folder."""

import os
from pathlib import Path

from .._errors import InputError

CHECKPOINT = "checkpoint.json"
ALTERNATIVES = "alternatives"
FILE_REVIEW = "files.xlsx"
RESULTS = ("report.json", "report.html", "report.xlsx", "model.json", FILE_REVIEW, ALTERNATIVES)


def check_folder(folder: Path, resume: bool = False) -> None:
    """Refuses, before any work, a folder that the results could not go to."""
    if taken := [name for name in RESULTS if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]} from an earlier run. Choose another --out.")
    if not resume and (folder / CHECKPOINT).exists():
        raise InputError(f"{folder} holds an unfinished audit. Add --resume, or choose another --out.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder} cannot be written: {nearest} is not a writable folder.")
