"""A round's record: rounded fits, Wald tests and flags."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._data.scenario import Audit
from .._data.terms import Term
from .._types import Floats
from ..wald import Fit, _adjusted, _shifts, stack, wald_test


def significant(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")


def rounded(fit: Fit, digits: int) -> Fit:
    """Cuts off the digits that hold CKKS noise: next to its ciphertext, that noise can reveal the key."""
    places = digits - np.floor(np.log10(fit.se)).astype(int)
    coef = np.array([round(c, n) for c, n in zip(fit.coef.tolist(), places.tolist(), strict=True)])
    se = np.array([significant(s, digits + 1) for s in fit.se])
    correlation = fit.covariance / np.outer(fit.se, fit.se)
    return Fit(fit.terms, coef, correlation * np.outer(se, se))


def judge(model: Fit, added: Mapping[str, Fit], terms: Sequence[Term], settings: Audit) -> dict[str, Any]:
    """Tests every term against every sensitive feature. The whole round is one family of tests."""
    shifts = {name: _shifts(model, fit) for name, fit in added.items()}
    family = np.array([p for tests in shifts.values() for _, p in tests.values()])
    adjusted = iter(_adjusted(family, settings.correction).tolist())
    tests, flagged = {}, set()
    for name, moves in shifts.items():
        p_adjusted = {term: next(adjusted) for term in moves}
        hits = [term for term, p in p_adjusted.items() if p < settings.alpha]
        flagged.update(hits)
        tests[name] = _estimates(added[name]) | {
            "wald": {term: significant(w) for term, (w, _) in moves.items()},
            "p": {term: significant(p) for term, (_, p) in moves.items()},
            "p_adjusted": {term: significant(p) for term, p in p_adjusted.items()},
            "flagged": hits,
            **_joint_tests(model, added[name], terms),
        }
    return {"model": _estimates(model), "tests": tests, "flagged": [t for t in model.terms if t in flagged]}


def _joint_tests(model: Fit, added: Fit, terms: Sequence[Term]) -> dict[str, Any]:
    """For the reader only: whether each categorical column moves as a whole, and whether γ = 0."""
    theta, covariance = stack(added, model)
    unit, shared, longer = np.eye(len(theta)), len(model.terms), len(added.terms)
    moves = unit[:shared] - unit[longer:]

    def test(rows: Floats) -> dict[str, float]:
        result = wald_test(theta, covariance, rows)
        return {"wald": significant(result.statistic, 4), "df": result.df, "p": significant(result.p_value, 3)}

    categorical = dict.fromkeys(term.column for term in terms if term.levels)
    joint = {column: test(moves[[term.column == column for term in terms]]) for column in categorical}
    return {"joint": joint, "gamma": test(unit[shared:longer])}


def _estimates(fit: Fit) -> dict[str, Any]:
    return {
        "coef": dict(zip(fit.terms, fit.coef.tolist(), strict=True)),
        "se": {term: significant(se, 10) for term, se in zip(fit.terms, fit.se, strict=True)},
    }
