"""The ways to fit an audit's models. Each has a folder, whose __init__.py states its needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._errors import InputError, PeerError
from .._needs import Needs
from .._pooled import linear_at_comp, linear_at_ml, logistic_at_comp, logistic_at_ml, logistic_bootstrapped
from .._split import SUMS_ONLY
from .._split.fits import linear, logistic

if TYPE_CHECKING:
    from .._scenario.settings import Scenario

METHODS = tuple(
    each.NEEDS
    for each in (
        linear_at_comp,
        logistic_at_comp,
        linear_at_ml,
        logistic_at_ml,
        logistic_bootstrapped,
        linear,
        logistic,
    )
)


def choose(scenario: "Scenario") -> Needs | None:
    """What a scenario needs of ML, which is told its name. None if Comp holds every column and fits nothing."""
    crypto, kind, split = scenario.crypto, scenario.model.kind, scenario.split is not None
    if scenario.review and not split:
        return None
    fitting = [needs for needs in METHODS if (needs.kind, needs.solve, needs.split) == (kind, crypto.solve, split)]
    if not (fitting or scenario.review):
        raise InputError('[split] needs solve = "comp": only totals leave ML, so nothing can be refreshed.')
    fitting.sort(key=lambda needs: crypto.refresh not in needs.most_terms)
    needs = SUMS_ONLY if scenario.review else fitting[0]
    if reason := needs.refusal(crypto.backend, crypto.refresh):
        raise InputError(reason)
    return needs


def named(name: str) -> Needs:
    for needs in (*METHODS, SUMS_ONLY):
        if needs.name == name:
            return needs
    raise PeerError(f"it has no method {name!r}.")


def class_of(path: str) -> Any:
    """One party's class, from MODULE:CLASS. It is imported on demand, so that ML's process never loads Comp's code."""
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)
