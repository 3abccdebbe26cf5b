"""The command line. Commands import what they need when called, so that --help is quick."""

import atexit
import gc
import io
import math
import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from fairfhe._errors import FairfheError, InputError

from ._imports import lasting_imports
from ._options import (
    DataFile,
    DryRun,
    Favourable,
    Given,
    HeaderRow,
    Key,
    LearnerName,
    Memory,
    Missing,
    MlData,
    Only,
    OnMissing,
    OrPrinted,
    Out,
    OutFile,
    Overrides,
    OwnKey,
    Positive,
    Programme,
    Result,
    Resume,
    ScenarioName,
    Score,
    Seed,
    Sensitive,
    Sheet,
    Target,
    TrainerName,
    Workers,
)
from ._streams import fill_closed_streams, say

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_LOOPBACK = "tcp://127.0.0.1:5720"
_SHARES = "--sensitive"  # the name of the one feature that share columns make together


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"fairfhe {metadata.version('fairfhe')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Review a lender's score, decision or price for disparities by race, sex or age, and find the columns behind them.

    The compliance team (Comp) holds the sensitive columns, and the modelling team (ML) holds the rest. If each keeps
    its own file, the two meet only under encryption. fairfhe can also train a model and remove its proxies.

    \b
    `fairfhe open` does it all in your browser. In a terminal, a first review takes two commands:
      fairfhe init loans.csv --score COLUMN --out review.toml
      fairfhe run review.toml
    """


@app.command(name="open")
def open_workbench(
    start: Annotated[Path, typer.Argument(metavar="[FILE or FOLDER]", help="Default: the current folder.")] = Path(),
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the pages in your browser.")] = True,
) -> None:
    """Set up, run and read reviews in your browser."""
    from ._workbench.server import serve

    serve(start, port, browser=browser)


@app.command()
def run(
    scenario: ScenarioName,
    out: Out = None,
    overrides: Overrides = None,
    workers: Workers = None,
    memory: Memory = 4.0,
    learner: LearnerName = None,
    trainer: TrainerName = None,
    resume: Resume = False,
    dry_run: DryRun = False,
) -> None:
    """Run a scenario on this machine, and write its report."""
    with lasting_imports():
        from ._launcher import local_ml
        from ._run import Run

    start_ml = partial(local_ml, workers, learner, int(memory * 1e9), trainer=trainer)
    Run(scenario, overrides or [], start_ml, local=True, trainer=trainer).start(out, resume, dry_run)


@app.command()
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The output folder of a run, or its report.json.")],
    newer: Annotated[list[Path], typer.Argument(metavar="NEW...", help="One or more later results, in order.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the page goes. Default: audits/compare-N.")
    ] = None,
) -> None:
    """Show what changed between two or more results."""
    from ._compare import compare_results

    compare_results([old, *newer], out)


@app.command()
def keys(
    name: Annotated[Path, typer.Argument(metavar="NAME", help="Such as ml, or keys/comp.")],
    signing: Annotated[bool, typer.Option("--signing", help="Make a pair for `fairfhe sign` instead.")] = False,
) -> None:
    """Make a key pair for the link between two hosts, or for signing results."""
    if signing:
        from fairfhe._report.signing import create_signing_keys

        say("Give {} to whoever verifies. Keep {} to yourself.".format(*create_signing_keys(name)))
        return
    from ._transport import create

    public, secret = create(name)
    say(f"Give {public} to the other team. Keep {secret} to yourself.")


@app.command()
def sign(
    folder: Result, key: Annotated[Path, typer.Option(metavar="FILE", help="Your own .signing_secret file.")]
) -> None:
    """Sign a result, so that any later change to it shows."""
    from . import _verify

    _verify.sign(folder, key)


@app.command()
def verify(
    folder: Result,
    signer: Annotated[Path | None, typer.Option(metavar="FILE", help="The signer's .signing file.")] = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Also compute the figures again from the data.")] = False,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="A data file that has moved. Repeatable."),
    ] = None,
    learner: LearnerName = None,
    trainer: TrainerName = None,
) -> None:
    """Check that no file of a result was changed, added or removed. If one was, exit with 3."""
    from . import _verify

    if not rerun and (data or learner or trainer):
        raise InputError("--data, --learner and --trainer are for --rerun.")
    manifest = _verify.verify(folder, signer)
    if rerun:
        _verify.rerun(folder, manifest, data or [], learner, trainer)


@app.command()
def ml(
    listen: Annotated[str, typer.Option(metavar="ENDPOINT", help="The address to listen at.")] = _LOOPBACK,
    key: OwnKey = None,
    allow: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A client's .key file, or a folder of them. Repeatable.")
    ] = None,
    workers: Workers = None,
    memory: Memory = 4.0,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", exists=True, help="ML's own table, for split data.")
    ] = None,
    test_data: Annotated[
        Path | None, typer.Option(metavar="FILE", exists=True, help="ML's test rows, for an audit with a test_path.")
    ] = None,
    policy_file: Annotated[
        Path | None,
        typer.Option("--policy", metavar="FILE", help="Limits on what a client may learn of --data, as TOML."),
    ] = None,
    wanted: Annotated[
        Path | None,
        typer.Option(
            "--for", metavar="FILE", help="Serve only the columns that Comp's .for-ml.toml or scenario needs."
        ),
    ] = None,
    dask: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")] = None,
    dask_plain_rows: Annotated[
        bool,
        typer.Option(
            "--dask-plain-rows",
            help="Use Dask for split data too, which sends it the rows of --data unencrypted. Default: local workers.",
        ),
    ] = False,
    learner: LearnerName = None,
    trainer: TrainerName = None,
    backend: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A back end to serve. Default: all but openfhe.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds that a client may keep silent.")] = 600,
) -> None:
    """Act as ML on its own host, and answer Comp's jobs.

    Every job is recorded in a ledger: the policy's, or else ledger.jsonl in the working folder.
    """
    from fairfhe._protocol.ml_policy import load_policy
    from fairfhe._protocol.randomised_copy import serve_copy
    from fairfhe._protocol.responder import MlSettings
    from fairfhe._trainer import Trainer

    from . import _server
    from ._plugins import learner_from, named_loader
    from ._transport import named_keys, own_pair

    backends = backend or ["pyfhel", "tenseal", "clear"]
    policy = load_policy(policy_file) if policy_file else None
    own_trainer = Trainer(named_loader(trainer), _server.log, shares_recipe=False) if trainer else None
    served = None
    if policy and policy.randomise and data:
        if test_data:
            raise InputError("A policy with [randomise] serves a copy of one file, so it takes no --test-data.")
        served = serve_copy(data, policy.randomise, Path(policy.ledger), _server.log)
    settings = MlSettings(learner_from(learner), backends, data, test_data, policy, trainer=own_trainer, served=served)
    make_pool = _server.pool_factory(workers, dask, int(memory * 1e9), dask_plain_rows)
    _server.listen(listen, own_pair(key), named_keys(allow or []), timeout, make_pool, settings, wanted)


@app.command()
def comp(
    scenario: ScenarioName,
    connect: Annotated[str, typer.Option(metavar="ENDPOINT", help="The address at which ML listens.")] = _LOOPBACK,
    key: OwnKey = None,
    server_key: Annotated[Path | None, typer.Option(metavar="FILE", help="ML's .key file.")] = None,
    out: Out = None,
    overrides: Overrides = None,
    resume: Resume = False,
    dry_run: DryRun = False,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds that ML may compute without a word.")] = 21_600,
) -> None:
    """Act as Comp: run a scenario against ML's host."""
    from ._run import Run
    from ._transport import CompWire, own_pair, public_keys

    own = own_pair(key)
    pinned = public_keys([server_key] if server_key else [])

    def reach_ml(*_: Path | None) -> CompWire:
        return CompWire(connect, keys=own, server_key=pinned[0] if pinned else None, patience=timeout)

    Run(scenario, overrides or [], reach_ml, local=False).start(out, resume, dry_run)


