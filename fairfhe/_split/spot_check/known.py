"""The results that Comp knows already, from the column that split.known names."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

import numpy as np

from ..._design.encoding import Encoding
from ..._design.reviewed import read_score
from ..._errors import InputError, listing
from ..._scenario.settings import Scenario
from ..._stats.parity_result import SMALL_GROUP
from ..._tables.table import Table
from ..._types import Bools, Floats, Ints


@dataclass(frozen=True)
class Known:
    values: Floats  # NaN where the result is not known
    rounding: Floats  # how far a true value may lie from each
    are_decisions: bool

    @property
    def present(self) -> Bools:
        return ~np.isnan(self.values)

    def at(self, places: Ints) -> "Known":
        """The results at these places. At −1 there is none."""
        return Known(np.append(self.values, np.nan)[places], np.append(self.rounding, 0)[places], self.are_decisions)


def require_enough(count: int, where: str) -> None:
    if count < SMALL_GROUP:
        raise InputError(f"split.known gives the result of {count} rows {where}, and a spot check needs {SMALL_GROUP}.")


def read_known(table: Table, scenario: Scenario) -> Known:
    """The known results in all of Comp's rows, read as the reviewed column is."""
    assert scenario.review and scenario.split and scenario.split.known
    name, review = scenario.split.known, scenario.review
    try:
        table.require(name)
    except InputError as error:
        raise InputError(f"split.known must name a column of Comp's file. {error}") from None
    if review.approved:
        labels = Encoding.of(scenario.data).read_levels(table, name)
        others = labels.take(~labels.among([*review.approved, *review.denied])).levels
        if len(others) > (0 if review.denied else 1):
            raise InputError(
                f"split.known: {name!r} holds {listing(others)}. Write each decision as review.approved or "
                "review.denied does, and leave the other cells empty."
            )
    values = read_score(table, scenario.model_copy(update={"review": review.model_copy(update={"score": name})})).values
    rows = np.flatnonzero(~np.isnan(values))
    are_decisions = scenario.pricing is None and bool(np.isin(values[rows], (0, 1)).all())
    rounding = np.zeros(len(values))
    if not are_decisions:
        cells = table.raw(name).iloc[rows]
        rounding[rows] = [half_unit(str(cell), value) for cell, value in zip(cells, values[rows].tolist(), strict=True)]
    require_enough(len(rows), f"in {table.origin}")
    return Known(values, rounding, are_decisions)


def half_unit(cell: str, value: float) -> float:
    """Half a unit of the last decimal place that is written."""
    written = Decimal(repr(value)).normalize()
    with suppress(InvalidOperation):  # a currency sign or a decimal comma leaves the value's own digits
        if float(Decimal(cell)) == value and not cell.endswith(".0"):  # programs write a whole 700 as 700.0
            written = Decimal(cell)
    return 0.5 * 10.0 ** min(int(written.as_tuple().exponent), 0)
