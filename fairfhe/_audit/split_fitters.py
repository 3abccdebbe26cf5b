"""The fitters of split data, on one design from both sides' columns.

The design has ML's terms, then the sensitive ones, then ML's target. Each column is scaled to length 1, so the
cross-product of two is their *cosine*: their correlation, if both are centred. Only those with Comp's columns are
measured under encryption.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np

from .._errors import AuditError, InputError, PeerError, RunStatus
from .._evidence.fit_check import LINEAR, LOGISTIC, Estimate, invert, not_converged, separated, solve_linear
from .._forecast import Forecast, describe, forecast_split, with_regressions
from .._limits import MAX_TERMS, MAX_TERMS_SPLIT_LOGISTIC
from .._protocol.messages import OwnTerms
from .._protocol.method import Method
from .._protocol.questions import TermsQuestion
from .._protocol.session import Session
from .._protocol.source import CompColumns, Regressors
from .._protocol.vectors import ColumnSet, VectorName
from .._rows.terms import REST, Design, Term, sources_of, terms_of, values_of
from .._scenario.settings import Scenario
from .._split.plain_fits import penalties, typical_changes
from .._split.regression_comp import Objective, receive_base_fit
from .._split.source import EncryptedSums
from .._tables.columns import Column, setting_for
from .._types import Bools, Floats
from .features import FeatureSet
from .fitter import Fitter

# The error of one cosine, unless the check measures more. A test holds both SEAL back ends to the first figure.
CKKS_NOISE = 3e-11
_ROUND_OFF = 1e-15
_NO_ROW = 1e-3  # of a row's mean weight; far above the noise of a cosine


class SplitFitter(Fitter):
    """What the linear and the logistic fit share: the design, and the cross-products of its columns."""

    def __init__(
        self,
        method: Method,
        scenario: Scenario,
        session: Session,
        source: EncryptedSums,
        sensitive: Mapping[str, Column],
    ) -> None:
        super().__init__(method, scenario, session)
        if source.matched.own is None:
            raise PeerError("ML's description of its rows does not fit the job.")
        self.source = source
        self.design, self.unit = _joint_design(source.matched.own, sensitive, scenario)
        design, first = self.design, self.design.sensitive_columns[0]
        products = [self.unit[:, j - first] * self.unit[:, k - first] for j, k in _needed_pairs(design)]
        # Room is kept for the rest's column and its products, or ML could tell whether there is a rest.
        numbers = sum(design.terms[j].levels is None for j in design.sensitive_columns)
        self.columns = [CompColumns(np.column_stack([self.unit, *products]), 0 if design.rest else 1 + numbers)]

    def forecast(self, group_columns: int) -> str:
        cost = self.expected_cost(group_columns)
        return describe(cost, self.design, len(self.design.features), self.session.job.backend)

    def expected_cost(self, group_columns: int) -> Forecast:
        return forecast_split(self.design, group_columns, self.scenario)

    def columns_at_ml(self, added: Sequence[int]) -> tuple[int, ...]:
        return ()

    def send_table(self) -> None:
        """Measures the cross-products of ML's columns with Comp's, which are the one encrypted step of every fit."""
        self.session.progress.step("Forming cross-products")
        with self.session.timing("training"):
            sums = self.source.ask(TermsQuestion(), {ColumnSet.TERMS: self.columns[0]}).sums[ColumnSet.TERMS]
        self.noise, count = self.source.exchange.noise, self.unit.shape[1]
        totals, products = np.split(sums[VectorName.WEIGHTS][0], [count])
        self.unit = self.unit / _fill_in_sums(self.design, sums[VectorName.TERMS][:, :count], totals, products)
        self.features = FeatureSet(self.design, self.scenario)


class SplitLinear(SplitFitter):
    """Comp works out each least-squares fit from the cross-products, and asks ML for nothing more."""

    digits = 6

    def estimate(self, columns: Sequence[int]) -> Estimate:
        estimate = solve_linear(self.design.overlap, list(columns), self.design.rows)
        encrypted = np.isin(columns, self.design.sensitive_columns)
        _require_precise(estimate, encrypted, self.design.rows, self.noise)
        return estimate


class SplitLogistic(SplitFitter):
    """Comp takes the model from ML, and finds the optimum with each sensitive feature added."""

    digits = 4

    def expected_cost(self, group_columns: int) -> Forecast:
        if (terms := len(self.design.features)) > MAX_TERMS_SPLIT_LOGISTIC:
            raise InputError(
                f"A logistic fit on split data takes at most {MAX_TERMS_SPLIT_LOGISTIC} terms, not {terms}. "
                "Join levels with data.merge."
            )
        return with_regressions(super().expected_cost(group_columns), self.design, self.session.job.backend)

    def estimate(self, columns: Sequence[int]) -> Estimate:
        design, chosen = self.design, list(columns)
        penalty = penalties(design, self.scenario.model.ridge)[chosen]
        own = [j for j in chosen if j in design.sensitive_columns]
        if not own:
            return self._fit_base(chosen, penalty)
        if not self.scenario.model.ridge:
            _refuse_separating_level(design, own)
        terms = [design.terms[j] for j in own if j not in design.rest]
        disjoint = all(term.levels and not term.is_share for term in terms)
        added = Regressors(self.unit[:, np.subtract(own, design.sensitive_columns[0])], len(terms) + 1, disjoint)
        objective = Objective(np.pad(self._base.coef, (0, len(own))), penalty, typical_changes(design)[chosen])
        return self.source.regressions.add_columns(self._base, added, objective)

    def _fit_base(self, columns: list[int], penalty: Floats) -> Estimate:
        """ML's plain fit. The next fit checks it, by its first totals."""
        self._base = base = receive_base_fit(self.session.link)
        if len(base.coef) != len(columns):
            raise PeerError("ML fitted other terms than those that were due.")
        if base.drifting:
            raise separated(self.design.names([columns[j] for j in base.drifting]), together=True)
        inverse = invert(base.hessian + np.diag(penalty))
        gradient = base.score - penalty * base.coef
        if np.sqrt(gradient @ inverse @ gradient) > LOGISTIC.coef / 10:
            raise not_converged("ML's fit without the sensitive features stopped short of its optimum")
        return Estimate(base.coef, inverse)


