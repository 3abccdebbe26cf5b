"""Sums and copies across a ciphertext's slots, by rotations."""

import numpy as np

from .._ckks.cipher import Cipher
from .._types import Floats
from .layout import Layout


def total(x: Cipher, stride: int, span: int) -> Cipher:
    """Adds to each slot those that lie 1, 2, ... strides after it, within `span` slots."""
    while stride < span:
        x = x + x.rotate(stride)
        stride *= 2
    return x


def fill(x: Cipher, offset: int, stride: int, span: int) -> Cipher:
    """Copies the value at `offset` in each run of `span` slots to every `stride`-th slot of that run."""
    while stride < span:
        x = x + x.rotate(stride if offset & stride else -stride)
        stride *= 2
    return x


def lane_mask(lane: int, layout: Layout) -> Floats:
    return np.repeat(np.eye(layout.lanes)[lane % layout.lanes], layout.lane_size)


def spread_block(rows: Cipher, block: int, layout: Layout, factor: float = 1.0) -> Cipher:
    """One block's numbers, from the part that holds them, repeated in every lane."""
    return total(rows * (factor * lane_mask(block, layout)), layout.lane_size, layout.slots)
