"""What the terminal says of a programme, and how its command ends."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fairfhe._errors import AuditError, FairfheError, FindingError, described
from fairfhe._jobs.programme import Preview, ProgrammeOutcome
from fairfhe._records.programme import Omission
from fairfhe._report.programme import omitted, unfinished
from fairfhe._report.summary import DISCLAIMER
from fairfhe._wording import counted

from ._streams import say

_MOST_OPEN = 5


class Unfinished(FairfheError):
    """Some reviews of a programme did not finish. The exit code is that of the first one's error."""

    def __init__(self, message: str, errors: Sequence[Exception]) -> None:
        super().__init__(message)
        self.exit_code = errors[0].exit_code if errors and isinstance(errors[0], FairfheError) else AuditError.exit_code


def conclude(outcome: ProgrammeOutcome, folder: Path) -> None:
    summary = outcome.summary
    say("", summary.headline)
    for number, finding in enumerate((each for each in summary.findings if not each.check), 1):
        say(f"  {number}. {finding.title}. {finding.statement}")
    say(*(f"Open: {each.title}. {each.brief}" for each in summary.open_figures[:_MOST_OPEN]))
    say(*(f"Caveat: {each.title}. {each.statement}" for each in summary.findings if each.check))
    say(*unfinished(summary), *omitted(summary), *(f"Caveat: {each}" for each in summary.caveats), DISCLAIMER, "")
    for line in summary.reviews:
        say(f"  {line.verdict or 'did not finish':14}  {line.title}")
    if summary.unencrypted:
        say("Encryption: NONE. The clear back end showed ML every value.")
    say(f"Written to {folder}", "  summary.html, summary.xlsx, summary.json, and a folder for each review")
    if outcome.is_stopped:
        raise FindingError(f"policy.enforce is set, and the programme's verdict is “{summary.verdict}”.")
    if count := sum(line.verdict is None for line in summary.reviews):
        advice = " Mend the cause, and add --resume." if outcome.errors else ""
        raise Unfinished(f"{counted(count, 'review')} did not finish.{advice}", outcome.errors)


def describe_previews(previews: Iterable[Preview | Omission]) -> None:
    errors = []
    for each in previews:
        if isinstance(each, Omission):
            say(f"Not reviewed: {each.title}. {each.reason}")
        elif each.rows:
            say(f"{each.title}: {each.rows.used:,} rows used, {each.rows.dropped:,} dropped.")
        elif each.error:
            say(f"{each.title} cannot run. {described(each.error)}")
            errors.append(each.error)
    if errors:
        raise Unfinished(f"{counted(len(errors), 'review')} cannot run. This was a dry run.", errors)
