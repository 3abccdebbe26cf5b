"""A round's record: rounded fits, Wald tests and flags."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data.scenario import Audit
from ..wald import Fit, _adjusted, _shifts


def significant(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")


def rounded(fit: Fit, digits: int) -> Fit:
    """Cuts off the digits that hold CKKS noise: next to its ciphertext, that noise can reveal the key."""
    places = digits - np.floor(np.log10(fit.se)).astype(int)
    coef = np.array([round(c, n) for c, n in zip(fit.coef.tolist(), places.tolist(), strict=True)])
    se = np.array([significant(s, digits + 1) for s in fit.se])
    correlation = fit.covariance / np.outer(fit.se, fit.se)
    return Fit(fit.terms, coef, correlation * np.outer(se, se))


def judge(model: Fit, added: Mapping[str, Fit], settings: Audit) -> dict[str, Any]:
    """Tests every term against every sensitive feature. The whole round is one family of tests."""
    shifts = {name: _shifts(model, fit) for name, fit in added.items()}
    family = np.array([p for tests in shifts.values() for _, p in tests.values()])
    adjusted = iter(_adjusted(family, settings.correction).tolist())
    tests, flagged = {}, set()
    for name, terms in shifts.items():
        p_adjusted = {term: next(adjusted) for term in terms}
        hits = [term for term, p in p_adjusted.items() if p < settings.alpha]
        flagged.update(hits)
        tests[name] = _estimates(added[name]) | {
            "wald": {term: significant(w) for term, (w, _) in terms.items()},
            "p": {term: significant(p) for term, (_, p) in terms.items()},
            "p_adjusted": {term: significant(p) for term, p in p_adjusted.items()},
            "flagged": hits,
        }
    return {"model": _estimates(model), "tests": tests, "flagged": [t for t in model.terms if t in flagged]}


def _estimates(fit: Fit) -> dict[str, Any]:
    return {
        "coef": dict(zip(fit.terms, fit.coef.tolist(), strict=True)),
        "se": {term: significant(se, 10) for term, se in zip(fit.terms, fit.se, strict=True)},
    }
