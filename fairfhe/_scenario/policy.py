"""The table [policy]: the lender's own limits."""

from datetime import date
from typing import Annotated

from pydantic import Field, field_serializer, model_validator

from .base import Fraction, SettingsTable, Text


class RegisterEntry(SettingsTable):
    """One finding that the lender has accepted. The keys down to `measure` name it, as its fields in the report do."""

    kind: Text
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

    @model_validator(mode="after")
    def _require_bound(self) -> "RegisterEntry":
        is_gap = self.kind in ("disparity", "adjusted", "false_denials", "calibration") and self.group is not None
        if is_gap and self.down_to is None and self.up_to is None:
            raise ValueError("give down_to for a ratio, or up_to for a gap, so that a worse figure is a finding again.")
        if self.check and not is_gap and not self.words:
            raise ValueError("give words, a part of the finding's text, since a check can fail in several ways.")
        return self

    @field_serializer("until")
    def _as_text(self, until: date) -> str:
        return until.isoformat()


class PolicySettings(SettingsTable):
    """The defaults are conventions of the trade, not law."""

    air: Fraction = 0.8
    smd: Annotated[float, Field(gt=0)] = 0.3
    proxy_auc: Annotated[float, Field(gt=0.5, le=1)] = 0.8
    power_lost: Fraction = 0.5
    adjusted_gap: Annotated[float, Field(ge=0)] | None = None  # in the score's units
    adjusted_odds_ratio: Fraction | None = None
    against_reference: bool = True  # whether the reference's being behind is a finding
    false_denials: Fraction | None = None  # the largest excess over the reference's rate
    calibration: Fraction | None = None  # the same for observed less expected outcomes
    enforce: bool = False
    accepted: list[RegisterEntry] = []

    @property
    def limits(self) -> dict[str, object]:
        """The settings that decide what is a finding."""
        return self.model_dump(exclude={"enforce", "accepted"})
