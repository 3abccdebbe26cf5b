"""Conditional parity (Ritov, Sun and Zhao, 2017): measure it, test it, repair it.

A score x has parity in a sensitive feature a, given z, when x and a are independent given z. All of this is
plain arithmetic, for any model's scores. Arguments are arrays, Series or DataFrames. Those whose indexes hold
the same labels are matched by label, and all others by position.
"""

from .._stats.parity_result import ParityTest
from .._stats.rcot import rcot
from ._definitions import (
    Gaps,
    conditional_parity,
    counterfactual_fairness,
    demographic_parity,
    equal_opportunity,
    equalised_odds,
    functional_blindness,
    individual_fairness,
)
from ._gaussian import GaussianRepair
from ._groups import cut, group_figures, intersection
from ._kci import kci
from ._markov import MarkovRepair
from ._saved import load_repair
from ._subsidy import CrossSubsidy
from ._sweep import threshold_sweep

__all__ = [
    "CrossSubsidy",
    "Gaps",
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
    "load_repair",
    "rcot",
    "threshold_sweep",
]
