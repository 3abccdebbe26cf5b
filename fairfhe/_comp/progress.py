"""How Comp tells whoever is watching what it is doing."""

from typing import Any


class Progress:
    """Says nothing; the command line overrides it."""

    def step(self, label: str, total: int | None = None) -> None:
        """A long step begins."""

    def advance(self) -> None:
        """One more unit of the current step is done."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def round_done(self, rounds: list[dict[str, Any]]) -> None:
        """The last of these rounds has removed terms, and another is to come."""
