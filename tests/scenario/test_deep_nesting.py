"""A scenario whose values are nested beyond what can be parsed."""

import pytest

from fairfhe import InputError
from fairfhe._scenario.loading import load


@pytest.mark.parametrize("depth", [399, 401, 5000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ("{a = ", "}")])
def test_deep_nesting_is_refused(tmp_path, depth, opening, closing):
    path = tmp_path / "deep.toml"
    path.write_text(f"[data]\npath = {opening * depth}1{closing * depth}\n")
    with pytest.raises(InputError, match=r"nested too deeply|data\.path: Input should be a valid string"):
        load(path)
