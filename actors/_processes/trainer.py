"""`--trainer FILE.py:NAME`, or an estimator from Python. Only the process that holds the features loads it."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fairfhe._errors import InputError

from .learner import located, run_file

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
