"""The file of `fairfhe ml --policy`: what ML's operator lets a Comp learn."""

from pathlib import Path
from typing import Annotated

import tomli
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from .._errors import InputError, suggestion
from .._tables.columns import match_key

LEAST_ROWS = 30  # with or without a policy
DEFAULT_LEDGER = "ledger.jsonl"
_IGNORED_KEYS = ("filters", "missing", "may_be_empty")  # needless, as Comp cannot see which rows ML leaves out


class Randomise(BaseModel):
    """The columns that are served only from a differentially private copy, and those that are served as they are."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    epsilon: Annotated[float, Field(ge=0.01, le=20)]  # for each person, over all protected columns
    copy_path: Annotated[str, Field(min_length=1, alias="copy")]
    public: Annotated[list[str], Field(min_length=1)]
    columns: Annotated[dict[str, list[str] | list[FiniteFloat]], Field(min_length=1)]  # two labels, or two bounds

    @property
    def key(self) -> str:
        """The column of ids, under which the draws are kept."""
        return self.public[0]

    @model_validator(mode="after")
    def _consistent(self) -> "Randomise":
        names = [match_key(name) for name in (*self.public, *self.columns)]
        for name in (*self.public, *self.columns):
            if names.count(match_key(name)) > 1:
                raise ValueError(f"column {name!r} is named twice among `public` and `columns`")
        for name, pair in self.columns.items():
            if len(pair) != 2 or len(set(map(match_key, pair)) - {""}) != 2:
                raise ValueError(f"columns.{name} needs two different labels, or two bounds")
            if pair != sorted(pair) and not isinstance(pair[0], str):
                raise ValueError(f"the bounds of columns.{name} must rise")
        return self


class MlPolicy(BaseModel):
    """The keys of a policy file."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    columns: Annotated[list[str], Field(min_length=1)] | None = None  # None for all
    unencrypted: bool = False  # whether the clear back end is served
    min_rows: Annotated[int, Field(ge=0)] = LEAST_ROWS
    min_cell: Annotated[int, Field(ge=1)] = LEAST_ROWS  # a number under MIN_CELL counts as that
    audits: Annotated[int, Field(ge=0)] | None = None  # for each client key; None for no limit
    ledger: Annotated[str, Field(min_length=1)] = DEFAULT_LEDGER
    randomise: Randomise | None = None


def load_policy(path: Path) -> MlPolicy:
    """Reads a policy file. The paths of the ledger and the copy start at its folder."""
    try:
        given = tomli.loads(path.read_text(encoding="utf-8-sig"))
        policy = MlPolicy.model_validate({key: value for key, value in given.items() if key not in _IGNORED_KEYS})
    except (OSError, UnicodeError, tomli.TOMLDecodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 TOML: {error}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if key == "randomise":
            where = ".".join(map(str, first["loc"][:3]))
            raise InputError(f"{path}: {where}: {first['msg'].removeprefix('Value error, ')}.") from error
        unknown = f"there is no such key.{suggestion(key, MlPolicy.model_fields)}"
        raise InputError(f"{path}: {key}: {first['msg'] + '.' if key in MlPolicy.model_fields else unknown}") from error
    if policy.randomise:
        copy = str((path.parent / Path(policy.randomise.copy_path).expanduser()).absolute())
        policy = policy.model_copy(update={"randomise": policy.randomise.model_copy(update={"copy_path": copy})})
    return policy.model_copy(update={"ledger": str((path.parent / Path(policy.ledger).expanduser()).absolute())})
