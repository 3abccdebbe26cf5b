"""ML's side when it keeps its own columns. It multiplies Comp's ciphertexts by its own plain numbers."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

import numpy as np

from .._algebra.crew import Crew
from .._algebra.shard import Shard
from .._data.design import Design
from .._data.files import read_table
from .._data.ids import refuse_respelt
from .._data.model import check_cut_off, model_cut_off
from .._data.names import match_key
from .._data.quality import quality
from .._data.sample import training_sample
from .._data.scenario import Scenario
from .._data.table import Table, as_frame
from .._errors import InputError, PeerError
from .._protocol import messages as m
from .._protocol import split
from .._protocol.link import Link
from .._types import Bools, Floats
from ..parity._groups import require_dividing, row_terms
from ..parity._inputs import vector
from ..parity._rcot import ScoreSide, score_side
from ..parity._result import given_cautions


class OwnColumns:
    def __init__(self, link: Link, opening: m.SplitJob, path: Path | None) -> None:
        """Reads ML's file, puts its rows in the order of Comp's keys, and describes its columns."""
        if path is None:
            raise InputError(
                "this audit has split data, and ML has no file. Set split.ml_path, or start `fairfhe ml` with --data."
            )
        self._link, table = link, read_table(path)
        self._scenario = scenario = Scenario.model_validate_json(opening.settings)
        assert scenario.split is not None
        ids = b"\n".join(link.receive_parts(m.Ids, -(-opening.rows // split.IDS_PER_PART))).decode().split("\n")
        names, data = [*scenario.split.scores, *scenario.parity.given], scenario.data
        by_key = table.positions_by_key(scenario.split.key, data.missing)
        positions = by_key.reindex(ids).to_numpy(float)
        used = ~np.isnan(positions)
        matched = int(used.sum())
        refuse_respelt(set(by_key.index), set(ids), table.origin)
        if not matched:
            raise InputError(f"no key in {table.origin} matches one of Comp's.")
        own = table.take(positions[used].astype(np.int64))
        self._scores = as_frame(own.columns(names, data.missing, data.declared_categorical), own.rows)
        complete: Bools = self._scores.notna().all(axis=1).to_numpy()
        if not complete.any():
            raise InputError(f"{table.origin} has no matched row with every score and every given column.")
        missing = {str(name): count for name, count in self._scores.isna().sum().items() if count}
        own, self._scores = own.take(np.flatnonzero(complete)), self._scores[complete]
        used[used] = complete
        self._design = self._encode(own) if opening.audit else None
        if self._design:
            missing |= self._design.sample.missing
            used[used], self._scores = self._design.sample.complete, self._scores[self._design.sample.complete]
        self.rows = int(used.sum())
        notes = [*table.notes, *own.notes, *(self._design.notes if self._design else [])]
        notes += [f"{name!r} is missing in {count:,} matched rows." for name, count in missing.items()]
        columns = _describe(self._design) if self._design else None
        split.send_record(
            link, split.Holdings(rows=table.rows, matched=matched, digest=table.digest, notes=notes, columns=columns)
        )
        link.send(m.Facts(parts=(np.packbits(used).tobytes(),)))
        if design := self._design:
            split.send_numbers(
                link, [design.centre, design.scale, design.means, design.overlap_with_constant, *design.overlap]
            )

    def _encode(self, table: Table) -> Design:
        scenario, data = self._scenario, self._scenario.data
        assert scenario.split is not None
        others = set(map(match_key, [scenario.split.key, *scenario.split.scores, data.target, *data.sensitive]))
        others |= set(map(match_key, table.index_names))
        features = data.features or [name for name in table.names if match_key(name) not in others]
        own = scenario.model_copy(
            update={"data": data.without(data.sensitive).model_copy(update={"features": features})}
        )
        design = Design(training_sample(table, own), own)
        check_cut_off(scenario, design)
        return design

    def serve(self, crew: Crew) -> m.Round:
        """Takes Comp's columns and answers its requests, until one is for a round of training."""
        link = self._link
        while not isinstance(
            request := link.receive(m.Round, m.SensitiveColumn, m.CrossProducts, m.ScoreSums), m.Round
        ):
            if isinstance(request, m.SensitiveColumn):
                crew.everyone(Shard.keep_column, request.column, request.parts)
                link.send(m.Ready())
            elif isinstance(request, m.CrossProducts):
                matrix, step = self._audited().matrix.tocsc(), split.COLUMNS_PER_BLOCK
                blocks = (matrix[:, j : j + step].toarray() for j in range(0, matrix.shape[1], step))
                self._send_totals(crew, ((block, request.columns) for block in blocks))
            elif isinstance(request, m.ScoreSums):
                self._score_sums(crew, request)
        return request

    def _audited(self) -> Design:
        if self._design is None:
            raise PeerError("Comp asked for a model, having announced no audit.")
        return self._design

    def _score_sums(self, crew: Crew, request: m.ScoreSums) -> None:
        """The sums behind the group figures and the parity test: docs/split.md has the algebra."""
        settings, figures = self._scenario.parity, {}
        cut_off, deserving = settings.cut_off, None
        if self._design and self._design.binary:
            deserving = (self._design.sample.target == 1) == (settings.favourable == "high")
        if request.model:
            design = self._audited()
            score = _fitted(design, list(request.model))
            cut_off = model_cut_off(self._scenario, design)
            figures = quality(score, design.sample.target, cut_off if design.binary else None)
        else:
            score = vector(self._scores[request.score], f"Score {request.score!r}")
            require_dividing(cut_off, score)
        terms = row_terms(score, settings.favourable, cut_off, deserving)
        side, warnings = self._score_side(score)
        scored = split.Scored(
            quality=figures,
            figures=list(terms),
            moments=side.shape.moments.T.tolist() if side else [],
            shares=side.shape.shares.tolist() if side else [],
            margin=side.shape.margin if side else 0.0,
            given_features=side.basis.shape[1] if side else 0,
            warnings=warnings,
        )
        split.send_record(self._link, scored)

        def weights() -> Iterator[tuple[Floats, Sequence[int]]]:
            yield np.column_stack(list(terms.values())), request.groups
            if side is None:
                return
            q = side.basis
            yield np.hstack([side.residuals, q]), request.linear
            yield side.variances, request.quadratic
            for w in side.variances.T:
                weighted = w[:, None] * q
                yield weighted - q @ (q.T @ weighted) / 2, request.linear

        self._send_totals(crew, weights())

    def _score_side(self, score: Floats) -> tuple[ScoreSide | None, list[str]]:
        settings = self._scenario.parity
        given = self._scores[settings.given] if settings.given else None
        try:
            return score_side(score, given, seed=settings.seed), given_cautions(given)
        except InputError as error:  # the group figures stand without a test
            return None, [str(error)]

    def _send_totals(self, crew: Crew, work: Iterator[tuple[Floats, Sequence[int]]]) -> None:
        """For each matrix W and some of Comp's columns C: the lengths of W's columns, and WᵀC over those lengths."""
        pending: list[tuple[Floats, list[Future[list[bytes]]]]] = []

        def flush(most: int) -> None:
            while len(pending) > most:
                lengths, calls = pending.pop(0)
                split.send_numbers(self._link, lengths)
                self._link.send_parts(m.Sums, (part for call in calls for part in crew.result(call)))

        turn = 0
        for weights, columns in work:
            lengths = np.linalg.norm(weights, axis=0)  # unit length keeps every total within the modulus
            unit, calls = (weights / np.where(lengths > 0, lengths, 1)).T, []
            for bundle in split.bundles(len(unit) if columns else 0):
                calls.append(crew.submit(turn % crew.size, Shard.totals, unit[bundle], columns))
                turn += 1
            pending.append((lengths, calls))
            flush(2 * crew.size)
        flush(0)


def _describe(design: Design) -> split.Columns:
    return split.Columns(
        terms=[(term.name, term.column, term.levels) for term in design.terms],
        features=design.features,
        recoded=design.recoded,
        levels=design.levels,
        binary=design.binary,
    )


def _fitted(design: Design, columns: list[int]) -> Floats:
    """The model without sensitive features needs only ML's columns, so ML is never sent its coefficients."""
    coef = np.linalg.solve(design.overlap[np.ix_(columns, columns)], design.overlap[columns, -1])
    return np.asarray(design.matrix[:, columns] @ coef * design.scale[-1] + design.centre[-1])
