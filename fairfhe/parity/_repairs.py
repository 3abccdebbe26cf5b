"""Repairs of Gaussian scores, discrete scores and prices. Each reads the sensitive feature, which law may forbid."""

from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from scipy import sparse

from .._errors import InputError, listing
from .._files import write_files
from .._stats.arrays import Data, aligned, labels, numbers, vector
from .._types import Floats, Ints
from ._definitions import conditional_parity

_LARGEST = 1e50
_MOST_SCORES = 50


class Repair(BaseModel):
    """What the repairs have in common."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal[1] = 1
    groups: list[str]
    columns: dict[str, Any] = {}  # where `fairfhe repair` found its inputs

    def save(self, path: str | Path) -> None:
        """Writes the repair to a file. It never replaces an existing file."""
        write_files(Path(path).parent, {Path(path).name: self.model_dump_json(indent=1) + "\n"})

    def _group_codes(self, sensitive: Data) -> Ints:
        codes, names = labels(sensitive, "The sensitive feature")
        known = [group.casefold() for group in self.groups]
        if unseen := [name for name in names if name.casefold() not in known]:
            raise InputError(f"The repair was fitted without the group {listing(unseen)}.")
        return np.array([known.index(name.casefold()) for name in names])[codes]


def _squarable(data: Data, name: str) -> Floats:
    """Numbers whose variances, and the inverses of those, stay well within a float's range."""
    values = numbers(data, name)
    largest = np.abs(values).max(axis=0)
    if ((largest > _LARGEST) | ((largest > 0) & (largest < 1 / _LARGEST))).any():
        raise InputError(f"{name} is too large or too small to repair. Rescale it to between 1e-12 and 1e12.")
    return values


def _two_or_more_groups(sensitive: Data) -> tuple[Ints, list[str]]:
    codes, names = labels(sensitive, "The sensitive feature", 20)
    if len(names) < 2:
        raise InputError("A repair needs two or more groups.")
    return codes, names


class GaussianRepair(Repair):
    """A repair that turns scores into an estimate of the outcome that is unbiased and equally noisy in every group.

    Every group ends up no more precise than the worst. If scores are not Gaussian given the outcome, only
    their mean and covariance are equalised.
    """

    method: Literal["gaussian"] = "gaussian"
    offsets: list[list[float]]
    estimators: list[list[list[float]]]
    noises: list[list[list[float]]]  # a factor of each group's added covariance
    cost: float  # mean variance added

    @classmethod
    def fit(cls, score: Data, sensitive: Data, outcome: Data) -> "GaussianRepair":
        score, sensitive, outcome = aligned(score=score, sensitive=sensitive, outcome=outcome)
        s, y = _squarable(score, "The score"), _squarable(outcome, "The outcome")
        group, groups = _two_or_more_groups(sensitive)
        offsets, estimators, variances = [], [], []
        for g, name in enumerate(groups):
            own, design = s[group == g], np.column_stack([np.ones(len(y)), y])[group == g]
            fitted, _, rank, _ = np.linalg.lstsq(design, own)
            residual, slopes = own - design @ fitted, fitted[1:].T
            explained = np.linalg.matrix_rank(np.column_stack([design, own])) < design.shape[1] + s.shape[1]
            if explained or np.linalg.matrix_rank(slopes) < y.shape[1]:
                raise InputError(
                    f"In group {name!r}, of {len(own)} rows, the score must vary with the outcome and around it."
                )
            weighted = np.linalg.solve(residual.T @ residual / (len(own) - rank), slopes).T
            variances.append(np.linalg.inv(weighted @ slopes))
            offsets.append(fitted[0].tolist())
            estimators.append((variances[-1] @ weighted).tolist())
        common = variances[0]
        for variance in variances[1:]:
            common = common + (root := _positive_root(variance - common)) @ root.T
        cost = float(np.array([np.trace(common - variance) for variance in variances])[group].mean())
        noises = [_positive_root(common - variance).tolist() for variance in variances]
        return cls(groups=groups, offsets=offsets, estimators=estimators, noises=noises, cost=cost)

    def apply(self, score: Data, sensitive: Data, *, seed: int) -> Floats:
        """One column for each of the outcome's, or a vector for a single outcome."""
        score, sensitive = aligned(score=score, sensitive=sensitive)
        group = self._group_codes(sensitive)
        centred, noises = _squarable(score, "The score") - np.array(self.offsets)[group], np.array(self.noises)[group]
        draws = np.random.default_rng(seed).standard_normal(noises.shape[:2])
        estimate = np.einsum("nij,nj->ni", np.array(self.estimators)[group], centred)
        repaired = estimate + np.einsum("nij,nj->ni", noises, draws)
        return np.asarray(repaired[:, 0] if repaired.shape[1] == 1 else repaired)

    def evaluate(self, score: Data, sensitive: Data, outcome: Data, *, seed: int) -> dict[str, float]:
        """The variance added, and the groups' Kolmogorov gap in what the outcome leaves unexplained."""
        score, sensitive, outcome = aligned(score=score, sensitive=sensitive, outcome=outcome)
        design = np.column_stack([np.ones(len(outcome)), _squarable(outcome, "The outcome")])

        def gap(values: Floats) -> float:
            residuals = values - design @ np.linalg.lstsq(design, values)[0]
            return max(conditional_parity(r, sensitive, distance="kolmogorov").largest for r in residuals.T)

        return {
            "cost": float(np.square(self.noises).sum(axis=(1, 2))[self._group_codes(sensitive)].mean()),
            "gap_before": gap(_squarable(score, "The score")),
            "gap_after": gap(self.apply(score, sensitive, seed=seed).reshape(len(design), -1)),
        }