@app.command()
def init(
    data: DataFile,
    out: OrPrinted = None,
    score: Annotated[
        str | None, typer.Option(metavar="COL", help="Review this score, decision or price, and train no model.")
    ] = None,
    target: Target = None,
    sensitive: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column such as race. Repeatable. Default: a guess.")
    ] = None,
    positive: Positive = None,
    favourable: Favourable = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    ml_data: MlData = None,
    ml_catalogue: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For split data: the file of ML's `fairfhe describe`.")
    ] = None,
    key: Key = None,
    programme: Programme = False,
) -> None:
    """Draft a scenario from your table.

    With --score, the draft reviews that column as it stands. Without, it trains a model and audits that.
    --favourable is needed unless the column's name or labels say. --key is guessed if you leave it out.
    """
    from fairfhe._drafting.plan import DraftOptions

    from . import _init

    for path in filter(None, (data, ml_data)):
        if str(path) != str(path).encode(errors="replace").decode():
            raise InputError(f"The name {path} is not UTF-8, so a scenario cannot hold it. Rename the file.")
    options = DraftOptions(target, tuple(sensitive or ()), tuple(positive or ()), favourable, sheet, header_row, score)
    _init.init(data, out, options, ml_data, key, programme=programme, ml_catalogue=ml_catalogue)


