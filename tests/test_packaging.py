"""What the wheel holds."""

import tomli

from tests.support.paths import ROOT


def test_the_wheel_lists_every_package():
    listed = tomli.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [
        path.parent.relative_to(ROOT) for top in ("fairfhe", "actors") for path in (ROOT / top).rglob("__init__.py")
    ]
    found = {"fairfhe." + ".".join(folder.parts) for folder in folders}
    assert {name.replace("fairfhe.fairfhe", "fairfhe") for name in found} <= set(listed)
