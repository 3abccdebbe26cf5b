"""`fairfhe ml`: serves one audit after another."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from fairfhe._ckks.workers import WorkerPool
from fairfhe._errors import FairfheError, InputError
from fairfhe._jobs.ml import serve
from fairfhe._limits import MIN_CELL
from fairfhe._protocol.ledger import Ledger
from fairfhe._protocol.ml_policy import DEFAULT_LEDGER, MlPolicy
from fairfhe._protocol.responder import MlSettings

from ._streams import say
from ._transport import KeyPair, MlWire
from ._workers import ProcessPool


def pool_factory(workers: int | None, dask: str | None, memory: int, dask_plain_rows: bool) -> Callable[[], WorkerPool]:
    make_local_pool = partial(ProcessPool, workers, memory)
    if dask is None:
        if dask_plain_rows:
            raise InputError("--dask-plain-rows needs --dask.")
        return make_local_pool
    try:
        from ._dask import DaskPool
    except ImportError as error:
        raise InputError("--dask needs the extra `dask`: pip install '.[dask]' in the checkout.") from error
    return lambda: DaskPool(dask, memory, None if dask_plain_rows else make_local_pool)


class _Scope:
    """The columns that the file of `--for` asks for. It is read again for each job, so a change needs no restart."""

    def __init__(self, path: Path, settings: MlSettings) -> None:
        # These load pandas, which ML needs only for a file of its own.
        from fairfhe._split.wanted import load_wanted, payment_marks
        from fairfhe._tables.files import read_table

        if settings.data is None:
            raise InputError("--for chooses among the columns of --data, so it needs that file.")
        self._path, self._load = path, partial(load_wanted, path)
        # Without a policy file, only the columns are limited.
        self._policy = settings.policy or MlPolicy(min_cell=MIN_CELL, unencrypted=True, ledger=str(settings.ledger))
        table = read_table(settings.data)
        table = table.keeping(self._policy.columns or table.names)
        self._names, self._marks = table.names, payment_marks(table)
        self._columns = self._read()
        log(f"Serving only the columns that {path} needs: {', '.join(self._columns)}.")

    def _read(self) -> list[str]:
        if columns := self._load().among(self._names, self._marks):
            return columns
        raise InputError(f"{self._path} names no column of --data that may be served.")

    def applied_to(self, settings: MlSettings) -> MlSettings:
        try:
            columns = self._read()
        except InputError as error:
            log(f"Warning: {error} The same columns as before are served.")
        else:
            if added := [name for name in columns if name not in self._columns]:
                log(f"{self._path} now also needs: {', '.join(added)}.")
            self._columns = columns
        return replace(settings, policy=self._policy.model_copy(update={"columns": self._columns}))


def serve_one(wire: MlWire, pool: WorkerPool, settings: MlSettings, scope: _Scope | None = None) -> None:
    wire.await_client()
    settings = scope.applied_to(settings) if scope else settings
    pool.check_peer = wire.check_client
    serve(wire, pool, replace(settings, client=wire.client_key) if wire.client_key else settings)


def listen(
    endpoint: str,
    keys: KeyPair | None,
    allowed: Mapping[bytes, str],
    patience: float,
    make_pool: Callable[[], WorkerPool],
    settings: MlSettings,
    wanted: Path | None = None,
) -> None:
    """Serves the `allowed` keys, which come with their names, until the process is ended.

    Every audit gets a new pool of workers, so nothing of the last one is kept, not even a dead worker.
    """
    os.umask(0o077)  # for an ipc socket, and the ledger
    names = {key.decode(): name for key, name in allowed.items()}
    settings = replace(settings, ledger=Path(DEFAULT_LEDGER).absolute(), key_names=names, log=log, tell=log)
    if settings.policy and not settings.data:
        raise InputError("--policy limits what is learned of --data, so it needs that file.")
    scope = _Scope(wanted, settings) if wanted else None
    if settings.data and not (settings.policy or scope):
        log("Warning: --data is served with no --policy. A client may ask about any column, any number of times.")
    _check_ledger(settings)
    with MlWire(endpoint, keys=keys, allowed=allowed, patience=patience) as wire:
        while True:
            with closing(make_pool()) as pool:
                log(f"Waiting for an audit at {wire.endpoint}")
                try:
                    serve_one(wire, pool, settings, scope)
                    log("The audit has ended.")
                except FairfheError as error:
                    log(f"The audit was cut short: {error}")


def _check_ledger(settings: MlSettings) -> None:
    """Refuses to start on a damaged ledger, and says what a sound one holds."""
    path = settings.ledger_path
    assert path is not None
    ledger = Ledger(path)
    with ledger.locked() as events:
        ledger.check(events)
    log(f"The ledger {path} has {sum(event.charged for event in events)} audits.")
    if (comps_rows := path.with_name(path.name + ".rows")).exists():
        log(f"Warning: delete the folder {comps_rows}. It is not used, and can tell who is in a client's groups.")


def log(text: str) -> None:
    """Writes one line, so that a name with a line break cannot pass for another entry."""
    say(text, error=True)
