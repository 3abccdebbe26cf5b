"""SecretFlow's engine on the split fit: Adult's first model with age, from ML's plain fit without it."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tools.setup_env import ROOT, python_for_openfhe

from .adult import Adult

RIDGE = 1.0


def _python() -> Path:
    venv = ROOT / ".venv-secretflow"
    if not venv.exists():
        subprocess.run([python_for_openfhe(), "-m", "venv", venv], check=True)  # it needs Python 3.10 too
    subprocess.run([venv / "bin/pip", "install", "--quiet", "spu==0.9.4"], check=True)
    return venv / "bin/python"


def _problem() -> dict[str, np.ndarray]:
    """Columns have a mean square of 1, which suits the engine's fixed-point numbers."""
    adult = Adult(with_age=True)
    scale, coef = np.sqrt(np.mean(adult.x**2, axis=0)), adult.optimum(RIDGE)
    return {
        "x": adult.x / scale,
        "y": adult.y.astype(float),
        "penalty": adult.penalty(RIDGE) / scale**2,
        "start": np.append(Adult().optimum(RIDGE), 0) * scale,
        "coef": coef * scale,
        "se": np.sqrt(np.diag(np.linalg.inv(adult.hessian(coef, RIDGE)))) * scale,
    }


def measure() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        problem, result = Path(folder, "problem.npz"), Path(folder, "result.json")
        np.savez(problem, **_problem())
        command = [_python(), Path(__file__).with_name("secretflow_run.py"), problem, result]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        steps = json.loads(result.read_text())
    if not steps[-1]["converged"]:
        raise RuntimeError(f"SecretFlow's engine did not reach the tolerance: {steps}")
    return {key: sum(step[key] for step in steps) for key in ("seconds", "processor_seconds")} | {"steps": steps}
