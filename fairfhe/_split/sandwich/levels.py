"""The levels at which a sandwich's ciphertexts are needed. A coefficient vector is sent one level above its rows."""

from ..regression.layout import SERIES

FACTOR_LEVEL = 2  # of the two factors of z: one product for z, and one for its square
WIDEST_SERIES = SERIES[-1]  # the fit has shown that every row's shift is within its reach


def influence_level(*, masked: bool) -> int:
    """The level of h, which is first multiplied by any mask, and by the check's mix."""
    return FACTOR_LEVEL + 1 + masked


def shift_level(*, logistic: bool) -> int:
    """The level of the fitted shift, which goes through the series, or is multiplied by the weights."""
    return FACTOR_LEVEL + (WIDEST_SERIES.depth if logistic else 1)
