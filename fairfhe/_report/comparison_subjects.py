"""Whether two results are of the same review, which alone can make a trend. They may be of different periods."""

import re

from .._scenario.settings import Scenario
from .._tables.columns import match_key

_PERIOD_NAME = re.compile(r"(?<![a-z])(year|yr|half|quarter|qtr|month|week|day|date|period|vintage)s?(?![a-z])")
_PERIOD_LABEL = re.compile(r"(?<!\d)(19|20)\d\d(\d\d){0,2}(?!\d)|(?<![a-z])(q[1-4]|h[12]|fy\d\d)(?![a-z\d])")


def differences(old: Scenario, new: Scenario) -> dict[str, str]:
    """A sentence on each way in which they examine different things, under "score", "event" or "rows"."""
    before, after = _subject(old), _subject(new)
    starts = {"score": "The examined column was", "event": "The result was", "rows": "The review covered"}
    return {
        key: f"{start} {before[key]}, and {'now covers' if key == 'rows' else 'is now'} {after[key]}."
        for key, start in starts.items()
        if match_key(before[key]) != match_key(after[key])
    }


def _subject(scenario: Scenario) -> dict[str, str]:
    data, screen = scenario.data, scenario.redlining
    columns = [screen.lender.column] if screen else scenario.reviewed_columns or [data.target]
    event = _quoted(scenario.events) or ("a price" if scenario.pricing else "a score or a decision")
    kept = {name: _quoted(labels, " or ") for name, labels in data.only.items() if not _is_period(name, scenario)}
    kept |= {name: str(each) for name, each in data.range.items() if not _is_period(name, scenario)}
    filters = " and ".join(f"{name} is {kept[name]}" for name in sorted(kept, key=match_key))
    return {
        "score": _quoted(columns),
        "event": f"where “{screen.lender.name}” lends" if screen else event,
        "rows": f"the rows where {filters}" if filters else "all rows",
    }


def _quoted(names: list[str], joint: str = " and ") -> str:
    return joint.join(f"“{name}”" for name in sorted(names, key=match_key))


def _is_period(name: str, scenario: Scenario) -> bool:
    """Whether a filter picks a period, going by the settings, the column's name or its labels."""
    data = scenario.data
    if name in data.dates or (scenario.segments and scenario.segments.period == name):
        return True
    if name in data.range:
        return data.range[name].is_of_dates or bool(_PERIOD_NAME.search(name.casefold()))
    return bool(_PERIOD_NAME.search(name.casefold())) or all(
        _PERIOD_LABEL.search(each.casefold()) for each in data.only[name]
    )
