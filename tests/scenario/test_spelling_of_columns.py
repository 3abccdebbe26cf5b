"""A scenario gives each column one spelling, however its settings write the name."""

import pandas as pd
import pytest

from fairfhe import InputError
from fairfhe._rows.sample import whole_sample
from fairfhe._rows.selection import RowSelection
from fairfhe._scenario.loading import validate
from fairfhe._tables.files import from_frame


def scenario_with(data, **tables):
    return validate({"data": {"path": "", "target": "Paid", "sensitive": ["Race", "Age"]} | data, **tables}, "test")


def test_a_setting_takes_the_spelling_of_its_columns_role():
    data = {"merge": {" race": {"Other": ["a"]}}, "codes": {"AGE": [999], "dti": [-1]}, "categorical": ["STATE"]}
    parity = {"given": ["DTI"], "absorb": ["State"], "cuts": {"age": 62}, "reference": {"RACE": "white"}}
    scenario = scenario_with(data, parity=parity)
    assert scenario.data.merge == {"Race": {"Other": ["a"]}}
    assert scenario.data.codes == {"Age": ["999"], "DTI": ["-1"]}
    assert scenario.data.categorical == ["State"]
    assert (scenario.parity.cuts, scenario.parity.reference) == ({"Age": 62}, {"Race": "white"})
    assert "favourable" not in scenario.parity.model_fields_set


def test_parts_and_places_are_respelt_too():
    data = {"sensitive": ["Race", "Both"], "features": ["ZIP"], "crossed": {"both": ["RACE", "sex"]}}
    scenario = scenario_with(data | {"bisg": {"race": {"surname": "name", "zip": "zip"}}})
    assert scenario.data.crossed == {"Both": ["Race", "sex"]}
    assert scenario.data.bisg["Race"].zip == "ZIP"


@pytest.mark.parametrize("names", [("state", "STATE"), ("STATE", "State"), ("State", "state")])
def test_of_two_settings_for_a_column_the_first_holds_but_both_filters_apply(names):
    twice = dict(zip(names, [["a"], ["b"]], strict=True))
    data = scenario_with({"features": ["State"], "only": twice, "codes": twice}).data
    assert data.codes == {"State": ["a"]}
    assert list(data.only.values()) == [["a"], ["b"]]
    assert "State" in data.only


@pytest.mark.parametrize(
    ("data", "tables", "message"),
    [
        ({"codes": {"paid": [9]}}, {}, "test: data: the target takes no `codes`"),
        ({"features": ["RACE"]}, {}, "Column 'race' is named twice"),
        ({"weights": "age"}, {}, "is the weights"),
        ({}, {"parity": {"cluster": "race"}}, "is sensitive or reviewed"),
    ],
)
def test_a_second_role_is_refused_in_any_spelling(data, tables, message):
    with pytest.raises(InputError, match=message):
        scenario_with(data, **tables)


def test_ml_is_told_nothing_of_a_sensitive_column_in_any_spelling():
    data = {"merge": {"race": {"Secret": ["a"]}, "RACE": {"Hidden": ["b"]}}, "codes": {"AGE": [8888]}}
    told = scenario_with(data, split={"key": "id"}).for_ml().data
    assert not told.merge
    assert not told.codes


def test_a_default_feature_keeps_the_tables_spelling_and_finds_its_settings():
    frame = pd.DataFrame({"paid": [0, 1, 0, 1], "race": list("abab"), "age": 30, "Income": [1, 2, 3, 4]})
    sample = whole_sample(RowSelection(from_frame(frame)), scenario_with({"bins": {"income": [3]}}))
    assert {name: column.levels for name, column in sample.features.items()} == {"Income": ("3 and over", "under 3")}
