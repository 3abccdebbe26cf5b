"""What the user reads in the terminal."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import progress as bars
from rich.console import Console

from fairfhe._comp.progress import Progress
from fairfhe._errors import harmless

if TYPE_CHECKING:
    from fairfhe._data.schema import Schema


def say(text: str = "", *, error: bool = False) -> None:
    console = Console(stderr=error, markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(harmless(text))


class Display(Progress):
    def __init__(self, save: Callable[[list[dict[str, Any]]], None]) -> None:
        self._save = save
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
        self._task = self._bars.add_task(harmless(label), total=total)
        if self._bars.disable:
            say(f"{label} ...", error=True)

    def advance(self) -> None:
        self._bars.advance(self._task)

    def round_done(self, rounds: list[dict[str, Any]]) -> None:
        self._save(rounds)

    def note(self, text: str) -> None:
        say(text, error=True)


def describe_target(target: str, positive: str | None) -> None:
    if positive is not None:
        say(f"Target: {target} = {positive} counts as 1.")


def describe_rows(rows: dict[str, int], notes: list[str]) -> None:
    for note in notes:
        say(f"Note: {note}")
    say(f"Rows: {rows['used']:,} used, {rows['dropped']:,} dropped.")
    if "read_by_ml" in rows:
        say(f"Unmatched keys: {rows['unmatched_at_comp']:,} at Comp, {rows['unmatched_at_ml']:,} at ML.")


def describe_terms(design: "Schema", permitted: list[int]) -> None:
    for title, columns in {"Terms": permitted, **{f"Sensitive {k}": v for k, v in design.sensitive.items()}}.items():
        say(f"\n{title} ({len(columns)}): {', '.join(design.names(columns))}")


def summarise(report: dict[str, Any], folder: Path) -> None:
    cost, data = report["cost"], report["scenario"]["data"]
    say()
    describe_target(data["target"], data["positive"])
    describe_rows(report["rows"], report["notes"])
    for number, record in enumerate(report["rounds"], 1):
        say(f"\nRound {number}: {len(record['model']['coef'])} terms, {_quality(record['evaluation'])}")
        for line in (*_flags(record), *_parity(record["evaluation"])):
            say(f"  {line}")
    for score, by_feature in report["scores"].items():
        for name, found in by_feature.items():
            say("\n" + "\n".join(describe_parity(score, name, found, report["scenario"]["parity"]["given"])))
    if not report["checked"]:
        say("\nSplit data: Comp lacks ML's columns, so it could not check ML's answers.")
    if report["status"] == "accepted":
        kept = " besides those kept with a justification" * bool(report["rounds"][-1]["flagged"])
        say(f"\nAccepted: the last round flagged no proxy for {', '.join(data['sensitive'])}{kept}.")
    say(f"Encryption: {_encryption(report['crypto'])}")
    say(
        f"Cost: {cost['seconds']:.1f} s, {cost['bytes_to_ml'] / 1e6:,.0f} MB to ML, "
        f"{cost['bytes_to_comp'] / 1e6:,.0f} MB to Comp."
    )
    say(f"Written to {folder}")


def _quality(figures: dict[str, Any]) -> str:
    if "accuracy" in figures:
        return f"{figures['on']} accuracy {figures['accuracy']:.1%}, AUC {figures['auc'] or 'undefined'}"
    return f"{figures['on']} RMSE {figures['rmse']:.4g}"


def _flags(record: dict[str, Any]) -> list[str]:
    lines = [
        f"flagged {term} as a proxy for {name}: W = {test['wald'][term]:.2f}, p = {test['p'][term]:.2g}"
        for name, test in record["tests"].items()
        for term in test["flagged"]
    ]
    for action in record["actions"]:
        if action["action"] == "keep":
            lines.append(f"kept {action['flagged'][0]}: {action['justification']}")
        elif action["action"] == "recode":
            lines.append(f"recoded {action['column']}; its terms are now: {', '.join(action['added']) or 'none'}")
        else:
            lines.append(f"dropped {', '.join(action['removed'])}")
    return lines or ["nothing flagged"]


def _parity(figures: dict[str, Any]) -> Iterator[str]:
    for name, found in figures["sensitive"].items():
        yield from describe_parity("the score", name, found, figures["given"])


def describe_parity(score: str, name: str, found: dict[str, Any], given: list[str]) -> Iterator[str]:
    p = found["parity_test"]["p_value"]
    result = "insufficient evidence" if p is None else p_text(p)
    name += " (by groups)" * found["parity_test"].get("by_groups", False)
    yield f"parity of {score} in {name}, given {', '.join(given) or 'nothing'}: {result}"
    yield from (f"  {line}" for line in (*found["parity_test"]["warnings"], *describe_groups(found["groups"])))


def p_text(p: float) -> str:
    return f"p = {p:.2g}" if p >= 1e-15 else "p < 1e-15"


def describe_groups(groups: list[dict[str, Any]]) -> Iterator[str]:
    labels = {
        "approval_rate": "approval rate",
        "adverse_impact_ratio": "adverse impact ratio",
        "smd": "standardised mean difference",
        "false_denial_rate": "false denials",
        "false_approval_rate": "false approvals",
    }
    for group in groups:
        facts = [f"{group['rows']:,.0f} rows"] if group["rows"] is not None else []
        facts += [f"{label} {group[key]:.2f}" for key, label in labels.items() if group.get(key) is not None]
        facts += ["the reference"] * group["reference"] + [group["status"]] * (group["status"] != "ok")
        yield f"{group['group']}: {', '.join(facts)}"


def _encryption(crypto: dict[str, Any]) -> str:
    if not crypto["encrypted"]:
        return "NONE. The clear back end showed ML every value."
    renewals = f"{crypto['refreshes']:,} refreshes, {crypto['bootstraps']:,} bootstraps"
    return f"CKKS on {crypto['backend']}, {crypto['security_bits']}-bit security, {renewals}."
