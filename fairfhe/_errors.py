"""The ways a command can fail, each with its exit code."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum

# Not the joiners U+200C and U+200D, which Persian, Indic scripts and emoji need.
CONTROLS = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f"  # control codes, but for the line feed
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # Unicode's Bidi_Control
    r"\ud800-\udfff"  # Python's stand-ins for bytes that are not UTF-8, which cannot be written
    r"\u2028\u2029"  # line and paragraph separators
    r"\u00ad\u180e\u200b\u2060-\u2064\u206a-\u206f\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"  # invisible formatting
)


class RunStatus(str, Enum):
    """How a run ended. Each value is the text that a report stores."""

    ACCEPTED = "accepted"
    REVIEWED = "reviewed"
    CHECK_FAILED = "check-failed"
    NOT_CONVERGED = "not-converged"
    SEPARATION = "separation"
    NO_FEATURES = "no-features"

    def __str__(self) -> str:
        return self.value


class FairfheError(Exception):
    """A failure whose message is meant for the user."""

    exit_code: int


class InputError(FairfheError, ValueError):
    """A file, setting or argument cannot be used."""

    exit_code = 2
    column = ""  # that it concerns, if that is known


@contextmanager
def concerning(column: str) -> Iterator[None]:
    """Marks an InputError as one about this column."""
    try:
        yield
    except InputError as error:
        error.column = error.column or column
        raise


class AuditError(FairfheError):
    """The audit ran and accepted no model. `status` is what report.json records."""

    exit_code = 3

    def __init__(self, message: str, status: RunStatus) -> None:
        super().__init__(message)
        self.status = status


class ChangedError(FairfheError):
    """A result is not as it was written or signed."""

    exit_code = 3


class PeerError(FairfheError):
    """The other party, a worker or the connection failed."""

    exit_code = 4


class FindingError(FairfheError):
    """There is a finding, and the policy is enforced."""

    exit_code = 5


def described(error: Exception) -> str:
    return str(error) if isinstance(error, FairfheError) else f"{type(error).__name__}: {error}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def listing(names: Iterable[object], most: int = 8) -> str:
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def harmless(text: str) -> str:
    """Users' text with the characters that steer a terminal, reorder text or hide in it spelled out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
