"""Group means by regression on probabilities of membership, with sandwich errors.

Weighting by the probabilities pulls the groups together. The regression does not, if they are calibrated and say
nothing of the outcome beyond the group.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._types import Floats
from .figures import GroupStatus
from .intervals import put_interval

_CONSTANT = 1e-6  # a share whose variance is less than this part of its mean square is the same in every row


def outcome_terms(outcome: Floats, weights: Floats) -> dict[str, Floats]:
    """The values of each row whose sums with `ShareRegression.error_columns` give the sandwich."""
    return {"squared outcome": (weights * outcome) ** 2, "outcome": weights**2 * outcome, "one": weights**2}


class ShareRegression:
    """One figure for each group of `figures`: its ratio to the reference, or else its difference from it.

    `products` is the shares' weighted cross-products, and `sums` their weighted sums with the outcome. A group
    that is not in `figures` may follow those that are.
    """

    def __init__(self, figures: pd.DataFrame, products: Floats, sums: Floats, *, ratio: bool) -> None:
        self._figures, self._is_ratio = figures, ratio
        # A constant share only repeats the sum of the others, and would leave none of them with an estimate.
        varies = np.diag(products) * products.sum() > (1 + _CONSTANT) * products.sum(axis=0) ** 2
        products = products * np.outer(varies, varies)
        inverse = np.linalg.pinv(products, rcond=1e-10, hermitian=True)
        self._means = means = inverse @ sums
        base, count = int(figures["reference"].argmax()), len(figures)
        estimable = np.isclose(np.diag(inverse @ products), 1, atol=1e-4)
        compared = (figures["status"] == GroupStatus.OK) & ~figures["reference"]
        self._shown = compared.to_numpy() & estimable[:count] & estimable[base] & (means[base] > 0 or not ratio)
        groups = np.flatnonzero(self._shown)
        if ratio:
            self._values = means[groups] / means[base]
            self._influence = (inverse[:, groups] - inverse[:, [base]] * self._values) / means[base]
        else:
            self._values = means[groups] - means[base]
            self._influence = inverse[:, groups] - inverse[:, [base]]

    def error_columns(self, shares: Floats) -> Floats:
        """Each figure's squared influence of a row, times the row's fitted outcome to the powers 0, 1 and 2."""
        squares, fitted = (shares @ self._influence) ** 2, (shares @ self._means)[:, None]
        return np.hstack([squares, squares * fitted, squares * fitted**2])

    def put(self, name: str, error_sums: pd.DataFrame, scale: float = 1.0, confidence: float = 0.95) -> None:
        """Writes the figure over `scale`. `error_sums` has a row for each of `outcome_terms`."""
        by_power = {term: np.split(sums.to_numpy(), 3) for term, sums in error_sums.iterrows()}
        variance = by_power["squared outcome"][0] - 2 * by_power["outcome"][1] + by_power["one"][2]
        value, reach = np.zeros((2, len(self._figures)))
        value[self._shown], reach[self._shown] = self._values, ndtri(0.5 + confidence / 2) * np.sqrt(variance.clip(0))
        figure = np.array([value, value - reach, value + reach]) / scale
        value, low, high = figure.clip(0) if self._is_ratio else figure
        put_interval(self._figures, name, value, low, high, self._shown)
