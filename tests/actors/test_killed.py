"""A program that is killed during a run on split data leaves nothing of ML's table behind."""

import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import os, sys
import pandas as pd
from fairfhe import actors
from fairfhe.actors import _api

def killed(task, connect, progress):
    if sys.argv[3] == "after ML starts":
        connect()
    os.kill(os.getpid(), int(sys.argv[2]))

_api.conduct = killed
comp = pd.DataFrame({"id": [1, 2], "sex": ["f", "m"]})
ml = pd.DataFrame({"id": [1, 2], "income": [30.0, 40.0], "repaid": [0, 1]})
options = {"sensitive": "sex", "ml_data": ml, "key": "id", "workers": 1}
if sys.argv[1] == "review":
    actors.review("income", comp, favourable="high", **options)
else:
    actors.audit(comp, target="repaid", test_data=comp, ml_test_data=ml, **options)
"""


@pytest.mark.parametrize(
    ("job", "ending", "when"),
    [("review", signal.SIGTERM, "after ML starts"), ("audit", signal.SIGKILL, "before ML starts")],
)
def test_nothing_stays_in_the_temporary_folder(tmp_path, job, ending, when):
    command = [sys.executable, "-c", PROGRAM, job, str(ending.value), when]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}, timeout=60)
    assert done.returncode == -ending
    deadline = time.monotonic() + 30  # ML removes its own folder once it sees that the program has gone
    while any(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())