def _joint_design(own: OwnTerms, sensitive: Mapping[str, Column], scenario: Scenario) -> tuple[Design, Floats]:
    """The design, and the sensitive columns at unit length. They have a row for each that ML named.

    Only ML knows which of those it uses, so the cosines of Comp's columns are NaN until ML's sums are in.
    """
    *terms, target = (Term(*term) for term in own.terms)
    first, rows = len(terms), len(next(iter(sensitive.values())).present)
    sources = list(own.sources[:first])
    places = {}
    for name, column in sensitive.items():
        added = terms_of(column, setting_for(name, scenario.data.baseline))
        places[name] = list(range(len(terms), len(terms) + len(added)))
        sources += sources_of(added, len(terms))
        terms += added
    if len(terms) > min(MAX_TERMS, own.rows - 1):
        raise InputError(f"There are {len(terms)} terms for {own.rows} rows, and the limit is {MAX_TERMS}.")
    values = np.column_stack([values_of(term, sensitive, rows) for term in terms[first:]])
    means = values.mean(axis=0)
    centre = np.where([scenario.model.intercept and not term.levels for term in terms[first:]], means, 0.0)
    largest = np.abs(values - centre).max(axis=0)
    scale = largest * np.linalg.norm((values - centre) / largest, axis=0)  # squares alone could overflow
    unit = (values - centre) / scale

    def both(at_ml: tuple[float, ...], at_comp: Floats) -> Floats:
        return np.concatenate([at_ml[:first], at_comp, at_ml[first:]])

    at_ml = [*range(first), len(terms)]
    overlap = np.full((len(terms) + 1,) * 2, np.nan)
    overlap[np.ix_(at_ml, at_ml)] = own.overlap
    design = Design(
        rows=own.rows,
        terms=[*terms, target],
        sources=[*sources, len(terms)],
        features=list(own.features),
        rest=places.pop(REST, []),
        sensitive=places,
        recoded={name: list(columns) for name, columns in own.recoded.items()},
        target=len(terms) if scenario.model.kind == "linear" else None,
        levels=own.levels,
        codes=own.codes,
        rare=own.rare,
        date_formats=own.date_formats,
        binary=own.binary,
        centre=both(own.centre, centre),
        scale=both(own.scale, scale),
        means=both(own.means, means),
        overlap=overlap,
        overlap_with_constant=both(own.overlap_with_constant, np.full(len(means), np.nan)),
    )
    design.refuse_ambiguous_terms()
    return design, unit


