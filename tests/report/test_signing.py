"""A result's scenario, manifest and signature, and computing its figures again."""

import json
import shutil
import stat
from datetime import date, timedelta

import pytest
import tomli
from fairfhe.actors import AuditResult, review

from fairfhe import InputError
from fairfhe._errors import ChangedError
from fairfhe._files import CHECKPOINT
from fairfhe._jobs.rerun import Rerun
from fairfhe._records.report import Report
from fairfhe._report.manifest import read_manifest, write_manifest
from fairfhe._report.results import save_results, scenario_text
from fairfhe._report.signing import create_signing_keys, sign_result, verify_result
from fairfhe._scenario.loading import bundled, load, validate
from tests.support.commands import fairfhe
from tests.support.parties import run_comp, task_from_files
from tests.support.paths import ROOT
from tests.support.tables import divide, loans

SETTINGS = {"data": {"path": "loans.csv", "sensitive": ["race"]}, "review": {"score": "approved"}}


def decisions():
    return loans().assign(approved=lambda frame: (frame.y > frame.y.median()).astype(int)).drop(columns="y")


def reviewed_in(folder, **tables):
    return run_comp(task_from_files(validate(SETTINGS | tables, "test"), folder), None).report


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    decisions().to_csv(folder / "loans.csv", index=False)
    report = reviewed_in(folder)
    save_results(folder / "out", report, None, {"alternatives/one.json": {"coef": 1}}, origin=folder)
    create_signing_keys(folder / "ours")
    create_signing_keys(folder / "theirs")
    return folder, report


@pytest.fixture
def unsigned(home, tmp_path):
    return shutil.copytree(home[0] / "out", tmp_path / "out")


@pytest.fixture
def signed(home, unsigned):
    sign_result(unsigned, home[0] / "ours.signing_secret")
    return unsigned


def problems(folder, signer=None):
    return " ".join(verify_result(folder, signer).problems)


def differences(folder, *moved):
    return Rerun(None, moved).differences(folder, read_manifest(folder))


def files_of(folder):
    return [path for path in sorted(folder.rglob("*")) if path.is_file()]


def test_a_changed_byte_of_any_file_is_named(home, signed):
    assert len(files_of(signed)) == 7
    for signer in (None, home[0] / "ours.signing"):
        assert not problems(signed, signer)
        for path in files_of(signed):
            content = path.read_bytes()
            for place in range(0, len(content), len(content) // 12):
                path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
                assert path.name in problems(signed, signer)
            path.write_bytes(content + b"\n")
            assert path.name in problems(signed, signer)
            path.write_bytes(content)


def test_a_file_that_is_removed_renamed_or_a_link_is_named(signed, tmp_path):
    for path in files_of(signed):
        aside = path.rename(tmp_path / "aside")
        assert path.name in problems(signed)
        path.symlink_to(aside)
        assert path.name in problems(signed)
        path.unlink()
        renamed = aside.rename(path.with_name(path.name.replace(".", ".2.")))
        assert path.name in problems(signed)
        assert renamed.name in problems(signed)
        renamed.rename(path)
    assert not problems(signed)
    (signed / "alternatives").rename(tmp_path / "aside")
    (signed / "alternatives").symlink_to(tmp_path / "aside")
    assert "alternatives/one.json was removed" in problems(signed)


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "alternatives/two.json", "new/deep/file", CHECKPOINT])
def test_an_added_file_is_named(signed, name):
    (signed / name).parent.mkdir(parents=True, exist_ok=True)
    (signed / name).touch()
    assert problems(signed) == f"{name} was added."


def test_a_signer_needs_their_own_signature(home, unsigned):
    ours = home[0] / "ours.signing"
    assert "not signed" in problems(unsigned, ours)
    sign_result(unsigned, home[0] / "theirs.signing_secret")
    assert "another key" in problems(unsigned, ours)
    sign_result(unsigned, home[0] / "ours.signing_secret")
    assert not problems(unsigned, ours)
    shorter = read_manifest(unsigned)
    del shorter.files["report.html"]
    (unsigned / "report.html").unlink()
    (unsigned / "manifest.json").write_bytes(shorter.as_bytes())
    assert "is not the signature" in problems(unsigned, ours)
    with pytest.raises(ChangedError, match="manifest.sig"):
        sign_result(unsigned, home[0] / "ours.signing_secret")


@pytest.mark.parametrize("path", ["../loans.csv", "/loans.csv", "alternatives/../../loans.csv"])
def test_a_manifest_cannot_lead_out_of_its_folder(unsigned, path):
    manifest = read_manifest(unsigned)
    manifest.files[path] = "0" * 64
    (unsigned / "manifest.json").write_bytes(manifest.as_bytes())
    assert "not the manifest of a result" in problems(unsigned)


def test_keys_are_private_are_never_replaced_and_are_not_taken_for_each_other(home, unsigned):
    public, secret = home[0] / "ours.signing", home[0] / "ours.signing_secret"
    before = secret.read_bytes()
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    with pytest.raises(InputError, match="exists already"):
        create_signing_keys(home[0] / "ours")
    assert secret.read_bytes() == before
    with pytest.raises(InputError, match="as a .signing_secret file"):
        sign_result(unsigned, public)
    with pytest.raises(InputError, match="as a .signing file"):
        verify_result(unsigned, secret)


