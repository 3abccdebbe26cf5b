import sys

import pytest
from fairfhe.actors import _cli as cli


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs the command in this process, in `tmp_path`, and gives the exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    for name in ("signal.signal", "atexit.register", "gc.freeze"):  # which only a process of its own may call
        monkeypatch.setattr(name, lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fairfhe", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code

    return run
