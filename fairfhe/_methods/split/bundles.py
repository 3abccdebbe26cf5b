"""How totals share ciphertexts, which both halves must agree on."""

from collections.abc import Iterator

COLUMNS_PER_BLOCK = 16  # of ML's, in one ciphertext


def bundles(count: int) -> Iterator[slice]:
    """The runs of totals that share a ciphertext. Each one's length is a power of two."""
    start = 0
    while start < count:
        largest_power = 1 << ((count - start).bit_length() - 1)
        end = start + min(COLUMNS_PER_BLOCK, largest_power)
        yield slice(start, end)
        start = end


def slot_steps(slots: int) -> list[int]:
    return [1 << bits for bits in range(slots.bit_length() - 1)]
