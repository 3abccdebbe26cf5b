"""What every part of a JSON record has in common."""

import math
import sys
from functools import cache
from typing import Any, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic.dataclasses import dataclass

Number = int | float  # a count stays whole in the file
Json = dict[str, Any]
_SUFFIXES = {"value": "", "low": "_low", "high": "_high"}  # of the keys under which an interval is stored


@dataclass(frozen=True, config=ConfigDict(allow_inf_nan=False))
class Interval:
    """An estimate with the bounds of its confidence interval."""

    value: Number
    low: Number
    high: Number

    def is_clearly_not(self, value: float) -> bool:
        """Whether the estimate is three standard errors from the value, going by its 95 % interval."""
        reach = self.high - self.value if self.value < value else self.value - self.low
        return abs(self.value - value) > 3 * reach / 1.96

    def minus(self, other: "Interval") -> "Interval":
        """The difference of two independent estimates, with an interval from theirs by Zou and Donner's method."""
        value = self.value - other.value
        below = math.hypot(self.value - self.low, other.high - other.value)
        above = math.hypot(self.high - self.value, other.value - other.low)
        return Interval(value, value - below, value + above)

    def rounded(self, places: int) -> "Interval":
        return Interval(round(self.value, places), round(self.low, places), round(self.high, places))

    @property
    def negative(self) -> "Interval":
        return Interval(-self.value, -self.high, -self.low)

    @property
    def reciprocal(self) -> "Interval":
        """The interval of one over a positive figure. A lower bound of 0 becomes the largest float."""
        return Interval(1 / self.value, 1 / self.high, 1 / self.low if self.low else sys.float_info.max)


class Record(BaseModel):
    """A part of a JSON file. A field `x` that holds an `Interval` is stored as `x`, `x_low` and `x_high`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    def as_dict(self) -> Json:
        return self.model_dump(mode="json", exclude_unset=True)

    @classmethod
    @cache
    def interval_fields(cls) -> list[str]:
        types = {name: field.annotation for name, field in cls.model_fields.items()}
        return [name for name, kind in types.items() if kind is Interval or Interval in get_args(kind)]

    @classmethod
    def stored_keys(cls) -> list[str]:
        """Every key that the record can have in the file, in order."""
        keys = []
        for name, field in cls.model_fields.items():
            suffixes = _SUFFIXES.values() if name in cls.interval_fields() else [""]
            keys += [(field.alias or name) + suffix for suffix in suffixes if not field.exclude]
        return keys

    @model_validator(mode="wrap")
    @classmethod
    def _fold_intervals(cls, given: Any, validate: ModelWrapValidatorHandler["Record"]) -> "Record":
        if not isinstance(given, dict) or not cls.interval_fields():
            return validate(given)
        folded = dict(given)
        for name in cls.interval_fields():
            if not isinstance(given.get(name), Interval | None):
                folded[name] = {part: given.get(name + suffix) for part, suffix in _SUFFIXES.items()}
        record = validate(folded)
        # Bounds count as set too, so that those given as null are written again and those left out are not.
        record.model_fields_set.update(given.keys() & cls.stored_keys())
        return record

    @model_serializer(mode="wrap")
    def _flatten_intervals(self, serialise: SerializerFunctionWrapHandler, info: SerializationInfo) -> Json:
        flat = {}
        for name, content in serialise(self).items():
            if name not in self.interval_fields():
                flat[name] = content
                continue
            for part, suffix in _SUFFIXES.items():
                if content is not None:
                    flat[name + suffix] = content[part]
                elif name + suffix in self.model_fields_set or not info.exclude_unset:
                    flat[name + suffix] = None
        return flat


class Fields(BaseModel):
    """Immutable fields, strictly validated because they may come from the other party."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ScoreTraits(Fields):
    """What the verdict's checks need to know of a score. report.json stores it too."""

    model_config = ConfigDict(strict=False)

    is_decision: bool  # whether it has two values
    approval_rate: float | None  # over all rows. In a report, over those that have a group
    possible_rates: tuple[float, float] | None  # the nearest that ties allow, on either side of a wanted one
    falls_with_target: bool | None  # None where the target does not tell
    outlying_rows: int
    coded_columns: list[str]  # the score and the controls that seem to hold a code
    labels_as_numbers: list[str]  # the controls that are read as quantities, though named like labels
    controlled_rows: int | None = None  # stored by 0.2.0, whose adjusted figures could lack some rows
    contributions: list[str]  # the columns that the supplied contributions credit
    contributions_fit: bool | None  # whether those add up to a rising function of the score