@app.command()
def describe(
    data: DataFile,
    out: OrPrinted = None,
    score: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that Comp will review. Default: each likely one.")
    ] = None,
    target: Target = None,
    positive: Positive = None,
    favourable: Favourable = None,
    programme: Programme = False,
    min_cell: Annotated[
        int | None, typer.Option(min=11, help="The fewest rows that a value must have to be named. Default: 11.")
    ] = None,
    policy_file: Annotated[
        Path | None, typer.Option("--policy", metavar="FILE", help="Keep to this policy's columns and min_cell.")
    ] = None,
) -> None:
    """Act as ML: write a catalogue of your table, from which Comp can draft a scenario.

    It has no id, and no value that only a few rows have. Comp gives it to `fairfhe init --ml-catalogue`.
    """
    from fairfhe._drafting.plan import DraftOptions
    from fairfhe._protocol.ml_policy import load_policy

    from . import _init

    options = DraftOptions(target, (), tuple(positive or ()), favourable, score=score)
    policy = load_policy(policy_file) if policy_file else None
    _init.describe(data, out, options, min_cell, policy, programme=programme)


@app.command()
def score(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An audit's model.json.")],
    data: DataFile,
    out: OrPrinted = None,
    key: Annotated[str | None, typer.Option("--id", metavar="COL", help="A column to copy to the output.")] = None,
    reasons: Annotated[int, typer.Option(min=0, help="Adverse reasons for each row.")] = 4,
    on_unknown: Annotated[
        Literal["refuse", "skip"], typer.Option(help="What to do about a level that training never saw.")
    ] = "refuse",
    sheet: Sheet = None,
    header_row: HeaderRow = None,
) -> None:
    """Score new rows with a saved model or correction.

    The result is CSV. For a model, it has the columns that count most against each row.
    """
    from fairfhe._rows.models import load_saved
    from fairfhe._tables.files import read_table

    from ._table_commands import score_rows

    score_rows(load_saved(model), read_table(data, sheet, header_row), out, key, reasons, on_unknown == "skip")


