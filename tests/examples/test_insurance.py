"""The worked example against reference values, most of them from causal-learn."""

import json

import numpy as np
import pytest

from examples import insurance
from tests.support.paths import REFERENCE, SHARED, needs_shared_data

pytestmark = [pytest.mark.slow, needs_shared_data]
EXPECTED = json.loads((REFERENCE / "insurance.json").read_text())


@pytest.fixture(scope="module")
def california():
    return insurance.quotes(SHARED, "ca")


@pytest.mark.parametrize(("key", "by"), [("california", "name"), ("companies", "companies_name")])
def test_both_hypotheses_in_california(california, key, by):
    found = insurance.hypotheses(california[california[by].isin(EXPECTED[key])], by)
    np.testing.assert_allclose(
        found.loc[list(EXPECTED[key]), ["p, H1", "p, H2"]], list(EXPECTED[key].values()), rtol=1e-6
    )


@pytest.mark.parametrize(("key", "state"), [("illinois", "il"), ("texas", "tx")])
def test_other_states(key, state):
    table = insurance.quotes(SHARED, state)
    found = insurance.hypotheses(table[~table.chicago] if state == "il" else table)["p, H1"]
    np.testing.assert_allclose(found[list(EXPECTED[key])], list(EXPECTED[key].values()), rtol=1e-5)


def test_the_sweep(california):
    found = insurance.sweep(california)[["at_or_above", "statistic", "p_value"]]
    np.testing.assert_allclose(found, EXPECTED["sweep"], rtol=1e-6)


def test_garrison(california, tmp_path):
    figures = insurance.garrison(california, tmp_path / "plot.png")
    before, after = ([[group["mean"], group["sd"]] for group in figures[when].values()] for when in ("before", "after"))
    np.testing.assert_allclose(before, [[-1.5449324601, 22.7448327762], [1.6506581787, 26.6264815769]])
    np.testing.assert_allclose(after, [[0, 29.7917352207]] * 2, atol=1e-6)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
