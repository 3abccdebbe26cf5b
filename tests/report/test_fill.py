"""Pages share their compiled templates, and nothing else."""

import pytest
from jinja2 import Environment, UndefinedError

from fairfhe._report.page import fill


def test_a_template_is_compiled_once_and_keeps_no_names(monkeypatch):
    assert "First" in fill("head.html", {"title": "First"})
    monkeypatch.delattr(Environment, "compile")
    assert "Second" in fill("head.html", {"title": "Second"})
    with pytest.raises(UndefinedError, match="title"):
        fill("head.html", {})