@app.command()
def parity(
    data: DataFile,
    score: Score,
    sensitive: Sensitive,
    given: Given = None,
    test: Annotated[
        Literal["kci", "rcot"] | None, typer.Option(help="Default: rcot, whose p-values are the more reliable.")
    ] = None,
    null: Annotated[Literal["gamma", "simulated"], typer.Option(help="How kci finds its p-value.")] = "gamma",
    favourable: Favourable = None,
    cut_off: Annotated[float | None, typer.Option(help="The score that divides approvals from denials.")] = None,
    outcome: Annotated[str | None, typer.Option(metavar="COL=LABEL", help="The favourable true outcome.")] = None,
    reference: Annotated[str | None, typer.Option(metavar="GROUP", help="Default: the largest group.")] = None,
    at: Annotated[float | None, typer.Option(help="Cuts the first sensitive column in two at this value.")] = None,
    shares: Annotated[
        bool, typer.Option("--shares", help="Sensitive columns are probabilities of membership.")
    ] = False,
    sweep: Annotated[list[float] | None, typer.Option(help="Also test a split at this threshold. Repeatable.")] = None,
    missing: Missing = None,
    on_missing: OnMissing = "drop",
    code: Annotated[
        list[str] | None, typer.Option(metavar="COL=VALUE", help="A value that is no quantity. Repeatable.")
    ] = None,
    only: Only = None,
    weights: Annotated[str | None, typer.Option(metavar="COL", help="Sample weights, for the group figures.")] = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    categorical: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column of numbers that are labels. Repeatable.")
    ] = None,
    seed: Seed = 0,
    ml_data: MlData = None,
    key: Key = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Test whether a score depends on a group.

    --favourable adds figures for each group. With --ml-data, which holds the score, the test is encrypted.
    """
    from ._table_commands import once_each, parity_test

    if favourable is None and (cut_off is not None or reference or shares):
        raise InputError("Group figures need --favourable, to say which scores are good for the applicant.")
    if outcome and (cut_off is None or "=" not in outcome):
        raise InputError("--outcome takes COLUMN=FAVOURABLE_LABEL, and needs --cut-off.")
    if null == "simulated" and (test == "rcot" or ml_data):
        raise InputError("--null is for kci alone.")
    for option, value in {"--at": at, "--cut-off": cut_off}.items():
        if value is not None and not math.isfinite(value):
            raise InputError(f"{option} must be a number, not {value}.")
    features = [_SHARES] if shares else once_each(sensitive)
    if (ml_data or key) and (not (ml_data and key) or len(features) > 1 or test == "kci" or sweep):
        raise InputError(
            "The encrypted test needs --ml-data, --key, and one --sensitive or --shares. It has no kci or --sweep."
        )
    target, _, positive = (outcome or "").partition("=")
    settings = {
        "data": {
            "path": data,
            "sheet": sheet,
            "header_row": header_row,
            "target": target or None,
            "positive": positive if target else None,
            "sensitive": features,
            "shares": {_SHARES: once_each(sensitive)} if shares else None,
            "missing": missing,
            "on_missing": on_missing,
            "categorical": categorical,
            "codes": _by_column(code, "--code"),
            "only": _by_column(only, "--only"),
            "weights": weights,
        },
        "parity": {
            "given": once_each(given or []),
            "form": "linear",
            "errors": "classical",
            "favourable": favourable,
            "cut_off": cut_off,
            "seed": seed,
            "cuts": None if at is None else {features[0]: at},
            "reference": None if reference is None else {features[0]: reference},
        },
        "review": {"score": score},
        "split": {"key": key} if key else None,
    }
    parity_test(settings, ml_data, null if test == "kci" or null == "simulated" else None, sweep or [], as_json)


def _by_column(assignments: list[str] | None, option: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for assignment in assignments or []:
        name, equals, label = assignment.partition("=")
        if not equals:
            raise InputError(f"{option} takes COLUMN=VALUE, not {assignment!r}.")
        found.setdefault(name, []).append(label)
    return found


repair = typer.Typer(no_args_is_help=True, help="Adjust scores by group, which lending law may forbid.")
app.add_typer(repair, name="repair")


@repair.command("fit")
def repair_fit(
    data: DataFile,
    method: Annotated[Literal["markov", "gaussian", "cross-subsidy"], typer.Option()],
    score: Score,
    sensitive: Sensitive,
    out: OutFile,
    given: Given = None,
    held_out: Annotated[float, typer.Option(min=0, max=0.9, help="The share of rows kept for evaluation.")] = 0.25,
    bins: Annotated[int, typer.Option(help="markov: the number of score levels.")] = 10,
    epsilon: Annotated[float, typer.Option(help="markov: the gap that may remain.")] = 0.0,
    missing: Missing = None,
    on_missing: OnMissing = "drop",
    only: Only = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    seed: Seed = 0,
) -> None:
    """Fit a repair, save it, and print its cost and the parity it reaches on held-out rows."""
    from fairfhe._tables.files import read_table

    from ._table_commands import fit_repair

    if method != "markov" and not given:
        raise InputError(f"The {method} repair needs --given: the outcome, or for a cross-subsidy the risk.")
    columns = {"score": score, "sensitive": sensitive, "given": given or [], "missing": missing or []}
    if on_missing == "level":
        columns["on_missing"] = on_missing
    table = read_table(data, sheet, header_row)
    fit_repair(table, _by_column(only, "--only"), method, columns, out, held_out, bins, epsilon, seed)


@repair.command("apply")
def repair_apply(
    saved: Annotated[Path, typer.Argument(metavar="REPAIR")],
    data: DataFile,
    out: OutFile,
    seed: Seed = 0,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
) -> None:
    """Write the table as CSV, with a column `repaired`."""
    from fairfhe._tables.files import read_table

    from ._table_commands import apply_repair

    apply_repair(saved, read_table(data, sheet, header_row), out, seed)


def main() -> None:
    fill_closed_streams()
    # Idle threads would spin on the cores that ML needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    atexit.register(gc.freeze)  # spares the search of every object as Python ends
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="fairfhe")
    except FairfheError as error:
        say(f"Error: {error}", error=True)
        sys.exit(error.exit_code)
    except Exception as error:
        if (cause := _outside_cause(error)) is None:
            raise
        say(f"Error: {cause}", error=True)
        sys.exit(InputError.exit_code)


def _outside_cause(error: Exception) -> str | None:
    """The words for a failure that the machine or an input has caused, or None if it may be a fault of the program."""
    if isinstance(error, RecursionError):
        return "An input, such as a TOML or JSON file or a --set, has lists or tables nested too deeply to be read."
    if isinstance(error, MemoryError):
        return (
            "Memory ran out. Use fewer rows, columns or --workers, give the machine or its container more, "
            "or raise a limit that `ulimit` sets."
        )
    return str(error) if isinstance(error, OSError) else None  # such as a full temporary folder
