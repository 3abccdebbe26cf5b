"""The columns of ML's that a scenario or a programme needs, which are all that `fairfhe ml --for` serves."""

from collections.abc import Sequence
from pathlib import Path

import tomlkit

from .._errors import InputError
from .._rows.roles import lacks_level_payments
from .._scenario.data import SettingsTable
from .._scenario.loading import Settings, read_settings, validate, validated
from .._scenario.programme import is_programme, validate_programme
from .._tables.columns import match_key
from .._tables.table import Table
from .server import named_columns


class Wanted(SettingsTable):
    """What Comp hands to ML in place of its scenario, whose labels and comments describe Comp's own file."""

    columns: list[str]
    prefixes: list[str] = []  # of contributions
    every_column: bool = False  # which a review takes if it lists no features
    harm: bool = False  # whose sums leave out the loans that some columns mark as lacking level payments

    def as_toml(self) -> str:
        settings = self.model_dump(exclude_defaults=True)
        return f"# What Comp's scenario needs of ML's file, for `fairfhe ml --for`.\n{tomlkit.dumps(settings)}"

    def among(self, names: Sequence[str], marks: Sequence[str]) -> list[str]:
        """The wanted ones among a table's columns. `marks` are its `payment_marks`."""
        keys = set(map(match_key, [*self.columns, *(marks if self.harm else ())]))
        prefixes = tuple(prefix.casefold() for prefix in self.prefixes)
        return [n for n in names if self.every_column or match_key(n) in keys or n.casefold().startswith(prefixes)]


def payment_marks(table: Table) -> list[str]:
    """The columns that mark loans without level payments."""
    return [name for name in table.names if lacks_level_payments(table.keeping([name])).any()]


def wanted_by(settings: Settings, origin: str) -> Wanted:
    """What the settings of a scenario or a programme need."""
    entries = validate_programme(settings, origin).entries if is_programme(settings) else []
    whole = [entry.scenario for entry in entries] or [validate(settings, origin)]
    scenarios = [part.for_ml() for scenario in whole if scenario.split for part in scenario.parts()]
    if not scenarios:
        raise InputError(f"{origin} has no [split], so it needs no column of ML's file.")
    names = [name for scenario in scenarios for name in named_columns(scenario)]
    reviews = [scenario.review for scenario in scenarios if scenario.review]
    return Wanted(
        columns=list(dict.fromkeys([*names, *(entry.each for entry in entries if entry.each)])),
        prefixes=sorted({review.contributions for review in reviews if review.contributions}),
        every_column=any(not scenario.data.features for scenario in scenarios),
        harm=any(scenario.pricing and scenario.pricing.amount for scenario in scenarios),
    )


def load_wanted(path: Path) -> Wanted:
    """Reads the file that `fairfhe init` wrote for ML, or a whole scenario or programme."""
    settings = read_settings(path)
    return validated(Wanted, settings, path.name) if "columns" in settings else wanted_by(settings, path.name)
