"""Both parties joined in memory or run as processes, tables to audit, and statsmodels as the reference."""

import json
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from fairfhe import FairfheError, InputError, PeerError
from fairfhe._algebra.crew import InlineCrew
from fairfhe._algebra.shard import Shard
from fairfhe._design.terms import values_of
from fairfhe._jobs.comp import conduct, prepared
from fairfhe._jobs.ml import serve
from fairfhe._ml.half import Policy
from fairfhe._rows.study import Task
from fairfhe._scenario.settings import validate
from fairfhe._session.progress import Progress
from fairfhe._tables.table import Table

REFERENCE = Path(__file__).parent / "reference"
BACKENDS = ["clear", *(name.lower() for name in ("Pyfhel", "tenseal", "openfhe") if find_spec(name))]
SHARED = Path(__file__).parents[2] / "shared/data"
needs_shared_data = pytest.mark.skipif(not SHARED.is_dir(), reason="these tables may not be redistributed")
COMMAND = [sys.executable, "-m", "fairfhe.actors"]


class MemoryWire:
    def __init__(self, inbox, outbox, alter=None):
        self.inbox, self.outbox, self.alter, self.sent = inbox, outbox, alter, []

    def send(self, frame):
        for altered in self.alter(frame, len(self.sent)) if self.alter else [frame]:
            self.outbox.put(altered)
        self.sent.append(frame)

    def has_frame(self):
        return True

    def receive(self):
        frame = self.inbox.get(timeout=120)
        if frame is None:
            raise PeerError("The other party is gone.")
        return frame


def task_of(frame, data=None, model=None, audit=None, crypto=None, **tables):
    settings = {
        "data": {"path": "table", "target": "y", "sensitive": ["age"]} | (data or {}),
        "model": model or {},
        "audit": audit or {},
        "crypto": {"backend": "clear"} | (crypto or {}),
    }
    return Task(validate(settings | tables, "test"), Table(frame, "table", ""))


def half_of(task):
    """Comp's half of a pooled audit, before it encrypts."""
    with prepared(task, None, Progress()) as (half, _):
        return half


def join(task, to_ml=None, to_comp=None, **ml_options):
    """Runs both parties in memory. `to_ml` and `to_comp` may alter frames on their way."""
    there, back = queue.Queue(), queue.Queue()
    comp, ml = MemoryWire(back, there, to_ml), MemoryWire(there, back, to_comp)
    console = []

    def run_ml():
        try:
            with suppress(FairfheError):
                serve(ml, InlineCrew(2), Policy(**ml_options, tell=console.append))
        finally:
            back.put(None)

    thread = threading.Thread(target=run_ml)
    thread.start()
    try:
        outcome = conduct(task, lambda: comp, Progress())
    except InputError as error:  # a user of both sides reads ML's console too
        raise InputError("\n".join([str(error), *console])) from error
    finally:
        there.put(None)
        thread.join()
    return outcome.report.as_dict() | {
        "sent_to_ml": comp.sent,
        "sent_to_comp": ml.sent,
        "ml_console": console,
        "accepted": outcome.model,
    }


def audit(frame, **settings):
    return join(task_of(frame, **settings))


def loans(rows=400, seed=0, proxy=0.0):
    """`tenure` is a proxy for age when `proxy` is above 0."""
    rng = np.random.default_rng(seed)
    age = rng.normal(45, 12, rows).round(3)
    frame = pd.DataFrame(
        {
            "age": age,
            "race": rng.choice(["a", "b", "c"], rows),
            "income": rng.lognormal(10.5, 0.5, rows).round(2),
            "year": rng.integers(2019, 2024, rows),
            "job": rng.choice(["clerk", "driver", "nurse", "smith"], rows),
            "tenure": proxy * (age - 45) / 12 + rng.normal(size=rows),
        }
    )
    signal = (age - 45) / 8 + np.log(frame.income) - 10.5 + 0.7 * (frame.job == "nurse")
    return frame.assign(
        y=signal + 0.5 * rng.normal(size=rows),
        approved=np.where(signal + rng.logistic(size=rows) > 0, "yes", "no"),
    )


