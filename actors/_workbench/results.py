"""The pages of a result: its findings, its own report, its files, its signature, and its comparison with others."""

import io
import zipfile
from pathlib import Path
from urllib.parse import quote

from starlette.responses import FileResponse, HTMLResponse, Response

from fairfhe._errors import InputError
from fairfhe._files import FILE_REVIEW
from fairfhe._records.report import Finding
from fairfhe._report.page import sections_on
from fairfhe._report.signing import create_signing_keys, sign_result, verify_result
from fairfhe._report.summary import DISCLAIMER, open_matters

from .._verify import assurances
from .decisions import can_match_files, entries_for
from .folder import Folder
from .pages import Visit, route
from .runs import RESULTS, Run, is_finished
from .stored import StoredResult

# This stands before a stored page, so nothing in that can undo it. The frame that shows the page forbids scripts too.
_INERT = (
    b'<!DOCTYPE html><meta http-equiv="Content-Security-Policy" '
    b"content=\"default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'\">"
)


def result_page(visit: Visit) -> Response:
    result = StoredResult(visit.folder, visit["result"])
    if not is_finished(result.path) and "compare.html" in result.files:
        return visit.go_to("report", result=result.name, file="compare.html")
    report = None if result.summary else result.report
    page = result.file("report.html").read_text("utf-8", "replace") if "report.html" in result.files else ""

    def sections(finding: Finding) -> dict[str, str]:
        return {key: title for key, title in sections_on(finding, result.report).items() if f'id="{key}"' in page}

    names = {
        "result": result,
        "report": report,
        "page": "report.html" if report else "summary.html",
        "sections": sections,
        "entries_for": entries_for,
        "doubts": open_matters(report) if report else [],
        "disclaimer": DISCLAIMER,
        "has_pairs": bool(report and report.scenario.files and FILE_REVIEW in result.files),
        "can_match": bool(report and result.scenario and can_match_files(report.scenario)),
        "secret_keys": _keys(visit.folder, ".signing_secret"),
        "public_keys": _keys(visit.folder, ".signing"),
    }
    return visit.page("result.html", names)


def report_page(visit: Visit) -> Response:
    result = StoredResult(visit.folder, visit["result"])
    address = f"stored/{quote(visit.folder.name(_own_file(result, visit['file'])))}#{quote(visit.get('at'))}"
    return visit.page("framed.html", {"result": result, "file": visit["file"], "address": address})


def stored_page(visit: Visit) -> Response:
    """A page at an address that mirrors its path, so that its links to other pages work."""
    path = visit.folder.path(visit.request.path_params["path"])
    if path.suffix != ".html" or not path.is_file():
        raise InputError(f"{path.name} is no page of a result.")
    return HTMLResponse(_INERT + path.read_bytes())


def download(visit: Visit) -> Response:
    result = StoredResult(visit.folder, visit["result"])
    if name := visit.get("file"):
        path = _own_file(result, name)
        return FileResponse(path, media_type="application/octet-stream", filename=path.name)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in result.files:
            archive.write(result.file(name), f"{result.path.name}/{name}")
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(result.path.name)}.zip"}
    return Response(content.getvalue(), media_type="application/zip", headers=headers)


def _own_file(result: StoredResult, name: str) -> Path:
    if name not in result.files:
        raise InputError(f"{result.name} has no file {name!r}.")
    return result.file(name)


def _keys(folder: Folder, suffix: str) -> list[str]:
    return sorted(path.name for path in folder.root.glob(f"*{suffix}") if not path.is_symlink())


def sign(visit: Visit) -> Response:
    folder = visit.folder
    if visit.get("key"):
        secret = folder.path(visit["key"])
    else:
        _, secret = create_signing_keys(folder.unused("compliance", ".signing").with_suffix(""))
    sign_result(folder.path(visit["result"]), secret)
    public = folder.path(secret.with_suffix(".signing"))
    return visit.go_to("verify", result=visit["result"], signer=folder.name(public) if public.is_file() else None)


def verify(visit: Visit) -> Response:
    name, signer = visit["result"], visit.get("signer")
    found = verify_result(visit.folder.path(name), visit.folder.path(signer) if signer else None)
    said = found.problems
    if found.manifest and not said:
        said = list(assurances(Path(name), found.manifest, Path(signer) if signer else None))
    return visit.page("verify.html", {"name": name, "signer": signer, "holds": not found.problems, "said": said})


def choose_results(visit: Visit) -> Response:
    folder = visit.folder
    results = [StoredResult(folder, name) for name in folder.contents().results if is_finished(folder.path(name))]
    return visit.page("comparing.html", {"results": results, "chosen": visit.all("result")})


def compare(visit: Visit) -> Response:
    folder = visit.folder
    results = [StoredResult(folder, name) for name in reversed(visit.all("result"))]  # which are listed newest first
    if len(results) < 2:
        raise InputError("Choose at least two results.")
    results.sort(key=lambda each: (each.summary or each.report).created)
    out = folder.name(folder.unused(f"{RESULTS}/comparison"))
    run = Run(folder, ["compare", f"--out={out}", "--", *(folder.name(each.path) for each in results)])
    run.wait()
    if run.error:
        raise InputError(run.error)
    return visit.go_to("report", result=out, file="compare.html")


ROUTES = [
    route("result", result_page),
    route("report", report_page),
    route("stored/{path:path}", stored_page),
    route("download", download),
    route("sign", sign, "POST"),
    route("verify", verify),
    route("compare", choose_results),
    route("compare", compare, "POST"),
]
