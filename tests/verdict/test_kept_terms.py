"""Terms that stay in a model because the settings justify them."""

import pytest

from fairfhe import InputError
from tests.support.parties import audit
from tests.support.tables import FEATURES, loans

LOANS = loans(500, proxy=2)


def test_a_kept_term_stays_with_its_justification():
    report = audit(LOANS, data={"features": FEATURES}, audit={"keep": {"Tenure": "Required by policy 7."}})
    (record,) = report["rounds"]
    assert record["flagged"] == ["tenure"]
    assert "tenure" in report["accepted"].coef
    assert (record["actions"][0]["action"], record["actions"][0]["justification"]) == ("keep", "Required by policy 7.")
    by_level = audit(LOANS, data={"features": FEATURES}, audit={"alpha": 0.999, "keep": {"job": "nurse=Policy 7"}})
    assert [term for term in by_level["rounds"][-1]["model"]["coef"] if "=" in term] == ["job=nurse"]
    for keep, message in (({"tenur": "why"}, "Did you mean 'tenure'"), ({"tenure": " "}, "audit.keep.tenure")):
        with pytest.raises(InputError, match=message):
            audit(LOANS, data={"features": FEATURES}, audit={"keep": keep})
