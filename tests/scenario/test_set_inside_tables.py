"""--set on one key of a table that a column names."""

import pytest

from fairfhe._scenario.loading import apply_override


@pytest.mark.parametrize("name", ["race", "est.race"])
@pytest.mark.parametrize(
    ("override", "expected"),
    [
        (".first_name=given", {"surname": "last", "zip": "zip", "first_name": "given"}),
        (".zip=", {"surname": "last"}),
        ('={surname = "a", zip = "b"}', {"surname": "a", "zip": "b"}),
    ],
)
def test_set_reaches_one_key_of_bisg(name, override, expected):
    settings = {"data": {"sensitive": [name], "bisg": {name: {"surname": "last", "zip": "zip"}}}}
    apply_override(settings, f"data.bisg.{name}{override}")
    assert settings["data"]["bisg"] == {name: expected}
