"""The ways to fit an audit's models, in one table. Above each are the turns that its two parties take."""

from importlib import import_module
from typing import Any

from .._errors import InputError, PeerError
from .._limits import MAX_TERMS, MAX_TERMS_AT_ML, MAX_TERMS_BOOTSTRAPPED, MAX_TERMS_SPLIT_LOGISTIC, MAX_TERMS_STEPPED
from .._protocol.method import Method
from .._scenario.settings import Scenario

METHODS = (
    # Least squares from one matrix of encrypted cross-products, which Comp decrypts and solves.
    # CrossProducts → Sums, in the first fit only.
    Method(
        name="linear_at_comp",
        comp="_audit.pooled_fitters:LinearAtComp",
        kind="linear",
        most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
    ),
    # Comp's Newton steps on ML's encrypted gradients and Hessians.
    # Point → Sums and Curvature → Sums, until the fit has converged.
    Method(
        name="logistic_at_comp",
        comp="_audit.pooled_fitters:LogisticAtComp",
        kind="logistic",
        most_terms={"interactive": MAX_TERMS},
    ),
    # Least squares, solved under encryption by ML's learner. Train → Trained.
    Method(
        name="linear_at_ml",
        comp="_audit.pooled_fitters:LinearAtMl",
        kind="linear",
        solve="ml",
        most_terms={"interactive": MAX_TERMS_AT_ML, "bootstrap": MAX_TERMS_BOOTSTRAPPED},
    ),
    # Logistic regression, solved under encryption by ML's learner. Comp says when it has converged.
    # Penalty, after the rows. Then Train → Trained, and Continue → Trained until the fit has converged.
    Method(
        name="logistic_at_ml",
        comp="_audit.pooled_fitters:LogisticAtMl",
        kind="logistic",
        solve="ml",
        most_terms={"interactive": MAX_TERMS_AT_ML, "bootstrap": MAX_TERMS_BOOTSTRAPPED},
    ),
    # The CryptoCredit paper's own mode: ML takes every step under encryption, and bootstraps. Comp re-encrypts nothing.
    # Penalty, after the rows. Then, for each fit, Preconditioner and Train → a Stepped for each step, and Trained.
    # Continue → the same, until the fit has converged. Last, Curvature → Sums.
    Method(
        name="logistic_bootstrapped",
        comp="_audit.bootstrapped_fitter:LogisticBootstrapped",
        kind="logistic",
        most_terms={"bootstrap": MAX_TERMS_STEPPED},
        stepped=True,
    ),
    # Least squares on split data. The cross-products that every split audit measures serve all its fits.
    Method(
        name="split_linear",
        comp="_audit.split_fitters:SplitLinear",
        kind="linear",
        split=True,
        most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
    ),
    # Logistic regression on split data. Its turns are those of _split/regression_comp.py, for each sensitive feature.
    Method(
        name="split_logistic",
        comp="_audit.split_fitters:SplitLogistic",
        kind="logistic",
        split=True,
        most_terms={"none": MAX_TERMS_SPLIT_LOGISTIC, "interactive": MAX_TERMS_SPLIT_LOGISTIC},
    ),
)

# For a review or a score test on split data, which have no fitter.
_SUMS_ONLY = Method(
    name="split_review",
    comp="",
    split=True,
    most_terms={"none": MAX_TERMS, "interactive": MAX_TERMS},
)


def choose(scenario: Scenario) -> Method | None:
    """What a scenario needs of ML, which is told its name. None if Comp holds every column and fits nothing."""
    crypto, kind, split = scenario.crypto, scenario.model.kind, scenario.split is not None
    if (scenario.review or scenario.redlining) and not split:
        return None
    fitting = [method for method in METHODS if (method.kind, method.solve, method.split) == (kind, crypto.solve, split)]
    if not (fitting or scenario.review):
        raise InputError('[split] needs solve = "comp": only totals leave ML, so nothing can be refreshed.')
    fitting.sort(key=lambda method: crypto.refresh not in method.most_terms)
    method = _SUMS_ONLY if scenario.review else fitting[0]
    if reason := method.refusal(crypto.backend, crypto.refresh):
        raise InputError(reason)
    return method


def named(name: str) -> Method:
    for method in (*METHODS, _SUMS_ONLY):
        if method.name == name:
            return method
    raise PeerError(f"it has no method {name!r}.")


def class_of(path: str) -> Any:
    """One party's class, from MODULE:CLASS. It is imported on demand, so that ML's process never loads Comp's code."""
    module, _, name = path.partition(":")
    return getattr(import_module(f"fairfhe.{module}"), name)
