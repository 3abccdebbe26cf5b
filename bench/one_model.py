"""One logistic model on Adult, timed directly: from making the keys to the checked fit.

`python -m bench.one_model SCENARIO [SETTING]...` prints the figures as JSON, on its last line.
"""

import json
import sys
import time

import numpy as np
import statsmodels.api as sm
from fairfhe.actors._console import Display
from fairfhe.actors._launcher import local_ml

from fairfhe._jobs.comp import prepared
from fairfhe._jobs.job import read_task
from fairfhe._scenario.loading import bundled, load
from fairfhe._threads import all_cores

from .adult import Adult


def encrypted(adult: Adult, name: str, *overrides: str) -> dict:
    """On split data it is the model with age, since the one without needs no encryption."""
    path = bundled()[name]
    task = read_task(load(path, ["data.test_path=", *overrides]), path.parent)
    split = task.scenario.split
    with (
        local_ml(all_cores(), data=split and path.parent / split.ml_path) as wire,
        Display() as display,
        prepared(task, lambda: wire, display) as job,
    ):
        started, processor = time.perf_counter(), time.process_time()
        job.send_table()
        columns = job.receive_selection()
        fit = job.receive_fit(columns, None)
        if split:
            job.receive_fit([*columns, *job.sensitive["age"]], "age")
        seconds, processor = time.perf_counter() - started, time.process_time() - processor
        farewell = job.session.close()
    cost = {"seconds": seconds, "processor_seconds": processor + farewell.cpu_seconds}
    cost |= {"bootstraps": farewell.bootstraps, "refreshes": job.session.refreshes}
    if split:
        return cost
    return cost | adult.quality(np.asarray(fit.coef), ridge=1.0) | adult.errors(fit.coef, fit.se, ridge=1.0)


def plain(adult: Adult) -> dict:
    """The floor. statsmodels has no ridge here, so rare levels with one outcome drift until it stops."""
    started, processor = time.perf_counter(), time.process_time()
    coef = sm.GLM(adult.y, adult.x, sm.families.Binomial()).fit().params
    timing = {"seconds": time.perf_counter() - started, "processor_seconds": time.process_time() - processor}
    return timing | adult.quality(coef, ridge=0.0)


if __name__ == "__main__":
    print(json.dumps(encrypted(Adult(), *sys.argv[1:])))
