"""ML hands each block of a sandwich to a worker, and returns the sums of squares over all rows."""

from ..._ckks.cipher import stack
from ..._errors import PeerError
from ..._protocol import messages as m
from ..._stats.logistic import Likelihood
from ..._types import Floats
from ..privacy.concealing import concealed
from ..regression.layout import DeepLayout
from ..regression.ml import RegressionServer
from ..regression.plan import RowsAtMl
from ..sums.blocks import Blocks
from .share import SandwichShare


def answer_sandwich(server: RegressionServer, request: m.Sandwich, likelihood: Likelihood, base: Floats) -> None:
    """`base` has the coefficients of ML's fit on the controls alone, from which Comp's are a shift."""
    count = len(request.mix)
    if len(request.coef) != count + 1:
        raise PeerError("Comp sent the wrong number of coefficient vectors.")
    layout = DeepLayout(server.deep.parameters, len(likelihood.target), len(base))
    columns = count + 1 + request.masked
    server.guard.take_columns(columns)
    blocks = Blocks(server.crew, server.deep, layout.rows, layout.block_rows)
    blocks.begin(SandwichShare.begin_sandwich, layout, request)
    for block, parts in server.receive_blocks(blocks, columns):
        blocks.call(SandwichShare.add_squares, block, RowsAtMl.of(likelihood, base, blocks.rows_of(block)), parts)
    server.guard.release(count, layout.rows)
    unfolded = blocks.added(blocks.finish(SandwichShare.finish_sandwich)).dump()
    folding = [blocks.anywhere(turn, SandwichShare.fold_squares, part) for turn, part in enumerate(unfolded)]
    server.link.send_parts(m.Sums, concealed(stack([blocks.added([call]) for call in folding])))
