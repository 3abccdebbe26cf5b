"""ML's own code, from `--learner` and `--trainer`. Only the process that holds the features runs it."""

import pickle
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairfhe._errors import InputError, PeerError
from fairfhe.learn import EncryptedTable, Learner

Loader = Callable[[], list[Any]]

_FORMS = {"--learner": "FILE.py:CLASS", "--trainer": "FILE.py:NAME"}


def located(name: str, option: str) -> str:
    """The option's value with its file's whole path, since ML's process may have another working folder."""
    file, _, variable = name.rpartition(":")
    if not (Path(file).is_file() and variable.isidentifier()):
        raise InputError(f"{option} takes {_FORMS[option]}, with a file that exists, not {name!r}.")
    return f"{Path(file).absolute()}:{variable}"


def _run_file(file: Path) -> dict[str, Any]:
    """The names that a user's file defines. Like a script, it can import the modules beside it, then or later."""
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)
    return runpy.run_path(str(file))


def learner_from(name: str | None) -> Callable[[EncryptedTable], Learner]:
    if name is None:
        return Learner
    file, _, kind = located(name, "--learner").rpartition(":")

    def build(table: EncryptedTable) -> Learner:
        found = _run_file(Path(file)).get(kind)
        if not (isinstance(found, type) and issubclass(found, Learner)):
            raise PeerError(f"{Path(file).name} has no subclass of Learner named {kind}.")
        return found(table)

    return build


def named_loader(name: str) -> Loader:
    file, _, variable = located(name, "--trainer").rpartition(":")

    def load() -> list[Any]:
        found = _run_file(Path(file)).get(variable)
        variants = list(found) if isinstance(found, list | tuple) else [found]
        if not (variants and all(map(is_trainable, variants))):
            raise InputError(f"{Path(file).name} has no estimator, or list of estimators, named {variable}.")
        return variants

    return load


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
