"""ML's own learner, which the method `retrain` fits again. It never crosses the link."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ._notes import Code, Refusal
from ._scenario.settings import Scenario


@dataclass(frozen=True)
class Trainer:
    """The source of the holder's unfitted estimators, which also says what of them Comp may read."""

    load: Callable[[], Sequence[Any]]  # the learner in use, and then its variants
    console: Callable[[str], None] | None = None  # ML's, on split data, where an error may quote ML's file
    shares_recipe: bool = True  # else the recipe goes to the console alone


def retrains(scenario: Scenario) -> bool:
    return scenario.search is not None and "retrain" in scenario.search.methods


def require_trainer(scenario: Scenario, *, given: bool) -> None:
    if retrains(scenario) and not given:
        command = "`fairfhe run` or `fairfhe ml`" if scenario.split else "`fairfhe run`"
        raise Refusal(Code.NO_TRAINER, words=command)
