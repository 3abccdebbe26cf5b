"""The table [policy]: the lender's own limits."""

from typing import Annotated

from pydantic import Field

from .base import Fraction, SettingsTable


class PolicySettings(SettingsTable):
    """The defaults are conventions of the trade, not law."""

    air: Fraction = 0.8
    smd: Annotated[float, Field(gt=0)] = 0.3
    proxy_auc: Annotated[float, Field(gt=0.5, le=1)] = 0.8
    power_lost: Fraction = 0.5
    adjusted_gap: Annotated[float, Field(ge=0)] | None = None  # in the score's units
    adjusted_odds_ratio: Fraction | None = None
    against_reference: bool = True  # whether the reference's being behind is a finding
    enforce: bool = False
