"""The permitted features: what is left out before round 1, and what a flag removes."""

from collections.abc import Sequence

import numpy as np

from .._errors import AuditError, InputError, RunStatus, listing, suggestion
from .._records.report import Action
from .._rows.terms import Design
from .._scenario.settings import Scenario
from .._tables.columns import match_key, setting_for
from .._types import Floats

# A column with less than this share of its variation left unexplained by others counts as their combination.
COLLINEAR = 1e-8


class FeatureSet:
    def __init__(self, design: Design, scenario: Scenario) -> None:
        self._design, self._settings = design, scenario.audit
        self._recodes = dict(design.recoded)
        self.permitted = list(design.features)
        self.notes: list[str] = []
        self.perfect_proxies: dict[str, list[str]] = {}
        known = [name for term in design.terms for name in (term.name, term.column or "")]
        self._keep = scenario.audit.justifications(known)
        for name in self._keep:
            if match_key(name) not in map(match_key, known):
                raise InputError(f"audit.keep: there is no term or column {name!r}.{suggestion(name, known)}")
        independent, _ = _independent(design.overlap, [*self.permitted, *design.rest])
        design.rest = [j for j in design.rest if j in independent]  # features may say already who is in the rest
        self._screen()

    def _justification(self, j: int) -> str | None:
        term = self._design.terms[j]
        return setting_for(term.name, self._keep) or setting_for(term.column or "", self._keep)

    def require_some(self) -> None:
        if all(self._design.terms[j].column is None for j in self.permitted):
            raise AuditError("No feature is left to train on.", RunStatus.NO_FEATURES)

    def require_invertible(self, floor: float) -> None:
        """ML inverts in fixed point, so it needs more distance from collinearity than Comp does."""
        for group in self._design.added.values():
            columns = [*self.permitted, *group]
            inflation = np.diag(np.linalg.inv(self._design.overlap[np.ix_(columns, columns)]))
            if worst := [j for j, factor in zip(columns, inflation, strict=True) if factor * floor > 0.1]:
                raise InputError(
                    f"{listing(self._design.names(worst))} are too nearly collinear to be solved under encryption. "
                    'Leave one out, or use solve = "comp".'
                )

    def remove(self, names: Sequence[str]) -> list[Action]:
        """Drops, recodes or keeps the flagged terms, and says what was done."""
        terms = self._design.terms
        flagged = [j for j in self.permitted if terms[j].name in names]
        actions = [self._keep_term(j) for j in flagged if self._justification(j)]
        flagged = [j for j in flagged if not self._justification(j)]
        for column in dict.fromkeys(str(terms[j].column) for j in flagged):
            actions.append(self._remove_from(column, [j for j in flagged if terms[j].column == column]))
        self._screen()
        return actions

    def _keep_term(self, j: int) -> Action:
        term, reason = self._design.terms[j], self._justification(j)
        column = str(term.column)
        return Action(column=column, action="keep", flagged=[term.name], removed=[], added=[], justification=reason)

    def _remove_from(self, column: str, flagged: list[int]) -> Action:
        own = [j for j in self.permitted if self._design.terms[j].column == column]
        recoded = self._recodes.pop(column, None)
        if recoded is not None:
            removed = own
        elif self._settings.on_flag == "drop-column":
            removed = [j for j in own if not self._justification(j)]
        else:
            removed = flagged
        self.permitted = [j for j in self.permitted if j not in removed] + (recoded or [])
        return Action(
            column=column,
            action=self._settings.on_flag if recoded is None else "recode",
            flagged=list(self._design.names(flagged)),
            removed=list(self._design.names(removed)),
            added=list(self._design.names(recoded or [])),
        )

    def _screen(self) -> None:
        design = self._design
        self.permitted, dependent = _independent(design.overlap, self.permitted)
        for j, basis in dependent.items():
            name = design.terms[j].name
            self.notes.append(f"{name!r} is left out: it is collinear with {listing(design.names(basis))}.")
        for name, group in design.sensitive.items():
            target = [] if design.target is None else [design.target]
            _, dependent = _independent(design.overlap, [*self.permitted, *design.rest, *group, *target])
            if design.target in dependent:
                raise InputError(
                    f"The target is an exact combination of {listing(design.names(dependent[design.target]))}, "
                    "so there is no error to test against. Leave such columns out."
                )
            for j, basis in dependent.items():
                proxies = [i for i in basis if i in self.permitted and design.terms[i].column is not None]
                if not proxies:
                    raise InputError(f"Sensitive term {design.terms[j].name!r} is all but constant.")
                self.perfect_proxies.setdefault(name, []).extend(design.names(proxies))
                self.notes.append(
                    f"Perfect proxy: {design.terms[j].name!r} is determined by {listing(design.names(proxies), 50)}, "
                    "which the audit removes."
                )
                self.permitted = [i for i in self.permitted if i not in proxies]


def _independent(overlap: Floats, columns: Sequence[int]) -> tuple[list[int], dict[int, list[int]]]:
    """Keeps the earlier of collinear columns. Each later one is mapped to those that determine it."""
    rest = overlap[np.ix_(columns, columns)]
    kept: list[int] = []
    dependent = {}
    for position, j in enumerate(columns):
        pivot = rest[position, position]
        if pivot > COLLINEAR:
            rest = rest - np.outer(rest[position], rest[position] / pivot)
            kept.append(j)
        else:
            weights = np.abs(np.linalg.solve(overlap[np.ix_(kept, kept)], overlap[kept, j]))
            dependent[j] = [i for i, weight in zip(kept, weights, strict=True) if weight > 1e-4 * weights.max()]
    return kept, dependent
