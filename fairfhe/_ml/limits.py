"""The file of `fairfhe ml --policy`: what ML's operator lets a Comp learn."""

from pathlib import Path
from typing import Annotated

import tomli
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .._errors import InputError, suggestion

LEAST_ROWS = 30  # with or without a policy


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    columns: Annotated[list[str], Field(min_length=1)] | None = None  # None for all
    filters: list[str] = []  # columns by whose values Comp's settings may leave rows out
    missing: list[str] = []  # words that data.missing may name in any column
    gaps: list[str] | None = None  # columns whose missing values may leave rows out; None for all
    unencrypted: bool = False  # whether the clear back end is served
    min_rows: Annotated[int, Field(ge=0)] = LEAST_ROWS
    min_cell: Annotated[int, Field(ge=1)] = LEAST_ROWS
    audits: Annotated[int, Field(ge=0)] | None = None  # for each client key; None for no limit
    ledger: Annotated[str, Field(min_length=1)] = "ledger.jsonl"


def load_limits(path: Path) -> Limits:
    """The ledger's path starts at the policy's folder."""
    try:
        limits = Limits.model_validate(tomli.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, UnicodeError, tomli.TOMLDecodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 TOML: {error}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        unknown = f"there is no such key.{suggestion(key, Limits.model_fields)}"
        raise InputError(f"{path}: {key}: {first['msg'] + '.' if key in Limits.model_fields else unknown}") from error
    return limits.model_copy(update={"ledger": str((path.parent / Path(limits.ledger).expanduser()).absolute())})
