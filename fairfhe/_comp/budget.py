"""How many refreshes each piece of ML's work may take: about twice what the built-in learners need."""

from .._algebra.layout import Layout


def gradient(layout: Layout) -> int:
    return 40 * layout.row_parts + 4 * layout.groups + 16 * layout.matrix_parts


def hessian(layout: Layout) -> int:
    return 4 * layout.chunks + 2 * layout.row_parts


def inversion(layout: Layout) -> int:
    return 2 * layout.sums + layout.columns * (32 + 4 * layout.matrix_parts)


def newton_cycle(layout: Layout) -> int:
    return 10 * gradient(layout) + hessian(layout) + 2 * inversion(layout)
