"""The table [policy]: the lender's own limits. What it has decided about findings and matched files is here too."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Literal

from pydantic import Field, field_serializer, model_validator

from .._tables.columns import match_key
from .data import Fraction, SettingsTable, Text

SIGNIFICANCE = 0.05  # the chance of a false finding that one review may spend


Conclusion = Literal["explained", "not explained", "undecided"]


class PairConclusion(SettingsTable):
    """What a reviewer concluded about two matched files. Its keys are the columns of files.xlsx."""

    id: Text
    matched_id: Text
    reviewer: Annotated[Text, Field(pattern=r"\S")]
    explanation: Text = ""
    conclusion: Conclusion


def is_groups_gap(kind: str, group: str | None) -> bool:
    """Whether a finding is of a kind that is accepted only within a bound."""
    return kind in ("disparity", "adjusted", "false_denials", "calibration", "redlining") and group is not None


class RegisterEntry(SettingsTable):
    """One finding that the lender has accepted. The keys down to `measure` name it, as its fields in the report do."""

    kind: Text
    event: Text | None = None
    sensitive: Text | None = None
    group: Text | None = None
    column: Text | None = None
    segment: Text | None = None
    score: Text | None = None
    against: Text | None = None
    check: Text | None = None
    measure: Text | None = None
    words: Text | None = None  # of the finding's text
    down_to: Annotated[float, Field(ge=0, le=1)] | None = None  # for a ratio
    up_to: Annotated[float, Field(ge=0)] | None = None  # for any other figure
    owner: Annotated[Text, Field(pattern=r"\S")]
    reason: Annotated[Text, Field(pattern=r"\S")]
    until: date  # the last day on which it holds
    only: dict[str, Text] = Field(default={}, exclude=True)  # the level of `each` for which it holds

    def holds_under(self, filters: Mapping[str, Sequence[str]]) -> bool:
        """Whether data.only keeps just the level that the entry is for, if it is for one."""
        kept = {match_key(column): set(map(match_key, levels)) for column, levels in filters.items()}
        return all(kept.get(match_key(column)) == {match_key(level)} for column, level in self.only.items())

    @model_validator(mode="after")
    def _require_bound(self) -> "RegisterEntry":
        is_gap = is_groups_gap(self.kind, self.group)
        if is_gap and self.down_to is None and self.up_to is None:
            raise ValueError("give down_to for a ratio, or up_to for a gap, so that a worse figure is a finding again.")
        if self.check and not is_gap and not self.words:
            raise ValueError("give words, a part of the finding's text, since a check can fail in several ways.")
        return self

    @field_serializer("until")
    def _as_text(self, until: date) -> str:
        return until.isoformat()


# A limit is one number, or two: where a finding starts, and what a pass must rule out.
Limit = float | tuple[float, float]
Gap = Annotated[float, Field(ge=0)]
Auc = Annotated[float, Field(gt=0.5, le=1)]


def start_of(limit: Limit) -> float:
    return limit[0] if isinstance(limit, tuple) else limit


def end_of(limit: Limit) -> float:
    return limit[1] if isinstance(limit, tuple) else limit


class PolicySettings(SettingsTable):
    """The lender's limits. One that is None has the default for what is reviewed, which _verdict/rule.py gives."""

    air: Fraction | tuple[Fraction, Fraction] = 0.8
    smd: Gap | tuple[Gap, Gap] | None = None
    proxy_auc: Auc = 0.8
    power_lost: Fraction = 0.5
    adjusted_gap: Gap | tuple[Gap, Gap] | None = None  # in the score's units
    adjusted_odds_ratio: Fraction | tuple[Fraction, Fraction] | None = None
    against_reference: bool = True  # whether the reference's being behind is a finding
    false_denials: Fraction | tuple[Fraction, Fraction] | None = None  # beyond the reference's rate
    calibration: Fraction | tuple[Fraction, Fraction] | None = None  # of observed less expected
    significance: Annotated[float, Field(gt=0, le=0.5)] = SIGNIFICANCE
    enforce: bool = False
    accepted: list[RegisterEntry] = []

    @model_validator(mode="after")
    def _second_numbers_are_looser(self) -> "PolicySettings":
        for name, limit in self:
            is_ratio = name in ("air", "adjusted_odds_ratio")
            if isinstance(limit, tuple) and (limit[1] > limit[0] if is_ratio else limit[1] < limit[0]):
                raise ValueError(f"the second number of {name} is what a pass must rule out, so it cannot be stricter.")
        return self

    @property
    def least_air(self) -> float:
        """The ratio of approvals under which a finding starts."""
        return start_of(self.air)

    @property
    def limits(self) -> dict[str, object]:
        """The settings that decide what is a finding."""
        return self.model_dump(exclude={"enforce", "accepted"})
