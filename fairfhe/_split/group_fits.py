"""A review's odds ratios and sandwich errors on split data.

Each is read from sums by group, with a measure of its own error. Where that is too large, or where the groups are not
certain, the rows give the exact derivatives on the deep ring.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._errors import AuditError, PeerError, RunStatus
from .._limits import MAX_TERMS_WHITENED
from .._protocol.questions import ExpansionFacts, ExpansionQuestion, ScoreQuestion
from .._protocol.session import Session
from .._protocol.source import Cells, GroupFit, Regressors, Reply
from .._protocol.vectors import ColumnSet, VectorName
from .._stats.expansion import Expansion, expanded_controls
from .._types import Bools, Floats, Ints, Summand
from .expansions import Errors, ExpandedFit, ExpandedSum, expansions
from .regression_comp import BaseFit, Derivatives, Objective, OutOfReach, Regressions, receive_base_fit
from .sandwich import EncryptedSandwich
from .sums_comp import Exchange

_DAMPING = 1e-5  # of the shift from ML's fit. It holds still what has no optimum, and moves an error by 0.005 %
_GROUP_DAMPING = 1e-6  # a group that is seldom approved has little curvature, and more would bias its ratio
_MOST_ERROR = 0.045  # of a log odds ratio, in standard errors. The tolerance is 0.05
_MOST_VARIANCE_ERROR = 0.018  # relative. A standard error is off by half as much, and its tolerance is 1 %
_MOST_CORRECTIONS = 3


@dataclass(frozen=True)
class _Estimate:
    """The coefficients of an expanded fit, with what is known of their errors."""

    fit: ExpandedFit
    coef: Floats
    inverse: Floats
    error: float  # the largest, in standard errors
    variance_error: float

    @classmethod
    def at(cls, fit: ExpandedFit, coef: Floats, reported: Bools, step: Floats | None = None) -> "_Estimate":
        """The estimate at the expansion's own optimum, or else after a `step` by the exact gradient."""
        inverse, errors = np.linalg.inv(fit.derivatives(coef)[1]), Errors(fit.likelihood, fit.to_point @ coef)
        own = len(coef) - len(reported) + np.flatnonzero(reported)
        directions = (fit.to_point @ (inverse[:, own] / np.sqrt(np.abs(np.diag(inverse)[own])))).T
        variance_error = max(map(errors.of_hessian, directions))
        if step is None:
            return cls(fit, coef, inverse, max(map(errors.of_gradient, directions)), variance_error)
        # Only the Hessian's error along the step is left.
        return cls(fit, coef, inverse, (variance_error * errors.of_hessian(fit.to_point @ step)) ** 0.5, variance_error)


