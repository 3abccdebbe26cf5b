"""The `fairfhe` command, run as real processes."""

import json
import queue
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "fairfhe.actors"]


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


class Running:
    """A process, and the lines of its standard error. It is ended with all its children."""

    def __init__(self, *command, **options):
        self.process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, **options)
        self.lines, self.seen = queue.Queue(), []
        threading.Thread(
            target=lambda: [*map(self.lines.put, self.process.stderr), self.lines.put(None)], daemon=True
        ).start()

    def wait_for(self, text, seconds=90):
        while True:
            self.seen.append(self.lines.get(timeout=seconds))
            assert self.seen[-1] is not None, self.seen
            assert "Traceback" not in self.seen[-1], self.seen
            if text in self.seen[-1]:
                return self.seen[-1]

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.Error):
            for child in self.family() if self.process.poll() is None else []:
                child.kill()
        self.process.kill()
        self.process.wait()


@contextmanager
def listening(home, *options, **process_options):
    keys = ["--key", home / "ml.key_secret", "--allow", home / "comp.key"]
    command = [*COMMAND, "ml", "--listen", "tcp://127.0.0.1:*", *keys, *options]
    # Without a policy, ML keeps its ledger in its working folder.
    with tempfile.TemporaryDirectory() as folder, Running(*command, **{"cwd": folder} | process_options) as ml:
        ml.folder = Path(process_options.get("cwd", folder))
        ml.endpoint = ml.wait_for("Waiting").split()[-1]
        yield ml


def comp(home, endpoint, out, *options, own="comp", server="ml"):
    keys = ["--key", home / f"{own}.key_secret", "--server-key", home / f"{server}.key"]
    return ["comp", home / "loans.toml", "--connect", endpoint, *keys, "--out", out, *options]


def finish(arguments):
    done = fairfhe(*arguments)
    assert done.returncode == 0, done.stderr
    return json.loads((arguments[arguments.index("--out") + 1] / "report.json").read_text())


def compared(old, new, out):
    done = fairfhe("compare", old, new, "--out", out)
    assert done.returncode == 0, done.stderr
    return json.loads((out / "compare.json").read_text()), done.stdout
