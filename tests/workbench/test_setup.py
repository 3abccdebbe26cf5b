"""From a raw export to a scenario that is ready to run, in a browser."""

import numpy as np
import pandas as pd
import pytest
import tomlkit
from fairfhe.actors._init import describe, require_runnable
from fairfhe.actors._workbench.questions import unanswered

from fairfhe._drafting.plan import DraftOptions
from fairfhe._scenario.loading import load
from fairfhe._scenario.programme import load_programme
from fairfhe._tables.files import read_table

pytestmark = pytest.mark.slow
MARKUP = "<img src=x>"


@pytest.fixture
def loans(tmp_path):
    random, rows = np.random.default_rng(0), 600
    loans = pd.DataFrame(
        {
            "loan_id": [f"L{row}" for row in range(rows)],
            "result": random.choice(["A", "B", MARKUP], rows),
            "decision": random.choice(["approved", "denied"], rows),
            "cohort": random.choice(["north", "south"], rows),
            "income": random.normal(60, 9, rows).round(1),
            "colour_of_car": np.resize(["red", "blue", "green"], rows),
            MARKUP: random.normal(size=rows).round(2),
        }
    )
    loans.to_csv(tmp_path / "loans.csv", index=False)
    return loans


def press(tab, name, within=None):
    with tab.expect_navigation():
        (within or tab).get_by_role("button", name=name).click()


def test_an_export_becomes_a_scenario_that_a_run_takes(tab, address, tmp_path, loans):
    path = tmp_path / "loans-review.toml"
    tab.goto(f"{address}table?table=loans.csv")
    tab.get_by_label("Column to review").select_option("result")
    press(tab, "Draft the review")
    approving = tab.get_by_role("group", name="Labels that mean approved")
    assert approving.get_by_role("alert").count() == 1
    approving.get_by_label("A", exact=True).check()
    tab.get_by_label("Which way is good").select_option("high")
    press(tab, "Draft the review")
    tab.get_by_role("group", name="Sensitive columns").get_by_label("cohort").check()
    press(tab, "Draft the review")
    assert unanswered(tomlkit.parse(path.read_text()))

    tab.get_by_role("group", name="Held equal").get_by_label(MARKUP).check()
    tab.get_by_label("Owner").fill("Fair lending")
    press(tab, "Confirm", tab.locator("section", has_text="Needs your answer").first)
    while (waiting := tab.locator("section", has_text="Needs your answer")).count():
        press(tab, "Confirm", waiting.first)
    assert unanswered(tomlkit.parse(path.read_text())) == []
    assert tab.locator("img").count() == 0

    tab.goto(f"{address}columns?scenario={path.name}&column=colour_of_car")
    tab.get_by_label("Role").select_option("Left out")
    tab.get_by_role("checkbox", name="red").check()
    tab.get_by_role("checkbox", name="blue").check()
    press(tab, "Save")
    assert "leave 400 of 600 rows" in tab.inner_text("main")

    tab.goto(f"{address}settings?scenario={path.name}")
    before, ratio = path.read_text(), tab.get_by_label("Lowest ratio of approval rates")
    ratio.fill("80")
    press(tab, "Save")
    assert (ratio.input_value(), path.read_text()) == ("80", before)
    assert tab.locator(".field", has=ratio).get_by_role("alert").count() == 1
    ratio.fill("0.9 0.8")
    press(tab, "Go on to the run")
    scenario = load(path)
    assert ("/run?" in tab.url, scenario.report.owner) == (True, "Fair lending")
    assert (scenario.policy.air, scenario.review.approved) == ((0.9, 0.8), ["A"])
    assert scenario.parity.given == ["income", MARKUP]
    assert "colour_of_car" not in scenario.data.features
    assert path.read_text().startswith(before)
    require_runnable(path.read_text(), read_table(tmp_path / "loans.csv"), None)


