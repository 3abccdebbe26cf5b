"""Where executable memory is forbidden, ML computes with the library's own arithmetic."""

import subprocess
import sys

import pytest

from tests.support.backends import BACKENDS

pytestmark = pytest.mark.slow

NO_MDWE = 77
SPLIT_REVIEW = f"""
import ctypes, sys
PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))):
    sys.exit({NO_MDWE})
import numpy as np, pandas as pd
from fairfhe.actors import review
ids = pd.DataFrame(dict(id=range(400)))
comp = ids.assign(race=np.repeat(["White", "Black"], 200))
ml = ids.assign(p=np.repeat([1, 0, 1, 0], [150, 50, 90, 110]), income=np.random.default_rng(0).normal(size=400))
result = review(
    "p", comp, ml_data=ml, key="id", sensitive="race", favourable="high", cut_off=0.5, workers=1,
    settings=dict(crypto=dict(backend=sys.argv[1])),
)
print(*sorted(result.groups["approval_rate"]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="prctl is Linux's")
@pytest.mark.parametrize("backend", [name for name in BACKENDS if name in ("pyfhel", "tenseal")])
def test_a_split_review(backend):
    done = subprocess.run([sys.executable, "-c", SPLIT_REVIEW, backend], capture_output=True, text=True)
    if done.returncode == NO_MDWE:
        pytest.skip("PR_SET_MDWE needs Linux 6.3")
    assert done.returncode == 0, done.stderr
    assert list(map(float, done.stdout.split())) == pytest.approx([0.45, 0.75], abs=1e-4)
