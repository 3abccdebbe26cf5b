"""`fairfhe compare`: two results or programmes side by side, and the trend over more."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from fairfhe._files import as_json, write_files
from fairfhe._report.comparison import compare_reports
from fairfhe._report.comparison_programmes import ProgrammeComparison, compare_programmes, is_programme_result
from fairfhe._report.comparison_record import BY_REGRESSION, TITLES, Comparison, FigurePair, Trend
from fairfhe._report.page import fill

from ._claim import claim_default
from ._streams import say

_MOST_SHOWN = 5  # coefficients, or drivers; the page has the rest


def compare_results(paths: Sequence[Path], out: Path | None) -> None:
    found: Comparison | ProgrammeComparison
    if any(map(is_programme_result, paths)):
        found = compare_programmes(*paths)
        files = {each.page: _page(each.comparison) for each in found.reviews if each.page and each.comparison}
        files["compare.html"] = fill("compare_programmes.html", dict(found) | {"headline": found.headline})
        lines = _programme_lines(found)
    else:
        found = compare_reports(*paths)
        files, lines = {"compare.html": _page(found)}, _lines(found)
    with nullcontext(out) if out else claim_default("compare", resume=False) as folder:
        write_files(folder, files | {"compare.json": as_json(found.model_dump(mode="json"))})
    say(*lines, "", f"Written to {folder}")


def _page(found: Comparison) -> str:
    return fill("compare.html", dict(found))


def _programme_lines(found: ProgrammeComparison) -> Iterator[str]:
    for label, side in (("Old", found.old), ("New", found.new)):
        yield f"{label}: {side.path}, {side.created[:10]}. {side.headline}"
    yield from ("", found.headline)
    for review in found.reviews:
        yield f"{review.title}: {review.old or 'none'} to {review.new or 'none'}. {review.remark}"
        for heading, findings in review.comparison.findings.by_heading.items() if review.comparison else ():
            yield from (f"  {heading}: {finding.statement}" for finding in findings)


def _trend_lines(found: Trend) -> Iterator[str]:
    yield found.headline
    yield from (f"Note: {caution}" for caution in found.cautions)
    width = max(map(len, found.results))
    for series in found.series:
        yield series.title
        for point in series.points:
            figure = point.figure
            shown = f"{figure.value:.3f} ({figure.low:.3f} to {figure.high:.3f})" if figure else "not measured"
            yield f"  {point.label:{width}}  {shown}{': outside what chance allows' if point.flagged else ''}"


def _lines(found: Comparison) -> Iterator[str]:
    if found.trend:
        yield from _trend_lines(found.trend)
        yield from ("", "The last two results:")
    for label, side in (("Old", found.old), ("New", found.new)):
        yield f"{label}: {side.path}, {side.created[:10]}. {side.subject}, on {side.rows:,} rows."
        yield f"     {side.headline}"
    yield from (f"Note: {caution}" for caution in found.cautions)
    yield from ("", found.findings.headline)
    for heading, findings in found.findings.by_heading.items():
        yield f"{heading}:"
        yield from (f"  {finding.statement}" for finding in findings)
    has_ratios = any(pair.measure in (TITLES["air"], BY_REGRESSION) for pair in found.groups)
    yield ""
    for pair in (pair for pair in found.groups if not (has_ratios and pair.measure == TITLES["smd"])):
        form = ".3g" if pair.measure == TITLES["adjusted_gap"] else ".2f"
        interval = ""
        if pair.low is not None:
            interval = f", a change of {pair.change:+{form}} ({pair.low:+{form}} to {pair.high:+{form}})"
        remark = f": {pair.remark}" if pair.remark else ""
        event = f", for avoiding “{pair.event}”" if pair.event else ""
        yield f"{pair.sensitive} {pair.name}{event}: {pair.measure} {_old_to_new(pair, form)}{interval}{remark}"
    parts = {
        f"{pair.name}, for {each.sensitive} {each.group}": pair for each in found.drivers for pair in each.columns[1:]
    }
    yield from _largest_changes("Parts of a gap that moved most:", parts)
    yield from _largest_changes("Coefficients that moved most:", {pair.name: pair for pair in found.coefficients})
    if found.quality:
        yield ""
        yield "Quality: " + "; ".join(f"{pair.name} {_old_to_new(pair, '.3f')}" for pair in found.quality)


def _largest_changes(heading: str, pairs: dict[str, FigurePair]) -> Iterator[str]:
    distances = {name: abs((pair.new or 0) - (pair.old or 0)) for name, pair in pairs.items()}
    if moved := sorted(filter(distances.get, pairs), key=distances.__getitem__, reverse=True):
        yield from ("", heading)
        yield from (f"  {name}: {_old_to_new(pairs[name], '.3g')}" for name in moved[:_MOST_SHOWN])


def _old_to_new(pair: FigurePair, form: str) -> str:
    return " to ".join("none" if value is None else format(value, form) for value in (pair.old, pair.new))
