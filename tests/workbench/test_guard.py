"""The workbench answers only its own pages, and keeps to its folder."""

import httpx
import pytest
from fairfhe.actors._workbench.folder import Folder

from fairfhe import InputError

MARKUP = "<img src=x onerror=alert(1)>"


def request(method, address, **options):
    return httpx.request(method, address, trust_env=False, **options)


def test_a_request_without_the_secret_or_for_another_host_or_from_another_origin_is_refused(address):
    origin = address.removesuffix("/secret/")
    assert request("GET", address).status_code == 200
    for path in ("/", "/secre/", "/secrets/", "/workbench.js", "/x/secret/", "/é/"):
        assert request("GET", origin + path).status_code == 403
    for headers in ({"Host": "lender.example"}, {"Origin": "http://lender.example"}, {"Origin": "null"}):
        assert request("GET", address, headers=headers).status_code == 403


def test_only_the_workbenchs_own_form_adds_a_file_and_only_inside_the_folder(address, tmp_path):
    files, own = {"file": ("../../loans.csv", b"a,b\n1,2\n")}, {"Origin": address.removesuffix("/secret/")}
    for headers in ({}, {"Origin": "http://127.0.0.1:1"}):
        assert request("POST", f"{address}add", files=files, headers=headers).status_code == 403
    assert list(tmp_path.iterdir()) == []
    for _ in range(2):
        assert request("POST", f"{address}add", files=files, headers=own).status_code == 303
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["loans-2.csv", "loans.csv"]


@pytest.mark.parametrize("name", ["../outside.csv", "a/../../outside.csv", "link.csv", "ABSOLUTE"])
def test_no_path_leaves_the_folder(tmp_path, name):
    inside, outside = tmp_path / "inside", tmp_path / "outside.csv"
    inside.mkdir()
    outside.write_text("race\nWhite\n")
    (inside / "link.csv").symlink_to(outside)
    name, folder = name.replace("ABSOLUTE", str(outside)), Folder(inside)
    (inside / "review.toml").write_text(f"[[reviews]]\ndata.path = '{name}'\n")
    for read in (lambda: folder.path(name), lambda: folder.settings("review.toml")):
        with pytest.raises(InputError, match="outside the workbench's folder"):
            read()
    assert folder.contents().tables == []


def test_an_edit_keeps_the_comments_and_notices_a_change_made_outside(tmp_path):
    path, folder = tmp_path / "review.toml", Folder(tmp_path)
    path.write_text("# Ours\n[parity]\ncut_off = 600  # since May\n")
    version = folder.version(path.name)
    with folder.editing(path.name, version) as document:
        document["parity"]["cut_off"] = 620
    assert path.read_text() == "# Ours\n[parity]\ncut_off = 620  # since May\n"
    with pytest.raises(InputError, match="was changed after"), folder.editing(path.name, version):
        pass


def test_markup_in_a_files_name_stays_text(address, tmp_path):
    (tmp_path / f"{MARKUP}.csv").write_text("a\n1\n")
    page = request("GET", address).text
    assert "&lt;img src=x" in page
    assert MARKUP not in page
