"""How Comp tells whoever is watching what it is doing."""


class Progress:
    """Says nothing; the command line overrides it."""

    def step(self, label: str, total: int | None = None) -> None:
        """A long step begins."""

    def expect(self, total: int) -> None:
        """The current step goes on with so many units of work."""

    def advance(self) -> None:
        """One more unit of the current step is done."""

    def note(self, text: str) -> None:
        """Something that the user should know."""
