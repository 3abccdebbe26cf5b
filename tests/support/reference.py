"""Fits by statsmodels, and stored ones, as the reference for ours."""

import json

import numpy as np
import pandas as pd
import statsmodels.api as sm

from fairfhe._rows.terms import values_of
from tests.support.parties import fitter_of
from tests.support.paths import REFERENCE


def design(frame, terms):
    def values(term):
        if term in frame:
            return frame[term].to_numpy(float)
        column, _, level = term.partition("=")
        return np.ones(len(frame)) if term == "intercept" else (frame[column].astype(str) == level).to_numpy(float)

    return pd.DataFrame({term: values(term) for term in terms})


def reference_fit(frame, target, terms, kind="linear"):
    x, y = design(frame, terms), np.asarray(target, float)
    scale = x.abs().max()
    fit = sm.OLS(y, x / scale).fit() if kind == "linear" else sm.Logit(y, x / scale).fit(disp=0, maxiter=200)
    return {"coef": (fit.params / scale).to_dict(), "se": (fit.bse / scale).to_dict()}


def assert_fit(found, expected, kind="linear"):
    assert found["coef"].keys() == expected["coef"].keys()
    for term, se in expected["se"].items():
        assert abs(found["coef"][term] - expected["coef"][term]) <= se * (1e-3 if kind == "linear" else 1e-2), term
        assert abs(found["se"][term] / se - 1) <= 1e-3, term


def assert_equals_statsmodels(report, frame, target, kind="linear"):
    assert report["rounds"], report["reason"]
    for record in report["rounds"]:
        for fit in (record["model"], *record["tests"].values()):
            assert_fit(fit, reference_fit(frame, target, fit["coef"], kind), kind)


def assert_equals_reference(report, name, kind="linear"):
    expected = json.loads((REFERENCE / f"{name}.json").read_text())["rounds"]
    for found, wanted in zip(report["rounds"], expected, strict=True):
        assert_fit(found["model"], wanted["model"], kind)
        assert_fit(found["tests"]["age"], wanted["tests"]["age"], kind)
        assert found["flagged"] == wanted["flagged"]


def assert_equals_penalised_statsmodels(report, task):
    """Newton's method on statsmodels' logistic likelihood, with the ridge. The terms are the product's own."""
    matrix, ridge = fitter_of(task).design, task.scenario.model.ridge
    sample, terms = matrix.sample, {term.name: term for term in matrix.terms}
    for record in report["rounds"]:
        for fit in (record["model"], *record["tests"].values()):
            own = [terms[name] for name in fit["coef"]]
            x = np.column_stack([values_of(term, sample.features | sample.sensitive, sample.rows) for term in own])
            scale = np.array([1.0 if term.levels or not term.column else x[:, j].std() for j, term in enumerate(own)])
            penalty = np.diag([ridge * bool(term.column) for term in own])
            model, coef = sm.Logit(sample.target, x / scale), np.zeros(len(own))
            for _ in range(12):
                inverse = np.linalg.inv(penalty - model.hessian(coef))
                coef = coef + inverse @ (model.score(coef) - penalty @ coef)
            expected = {"coef": coef / scale, "se": np.sqrt(np.diag(inverse)) / scale}
            assert_fit(
                fit, {key: dict(zip(fit["coef"], value, strict=True)) for key, value in expected.items()}, "logistic"
            )
