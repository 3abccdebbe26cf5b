"""A review of several events, which is run as one review for each and joined into one report."""

from collections.abc import Callable

from .job import Outcome, Task


def conduct_events(task: Task, conduct_one: Callable[[Task], Outcome]) -> Outcome:
    return conduct_one(task)
