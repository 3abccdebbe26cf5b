"""Finding, reading and validating a scenario file, with the overrides of `--set TABLE.KEY=VALUE`."""

import re
from collections.abc import Collection, Mapping, Sequence
from importlib import resources
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin

import tomli
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from .._errors import InputError, listing, suggestion
from .._tables.columns import match_key
from .settings import Scenario

_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_ASSIGNMENT = re.compile(rf"(?P<key>(?:(?<=\.)(?:{_QUOTED})(?=\s*[.=])|[^=])*)=(?P<text>.*)", re.DOTALL)
_QUOTED_START = re.compile(rf"(?P<name>{_QUOTED})(?:\.(?P<rest>.*))?")
_QUOTED_END = re.compile(rf"(?P<name>.*?)\.(?P<rest>{_QUOTED})")
PATH_SETTINGS = {"data": {"path", "test_path"}, "split": {"ml_path", "ml_test_path"}}  # those that name a file
_POSITIVE = ["data", "positive"]

Settings = dict[str, Any]  # parsed TOML, not yet validated
T = TypeVar("T", bound=BaseModel)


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
    return validate(read_settings(path, overrides), path.name)


def read_settings(path: Path, overrides: Sequence[str] = ()) -> Settings:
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
        apply_override(settings, override)
    return settings


def validate(settings: Mapping[str, Any], origin: str) -> Scenario:
    return validated(Scenario, settings, origin)


def validated(table: type[T], settings: Mapping[str, Any], origin: str) -> T:
    try:
        return table.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        problem = {
            "missing": "this key is required.",
            "value_error": first["msg"].removeprefix("Value error, "),
        }.get(first["type"], f"{first['msg']}, not {first['input']!r}.")
        raise InputError(": ".join(filter(None, [origin, where, problem]))) from error


def apply_override(settings: Settings, override: str) -> None:
    """Applies one `--set TABLE.KEY=VALUE`. The setting's declared type decides what a dot or a comma means."""
    assignment = _ASSIGNMENT.fullmatch(override)
    if not assignment or "." not in assignment["key"]:
        raise InputError(f"--set takes TABLE.KEY=VALUE, not {override!r}.")
    key = assignment["key"].strip()
    text = assignment["text"].strip()
    path, declared = _resolve(key, text, _columns_named(settings))
    *tables, name = path
    for table in tables:
        settings = settings.setdefault(table, {})
        if not isinstance(settings, dict):
            raise InputError(f"--set {key}: {table!r} is not a table.")
    if not text and len(tables) > 1:  # a column's name, which has no default
        settings.pop(name, None)
    elif not text:  # back to the default; the key stays, so that a misspelt one is refused
        settings[name] = None
    elif len(tables) == 1 and name in PATH_SETTINGS.get(
        tables[0], ()
    ):  # a path typed in a shell starts at the shell's folder
        settings[name] = str(Path(str(_value(text, declared))).expanduser().absolute())
    else:  # one positive label may hold a comma, so several need their brackets
        settings[name] = _value(text, list[str] if path == _POSITIVE and isinstance(_toml(text), list) else declared)


def _resolve(key: str, text: str, columns: Collection[str]) -> tuple[list[str], object]:
    """The names that lead to the setting, and its type. That is None for an unknown key, which validation refuses."""
    path: list[str] = []
    declared: object = Scenario
    rest = key
    while rest:
        if get_origin(declared) is dict:
            declared = plain_type(get_args(declared)[1])
            level_follows = (get_origin(declared) is dict or bool(table_fields(declared))) and not text.startswith("{")
            name, rest = _users_name(rest, columns, level_follows=level_follows)
        else:
            name, _, rest = rest.partition(".")
            fields = table_fields(declared)
            declared = plain_type(fields[name].annotation) if name in fields else None
        path.append(name)
    return path, declared


def table_fields(declared: object) -> dict[str, FieldInfo]:
    """The keys of a table that has fixed ones."""
    is_table = get_origin(declared) is None and isinstance(declared, type) and issubclass(declared, BaseModel)
    fields = cast(type[BaseModel], declared).model_fields if is_table else {}
    return {field.alias or name: field for name, field in fields.items()}


def _users_name(key: str, columns: Collection[str], *, level_follows: bool) -> tuple[str, str]:
    """A column, term or level, which may hold dots, and what follows it."""
    quoted = _QUOTED_START.fullmatch(key)
    if quoted and (level_follows or not quoted["rest"]):
        return str(_toml(quoted["name"]) or quoted["name"][1:-1]), quoted["rest"] or ""
    if not level_follows or match_key(key) in columns:
        return key, ""
    if quoted := _QUOTED_END.fullmatch(key):
        return quoted["name"], quoted["rest"]
    dots = [position for position, character in enumerate(key[:-1]) if character == "."]
    if not dots:
        return key, ""
    after_columns = [position for position in dots if match_key(key[:position]) in columns]
    dot = max(after_columns or dots)
    return key[:dot], key[dot + 1 :]


def _columns_named(settings: Settings) -> set[str]:
    """The columns that the scenario mentions so far. They show where COLUMN ends in COLUMN.LEVEL."""
    places = [("data", "sensitive"), ("data", "features"), ("data", "categorical"), ("data", "merge")]
    columns: set[str] = set()
    for table, key in [*places, ("audit", "recode")]:
        names = settings[table].get(key) if isinstance(settings.get(table), dict) else None
        if names:
            columns.update(map(match_key, names if isinstance(names, list | dict) else [names]))
    return columns


def plain_type(annotation: object) -> object:
    """A setting's type without its validators, and without `| None`."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation


def _value(text: str, declared: object) -> object:
    value = _toml(text)
    if declared is str:
        is_number = isinstance(value, int | float) and "#" not in text  # TOML would read `7 #2` as 7 and a comment
        return value if isinstance(value, str) or is_number else text
    if get_origin(declared) is list and not isinstance(value, list | str | int | float):
        return re.split(r"\s*,\s*", text.strip("[] ")) if text.startswith("[") or "," in text else text
    return text if value is None else value


def _toml(text: str) -> object:
    """The text's value in TOML, or None if it is no TOML value."""
    try:
        return tomli.loads(f"value = {text}")["value"]
    except (tomli.TOMLDecodeError, RecursionError):
        return None
