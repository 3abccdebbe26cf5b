"""The linear programme for Markov kernels that equalise the laws of a discrete score."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from .._types import Floats


def solve_kernels(
    laws: Floats, weights: Floats, outputs: int, *, exponent: float = 2.0, monotone: bool = True, epsilon: float = 0.0
) -> tuple[Floats, float]:
    """The cheapest kernels K[g] that bring laws[g, y] @ K[g] within ε of each other in total variation.

    laws[g, y] is the score's law in group g with outcome y, and weights[g, i] the share of people with
    that group and score. Returns the kernels and their cost, the mean of |output − score|^exponent.
    """
    from scipy.optimize import linprog

    groups, outcomes, scores = laws.shape
    eye, target = sparse.eye_array, np.ceil(np.arange(1, scores + 1) * outputs / scores)
    cost = (weights[:, :, None] * np.abs(np.arange(1, outputs + 1) - target[:, None]) ** exponent).ravel()
    stochastic = sparse.kron(eye(groups * scores), np.ones((1, outputs)))
    pairs = list(combinations(range(groups), 2)) if epsilon else [(0, g) for g in range(1, groups)]
    mixes = np.zeros((len(pairs), outcomes, groups, scores))
    for pair, (g, h) in enumerate(pairs):
        mixes[pair, :, g], mixes[pair, :, h] = laws[g], -laws[h]
    differences = sparse.kron(sparse.csr_array(mixes.reshape(-1, groups * scores)), eye(outputs))
    slacks = differences.shape[0]  # one bounds each difference from above; they add up to the total variation
    steps = eye(scores - 1, scores) - eye(scores - 1, scores, k=1)
    falls = sparse.kron(sparse.kron(eye(groups), steps), np.arange(outputs)[None, :] * float(monotone))
    budgets = sparse.kron(eye(slacks // outputs), np.ones((1, outputs)))
    limits: Any = [[differences, -eye(slacks)], [falls, None], [None, budgets]]
    sums: Any = sparse.hstack([stochastic, sparse.csr_array((groups * scores, slacks))])
    best = linprog(
        np.concatenate([cost, np.zeros(slacks)]),
        A_ub=sparse.block_array(limits),
        b_ub=np.concatenate([np.zeros(slacks + falls.shape[0]), np.full(budgets.shape[0], epsilon)]),
        A_eq=sums,
        b_eq=np.ones(groups * scores),
    )
    if best.x is None:  # kernels that ignore the score are always feasible
        raise RuntimeError(f"the linear programme failed: {best.message}")
    kernels = best.x[: len(cost)].reshape(groups, scores, outputs).clip(0)
    return kernels / kernels.sum(axis=2, keepdims=True), float(best.x[: len(cost)] @ cost)
