"""Times one parity test in a process of its own: python -m bench.parity_run TASK RESULT_FILE"""

import json
import sys
import time
from pathlib import Path

import numpy as np

from fairfhe import parity


def main(task: str, result: str) -> None:
    rows = 1_000_000 if task == "rcot" else 3000
    z, e, f = np.random.default_rng(0).standard_normal((3, rows, 1))
    x, a = np.sin(2 * z) + z + e, z + z**2 / 2 + f
    if task == "causal-learn":
        from causallearn.utils.KCI.KCI import KCI_CInd
    started = time.perf_counter()
    p = KCI_CInd().compute_pvalue(x, a, z)[0] if task == "causal-learn" else getattr(parity, task)(x, a, z).p_value
    Path(result).write_text(json.dumps({"rows": rows, "seconds": time.perf_counter() - started, "p": p}))


if __name__ == "__main__":
    main(*sys.argv[1:])
