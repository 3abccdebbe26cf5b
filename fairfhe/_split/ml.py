"""ML multiplies Comp's ciphertexts by its own plain numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
from scipy import sparse

from .._ckks.backend import open_backend
from .._ckks.cipher import Engine
from .._design.matrix import DesignMatrix
from .._errors import InputError, PeerError, described
from .._evidence.holder.bins import bins_of
from .._evidence.holder.score import Subject, deserving_of, model_subject, plain_subject, review_subject
from .._evidence.holder.vectors import Portrait, portray
from .._learning.interface import EncryptedTable
from .._ml.half import KEY_NAMES, MlHalf
from .._protocol import messages as m
from .._scenario.settings import Parity
from .._search.holder.candidates import Workshop
from .._search.holder.data import Material, audit_material, require_searchable, review_material
from .._stats.arrays import vector
from .._stats.parity_result import given_cautions
from .._stats.rcot import ScoreSide, score_side
from .._types import Floats, Ints
from .holdings import as_numbers
from .matching.ml import Reception
from .privacy.disclosure import reason_for_comp
from .sums.ml import Product, SumServer
from .sums.share import ColumnShare

_MOST_HELD = 300 * 10**6  # bytes in the workers' memory. Rows come back from disk quickly enough to allow no more


@dataclass(frozen=True)
class _Described:
    asked: tuple[str, tuple[int, ...]]
    portrait: Portrait
    side: ScoreSide | None  # None where the score cannot be tested; its group figures still stand
    warnings: list[str]


def _describe(request: m.ScoreSums, subject: Subject, settings: Parity) -> _Described:
    asked, portrait = (request.score, request.model), portray(subject, settings.favourable)
    given = subject.given if settings.given else None
    try:
        return _Described(asked, portrait, score_side(subject.score, given, seed=settings.seed), given_cautions(given))
    except InputError as error:
        return _Described(asked, portrait, None, [str(error)])


class SplitMl(MlHalf):
    share_class: type[ColumnShare] = ColumnShare
    described: _Described | None = None
    _reception: Reception | None = None
    _refusal: str | None = None

    def coefficients(self, columns: list[int]) -> Floats:
        """Of the model without sensitive features, in the design's units. It needs only ML's columns."""
        raise PeerError("Comp asked for a model, having announced no audit.")

    def receive_table(self) -> EncryptedTable | None:
        inquiry = self.link.receive(m.Inquiry)
        self._reception = reception = Reception(self.link, self.policy, inquiry, self.needs.name)
        self.scenario, self.guard = reception.scenario, reception.guard
        self.crew = self.crew.for_plain_rows()
        self.holdings = reception.receive()
        pa.default_memory_pool().release_unused()  # the file as it was read
        self._columns: set[int] = set()
        self._workshops: dict[m.Stage, Workshop] = {}
        if self.scenario.search:
            self._material(())  # refuses now what could not be searched later
        terms = self.link.receive(m.Terms) if inquiry.trains else None
        self.crew.assemble()
        self.crew.open(self.share_class, self.parameters, min(self.crew.memory, _MOST_HELD) // self.crew.size)
        engine = Engine(open_backend(self.parameters))
        self._sums = SumServer(self.link, self.crew, engine)
        for name in KEY_NAMES:
            self.crew.everyone(ColumnShare.load_key, name, list(self.key_pieces(name)))
        engine.backend.load_key("public", self.key_pieces("public"))
        return EncryptedTable(terms.names, terms.rows, self.needs.kind, None) if terms else None

    def reason_for_comp(self, error: Exception) -> str:
        self._refusal = reason_for_comp(error, self._reception.named if self._reception else [])
        if described(error) != self._refusal:
            self.policy.tell(f"ML's own detail: {described(error)}")
        return self._refusal

    def close(self) -> None:
        if self._reception:
            self.guard.end(self._refusal)

    def answer(self, request: m.Message, columns: Sequence[int]) -> None:
        if isinstance(request, m.SensitiveColumn):
            self._keep(request)
        elif isinstance(request, m.SplitProducts):
            self._release(self.design.rows, (len(self.design.terms), request.columns), (1, request.weighed))
            self._sums.send(_fit_products(self.design, request))
        elif isinstance(request, m.ScoreSums):
            self._send_score_sums(request)
        elif isinstance(request, m.BinSums):
            self._send_bin_sums(request)
        elif isinstance(request, m.TryCandidates):
            self._send_trials(request)
        else:
            super().answer(request, columns)

    def _keep(self, request: m.SensitiveColumn) -> None:
        if request.column not in self._columns:
            self._columns.add(request.column)
            self.guard.take_columns(1)
        self._sums.keep(request)

    def _release(self, rows: int, *products: tuple[int, Sequence[int]]) -> None:
        """For so many vectors times each set of Comp's columns. A set's last is its check, which tells nothing new."""
        self.guard.release(sum(vectors * len(columns[:-1] or columns) for vectors, columns in products), rows)

    @property
    def design(self) -> DesignMatrix:
        if self.holdings.design is None:
            raise PeerError("Comp asked for a model, having announced no audit.")
        return self.holdings.design

    def _subject(self, request: m.ScoreSums) -> Subject:
        scenario, held = self.scenario, self.holdings
        if request.model and held.examined:
            columns = list(request.model)
            coef = self.design.in_table_units(columns, self.coefficients(columns), np.eye(len(columns))).coef.tolist()
            return model_subject(self.design, request.model, coef, held.examined, scenario)
        if request.score in held.scores:
            score = vector(held.scores[request.score], f"Score {request.score!r}")
            subject = plain_subject(score, held.given, held.weights, scenario.parity)
            if held.design and held.examined and held.design.binary:
                return replace(subject, deserving=deserving_of(held.examined.target, scenario.parity))
            return subject
        if held.reviewed and not request.score:
            return review_subject(held.reviewed, scenario.parity)
        raise PeerError("Comp asked for a score that it had not announced.")

    def _send_score_sums(self, request: m.ScoreSums) -> None:
        if self.described is None or self.described.asked != (request.score, request.model):  # it serves every feature
            self.described = None  # so that two are never in memory
            self.described = _describe(request, self._subject(request), self.scenario.parity)
        portrait, side = self.described.portrait, self.described.side
        features, basis = (side.variances.shape[1], side.basis.shape[1]) if side else (0, 0)
        rows, figures = portrait.vectors.shape
        tested = (features + (1 + features) * basis, request.linear), (features, request.quadratic)
        self._release(rows, (figures, request.groups), *tested)
        scored = m.Scored(
            outline=portrait.outline,
            moments=tuple(map(tuple, side.shape.moments.T.tolist())) if side else (),
            shares=as_numbers(side.shape.shares) if side else (),
            margin=side.shape.margin if side else 0.0,
            given_features=basis,
            warnings=tuple(self.described.warnings),
        )
        self.link.send(scored)
        self._sums.send(chain([(portrait.vectors, request.groups)], _test_products(side, request) if side else ()))

    def _material(self, columns: Sequence[int]) -> Material:
        held = self.holdings
        if self.scenario.search is None:
            raise PeerError("Comp asked for a search that it had not announced.")
        if held.reviewed:
            return review_material(held.reviewed, self.scenario)
        test = None if held.examined is self.design.sample else held.examined
        require_searchable(self.design.binary, *(each.target for each in (self.design.sample, test) if each))
        return audit_material(self.design, columns, test, self.scenario)

    def _send_trials(self, request: m.TryCandidates) -> None:
        if request.stage not in self._workshops:
            self._workshops[request.stage] = Workshop(self._material(request.model), request.stage)
        workshop = self._workshops[request.stage]
        trials = [workshop.trial(candidate) for candidate in request.candidates]
        vectors = workshop.vectors(trials)
        self._release(int(workshop.measured.sum()), (vectors.shape[1], request.groups))
        self.link.send(m.Tried(outlines=tuple(trial.outline for trial in trials)))
        self._sums.send([(vectors, request.groups)])

    def _send_bin_sums(self, request: m.BinSums) -> None:
        sizes, indicators = {}, []
        for name, column in self.holdings.features.items():
            bins = bins_of(column)
            sizes[name] = int(bins.max()) + 1
            indicators.append(_indicators(bins, sizes[name]))
        if indicators:
            self._release(len(bins), (sum(sizes.values()), request.groups))
        self.link.send(m.Binned(sizes=sizes))
        if indicators:
            self._sums.send([(sparse.csr_array(sparse.hstack(indicators)), request.groups)])


def _indicators(bins: Ints, size: int) -> sparse.csr_array:
    """At five bytes a row."""
    starts = np.arange(len(bins) + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(len(bins), np.int8), bins.astype(np.int32), starts), (len(bins), size))


def _fit_products(design: DesignMatrix, request: m.SplitProducts) -> Iterator[Product]:
    """The design's rows hold one root of their weights, and Comp's hold none."""
    if design.sample.weights is None:
        yield design.matrix, request.columns
    else:
        yield sparse.csr_array(sparse.diags_array(np.sqrt(design.weights)) @ design.matrix), request.columns
        yield design.weights[:, None], request.weighed


def _test_products(side: ScoreSide, request: m.ScoreSums) -> Iterator[Product]:
    """The sums behind the parity test. docs/split.md has the algebra."""
    q = side.basis
    yield np.hstack([side.residuals, q]), request.linear
    yield side.variances, request.quadratic
    for w in side.variances.T:
        weighted = w[:, None] * q
        yield weighted - q @ (q.T @ weighted) / 2, request.linear
