"""The whole regressions of a pooled review, against statsmodels and against the adjusted figures."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from fairfhe._records.report import Report
from fairfhe._report.workbook import workbook
from tests.support.parties import reviewed

NAMES = {"Intercept": "(constant)", "race[T.b]": "race=b", "job[T.y]": "job=y", "job[T.z]": "job=z", "income": "income"}


@pytest.fixture(scope="module")
def loans():
    rng, rows = np.random.default_rng(0), 2000
    frame = pd.DataFrame({"race": rng.choice(["a", "b"], rows, p=[0.7, 0.3]), "income": rng.normal(5e4, 1e4, rows)})
    frame = frame.assign(job=rng.choice(list("xyz"), rows, p=[0.5, 0.3, 0.2]), dealer=rng.integers(40, size=rows))
    merit = frame.income / 1e4 - 5 + 0.5 * (frame.job == "y") - 0.4 * (frame.race == "b") + rng.normal(size=rows)
    return frame.assign(approved=1 * (merit > 0), weight=rng.uniform(0.5, 2, rows))


def review(frame, parity, **tables):
    tables["parity"] = {"given": ["income", "job"]} | parity
    tables["data"] = {"features": ["income"]} | tables.get("data", {})
    return Report.model_validate(reviewed(frame, "approved", **tables))


def test_the_sheet_has_every_term_of_statsmodels(loans):
    sheet = pd.read_excel(io.BytesIO(workbook(review(loans, {"form": "linear"}))), "Regressions")
    formula = "approved ~ race + income + job"
    linear, logistic = smf.ols(formula, loans).fit(cov_type="HC1", use_t=True), smf.logit(formula, loans).fit(disp=0)
    for kind, fit in (("linear", linear), ("logistic", logistic)):
        expected = pd.concat([fit.params, fit.bse, fit.pvalues], axis=1).rename(NAMES)
        own = sheet[sheet["Regression"] == kind].set_index("Term")[["Coefficient", "Standard error", "P-value"]]
        assert set(own.index) == set(expected.index)
        np.testing.assert_allclose(own, expected.loc[own.index], rtol=1e-3)


@pytest.mark.parametrize(
    ("parity", "data"), [({}, {}), ({"cluster": "dealer"}, {}), ({"absorb": "dealer"}, {}), ({}, {"weights": "weight"})]
)
def test_a_groups_term_is_its_adjusted_figure(loans, parity, data):
    found = review(loans.assign(race=loans.race.mask(loans.index < 60)), parity, data=data).final.sensitive["race"]
    linear, logistic = ({each.term: each for each in fit.terms} for fit in found.regressions)
    (group,) = (each for each in found.groups if each.group == "b")
    assert "(prediction)" in linear
    assert (linear["race=b"].coef, linear["race=b"].se) == pytest.approx(
        (group.adjusted_gap.value, group.adjusted_gap_se), rel=2e-3
    )
    assert np.exp(logistic["race=b"].coef) == pytest.approx(group.adjusted_odds_ratio.value, rel=2e-3)
    assert logistic["race=b"].p == pytest.approx(group.adjusted_odds_ratio_p, rel=0.02)


def test_no_term_names_a_rare_level_or_a_segment(loans):
    frame = loans.assign(job=loans.job.mask(loans.index < 5, "astronaut"))
    for segments, shown in (({}, True), ({"segments": {"by": "job"}}, False)):
        for fit in review(frame, {"form": "linear"}, **segments).final.sensitive["race"].regressions:
            terms = [each.term for each in fit.terms]
            assert "job=astronaut" not in terms
            assert ("job=y" in terms) == shown


def test_a_feature_with_a_withheld_group_has_no_regressions(loans):
    frame = loans.assign(sex=np.where((loans.race == "a") & (loans.index % 2 == 0), "f", "m"))
    frame.loc[frame.index[frame.race == "b"][:4], "sex"] = "f"
    data = {"sensitive": ["race", "both"], "crossed": {"both": ["race", "sex"]}}
    found = review(frame, {"form": "linear"}, data=data).final.sensitive
    assert found["race"].regressions
    assert not found["both"].regressions
