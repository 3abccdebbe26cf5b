"""Drafts of tables whose names or layout mislead: ages of things, several sets of shares, and HMDA's filed register."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from fairfhe import InputError
from fairfhe._drafting.hmda import field_of
from fairfhe._drafting.plan import Doubt
from fairfhe._tables.delimited import FIELDS
from fairfhe._tables.files import read_table
from tests.drafting.test_review_drafts import APR, BLACK, LOANS, ROW, ROWS, drafted
from tests.support.parties import join, task_from_settings


def under(doubt, text):
    """The `Confirm:` lines under one heading of a draft."""
    lines = text.split(f"# {doubt.value}:\n")[1].splitlines()
    return "\n".join(lines[: next(i for i, line in enumerate(lines) if not line.startswith("# Confirm:"))])


@pytest.mark.parametrize("name", ["vehicl_age", "AgeOfRoof", "veh.age"])
def test_an_age_too_low_for_an_applicant_is_not_sensitive(name):
    settings, text = drafted(LOANS.assign(**{name: ROW % 25}, prem_final=100 * APR), "prem_final")
    assert (settings["data"]["sensitive"], settings["pricing"]) == (["race"], {"unit": "amount"})
    assert f"{name!r} is too low for an applicant's age" in under(Doubt.GROUPS, text)


def test_a_persons_age_stays_sensitive_and_a_doubtful_one_is_named():
    settings, text = drafted(LOANS.assign(apr=APR, age_band=ROW % 6, drv_age=18 + ROW % 60), "apr")
    assert settings["data"]["sensitive"] == ["race", "age_band", "drv_age"]
    assert "'drv_age' is taken for a person's age" in under(Doubt.GROUPS, text)
    assert "'age_band' is taken" not in text


def test_interest_is_a_price_and_the_columns_that_are_not_held_equal_are_listed():
    debt = (np.random.default_rng(1).normal(35, 6, ROWS) + 4 * BLACK).round(1)
    settings, text = drafted(LOANS.assign(DebtRatio=debt, Burden=ROW % 17, Interest=APR + 0.04 * debt), "Interest")
    assert settings["pricing"]["unit"] == "percent"
    assert "DebtRatio" in settings["parity"]["given"]
    assert "does not hold 'hobby', 'Burden' equal" in under(Doubt.CONTROLS, text)
    assert drafted(LOANS.assign(Interest=400 * APR), "Interest")[0]["pricing"] == {"unit": "amount"}


def test_a_cost_with_an_unknown_name_is_said_to_be_taken_for_a_score():
    assert "If it is a price" in under(Doubt.RESULT, drafted(LOANS.assign(tarif=APR), "tarif", favourable="low")[1])


@pytest.mark.parametrize("forms", [("name_pr_{}", "pr_{}", "tract18_pr_{}"), ("{}.geo", "{}.bisg", "{}.surname")])
def test_of_several_sets_of_shares_the_sharpest_is_the_one_feature(forms):
    rng = np.random.default_rng(0)
    kinds = ["white", "black", "hispanic", "api", "aian", "mult_other"]
    shares = rng.dirichlet([0.5, 0.2, 0.2, 0.08, 0.02, 0.03], ROWS)
    frame = LOANS.drop(columns="race").assign(apr=APR)
    for form, blur in zip(forms, (0.5, 0, 0.1), strict=True):
        frame[list(map(form.format, kinds))] = (1 - blur) * shares + blur * rng.dirichlet(
            [3, 1, 1, 0.3, 0.1, 0.1], ROWS
        )
    settings, text = drafted(frame, "apr")
    assert settings["data"]["sensitive"] == ["race"]
    assert settings["data"]["shares"] == {"race": list(map(forms[1].format, kinds))}
    assert set(settings["data"]["features"]) < set(LOANS)
    assert "another set of shares" in under(Doubt.GROUPS, text)


@pytest.mark.parametrize("name", ["Age of Applicant >= 62", "applicant_age_62_or_older", "Age of Applicant GTE 62"])
def test_the_flag_for_62_and_over_is_known(name):
    assert field_of(name) == "applicant_age_above_62"


def filed(folder, first="1|Made-up Bank|2023|4|A|555-555-5555|a@b.c|1 St|Town|CA|90000|9|1200|1|L\n"):
    """A register whose fields are placed by their numbers in the filing guide."""
    fields = dict.fromkeys(range(1, 111), "") | {
        1: 2,
        2: "MADEUP00000000000001",
        3: LOANS.loan_id,
        4: 20230101 + ROW % 28,
    }
    fields |= {5: 1, 6: 1, 10: LOANS.loan_amount, 11: 1, 13: '"The Elms, 1 Main St', 19: 2, 25: 5, 33: 5 - 2 * BLACK}
    fields |= {51: 1 + ROW % 2, 55: 25 + ROW % 55, 62: LOANS.fico.mask(ROW == 0, 8888), 63: 9999, 64: 1 + ROW % 3}
    fields |= {78: APR, 81: LOANS.ltv, 82: LOANS.term, 95: 1000 + ROW % 9, 108: 2, 109: 2, 110: 2}
    rows = pd.DataFrame(fields).astype(str).agg("|".join, axis=1)
    (folder / "lar.txt").write_text(first + "\n".join(rows) + "\n")
    return read_table(folder / "lar.txt")


@pytest.mark.slow
def test_a_filed_register_is_reviewed_with_its_credit_scores(tmp_path):
    table = filed(tmp_path)
    assert (len(FIELDS), table.rows, len(table.notes)) == (110, ROWS, 1)
    settings, _ = drafted(table, "interest_rate")
    assert settings["parity"]["given"] == ["loan_amount", "applicant_credit_score", "loan_to_value_ratio", "loan_term"]
    assert settings["parity"]["explain"] == ["originator_nmlsr_id"]
    assert settings["data"]["codes"]["applicant_credit_score"] == ["8888"]
    assert settings["parity"]["cuts"] == {"applicant_age": 62}
    settings["parity"]["form"] = "linear"
    report = join(task_from_settings(settings | {"crypto": {"backend": "clear"}}, table))
    groups = [group for feature in report["review"]["sensitive"].values() for group in feature["groups"]]
    (black,) = [group for group in groups if group["group"].startswith("Black")]
    rows = LOANS.assign(apr=APR, black=1.0 * BLACK)[1:]
    expected = smf.ols("apr ~ black + fico + ltv + loan_amount + term", rows).fit().params["black"]
    assert black["adjusted_gap"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_register_without_its_first_row_is_read_and_a_short_one_is_noted(tmp_path):
    assert filed(tmp_path, first="").rows == ROWS
    assert "states 1,300" in filed(tmp_path, first="1|Bank|2023|4|||||||||1300||\n").notes[-1]


def test_a_register_with_other_fields_is_refused(tmp_path):
    (tmp_path / "lar.txt").write_text("1|Made-up Bank|2023|4|2\n2|2023|1|5\n2|2023|3|3\n")
    with pytest.raises(InputError, match="row 2 has 4 fields, and that layout has 110"):
        read_table(tmp_path / "lar.txt")
