"""What every table of a scenario has in common."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from .._errors import listing, suggestion


def as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float | Path) else value


def as_list(value: object) -> object:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


Text = Annotated[str, BeforeValidator(as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]


class SettingsTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                hint = suggestion(key, cls.model_fields) or f" The keys are {listing(cls.model_fields, 20)}."
                raise ValueError(f"unknown key {key!r}.{hint}")
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, Mapping) else given


Fraction = Annotated[float, Field(gt=0, le=1)]
