"""The ML process of `fairfhe run`. It is told nothing of Comp's file."""

import importlib
import os
import pickle
import shutil
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from fairfhe._errors import FairfheError, PeerError

from ._imports import lasting_imports
from ._transport import LOOPBACK, KeyPair, MlWire
from ._workers import ProcessPool

if TYPE_CHECKING:
    from fairfhe._tables.table import Table

_SPLIT_SERVER = "fairfhe._split.server"
_SPLIT_SHARD = "fairfhe._split.regression_rows"


def _options_from_launcher(scratch: str) -> dict[str, Any]:
    """Reads what the launcher hands over, and from then on ends this process when the launcher ends."""
    launcher = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # on Windows, a library cannot load while a thread waits on standard input
        os.dup2(nothing.fileno(), 0)
    try:
        with open(launcher, "rb", closefd=False) as pipe:
            options: dict[str, Any] = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        _die(scratch)
    threading.Thread(target=_die_with_launcher, args=(launcher, scratch), daemon=True).start()
    return options


def _die_with_launcher(launcher: int, scratch: str) -> None:
    os.read(launcher, 1)  # the launcher holds the other end, and writes no more
    _die(scratch)


def _die(scratch: str) -> NoReturn:
    with suppress(OSError):
        os.chdir(Path(scratch).parent)  # Windows cannot remove a working folder
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(PeerError.exit_code)


class _Tables(dict[Path, "Table"]):
    """ML's tables that are read ahead. One that came as bytes has a name but no file, and is read from those."""

    def __init__(self) -> None:
        self._contents: dict[Path, bytes] = {}

    def path_of(self, table: Path | bytes | None, name: str) -> Path | None:
        if not isinstance(table, bytes):
            return table
        self._contents[Path(name)] = table
        return Path(name)

    def read_ahead(self, path: Path) -> None:
        """Reads ML's file while Comp reads its own."""
        with lasting_imports():
            importlib.import_module(_SPLIT_SERVER)
        with suppress(Exception):  # the job meets the same fault when it reads the file, and can then tell Comp
            if path in self._contents or path.is_file():
                self[path] = self._read(path)

    def pop(self, path: Path, default: Any = None, /) -> Any:
        return self._read(path) if path in self._contents and path not in self else super().pop(path, default)

    def _read(self, path: Path) -> "Table":
        from fairfhe._tables.files import from_parquet, read_table

        return from_parquet(self._contents[path], path.name) if path in self._contents else read_table(path)


def main(
    keys: KeyPair,
    client: bytes,
    endpoint_file: Path,
    workers: int | None,
    memory: int,
    learner: str | None,
    data: Path | bytes | None,
    test_data: Path | bytes | None,
    trainer: str | None,
    estimator: str | None,
) -> int:
    with lasting_imports():  # not at the top, since each worker imports this module too
        from fairfhe._protocol.responder import MlSettings
        from fairfhe._trainer import Trainer

        from ._plugins import learner_from, named_loader, pickled_loader
        from ._server import log, serve_one

    load = named_loader(trainer) if trainer else pickled_loader(estimator) if estimator else None
    pool = ProcessPool(workers, memory, [_SPLIT_SHARD] if data else [])
    with closing(pool), MlWire(LOOPBACK, keys=keys, allowed=[client], is_local=True) as wire:
        unfinished = endpoint_file.with_suffix(".part")
        unfinished.write_text(wire.endpoint)
        unfinished.replace(endpoint_file)
        tables = _Tables()
        settings = MlSettings(
            learner_from(learner),
            data=tables.path_of(data, "ml_data.parquet"),
            test_data=tables.path_of(test_data, "ml_test_data.parquet"),
            tell=log,
            trainer=Trainer(load, log) if load else None,
            read_ahead=tables,
        )
        if settings.data:
            tables.read_ahead(settings.data)
        try:
            serve_one(wire, pool, settings)
        except FairfheError as error:  # Comp has been told, and tells the user
            return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(**_options_from_launcher(sys.argv[1])))
