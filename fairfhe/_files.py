"""Writing files. Each appears whole or not at all, and none replaces an earlier one."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"(?![+-][\d.,]+([eE][+-]?\d+)?$)\s*[=+@-]")  # a signed number is no formula


def as_json(content: Any) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def as_csv(table: "pd.DataFrame") -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    return table.map(inert).rename(columns=inert).to_csv(index=False)


def write_files(
    folder: Path, files: Mapping[str, str | bytes], *, replace: bool = False, private: bool = False
) -> None:
    """Writes them all aside first, so that a full disk leaves none of them. A `private` one is for its owner alone."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as aside:
            for name, content in files.items():
                if not replace and (folder / name).exists():
                    raise InputError(f"{folder / name} exists already, and is left as it is.")
                Path(aside, name).parent.mkdir(exist_ok=True)
                with open(Path(aside, name), "wb") as file:
                    if private:
                        os.fchmod(file.fileno(), 0o600)
                    file.write(content.encode() if isinstance(content, str) else content)
                    file.flush()
                    os.fsync(file.fileno())
            for name in files:
                (folder / name).parent.mkdir(exist_ok=True)
                os.replace(Path(aside, name), folder / name)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
