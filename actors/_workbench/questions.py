"""A draft's guesses, as its opening comments hold them. An answer rewrites `Confirm:` as `Confirmed:`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tomlkit import TOMLDocument
from tomlkit.items import Comment

from fairfhe._drafting.plan import Doubt

_OPEN, _ANSWERED = "# Confirm: ", "# Confirmed: "
_HEADINGS = {f"# {doubt.value}:": doubt for doubt in Doubt}


@dataclass(frozen=True)
class Question:
    doubt: Doubt
    text: str
    is_answered: bool

    @property
    def holds_up_a_run(self) -> bool:
        return not self.is_answered and self.doubt is not Doubt.FEATURES


def questions(document: TOMLDocument) -> list[Question]:
    return [question for question, _ in _with_comments(document)]


def unanswered(document: TOMLDocument) -> list[Question]:
    """The guesses that could change the verdict, and that nobody has answered. A hand-written scenario has none."""
    return [question for question in questions(document) if question.holds_up_a_run]


def answer(document: TOMLDocument, doubts: Collection[Doubt]) -> None:
    for question, comment in _with_comments(document):
        if question.doubt in doubts:
            comment.trivia.comment = _ANSWERED + question.text


def _with_comments(document: TOMLDocument) -> Iterator[tuple[Question, Comment]]:
    doubt = None
    for _, item in document.body:
        if isinstance(item, Comment):
            line = item.trivia.comment.rstrip()
            doubt = _HEADINGS.get(line, doubt)
            for mark in (_OPEN, _ANSWERED):
                if doubt and line.startswith(mark):
                    yield Question(doubt, line.removeprefix(mark), mark == _ANSWERED), item
