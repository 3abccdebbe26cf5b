"""The command line. Commands import what they need when called, so that --help is quick."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from fairfhe._errors import FairfheError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file, or a bundled name such as adult-linear.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where results go. Default: audits/SCENARIO-N.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="TABLE.KEY=VALUE", help="Overrides a setting. Repeatable."),
]
Workers = Annotated[int | None, typer.Option(min=1, max=256, help="ML's worker processes. Default: one a core.")]
LearnerName = Annotated[
    str | None, typer.Option(metavar="FILE.py:CLASS", help="ML's own subclass of fairfhe.learn.Learner.")
]


@app.callback()
def _about() -> None:
    """Find proxies for sensitive features in a credit model that is trained on encrypted data."""


@app.command()
def run(
    scenario: ScenarioName,
    out: Out = None,
    overrides: Overrides = None,
    workers: Workers = None,
    learner: LearnerName = None,
) -> None:
    """Run an audit, with Comp and ML as two processes on this machine."""
    from . import _run
    from ._workers import all_cores

    _run.run(scenario, out, overrides or [], workers or all_cores(), learner)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that ML needs
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="fairfhe")
    except FairfheError as error:
        from ._console import say

        say(f"Error: {error}", error=True)
        sys.exit(error.exit_code)
