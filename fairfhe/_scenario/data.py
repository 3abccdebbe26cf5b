"""The table [data]: which columns a job reads, and how."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from .._errors import listing
from .._tables.names import match_key
from .base import SettingsTable, Text, Texts, as_list


class Data(SettingsTable):
    path: Text
    test_path: Text | None = None
    sheet: Text | None = None
    header_row: Annotated[int, Field(ge=1)] | None = None  # counted from 1, as a spreadsheet does
    target: Text = ""  # only a review can do without one
    positive: Text | Annotated[list[Text], Field(min_length=1)] | None = None
    negative: Annotated[Texts, Field(min_length=1)] | None = None
    sensitive: Annotated[Texts, Field(min_length=1)]
    features: Annotated[Texts, Field(min_length=1)] | None = None
    categorical: Texts = []
    dates: Texts = []
    missing: Texts = []
    on_missing: Literal["drop", "level"] = "drop"
    weights: Text | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    only: dict[str, Annotated[Texts, Field(min_length=1)]] = {}
    codes: dict[str, Texts] = {}
    bins: dict[str, Annotated[list[float], BeforeValidator(as_list), Field(min_length=1)]] = {}
    shares: dict[str, Annotated[Texts, Field(min_length=1)]] = {}  # probabilities of membership
    baseline: dict[str, Text] = {}
    merge: dict[str, dict[str, Texts]] = {}

    @model_validator(mode="after")
    def _consistent(self) -> "Data":
        if self.holdout and self.test_path:
            raise ValueError("`holdout` and `test_path` both give test rows. Set one of them.")
        if self.negative and self.positive is None:
            raise ValueError("`negative` needs `positive`.")
        if both := set(map(match_key, self.positives)) & set(map(match_key, self.negative or [])):
            raise ValueError(f"{listing(sorted(both))} cannot be both `positive` and `negative`.")
        for name, bounds in self.bins.items():
            if bounds != sorted(set(bounds)):
                raise ValueError(f"the bounds of bins.{name} must rise.")
        numeric = set(map(match_key, [*self.bins, *self.dates]))
        if both := numeric & set(map(match_key, self.categorical)):
            raise ValueError(f"{listing(sorted(both))} cannot be `categorical` and also in `bins` or `dates`.")
        if match_key(self.target) in {*numeric, *map(match_key, self.codes)}:
            raise ValueError("the target takes no `codes`, `bins` or `dates`. List its codes in `missing`.")
        return self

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
        return [*self.categorical, *self.baseline, *self.merge, *labelled]

    def without(self, names: Sequence[str]) -> "Data":
        """These settings with no mention of these columns."""
        gone = set(map(match_key, names))

        def kept(name: str) -> bool:
            return match_key(name) not in gone

        update: dict[str, object] = {}
        for key in ("sensitive", "categorical", "dates"):
            update[key] = list(filter(kept, getattr(self, key)))
        for key in ("only", "shares", "codes", "bins", "baseline", "merge"):
            update[key] = {name: value for name, value in getattr(self, key).items() if kept(name)}
        return self.model_copy(update=update)
