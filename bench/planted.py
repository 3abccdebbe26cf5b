"""Columns that tell a group from the rest with a known AUC."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

GROUP_SHARE = 0.3
ZIP_CODES = 100

Shape = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]  # takes who is in the group, and the AUC


def _shift(auc: float) -> float:
    return np.sqrt(2) * ndtri(auc)


def shifted(member: np.ndarray, auc: float, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(_shift(auc) * member)


def skewed(member: np.ndarray, auc: float, rng: np.random.Generator) -> np.ndarray:
    """Of two exponentials whose means are r and 1, the first is larger with chance r / (1 + r)."""
    return rng.exponential(np.where(member, auc / (1 - auc), 1))


def spread(member: np.ndarray, auc: float, rng: np.random.Generator) -> np.ndarray:
    """The group lies at both ends. The distance from zero has an AUC of 2 arctan(s) / π, for a deviation of s."""
    return rng.normal(0, np.where(member, np.tan(np.pi * auc / 2), 1))


def zip_code(member: np.ndarray, auc: float, rng: np.random.Generator) -> np.ndarray:
    """Equally common levels in no order. They are cut from a shifted number, so finely that they keep its AUC."""
    number = shifted(member, auc, rng)
    quantile = GROUP_SHARE * ndtr(number - _shift(auc)) + (1 - GROUP_SHARE) * ndtr(number)
    return rng.permutation(ZIP_CODES)[np.minimum(quantile * ZIP_CODES, ZIP_CODES - 1).astype(int)]


SHAPES: dict[str, Shape] = {"shifted": shifted, "skewed": skewed, "spread": spread, "zip code": zip_code}
