"""The sensitive features of one of Comp's files: those that it holds, and those that are derived from its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from .._design.births import read_protected
from .._design.encoding import Encoding
from .._design.sample import check_merges
from .._design.terms import check_merge
from .._report.record import MatchRates
from .._scenario.settings import Scenario
from .._tables.columns import Column, Levels
from .._tables.names import setting_for
from .._tables.table import Table
from .._types import Ints
from .bisg import EstimatedRace, estimate_race
from .crossing import crossed, grouped


@dataclass(frozen=True)
class SensitiveColumns:
    """The columns over all rows of the file."""

    features: dict[str, Column]  # those of data.sensitive
    parts: dict[str, Column]  # of the crossed features, before they are grouped
    estimates: dict[str, EstimatedRace]

    def match_rates(self, rows: Ints) -> dict[str, MatchRates]:
        return {name: estimate.match_rates(rows) for name, estimate in self.estimates.items()}


def read_sensitive(table: Table, scenario: Scenario, trained: SensitiveColumns | None = None) -> SensitiveColumns:
    """Reads the training file or, given what was `trained` on, a test file in the same way."""
    data, encoding = scenario.data, Encoding.of(scenario.data)
    if trained is None:
        stored = data.without(data.derived).merge
        others = data.without([*data.sensitive, *data.parts]).merge
        check_merges(table, [name for name in stored if name not in others], encoding)
    estimates = {name: estimate_race(table, name, each, data.missing) for name, each in data.bisg.items()}

    def merged(column: Levels) -> Levels:
        groups = setting_for(column.name, data.merge)
        if groups and trained is None:
            table.notes += check_merge(column, groups, f"data.merge.{column.name}")
        return column.merged(groups or {})

    def read(name: str, earlier: Mapping[str, Column] | None) -> Column:
        if estimate := setting_for(name, estimates):
            return merged(replace(estimate.shares, name=name))
        categorical = isinstance(earlier[name], Levels) if earlier else None
        return read_protected(table, name, scenario, categorical=categorical)

    parts = {name: read(name, trained.parts if trained else None) for name in data.parts}
    training = trained.parts if trained else parts
    features: dict[str, Column] = {}
    for name in data.sensitive:
        if own := setting_for(name, data.crossed):
            groups = [grouped(parts[part], training[part], scenario) for part in own]
            features[name] = merged(crossed(name, groups))
        else:
            features[name] = read(name, trained.features if trained else None)
    return SensitiveColumns(features, parts, estimates)
