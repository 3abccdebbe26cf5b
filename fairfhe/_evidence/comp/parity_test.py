"""The parity test of a score, from the sums of its vectors with the features of a sensitive column."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from ..._fitting.coefficient_test import significant
from ..._protocol.questions import ScoreFacts
from ..._report.evidence_record import ParityResult
from ..._stats.arrays import is_discrete
from ..._stats.parity_result import InsufficientEvidence, ParityTest, group_cautions
from ..._stats.ranks import features_of
from ..._stats.rcot import NULL, ParitySums, ScoreShape, SensitiveShape, conclude, overlap_cautions
from ..._sums.comp import CompColumns, Reply
from ..._sums.vectors import dense
from ..._types import Floats
from .groups import SummedGroups

UNWEIGHTED = "The parity test takes the rows as they were sampled, without their weights."


def no_test(*warnings: str) -> ParityResult:
    return ParityResult(statistic=None, p_value=None, warnings=list(warnings))


class FeatureUnderTest:
    """Comp's side of the test, in the rows that have every control. `by_groups` tests a number by its groups."""

    def __init__(self, groups: SummedGroups, *, by_groups: bool) -> None:
        self._features: SensitiveShape | None = None  # None where too few groups are large enough
        self._chosen = slice(None)  # those of the columns that are tested
        self._warnings: list[str] = []
        self.columns: dict[str, CompColumns] = {}
        membership = groups.membership
        is_one_column = isinstance(membership.tested, pd.Series)
        self._by_groups = by_groups and is_one_column and not is_discrete(membership.tested)
        if is_one_column and (by_groups or is_discrete(membership.tested)):
            self._test_groups(groups)
        elif membership.probabilistic:
            self._test_numbers(pd.DataFrame(dense(groups.columns.matrix), columns=groups.names))
        else:
            self._test_numbers(membership.tested)

    def _test_numbers(self, values: "pd.DataFrame | pd.Series[float]") -> None:
        described = features_of(values, "The sensitive feature")
        self._features, features = SensitiveShape.of(described), described.values
        self._warnings = group_cautions(values)
        self.columns = {"tested": CompColumns(features), "tested squares": CompColumns(features**2)}

    def _test_groups(self, groups: SummedGroups) -> None:
        if len(groups.shown) < 2:
            self._warnings = [f"Insufficient evidence: fewer than two groups have {groups.smallest or 'any'} rows."]
            return
        if len(groups.withheld):
            self._warnings = [f"Insufficient evidence about groups under {groups.smallest} rows: they are untested."]
        else:
            self._warnings = group_cautions(groups.membership.labels)
        if len(groups.membership.names) == 2:  # one of two says it all
            self._chosen = slice(1, 2)
        sizes, names = groups.membership.sizes[groups.shown], groups.names
        self._features = SensitiveShape.of_groups(sizes[self._chosen], groups.membership.rows, names[self._chosen])
        # They are the groups' own columns, which are then encrypted only once. An indicator is its own square.
        self.columns = {"tested": groups.columns, "tested squares": groups.columns}

    def _sums(self, reply: Reply, features: SensitiveShape, count: int) -> ParitySums:
        """The sums of the test, for so many features of the score."""

        def tested(name: str) -> Floats:
            return reply[name][:, self._chosen]

        given = tested("given")
        cross_terms = np.array([np.sum(given * tested(f"variance {number}"), axis=0) for number in range(count)])
        overlap = features.squares - np.sum(given**2, axis=0)
        return ParitySums(tested("score features"), tested("variances") - 2 * cross_terms, overlap)

    def result(self, facts: ScoreFacts, reply: Reply, seed: int, digits: int) -> ParityResult:
        warnings, features = (*facts.parity_warnings, *self._warnings), self._features
        if facts.parity is None or features is None:
            return no_test(*warnings)
        sums = self._sums(reply, features, len(facts.parity.shares))
        shape = ScoreShape(np.array(facts.parity.moments).T, np.array(facts.parity.shares), facts.parity.margin)
        try:
            statistic, p_value = (significant(each, digits) for each in conclude(sums, shape, features))
        except InsufficientEvidence as error:
            return no_test(str(error), *warnings)
        warnings += (*overlap_cautions(sums, features), *([UNWEIGHTED] if "weight" in facts.totals else []))
        test = ParityTest("rcot", statistic, p_value, features.rows, NULL, seed, warnings)
        return ParityResult(**asdict(test), by_groups=self._by_groups)
