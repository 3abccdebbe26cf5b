"""What was decided about a result: accepted findings, and conclusions on matched files. Both go into its scenario."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from typing import Any, get_args
from urllib.parse import quote

import openpyxl
import tomlkit
from starlette.responses import Response
from tomlkit.items import AoT, Table

from fairfhe._errors import InputError
from fairfhe._files import FILE_REVIEW
from fairfhe._records.report import Finding
from fairfhe._scenario.loading import Settings, validate, validated
from fairfhe._scenario.policy import Conclusion, PairConclusion, RegisterEntry
from fairfhe._scenario.programme import is_programme, validate_programme
from fairfhe._scenario.settings import Scenario
from fairfhe._tables.columns import match_key
from fairfhe._verdict.verdict import name_in_register, require_acceptance, terms_of_acceptance

from .pages import Visit, route
from .stored import StoredResult

_ON_A_PAGE = 10  # pairs
_REGISTER, _CONCLUSIONS = ("policy", "accepted"), ("files", "conclusions")


def _scenario_of(result: StoredResult) -> str:
    if result.scenario is None:
        raise InputError(f"This folder has no scenario that {result.name} is known to come from.")
    return result.scenario


def _own_tables(result: StoredResult, settings: Any) -> Any:
    """The tables of a scenario, or those of the review of a programme, from which a result came."""
    line = result.line
    if not line and not is_programme(settings):
        return settings
    for review in settings.get("reviews", []):
        if line and match_key(review.get("name", "")) == match_key(line.name):
            return review
    raise InputError(f"{result.scenario} no longer has the review that {result.name} came from.")


def _listed(result: StoredResult, settings: Settings, table: str, key: str) -> list[Settings]:
    """A list as the result's review has it. One of its own replaces the programme's."""
    shared = settings.get(table, {}).get(key, [])
    return list(_own_tables(result, settings).get(table, {}).get(key, shared))


def _recorded(result: StoredResult, place: tuple[str, str]) -> list[Settings]:
    with suppress(InputError):  # a result can be read without its scenario
        return _listed(result, result.folder.settings(_scenario_of(result)), *place)
    return []


@contextmanager
def _editing(visit: Visit, result: StoredResult) -> Iterator[tuple[Any, Settings]]:
    """Yields the result's own tables, to change, and all the settings as they were. A change must leave them valid."""
    name = _scenario_of(result)
    with visit.folder.editing(name, visit["version"]) as document:
        yield _own_tables(result, document), document.unwrap()
        changed = tomlkit.parse(tomlkit.dumps(document)).unwrap()
        (validate_programme if is_programme(changed) else validate)(changed, name)


def _record(visit: Visit, result: StoredResult, place: tuple[str, str], entry: Settings, old: list[Settings]) -> None:
    """Adds an entry to a list of the scenario, in place of the `old` ones on the same matter."""
    name, key = place
    with _editing(visit, result) as (tables, settings):
        new, is_new = [entry], name not in tables
        table = tables.setdefault(name, tomlkit.table())
        if key not in table:
            new = [*(each for each in _listed(result, settings, *place) if each not in old), entry]
            has_heading = is_new or (isinstance(table, Table) and not table.is_super_table())
            table[key] = tomlkit.aot() if has_heading else tomlkit.array()
        entries = table[key]
        for position in reversed(range(len(entries))):
            if entries[position].unwrap() in old:
                del entries[position]
        for each in new:
            row = tomlkit.table() if isinstance(entries, AoT) else tomlkit.inline_table()
            row.update({key: _inline(value) if isinstance(value, dict) else value for key, value in each.items()})
            entries.append(row)


