"""Counting the frames that pass one way over a link, for the report's record of safeguards."""

from collections import Counter

from .._records.safeguards import Content, Received
from . import messages as m

# Any other message is a request, an acknowledgement or a refusal, in plain text.
_CONTENTS: dict[Content, tuple[type[m.Message], ...]] = {
    "settings": (m.Proposal, m.Inquiry, m.Terms),
    "public keys": (m.KeyPiece,),
    "ciphertexts": (m.Batch, m.Regression, m.Shift, m.Sandwich),
    "hashed ids": (m.HashedIds,),
    "blinded ids": (m.BlindedByMl, m.BlindedByComp, m.BlindedTwice),
    "summaries": (m.Roster, m.LevelCounts, m.Matched, m.Answered, m.Lengths, m.FittedBase, m.WhitenedBase),
}


class Tally:
    """How many messages of each type have passed, and their bytes. Nothing of their content is kept."""

    def __init__(self) -> None:
        self._counts, self._bytes = Counter[type[m.Message]](), Counter[type[m.Message]]()

    def add(self, message: m.Message, size: int) -> None:
        self._counts[type(message)] += 1
        self._bytes[type(message)] += size

    def take(self) -> list[Received]:
        """What has passed since the last call, so that reviews which share a link count each message once."""
        passed = [
            Received(message=kind.__name__, content=_content_of(kind), count=count, bytes=self._bytes[kind])
            for kind, count in self._counts.items()
        ]
        self._counts.clear()
        self._bytes.clear()
        return passed


def _content_of(kind: type[m.Message]) -> Content:
    return next((content for content, kinds in _CONTENTS.items() if issubclass(kind, kinds)), "requests")
