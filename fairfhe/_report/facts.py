"""Nested records as the rows of a two-column table, for the appendix."""

from collections.abc import Iterator, Mapping


def fact_rows(facts: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each value that is not empty, as text, with its key dotted as `--set` takes it."""
    for key, value in facts.items():
        if isinstance(value, Mapping):
            yield from fact_rows(value, f"{prefix}{key}.")
        elif text := _text(value):
            yield prefix + key, text


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return str(value)
