"""The parity test of a score, from the sums of its vectors with the features of a sensitive column."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from ..._fitting.coefficient_test import significant
from ..._protocol.questions import ScoreFacts
from ..._report.evidence_record import ParityResult
from ..._stats.arrays import is_discrete
from ..._stats.parity_result import InsufficientEvidence, ParityTest, group_cautions
from ..._stats.ranks import Features, features_of, group_features
from ..._stats.rcot import NULL, ParitySums, ScoreShape, conclude, overlap_cautions
from ..._sums.comp import CompColumns, Reply
from ..._sums.vectors import dense
from .groups import SummedGroups

UNWEIGHTED = "The parity test takes the rows as they were sampled, without their weights."


def no_test(*warnings: str) -> ParityResult:
    return ParityResult(statistic=None, p_value=None, warnings=list(warnings))


class FeatureUnderTest:
    """Comp's side of the test, in the rows that have every control. `by_groups` tests a number by its groups."""

    def __init__(self, groups: SummedGroups, *, by_groups: bool) -> None:
        self._features: Features | None = None  # None where too few groups are large enough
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
        self._features = features_of(values, "The sensitive feature")
        self._warnings = group_cautions(values)
        features = self._features.values
        self.columns = {"tested": CompColumns(features), "tested squares": CompColumns(features**2)}

    def _test_groups(self, groups: SummedGroups) -> None:
        if len(groups.shown) < 2:
            self._warnings = [f"Insufficient evidence: fewer than two groups have {groups.smallest or 'any'} rows."]
            return
        if len(groups.withheld):
            self._warnings = [f"Insufficient evidence about groups under {groups.smallest} rows: they are untested."]
        else:
            self._warnings = group_cautions(groups.membership.labels)
        columns, names = groups.columns, groups.names
        if len(groups.membership.names) == 2:  # one of two says it all
            columns, names = CompColumns(columns.matrix[:, [1]]), names[1:]
        self._features = group_features(dense(columns.matrix), names)
        self.columns = {"tested": columns, "tested squares": columns}  # an indicator is its own square

    def result(self, facts: ScoreFacts, reply: Reply, seed: int, digits: int) -> ParityResult:
        warnings, features = (*facts.parity_warnings, *self._warnings), self._features
        if facts.parity is None or features is None:
            return no_test(*warnings)
        given = reply["given"]
        cross_terms = [
            np.sum(given * reply[f"variance {number}"], axis=0) for number in range(len(facts.parity.shares))
        ]
        overlap = np.sum(features.values**2, axis=0) - np.sum(given**2, axis=0)
        sums = ParitySums(reply["score features"], reply["variances"] - 2 * np.array(cross_terms), overlap)
        shape = ScoreShape(np.array(facts.parity.moments).T, np.array(facts.parity.shares), facts.parity.margin)
        try:
            statistic, p_value = (significant(each, digits) for each in conclude(sums, shape, features))
        except InsufficientEvidence as error:
            return no_test(str(error), *warnings)
        warnings += (*overlap_cautions(sums, features), *([UNWEIGHTED] if "weight" in facts.totals else []))
        test = ParityTest("rcot", statistic, p_value, len(features.values), NULL, seed, warnings)
        return ParityResult(**asdict(test), by_groups=self._by_groups)
