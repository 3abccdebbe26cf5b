"""A column's spellings as levels."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns import Levels
from .stored import Spellings
from .texts import Texts, encoded, matching

_MOST_LOOKALIKES = 5  # notes for one column


def as_levels(name: str, spellings: Spellings, absent: set[str]) -> tuple[Levels, list[str]]:
    """The levels, and notes on their spelling."""
    present = np.flatnonzero(~spellings.among(absent))
    texts = spellings.texts.take(present)
    ranking = pa.table({"count": spellings.counts[present], "text": texts})
    order = pc.sort_indices(ranking, [("count", "descending"), ("text", "ascending")]).to_numpy()
    ranked, texts = present[order], texts.take(order)
    groups, keys = encoded(spellings.keys.take(ranked))
    usual = texts.take(np.unique(groups, return_index=True)[1])  # the commonest spelling wins
    alphabetical = pc.sort_indices(usual).to_numpy()
    level_of_group = np.empty(len(usual), dtype=np.int64)
    level_of_group[alphabetical] = np.arange(len(usual))
    level_of_spelling = np.full(len(spellings.texts), -1)
    level_of_spelling[ranked] = level_of_group[groups]
    levels = Levels(name, level_of_spelling[spellings.codes], tuple(usual.take(alphabetical).to_pylist()))
    return levels, [*_respelt(name, texts, usual.take(groups)), *_lookalikes(name, usual, keys)]


def _respelt(name: str, texts: Texts, read_as: Texts) -> list[str]:
    differs = pc.not_equal(texts, read_as)
    pairs = zip(texts.filter(differs).to_pylist(), read_as.filter(differs).to_pylist(), strict=True)
    return [f"In column {name!r}, {text!r} is read as {usual!r}." for text, usual in pairs]


def _lookalikes(name: str, levels: Texts, keys: Texts) -> list[str]:
    """Notes on levels that differ only by punctuation at the end, or as full-width letters do from ordinary ones."""
    odd = matching(keys, r"[.,;:]$|[^ -~€£]")
    simplified = [unicodedata.normalize("NFKC", key).rstrip(".,;:。 ") for key in keys.filter(odd).to_pylist()]
    groups, _ = encoded(pc.replace_with_mask(keys, odd, pa.array(simplified, keys.type)))
    first_of_group = np.unique(groups, return_index=True)[1][groups]
    later = np.flatnonzero(first_of_group != np.arange(len(groups)))
    return [
        f"In column {name!r}, {str(levels[i])!r} and {str(levels[first_of_group[i]])!r} look alike and are read as "
        "two levels. If they are one, spell them alike or merge them."
        for i in later[:_MOST_LOOKALIKES]
    ]
