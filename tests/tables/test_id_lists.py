"""Lists of ids sort and repeat as Python's strings do, whether or not they are numbers."""

import pytest

from fairfhe._tables.ids import IdList
from fairfhe._tables.texts import as_texts

LISTS = [
    ["10", "9", "0", "100", "7"],
    ["7", "007", "10", "00"],
    ["9" * 18, "9" * 19, "9" * 18 + "8", "7"],
    ["b", "é", "ab", "10", "-7", "9"],
    [],
]


@pytest.mark.parametrize("ids", LISTS)
def test_ids_sort_by_length_and_then_as_text(ids):
    assert [ids[i] for i in IdList(as_texts(ids)).order()] == sorted(ids, key=lambda key: (len(key), key))


@pytest.mark.parametrize("ids", LISTS[:-1])
def test_only_the_same_text_is_a_repeat(ids):
    assert not IdList(as_texts(ids)).has_repeats()
    assert IdList(as_texts([*ids, ids[1]])).has_repeats()
