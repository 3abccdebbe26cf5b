"""Comp's columns on their way to ML, on the deep ring."""

from collections.abc import Sequence

from ..._protocol import messages as m
from ..._session.session import Session
from ..._types import Floats
from ..sums.packing import in_blocks
from .layout import DeepLayout


def upload_rows(session: Session, layout: DeepLayout, columns: Sequence[tuple[Floats, int]]) -> None:
    """Sends a RowBlock for each block of rows. Each column comes with the level at which to encrypt it."""
    levels = [level for _, level in columns]
    blocks = (in_blocks(column, layout.block_rows, layout.parameters.slots) for column, _ in columns)
    for block in zip(*blocks, strict=True):
        session.link.send_parts(m.RowBlock, map(session.deep_keys.encrypt, block, levels))
        session.await_room()
    session.finish_upload()