def _inline(values: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _name_of(result: StoredResult, finding: Finding) -> Settings:
    """An entry for one level of `each` names that level, so that it accepts nothing in the others."""
    name: Settings = name_in_register(finding)
    if result.line is None or result.line.level is None:
        return name
    column = _own_tables(result, result.folder.settings(_scenario_of(result))).get("each")
    return name | {"only": {column: result.line.level}} if column else name


def entries_for(result: StoredResult, finding: Finding) -> list[Settings]:
    """The entries of the scenario's register, as it now is, that name a finding as these pages do."""
    terms = ("owner", "reason", "until", "down_to", "up_to", "words")
    return [
        entry
        for entry in _recorded(result, _REGISTER)
        if {key: entry[key] for key in entry if key not in terms} == _name_of(result, finding)
        and str(entry.get("words", "")) in finding.text
    ]


def _finding(visit: Visit, result: StoredResult) -> Finding:
    numbered = {str(number): each for number, each in enumerate(result.report.findings, 1)}
    if visit["finding"] not in numbered:
        raise InputError(f"{result.name} has no finding {visit['finding']}.")
    return numbered[visit["finding"]]


def accept_page(visit: Visit, error: str = "") -> Response:
    result = StoredResult(visit.folder, visit["result"])
    finding = _finding(visit, result)
    terms, earlier = terms_of_acceptance(finding), next(iter(entries_for(result, finding)), {})
    defaults = {"owner": "", "reason": "", "until": ""} | terms
    names = {
        "result": result,
        "version": visit.folder.version(_scenario_of(result)),
        "number": visit["finding"],
        "finding": finding,
        "given": {key: visit.get(key, str(earlier.get(key, value))) for key, value in defaults.items()},
        "error": error,
    }
    return visit.page("accept.html", names, 400 if error else 200)


def accept(visit: Visit) -> Response:
    result = StoredResult(visit.folder, visit["result"])
    finding = _finding(visit, result)
    given = {key: visit.get(key).strip() for key in (*terms_of_acceptance(finding), "owner", "reason", "until")}
    try:
        name = _name_of(result, finding)
        entry = validated(RegisterEntry, name | given, "")
        require_acceptance(entry, finding, datetime.now(timezone.utc).date())
        stated = name | {key: getattr(entry, key) for key in given}
        _record(visit, result, _REGISTER, stated, entries_for(result, finding))
    except InputError as error:
        return accept_page(visit, str(error))
    return visit.go_to("result", result=result.name)


def can_match_files(scenario: Scenario) -> bool:
    """Whether a scenario that has no [files] could have it."""
    return bool(scenario.review and scenario.parity.held_equal and not (scenario.split or scenario.files))


def match_files(visit: Visit) -> Response:
    result = StoredResult(visit.folder, visit["result"])
    with _editing(visit, result) as (tables, _):
        column = result.report.scenario.data.id
        tables.setdefault("files", {"id": column} if column else {})
    return visit.go_to("run", scenario=result.scenario)


def _pairs(result: StoredResult) -> list[dict[str, Any]]:
    if FILE_REVIEW not in result.files or not result.report.scenario.files:
        raise InputError(f"{result.name} has no matched files.")
    with result.file(FILE_REVIEW).open("rb") as file:
        names, *rows = openpyxl.load_workbook(file, read_only=True)["Pairs"].values
    return [dict(zip(map(str, names), row, strict=False)) for row in rows]


def _ids(pair: Mapping[str, Any]) -> tuple[str, str]:
    return str(pair.get("id")), str(pair.get("matched_id"))


def pairs_page(visit: Visit) -> Response:
    result = StoredResult(visit.folder, visit["result"])
    wanted = {key: visit.get(key) for key in ("sensitive", "group", "event") if visit.get(key)}
    pairs = [each for each in _pairs(result) if all(each.get(key, value) == value for key, value in wanted.items())]
    recorded = {_ids(each): each for each in _recorded(result, _CONCLUSIONS)}
    pairs = [each | {"explanation": ""} | recorded[_ids(each)] if _ids(each) in recorded else each for each in pairs]
    start = int(visit.get("start")) if visit.get("start").isdecimal() else 0
    columns = list(pairs[0]) if pairs else []
    names = {
        "result": result,
        "version": result.scenario and visit.folder.version(result.scenario),
        "wanted": wanted,
        "pairs": pairs,
        "start": start,
        "size": _ON_A_PAGE,
        "columns": [name for name in columns if f"matched_{name}" in columns],
        "conclusions": get_args(Conclusion),
        "reviewer": next((each.get("reviewer", "") for each in reversed(recorded.values())), ""),
    }
    return visit.page("pairs.html", names)


def conclude(visit: Visit) -> Response:
    result = StoredResult(visit.folder, visit["result"])
    entry = validated(PairConclusion, {key: visit.get(key) for key in PairConclusion.model_fields}, "").model_dump()
    earlier = [each for each in _recorded(result, _CONCLUSIONS) if _ids(each) == _ids(entry)]
    _record(visit, result, _CONCLUSIONS, entry, earlier)
    answer = visit.go_to("pairs", **visit.request.query_params)
    answer.headers["location"] += f"#pair-{quote(visit['number'])}"
    return answer


ROUTES = [
    route("accept", accept_page),
    route("accept", accept, "POST"),
    route("match-files", match_files, "POST"),
    route("pairs", pairs_page),
    route("pairs", conclude, "POST"),
]
