"""Conditional parity (Ritov, Sun and Zhao, 2017): measure it, test it, repair it.

A score x has parity in a sensitive feature a, given z, when x and a are independent given z. All of this is
plain arithmetic, for any model's scores. Arguments are arrays, Series or DataFrames. Those whose indexes hold
the same labels are matched by label, and all others by position.
"""

from .._stats.parity_result import ParityTest
from .._stats.rcot import rcot
from ._definitions import (
    conditional_parity,
    counterfactual_fairness,
    cut,
    demographic_parity,
    equal_opportunity,
    equalised_odds,
    functional_blindness,
    group_figures,
    individual_fairness,
    intersection,
)
from ._kci import kci, threshold_sweep
from ._repairs import CrossSubsidy, GaussianRepair, MarkovRepair

__all__ = [
    "CrossSubsidy",
    "GaussianRepair",
    "MarkovRepair",
    "ParityTest",
    "conditional_parity",
    "counterfactual_fairness",
    "cut",
    "demographic_parity",
    "equal_opportunity",
    "equalised_odds",
    "functional_blindness",
    "group_figures",
    "individual_fairness",
    "intersection",
    "kci",
    "rcot",
    "threshold_sweep",
]
