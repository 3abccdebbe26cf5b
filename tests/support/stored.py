"""Opens a stored folder of results, so that the frozen tests need not name the code that does it."""

import json

from fairfhe.actors import AuditResult

from fairfhe.model import Model

# A search no longer sets rows aside to choose on, and the docs of bb123cd show none of these.
OF_CHOOSING = {"on", "choosing_rows", "choosing_auc", "choosing_air"}


def opened(folder, alternatives=None):
    """The result that `audit` or `review` would have returned for the run that wrote this folder."""
    model = folder / "model.json"
    report = json.loads((folder / "report.json").read_text())
    return AuditResult(report, Model.load(model) if model.exists() else None, alternatives or {})


def assert_saved_whole(folder, stored):
    """The report that was saved again in the folder has every stored value. It may have gained fields and notes."""
    _assert_kept(json.loads((folder / "report.json").read_text()), stored, ())


def _assert_kept(saved, stored, path):
    if isinstance(stored, dict):
        for key in stored:
            assert key in saved, (*path, key)
            _assert_kept(saved[key], stored[key], (*path, key))
    elif isinstance(stored, list):
        assert len(saved) == len(stored) or (path[-1] == "notes" and len(saved) > len(stored)), path
        for one, other in zip(saved, stored, strict=False):
            _assert_kept(one, other, path)
    else:
        assert saved == stored, path
