"""What changed between programmes, whose reviews are matched by name and level."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from .._errors import InputError
from .._records.base import Record
from .._records.programme import SUMMARY, OfReview, ReviewLine, Summary
from .._records.report import Verdict
from .._tables.columns import match_key
from .comparison import compare_reports
from .comparison_record import Comparison, load_report
from .comparison_subjects import differences
from .programme_results import folder_name

Change = Literal["compared", "came", "went", "different", "unfinished"]
_REMARKS: dict[Change, str] = {
    "came": "Only the new programme has this review.",
    "went": "Only the old programme has this review, so its findings were not looked for again.",
    "unfinished": "It did not finish in one of the programmes, so nothing is compared.",
    "different": "The name stands for a different review, so nothing is compared.",
}


class ReviewChange(OfReview):
    change: Change
    old: Verdict | None
    new: Verdict | None
    remark: str
    page: str | None = None  # of its own comparison
    comparison: Comparison | None = None


class ProgrammeSide(Record):
    path: str
    created: str
    period: str | None
    verdict: Verdict
    headline: str


class ProgrammeComparison(Record):
    """The last two programmes. A review that earlier ones have too gets its trend."""

    format: Literal[1]
    old: ProgrammeSide
    new: ProgrammeSide
    reviews: list[ReviewChange]

    @property
    def headline(self) -> str:
        words = {"compared": "compared", "came": "came", "went": "went", "different": "changed their meaning"}
        changes: list[str] = [each.change for each in self.reviews]
        counts = [
            f"{changes.count(change)} {word}"
            for change, word in (words | {"unfinished": "did not finish"}).items()
            if change in changes or change in ("compared", "came", "went")
        ]
        return f"Reviews: {', '.join(counts)}."


def is_programme_result(path: Path) -> bool:
    return (path / SUMMARY).is_file() or path.name == SUMMARY


def compare_programmes(*paths: Path) -> ProgrammeComparison:
    if lone := next((path for path in paths if not is_programme_result(path)), None):
        raise InputError(f"{lone} is not a programme's result. Compare it with the folder of one review.")
    folders = [path if path.is_dir() else path.parent for path in paths]
    summaries = [load_summary(folder / SUMMARY) for folder in folders]
    lines = [{(match_key(each.name), match_key(each.level or "")): each for each in s.reviews} for s in summaries]
    keys = list(lines[-1] | lines[-2])
    reviews = [
        _change(folders, [each.get(key) for each in lines], number, len(keys)) for number, key in enumerate(keys, 1)
    ]
    old, new = (
        ProgrammeSide(
            path=str(path), headline=each.headline, **each.model_dump(include={"created", "period", "verdict"})
        )
        for path, each in zip(paths[-2:], summaries[-2:], strict=True)
    )
    return ProgrammeComparison(format=1, old=old, new=new, reviews=reviews)


def load_summary(path: Path) -> Summary:
    try:
        return Summary.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (UnicodeError, ValidationError) as error:
        raise InputError(f"{path} is not a summary.json of format 1.") from error


def _change(folders: Sequence[Path], lines: Sequence[ReviewLine | None], number: int, count: int) -> ReviewChange:
    """`lines` has the review in each programme, or None where that lacks it."""
    old, new = lines[-2:]
    latest = new or old
    assert latest is not None

    def change(kind: Change, detail: str = "") -> ReviewChange:
        remark = " ".join(filter(None, [_REMARKS.get(kind), detail]))
        was, now = (each.verdict if each else None for each in (old, new))
        return ReviewChange(name=latest.name, level=latest.level, change=kind, old=was, new=now, remark=remark)

    if old is None or new is None:
        return change("came" if new else "went")
    if old.verdict is None or new.verdict is None:
        return change("unfinished")
    results = [folder / line.folder for folder, line in zip(folders, lines, strict=True) if line and line.folder]
    scenarios = [load_report(path).scenario for path in results]
    if found := differences(*scenarios[-2:]):
        return change("different", " ".join(found.values()))
    same = [path for path, each in zip(results, scenarios, strict=True) if not differences(each, scenarios[-1])]
    compared = compare_reports(*same, names=[path.parent for path in same])
    remark = " ".join([compared.findings.headline, *([compared.trend.headline] if compared.trend else [])])
    page = folder_name(number, count, latest.title) + ".html"
    return change("compared", remark).model_copy(update={"page": page, "comparison": compared})
