"""The frame fuzzer, seeded and brief."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.skipif(find_spec("atheris") is None, reason="atheris is installed on Linux x86-64, from Python 3.11")
def test_no_mutated_frame_gets_past_the_decoder_unchecked(tmp_path):
    command = [sys.executable, Path(__file__).with_name("fuzz_frames.py"), "-seed=1", "-runs=30000"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr[-2000:]
    assert "Done 30000 runs" in done.stderr
