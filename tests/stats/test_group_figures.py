"""Each group's figures and their intervals, against Fairlearn."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from fairfhe import InputError, parity
from tests.support.parties import audit
from tests.support.tables import loans

LOANS = loans(900)
GOOD = LOANS.approved == "yes"


def test_group_figures_equal_fairlearn():
    groups = parity.intersection(LOANS.race, parity.cut(LOANS.age, 45))
    table = parity.group_figures(
        LOANS.y, groups, favourable="high", cut_off=0.3, deserving=GOOD, reference="a & under 45"
    )
    names = {"approval_rate": metrics.selection_rate, "false_denial_rate": metrics.false_negative_rate}
    expected = metrics.MetricFrame(
        metrics=names | {"false_approval_rate": metrics.false_positive_rate, "rows": metrics.count},
        y_true=GOOD,
        y_pred=LOANS.y >= 0.3,
        sensitive_features=groups.astype(str),
    ).by_group
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected)
    row, one, other = (
        table.loc["b & 45 and over"],
        LOANS.y[groups == "b & 45 and over"],
        LOANS.y[groups == "a & under 45"],
    )
    assert (row.approval_rate_low, row.approval_rate_high) == pytest.approx(
        proportion_confint(row.approved, row.rows, method="wilson")
    )
    counts = int(row.approved), len(one), int((other >= 0.3).sum()), len(other)
    assert (row.adverse_impact_ratio_low, row.adverse_impact_ratio_high) == pytest.approx(
        confint_proportions_2indep(*counts, compare="ratio", method="score", correction=False)
    )
    assert row.smd == pytest.approx(stats.ttest_ind(one, other).statistic * np.sqrt(1 / len(one) + 1 / len(other)))


def test_probabilities_direction_and_the_cut():
    options = {"cut_off": 0.0, "deserving": GOOD}
    labelled = parity.group_figures(LOANS.y, LOANS.race, favourable="high", **options)
    mirrored = parity.group_figures(-LOANS.y, pd.get_dummies(LOANS.race), favourable="low", **options)
    pd.testing.assert_frame_equal(labelled, mirrored[labelled.columns])
    np.testing.assert_allclose(mirrored.adverse_impact_ratio_linear, labelled.adverse_impact_ratio)
    assert list(parity.cut([61.9, 62], 62)) == ["under 62", "62 and over"]


def test_tiny_groups_and_groups_with_no_approvals_get_no_ratio():
    groups = ["large"] * 100 + ["tiny"] * 3 + ["refused"] * 40
    table = parity.group_figures([1, 0] * 50 + [1] * 3 + [0] * 40, groups, favourable="high", cut_off=0.5)
    assert table.status.to_dict() == {
        "large": "ok",
        "refused": "undefined: no approvals",
        "tiny": "insufficient evidence",
    }
    assert table.adverse_impact_ratio.isna().all()
    assert table.rows.tolist() == [100, 40, 3]


def test_a_ratio_has_an_interval_when_everyone_is_approved():
    table = parity.group_figures(np.ones(230), ["few"] * 30 + ["many"] * 200, favourable="high", cut_off=0.5)
    z_squared = stats.chi2.ppf(0.95, 1)  # with no denials, Koopman's bounds have a closed form
    assert table.adverse_impact_ratio_low["few"] == pytest.approx(30 / (30 + z_squared))
    assert table.adverse_impact_ratio_high["few"] == pytest.approx((200 + z_squared) / 200)


def test_a_reference_with_no_approvals_is_named():
    table = parity.group_figures([0] * 100 + [1] * 40, ["a"] * 100 + ["b"] * 40, favourable="high", cut_off=0.5)
    assert table.status.tolist() == ["undefined: no approvals", "undefined: the reference, a, has no approvals"]


def test_intersections_that_would_share_a_name_are_refused():
    with pytest.raises(InputError, match="both be called 'a & b & c'"):
        parity.intersection(["a & b", "a"], ["c", "b & c"])


@pytest.mark.parametrize(
    ("name", "at"),
    [("age_years", 62), ("ApplicantAge", 62), ("AGE", 62), ("minority_percentage", 44.5), ("mortgage", 44.5)],
)
def test_only_an_age_is_cut_at_62(name, at):
    frame = LOANS.assign(**{name: LOANS.age.round()}).drop(columns="age")
    (record,) = audit(frame, data={"features": ["income"], "sensitive": [name]})["rounds"]
    groups = [group["group"] for group in record["evaluation"]["sensitive"][name]["groups"]]
    assert groups == [f"under {at}", f"{at} and over"]
