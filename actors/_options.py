"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file, or a bundled name such as adult-review.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where results go. Default: audits/SCENARIO-N.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="TABLE.KEY=VALUE", help="Changes a setting for this run. Repeatable."),
]
Workers = Annotated[int | None, typer.Option(min=1, max=256, help="ML's worker processes. Default: one a core.")]
LearnerName = Annotated[
    str | None, typer.Option(metavar="FILE.py:CLASS", help="ML's own subclass of fairfhe.learn.Learner.")
]
TrainerName = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:NAME", help="An unfitted estimator, or a list of variants, for a search to retrain."),
]
Memory = Annotated[
    float,
    typer.Option(min=0, metavar="GB", help="The memory that ML's workers may fill with rows. The rest go to disk."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue an audit from its last finished round.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Only show the rows that would be used, and the expected time.")
]
OwnKey = Annotated[Path | None, typer.Option(metavar="FILE", help="Your own .key_secret file, from `fairfhe keys`.")]
DataFile = Annotated[Path, typer.Argument(metavar="DATA", help="A table: CSV, Parquet, xlsx, SAS, Stata or SPSS.")]
Score = Annotated[str, typer.Option(metavar="COL", help="The column of scores.")]
Sensitive = Annotated[
    list[str], typer.Option(metavar="COL", help="The column of groups. Repeat it to cross several, or to give shares.")
]
Given = Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to hold equal. Repeatable.")]
Missing = Annotated[list[str] | None, typer.Option(metavar="TEXT", help="A cell that means missing. Repeatable.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]
HeaderRow = Annotated[int | None, typer.Option(min=1, help="The row that holds the names, counted from 1.")]
OnMissing = Annotated[
    Literal["drop", "level"], typer.Option(help="Whether a missing value drops its row, or is a level.")
]
Only = Annotated[list[str] | None, typer.Option(metavar="COL=VALUE", help="The rows to keep. Repeatable.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds everything random.")]
OutFile = Annotated[Path, typer.Option(metavar="FILE", help="A file that does not exist yet.")]
OrPrinted = Annotated[Path | None, typer.Option(metavar="FILE", help="A new file. Default: standard output.")]
Favourable = Annotated[Literal["high", "low"] | None, typer.Option(help="Which scores are good for the applicant.")]
MlData = Annotated[Path | None, typer.Option(metavar="FILE", help="For split data: ML's table. DATA is then Comp's.")]
Key = Annotated[str | None, typer.Option(metavar="COL", help="For split data: the id column of both tables.")]
Result = Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a run.")]
Target = Annotated[
    str | None, typer.Option(metavar="COL", help="The outcome, which a review can do without. Default: a guess.")
]
Positive = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL", help="A label of the target, or of a reviewed decision, that counts as 1. Repeatable."
    ),
]
Programme = Annotated[bool, typer.Option("--programme", help="Draft the usual programme of reviews for an HMDA file.")]