FEATURES = ["income", "year", "job", "tenure"]
APPROVED = {"target": "approved", "positive": "yes"}


def design(frame, terms):
    def values(term):
        if term in frame:
            return frame[term].to_numpy(float)
        column, _, level = term.partition("=")
        return np.ones(len(frame)) if term == "intercept" else (frame[column].astype(str) == level).to_numpy(float)

    return pd.DataFrame({term: values(term) for term in terms})


def reference_fit(frame, target, terms, kind="linear"):
    x, y = design(frame, terms), np.asarray(target, float)
    scale = x.abs().max()
    fit = sm.OLS(y, x / scale).fit() if kind == "linear" else sm.Logit(y, x / scale).fit(disp=0, maxiter=200)
    return {"coef": (fit.params / scale).to_dict(), "se": (fit.bse / scale).to_dict()}


def assert_fit(found, expected, kind="linear"):
    assert found["coef"].keys() == expected["coef"].keys()
    for term, se in expected["se"].items():
        assert abs(found["coef"][term] - expected["coef"][term]) <= se * (1e-3 if kind == "linear" else 1e-2), term
        assert abs(found["se"][term] / se - 1) <= 1e-3, term


def assert_equals_statsmodels(report, frame, target, kind="linear"):
    assert report["rounds"], report["reason"]
    for record in report["rounds"]:
        for fit in (record["model"], *record["tests"].values()):
            assert_fit(fit, reference_fit(frame, target, fit["coef"], kind), kind)


def assert_equals_reference(report, name, kind="linear"):
    expected = json.loads((REFERENCE / f"{name}.json").read_text())["rounds"]
    for found, wanted in zip(report["rounds"], expected, strict=True):
        assert_fit(found["model"], wanted["model"], kind)
        assert_fit(found["tests"]["age"], wanted["tests"]["age"], kind)
        assert found["flagged"] == wanted["flagged"]


def write_scenario(folder, frame, extra=""):
    frame.to_csv(folder / "loans.csv", index=False)
    text = f'[data]\npath = "loans.csv"\ntarget = "y"\nsensitive = ["age"]\nfeatures = {json.dumps(FEATURES)}\n'
    (folder / "loans.toml").write_text(text + extra)
    return folder / "loans.toml"


def sets(*overrides):
    return [word for override in overrides for word in ("--set", override)]


def fairfhe(*arguments, cwd=None):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=500)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_audit(scenario, out, *arguments):
    done = fairfhe("run", scenario, "--out", out, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads((out / "report.json").read_text())


def open_shards(crew):
    crew.assemble()
    crew.open(Shard, half_of(task_of(loans())).shape, 10**9)


def assert_equals_penalised_statsmodels(report, task):
    """Newton's method on statsmodels' logistic likelihood, with the ridge. The terms are the product's own."""
    matrix, ridge = half_of(task).design, task.scenario.model.ridge
    sample, terms = matrix.sample, {term.name: term for term in matrix.terms}
    for record in report["rounds"]:
        for fit in (record["model"], *record["tests"].values()):
            own = [terms[name] for name in fit["coef"]]
            x = np.column_stack([values_of(term, sample.features | sample.sensitive, sample.rows) for term in own])
            scale = np.array([1.0 if term.levels or not term.column else x[:, j].std() for j, term in enumerate(own)])
            penalty = np.diag([ridge * bool(term.column) for term in own])
            model, coef = sm.Logit(sample.target, x / scale), np.zeros(len(own))
            for _ in range(12):
                inverse = np.linalg.inv(penalty - model.hessian(coef))
                coef = coef + inverse @ (model.score(coef) - penalty @ coef)
            expected = {"coef": coef / scale, "se": np.sqrt(np.diag(inverse)) / scale}
            assert_fit(
                fit, {key: dict(zip(fit["coef"], value, strict=True)) for key, value in expected.items()}, "logistic"
            )
