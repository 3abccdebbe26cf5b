"""The ways to get a fit. Each has a folder, with its needs in __init__.py, and a class `Half` in comp.py and ml.py.

`pooled`, `split` and `regression` are no methods: they hold what several share.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from .._errors import InputError, PeerError
from .._needs import Needs
from .._pooled import linear_at_comp, linear_at_ml, logistic_at_comp, logistic_at_ml
from .._pooled import review as pooled_review
from .._split import review as split_review
from .._split.fits import linear as split_linear
from .._split.fits import logistic as split_logistic

if TYPE_CHECKING:
    from .._scenario.settings import Scenario

METHODS = (
    linear_at_comp.NEEDS,
    logistic_at_comp.NEEDS,
    linear_at_ml.NEEDS,
    logistic_at_ml.NEEDS,
    split_linear.NEEDS,
    split_logistic.NEEDS,
)


def choose(scenario: "Scenario") -> Needs:
    """The one place where settings become a method. ML is told its name."""
    crypto, kind, split = scenario.crypto, scenario.model.kind, scenario.split is not None
    if scenario.review and not split:
        return pooled_review.NEEDS
    fitting = [needs for needs in METHODS if (needs.kind, needs.solve, needs.split) == (kind, crypto.solve, split)]
    if not (fitting or scenario.review):
        raise InputError('[split] needs solve = "comp": only totals leave ML, so nothing can be refreshed.')
    needs = split_review.NEEDS if scenario.review else fitting[0]
    if reason := needs.refusal(crypto.backend, crypto.refresh):
        raise InputError(reason)
    return needs


def named(name: str) -> Needs:
    for needs in (*METHODS, split_review.NEEDS):
        if needs.name == name:
            return needs
    raise PeerError(f"it has no method {name!r}.")


def half_of(needs: Needs, party: Literal["comp", "ml"]) -> Any:
    """Imported on demand, so that ML's process never loads Comp's code."""
    folder = needs.name.replace("split_review", "_split.review").replace("split_", "_split.fits.")
    folder = folder if needs.split else "_pooled." + folder.removeprefix("pooled_")
    return import_module(f"fairfhe.{folder}.{party}").Half
