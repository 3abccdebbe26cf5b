"""A table's page, which shows what the file holds and drafts a scenario for it."""

import re
from pathlib import Path

import tomli
from starlette.responses import Response

from fairfhe._drafting import hmda
from fairfhe._drafting.catalogue import Catalogue, load_catalogue
from fairfhe._drafting.joining import MlFile
from fairfhe._drafting.plan import DraftOptions
from fairfhe._errors import InputError
from fairfhe._files import write_files
from fairfhe._split.wanted import wanted_by
from fairfhe._tables.table import Table
from fairfhe._types import Favourable

from .._init import drafted, ml_part_path, require_runnable
from .contents import SAMPLE_ROWS, contents, label_counts, likely_to_review
from .pages import Visit, route

# A refusal names the option or the setting that settles it. Each has a field here.
_OPTION = re.compile(r"(?:--|`data\.)(score|positive|favourable|sensitive|key|sheet|header_row|programme)\b`?")
_LABELS = {
    "score": "Column to review",
    "positive": "Labels that mean approved",
    "favourable": "Which way is good",
    "sensitive": "Sensitive columns",
    "key": "Column that joins the two files",
    "sheet": "Sheet",
    "header_row": "Header row",
    "programme": "Draft the usual programme",
    "catalogue": "Catalogue from ML",
}
_DIRECTIONS: dict[str, Favourable] = {"high": "high", "low": "low"}


def table_page(visit: Visit) -> Response:
    return _page(visit, visit.get("catalogue"), {})


def draft(visit: Visit) -> Response:
    catalogue_name = visit.get("catalogue")
    if upload := visit.upload("upload"):
        path = visit.folder.unused("catalogue", ".json")
        write_files(path.parent, {path.name: upload.file.read()})
        catalogue_name = path.name
    if upload or visit.get("action") == "read":
        return _page(visit, catalogue_name, {})
    try:
        return visit.go_to("scenario", scenario=_write_draft(visit, catalogue_name))
    except InputError as error:
        return _page(visit, catalogue_name, _beside_its_field(error, "score"))


def _write_draft(visit: Visit, catalogue_name: str) -> str:
    is_programme, name = visit.get("action") == "programme", visit.folder.name(Path(visit["table"]))
    options = DraftOptions(
        score=visit.get("score") or None,
        sensitive=tuple(visit.all("sensitive")),
        positive=tuple(visit.all("positive")) if visit.get("labels_of") == visit.get("score") else (),
        favourable=_DIRECTIONS.get(visit.get("favourable")),
        sheet=visit.get("sheet") or None,
        header_row=_header_row(visit),
    )
    if not (options.score or is_programme):
        raise InputError("Choose the column that holds the decision, the score or the price.")
    catalogue = _catalogue(visit, catalogue_name)
    ml = MlFile(catalogue, key=visit.get("key") or None) if catalogue else None
    with visit.folder.table(name, options.sheet, options.header_row) as table:
        _, text = drafted(table, name, options, ml, programme=is_programme)
        if not ml:  # A run frees the columns that it does not read, so it gets a table of its own.
            require_runnable(text, table.keeping(table.names), None)
    stem = Path(name).name.partition(".")[0]
    out = visit.folder.unused(f"{stem}-{'programme' if is_programme else 'review'}", ".toml")
    for_ml = {ml_part_path(out).name: wanted_by(tomli.loads(text), "the draft").as_toml()} if ml else {}
    write_files(out.parent, {out.name: text} | for_ml)
    return out.name


def _header_row(visit: Visit) -> int | None:
    typed = visit.get("header_row").strip()
    if typed and not (typed.isdecimal() and int(typed)):
        raise InputError("`data.header_row` must be a whole number, counted from 1.")
    return int(typed) if typed else None


def _catalogue(visit: Visit, name: str) -> Catalogue | None:
    return load_catalogue(visit.folder.path(name)) if name else None


def _beside_its_field(error: InputError, otherwise: str) -> dict[str, str]:
    named = _OPTION.search(str(error))
    return {named[1] if named else otherwise: _OPTION.sub(lambda option: f"“{_LABELS[option[1]]}”", str(error))}


def _page(visit: Visit, catalogue_name: str, errors: dict[str, str]) -> Response:
    name, catalogue = visit.folder.name(Path(visit["table"])), None
    try:
        catalogue = _catalogue(visit, catalogue_name)
    except InputError as error:
        errors = {"catalogue": str(error)}
    held: dict[str, object] = {"columns": {}}
    try:
        with visit.folder.table(name, visit.get("sheet") or None, _header_row(visit)) as table:
            held = _held(table, catalogue, visit.get("score"))
    except InputError as error:
        errors = _beside_its_field(error, "header_row")
    catalogues = {path.name for path in visit.folder.root.glob("[!.]*.json")} | ({catalogue_name} - {""})
    names = {"visit": visit, "table": name, "errors": errors, "words": _LABELS, "sample_rows": SAMPLE_ROWS}
    names |= {"catalogue": catalogue_name, "catalogues": sorted(catalogues)}
    return visit.page("table.html", names | held, 400 if errors else 200)


def _held(table: Table, catalogue: Catalogue | None, score: str) -> dict[str, object]:
    reviewable = catalogue.names if catalogue else table.names
    ml_labels = {column.name: column.labels for column in catalogue.columns} if catalogue else {}
    prepared = [request.score for part in catalogue.drafts for request in part.requests] if catalogue else []
    likely = list(dict.fromkeys(filter(None, prepared))) if catalogue else likely_to_review(table)
    return {
        "likely": likely,
        "score": score if score in reviewable else next(iter(likely), ""),
        "columns": contents(table),
        "rows": table.rows,
        "notes": list(map(str, table.notes)),
        "reviewable": reviewable,
        "is_hmda": hmda.is_lenders_part(reviewable),
        "labels": ml_labels.get(score) or list(label_counts(table, score, {})),
    }


ROUTES = [route("table", table_page), route("table", draft, "POST")]
