"""The HELR baseline of Han, Hong, Cheon and Park (2019): mini-batch Nesterov descent with a cubic sigmoid.

It gives no maximum-likelihood estimate and no standard errors, so it serves benchmarks, never verdicts.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from fairfhe._ckks.cipher import Cipher
from fairfhe._ckks.functions import fill, total

G0, G1, G3 = 0.5, -0.0843, 0.0002
LEVELS_PER_ITERATION = 5


def batches(x: np.ndarray, y: np.ndarray, size: int, count: int, seed: int = 0) -> tuple[list[np.ndarray], np.ndarray]:
    """`count` random mini-batches of the rows (2y − 1)·x, scaled and padded; and each column's scale."""
    rng, scale = np.random.default_rng(seed), np.abs(x).max(axis=0)
    z = rng.permutation((2 * y - 1)[:, None] * x / scale)
    z = np.pad(z, [(0, 0), (0, (1 << (x.shape[1] - 1).bit_length()) - x.shape[1])])
    return [z[start * size : (start + 1) * size] for start in rng.integers(len(z) // size, size=count)], scale


def momenta() -> Iterator[float]:
    a = 0.01
    while True:
        a, before = (1 + (1 + 4 * a * a) ** 0.5) / 2, a
        yield (1 - before) / a


def train(encrypted: Iterable[Cipher], zero: Cipher, size: int, width: int) -> Iterator[Cipher]:
    """The weights after each iteration. A batch lies row after row; weights repeat for every row."""
    engine = zero.engine
    slots, w, v = engine.parameters.slots, zero, zero
    row_starts = (np.arange(slots) % width == 0).astype(float)
    for z, momentum in zip(encrypted, momenta(), strict=False):
        # Only v needs the depth. The original also bootstraps w, which here never runs out.
        engine.ensure([v], LEVELS_PER_ITERATION)
        t = fill(total(z * v, 1, width) * row_starts, 0, 1, width)
        step = (t * (z * (G3 / size))) * (t * t + G1 / G3) + z * (G0 / size)
        w, before = v + total(step.sum(), width, slots), w
        v = w * (1 - momentum) + before * momentum
        yield w


def train_plain(plain: Iterable[np.ndarray]) -> np.ndarray:
    """The same algorithm in plain arithmetic, as a reference."""
    w = v = 0.0
    for z, momentum in zip(plain, momenta(), strict=False):
        t = (z * v).sum(axis=1)
        w, before = v + (G0 + G1 * t + G3 * t**3) @ z / len(z), w
        v = (1 - momentum) * w + momentum * before
    return w
