"""ML multiplies Comp's ciphertexts by its own plain numbers."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import cycle

import numpy as np

from ..._data.files import read_table
from ..._data.matrix import DesignMatrix
from ..._data.model import model_cut_off
from ..._data.quality import quality
from ..._data.sample import Sample
from ..._data.scenario import Scenario
from ..._data.terms import values_of
from ..._errors import InputError, PeerError
from ..._learning.interface import EncryptedTable
from ..._ml.half import KEY_NAMES, MlHalf
from ..._protocol import messages as m
from ..._types import Floats
from ...parity._groups import require_dividing, row_terms
from ...parity._inputs import vector
from ...parity._rcot import ScoreSide, score_side
from ...parity._result import given_cautions
from .bundles import COLUMNS_PER_BLOCK, bundles
from .holdings import as_numbers, match_rows
from .share import ColumnShare

Product = tuple[Floats, Sequence[int]]  # a plain matrix W, and those of Comp's columns C for which WᵀC is wanted


class Half(MlHalf):
    def receive_table(self) -> EncryptedTable | None:
        inquiry = self.link.receive(m.Inquiry)
        if self.policy.data is None:
            raise InputError(
                "this audit has split data, and ML has no file. Set split.ml_path, or start `fairfhe ml` with --data."
            )
        self.crew = self.crew.for_plain_rows()
        self._scenario = Scenario.model_validate_json(inquiry.scenario)
        ids: list[str] = []
        while len(ids) < inquiry.ids:
            ids += self.link.receive(m.Ids).keys
        self._holdings = match_rows(read_table(self.policy.data), ids, self._scenario, trains=inquiry.trains)
        self.link.send(self._holdings.description)
        terms = self.link.receive(m.Terms) if inquiry.trains else None
        self.crew.assemble()
        self.crew.open(ColumnShare, self.parameters)
        for name in KEY_NAMES:
            self.crew.everyone(ColumnShare.load_key, name, list(self.key_pieces(name)))
        return EncryptedTable(terms.names, terms.rows, self.needs.kind, None) if terms else None

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        if isinstance(request, m.SensitiveColumn):
            self.crew.everyone(ColumnShare.keep_column, request.column, request.parts)
            self.link.send(m.Ready())
        elif isinstance(request, m.SplitProducts):
            self._send_totals(_fit_products(self._design, request))
        elif isinstance(request, m.ScoreSums):
            self._send_score_sums(request)
        else:
            super().answer(request, columns)

    @property
    def _design(self) -> DesignMatrix:
        if self._holdings.design is None:
            raise PeerError("Comp asked for a model, having announced no audit.")
        return self._holdings.design

    def _send_score_sums(self, request: m.ScoreSums) -> None:
        settings, held = self._scenario.parity, self._holdings
        deserving = None
        if held.design and held.examined and held.design.binary:
            deserving = (held.examined.target == 1) == (settings.favourable == "high")
        if request.model and held.examined:
            score = _fitted(self._design, list(request.model), held.examined)
            cut_off = model_cut_off(self._scenario, self._design)
            figures = quality(score, held.examined.target, cut_off if self._design.binary else None, held.weights)
        elif request.score in held.scores:
            score = vector(held.scores[request.score], f"Score {request.score!r}")
            cut_off = settings.cut_off
            figures = {}
            require_dividing(cut_off, score)
        else:
            raise PeerError("Comp asked for a score that it had not announced.")
        terms = row_terms(score, settings.favourable, cut_off, deserving, held.weights)
        side, warnings = self._score_side(score)
        scored = m.Scored(
            quality=figures,
            figures=tuple(terms),
            moments=tuple(map(tuple, side.shape.moments.T.tolist())) if side else (),
            shares=as_numbers(side.shape.shares) if side else (),
            margin=side.shape.margin if side else 0.0,
            given_features=side.basis.shape[1] if side else 0,
            warnings=tuple(warnings),
        )
        self.link.send(scored)
        self._send_totals([(np.column_stack(list(terms.values())), request.groups)])
        if side:
            self._send_totals(_test_products(side, request))

    def _score_side(self, score: Floats) -> tuple[ScoreSide | None, list[str]]:
        settings = self._scenario.parity
        given = self._holdings.given if settings.given else None
        try:
            return score_side(score, given, seed=settings.seed), given_cautions(given)
        except InputError as error:  # the group figures stand without a test
            return None, [str(error)]

    def _send_totals(self, products: Iterable[Product]) -> None:
        """For each, the lengths of W's columns and WᵀC over those lengths. A few are under way at once."""
        pending: deque[tuple[Floats, list[Future[list[bytes]]]]] = deque()
        workers = cycle(range(self.crew.size))
        for weights, columns in products:
            lengths = np.linalg.norm(weights, axis=0)  # unit length keeps every total within the modulus
            unit = (weights / np.where(lengths > 0, lengths, 1)).T
            wanted = bundles(len(unit)) if columns else ()
            calls = [self.crew.submit(next(workers), ColumnShare.totals, unit[bundle], columns) for bundle in wanted]
            pending.append((lengths, calls))
            if len(pending) > 2 * self.crew.size:
                self._send_finished(*pending.popleft())
        for lengths, calls in pending:
            self._send_finished(lengths, calls)

    def _send_finished(self, lengths: Floats, calls: Sequence["Future[list[bytes]]"]) -> None:
        self.link.send(m.Lengths(values=as_numbers(lengths)))
        self.link.send_parts(m.Sums, (part for call in calls for part in self.crew.result(call)))


def _fit_products(design: DesignMatrix, request: m.SplitProducts) -> Iterator[Product]:
    """The design's rows hold one root of their weights, and Comp's hold none."""
    matrix, roots = design.matrix.tocsc(), np.sqrt(design.weights)[:, None]
    for start in range(0, matrix.shape[1], COLUMNS_PER_BLOCK):
        yield matrix[:, start : start + COLUMNS_PER_BLOCK].toarray() * roots, request.columns
    if request.weighed:
        yield roots**2, request.weighed


def _test_products(side: ScoreSide, request: m.ScoreSums) -> Iterator[Product]:
    """The sums behind the parity test. docs/split.md has the algebra."""
    q = side.basis
    yield np.hstack([side.residuals, q]), request.linear
    yield side.variances, request.quadratic
    for w in side.variances.T:
        weighted = w[:, None] * q
        yield weighted - q @ (q.T @ weighted) / 2, request.linear


def _fitted(design: DesignMatrix, columns: list[int], sample: Sample) -> Floats:
    """The model without sensitive features needs only ML's columns, so ML is never sent its coefficients."""
    coef = np.linalg.solve(design.overlap[np.ix_(columns, columns)], design.overlap[columns, -1])
    score = np.zeros(sample.rows)
    for j, weight in zip(columns, coef / design.scale[columns], strict=True):
        score += weight * (values_of(design.terms[j], sample.features, sample.rows) - design.centre[j])
    return np.asarray(score * design.scale[-1] + design.centre[-1])
