"""The ML process of `fairfhe run`. It is told nothing of Comp's file."""

import importlib
import json
import os
import shutil
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fairfhe._errors import FairfheError, PeerError

from ._imports import lasting_imports
from ._workers import ProcessPool

if TYPE_CHECKING:
    from fairfhe._tables.table import Table

_SPLIT_SERVER = "fairfhe._split.server"
_SPLIT_SHARD = "fairfhe._split.regression_rows"


def _die_with_launcher(folder: str, scratch: str) -> None:
    os.read(sys.stdin.fileno(), 1)  # the launcher holds the other end, and never writes
    for path in (folder, scratch):
        shutil.rmtree(path, ignore_errors=True)
    os._exit(PeerError.exit_code)


def _read_ahead(path: Path) -> "dict[Path, Table]":
    """Reads ML's file while Comp reads its own."""
    with lasting_imports():
        importlib.import_module(_SPLIT_SERVER)
        from fairfhe._tables.files import read_table

    with suppress(Exception):  # the job meets the same fault when it reads the file, and can then tell Comp
        if path.is_file():
            return {path: read_table(path)}
    return {}


def main(
    folder: str,
    scratch: str,
    workers: int | None,
    memory: int,
    learner: str | None,
    data: str | None,
    test_data: str | None,
    trainer: str | None,
    estimator: str | None,
) -> int:
    threading.Thread(target=_die_with_launcher, args=(folder, scratch), daemon=True).start()
    with lasting_imports():  # not at the top, since each worker imports this module too
        from fairfhe._protocol.responder import MlSettings
        from fairfhe._trainer import Trainer

        from ._plugins import learner_from, named_loader, pickled_loader
        from ._server import log, serve_one
        from ._transport import MlWire

    load = named_loader(trainer) if trainer else pickled_loader(estimator) if estimator else None
    pool = ProcessPool(workers, memory, [_SPLIT_SHARD] if data else [])
    with closing(pool), MlWire(f"ipc://{folder}/ml") as wire:
        settings = MlSettings(
            learner_from(learner),
            data=Path(data) if data else None,
            test_data=Path(test_data) if test_data else None,
            tell=log,
            trainer=Trainer(load, log) if load else None,
            read_ahead=_read_ahead(Path(data)) if data else {},
        )
        try:
            serve_one(wire, pool, settings)
        except FairfheError as error:  # Comp has been told, and tells the user
            return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3])))
