"""Comparative file review, against statsmodels' fit and a search of every pair."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from fairfhe.actors import review

from fairfhe import InputError
from fairfhe._scenario.loading import validate
from tests.support.commands import fairfhe
from tests.support.paths import ROOT

ROWS = 900
FILES = {"id": "loan_id", "exact": ["product"], "pairs": 12}


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "loan_id": [f"00{731 * 10**15 + row}" for row in range(ROWS)],
            "race": rng.choice(["White", "Black", "Asian", "Unknown"], ROWS, p=[0.55, 0.25, 0.13, 0.07]),
            "fico": rng.normal(700, 40, ROWS).round(),
            "ltv": rng.uniform(50, 100, ROWS).round(2),
            "dealer": rng.choice([f"0{dealer}" for dealer in range(12)], ROWS),
            "product": rng.choice(["new", "=used"], ROWS),
        }
    )
    risk = (700 - table.fico) / 40 + table.ltv / 50 + table.dealer.astype(int) / 10 + 0.5 * (table.race == "Black")
    table["rate"] = 4 + risk + rng.normal(size=ROWS)
    return table.assign(action=np.where(table.rate < 6.5, "Approved", "Denied"))


def run(table, score="rate", given=("fico", "ltv"), favourable="low", cut_off=None, **settings):
    settings = {"files": FILES, "parity": {"absorb": ["dealer"]}} | settings
    options = {"favourable": favourable, "cut_off": cut_off, "given": list(given), "settings": settings}
    return review(score, table, sensitive="race", features=["fico", "ltv"], **options)


def searched(loans, is_price):
    """The pairs, by trying every file of the reference in turn."""
    rows = loans.assign(y=loans.rate if is_price else 1.0 * (loans.action == "Approved"))
    rows["fit"] = smf.ols("y ~ fico + ltv + C(dealer)", rows).fit().fittedvalues
    numbers = rows[["fico", "ltv"]]
    spread = numbers.quantile(0.75) - numbers.quantile(0.25)
    z, within = (numbers / spread).assign(fit=rows.fit / rows.fit.std(ddof=0)), (spread / 4).map("{:.2g}".format)
    worse = rows.y > rows.fit if is_price else rows.y == 0
    free, pairs = (rows.race == "White") & ~worse, []
    for group in ("Asian", "Black"):
        order = (rows.y - rows.fit if is_price else rows.fit)[worse & (rows.race == group)].sort_values(ascending=False)
        found = []
        for row in order.index:
            better = (rows.y < rows.y[row]) & (rows.fit >= rows.fit[row]) if is_price else rows.fit <= rows.fit[row]
            near = ((numbers - numbers.loc[row]).abs().round(6) <= within.astype(float)).all(axis=1)
            allowed = free & better & near & (rows["product"] == rows["product"][row])
            if allowed.any() and len(found) < FILES["pairs"]:
                apart = (z - z.loc[row]) ** 2
                match = (apart.fit + (apart.fico + apart.ltv + (rows.dealer != rows.dealer[row])) / 3)[allowed].idxmin()
                free[match] = False
                found.append([group, rows.loan_id[row], rows.loan_id[match], pytest.approx(rows.fit[row])])
        pairs += found
    assert len(pairs) == 24
    return pairs


def listed(result):
    return result.files[["group", "id", "matched_id", "fit"]].to_numpy().tolist()


def test_overcharges_are_matched_to_the_nearest_lower_price(loans):
    assert listed(run(loans, pricing={})) == searched(loans, is_price=True)


@pytest.mark.slow
def test_strong_denials_are_matched_to_the_nearest_weaker_approval(loans):
    expected = searched(loans, is_price=False)
    assert listed(run(loans, cut_off=6.5)) == expected
    assert listed(run(loans.sample(frac=1, random_state=0), cut_off=6.5)) == expected


def test_a_high_score_with_no_cut_off_is_a_price_turned_round(loans):
    turned = run(loans.assign(rate=-loans.rate), favourable="high")
    assert [pair[:3] for pair in listed(turned)] == [pair[:3] for pair in searched(loans, is_price=True)]


@pytest.mark.slow
def test_the_command_writes_the_documented_pairs_and_keeps_ids_out_of_the_report(loans, tmp_path):
    loans.drop(columns="rate").to_csv(tmp_path / "loans.csv", index=False)
    page = (ROOT / "docs/file-review.md").read_text()
    (tmp_path / "loans.toml").write_text(page.split("```toml")[1].split("```")[0])
    done = fairfhe("run", "loans.toml", "--out", "review", "--set", "files.pairs=12", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-2] == "  files.xlsx, report.html, report.xlsx, report.json"
    sheet, method = openpyxl.load_workbook(tmp_path / "review/files.xlsx")
    names, *rows = sheet.values
    pairs = pd.DataFrame(rows, columns=names)
    assert pairs[["group", "id", "matched_id", "fit"]].to_numpy().tolist() == searched(loans, is_price=False)
    for prefix in ("", "matched_"):
        files = loans.set_index("loan_id").loc[pairs[f"{prefix}id"]]
        for name in ("action", "fico", "ltv", "dealer", "product"):
            assert list(pairs[prefix + name]) == list(files[name])
    assert pairs["conclusion"].isna().all()
    assert [(row[1], *row[-2:]) for row in list(method.values)[-2:]] == [("Asian", 12, 12), ("Black", 12, 12)]
    with zipfile.ZipFile(tmp_path / "review/report.xlsx") as book:
        texts = [book.read(name).decode() for name in book.namelist()]
    texts += [(tmp_path / "review" / name).read_text() for name in ("report.json", "report.html")]
    assert "files.xlsx" in texts[-1]
    assert not any("731000000" in text for text in [*texts, done.stdout])


def method_of(result, folder):
    result.save(folder)
    return {row[0]: row[1:] for row in openpyxl.load_workbook(folder / "files.xlsx").worksheets[1].values}


@pytest.mark.slow
def test_only_files_with_a_high_share_are_taken(loans, tmp_path):
    share = np.random.default_rng(2).choice([0.1, 0.2, 0.5, 0.79, 0.8], ROWS)
    table = loans.drop(columns="race").assign(black=share, white=1 - share)
    result = run(table, data={"shares": {"race": ["black", "white"]}})
    shares = table.set_index("loan_id").black
    assert set(shares[result.files.id]) == {0.8}
    assert set(shares[result.files.matched_id]) == {0.1, 0.2}
    assert "at least 0.8" in method_of(result, tmp_path)["Shares"][0]


@pytest.mark.slow
def test_no_pair_is_found_where_the_controls_explain_the_price(loans, tmp_path):
    result = run(loans.assign(rate=loans.ltv / 10))
    assert result.files.empty
    assert method_of(result, tmp_path)["race"][-2:] == (12, 0)


@pytest.mark.slow
def test_gaps_codes_and_a_control_named_group(loans, tmp_path):
    table = loans.assign(group=loans.ltv.astype(object).mask(loans.index % 2 == 0, "Exempt"), loan_id=range(ROWS))
    table.loc[:99, "product"] = None
    result = run(table, given=["fico", "group"], data={"codes": {"group": ["Exempt"]}})
    ids = result.files.id.astype(int)
    assert min(*ids, *result.files.matched_id.astype(int)) >= 100
    assert list(result.files["group (column)"]) == list(table.group[ids])
    assert method_of(result, tmp_path)["Left out"][0].endswith(" 100.")


@pytest.mark.parametrize(("last", "message"), [(None, "no 'loan_id' in 1 of"), ("00731" + "0" * 15, "duplicates")])
def test_a_missing_or_repeated_id_is_refused(loans, last, message):
    with pytest.raises(InputError, match=f"files.id: .*{message}"):
        run(loans.assign(loan_id=[*loans.loan_id[:-1], last]))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"split": {"key": "loan_id"}}, "needs a pooled table"),
        ({"review": None}, r"needs \[review\]"),
        ({"parity": {}}, "needs parity.given or parity.absorb"),
        ({"parity": {"given": ["Loan_ID"]}}, "no other role"),
        ({"files": {"id": "loan_id", "exact": ["race"]}}, "cannot be equal"),
    ],
)
def test_settings_that_cannot_give_pairs_are_refused(change, reason):
    data = {"path": "loans.csv", "sensitive": ["race"], "target": "repaid"}
    settings = {"data": data, "review": {"score": "rate"}, "parity": {"given": ["fico"]}, "files": FILES}
    with pytest.raises(InputError, match=reason):
        validate(settings | change, "loans.toml")


def test_no_pair_is_found_where_the_price_is_a_step_function_of_the_control():
    rng = np.random.default_rng(0)
    black = rng.random(3000) < 0.3
    fico = np.where(black, rng.normal(630, 30, 3000), rng.normal(740, 30, 3000)).round()
    apr = np.select([fico < 600, fico < 640, fico < 680, fico < 720], [14.0, 10.0, 7.0, 6.0], 5.5)
    table = pd.DataFrame({"race": np.where(black, "Black", "White"), "fico": fico, "apr": apr})
    assert review("apr", table, sensitive="race", favourable="low", given=["fico"], settings={"files": {}}).files.empty


def test_binned_controls_are_matched_on_their_real_values(loans, tmp_path):
    table = loans.assign(amount=np.random.default_rng(3).lognormal(12, 1, ROWS).round())
    bins = {"ltv": [60], "amount": [50_000]}
    files = {"within": {"LTV": 2.5, "fico": 100}}
    result = run(table, given=["fico", "ltv", "amount", "product"], data={"bins": bins}, files=files)
    pairs = result.files
    assert len(pairs) > 10
    assert (pairs.ltv - pairs.matched_ltv).abs().round(6).max() <= 2.5
    assert 30 < (pairs.fico - pairs.matched_fico).abs().max() <= 100
    assert (pairs.amount / pairs.matched_amount).between(0.8, 1.25).all()
    assert (pairs["product"] == pairs.matched_product).all()
    assert method_of(result, tmp_path)["Within: ltv"][0] == "The two files differ by at most 2.5."


def test_a_tolerance_says_whether_levels_may_differ(loans):
    pairs = run(loans, given=["fico", "product"], files={"within": {"product": 1, "dealer": 0}}).files
    assert (pairs.dealer == pairs.matched_dealer).all()
    assert (pairs["product"] != pairs.matched_product).any()


def test_a_row_number_serves_for_an_id_and_further_columns_are_shown(loans):
    table = loans.assign(
        rate=loans.rate.mask(loans.index % 7 == 0), fee=loans.ltv.astype(str).mask(loans.ltv > 90, "x")
    )
    pairs = run(table, files={"show": ["loan_id", "fee", "FICO"]}).files
    assert len(pairs) > 10
    for prefix in ("", "matched_"):
        files = table.iloc[pairs[f"{prefix}id"].astype(int) - 1]
        assert list(pairs[f"{prefix}loan_id"]) == list(files.loan_id)
        assert list(pairs[f"{prefix}fee"] == "x") == list(files.fee == "x")


@pytest.mark.parametrize(
    ("files", "message"),
    [({"within": {"fic": 5}}, "files.within: 'fic' is no control"), ({"show": ["fic"]}, "files.show: .*no column")],
)
def test_a_misspelt_column_is_refused(loans, files, message):
    with pytest.raises(InputError, match=message):
        run(loans, files=files)
