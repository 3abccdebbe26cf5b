"""Ids as they travel. Only one message's worth is ever held as Python's strings."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from ..._protocol.frames import MOST_ITEMS
from ..._tables.cells.texts import Texts, as_texts


def in_pieces(ids: Texts) -> Iterator[tuple[str, ...]]:
    for start in range(0, len(ids), MOST_ITEMS):
        yield tuple(ids.slice(start, MOST_ITEMS).to_numpy(zero_copy_only=False).tolist())


def joined(pieces: Iterable[Texts]) -> Texts:
    return pa.concat_arrays([as_texts([]), *pieces])
