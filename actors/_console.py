"""What the user reads in the terminal."""

from collections.abc import Iterator
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from fairfhe._progress import Progress
from fairfhe._records.evidence import Disparity, Evaluation, Group
from fairfhe._records.report import Encryption, LeftOut, Report, RoundResult, RowCounts, noun
from fairfhe._records.search import Search
from fairfhe._report import summary
from fairfhe._report.redlining import area_lines
from fairfhe._report.standings import GroupStanding, by_feature, standings
from fairfhe._tables.columns import MISSING

from ._streams import one_line
from ._streams import say as say


class Display(Progress):
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self._task = self._bars.add_task("Reading the table", total=None)

    def __enter__(self) -> "Display":
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def step(self, label: str, total: int | None = None) -> None:
        self._bars.remove_task(self._task)
        self._task = self._bars.add_task(one_line(label), total=total)
        if self._bars.disable:
            say(f"{label} ...", error=True)

    def expect(self, total: int) -> None:
        self._bars.update(self._task, total=total, completed=0)

    def advance(self) -> None:
        self._bars.advance(self._task)

    def note(self, text: str) -> None:
        say(text, error=True)


def describe_target(target: str, positives: list[str]) -> None:
    if positives:
        say(f"Target: {target} = {' or '.join(positives)} counts as 1.")


