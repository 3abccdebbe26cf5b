"""The ML process of `fairfhe run`. It is told nothing of Comp's file."""

import importlib
import json
import os
import shutil
import sys
import threading
from contextlib import closing
from pathlib import Path

from fairfhe._errors import FairfheError, PeerError
from fairfhe._ml.half import Policy
from fairfhe._ml.trainer import Trainer

from .._transport.wire import MlWire
from .learner import learner_from
from .server import log, serve_one
from .trainer import named_loader, pickled_loader
from .workers import ProcessCrew


def _die_with_launcher(folder: str, scratch: str) -> None:
    os.read(sys.stdin.fileno(), 1)  # the launcher holds the other end, and never writes
    for path in (folder, scratch):
        shutil.rmtree(path, ignore_errors=True)
    os._exit(PeerError.exit_code)


def _path(name: str | None) -> Path | None:
    return Path(name) if name else None


def main(
    folder: str,
    scratch: str,
    workers: int,
    memory: int,
    learner: str | None,
    data: str | None,
    test_data: str | None,
    trainer: str | None,
    estimator: str | None,
) -> int:
    load = named_loader(trainer) if trainer else pickled_loader(estimator) if estimator else None
    threading.Thread(target=_die_with_launcher, args=(folder, scratch), daemon=True).start()
    with closing(ProcessCrew(workers, memory)) as crew, MlWire(f"ipc://{folder}/ml") as wire:
        if data:  # while Comp reads its own file
            importlib.import_module("fairfhe._split.ml")
        try:
            serve_one(
                wire,
                crew,
                Policy(
                    learner_from(learner),
                    data=_path(data),
                    test_data=_path(test_data),
                    tell=log,
                    trainer=Trainer(load, log) if load else None,
                ),
            )
        except FairfheError as error:  # Comp has been told, and tells the user
            return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3])))
