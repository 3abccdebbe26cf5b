"""Opens a stored folder of results, so that the frozen tests need not name the code that does it."""

import json

from fairfhe.actors import AuditResult
from fairfhe.model import Model


def opened(folder, alternatives=None):
    """The result that `audit` or `review` would have returned for the run that wrote this folder."""
    model = folder / "model.json"
    report = json.loads((folder / "report.json").read_text())
    return AuditResult(report, Model.load(model) if model.exists() else None, alternatives or {})