class GroupFits:
    """Regresses a score's approvals on ML's controls and Comp's groups, and gives the sandwich errors of either fit."""

    def __init__(self, session: Session, exchange: Exchange, regressions: Regressions, *, weighted: bool) -> None:
        self._session, self._exchange, self._regressions = session, exchange, regressions
        # A sandwich has the inverse Hessian on both sides, and its meat is allowed the other half of the error.
        self._most_hessian_error = _MOST_VARIANCE_ERROR / (4 if weighted else 1)
        self._replies: dict[ExpansionQuestion, Reply] = {}
        self._base_fit: tuple[ScoreQuestion, BaseFit] | None = None
        self._has_exact_point = False  # whether ML has summed the last fit's rows at its optimum

    def regress_approvals(self, score: ScoreQuestion, groups: Regressors, weights: Floats, kept: Bools) -> GroupFit:
        self._session.progress.step("Adjusting the odds of approval")
        self._has_exact_point, cells, estimate = False, groups.cells, None
        for likelihood, to_point in self._expanded(score, "likelihood", cells):
            assert cells is not None
            terms = cells.controls.terms
            if not cells.reported.any():  # ML was asked all the same, since it would notice the absence
                size = terms + len(weights)
                return GroupFit(True, groups, kept, np.zeros(size), np.zeros((size, 0)), np.full(len(weights), np.inf))
            fit = ExpandedFit(likelihood, to_point, np.append(np.full(terms, _DAMPING), _GROUP_DAMPING * weights))
            if (coef := fit.optimum()) is not None:
                estimate = _Estimate.at(fit, coef, cells.reported)
                # A wider sketch would miss as much as this one.
                if self._is_accurate(estimate) or self._is_last_order(likelihood.expansion, cells):
                    break
        try:
            if estimate and cells and estimate.variance_error <= self._most_hessian_error:
                estimate = self._corrected(estimate, score, groups, weights, kept)
            if estimate and self._is_accurate(estimate):
                inverse = estimate.inverse[:, len(estimate.coef) - len(weights) :]
                return GroupFit(True, groups, kept, estimate.coef, inverse, np.diag(inverse[-len(weights) :]))
            return self._fitted_on_the_rows(score, groups, weights, kept)
        except OutOfReach as error:  # its advice is for an audit's model
            raise AuditError(f"{error.finding}. A pooled table has no such limit.", error.status) from None

    def sandwich_variances(self, score: ScoreQuestion, fit: GroupFit, chosen: Ints, clusters: int | None) -> Floats:
        most = _MOST_VARIANCE_ERROR / (2 if fit.logistic else 1)
        for meat, to_point in self._expanded(
            score, "logistic meat" if fit.logistic else "linear meat", fit.groups.cells
        ):
            if not len(chosen):
                return np.zeros(0)
            point, directions = to_point @ fit.coef, (to_point @ fit.inverse[:, chosen]).T
            if fit.logistic and np.abs(point[: len(meat.envelope)]).max() > meat.expansion.reach:
                continue
            variances, errors = np.diag(directions @ meat.derivatives(point)[1] @ directions.T), Errors(meat, point)
            if (np.array(list(map(errors.of_hessian, directions))) < most * variances).all():
                return variances
            if fit.groups.cells and self._is_last_order(meat.expansion, fit.groups.cells):
                break
        if fit.logistic and not self._has_exact_point:  # which shows that every row's shift is within the series' reach
            weights = np.sum(fit.groups.columns**2, axis=0)
            self._derivatives(score, fit.groups, weights, fit.kept).at(fit.coef * _units(fit.terms, weights), "none")
        self._regressions.send_keys()
        return EncryptedSandwich(self._session, score, fit, chosen, clusters).variances()

    def _is_accurate(self, estimate: _Estimate) -> bool:
        return estimate.error <= _MOST_ERROR and estimate.variance_error <= self._most_hessian_error

    def _is_last_order(self, expansion: Expansion, cells: Cells) -> bool:
        return len(expansion.nodes) == max(len(each.nodes) for each in _offered(expansion.summand, cells))

    def _expanded(
        self, score: ScoreQuestion, summand: Summand, cells: Cells | None
    ) -> Iterator[tuple[ExpandedSum, Floats]]:
        """Ever longer expansions, each with the matrix that turns a fit's coefficients into its point."""
        for expansion in _offered(summand, cells) if cells else ():
            assert cells is not None
            question = ExpansionQuestion(score=score, summand=summand, reach=expansion.reach, nodes=expansion.nodes)
            if question not in self._replies:
                self._replies[question] = self._exchange.ask(question, {ColumnSet.GROUPS: cells.columns})
            reply = self._replies[question]
            facts, summed = reply.facts_of(ExpansionFacts), reply.by_groups.times(cells.mixing).of(VectorName.EXPANSION)
            if len(summed.values) != expansion.count:
                raise PeerError("ML's expansion does not fit its controls.")
            regressors, controls, terms = cells.regressors[cells.kept], expansion.controls, cells.controls.terms
            to_point = np.zeros((len(regressors) + controls, terms + regressors.shape[1]))
            to_point[:-controls, 0], to_point[:-controls, terms:] = facts.constant, regressors
            to_point[-controls:, 1:terms] = np.eye(controls, terms - 1) / cells.controls.weight**0.5
            yield ExpandedSum(expansion, summed.values, summed.noise, facts.moments(expansion), cells.kept), to_point

    def _corrected(
        self, estimate: _Estimate, score: ScoreQuestion, groups: Regressors, weights: Floats, kept: Bools
    ) -> _Estimate:
        """The estimate after Newton's steps by the exact gradient, if it needs any. The Hessian is the expansion's."""
        if self._is_accurate(estimate):
            return estimate
        assert groups.cells is not None
        fit, units = estimate.fit, _units(groups.cells.controls.terms, weights)
        derivatives = self._derivatives(score, groups, weights, kept)
        for _ in range(_MOST_CORRECTIONS):
            gradient = derivatives.at(estimate.coef * units, "none").score * units - fit.penalty * estimate.coef
            step, self._has_exact_point = estimate.inverse @ gradient, True
            if not fit.reaches(estimate.coef + step):
                break
            if self._is_accurate(estimate := _Estimate.at(fit, estimate.coef + step, groups.cells.reported, step)):
                break
        return estimate

    def _base(self, score: ScoreQuestion) -> BaseFit:
        if self._base_fit is None or self._base_fit[0] != score:
            self._base_fit = score, receive_base_fit(self._session.link, approvals_of=score)
        return self._base_fit[1]

    def _derivatives(self, score: ScoreQuestion, groups: Regressors, weights: Floats, kept: Bools) -> Derivatives:
        base = self._base(score)
        self._regressions.send_keys()
        derivatives = Derivatives(self._session, base, _of_length_one(groups, weights), kept)
        derivatives.begin("none")
        return derivatives

    def _fitted_on_the_rows(self, score: ScoreQuestion, groups: Regressors, weights: Floats, kept: Bools) -> GroupFit:
        """The fit by exact derivatives alone, from ML's fit on the controls."""
        base = self._base(score)
        if not (terms := len(base.coef)):
            raise AuditError(
                "On split data they need a level of parity.absorb that has both decisions, and allow "
                f"{MAX_TERMS_WHITENED:,} such levels and controls in all. A pooled table allows any number.",
                RunStatus.NOT_CONVERGED,
            )
        units, damping = _units(terms, weights), np.repeat([_DAMPING, _GROUP_DAMPING], [terms, len(weights)])
        objective = Objective(np.zeros(len(units)), damping, np.pad(1 / units[terms:], (terms, 0)))
        fit = self._regressions.add_groups(base, _of_length_one(groups, weights), objective, kept)
        self._has_exact_point, inverse = True, fit.inverse / np.outer(units, units[terms:])
        return GroupFit(True, groups, kept, fit.coef / units, inverse, fit.variances / weights)


def _offered(summand: Summand, cells: Cells) -> list[Expansion]:
    if not (controls := cells.controls).most_expanded:
        return []
    return list(
        dict.fromkeys(expansions(summand, expanded_controls(controls.terms), cells.rows, controls.most_expanded))
    )


def _units(terms: int, weights: Floats) -> Floats:
    """The length of each of a fit's columns. ML's have length 1 already."""
    return np.append(np.ones(terms), np.sqrt(weights))


def _of_length_one(groups: Regressors, weights: Floats) -> Regressors:
    return replace(groups, columns=groups.columns / np.sqrt(weights))
