"""The rows that Comp's file and ML's have in common."""

from contextlib import suppress

import numpy as np

from .._errors import InputError, listing
from .._tables.table import Table
from .._types import Bools, Ints
from . import vocabulary


def guess_key(comp: Table, ml: Table) -> str:
    shared = [name for name in comp.names if name in ml]
    keys = []
    for name in shared:
        with suppress(InputError):  # a column with duplicates is no key
            comp.positions_by_key(name, [])
            ml.positions_by_key(name, [])
            keys.append(name)
    named = [name for name in shared if vocabulary.mentions(name, vocabulary.ID)]
    for choices in ([name for name in keys if name in named], keys, named):
        if len(choices) == 1:
            return choices[0]
    common = f"Both have {listing(shared)}." if shared else "They share no column name."
    raise InputError(f"Cannot tell which column joins {comp.origin} and {ml.origin}. Name it with --key. {common}")


def matched_rows(comp: Table, ml: Table, key: str) -> tuple[Ints, Ints]:
    at_comp, at_ml = comp.positions_by_key(key, []), ml.positions_by_key(key, [])
    both = at_comp.index.intersection(at_ml.index)
    if both.empty:
        raise InputError(f"{comp.origin} and {ml.origin} share no value of {key!r}. Check --key.")
    return np.asarray(at_comp[both], np.int64), np.asarray(at_ml[both], np.int64)


def among_used(comp_rows: Ints, ml_rows: Ints, used: Bools) -> tuple[Ints, Ints]:
    """Comp's rows whose match ML can use, and the position of each match among the rows that ML can use."""
    kept = used[ml_rows]
    if not kept.any():
        raise InputError("None of the rows that both files have can be used. Check --key, --target and --score.")
    return comp_rows[kept], (np.cumsum(used) - 1)[ml_rows[kept]]
