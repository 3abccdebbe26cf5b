"""Comp's check on split data: a secret mix of columns, which every sum that ML returns must obey."""

import numpy as np

from ..._errors import AuditError, RunStatus
from ..._types import Floats


class Mismatch(AuditError):
    """Sums that do not obey the mix."""


def secret_mix(count: int) -> Floats:
    """Never seeded: an ML that knew it could alter two sums to match. Its sizes add up to 1."""
    rng = np.random.default_rng()
    mix = rng.uniform(0.5, 1.5, count) * rng.choice([-1, 1], count)
    return np.asarray(mix / np.abs(mix).sum())


def mismatch(expected: Floats, found: Floats, most: float) -> float:
    """The largest, which measures the noise of a sum. Raises Mismatch beyond `most`."""
    largest = float(np.abs(expected - found).max(initial=0))
    if not largest <= most:
        raise Mismatch(
            "ML's result failed Comp's check: its sums do not agree with each other. Either ML left the protocol, "
            "or a value passed a ciphertext's range.",
            RunStatus.CHECK_FAILED,
        )
    return largest