def test_the_users_own_files_stay_and_are_no_part_of_the_result(home, tmp_path):
    own = ["manifest.json", "notes.txt", "scenario.toml"]
    for name in (*own, CHECKPOINT):
        (tmp_path / name).write_text("mine")
    save_results(tmp_path, home[1], None, {}, origin=home[0])
    (tmp_path / CHECKPOINT).unlink()
    manifest = sign_result(tmp_path, home[0] / "ours.signing_secret")
    assert (manifest.name, manifest.scenario, manifest.others) == ("manifest.2.json", "scenario.2.toml", own)
    assert [(tmp_path / name).read_text() for name in own] == ["mine"] * 3
    assert not problems(tmp_path, home[0] / "ours.signing")
    assert not differences(tmp_path)


def test_a_programmes_signature_covers_its_reviews(home, unsigned, tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps({"reviews": [{"folder": "out", "verdict": "made up"}]}))
    (tmp_path / CHECKPOINT).touch()
    write_manifest(tmp_path, home[1].data, keeps_checkpoint=True)
    with pytest.raises(InputError, match="is part of"):
        sign_result(unsigned, home[0] / "ours.signing_secret")
    sign_result(tmp_path, home[0] / "ours.signing_secret")
    assert not problems(unsigned)
    (found,) = differences(tmp_path)
    assert found.startswith("summary.json: the verdict of out is stored as made up")
    (unsigned / "report.html").write_text("All is well.")
    assert problems(tmp_path) == "out/report.html was changed."


def test_the_scenario_has_every_default_but_an_unstated_direction(home, unsigned, tmp_path):
    again = load(unsigned / "scenario.toml")
    assert again.data.path == str(home[0] / "loans.csv")
    assert "seed" in again.parity.model_fields_set
    assert "favourable" not in again.parity.model_fields_set
    save_results(tmp_path / "stated", reviewed_in(home[0], parity={"favourable": "high"}), None, {})
    assert "favourable" in load(tmp_path / "stated/scenario.toml").parity.model_fields_set


def test_settings_come_back_from_their_text():
    entry = {"kind": "proxy", "owner": 'A "B"\\', "reason": "x\ny\x1b", "until": date(2030, 1, 2)}
    odd = {"pricing": {}, "policy": {"air": (0.8, 0.7), "accepted": [entry]}}
    reviews = [tomli.loads(path.read_text()) for path in bundled().values()]
    for settings in (SETTINGS | odd, *(each for each in reviews if "reviews" not in each)):
        scenario = validate(settings, "test")
        text = scenario_text(scenario.model_dump(mode="json", by_alias=True))
        assert validate(tomli.loads(text), "test").model_dump() == scenario.model_dump()


def test_a_rerun_finds_edited_figures_under_a_new_manifest(home, tmp_path):
    stored = home[1].as_dict()
    stored["figures"][0]["value"] += 0.001
    save_results(tmp_path, Report.model_validate(stored), None, {}, origin=home[0])
    assert not problems(tmp_path)
    (found,) = differences(tmp_path)
    assert found.startswith("report.json: `value` of (race")


def test_a_rerun_needs_the_same_data_wherever_it_is(home, tmp_path):
    save_results(tmp_path / "out", home[1], None, {}, origin=tmp_path)
    with pytest.raises(InputError, match="--data FILE"):
        differences(tmp_path / "out")
    (tmp_path / "loans.csv").write_bytes((home[0] / "loans.csv").read_bytes() + b"\n")
    assert "loans.csv was changed" in differences(tmp_path / "out")[0]
    assert not differences(tmp_path / "out", home[0] / "loans.csv")


def test_an_acceptance_that_has_expired_is_no_change_of_figures(home, tmp_path):
    figure = next(each for each in home[1].figures if each.measure == "air" and each.value < 1)
    entry = {"kind": "disparity", "sensitive": "race", "group": figure.group, "down_to": 0.0, "owner": "A"}
    entry |= {"reason": "B", "until": date.today() + timedelta(2)}
    stored = reviewed_in(home[0], policy={"air": 1.0, "accepted": [entry]}).as_dict()
    assert any(each.get("accepted") for each in stored["figures"])
    stored["scenario"]["policy"]["accepted"][0]["until"] = "2020-01-01"
    save_results(tmp_path, Report.model_validate(stored), None, {}, origin=home[0])
    assert not differences(tmp_path)


def test_results_from_python_and_from_earlier_releases_verify(tmp_path):
    review("approved", decisions(), sensitive="race").save(tmp_path / "frame")
    assert not problems(tmp_path / "frame")
    with pytest.raises(InputError, match="DataFrame"):
        differences(tmp_path / "frame")
    stored = json.loads(min((ROOT / "tests/release_53c1bbe").rglob("report.json")).read_text())
    AuditResult(stored, None).save(tmp_path / "old")
    assert not problems(tmp_path / "old")
    assert load(tmp_path / "old/scenario.toml").parity.form == "linear"


@pytest.mark.slow
def test_a_split_review_is_signed_and_computed_again_by_the_commands(home, tmp_path):
    divide(tmp_path, decisions(), ["race"])
    tables = {"data": {"path": "comp.csv", "sensitive": ["race"]}, "split": {"key": "id", "ml_path": "ml.csv"}}
    (tmp_path / "review.toml").write_text(scenario_text(SETTINGS | tables))
    assert fairfhe("run", "review.toml", "--out", "out", "--workers", 1, cwd=tmp_path).returncode == 0
    sign_result(tmp_path / "out", home[0] / "ours.signing_secret")
    (tmp_path / "ml.csv").rename(tmp_path / "moved.csv")
    with pytest.raises(InputError, match="`fairfhe comp`"):
        differences(tmp_path / "out")
    done = fairfhe("verify", "out", "--rerun", "--data", "moved.csv", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "accidents only" in done.stdout
    assert "the same figures" in done.stdout
    done = fairfhe("verify", "out", "--signer", home[0] / "theirs.signing", cwd=tmp_path)
    assert (done.returncode, "another key" in done.stderr) == (3, True)