def _positive_root(matrix: Floats) -> Floats:
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.sqrt(values.clip(0)))


def solve_kernels(
    laws: Floats, weights: Floats, outputs: int, *, monotone: bool = True, epsilon: float = 0.0
) -> tuple[Floats, float]:
    """The cheapest kernels K[g] that bring laws[g, y] @ K[g] within ε of each other in total variation.

    laws[g, y] is the score's law in group g with outcome y, and weights[g, i] the share of people with
    that group and score. Returns the kernels and their cost, the mean of (output − score)².
    """
    from scipy.optimize import linprog

    groups, outcomes, scores = laws.shape
    eye, target = sparse.eye_array, np.ceil(np.arange(1, scores + 1) * outputs / scores)
    cost = (weights[:, :, None] * (np.arange(1, outputs + 1) - target[:, None]) ** 2).ravel()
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


class MarkovRepair(Repair):
    """A repair that redraws a discrete score, by group, so that its law given the outcome is the same in all groups."""

    method: Literal["markov"] = "markov"
    edges: list[float]  # a score at or above edge i is in bin i + 1
    values: list[float]  # what each bin stands for
    kernels: list[list[list[float]]]
    cost: float  # mean squared move, in bins

    @classmethod
    def fit(
        cls, score: Data, sensitive: Data, outcome: Data | None = None, *, bins: int = 10, epsilon: float = 0.0
    ) -> "MarkovRepair":
        """Fits for equalised odds or, with no outcome, demographic parity. For equal opportunity, pass only the rows
        with the favourable outcome. A score with more than `bins` values is first cut at its quantiles.
        """
        score, sensitive, outcome = aligned(score=score, sensitive=sensitive, outcome=outcome)
        if not (2 <= bins <= _MOST_SCORES and 0 <= epsilon < 1):
            raise InputError(f"`bins` must be from 2 to {_MOST_SCORES}, and `epsilon` from 0 to below 1.")
        x, (group, groups) = vector(score, "The score"), _two_or_more_groups(sensitive)
        y, outcomes = labels(["any"] * len(x) if outcome is None else outcome, "The outcome", 20)
        edges = np.unique(x)
        if len(edges) > bins:
            edges = np.unique(np.quantile(x, np.arange(bins) / bins, method="higher"))
        if len(edges) < 2:
            raise InputError("The score is all but constant, so there is nothing to repair.")
        level = np.searchsorted(edges[1:], x, "right")
        counts = np.zeros((len(groups), len(outcomes), len(edges)))
        np.add.at(counts, (group, y, level), 1)
        for g, o in np.argwhere(counts.sum(axis=2) == 0):
            raise InputError(f"Group {groups[g]!r} has no row with outcome {outcomes[o]!r}, so its law is undefined.")
        laws = counts / counts.sum(axis=2, keepdims=True)
        kernels, cost = solve_kernels(laws, counts.sum(axis=1) / len(x), len(edges), epsilon=epsilon)
        values = [float(np.median(x[level == i])) for i in range(len(edges))]
        return cls(groups=groups, edges=edges[1:].tolist(), values=values, kernels=kernels.tolist(), cost=cost)

    def _bins(self, score: Data) -> Ints:
        return np.searchsorted(self.edges, vector(score, "The score"), "right")

    def apply(self, score: Data, sensitive: Data, *, seed: int) -> Floats:
        score, sensitive = aligned(score=score, sensitive=sensitive)
        chances = np.cumsum(self.kernels, axis=2)[self._group_codes(sensitive), self._bins(score), :-1]
        draws = np.random.default_rng(seed).random((len(chances), 1))
        return np.asarray(np.array(self.values)[(draws >= chances).sum(axis=1)])

    def evaluate(self, score: Data, sensitive: Data, outcome: Data | None = None, *, seed: int) -> dict[str, float]:
        """The cost, and the largest gap in total variation before and after. Use held-out rows."""
        score, sensitive, outcome = aligned(score=score, sensitive=sensitive, outcome=outcome)
        before, after = self._bins(score), self._bins(self.apply(score, sensitive, seed=seed))
        return {
            "cost": float(np.mean((after - before) ** 2)),
            "gap_before": conditional_parity(before, sensitive, outcome).largest,
            "gap_after": conditional_parity(after, sensitive, outcome).largest,
        }


