"""Polynomials of large arrays."""

import numpy as np
from numpy.polynomial import Polynomial

from .._types import Floats


def polynomial_at(polynomial: Polynomial, x: Floats) -> Floats:
    """The polynomial's value at each x. It must have the default domain.

    Calling the polynomial itself makes two new arrays for every coefficient, and this works in one.
    """
    coef = polynomial.coef
    values = x * coef[-1]
    for coefficient in coef[-2:0:-1]:
        values += coefficient
        values *= x
    values += coef[0]
    return np.asarray(values)
