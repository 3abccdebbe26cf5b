"""Ids that a spreadsheet has rewritten are refused; ids that merely differ are not."""

import numpy as np
import pandas as pd
import pytest

from fairfhe import InputError
from fairfhe._tables.files import from_frame
from tests.support.parties import split_audit
from tests.support.tables import loans

SHORT = {str(5000 + i) for i in range(400)}
LONG = [10**17 + i * 10**13 + 4721 for i in range(200)]


def ids(numbers, write=str):
    return SHORT | set(map(write, numbers))


@pytest.fixture
def match(tmp_path):
    """Audits two files that have these ids, and returns the number of rows used."""

    def rows_used(at_comp, at_ml):
        for name, keys, columns in (("comp", at_comp, ["age"]), ("ml", at_ml, ["y", "income"])):
            loans(len(keys))[columns].assign(id=sorted(keys)).to_csv(tmp_path / f"{name}.csv", index=False)
        return split_audit(tmp_path, data={"sensitive": ["age"], "features": ["income"]})["rows"]["used"]

    return rows_used


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda n: f"{n:.5E}", "scientific notation"),
        (lambda n: f"{n:.5E}".replace(".", ","), "scientific notation"),
        (lambda n: str(float(n)), "scientific notation"),
        (lambda n: str(n // 1000 * 1000), "15 digits"),
        (lambda n: str(round(n, -3)), "15 digits"),
        (lambda n: str(int(float(n))), "15 digits"),
        (lambda n: f"{n:,}", "separators"),
    ],
)
@pytest.mark.parametrize("rewritten", [1, 200])
def test_rewritten_ids_in_either_file(match, write, cause, rewritten):
    spoilt = ids(LONG[:rewritten], write) | ids(LONG[rewritten:])
    for own, theirs in ((spoilt, ids(LONG)), (ids(LONG), spoilt)):
        with pytest.raises(InputError, match=cause):
            match(own, theirs)


def test_rounded_ids_that_are_other_peoples(match):
    with pytest.raises(InputError, match="15 digits"):
        match(ids(range(10**15, 10**15 + 500, 20)), ids(range(10**15, 10**15 + 500)))


def test_ids_that_merely_differ(match):
    consecutive = np.random.default_rng(0).permutation(range(10**15, 10**15 + 500)).tolist()
    assert match(ids(consecutive[:400]), ids(consecutive[100:])) == 700
    assert match(ids(LONG[:150]), ids(LONG[50:])) == 500
    assert match(SHORT | {"1e53", "1e+05"}, SHORT | {"7"}) == 400
    with pytest.raises(InputError, match="scientific notation"):
        match(SHORT | {"1e+05"}, SHORT | {"100000"})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["1.00000E+17", "1.00000E+17"], "scientific notation"),
        (["1E+17", "7"], "scientific notation"),
        (["123456789012345000"] * 2, "duplicates.*15 digits"),
        ([10**17 + 1, None], "floating-point"),
        (np.float32([20_000_001, 7]), "floating-point"),
    ],
)
def test_one_file_shows_the_damage(keys, cause):
    with pytest.raises(InputError, match=cause):
        from_frame(pd.DataFrame({"id": keys})).positions_by_key("id", [])
