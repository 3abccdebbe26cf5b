"""The table [redlining], which compares where one lender lends with where its peers do."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .data import SettingsTable, Text, Texts, refuse_both


class Lender(BaseModel):
    """The column that names each row's lender, and the examined lender's name in it."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    column: Text
    name: Text = Field(alias="is")


class Redlining(SettingsTable):
    lender: Lender
    minority_share: Text  # of the residents of each row's tract
    area: Text
    peers: Texts = []  # by default, in each area, the lenders with half to twice the lender's applications there
    unit: Literal["percent", "fraction"] | None = None  # of the share. It must be stated where the values leave a doubt
    action: Text = "action_taken"
    loans: Annotated[Texts, Field(min_length=1)] = ["1"]
    not_applications: Texts = ["6", "7", "8"]  # the codes of HMDA for purchased loans and for preapprovals

    @model_validator(mode="after")
    def _consistent(self) -> "Redlining":
        refuse_both([self.lender.name], self.peers, "both the lender and one of its `peers`")
        refuse_both(self.loans, self.not_applications, "both in `loans` and in `not_applications`")
        return self
