"""Comp's evidence on the scores that ML holds or fits, for all sensitive features."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

import pandas as pd

from .._design.design import Design
from .._errors import InputError
from .._evidence.comp.disparity import GroupSums, disparity_of, evaluation_of, figures_of
from .._evidence.comp.evaluation import PowerLost
from .._evidence.comp.membership import Membership, membership_of
from .._evidence.comp.proxies import as_the_model_bins, telling
from .._report.record import Disparity, Evaluation
from .._rows.study import Task
from .._tables.names import setting_for
from .._types import Floats
from .groups import EncryptedFeature, Grouped, encrypt_feature, grouped, receive_bin_counts
from .matching.comp import Match
from .sums.comp import Exchange

Adjust = Callable[[str, GroupSums, pd.DataFrame], None]  # adds to one feature's figures


class Examiner:
    """Each feature is encrypted when it is first needed, and once for all rounds."""

    def __init__(self, task: Task, match: Match, exchange: Exchange) -> None:
        self._scenario, self._match, self._exchange = task.scenario, match, exchange
        settings = task.scenario.parity
        self.main: dict[str, Grouped] = {}  # for the models, or for the reviewed score
        self._training: dict[str, Grouped] = {}  # the same over the training rows, if others are examined
        self._for_scores: dict[str, Grouped] = {}
        self._scores = task.scenario.split.scores if task.scenario.split else []
        for name, column in match.examined.items():
            training = match.training[name]
            groups = task.grouping(column, settings) if task.grouping else None
            membership = membership_of(column, training, settings, groups)
            if membership.probabilistic and task.scenario.data.weights:
                raise InputError(
                    f"With split data, the shares of {name!r} cannot be weighted: only ML has the weights."
                )
            uncut = setting_for(name, settings.cuts) is None
            if not task.scores_only:
                self.main[name] = grouped(membership, settings, continuous=uncut and not task.trains)
            if match.test_rows:
                self._training[name] = grouped(membership_of(training, training, settings), settings, continuous=False)
            if self._scores:
                self._for_scores[name] = grouped(membership, settings, continuous=uncut)

    @property
    def width(self) -> int:
        """How many columns it will encrypt."""
        parts = self.main, self._training, self._for_scores
        for_search = [len(each.shown) + 1 for part in parts[:2] for each in part.values() if self._scenario.search]
        return sum(each.width for part in parts for each in part.values()) + sum(for_search)

    @property
    def memberships(self) -> tuple[dict[str, Membership], dict[str, Membership] | None]:
        """In the training rows, and in the test rows if there are any."""
        main, training = (
            {name: each.membership for name, each in part.items()} for part in (self.main, self._training)
        )
        return (training, main) if training else (main, None)

    @cached_property
    def _features(self) -> dict[str, EncryptedFeature]:
        return {name: encrypt_feature(self._exchange, groups) for name, groups in self.main.items()}

    @cached_property
    def _bin_counts(self) -> dict[str, tuple[list[str], dict[str, Floats]]]:
        found = {}
        for name, feature in self._features.items():
            plain = self._training.get(name, feature.plain)
            groups = self._exchange.send(plain.indicators) if self._training else feature.indicators
            names = [plain.membership.names[group] for group in plain.shown.tolist()]
            found[name] = names, receive_bin_counts(self._exchange.session.link, groups)
        return found

    def scores(self) -> dict[str, dict[str, Disparity]]:
        session = self._exchange.session
        features = {name: encrypt_feature(self._exchange, groups) for name, groups in self._for_scores.items()}
        found: dict[str, dict[str, Disparity]] = {score: {} for score in self._scores}
        for score in self._scores:
            for name, feature in features.items():
                session.progress.step(f"Testing {score} against {name}")
                sums, test = feature.examine(score=score)
                found[score][name] = disparity_of(sums, figures_of(sums), test, {}, {}, self._scenario)
        return found

    def evaluate(
        self, design: Design | None, columns: Sequence[int], power_lost: PowerLost, adjust: Adjust | None = None
    ) -> tuple[Evaluation, Sequence[str]]:
        """Of ML's model on these columns or, with no design, of the reviewed score. ML's notes come with it."""
        scenario, test_rows = self._scenario, self._match.test_rows
        sensitive = {}
        for name, feature in self._features.items():
            groups, by_column = self._bin_counts[name]
            if design:
                by_column = as_the_model_bins(by_column, design, columns)
            tellings = {column: telling(each, groups, scenario.parity.seed) for column, each in by_column.items()}
            sums, test = feature.examine(model=tuple(columns))
            figures = figures_of(sums)
            if adjust:
                adjust(name, sums, figures)
            sensitive[name] = disparity_of(sums, figures, test, tellings, power_lost.get(name, {}), scenario)
        on: Literal["training", "test", "all"] = "test" if test_rows else "training"
        evaluation = evaluation_of(
            sums.outline, on if design else "all", (test_rows or self._match.counts).used, sensitive, scenario
        )
        return evaluation, sums.outline.notes
