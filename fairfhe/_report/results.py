"""The files that an audit leaves behind."""

from collections.abc import Mapping
from pathlib import Path

from .._files import as_json, write_files
from .base import Json
from .folder import FILE_REVIEW
from .matched_files import MatchedFiles
from .page import render
from .record import Report
from .workbook import workbook


def save_results(
    folder: Path,
    report: Json,
    model: Json | None,
    alternatives: Mapping[str, Json],
    matched: MatchedFiles | None = None,
) -> list[str]:
    """Writes the results, with report.json last, so that a folder that has it is complete. Returns their names."""
    record = Report.model_validate(report)
    files: dict[str, str | bytes] = {path: as_json(each) for path, each in alternatives.items()}
    if model:
        files["model.json"] = as_json(model)
    if matched:
        files[FILE_REVIEW] = matched.as_xlsx()
    files["report.html"] = render(record)
    files["report.xlsx"] = workbook(record)
    files["report.json"] = as_json(report)
    write_files(folder, files)
    return list(files)
