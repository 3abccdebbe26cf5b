"""Algorithms 1 to 5 of CryptoCredit. Both parties load this file, so it knows them only by what they can do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn, Protocol

if TYPE_CHECKING:
    from .._protocol.messages import Round
    from ..wald import Fit


class Comp(Protocol):
    @property
    def sensitive(self) -> Mapping[str, Sequence[int]]: ...

    def send_table(self) -> None: ...

    def receive_selection(self) -> Sequence[int]: ...

    def receive_fit(self, columns: Sequence[int], sensitive: str | None) -> Fit: ...

    def remove_proxies(
        self, columns: Sequence[int], model: Fit, added: Mapping[str, Fit], wald: Mapping[str, Mapping[str, float]]
    ) -> bool: ...


class Ml(Protocol):
    def receive_table(self) -> None: ...

    def receive_round(self) -> Round: ...

    def select(self, permitted: Sequence[int]) -> Sequence[int]: ...

    def train(self, columns: Sequence[int]) -> None: ...


def wald_statistics(without: Fit, added: Fit) -> dict[str, float]:
    """Algorithm 1: how far each coefficient moves when a sensitive feature is added, as a χ² on one degree."""
    statistics = {}
    without_se, added_se = without.se, added.se
    for i, term in enumerate(without.terms):
        if term != "intercept":
            j = added.terms.index(term)
            move = added.coef[j] - without.coef[i]
            statistics[term] = float(move**2 / (added_se[j] ** 2 + without_se[i] ** 2))
    return statistics


def round_at_comp(comp: Comp) -> bool:
    """Algorithm 2: receive the model, and one more for each sensitive feature. True if a proxy was removed."""
    columns = comp.receive_selection()
    model = comp.receive_fit(columns, None)
    added, wald = {}, {}
    for name, terms in comp.sensitive.items():
        added[name] = comp.receive_fit([*columns, *terms], name)
        wald[name] = wald_statistics(model, added[name])
    return comp.remove_proxies(columns, model, added, wald)


def round_at_ml(ml: Ml, asked: Round) -> None:
    """Algorithm 3: select features, train on them, and train again with each sensitive feature added."""
    columns = ml.select(asked.permitted)
    ml.train(columns)
    for terms in asked.sensitive:
        ml.train([*columns, *terms])


def audit_at_comp(comp: Comp) -> None:
    """Algorithm 4: send the table once, then run rounds until one removes nothing."""
    comp.send_table()
    removed = True
    while removed:
        removed = round_at_comp(comp)


def audit_at_ml(ml: Ml) -> NoReturn:
    """Algorithm 5: take the table, then run rounds until Comp terminates, which is raised."""
    ml.receive_table()
    while True:
        round_at_ml(ml, ml.receive_round())
