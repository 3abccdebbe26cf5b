"""How many refreshes each piece of ML's work may take: about twice what the built-in learners were counted to need."""

from .._algebra.layout import Layout

_PER_SIGMOID = 40  # its folds and its series, on one ciphertext of rows
_PER_PIVOT = 32  # an inverse square root
_PER_MATRIX_STEP = 4  # spreading or gathering one ciphertext of a matrix or a vector
_GRADIENTS_PER_CYCLE = 13  # the built-in learner's twelve from afar, and the step that it sends along


def gradient(layout: Layout) -> int:
    return _PER_SIGMOID * layout.row_parts + _PER_MATRIX_STEP * (layout.groups + 4 * layout.matrix_parts)


def hessian(layout: Layout) -> int:
    """The weights of both blocks of every chunk, and of the rows that they come from."""
    return 4 * (layout.chunks + layout.row_parts)


def inversion(layout: Layout) -> int:
    return 2 * layout.sums + layout.columns * (_PER_PIVOT + _PER_MATRIX_STEP * layout.matrix_parts)


def newton_cycle(layout: Layout) -> int:
    return _GRADIENTS_PER_CYCLE * gradient(layout) + hessian(layout) + 2 * inversion(layout)
