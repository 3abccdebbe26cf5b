"""The table [data], which says which columns a job reads, and what every table of a scenario has in common."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_serializer, model_validator

from .._errors import listing, suggestion
from .._tables.columns import MISSING, match_key


def as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float | Path) else value


def as_list(value: object) -> object:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


Text = Annotated[str, BeforeValidator(as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Fraction = Annotated[float, Field(gt=0, le=1)]


def refuse_both(some: Iterable[str], others: Iterable[str], what: str) -> None:
    """Refuses a label or a name that is in two lists, however each spells it."""
    if both := set(map(match_key, some)) & set(map(match_key, others)):
        raise ValueError(f"{listing(sorted(both))} cannot be {what}.")


class SettingsTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, Mapping) else ():
            if key not in keys:
                hint = suggestion(key, keys) or f" The keys are {listing(keys, 20)}."
                raise ValueError(f"unknown key {key!r}.{hint}")
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, Mapping) else given


class Bisg(SettingsTable):
    """The columns from which race is estimated."""

    surname: Text
    first_name: Text | None = None
    zip: Text | None = None
    state: Text | None = None
    county: Text | None = None
    tract: Text | None = None

    @model_validator(mode="after")
    def _one_place(self) -> "Bisg":
        if bool(self.zip) == bool(self.tract) or (self.zip and (self.state or self.county)):
            raise ValueError("give the place either as `zip`, or as `state`, `county` and `tract`.")
        return self


class Range(SettingsTable):
    """The numbers or the dates that a filter keeps. `from` and `to` take in their bound, and the others do not."""

    model_config = ConfigDict(serialize_by_alias=True)

    start: float | date | None = Field(default=None, alias="from")
    above: float | date | None = None
    to: float | date | None = None
    below: float | date | None = None

    @model_validator(mode="after")
    def _has_fitting_bounds(self) -> "Range":
        if not self.bounds:
            raise ValueError("give `from` or `above`, `below` or `to`, or one of each.")
        if len({type(bound) for bound in self.bounds.values()}) > 1:
            raise ValueError("the bounds must all be numbers, or all be dates.")
        return self

    @field_serializer("start", "above", "to", "below")
    def _date_as_text(self, bound: float | date | None) -> float | str | None:
        return bound.isoformat() if isinstance(bound, date) else bound

    @property
    def bounds(self) -> dict[str, float | date]:
        return {key: bound for key, bound in self if bound is not None}

    @property
    def is_of_dates(self) -> bool:
        return any(isinstance(bound, date) for bound in self.bounds.values())

    def __str__(self) -> str:
        if self.is_of_dates:
            words, form = {"start": "on or after", "above": "after", "to": "on or before", "below": "before"}, ""
        else:
            words, form = {"start": "at least", "above": "above", "to": "at most", "below": "below"}, ".15g"
        return " and ".join(f"{words[key]} {bound:{form}}" for key, bound in self.bounds.items())


class Data(SettingsTable):
    path: Text
    test_path: Text | None = None
    sheet: Text | None = None
    header_row: Annotated[int, Field(ge=1)] | None = None  # counted from 1, as a spreadsheet does
    id: Text | None = None  # of an application, which no two rows may share
    target: Text = ""  # only a review can do without one
    positive: Text | Annotated[list[Text], Field(min_length=1)] | None = None
    negative: Annotated[Texts, Field(min_length=1)] | None = None
    sensitive: Texts = []  # only a redlining screen can do without one
    features: Annotated[Texts, Field(min_length=1)] | None = None
    categorical: Texts = []
    dates: Texts = []
    missing: Texts = []
    on_missing: Literal["drop", "level"] = "drop"
    weights: Text | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    only: dict[str, Annotated[Texts, Field(min_length=1)]] = {}
    range: dict[str, Range] = {}
    codes: dict[str, Texts] = {}
    bins: dict[str, Annotated[list[float], BeforeValidator(as_list), Field(min_length=1)]] = {}
    shares: dict[str, Annotated[Texts, Field(min_length=1)]] = {}  # probabilities of membership
    crossed: dict[str, Annotated[Texts, Field(min_length=2)]] = {}
    bisg: dict[str, Bisg] = {}
    baseline: dict[str, Text] = {}
    merge: dict[str, dict[str, Texts]] = {}
    groups: dict[str, Annotated[Texts, Field(min_length=1)]] = {}  # further labels that are groups of people

    @model_validator(mode="after")
    def _consistent(self) -> "Data":
        if self.holdout and self.test_path:
            raise ValueError("`holdout` and `test_path` both give test rows. Set one of them.")
        if self.negative and self.positive is None:
            raise ValueError("`negative` needs `positive`.")
        refuse_both(self.positives, self.negative or [], "both `positive` and `negative`")
        for name, bounds in self.bins.items():
            if bounds != sorted(set(bounds)):
                raise ValueError(f"the bounds of bins.{name} must rise.")
        refuse_both([*self.bins, *self.dates], self.categorical, "`categorical` and also in `bins` or `dates`")
        for name in self.derived:
            if list(map(match_key, [*self.derived, *self.shares])).count(match_key(name)) > 1:
                raise ValueError(f"{name!r} is defined twice among `crossed`, `bisg` and `shares`.")
        return self

    def require_fitting_roles(self) -> None:
        """Refuses a setting that does not fit its column's role. The scenario calls it once names are spelt alike."""
        examined = [*self.sensitive, *self.parts]
        if self.target in (*self.bins, *self.dates, *self.codes):
            raise ValueError("data: the target takes no `codes`, `bins` or `dates`. List its codes in `missing`.")
        for name in self.groups:
            if name not in examined:
                raise ValueError(f"data: groups.{name} names no sensitive feature.{suggestion(name, self.sensitive)}")
        for name in self.derived:
            if name not in examined:
                hint = suggestion(name, self.sensitive)
                raise ValueError(f"data: {name!r} is derived and never examined. Name it in `sensitive`.{hint}")
            if name in (*self.filtered_columns, *self.bins, *self.codes, *self.dates):
                raise ValueError(
                    f"data: {name!r} is derived, so it takes no `only`, `range`, `bins`, `codes` or `dates`."
                )
        for name, parts in self.crossed.items():
            if len(set(parts)) < len(parts):
                raise ValueError(f"data: crossed.{name} names a part twice.")
            if any(part in self.crossed for part in parts):
                raise ValueError(f"data: a part of crossed.{name} is itself crossed. List all the parts instead.")

    @property
    def derived(self) -> list[str]:
        """The sensitive features that Comp makes from other columns."""
        return [*self.crossed, *self.bisg]

    @property
    def filtered_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.only, *self.range]))

    @property
    def parts(self) -> list[str]:
        """The features that are crossed. They need not be in `sensitive`."""
        return list(dict.fromkeys(part for parts in self.crossed.values() for part in parts))

    @property
    def name_columns(self) -> list[str]:
        return [name for each in self.bisg.values() for name in (each.surname, each.first_name) if name]

    @property
    def place_columns(self) -> list[str]:
        return [name for each in self.bisg.values() for name in (each.zip, each.state, each.county, each.tract) if name]

    @property
    def protected_columns(self) -> list[str]:
        """The sensitive features, and the columns that state them. A place does not: a model may fairly read one."""
        return [*self.sensitive, *self.parts, *self.share_columns, *self.name_columns]

    def columns_stating(self, feature: str) -> list[str]:
        """The parts and the share columns of a sensitive feature."""
        parts = self.crossed.get(feature, [])
        return [*parts, *(column for name in (feature, *parts) for column in self.shares.get(name, []))]

    @property
    def positives(self) -> list[str]:
        if self.positive is None:
            return []
        return [self.positive] if isinstance(self.positive, str) else self.positive

    @property
    def share_columns(self) -> list[str]:
        return [column for columns in self.shares.values() for column in columns]

    @property
    def declared_categorical(self) -> list[str]:
        labelled = [] if self.positive is None else [self.target]
        merged = [name for name in self.merge if not self._only_blanks_codes(name)]
        return [*self.categorical, *self.baseline, *merged, *labelled]

    def _only_blanks_codes(self, name: str) -> bool:
        """Whether a column's merge only joins its codes to its missing values, which leaves a number a number."""
        groups, codes = self.merge[name], set(map(match_key, self.codes.get(name, ())))
        return list(groups) == [MISSING] and set(map(match_key, groups[MISSING])) <= codes

    def for_ml(self, hidden: Sequence[str], filtered_at_comp: Sequence[str]) -> "Data":
        """These settings without Comp's file and filters, and without what they say of the `hidden` columns."""
        update: dict[str, object] = {"path": "", "test_path": None, "sheet": None, "header_row": None}
        for key in ("only", "range"):
            update[key] = {name: kept for name, kept in getattr(self, key).items() if name not in filtered_at_comp}
        for key in ("categorical", "dates"):
            update[key] = [name for name in getattr(self, key) if name not in hidden]
        for key in ("shares", "crossed", "bisg", "codes", "bins", "baseline", "merge", "groups"):
            update[key] = {name: value for name, value in getattr(self, key).items() if name not in hidden}
        return self.model_copy(update=update)
