"""Ordinary awkward tables and settings: the right result, or a message that names the cause."""

import numpy as np
import pytest

from fairfhe import InputError
from fairfhe._rows.sample import whole_sample
from fairfhe._rows.selection import RowSelection
from fairfhe._rows.terms import check_merge
from fairfhe._scenario.loading import validate
from fairfhe._tables.files import from_frame
from tests.support.parties import audit
from tests.support.reference import assert_equals_statsmodels
from tests.support.tables import FEATURES, loans

LOANS = loans()
WITH_IDS = LOANS.assign(job=[f"id{i}" for i in range(400)])


def terms(frame, **data):
    report = audit(frame, data={"features": FEATURES} | data)
    return tuple(report["rounds"][0]["model"]["coef"]), report["notes"]


def with_cell(column, value, frame=LOANS):
    return frame.assign(**{column: [value, *frame[column][1:]]})


@pytest.mark.parametrize(
    ("frame", "data", "message"),
    [
        (LOANS, {"features": ["incom"]}, "no column 'incom'. Did you mean 'income'"),
        (LOANS, {"features": ["age"]}, "'age' is named twice"),
        (with_cell("income", "Exempt"), {}, "'income'.*'Exempt'.*`missing`"),
        (with_cell("income", np.inf), {}, "'income' holds the infinite value"),
        (LOANS.assign(y=1), {}, "'y' has one value"),
        (LOANS.assign(age=30), {}, "'age' has one value"),
        (LOANS.assign(y=LOANS.income * 2), {}, "target is an exact combination of 'income'"),
        (LOANS.head(7), {}, "Under 11 rows can be used"),
        (LOANS.assign(age=np.nan), {}, "no complete row; column 'age'"),
        (LOANS, {"target": "approved"}, "Set `positive`"),
        (LOANS, {"target": "approved", "positive": "ys"}, "Did you mean 'yes'"),
        (with_cell("approved", "maybe"), {"target": "approved", "positive": "yes"}, "'maybe'.*only two"),
        (LOANS.rename(columns={"race": "AGE"}), {}, "header has 'AGE' twice"),
    ],
)
def test_refusals_name_the_cause(frame, data, message):
    with pytest.raises(InputError, match=message):
        terms(frame, **data)


def test_an_id_is_left_out_with_a_note():
    names, notes = terms(WITH_IDS)
    assert names == ("intercept", "income", "year", "tenure")
    assert "'job' is left out: each of its levels has under 11 rows, as an id's do." in notes


@pytest.mark.parametrize(
    ("frame", "message"), [(WITH_IDS, "Column 'job' gives 399; if it is an id"), (LOANS.head(7), "7 complete rows")]
)
def test_with_no_floor_too_many_terms_are_refused(frame, message):
    with pytest.raises(InputError, match=message):
        audit(frame, data={"features": FEATURES}, report={"min_cell": 1})


def test_missing_values_are_dropped_and_counted():
    frame = with_cell("race", None, LOANS.assign(income=[*LOANS.income[:-2], "N/A", "?"]))
    report = audit(frame, data={"features": FEATURES, "sensitive": ["race"], "missing": ["?"]})
    assert report["rows"] == {"read": 400, "used": 397, "dropped": 3}
    assert list(report["rounds"][0]["tests"]["race"]["coef"])[-2:] == ["race=b", "race=c"]
    # The row with no race is still trained on. It is too few for an indicator, so it is in the baseline.
    assert_equals_statsmodels(report, with_cell("race", "a")[:-2], LOANS.y[:-2])


@pytest.mark.parametrize(
    ("labels", "positive"),
    [([True, False], True), (["1.0", "0"], 1), ([1.0, 0.0], "1"), ([" YES", "no"], "yes")],
)
def test_positive_decides(labels, positive):
    hit = LOANS.approved == "yes"
    frame = LOANS.assign(y=[labels[0] if yes else labels[1] for yes in hit])
    assert_equals_statsmodels(audit(frame, data={"features": FEATURES, "positive": positive}), frame, hit)


def test_codes_zip_codes_and_na_as_levels():
    frame = LOANS.assign(job=["5", "5.0", "06520", "NA", "0"] * 80)
    assert terms(frame, features=["job"], categorical=["job"])[0] == (
        "intercept",
        "job=06520",
        "job=5",
        "job=NA",
    )


def test_constant_and_collinear_columns_are_left_out_with_a_note():
    frame = LOANS.assign(flat=3, rank=LOANS.job.map({"clerk": 1, "driver": 1, "nurse": 4, "smith": 1}))
    names, notes = terms(frame, features=["flat", "job", "rank"])
    assert names == ("intercept", "job=driver", "job=nurse", "job=smith")
    assert "'flat' is left out: it is constant." in notes
    assert "'rank' is left out: it is collinear with 'intercept', 'job=nurse'." in notes


def test_a_perfect_proxy_is_named_and_removed():
    report = audit(LOANS.assign(born=LOANS.year - LOANS.age), data={"features": [*FEATURES, "born"]})
    assert report["perfect_proxies"] == {"age": ["year", "born"]}
    assert not {"year", "born"} & set(report["accepted"].columns)


def test_a_misspelt_recode_is_refused():
    with pytest.raises(InputError, match="no level 'nurce'.*Did you mean 'nurse'"):
        audit(LOANS, data={"features": FEATURES}, audit={"recode": {"job": {"office": ["clerk", "nurce"]}}})


def test_a_sensitive_feature_in_numbers_keeps_two_values_as_groups_and_notes_codes():
    frame = loans().assign(sex=[0, 1] * 200, race=[1, 2, 3, 5] * 100)
    report = audit(frame, data={"sensitive": ["sex", "race"], "features": FEATURES}, parity={"reference": {"sex": 1}})
    groups = report["rounds"][0]["evaluation"]["sensitive"]["sex"]["groups"]
    assert [(group["group"], group["reference"]) for group in groups] == [("0", False), ("1", True)]
    assert any("'race' is read as a number" in note for note in report["notes"])


def test_an_index_is_a_feature_only_when_named():
    table = from_frame(LOANS[["y", "age", "income", "year"]].set_index("year"))
    for features, expected in ((None, ["income"]), (["year"], ["year"])):
        scenario = validate({"data": {"path": "", "target": "y", "sensitive": "age", "features": features}}, "test")
        assert list(whole_sample(RowSelection(table), scenario).features) == expected


def test_a_merge_of_very_many_levels():
    levels = [f"area {i}" for i in range(40_000)]
    column = from_frame(LOANS.sample(40_000, replace=True).assign(job=levels)).column("job")
    groups = {"even": levels[::2], "odd": levels[1::2]}
    assert check_merge(column, groups, "data.merge.job") == []
    np.testing.assert_array_equal(column.merged(groups).codes, [0, 1] * 20_000)
    assert len(check_merge(column, {"some": [*levels[:9], *(f"Z{i}zzzzzzzzzz" for i in range(9000))]}, "job")) == 9000
