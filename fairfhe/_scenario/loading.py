"""Finding, reading and validating a scenario file."""

from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import tomli
from pydantic import ValidationError

from .._errors import InputError, listing, suggestion
from .overrides import apply_override
from .settings import Scenario


def bundled() -> dict[str, Path]:
    folder = Path(str(resources.files("fairfhe.scenarios")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def locate(name: str | Path) -> Path:
    if Path(name).is_file():
        return Path(name)
    if str(name) in bundled():
        return bundled()[str(name)]
    raise InputError(
        f"There is no scenario file {str(name)!r}.{suggestion(str(name), bundled())} "
        f"The bundled scenarios are {listing(bundled())}."
    )


def load(path: Path, overrides: Sequence[str] = ()) -> Scenario:
    try:
        settings = tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, tomli.TOMLDecodeError) as error:
        hint = (
            " Write a path that has backslashes in single quotes." if "\\" in str(error) or "hex" in str(error) else ""
        )
        raise InputError(f"{path} cannot be read as UTF-8 TOML: {error}.{hint}") from error
    except RecursionError as error:
        raise InputError(f"{path} cannot be read: its lists or tables are nested too deeply.") from error
    for override in overrides:
        apply_override(settings, override, Scenario)
    return validate(settings, path.name)


def validate(settings: Mapping[str, Any], origin: str) -> Scenario:
    try:
        return Scenario.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        problem = {
            "missing": "this key is required.",
            "value_error": first["msg"].removeprefix("Value error, "),
        }.get(first["type"], f"{first['msg']}, not {first['input']!r}.")
        raise InputError(": ".join(filter(None, [origin, where, problem]))) from error
