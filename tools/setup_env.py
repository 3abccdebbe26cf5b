"""Prepares .venv for ./run and ./test, with the standard library alone.

A stamp is written last, so a set-up that was interrupted is simply done again.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def refuse(text: str) -> None:
    say(f"Error: {text}")
    sys.exit(2)


def succeeds(*command: object) -> bool:
    try:
        return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0
    except OSError:
        return False


def require_compiler() -> None:
    missing = [tool for tool in (os.environ.get("CXX", "c++").split()[0], "make") if not shutil.which(tool)]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append("Python's headers")
    if missing:
        refuse(f"Building Pyfhel needs {' and '.join(missing)}. On Debian: apt install g++ make python3-dev")


def prepare(venv: Path, extras: str, interpreter: str = sys.executable) -> None:
    python, stamp = venv / "bin" / "python", venv / f".ready-{extras}"
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    unfinished = venv / ".installing"
    # An interrupted pip can leave a package half there, so start again. pip's cache keeps finished builds.
    if unfinished.exists() or not succeeds(python, "-m", "pip", "--version"):
        say(f"Creating {venv.name} ...")
        if not succeeds(interpreter, "-m", "venv", "--clear", venv):
            refuse(f"{interpreter} cannot create a virtual environment. On Debian: apt install python3-venv")
    if "pyfhel" in extras and not succeeds(python, "-c", "import Pyfhel"):
        require_compiler()
        say("The first set-up compiles Pyfhel, which takes 3 to 6 minutes. If it is interrupted, run it again.")
    unfinished.touch()
    build = {"CMAKE_TOOLCHAIN_FILE": str(ROOT / "tools" / "seal-offline.cmake"), "CXXFLAGS": "-g0"}
    log = venv / "install.log"
    say(f"Installing into {venv.name}; pip's output is in {log} ...")
    with log.open("w") as output:
        command = [str(python), "-m", "pip", "install", "--editable", f"{ROOT}[{extras}]"]
        done = subprocess.run(command, env=build | dict(os.environ), stdout=output, stderr=subprocess.STDOUT)
    if done.returncode:
        say("\n".join(log.read_text(errors="replace").splitlines()[-15:]))
        refuse(f"The installation failed; {log} has the whole output.")
    unfinished.unlink()
    stamp.write_text(wanted)


def main(purpose: str) -> None:
    if not (3, 10) <= sys.version_info[:2] <= (3, 13):
        refuse("fairfhe needs Python 3.10 to 3.13. Set PYTHON to such an interpreter.")
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two set-ups at once take turns
        prepare(ROOT / ".venv", "pyfhel,dev" if purpose == "test" else "pyfhel")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        say("Interrupted. Run the same command to go on.")
        sys.exit(130)
