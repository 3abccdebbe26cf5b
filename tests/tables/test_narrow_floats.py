"""Floats of 32 or 16 bits read as their CSV does."""

import numpy as np
import pandas as pd
import pytest
from fairfhe.actors import review

from fairfhe import InputError, parity
from fairfhe._tables.files import from_frame, read_table
from tests.support.reading import read

DECIMALS = [0.7, 0.1, np.nan, -12.3, 0.7]


@pytest.mark.parametrize("dtype", ["float32", "float16", "Float32", "float32[pyarrow]", "Sparse[float32]", "category"])
def test_every_type_of_column(dtype):
    table = from_frame(pd.DataFrame({"p": pd.Series(DECIMALS, dtype="float32").astype(dtype)}))
    np.testing.assert_array_equal(table.column("p").values, DECIMALS)
    assert table.column("p", categorical=True).levels == ("-12.3", "0.1", "0.7")
    assert list(table.which("p", ["0.7"])) == [0, -1, -1, -1, 0]


@pytest.mark.parametrize(("name", "dtype"), [("t.parquet", "float32"), ("t.parquet", "float16"), ("t.dta", "float32")])
def test_a_file_equals_its_csv(tmp_path, name, dtype):
    frame = pd.DataFrame({"p": [*DECIMALS, *np.random.default_rng(0).lognormal(0, 2, 2000)], "x": 1}).astype(dtype)
    (frame.to_stata if name == "t.dta" else frame.to_parquet)(tmp_path / name)
    expected = read(tmp_path, frame.to_csv(index=False)).column("p").values
    np.testing.assert_array_equal(read_table(tmp_path / name).column("p").values, expected)


def test_ids_too_long_for_float32_are_refused():
    with pytest.raises(InputError, match="rounded ids"):
        from_frame(pd.DataFrame({"id": np.float32([123456789, 5])})).positions_by_key("id", [])


@pytest.mark.slow
@pytest.mark.parametrize("split", [False, True])
def test_a_score_at_the_cut_off_is_approved(split):
    scores = np.repeat(np.float32([0.8, 0.7, 0.5] * 2), [600, 200, 200, 300, 500, 200])
    frame = pd.DataFrame({"race": np.repeat(["White", "Black"], 1000), "p": scores})
    frame["income"] = np.random.default_rng(0).normal(size=2000)
    tables = {"data": frame}
    if split:
        frame["id"] = range(2000)
        tables = {"data": frame[["id", "race"]], "ml_data": frame.drop(columns="race"), "key": "id"}
    clear = {"crypto": {"backend": "clear"}}
    result = review("p", **tables, sensitive="race", favourable="high", cut_off=0.7, workers=1, settings=clear)
    assert list(result.groups["approval_rate"]) == pytest.approx([0.8, 0.8])


class _NarrowClassifier:
    classes_ = np.array([0, 1])
    feature_names_in_ = np.array(["p"])

    def predict(self, rows):
        return rows.p > 0.5

    def predict_proba(self, rows):
        return np.float32(np.column_stack([1 - rows.p, rows.p]))


def test_arrays_and_estimators_are_read_as_columns_are():
    chances = np.repeat([0.8, 0.7, 0.5] * 2, [600, 200, 200, 300, 500, 200])
    frame = pd.DataFrame({"race": np.repeat(["White", "Black"], 1000), "p": chances})
    narrow, options = np.float32(chances), {"favourable": "high", "cut_off": 0.7}
    assert list(parity.group_figures(narrow, frame.race, **options)["approval_rate"]) == pytest.approx([0.8, 0.8])
    for source in (narrow, pd.Series(narrow), _NarrowClassifier()):
        result = review(source, frame, sensitive="race", **options)
        assert list(result.groups["approval_rate"]) == pytest.approx([0.8, 0.8])
