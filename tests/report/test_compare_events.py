"""A comparison keeps the events of a joined report apart."""

from fairfhe._records.report import Finding
from fairfhe._report.comparison import estimate_in, finding_changes
from tests.jobs.test_events import DECIDED, OVERRIDES, outcome_of


def test_an_events_findings_are_looked_up_in_that_event_alone():
    new = outcome_of(review=DECIDED, overrides=OVERRIDES).report
    old = outcome_of(review=DECIDED).report
    row = next(row for row in new.figures if row.event and row.group == "Black" and row.status == "beyond")
    assert estimate_in(new, row).value == row.value
    assert estimate_in(old, row) is None
    # The old run made this check too, but of the decision.
    check = Finding(kind="check", event=row.event, sensitive=None, check=old.checks[0].name, text="It did not hold.")
    changes = finding_changes(old, new.model_copy(update={"findings": [*new.findings, check]}))
    assert changes.unknown_before == [*(each for each in new.findings if each.event), check]
