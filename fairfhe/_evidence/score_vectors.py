"""A score as named vectors. Their sums by group, with the score's facts, give every figure of the evidence.

_protocol/vectors.py says where each is read.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from .._errors import InputError, PeerError, listing
from .._limits import MAX_TERMS_SPLIT_LOGISTIC
from .._notes import Code, Note
from .._protocol.questions import (
    BANDS,
    TAIL,
    Answer,
    ControlFacts,
    CutOffFacts,
    ExpansionFacts,
    ExpansionQuestion,
    ExplainFacts,
    ParityFacts,
    ScoreFacts,
    SegmentFacts,
    SubgroupFacts,
    Vectors,
)
from .._protocol.vectors import VectorName
from .._rows.roles import ControlColumns
from .._scenario.settings import Scenario
from .._stats.arrays import standardised
from .._stats.blocks import (
    ENTRIES_AT_ONCE,
    BinnedValues,
    Bins,
    ByRows,
    LazyColumns,
    LazyRows,
    narrowed,
    summed,
    without_small_bins,
)
from .._stats.expansion import ExpandedRows, Expansion, ExpansionVectors, expanded_controls
from .._stats.figures import approvals, merit_scale, of_residual, outcome_terms, require_dividing, row_terms
from .._stats.given import MOST_FUNCTIONS
from .._stats.logistic import Likelihood, PlainFit, fit_logistic, start_from_sample, with_saturated_rows_shrunk
from .._stats.parity_result import SMALL_GROUP, given_cautions
from .._stats.ranks import quantile_bins
from .._stats.rcot import BasisVectors, score_side, variance_vectors
from .._tables.columns import Levels
from .._types import Bools, Favourable, Floats
from .controls import PREDICTION, Controls, controls_of, cross_fitted
from .score import ExaminedScore, dividing, traits_of

_PLACES = 9  # of a standardised number. Beyond them, the order of the rows could part two that are equal
_DECILES = np.arange(1, 10) / 10
_RANK_BINS = 64
_LEAST_RANK_BINS = 10  # fewer would understate an AUC by several points
_ROWS_PER_RANK_BIN = 100
_CURVE_BINS = 10
_ROWS_PER_CURVE_BIN = 200
# A control may well settle some approvals, and its coefficient is of no interest. The penalty must stay negligible
# where a few outliers are nearly all of a column's length, which gives it a coefficient in the millions.
_NEXT_TO_NO_PENALTY = 1e-14
_MOST_EXPANDED = 3000  # vectors. With more, an encrypted fit is quicker
_ROWS_PER_EXPANDED = 20  # so that the sums stay far fewer than the rows


class ScoreVectors:
    """One score's facts and vectors, which serve every sensitive feature. Comp gets the sums of all in `answer`."""

    def __init__(self, examined: ExaminedScore, scenario: Scenario, *, encrypted: bool) -> None:
        self.examined, self._encrypted = examined, encrypted
        self._settings = settings = scenario.parity
        self._weights = weights = np.ones(len(examined.score)) if examined.weights is None else examined.weights
        columns = ControlColumns.of(examined.given, settings)
        is_flexible = settings.given and settings.form == "flexible"
        if is_flexible and (prediction := cross_fitted(examined.score, columns.given, weights)) is not None:
            columns = replace(columns, given=columns.given.assign(**{PREDICTION: prediction}))
        self.columns, self._controls = columns, controls_of(columns, weights) if scenario.adjusts else None
        self.terms = terms = examined.terms(settings.favourable)
        moments = {"rows": terms["rows"], "weight": weights, "merit": terms["merit"]}
        vectors = [
            Vectors.labelled(VectorName.FIGURES, terms),
            Vectors.labelled(VectorName.MOMENTS, moments),
            *self._costs_and_parts(),
            self._outcomes(),
            *_outcome_vectors(examined, settings.favourable, binned=encrypted),
        ]
        controls = None
        if self._controls:
            controls, of_controls, self._residual = self._regression(self._controls)
            vectors += [*of_controls, *_band_vectors(examined.score, self._residual, settings.favourable)]
        self._is_adjusted_price = bool(scenario.pricing and settings.held_equal and self._controls)
        parity, warnings = self._add_parity(vectors, columns.given if settings.given else None)
        facts = ScoreFacts(
            quality=examined.quality,
            training_quality=examined.training_quality,
            cut_off=examined.cut_off,
            rows=len(weights),
            weight_squares=float(weights @ weights),
            merit_scale=merit_scale(examined.score, settings.favourable),
            noise=examined.noise,
            scale=examined.scale,
            spread=1.0 if examined.whole is None else _magnitude(float(np.ptp(examined.whole))),
            surrogate_r2=examined.surrogate_r2,
            traits=traits_of(examined, scenario),
            controls=controls,
            parity=parity,
            parity_warnings=tuple(warnings),
            notes=examined.notes,
        )
        self.answer = Answer(facts, vectors)

    def approval_likelihood(self) -> Likelihood:
        """The logistic regression of approval on the controls' basis. A fit must add any absorbed factor to it."""
        controls, examined = self._controls, self.examined
        if controls is None or examined.cut_off is None:
            raise PeerError("Comp asked for odds ratios, where there is no cut-off or no control.")
        rows, terms = controls.basis.shape
        penalty, typical = np.full(terms, _NEXT_TO_NO_PENALTY), np.full(terms, rows**-0.5)
        target = approvals(examined.score, examined.cut_off, self._settings.favourable)
        return Likelihood(controls.basis.__getitem__, target, controls.weights, penalty, typical)

    @cached_property
    def approvals_fitted(self) -> tuple[Likelihood, PlainFit]:
        """The regression of approval on the controls alone, from which Comp's coefficients are a shift."""
        likelihood = self.approval_likelihood()
        return with_saturated_rows_shrunk(likelihood, fit_logistic(likelihood, start_from_sample(likelihood)))

    def expansion(self, question: ExpansionQuestion) -> Answer:
        expansion = Expansion(question.summand, expanded_controls(self.controls.terms), question.reach, question.nodes)
        if expansion.count > self._most_expanded():
            raise PeerError("Comp asked for a larger expansion than it was offered.")
        if question.summand == "linear meat":  # whose terms depend on the residual alone
            likelihood = self.residual_likelihood()
            x, predictor, target = self.controls.basis, -likelihood.target, np.zeros_like(likelihood.target)
        else:
            likelihood, fit = self.approvals_fitted
            x = likelihood.x(slice(None))
            predictor, target = x @ fit.coef, likelihood.target
        weights = likelihood.weights if question.summand == "likelihood" else likelihood.weights**2
        controls = x[:, 1:] * likelihood.weights.sum() ** 0.5 if x.shape[1] > 1 else np.zeros_like(x)
        rows = ExpandedRows(expansion, controls, predictor, target, weights)
        moments = rows.moments()
        entries = np.concatenate([moments.metric, moments.tails, moments.curvatures, moments.probes], axis=None)
        # The first column is a constant, but smaller in the rows that were shrunk.
        facts = ExpansionFacts(
            constant=float(x[np.abs(x[:, 0]).argmax(), 0]),
            entries=tuple(entries.tolist()),
            predictors=tuple(moments.predictors.tolist()),
        )
        vectors = ExpansionVectors(rows, moments.probes, range(expansion.count))
        return Answer(facts, [Vectors(VectorName.EXPANSION, vectors)])

    def _most_expanded(self) -> int:
        controls = self.controls
        if not self._encrypted or controls.absorbed or controls.clusters or controls.terms > MAX_TERMS_SPLIT_LOGISTIC:
            return 0
        return min(_MOST_EXPANDED, len(controls.basis) // _ROWS_PER_EXPANDED)

    @property
    def controls(self) -> Controls:
        if self._controls is None:
            raise PeerError("Comp asked for the errors of adjusted figures, where there is no control.")
        return self._controls

    def residual_likelihood(self) -> Likelihood:
        """The linear regression of what the controls leave of the score, over its weighted root mean square.

        Its columns are the basis alone. An absorbed factor's follow them in a fit, and are too many to form.
        """
        controls, score = self.controls, self.examined.score
        residual, (rows, terms) = controls.residual(score / np.abs(score).max()), controls.basis.shape
        target = residual / np.sqrt(np.average(residual**2, weights=self._weights))
        penalty, typical = np.zeros(terms), np.full(terms, rows**-0.5)
        return Likelihood(controls.basis.__getitem__, target, self._weights, penalty, typical)

    def _costs_and_parts(self) -> Iterator[Vectors]:
        examined, rows = self.examined, len(self._weights)
        if examined.unit_costs is not None:
            yield Vectors(VectorName.COSTS, examined.unit_costs[:, None])
        if examined.parts:
            parts = [self._centred(part) for part in examined.parts.values()]
            yield Vectors(VectorName.PARTS, LazyColumns(rows, parts), tuple(examined.parts))
        if examined.whole is not None:
            yield Vectors(VectorName.WHOLE, LazyColumns(rows, [self._centred(examined.whole.__getitem__)]))

    def _centred(self, values: ByRows) -> ByRows:
        weights = self._weights  # a function that held `self` would keep it alive until the next garbage collection
        mean = summed(len(weights), lambda rows: values(rows).sum(), ENTRIES_AT_ONCE) / len(weights)
        return lambda rows: weights[rows] * (values(rows) - mean)

    def _outcomes(self) -> Vectors:
        weights, merit = self._weights, self.terms["merit"]
        approved = self.examined.approved(self._settings.favourable)
        outcome = merit / weights if approved is None else approved
        return Vectors.computed(
            VectorName.OUTCOME_TERMS, len(weights), lambda rows: outcome_terms(outcome[rows], weights[rows])
        )

    @property
    def segment_terms(self) -> dict[str, Floats]:
        """The terms that are summed within segments. A price with controls is judged there by what they leave of it."""
        if not self._is_adjusted_price:
            return self.terms
        left = row_terms(self._residual, self._settings.favourable, None, None, self.examined.weights)
        return self.terms | {of_residual(name): term for name, term in left.items() if name.startswith("merit")}

    def explained(self) -> Answer:
        """The regression on the controls and on the columns of parity.explain."""
        if (controls := controls_of(self.columns.with_explaining(), self._weights)) is None:
            return Answer(None, [])
        facts, vectors, _ = self._regression(controls)
        return Answer(ExplainFacts(controls=facts), [Vectors.labelled(VectorName.FIGURES, self.terms), *vectors])

    def _regression(self, controls: Controls) -> tuple[ControlFacts, list[Vectors], Floats]:
        """The facts and the vectors of a regression on these controls, and what they leave of the score."""
        weights, score = controls.weights, self.examined.score
        unit = _magnitude(np.abs(score).max())
        residual = controls.residual(score / unit)
        vectors = [Vectors(VectorName.RESIDUAL, (weights * residual)[:, None])]
        if controls.basis.size:
            weighted = LazyRows(len(weights), lambda rows: weights[rows, None] * controls.basis[rows])
            vectors.append(Vectors(VectorName.CONTROLS, weighted))
        if absorbed := controls.absorbed:
            levels = absorbed.rotated.weighted(weights) if self._encrypted else absorbed.weighted_indicators
            vectors.append(Vectors(VectorName.LEVELS, levels))
        if clusters := controls.clusters:
            weighted_by = clusters.rotated_anew().weighted if self._encrypted else clusters.weighted_indicators
            vectors.append(Vectors(VectorName.CLUSTERS, weighted_by(weights)))
        facts = ControlFacts(
            terms=controls.terms,
            weight=float(weights.sum()),
            unit=unit,
            residual_squares=float(weights @ residual**2),
            residual_unit=unit * merit_scale(residual, self._settings.favourable)[1],
            clusters=clusters.facts.model_copy(update={"nested": controls.nested}) if clusters else None,
            most_expanded=self._most_expanded(),
        )
        return facts, vectors, unit * residual

    def _add_parity(self, vectors: list[Vectors], given: pd.DataFrame | None) -> tuple[ParityFacts | None, list[Note]]:
        """Adds the vectors of the parity test, if it can be made. docs/method/split.md has the algebra."""
        score, settings = self.examined.score, self._settings
        if not np.ptp(score):
            return None, [Note(code=Code.CONSTANT_SCORE)]
        if given is not None and (given.select_dtypes("category").nunique() > MOST_FUNCTIONS).any():
            return None, [Note(code=Code.UNTESTABLE, count=len(score))]  # before the levels take any memory
        try:
            side = score_side(score, given, seed=settings.seed)
        except InputError:  # the group figures still stand
            return None, [Note(code=Code.UNTESTABLE, count=len(score))]
        of_variances = variance_vectors(side.variances, side.basis)
        vectors += [
            Vectors(VectorName.SCORE_FEATURES, side.residuals),
            Vectors(VectorName.GIVEN, BasisVectors(side.basis, of_variances[0].shared)),
            Vectors(VectorName.VARIANCES, side.variances),
        ]
        for number, each in enumerate(of_variances):
            vectors.append(Vectors(VectorName.VARIANCE_TERMS, each, part=number))
        warnings = given_cautions(None if given is None else given.drop(columns=PREDICTION, errors="ignore"))
        if settings.absorb:
            warnings.append(Note(code=Code.NOT_ABSORBED, words=listing(settings.absorb)))
        shape = side.shape
        moments = tuple(map(tuple, shape.moments.T.tolist()))
        return ParityFacts(moments=moments, shares=tuple(shape.shares.tolist()), margin=shape.margin), warnings


def terms_by_segment(terms: Mapping[str, Floats], segments: Levels | None) -> Answer:
    """Each segment's terms. Where the segments are Comp's, its columns are the cells, and the terms stay whole."""
    if segments is None:
        return Answer(None, [Vectors.labelled(VectorName.CELL_TERMS, terms)])
    vectors, every_row = [], sparse.csr_array(np.column_stack(list(terms.values())))
    for code in range(len(segments.levels)):
        own_rows = sparse.diags_array((segments.codes == code).astype(float)).tocsr()
        own_rows.eliminate_zeros()
        vectors.append(Vectors(VectorName.BY_SEGMENT, own_rows @ every_row, tuple(terms), code))
    return Answer(SegmentFacts(levels=segments.levels), vectors)


def terms_by_level(terms: Mapping[str, Floats], columns: Mapping[str, Levels]) -> Answer:
    """The terms that compare two groups, whole and within each level of these columns."""
    compared = "approved" if "approved" in terms else "merit"
    needed = {name: term for name, term in terms.items() if name.startswith(("rows", "weight", compared))}
    vectors = [Vectors.labelled(VectorName.SUBGROUP_TERMS, needed)]
    for part, (column, term) in enumerate(product(columns.values(), needed.values())):
        vectors.append(Vectors(VectorName.BY_LEVEL, BinnedValues(narrowed(column.codes), term.__getitem__), part=part))
    return Answer(SubgroupFacts(levels={name: column.levels for name, column in columns.items()}), vectors)


def terms_by_cut_off(examined: ExaminedScore, scenario: Scenario) -> Answer:
    cut_offs, favourable = _cut_offs(examined, scenario), scenario.parity.favourable
    terms = (row_terms(examined.score, favourable, at, examined.deserving, examined.weights) for at in cut_offs)
    vectors = [Vectors.labelled(VectorName.BY_CUT_OFF, each, number) for number, each in enumerate(terms)]
    return Answer(CutOffFacts(cut_offs=tuple(cut_offs)), vectors)


def _cut_offs(examined: ExaminedScore, scenario: Scenario) -> list[float]:
    """The stated cut-offs, or the deciles. A price, a decision or a randomised score has none by default."""
    assert scenario.segments is not None
    if (stated := scenario.segments.cut_offs) is not None:
        for cut_off in stated:
            require_dividing(cut_off, examined.score)
        return sorted(set(stated))
    if scenario.pricing or examined.noise or len(pd.unique(examined.score)) <= 2:
        return []
    return sorted({dividing(examined.score, examined.weights, float(share)) for share in _DECILES})


def _band_vectors(score: Floats, residual: Floats, favourable: Favourable) -> list[Vectors]:
    """The vectors that show where in the range the groups differ, by tenths of what the controls predict.

    The first band has the prediction that is worst for the applicant. The tail is the rows that fare worst in each.
    """
    sign = 1 if favourable == "high" else -1
    predicted, merit = (
        standardised(sign * each[:, None])[:, 0].round(_PLACES) for each in (score - residual, residual)
    )
    bands = quantile_bins(predicted, BANDS)
    worst = pd.Series(merit).groupby(bands).transform("quantile", TAIL).to_numpy()
    terms = [np.ones(len(merit)), merit, merit**2, 1.0 * (merit < worst)]
    return [Vectors(VectorName.BY_BAND, BinnedValues(bands, each.__getitem__), part=n) for n, each in enumerate(terms)]


def _outcome_vectors(examined: ExaminedScore, favourable: Favourable, *, binned: bool) -> Iterator[Vectors]:
    """The vectors that hold a score against its outcome, which is the label that it rises with.

    A row whose outcome is not known is 0 in each. The ranks are `binned` where a vector for each would be too many.
    """
    if examined.deserving is None:
        return
    known = ~np.isnan(examined.deserving)
    if (rows := int(known.sum())) < SMALL_GROUP:
        return
    is_in_range = examined.score.min() >= 0 and examined.score.max() <= 1
    is_probability = is_in_range and not np.isin(examined.score, (0, 1)).all()  # which would be a decision
    held = _KnownOutcomes(examined.score, examined.deserving == (favourable == "high"), known, examined.weights)
    yield Vectors.computed(VectorName.KNOWN_OUTCOMES, len(known), held.calibration if is_probability else held.counts)

    score = examined.score[known]
    count = min(_RANK_BINS, rows // _ROWS_PER_RANK_BIN)
    if not binned or count >= _LEAST_RANK_BINS:
        bins = _large_bins(score, count) if binned else _runs(score, held.positive[known])
        yield from held.by_bin(
            bins, {VectorName.POSITIVES_BY_RANK: held.positives, VectorName.NEGATIVES_BY_RANK: held.negatives}
        )

    count = min(_CURVE_BINS, rows // _ROWS_PER_CURVE_BIN)
    if is_probability and count > 1:
        terms: dict[VectorName, ByRows] = {VectorName.CURVE_ROWS: held.rows, VectorName.CURVE_EXPECTED: held.expected}
        terms[VectorName.CURVE_OBSERVED] = held.positives
        if examined.weights is not None:
            terms[VectorName.CURVE_WEIGHT] = held.weight
        yield from held.by_bin(_large_bins(score, count), terms)


@dataclass(frozen=True)
class _KnownOutcomes:
    """The terms of some rows, which are computed whenever they are read."""

    score: Floats
    positive: Bools
    known: Bools
    weights: Floats | None

    def rows(self, rows: slice) -> Floats:
        return self.known[rows].astype(float)

    def weight(self, rows: slice) -> Floats:
        return self.rows(rows) if self.weights is None else self.known[rows] * self.weights[rows]

    def positives(self, rows: slice) -> Floats:
        return self.weight(rows) * self.positive[rows]

    def negatives(self, rows: slice) -> Floats:
        return self.weight(rows) * ~self.positive[rows]

    def expected(self, rows: slice) -> Floats:
        return self.weight(rows) * self.score[rows]

    def counts(self, rows: slice) -> dict[str, Floats]:
        return {"rows": self.rows(rows), "weight": self.weight(rows), "observed": self.positives(rows)}

    def calibration(self, rows: slice) -> dict[str, Floats]:
        score, weights = self.score[rows], self.weight(rows)
        residual = self.positive[rows] - score
        return self.counts(rows) | {
            "expected": self.expected(rows),
            "squared weight": weights**2,
            "residual": weights**2 * residual,
            "squared residual": (weights * residual) ** 2,
            "binomial variance": weights**2 * score * (1 - score),
        }

    def by_bin(self, bins_of_known: Bins, terms: Mapping[VectorName, ByRows]) -> Iterator[Vectors]:
        bins = np.zeros(len(self.known), bins_of_known.dtype)
        bins[self.known] = bins_of_known
        for name, values in terms.items():
            yield Vectors(name, BinnedValues(bins, values))


def _runs(score: Floats, positive: Bools) -> Bins:
    """A bin for each score, except that neighbours with one and the same outcome share one. That alters no AUC."""
    _, rank = np.unique(score, return_inverse=True)
    positives = np.bincount(rank, positive)
    kind = np.sign(positives) - np.sign(np.bincount(rank) - positives)  # 0 where a score has both outcomes
    starts = (kind[1:] != kind[:-1]) | (kind[1:] == 0)
    return narrowed(np.append(0, np.cumsum(starts)))[rank]


def _large_bins(score: Floats, count: int) -> Bins:
    """Quantile bins. Ties can leave one with few rows, which then joins a neighbour."""
    return without_small_bins(quantile_bins(score, count), SMALL_GROUP)


def _magnitude(value: float) -> float:
    """The next power of ten. The value itself would be one row's."""
    return float(10 ** np.ceil(np.log10(value or 1.0)))
