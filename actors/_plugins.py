"""ML's own code, from `--learner` and `--trainer`. Only the process that holds the features runs it."""

import pickle
import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fairfhe._errors import InputError, PeerError
from fairfhe.learn import EncryptedTable, Learner

# `--learner FILE.py:CLASS`. Only ML's process runs the file.


def located(name: str, usage: str = "--learner takes FILE.py:CLASS") -> str:
    file, _, kind = name.rpartition(":")
    if not (Path(file).is_file() and kind.isidentifier()):
        raise InputError(f"{usage}, with a file that exists, not {name!r}.")
    return f"{Path(file).absolute()}:{kind}"


def run_file(file: Path) -> dict[str, Any]:
    """The names that a user's file defines. Like a script, it can import the modules beside it, then or later."""
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)
    return runpy.run_path(str(file))


def learner_from(name: str | None) -> Callable[[EncryptedTable], Learner]:
    if name is None:
        return Learner
    file, _, kind = located(name).rpartition(":")

    def build(table: EncryptedTable) -> Learner:
        found = run_file(Path(file)).get(kind)
        if not (isinstance(found, type) and issubclass(found, Learner)):
            raise PeerError(f"{Path(file).name} has no subclass of Learner named {kind}.")
        return found(table)

    return build


# `--trainer FILE.py:NAME`, or an estimator from Python. Only the process that holds the features loads it.

Loader = Callable[[], list[Any]]


def located_trainer(name: str) -> str:
    return located(name, "--trainer takes FILE.py:NAME")


def named_loader(name: str) -> Loader:
    file, _, variable = located_trainer(name).rpartition(":")
    return partial(_from_file, Path(file), variable)


def pickled_loader(path: str) -> Loader:
    """The loader of an estimator that this process's parent has left in their private folder."""

    def load() -> list[Any]:
        found = pickle.loads(Path(path).read_bytes())
        if isinstance(found, InputError):  # left in the place of one that could not be pickled
            raise found
        return [found]

    return load


def is_trainable(estimator: object) -> bool:
    return hasattr(estimator, "fit") and hasattr(estimator, "get_params") and not isinstance(estimator, type)


def _from_file(file: Path, variable: str) -> list[Any]:
    found = run_file(file).get(variable)
    variants = list(found) if isinstance(found, list | tuple) else [found]
    if not (variants and all(map(is_trainable, variants))):
        raise InputError(f"{file.name} has no estimator, or list of estimators, named {variable}.")
    return variants
