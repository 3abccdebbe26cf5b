"""What ML is sent in a pooled audit, and what its code can reach."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings

from fairfhe._audit.methods import METHODS
from fairfhe._ckks import keys
from tests.support.parties import fitter_of, join, task_of
from tests.support.tables import AGE_AND_RACE, loan_tables

pytestmark = pytest.mark.slow


@settings(max_examples=3)
@given(loan_tables)
def test_nothing_sent_to_ml_holds_a_value_or_the_secret_key(frame):
    made = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "generate", lambda p, real=keys.generate: made.append(real(p)) or made[-1])
        study = task_of(frame, data=AGE_AND_RACE, crypto={"backend": "pyfhel"})
        sent = join(study)["sent_to_ml"]
    assert leaks(sent, study) == []
    secret = made[0].backend.context.to_bytes_secret_key(compr_mode="none")
    assert not any(secret[start : start + 16] in frame for start in (200, 70_000, 150_000) for frame in sent)
    in_the_clear = task_of(frame, data=AGE_AND_RACE)
    assert leaks(join(in_the_clear)["sent_to_ml"], in_the_clear)  # the search can find a leak


def leaks(sent, study):
    fitter = fitter_of(study)
    design = fitter.design
    ages = design.sample.sensitive["age"].values[:3]
    scaled = design.matrix[:3].toarray()[:, design.sensitive["age"][0]] * np.sqrt(fitter.session.parameters.gain)
    secrets = [*ages, *scaled, design.scale[1], design.centre[1]]
    forms = [form for x in secrets for form in (x.tobytes(), x.tobytes()[::-1], f"{x:.9f}".encode())]
    return [form for form in forms if any(form in frame for frame in sent)]


def test_ml_imports_nothing_that_decrypts():
    responders = ", ".join({f"fairfhe.{method.ml.partition(':')[0]}" for method in METHODS})
    processes = "fairfhe.actors._local_ml, fairfhe.actors._server"
    code = f"import sys, {processes}, fairfhe._jobs.ml, fairfhe._ckks.pyfhel, {responders}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"fairfhe._jobs.ml", "fairfhe._audit.pooled_ml", "fairfhe._split.server"} <= set(loaded)
    assert [name for name in loaded if name.startswith(("fairfhe._protocol.session", "fairfhe._ckks.keys"))] == []
