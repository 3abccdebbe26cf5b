"""The file of `fairfhe describe`: what Comp needs of ML's table to draft a scenario, and no cell of one person."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from .._errors import InputError
from .._types import Favourable
from .plan import Doubt, DraftPricing

_WIDTH = 120  # a longer list has a line for each item


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", from_attributes=True)


class ColumnEntry(_Part):
    """What a column holds in the whole file."""

    name: str
    kind: Literal["numbers", "labels", "dates", "other"]
    labels: list[str] = []  # the commonest first
    codes: list[str] = []  # numbers that are no quantities, and words for a missing one
    unique: bool = False  # whether it could join the two files


class Role(_Part):
    """How one draft takes a column. The fields are those of `CandidateColumn`."""

    name: str
    summary: str = ""
    left_out: str | None = None
    basis: str | None = None
    categorical: bool = False
    codes: list[str] = []
    bins: list[FiniteFloat] = []
    merge: dict[str, list[str]] = {}
    baseline: str | None = None


class Outcome(_Part):
    """The fields of `DraftTarget` that a scenario states."""

    name: str
    positive: list[str] = []
    negative: list[str] = []
    missing: list[str] = []
    favourable: Favourable | None = None
    remark: str = ""
    only: list[str] = []


class Review(_Part):
    """The fields of `DraftReview` that a scenario on split data states."""

    kind: Literal["score", "decision", "price"]
    only: dict[str, list[str]] = {}
    labels: dict[str, dict[str, list[str]]] = {}
    contributions: str | None = None
    target: Outcome | None = None
    given: list[str] = []
    explain: list[str] = []
    caveats: list[str] = []
    cover: dict[str, str] = {}
    cluster: str | None = None
    pricing: DraftPricing | None = None


class Request(_Part):
    """The options of `fairfhe init` that concern ML's columns."""

    score: str | None = None
    target: str | None = None
    positive: tuple[str, ...] = ()
    favourable: Favourable | None = None
    programme: bool = False


class MlPart(_Part):
    """The guesses that need the columns of ML's file together, for each of the `requests` that lead to them."""

    requests: list[Request]
    outcome: Outcome
    review: Review | None = None
    others: list[Role] = []
    weights: str | None = None
    ridge: FiniteFloat = 0.0
    approval_rate: FiniteFloat | None = None
    doubts: dict[Doubt, list[str]] = {}
    reviews: list[dict[str, Any]] = []  # of a programme


class Catalogue(_Part):
    """ML's columns, and ML's part of each draft that Comp is likely to want."""

    format: Literal[1]
    min_cell: int
    columns: list[ColumnEntry]
    hmda_races: dict[str, str] | None = None  # the published codes for the file's year
    drafts: list[MlPart] = []

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def as_text(self) -> str:
        return _laid_out(self.model_dump(mode="json", exclude_defaults=True), "") + "\n"


def _laid_out(value: object, margin: str) -> str:
    """JSON with each column on one line, so that ML's operator can read a wide table's catalogue."""
    inner = margin + " "
    if (
        isinstance(value, dict)
        and "name" not in value
        and any(isinstance(each, list | dict) for each in value.values())
    ):
        lines = [f"{inner}{json.dumps(key)}: {_laid_out(each, inner)}" for key, each in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{margin}}}"
    if isinstance(value, list) and len(json.dumps(value)) > _WIDTH:
        return "[\n" + ",\n".join(inner + _laid_out(each, inner) for each in value) + f"\n{margin}]"
    return json.dumps(value)


def load_catalogue(path: Path) -> Catalogue:
    try:
        return Catalogue.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a catalogue: {error}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{path} is no catalogue of format 1 ({'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}). "
            "Ask ML to run `fairfhe describe` with your version of fairfhe."
        ) from error