def test_a_programme_gains_changes_and_loses_a_review(tab, address, tmp_path, loans):
    path = tmp_path / "all.toml"
    path.write_text(
        '# Ours\n[data]\npath = "loans.csv"\nsensitive = ["cohort"]  # since May\n\n[[reviews]]\nname = "First"\n'
        'review.score = "decision"\nreview.approved = ["approved"]\ndata.only.result = ["A"]\nparity.form = "linear"\n'
    )
    tab.goto(f"{address}settings?scenario=all.toml")
    tab.get_by_text("Add or remove a review").click()
    tab.get_by_label("New review's name").fill(MARKUP)
    press(tab, "Add")
    tab.get_by_label("Lowest ratio of approval rates").fill("0.9")
    tab.get_by_role("group", name="Held equal").get_by_label("income").check()
    tab.get_by_label("Repeat this review for each").select_option("colour_of_car")
    press(tab, "Save")
    tab.goto(tab.url.replace("settings?", "columns?column=income&"))
    tab.get_by_label("Keep only the rows from").fill("50")
    tab.get_by_label("Cut into bands at").fill("55\n65")
    press(tab, "Save")
    assert [entry.each for entry in load_programme(path).entries] == [None, "colour_of_car"]
    first, second = load_programme(path).scenarios
    assert (first.policy.air, first.parity.given, first.data.range) == (0.8, [], {})
    assert (second.policy.air, second.parity.given, second.parity.form) == (0.9, ["income"], "linear")
    assert second.data.bins == {"income": [55, 65]}
    assert (second.data.range["income"].start, second.data.only) == (50, {"result": ["A"]})
    tab.goto(f"{address}settings?scenario=all.toml&review=First&error=parity.cluster: too few.")
    assert tab.locator(".field", has_text="not independent").get_by_role("alert").is_visible()
    tab.get_by_text("Add or remove a review").click()
    press(tab, "Remove")
    assert [entry.name for entry in load_programme(path).entries] == [MARKUP]
    assert "# since May" in path.read_text()


def test_a_catalogue_drafts_for_split_data_and_an_edit_reaches_the_file_for_ml(tab, address, tmp_path, loans):
    loans[["loan_id", "decision", "income", "colour_of_car"]].to_csv(tmp_path / "ml.csv", index=False)
    loans[["loan_id"]].assign(race=np.resize(["White", "Black"], 600)).to_csv(tmp_path / "people.csv", index=False)
    describe(tmp_path / "ml.csv", tmp_path / "ml.json", DraftOptions(score="decision"), None, None, programme=False)
    tab.goto(f"{address}table?table=people.csv")
    tab.get_by_text("Another sheet or header row").click()
    tab.get_by_label("Or add a catalogue").set_input_files(tmp_path / "ml.json")
    press(tab, "Read again")
    assert tab.get_by_label("Column to review").input_value() == "decision"
    press(tab, "Draft the review")
    for_ml = tmp_path / "people-review.for-ml.toml"
    assert "colour_of_car" in for_ml.read_text()
    tab.goto(f"{address}columns?scenario=people-review.toml&column=colour_of_car")
    tab.get_by_label("Role").select_option("Left out")
    press(tab, "Save")
    assert "colour_of_car" not in for_ml.read_text()


def test_a_workbook_is_drafted_and_no_way_out_of_the_questions_loses_an_edit(tab, address, tmp_path, loans):
    people = loans[["decision", "income"]].assign(
        race=np.resize(["White", "Black", "White"], 600), ethnicity=np.resize(["Not Hispanic"] * 3 + ["Hispanic"], 600)
    )
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        loans.to_excel(book, sheet_name="Old", index=False)
        people.to_excel(book, sheet_name="New", index=False, startrow=2)
    tab.goto(f"{address}table?table=book.xlsx&sheet=Old")
    tab.get_by_text("Another sheet or header row").click()
    tab.get_by_label("Sheet", exact=True).fill("New")
    tab.get_by_label("Header row").fill("3")
    press(tab, "Read again")
    press(tab, "Draft the review")
    path, reference = tmp_path / "book-review.toml", tab.get_by_label("Reference group for race and ethnicity")
    assert (load(path).data.sheet, load(path).review.score) == ("New", "decision")
    waiting = unanswered(tomlkit.parse(path.read_text()))
    reference.select_option("Black")
    with tab.expect_navigation():
        tab.get_by_label("Owner").press("Enter")
    assert load(path).parity.reference == {"race and ethnicity": "Black"}
    assert unanswered(tomlkit.parse(path.read_text())) == waiting
    assert tab.get_by_role("link", name="Held equal").first.get_attribute("href").endswith("#parity.given")
    tab.get_by_label("Period").fill("2025")
    with tab.expect_navigation():
        tab.get_by_role("link", name="2. Columns").click()
    assert load(path).report.period == "2025"
    assert "Black (33%)" in tab.get_by_role("row", name="race and ethnicity Sensitive").inner_text()


def test_a_redlining_screen_changes_its_lender(tab, address, tmp_path, loans):
    path = tmp_path / "screen.toml"
    path.write_text(
        '[data]\npath = "loans.csv"\n[redlining]\nlender = { column = "result", is = "A" }\n'
        'minority_share = "income"\narea = "cohort"\n'
    )
    tab.goto(f"{address}settings?scenario=screen.toml")
    tab.get_by_text("Redlining", exact=True).click()
    tab.get_by_label("The examined lender").fill("B")
    tab.get_by_label("Peers").fill("A")
    press(tab, "Save")
    assert (load(path).redlining.lender.name, load(path).redlining.peers) == ("B", ["A"])
