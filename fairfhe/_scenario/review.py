"""The tables [review] and [overrides], which say what result is examined."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from .data import Range, SettingsTable, Text, Texts, refuse_both

EventName = Annotated[Text, Field(pattern=r"\S")]


class Review(SettingsTable):
    score: Text
    any_of: Texts = []  # the columns, if `score` is given as a list. It then holds the first of them
    contributions: Annotated[Text, Field(min_length=1)] | None = None  # the prefix of their columns
    approved: Texts = []  # for a decision in words: the labels that count as approval
    denied: Texts = []
    events: dict[EventName, Annotated[Texts, Field(min_length=1)]] = {}  # the labels of each adverse event
    denial_as: EventName | None = None  # the event that a denial is, on one side of the cut-off of [overrides]
    reads: Texts = []  # sensitive columns, or share columns, that the score is known to read

    @model_validator(mode="before")
    @classmethod
    def _from_a_list(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and isinstance(columns := given.get("score"), list | tuple) and columns:
            return {**given, "score": columns[0], "any_of": columns}
        return given

    @model_serializer(mode="wrap")
    def _as_a_list(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        settings: dict[str, Any] = serialise(self)
        columns = settings.pop("any_of", None)
        return settings | {"score": columns} if columns else settings

    @model_validator(mode="after")
    def _consistent(self) -> "Review":
        if self.events and (self.approved or self.denied or self.denial_as or self.contributions):
            raise ValueError("`events` stands instead of `approved` and `denied`, and takes no `contributions`.")
        if self.any_of and not self.events:
            raise ValueError("a list of columns in `score` needs `events`, to say which labels count.")
        if self.denied and not self.approved:
            raise ValueError("`denied` needs `approved`.")
        refuse_both(self.approved, self.denied, "both `approved` and `denied`")
        return self

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([self.score, *self.any_of]))

    @property
    def has_labels(self) -> bool:
        """Whether the result is given by its labels, and not as a number."""
        return bool(self.approved or self.events)


class Overrides(SettingsTable):
    """The score that the reviewed decision is meant to follow."""

    score: Text
    cut_off: float
    favourable: Literal["high", "low"] = "high"  # a high score passes from the cut-off on, and a low one below it

    def sides(self, within: Range | None = None) -> dict[str, Range]:
        """The event and the scores of those who passed, and then of the others. `within` is a filter on the score."""
        bounds: dict[str, Any] = within.bounds if within else {}
        start, below = (
            max(self.cut_off, bounds.get("start", self.cut_off)),
            min(self.cut_off, bounds.get("below", self.cut_off)),
        )
        upper = (within or Range.model_validate({"from": start})).model_copy(update={"start": start})
        lower = (within or Range(below=below)).model_copy(update={"below": below})
        if self.favourable == "high":
            return {"denied above the cut-off": upper, "no exception granted": lower}
        return {"denied below the cut-off": lower, "no exception granted": upper}