class CrossSubsidy(Repair):
    """A repair that adjusts area prices so that every group's excess over its risk has one mean and one variance.

    It needs only each area's group shares, and keeps total revenue in expectation. It matches two moments,
    which is less than parity, and assumes that all groups pay the same within an area.
    """

    method: Literal["cross-subsidy"] = "cross-subsidy"
    risk_fit: list[float]
    mean_shares: list[float]
    slopes: list[float]
    noise_variances: list[float]  # for each unit of a group's share
    cost: float  # mean squared change in price

    @classmethod
    def fit(cls, price: Data, shares: Data, risk: Data, weights: Data | None = None) -> "CrossSubsidy":
        """Fits the adjustment.

        `shares` has a column for each group; what they leave is one more group. `weights` count customers.
        """
        from scipy.optimize import linprog

        x, q, design, w = _areas(price, shares, risk, weights)
        root, mean = np.sqrt(w)[:, None], w @ q
        if np.linalg.matrix_rank(q - mean, 1e-9) < max(1, q.shape[1] - 1):
            raise InputError("The shares hardly differ between areas, so this repair is undefined and unnecessary.")
        risk_fit = np.linalg.lstsq(design * root, x * root[:, 0])[0]
        excess = x - design @ risk_fit
        slopes = np.append(np.linalg.lstsq((q - mean)[:, :-1] * root, excess * root[:, 0])[0], 0.0)
        shift, within = (q - mean) @ slopes, (q * w[:, None] / mean).T
        # The unknowns are each share's noise variance, and the variance that all groups then have.
        equal = np.column_stack([within @ q, -np.ones(len(mean))])
        noise = linprog(np.append(mean, 0), A_eq=equal, b_eq=-within @ (excess - shift) ** 2).x
        if noise is None:
            raise InputError("No noise can give these groups equal variances.")
        names = [str(name) for name in pd.DataFrame(shares).columns]
        return cls(
            groups=[*names, "everyone else"][: len(mean)],
            risk_fit=risk_fit.tolist(),
            mean_shares=mean.tolist(),
            slopes=slopes.tolist(),
            noise_variances=noise[:-1].tolist(),
            cost=float(w @ shift**2 + mean @ noise[:-1]),
        )

    def _change(self, shares: Data) -> tuple[Floats, Floats]:
        q = _shares(shares, len(self.groups))
        return -(q - self.mean_shares) @ self.slopes, (q @ self.noise_variances).clip(0)

    def apply(self, price: Data, shares: Data, *, seed: int) -> Floats:
        price, shares = aligned(price=price, shares=shares)
        shift, variance = self._change(shares)
        return np.asarray(vector(price, "The price") + np.random.default_rng(seed).normal(shift, np.sqrt(variance)))

    def evaluate(self, price: Data, shares: Data, risk: Data, weights: Data | None = None) -> dict[str, Any]:
        """The cost, and each group's mean and s.d. of excess, as expectations over the noise."""
        price, shares = aligned(price=price, shares=shares)
        x, _, design, w = _areas(price, shares, risk, weights)
        within = _shares(shares, len(self.groups)).T * w
        within /= within.sum(axis=1, keepdims=True)
        excess, (shift, variance) = x - design @ self.risk_fit, self._change(shares)

        def moments(values: Floats, noise: Floats | float) -> dict[str, dict[str, float]]:
            means = within @ values
            sds = np.sqrt(within @ (values**2 + noise) - means**2)
            return {g: {"mean": float(m), "sd": float(s)} for g, m, s in zip(self.groups, means, sds, strict=True)}

        after = moments(excess + shift, variance)
        return {"cost": float(w @ (shift**2 + variance)), "before": moments(excess, 0.0), "after": after}


def _shares(shares: Data, groups: int | None = None) -> Floats:
    q = numbers(shares, "The shares")
    rest = 1 - q.sum(axis=1)
    if q.min() < 0 or rest.min() < -1e-6:
        raise InputError("Shares must be fractions that add up to at most 1 in each area. Divide percentages by 100.")
    if groups not in (None, q.shape[1], q.shape[1] + 1):
        raise InputError(f"The repair was fitted with {groups} groups, and {q.shape[1]} shares are given.")
    return np.column_stack([q, rest]) if (groups > q.shape[1] if groups else rest.max() > 1e-6) else q


def _areas(price: Data, shares: Data, risk: Data, weights: Data | None) -> tuple[Floats, Floats, Floats, Floats]:
    price, shares, risk, weights = aligned(price=price, shares=shares, risk=risk, weights=weights)
    w = np.ones(len(price)) if weights is None else vector(weights, "The weights")
    if w.min() < 0 or not w.any():
        raise InputError("Weights count customers, so none may be negative and some must be positive.")
    design = np.column_stack([np.ones(len(w)), _squarable(risk, "The risk")])
    _squarable(price, "The price")
    return vector(price, "The price"), _shares(shares), design, w / w.sum()


AnyRepair = MarkovRepair | GaussianRepair | CrossSubsidy


def load_repair(path: str | Path) -> AnyRepair:
    """Opens the file that a repair's `save` wrote."""
    try:
        adapter: TypeAdapter[AnyRepair] = TypeAdapter(Annotated[AnyRepair, Field(discriminator="method")])
        return adapter.validate_json(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, ValidationError) as error:
        raise InputError(f"{path} cannot be read as a saved repair.") from error
