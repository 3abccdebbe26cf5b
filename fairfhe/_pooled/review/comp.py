"""Comp examines the score in plain arithmetic."""

from collections.abc import Sequence

from ..._design.reviewed import read_review
from ..._design.selection import RowSelection
from ..._evidence.comp.disparity import evaluation_of
from ..._evidence.comp.evaluation import bin_counts, examine
from ..._evidence.comp.membership import membership_of
from ..._evidence.comp.proxies import telling
from ..._evidence.holder.score import review_subject
from ..._evidence.holder.vectors import portray
from ..._holder.half import ReviewingHalf
from ..._report.record import Evaluation
from ..._rows.losses import pooled_account, row_counts
from ..._rows.study import Study
from ..._search.comp.trials import PooledTrials, Trials, both_groups
from ..._search.holder.data import review_material
from ..._stats.figures import require_dividing


class Half(ReviewingHalf):
    checked = True

    def prepare(self) -> Study:
        table, settings = self.task.table, self.scenario.parity
        selection = RowSelection(table)
        self._rows = rows = read_review(selection, self.scenario)
        require_dividing(settings.cut_off, rows.score)
        self._memberships = {name: membership_of(column, column, settings) for name, column in rows.sensitive.items()}
        if self.scenario.search:
            self._material = review_material(rows, self.scenario)
        account = pooled_account(selection, rows.sensitive, self.scenario, binary=rows.binary)
        return Study(row_counts(selection), account, {"sha256": table.digest}, table.notes, None)

    def send_table(self) -> None:
        """Nothing leaves Comp."""

    def review(self) -> tuple[Evaluation, Sequence[str]]:
        self.session.progress.step("Examining the score")
        scenario, rows = self.scenario, self._rows
        subject = review_subject(rows, scenario.parity)
        portrait = portray(subject, scenario.parity.favourable)
        sensitive = {}
        for name, membership in self._memberships.items():
            counts = bin_counts(rows.features, membership)
            tellings = {
                column: telling(each, membership.names, scenario.parity.seed) for column, each in counts.items()
            }
            sensitive[name] = examine(subject, portrait, membership, tellings, {}, scenario)
        return evaluation_of(portrait.outline, "all", len(rows.score), sensitive, scenario), subject.notes

    def trials(self, columns: Sequence[int], final: Evaluation) -> Trials | None:
        groups = both_groups(self._memberships, None, final)
        return groups and PooledTrials(self._material, *groups)
