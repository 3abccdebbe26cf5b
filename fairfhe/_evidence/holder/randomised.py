"""A reviewed score or decision that comes from a randomised copy. Only figures that are sums of it stay unbiased."""

from dataclasses import replace

import numpy as np

from ..._design.reviewed import Reviewed
from ..._notes import Code, Note, Refusal
from ..._scenario.settings import Scenario
from ..._stats.figures import approvals
from ..._stats.noise import Noise, RandomisedResponse
from .score import ExaminedScore, reviewed_score


def require_unbiased(noise: Noise, scenario: Scenario) -> None:
    """Refuses settings whose figures the noise would bias."""
    settings, pricing = scenario.parity, scenario.pricing
    divides = settings.approval_rate or (scenario.segments and scenario.segments.cut_offs)
    if divides or (settings.cut_off is not None and not isinstance(noise, RandomisedResponse)):
        raise Refusal(Code.RANDOMISED_CUT_OFF)
    if pricing and pricing.amount and not pricing.rate:
        raise Refusal(Code.RANDOMISED_PRICE)
    if scenario.review and scenario.review.contributions:
        raise Refusal(Code.RANDOMISED_PARTS)


def randomised_score(rows: Reviewed, noise: Noise, scenario: Scenario) -> ExaminedScore:
    """The score with values whose expectation is the true one, so that every sum of them is unbiased too."""
    settings, served = scenario.parity, rows.score
    examined = reviewed_score(replace(rows, score=noise.unbiased(served), target=None), settings)
    examined = replace(
        examined, noise=noise.variance(served), surrogate_r2=None, notes=(*examined.notes, Note(code=Code.RANDOMISED))
    )
    if examined.cut_off is None:
        return examined
    decisions = approvals(served, examined.cut_off, settings.favourable)
    return replace(examined, unbiased_approvals=noise.unbiased(decisions) if np.ptp(decisions) else decisions)
