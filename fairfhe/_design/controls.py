"""The columns that the adjusted figures hold equal, and the one that their errors are clustered by."""

from dataclasses import dataclass, replace

import pandas as pd

from .._scenario.settings import Parity, Scenario
from .._tables.columns import as_frame, as_series
from .._tables.table import Table
from .._types import Bools
from .encoding import Encoding

_CLUSTER, _ABSORBED, _EXPLAINING = "(cluster)", " (absorbed)", " (explaining)"
_MOST_INDICATORS = 100  # of a given column. Their cost grows with the square, so one with more levels is absorbed


@dataclass(frozen=True)
class ControlColumns:
    """The frame of `read_controls`, by role."""

    given: pd.DataFrame
    absorbed: pd.DataFrame  # of categories
    clusters: pd.DataFrame  # one column of categories, or none
    explaining: pd.DataFrame

    @classmethod
    def of(cls, controls: pd.DataFrame, settings: Parity) -> "ControlColumns":
        absorbed = [_absorbed(name) for name in dict.fromkeys(settings.absorb)]
        clusters = [_CLUSTER] if settings.cluster else []
        explaining = [name for name in controls.columns if name.endswith(_EXPLAINING)]
        given = controls.drop(columns=absorbed + clusters + explaining)
        return cls(given, controls[absorbed], controls[clusters], controls[explaining])

    def factors(self) -> tuple["pd.Series[str] | None", list["pd.Series[str]"]]:
        """The column with levels that a regression absorbs, if any, and those that it takes as indicators."""
        given = [column for _, column in self.given.items() if not pd.api.types.is_numeric_dtype(column)]
        effects = [column for _, column in self.absorbed.items()]
        offered = [*(column for column in given if column.nunique() > _MOST_INDICATORS), *effects]
        largest = max(reversed(offered), key=lambda column: column.nunique(), default=None)
        if largest is not None and largest.nunique() < 2:
            largest = None
        return largest, [column for column in given + effects if column is not largest]

    @property
    def width(self) -> int:
        """How many columns a regression must form, at the most."""
        return self.given.select_dtypes("number").shape[1] + sum(column.nunique() for column in self.factors()[1])

    def with_explaining(self) -> "ControlColumns":
        """The controls and the explaining columns together. Those with levels may have many, and so are absorbed."""
        given = pd.concat([self.given, self.explaining.select_dtypes("number")], axis=1)
        absorbed = pd.concat([self.absorbed, self.explaining.select_dtypes("category")], axis=1)
        return ControlColumns(given, absorbed, self.clusters[[]], self.explaining[[]])


def read_controls(table: Table, scenario: Scenario, used: Bools) -> pd.DataFrame:
    """The columns of parity.given, absorb, explain and cluster in the used rows.

    A missing value is a level, or has an indicator, so that the adjusted figures have the same rows as the raw ones.
    """
    settings, encoding = scenario.parity, replace(Encoding.of(scenario.data), missing_as_level=True)
    controls = as_frame([encoding.read_control(table, name).take(used) for name in settings.given], int(used.sum()))
    for role, name in _sources(settings).items():
        controls[role] = as_series(encoding.read(table, name, categorical=True).take(used)).astype("category")
    explaining = as_frame([encoding.read_control(table, name).take(used) for name in settings.explain], len(controls))
    return pd.concat([controls, explaining.add_suffix(_EXPLAINING)], axis=1) if settings.explain else controls


def name_in_table(control: "pd.Series[str]") -> str:
    return str(control.name).removesuffix(_ABSORBED)


def _sources(settings: Parity) -> dict[str, str]:
    """The table's name for each absorbed column, and for the clusters, by its name in the frame of controls."""
    sources = {_absorbed(name): name for name in settings.absorb}
    if settings.cluster:
        sources[_CLUSTER] = settings.cluster
    return sources


def _absorbed(name: str) -> str:
    return name + _ABSORBED