def _needed_pairs(design: Design) -> list[tuple[int, int]]:
    """The pairs of Comp's columns whose products a fit needs, and which do not follow from the columns' own sums."""

    def is_needed(j: int, k: int) -> bool:
        """Levels never meet the rest. An indicator meets no other of its feature, and is a multiple of its square."""
        one, other = design.terms[j], design.terms[k]
        return one.levels is None or other.levels is None or (one.is_share and k not in design.rest)

    pairs = (pair for columns in design.added.values() for pair in combinations_with_replacement(columns, 2))
    return [pair for pair in pairs if is_needed(*pair)]


def _fill_in_sums(design: Design, cosines: Floats, totals: Floats, products: Floats) -> Floats:
    """Puts ML's sums into the design, and returns the lengths of Comp's columns under ML's weights.

    `cosines` has a row for each of ML's columns, and a column for each of Comp's. `totals` has the weighted sums of
    Comp's columns, and `products` those of the pairs that a fit needs.
    """
    at_comp = design.sensitive_columns
    at_ml = [j for j in range(len(design.terms)) if j not in at_comp]
    design.overlap[np.ix_(at_ml, at_comp)] = cosines
    design.overlap[np.ix_(at_comp, at_ml)] = cosines.T
    # No fit holds two sensitive features, so those pairs are not needed.
    design.overlap[np.ix_(at_comp, at_comp)] = np.diag(totals / design.scale[at_comp])
    for (j, k), product in zip(_needed_pairs(design), products, strict=True):
        design.overlap[j, k] = design.overlap[k, j] = product
    design.overlap_with_constant[at_comp] = totals / np.sqrt(design.rows)
    lengths = np.sqrt(np.diag(design.overlap))
    design.overlap /= np.outer(lengths, lengths)
    design.overlap_with_constant /= lengths
    design.scale *= lengths
    design.means[at_comp] = design.centre[at_comp] + (design.scale * design.overlap_with_constant)[at_comp] / np.sqrt(
        design.rows
    )
    return np.asarray(lengths[at_comp])


def _require_precise(estimate: Estimate, encrypted: Bools, rows: int, mismatch: float) -> None:
    """Refuses a linear fit that noise could move beyond the tolerance. `encrypted` marks Comp's columns."""
    noise = max(CKKS_NOISE, mismatch)
    coef, inverse, inflation = estimate.coef, estimate.inverse, np.diag(estimate.inverse)
    # Every cosine of one of Comp's columns was encrypted. The target is among ML's.
    own, theirs = np.linalg.norm(coef[encrypted]), np.hypot(np.linalg.norm(coef[~encrypted]), 1)
    score_error = noise * np.sqrt(inflation[~encrypted].sum() * own**2 + inflation[encrypted].sum() * theirs**2)
    score_error += _ROUND_OFF * np.sqrt(inflation.sum()) * (own + theirs)
    residual_error = 2 * noise * own * theirs + _ROUND_OFF * (own + theirs) ** 2
    score_error += noise * np.sqrt(inflation[encrypted].sum()) * own
    residual_error += noise * own**2
    mixing = np.linalg.norm(inverse[:, encrypted], axis=1) * np.linalg.norm(inverse[:, ~encrypted], axis=1)
    variance = max(estimate.variance, np.finfo(float).tiny)
    se_error = residual_error / (2 * variance * (rows - len(coef))) + noise * np.max(mixing / inflation)
    if score_error / np.sqrt(variance) > LINEAR.coef or se_error > LINEAR.se:
        raise AuditError(
            "The columns are so nearly collinear, or fit the target so nearly exactly, that noise could move a result "
            "beyond its tolerance. Leave out a column that all but repeats others or the target.",
            RunStatus.CHECK_FAILED,
        )


def _refuse_separating_level(design: Design, columns: list[int]) -> None:
    """Refuses a sensitive level with one outcome, which its cross-product with the target shows before any fit."""
    levels = [j for j in columns if design.terms[j].levels and not design.terms[j].is_share]
    rows = design.rows * design.means[levels]
    positives = design.covariance[levels, -1] * design.scale[levels] * design.scale[-1] + rows * design.means[-1]
    names = list(design.names(levels))
    if levels == columns and design.terms[0].column is None:
        names.append(f"the baseline level of {design.terms[columns[0]].column}")
        positives = np.append(positives, design.rows * design.means[-1] - positives.sum())
        rows = np.append(rows, design.rows - rows.sum())
    found = [
        name for name, count, hits in zip(names, rows, positives, strict=True) if min(hits, count - hits) < _NO_ROW
    ]
    if found:
        raise separated(found)
