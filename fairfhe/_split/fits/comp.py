"""What both kinds of fit share on split data: one design from both sides' columns, and the cosines between them."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..._errors import PeerError
from ..._fitting.features import FeatureSet
from ..._fitting.fitter import Fitter
from ..._fitting.forecast import Forecast, describe
from ..._needs import Needs
from ..._protocol.questions import TermsQuestion
from ..._protocol.vectors import ColumnSet, VectorName
from ..._scenario.settings import Scenario
from ..._session.session import Session
from ..._sums.comp import CompColumns
from ..._tables.columns import Column
from ..comp import EncryptedSums
from .forecast import estimate_cost
from .joining import complete, join, meeting_pairs


class SplitFitter(Fitter):
    def __init__(
        self, needs: Needs, scenario: Scenario, session: Session, source: EncryptedSums, sensitive: Mapping[str, Column]
    ) -> None:
        super().__init__(needs, scenario, session)
        if source.matched.own is None:
            raise PeerError("ML's description of its rows does not fit the job.")
        self.source = source
        self.design, self.unit = join(source.matched.own, sensitive, scenario)
        design, first = self.design, self.design.sensitive_columns[0]
        products = [self.unit[:, j - first] * self.unit[:, k - first] for j, k in meeting_pairs(design)]
        # Room is kept for the rest's column and its products, or ML could tell whether there is a rest.
        numbers = sum(design.terms[j].levels is None for j in design.sensitive_columns)
        self.columns = [CompColumns(np.column_stack([self.unit, *products]), 0 if design.rest else 1 + numbers)]

    def forecast(self, group_columns: int) -> str:
        cost = self.expected_cost(group_columns)
        return describe(cost, self.design, len(self.design.features), self.session.job.backend)

    def expected_cost(self, group_columns: int) -> Forecast:
        return estimate_cost(self.design, group_columns, self.scenario, self.session.parameters)

    def columns_at_ml(self, added: Sequence[int]) -> tuple[int, ...]:
        return ()

    def send_table(self) -> None:
        """Measures the cosines between ML's columns and Comp's, which are the one encrypted step of every fit."""
        self.session.progress.step("Forming cross-products")
        with self.session.timing("training"):
            sums = self.source.ask(TermsQuestion(), {ColumnSet.TERMS: self.columns[0]}).sums[ColumnSet.TERMS]
        self.noise, count = self.source.exchange.noise, self.unit.shape[1]
        totals, products = np.split(sums[VectorName.WEIGHTS][0], [count])
        self.unit = self.unit / complete(self.design, sums[VectorName.TERMS][:, :count], totals, products)
        self.features = FeatureSet(self.design, self.scenario)
