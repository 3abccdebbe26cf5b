"""The pages that set a scenario up: its questions, its columns and its settings."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import tomlkit
from starlette.responses import RedirectResponse, Response
from tomlkit import TOMLDocument

from fairfhe._drafting.plan import Doubt
from fairfhe._errors import InputError
from fairfhe._rows.selection import RowSelection
from fairfhe._scenario.data import Data
from fairfhe._scenario.loading import validated

from .forms import Field, Keys, Setup, place
from .pages import Visit, link, route
from .questions import answer, questions, unanswered
from .setting_words import EACH, SECTIONS, WORDS, Words, in_plain_words, with_settings

# Each role, with the lists that then hold the column.
_FEATURES = ("data", "features")
_ROLES = {
    "Sensitive": [("data", "sensitive")],
    "Held equal": [("parity", "given"), _FEATURES],
    "The lender's own choice": [("parity", "explain")],
    "Examined": [_FEATURES],
    "Left out": [],
}
_FIXED_ROLES = {
    ("review", "score"): "Reviewed",
    ("data", "target"): "Outcome",
    ("split", "key"): "Joins the two files",
    ("data", "id"): "Application id",
    ("data", "weights"): "Weights",
}
_LEFT_OUT = re.compile(r'^\s*# (".*"),  # left out: (.*)$', re.MULTILINE)


def _form_page(
    setup: Setup,
    page: str,
    fields: Sequence[Field],
    names: Mapping[str, object],
    also: Callable[[TOMLDocument], None] | None = None,
    anchor: str = "",
) -> Response:
    """Shows a form, or saves it. A refused one is shown again as it was typed."""
    visit, error, status = setup.visit, setup.visit.get("error"), 200
    if visit.request.method == "POST":
        try:
            setup.save(fields, also)
            if then := visit.get("then"):  # the page of the workbench for which the analyst was leaving
                return RedirectResponse(visit.request.app.state.base + then, 303)
            review = None if visit.get("action") == "remove" else visit.get("new_name") or setup.review
            saved = visit.go_to(page, scenario=setup.name, review=review, column=visit.get("column") or None, saved=1)
            saved.headers["location"] += anchor
            return saved
        except InputError as refusal:
            error, status = str(refusal).removeprefix(f"{setup.name}: "), 400
    shared = {"setup": setup, "visit": visit, "page": page, "error": place(error, fields)}
    shared["is_refused"] = status == 400
    return visit.page(f"{page}.html", shared | dict(names), status)


def scenario_page(visit: Visit) -> Response:
    setup = Setup(visit)
    document = visit.folder.document(setup.name)
    asked = questions(document)
    cards = [(doubt, [each for each in asked if each.doubt is doubt], _settling(setup, doubt)) for doubt in Doubt]
    cards = [card for card in cards if card[1] or (asked and card[0] is Doubt.GROUPS)]
    confirmed = [doubt for doubt in Doubt if doubt.name == visit.get("doubt")]
    waiting = list(dict.fromkeys(each.doubt for each in unanswered(document)))
    following = next((doubt.name for doubt in waiting if doubt not in confirmed), "cover")
    cover = [setup.field("report.owner"), setup.field("report.period")]
    fields = [each for _, _, own in cards for each in own] + cover
    names = {"cards": cards, "waiting": len(waiting), "cover": cover, "linked": partial(_linked, setup, fields)}
    anchor = f"#{following}" if confirmed else ""
    return _form_page(setup, "scenario", fields, names, partial(answer, doubts=confirmed), anchor)


def _linked(setup: Setup, fields: Sequence[Field], question: str) -> list[tuple[str, str]]:
    """A question in pieces, each with the address at which the setting that it names is changed."""
    named = [name for name in setup.columns if repr(name) in question]

    def address(setting: str) -> str:
        if any(each.name == setting for each in fields):
            return f"{link('scenario', scenario=setup.name)}#{setting}"
        if any(setting in settings.split() for settings in SECTIONS.values()):
            return f"{link('settings', scenario=setup.name)}#{setting}"
        return link("columns", scenario=setup.name, column=named[0] if len(named) == 1 else None)

    return [(piece, setting and address(setting)) for piece, setting in with_settings(question)]


def _judged(setup: Setup) -> list[str]:
    """The settings that say how to read the reviewed column."""
    if setup.get("review", "approved"):
        return ["review.approved", "review.denied"]
    if setup.get("pricing") is not None:
        return ["pricing.unit", "pricing.fractions"]
    if setup.get("review", "events"):
        return ["review.events"]
    is_score = setup.get("review") or setup.get("data", "target")
    return ["parity.favourable", "parity.cut_off", "parity.approval_rate"] if is_score else []


def _settling(setup: Setup, doubt: Doubt) -> list[Field]:
    if doubt is Doubt.GROUPS:
        references = [setup.field("parity.reference", name) for name in setup.listed("data", "sensitive")]
        for each in references:
            each.words = each.words._replace(label=f"Reference group for {each.keys[-1]}")
        return references
    harm = ["pricing.amount", "pricing.months", "pricing.rate"] if setup.get("pricing") else []
    settings = {
        Doubt.RESULT: _judged(setup),
        Doubt.CONTROLS: ["parity.given", "parity.explain", "report.caveats"],
        Doubt.SIZES: ["parity.cluster", "data.weights", *harm],
    }
    return [setup.field(setting) for setting in settings.get(doubt, [])]


def _roles(setup: Setup) -> dict[str, str]:
    roles = dict.fromkeys(setup.columns, "Left out" if setup.get(*_FEATURES) else "Examined")
    listed: list[tuple[Keys, str]] = [(lists[0], role) for role, lists in reversed(_ROLES.items()) if lists]
    listed += [
        (("data", key, name), f"Part of {name}")
        for key in ("crossed", "shares")
        for name in setup.get("data", key) or ()
    ]
    for keys, role in [*listed, *_FIXED_ROLES.items()]:
        roles |= dict.fromkeys(map(setup.spelt, setup.listed(*keys)), role)
    return roles


def _give_role(setup: Setup, column: str, role: str, document: TOMLDocument) -> None:
    if role not in _ROLES:
        raise InputError("role: choose one from the list.")
    for keys in dict.fromkeys(keys for lists in _ROLES.values() for keys in lists):
        old = setup.listed(*keys)
        if keys == _FEATURES and not old:  # It stands for all the columns that have no other role.
            if role != "Left out":
                continue
            old = [name for name, each in _roles(setup).items() if each in ("Examined", "Held equal")]
        new = [name for name in old if setup.spelt(name) != column] + ([column] if keys in _ROLES[role] else [])
        if set(new) != set(setup.listed(*keys)):
            setup.put(document, keys, new)
    if role != "Sensitive":
        for keys in (("parity", "reference"), ("parity", "cuts"), ("data", "groups")):
            setup.put(document, (*keys, column), None)
    if role == "Left out":
        setup.put(document, ("data", "baseline", column), None)


def _rows_left(setup: Setup) -> str:
    try:
        data = validated(Data, setup.get("data"), setup.name)
        with setup.table() as table:
            own = [name for name in data.filtered_columns if name in table or not setup.get("split")]
            selection = RowSelection(table)
            selection.filter(data, own, check=False)
    except InputError as error:
        return str(error)
    rest = " Those on ML's columns are applied in the run." if own != data.filtered_columns else ""
    return f"The filters leave {selection.used.sum():,} of {table.rows:,} rows.{rest}"


def columns_page(visit: Visit) -> Response:
    setup, column = Setup(visit), visit.get("column")
    roles, document = _roles(setup), visit.folder.document(setup.name)
    reasons = {str(tomlkit.value(name)): why for name, why in _LEFT_OUT.findall(tomlkit.dumps(document))}
    names = {"roles": roles, "reasons": reasons, "column": column, "rows_left": _rows_left(setup)}
    if not column:
        return _form_page(setup, "columns", [], names)
    if column not in roles:
        raise InputError(f"{setup.name} has no column {column!r}.")
    role, has_labels = roles[column], bool(setup.labels(column))
    is_numeric = column not in setup.contents or setup.contents[column].kind in ("Numbers", "Dates")
    own = ["parity.reference", "data.groups" if has_labels else "parity.cuts"] if role == "Sensitive" else []
    own += ["data.only", "data.merge"] if has_labels or column not in setup.contents else []
    own += ["data.range.from", "data.range.to", "data.codes", "data.bins"] if is_numeric else []
    if setup.get("data", "crossed", column):  # Its parts take the filters.
        own = [each for each in own if each in ("parity.reference", "data.groups", "data.merge")]
    fields = [setup.field(each) for each in _judged(setup) if role == "Reviewed"]
    fields += [setup.field(each, column) for each in own]
    chosen = visit.get("role", role)
    role_field = Field(("role",), Words("Role"), str, [chosen], dict.fromkeys(_ROLES, "")) if role in _ROLES else None
    guesses = [in_plain_words(each.text) for each in questions(document) if repr(column) in each.text]
    also = partial(_give_role, setup, column, chosen) if chosen != role else None
    return _form_page(
        setup, "columns", fields, names | {"fields": fields, "role_field": role_field, "guesses": guesses}, also
    )


def settings_page(visit: Visit) -> Response:
    setup = Setup(visit)
    is_shared = bool(setup.reviews) and not setup.review
    may_be_labelled = setup.labels(str(setup.get("review", "score"))) and not setup.get("review", "events")
    unfitting = set() if may_be_labelled or setup.get("review", "approved") else {"review.approved", "review.denied"}
    if setup.get("review", "approved") or setup.get("pricing") is not None or is_shared:
        unfitting |= {"parity.favourable", "parity.cut_off", "parity.approval_rate"}
    if is_shared:
        unfitting |= {each for each in WORDS if each.startswith(("review.", "pricing.", "overrides."))}
    if setup.get("split") or setup.get("review") or is_shared:
        unfitting |= {each for each in WORDS if each.startswith("redlining.")}
    sections = {
        title: fields
        for title, settings in SECTIONS.items()
        if (fields := [setup.field(each) for each in settings.split() if each not in unfitting])
    }
    if setup.review:
        each_of = setup.listed("each")
        choices = dict.fromkeys([*each_of, *(name for name, held in setup.contents.items() if held.has_labels)], "")
        sections["What is judged"].append(Field(("each",), EACH, str, each_of, choices))
    change = {"add": _add_review, "remove": _remove_review}.get(visit.get("action"))
    fields = [] if change else [each for own in sections.values() for each in own]
    return _form_page(setup, "settings", fields, {"sections": sections}, change and partial(change, setup))


def _add_review(setup: Setup, document: Any) -> None:
    """Adds a copy of a review, which is valid from the start and can then be changed."""
    if (original := setup.visit["original"]) not in setup.reviews:
        raise InputError(f"There is no review named {original!r}.")
    block = document["reviews"][setup.reviews.index(original)].as_string()
    copy: Any = tomlkit.parse(f"[[reviews]]\n{block}")["reviews"]
    copy[0]["name"] = setup.visit["new_name"].strip()
    document["reviews"].append(copy[0])


def _remove_review(setup: Setup, document: Any) -> None:
    if len(setup.reviews) < 2:
        raise InputError("A programme needs a review, so its last one cannot be removed.")
    del document["reviews"][setup.reviews.index(setup.visit["review"])]


_PAGES = {"scenario": scenario_page, "columns": columns_page, "settings": settings_page}
ROUTES = [route(page, shown, method) for page, shown in _PAGES.items() for method in ("GET", "POST")]
