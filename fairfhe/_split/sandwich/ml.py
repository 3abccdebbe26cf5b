"""ML hands each block of a sandwich to a worker, and returns sums over all rows."""

from dataclasses import replace

import numpy as np

from ..._errors import PeerError
from ..._evidence.holder.vectors import ScoreVectors
from ..._protocol import messages as m
from ..._stats.rotated import RotatedIndicators
from ..padding import Placement
from ..privacy.concealing import concealed
from ..regression.layout import DeepLayout
from ..regression.ml import RegressionServer
from ..regression.plan import RowsAtMl
from ..sums.blocks import Blocks
from .share import SandwichShare


def answer_sandwich(server: RegressionServer, request: m.Sandwich, vectors: ScoreVectors, placement: Placement) -> None:
    count = len(request.mix)
    if len(request.coef) != count + 1:
        raise PeerError("Comp sent the wrong number of coefficient vectors.")
    controls, levels = vectors.controls, None
    if request.logistic:
        likelihood, base = server.base  # ML's fit on the controls alone, from which Comp's coefficients are a shift
    else:
        likelihood = vectors.residual_likelihood()
        base = np.zeros(len(likelihood.penalty))
        levels = _spread(controls.absorbed.rotated, placement) if controls.absorbed else None
    clusters = _spread(controls.clusters.rotated_anew(), placement) if controls.clusters else None
    terms = len(base) if request.logistic else controls.terms
    layout = DeepLayout(server.deep.parameters, placement.rows, terms)
    columns = count + 1 + request.logistic
    blocks = Blocks(server.crew, server.deep, layout.rows, layout.block_rows)
    blocks.begin(SandwichShare.begin_sandwich, layout, request, levels, clusters)
    for block, parts in server.receive_blocks(blocks, columns):
        blocks.call(
            SandwichShare.add_squares, block, RowsAtMl.of(likelihood, base, placement, blocks.rows_of(block)), parts
        )
    totals = clusters.shape[1] if clusters else 1  # for each variance
    server.guard.count(count * totals, figures=True)
    periods = [layout.packing.period(len(each)) for each in layout.packing.bundles(totals)] if clusters else [1]
    finishing = blocks.finish(SandwichShare.finish_sandwich)
    folded = blocks.folded(finishing, SandwichShare.fold_deep, np.repeat(periods, count + 1).tolist())
    server.link.send_parts(m.Sums, concealed(folded))


def _spread(indicators: RotatedIndicators, placement: Placement) -> RotatedIndicators:
    """The indicators of all named rows. One that ML does not use has no weight, so any level serves it."""
    return replace(indicators, places=placement.spread(indicators.places))
