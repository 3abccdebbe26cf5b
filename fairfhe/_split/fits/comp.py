"""What both kinds of fit share on split data: one design from both sides' columns, and the cosines between them."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..._errors import PeerError
from ..._fitting.features import FeatureSet
from ..._fitting.fitter import Fitter
from ..._fitting.forecast import Forecast, describe
from ..._needs import Needs
from ..._protocol.questions import TermsQuestion
from ..._scenario.settings import Scenario
from ..._session.session import Session
from ..._sums.comp import CompColumns
from ..._tables.columns import Column
from ..comp import EncryptedSums
from .forecast import estimate_cost
from .joining import complete_overlap, join, meeting_pairs, reweigh


class SplitFitter(Fitter):
    def __init__(
        self, needs: Needs, scenario: Scenario, session: Session, source: EncryptedSums, sensitive: Mapping[str, Column]
    ) -> None:
        super().__init__(needs, scenario, session)
        if source.matched.own is None:
            raise PeerError("ML's description of its rows does not fit the job.")
        self.source = source
        self.design, self.unit = join(source.matched.own, sensitive, scenario)
        self.columns = {"terms": CompColumns(self.unit)}
        if scenario.data.weights:
            first = self.design.sensitive_columns[0]
            products = [self.unit[:, j - first] * self.unit[:, k - first] for j, k in meeting_pairs(self.design)]
            self.columns["terms and pairs"] = CompColumns(np.column_stack([self.unit, *products]))

    def forecast(self, group_columns: Sequence[int]) -> str:
        cost = self.expected_cost(group_columns)
        return describe(cost, self.design, len(self.design.features), self.session.job.backend)

    def expected_cost(self, group_columns: Sequence[int]) -> Forecast:
        return estimate_cost(self.design, group_columns, self.scenario, self.session.parameters)

    def send_table(self) -> None:
        """Measures the cosines between ML's columns and Comp's, which are the one encrypted step of every fit."""
        self.session.send_terms(self.design)
        self.source.start()
        self.session.progress.step("Forming cross-products")
        with self.session.timing("training"):
            reply = self.source.ask(TermsQuestion(), self.columns)
        self.noise = self.source.exchange.noise
        complete_overlap(self.design, reply["terms"])
        if self.scenario.data.weights:
            totals, products = np.split(reply["weights"][0], [self.unit.shape[1]])
            self.unit = self.unit / reweigh(self.design, totals, products)
        self.features = FeatureSet(self.design, self.scenario)
