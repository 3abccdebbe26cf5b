"""Every status on the page and in the terminal is that of the table of figures, and agrees with the verdict."""

import contextlib
import html
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors._console import summarise
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fairfhe._records.report import Report
from fairfhe._report.page import render
from tests.support.pages import cover_of, statuses_in
from tests.support.parties import reviewed

pytestmark = pytest.mark.slow

WORDS = {"beyond": "Fails", "open": "Open"}
# A group's rows, and how far it is behind in standard deviations.
GROUPS = st.lists(
    st.tuples(st.sampled_from([20, 45, 300, 2500]), st.sampled_from([-0.7, 0, 0, 0.12, 0.3, 1])), min_size=1, max_size=5
)


def review_of(groups, kind, has_controls, has_segments):
    rng, sizes = np.random.default_rng(0), [4000, *(rows for rows, _ in groups)]
    behind = np.repeat([0, *(gap for _, gap in groups)], sizes)
    frame = pd.DataFrame({"race": np.repeat([f"G{number}" for number in range(len(sizes))], sizes)})
    frame = frame.assign(income=rng.normal(size=len(frame)), branch=rng.choice(["a", "b"], len(frame)))
    merit = 0.5 * frame.income + rng.normal(size=len(frame)) - behind
    frame["result"] = {"decision": 1 * (merit > -0.5), "score": merit, "price": 6 - 0.5 * merit}[kind]
    parity = {"favourable": "low" if kind == "price" else "high", "form": "linear", "reference": {"race": "G0"}}
    parity |= ({"given": "income"} if has_controls else {}) | ({"cut_off": -0.5} if kind == "score" else {})
    tables = ({"pricing": {}} if kind == "price" else {}) | ({"segments": {"by": "branch"}} if has_segments else {})
    return Report.model_validate(reviewed(frame, "result", parity=parity, **tables))


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(GROUPS, st.sampled_from(["decision", "score", "price"]), st.booleans(), st.booleans())
@example([(2500, 0)], "decision", True, False)  # which meets the policy
@example([(2500, 0.3), (45, 0)], "decision", True, True)  # whose ratio is within its limit, and whose odds are not
@example([(300, 0.3)], "price", True, True)
@example([(300, 1)] * 24, "decision", False, False)  # too many for the first page's table
def test_no_status_departs_from_the_figures_or_the_verdict(groups, kind, has_controls, has_segments):
    report = review_of(groups, kind, has_controls, has_segments)
    page, terminal = render(report), io.StringIO()
    with contextlib.redirect_stdout(terminal):
        summarise(report, Path("out"))
    cover, everywhere = cover_of(page), statuses_in(page)
    for label in {f"G{number}" for number in range(len(groups) + 1)}:
        own = {each.status for each in report.figures if each.group == label}
        worst = next((words for status, words in WORDS.items() if status in own), None)
        (shown,) = {words for group, words in everywhere if group == label}
        assert shown.partition(":")[0] == worst if worst else not shown.startswith(tuple(WORDS.values()))
        assert shown != "Meets it" or "within" in own
        assert re.search(rf"^  {label}: .*{re.escape(shown)}\.$", terminal.getvalue(), re.MULTILINE)
        if worst == "Fails":
            assert (label, shown) in statuses_in(cover) or f"“{label}”" in cover.partition("Also failing")[2]
    words = {each.partition(":")[0] for _, each in everywhere}
    ungrouped = {WORDS[each.status] for each in report.figures if each.stops_a_pass and each.group is None}
    assert (report.verdict == "fails") == ("Fails" in words | ungrouped)
    is_clear = not (words | ungrouped) & set(WORDS.values()) and all(check.held for check in report.checks)
    assert (report.verdict == "meets") == is_clear
    assert f"Verdict: {report.verdict}." in cover
    assert all(finding.statement in html.unescape(page) for finding in report.findings)
    in_segments = {each.status for each in report.figures if each.named and "=" in (each.segment or "")}
    for status in WORDS:
        assert f'<td class="{status}">' not in page or status in in_segments
    assert ('<td class="beyond">' in page) == ("beyond" in in_segments)
