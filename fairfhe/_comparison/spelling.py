"""One spelling for each label and name across results, as there is within one file."""

from collections.abc import Sequence
from typing import Any

from .._report.base import Record
from .._report.record import Report
from .._tables.names import match_key

# The fields that hold a name, or are keyed by names, and what those name.
_NAMES = {
    **dict.fromkeys(["group", "against", "gap"], "group"),
    **dict.fromkeys(["sensitive", "column", "columns", "given"], "column"),
    "segment": "segment",
    "coef": "term",
}


def spelt_alike(reports: Sequence[Report]) -> list[Report]:
    """The reports, with each name as the earliest one spells it."""
    spellings: dict[tuple[str, str], str] = {}

    def respelt(content: Any, kind: str | None = None) -> Any:
        if isinstance(content, str):
            return spellings.setdefault((kind, match_key(content)), content) if kind else content
        if isinstance(content, list):
            return [respelt(each, kind) for each in content]
        if isinstance(content, dict):
            return {respelt(key, kind): respelt(each) for key, each in content.items()}
        if isinstance(content, Record):
            fields = {name: respelt(each, _NAMES.get(name)) for name, each in content}
            return content.model_copy(
                update={name: each for name, each in fields.items() if each != getattr(content, name)}
            )
        return content

    return [respelt(report) for report in reports]