def describe_rows(rows: RowCounts, notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        say(f"Note: {note}")
    held_out = f", {rows.held_out:,} held out" if rows.held_out else ""
    say(f"Rows: {rows.used:,} used, {rows.dropped:,} dropped{held_out}.")
    if rows.read_by_ml is not None:
        say(f"Ids in one file only: {rows.unmatched_at_comp:,} in Comp's, {rows.unmatched_at_ml:,} in ML's.")
    if rows.matched_share is not None:
        say(f"Private matching found {rows.matched_share:.1%} of Comp's ids.")


def describe_left_out(left_out: LeftOut) -> None:
    """What a dry run leaves out. In a finished run, each warning is a finding."""
    _describe_losses(left_out)
    for warning in left_out.warnings:
        say(f"Warning: {warning}")


def _describe_losses(left_out: LeftOut) -> None:
    for reason, count in left_out.reasons.items():
        say(f"  {count:,} because {reason}")
    for column, count in left_out.missing.items():
        say(f"  {column} is missing in {count:,} rows")
    decided = [loss for loss in left_out.by_decision if loss.label != MISSING]  # rows with no score are counted above
    for name, each in (*left_out.by_group.items(), ("outcome", left_out.by_outcome), ("decision", decided)):
        shares = [f"{loss.label} {loss.rows - loss.used:,} of {loss.rows:,}" for loss in each if loss.rows is not None]
        is_withheld = len(shares) < len(each) and bool(left_out.reasons)
        if is_withheld:
            shares.append("the other counts are withheld" if shares else "the counts are withheld")
        if is_withheld or any(loss.filtered or loss.lost for loss in each):
            say(f"  Dropped by {name}: {'; '.join(shares)}")


def summarise(report: Report, folder: Path) -> None:
    data, cost = report.scenario.data, report.cost
    say("", summary.headline(report))
    for number, finding in enumerate(report.findings, 1):
        say(f"  {number}. {finding.statement}")
    for doubt in summary.open_matters(report):
        say(f"Open: {doubt}")
    for caveat in report.scenario.report.caveats:
        say(f"Caveat: {caveat}")
    for sentence in (*summary.evidence_caveats(report), *summary.period_changes(report)):
        say(sentence)
    if report.next_step:
        say(f"Next: {report.next_step}")
    unheld = {check.name for check in report.checks if not check.held}
    if held := [name for name in dict.fromkeys(each.name for each in report.checks) if name not in unheld]:
        say(f"Checks that held: {', '.join(held)}.")
    say(summary.DISCLAIMER)
    if report.redlining:
        say("", *(f"{label}: {text}" for label, text in summary.scope(report).items()), *area_lines(report))
    if report.search:
        say("", *_describe_search(report.search))
    if report.final:
        say("")
        for label, text in summary.scope(report).items():
            say(f"{label}: {text}")
        for part in report.parts or [report]:
            say(*_describe_groups(part))
    for score, features in report.scores.items():
        for name, found in features.items():
            say("", *describe_parity(score, name, found, report.scenario.parity.given))
    say("")
    if report.review and (quality := _quality(report.review)):
        say(f"Reviewed {noun(report)}: {quality}")
    for number, record in enumerate(report.rounds, 1):
        say(f"Round {number}: {len(record.model.coef)} terms, {_quality(record.evaluation)}")
        for line in (*record.worse_off, *_flags(record)):
            say(f"  {line}")
    describe_target(data.target, data.positives)
    describe_rows(report.rows, report.notes)
    if report.left_out:
        _describe_losses(report.left_out)
    if summary.without_ml(report):
        say("Encryption: not needed. Comp holds every column, and ML took no part.")
        say(f"Time: {cost.seconds:.1f} s.")
    else:
        if report.spot_check:
            say(f"Split data: Comp checked the sums. {summary.spot_check(report)}")
        elif report.scenario.split:
            say("Split data: Comp checked the sums, but cannot know that ML used its true file.")
        say(f"Encryption: {_encryption(report.crypto)}")
        traffic = f"{cost.bytes_to_ml / 1e6:,.0f} MB to ML, {cost.bytes_to_comp / 1e6:,.0f} MB to Comp"
        say(f"Time: {cost.seconds:.1f} s, {traffic}.")
    say(f"Written to {folder}")


def _describe_search(search: Search) -> Iterator[str]:
    yield search.conclusion
    for chosen in (each for each in search.candidates if each.name == search.recommended):
        for group in search.confirmation.groups if search.confirmation else []:
            ratio = "the reference" if group.reference else f"ratio {group.before:.2f} to {group.after:.2f}"
            yield f"  {group.sensitive} {group.group}: {ratio}, {group.more_approved:+,} approved of {group.rows:,}"
        if chosen.method == "reweight":
            yield "  It reads no sensitive feature, but its training did."
        if chosen.method == "correct":
            yield "  It reads no sensitive feature, but its training did. Ask counsel before you use it."
        if chosen.method == "retrain":
            yield f"  Its recipe is {chosen.model}." if chosen.model else "  Its recipe is on ML's console."
        elif chosen.model:
            yield f"  It is saved as {chosen.model}."
    yield from search.stops
    if any(each.method == "correct" for each in search.candidates):
        yield "A correction's points show how the groups differ in each bin, to ML and to whoever has its file."
    yield from search.notes


def _quality(figures: Evaluation) -> str:
    measures = [("accuracy", figures.accuracy, ".1%"), ("AUC", figures.auc, ".3f"), ("RMSE", figures.rmse, ".4g")]
    known = [f"{label} {value:{form}}" for label, value, form in measures if value is not None]
    return f"{', '.join(known)} on {figures.on} rows" if known else ""


def _flags(record: RoundResult) -> list[str]:
    lines = [
        f"flagged {term} as a proxy for {name}: W = {test.wald[term]:.2f}, p = {test.p[term]:.2g}"
        for name, test in record.tests.items()
        for term in test.flagged
    ]
    for action in record.actions:
        if action.action == "keep":
            lines.append(f"kept {(action.flagged or [action.column])[0]}: {action.justification}")
        elif action.action == "recode":
            lines.append(f"recoded {action.column}; its terms are now: {', '.join(action.added) or 'none'}")
        elif any(set(action.flagged) & set(test.flagged) for test in record.tests.values()):
            lines.append(f"dropped {summary.what_was_removed(record, action)}")
        else:
            lines.append(f"dropped {summary.what_was_removed(record, action)}. {summary.why_removed(record, action)}")
    return lines or ["nothing flagged"]


def _describe_groups(report: Report) -> Iterator[str]:
    """The first page's table: each group's status, and the figure that gives it."""
    examined, final, event = noun(report), report.final, report.scenario.event
    assert final is not None
    unit = f", in {summary.gap_unit(report)} (+ is dearer)" if examined == "price" else ""
    for name, rows in by_feature(standings(final.sensitive, report.figures)).items():
        against = "" if rows[0].reference is None else f", against {rows[0].reference}"
        yield f"{f'“{event}” by' if event else 'By'} {name}{against}{unit}:"
        yield from (f"  {_describe_standing(row, examined)}" for row in rows)
        if examined == "score" and name in final.sensitive:
            test = final.sensitive[name].parity_test
            p, held_equal = test.p_value, ", with the controls held equal" if report.scenario.parity.given else ""
            answer = "cannot tell" if p is None else "yes" if p < report.scenario.audit.alpha else "no evidence of it"
            yield f"  Does the score depend on {name}{held_equal}? By the parity test: {answer} ({_p_text(p)})"
            yield from (f"  {warning}" for warning in test.warnings)


def _describe_standing(row: GroupStanding, noun: str) -> str:
    group, facts = row.group, list[str]()
    if group and group.rows is not None:
        facts.append(f"{group.rows:,.0f} {'loans' if noun == 'price' else 'rows'}")
    if group and noun == "price" and group.raw_gap:
        facts.append(f"raw gap {group.raw_gap.value:+.3g}")
    elif group and group.event_rate:
        facts.append(f"rate {group.event_rate.value:.1%}")
        facts += [f"excess {group.excess_events:+,.0f}"] if group.excess_events else []
    elif group and (rate := group.approval_rate):
        facts.append(f"{1 - rate.value:.1%} denied" if noun == "decision" else f"{rate.value:.1%} approved")
    if reading := row.reading:
        facts += [str(reading), *([f"limit {reading.limit}"] if reading.limit else [])]
    return f"{row.label}: " + ". ".join(filter(None, [", ".join(facts), row.words])) + "."


def describe_parity(score: str, name: str, found: Disparity, given: list[str]) -> Iterator[str]:
    test = found.parity_test
    if test.by_groups:
        name += " (by groups)"
    yield f"parity of {score} in {name}, given {', '.join(given) or 'nothing'}: {_p_text(test.p_value)}"
    for line in (*test.warnings, *map(_describe_group, found.groups)):
        yield f"  {line}"


def _p_text(p: float | None) -> str:
    if p is None:
        return "insufficient evidence"
    return f"p = {p:.2g}" if p >= 1e-15 else "p < 1e-15"


def _describe_group(group: Group) -> str:
    figures = {
        "approval rate": group.approval_rate,
        "adverse impact ratio": group.adverse_impact_ratio,
        "ratio by regression": group.adverse_impact_ratio_linear,
        "standardised mean difference": group.smd,
        "false denials": group.false_denial_rate,
        "false approvals": group.false_approval_rate,
    }
    facts = [] if group.rows is None else [f"{group.rows:,.0f} rows"]
    facts += [f"{label} {figure.value:.2f}" for label, figure in figures.items() if figure]
    if group.reference:
        facts.append("the reference")
    if group.caveat:
        facts.append(group.caveat)
    return f"{group.group}: {', '.join(facts)}"


def _encryption(crypto: Encryption) -> str:
    if not crypto.encrypted:
        return "NONE. The clear back end showed ML every value."
    renewals = f"{crypto.refreshes:,} refreshes, {crypto.bootstraps:,} bootstraps"
    return f"CKKS on {crypto.libraries}, {crypto.security_bits}-bit security, {renewals}."
