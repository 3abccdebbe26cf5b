"""The coefficient test, which flags the terms that move when a sensitive feature is added to the model."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import chdtrc

from .._records.report import CoefficientTest, Estimates, JointTest
from .._rows.terms import Term
from .._scenario.settings import Audit
from .._types import Correction, Floats
from ..wald import Fit, stack, wald_test


def significant(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")


def rounded(fit: Fit, digits: int) -> Fit:
    """Cuts off the digits that hold CKKS noise: next to its ciphertext, that noise can reveal the key."""
    places = digits - np.floor(np.log10(fit.se)).astype(int)
    coef = np.array([round(c, n) for c, n in zip(fit.coef.tolist(), places.tolist(), strict=True)])
    se = np.array([significant(s, digits + 1) for s in fit.se])
    correlation = fit.covariance / np.outer(fit.se, fit.se)
    return Fit(fit.terms, coef, correlation * np.outer(se, se))


def compare(
    model: Fit,
    added: Mapping[str, Fit],
    statistics: Mapping[str, Mapping[str, float]],
    terms: Sequence[Term],
    settings: Audit,
) -> dict[str, CoefficientTest]:
    """Flags terms by their W, for each sensitive feature. The whole round is one family of tests."""
    p_values = {name: chdtrc(1, list(by_term.values())) for name, by_term in statistics.items()}
    adjusted = iter(corrected(np.concatenate(list(p_values.values())), settings.correction).tolist())
    tests = {}
    for name, by_term in statistics.items():
        p_adjusted = {term: next(adjusted) for term in by_term}
        joint, gamma = _joint_tests(model, added[name], terms)
        tests[name] = CoefficientTest(
            **dict(estimates(added[name])),
            wald={term: significant(w) for term, w in by_term.items()},
            p={term: significant(p) for term, p in zip(by_term, p_values[name], strict=True)},
            p_adjusted={term: significant(p) for term, p in p_adjusted.items()},
            flagged=[term for term, p in p_adjusted.items() if p < settings.alpha],
            joint=joint,
            gamma=gamma,
        )
    return tests


def corrected(p: Floats, correction: Correction) -> Floats:
    """P-values to compare with alpha after a correction for multiple tests."""
    count, order = len(p), np.argsort(p)
    ranked = p[order]
    if correction == "bonferroni":
        ranked = ranked * count
    elif correction == "holm":
        ranked = np.maximum.accumulate(ranked * np.arange(count, 0, -1))
    elif correction == "fdr":
        ranked = np.minimum.accumulate((ranked * count / np.arange(1, count + 1))[::-1])[::-1]
    return np.minimum(ranked, 1.0)[np.argsort(order)]


def _joint_tests(model: Fit, added: Fit, terms: Sequence[Term]) -> tuple[dict[str, JointTest], JointTest]:
    """Tests of whether each categorical column moves as a whole, and of whether γ = 0. They flag nothing."""
    theta, covariance = stack(added, model)
    unit = np.eye(len(theta))
    shared, longer = len(model.terms), len(added.terms)
    moves = unit[:shared] - unit[longer:]

    def test(rows: Floats) -> JointTest:
        result = wald_test(theta, covariance, rows)
        return JointTest(wald=significant(result.statistic, 4), df=result.df, p=significant(result.p_value, 3))

    categorical = dict.fromkeys(term.column for term in terms if term.levels)
    joint = {str(column): test(moves[[term.column == column for term in terms]]) for column in categorical}
    return joint, test(unit[shared:longer])


def estimates(fit: Fit) -> Estimates:
    return Estimates(
        coef=dict(zip(fit.terms, fit.coef.tolist(), strict=True)),
        se={term: significant(se, 10) for term, se in zip(fit.terms, fit.se, strict=True)},
    )
