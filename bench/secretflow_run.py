"""Newton's method on SecretFlow's engine: python bench/secretflow_run.py PROBLEM.npz RESULT.json

It runs in an environment of its own, without fairfhe. Both parties are threads of this process, and run the whole
Cheetah protocol over a link in memory. Each step reveals the gradient and the Hessian, as SecretFlow's own fits do.
"""

import json
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from spu import libspu
from spu.utils.simulation import Simulator, sim_jax

MOST_STEPS = 8
COEF_TOLERANCE, SE_TOLERANCE = 1e-2, 1e-3  # fairfhe's: in standard errors, and relative
FRACTION_BITS = 20


def derivatives(x, y, coef):
    p = 1 / (1 + jnp.exp(-jnp.clip(x @ coef, -16, 16)))
    return x.T @ (y - p), (x * (p * (1 - p))[:, None]).T @ x


def newton_steps(problem):
    """Until a point and its standard errors are within the tolerance of the plain fit."""
    settings = libspu.RuntimeConfig(protocol=libspu.ProtocolKind.CHEETAH, field=libspu.FieldType.FM64)
    settings.fxp_fraction_bits = FRACTION_BITS
    settings.fxp_exp_mode = libspu.RuntimeConfig.ExpMode.EXP_PADE
    engine = Simulator(2, settings)
    x, y, coef, penalty = (problem[name] for name in ("x", "y", "start", "penalty"))
    for _ in range(MOST_STEPS):
        started, processor = time.perf_counter(), time.process_time()
        gradient, hessian = sim_jax(engine, derivatives)(x, y, coef)
        timing = {"seconds": time.perf_counter() - started, "processor_seconds": time.process_time() - processor}
        covariance = np.linalg.inv(hessian + np.diag(penalty))
        coef = coef + covariance @ (gradient - penalty * coef)
        coef_error = float(np.abs((coef - problem["coef"]) / problem["se"]).max())
        se_error = float(np.abs(np.sqrt(np.diag(covariance)) / problem["se"] - 1).max())
        converged = coef_error <= COEF_TOLERANCE and se_error <= SE_TOLERANCE
        yield timing | {"errors": [coef_error, se_error], "converged": converged}
        if converged:
            return


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(list(newton_steps(np.load(sys.argv[1])))))
