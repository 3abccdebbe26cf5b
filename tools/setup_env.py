"""Prepares the virtual environments for ./run and ./test, with the standard library alone.

A stamp is written last, so a set-up that was interrupted is simply done again.
"""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def refuse(text: str) -> NoReturn:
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


def prepare(venv: Path, extras: str, find_python: Callable[[], str]) -> None:
    python, stamp = venv / "bin" / "python", venv / f".ready-{extras}"
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    unfinished = venv / ".installing"
    # An interrupted pip can leave a package half there, so start again. pip's cache keeps finished builds.
    if unfinished.exists() or not succeeds(python, "-m", "pip", "--version"):
        interpreter = find_python()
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


def add_psi(venv: Path) -> None:
    """openmined-psi has wheels only for x86-64 with glibc 2.35, and Apple silicon. Its tests skip elsewhere."""
    python = venv / "bin" / "python"
    if succeeds(python, "-c", "import private_set_intersection.python"):
        return
    requirement = re.findall(r'"(openmined-psi[^"]*)"', (ROOT / "pyproject.toml").read_text())[0]
    if succeeds(python, "-m", "pip", "install", "--only-binary", ":all:", requirement):
        return
    if os.environ.get("CI"):
        refuse(f"{requirement} cannot be installed, and CI must run the tests of private matching.")
    say(f"{requirement} cannot be installed here, so the tests of private matching will be skipped.")


def python_for_openfhe() -> str:
    """OpenFHE's wheels load only on CPython 3.10, or on 3.12 with glibc 2.38 or newer."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        refuse("Bootstrapping needs OpenFHE, whose wheels run on Linux x86-64 only.")
    home, private = Path.home(), ROOT / ".venv-python310"
    pyenv = Path(os.environ.get("PYENV_ROOT", home / ".pyenv"))
    new_glibc = tuple(map(int, (platform.libc_ver()[1] or "0").split("."))) >= (2, 38)
    candidates = [
        "python3.10",
        private / "bin/python",
        *pyenv.glob("versions/3.10*/bin/python"),
        *home.glob(".local/share/uv/python/cpython-3.10*/bin/python3.10"),
        *(["python3.12"] if new_glibc else []),
    ]
    for candidate in candidates:
        if succeeds(candidate, "-c", "import ensurepip"):
            return str(candidate)
    for conda in filter(shutil.which, ("micromamba", "mamba", "conda")):
        say(f"Fetching Python 3.10 with {conda} ...")
        if succeeds(conda, "create", "-y", "-p", private, "--override-channels", "-c", "conda-forge", "python=3.10"):
            return str(private / "bin/python")
    refuse(
        "Bootstrapping needs OpenFHE, which needs Python 3.10, and none was found. Install one with "
        "`uv python install 3.10` or `pyenv install 3.10`, or put python3.10 or micromamba on the PATH."
    )


def needs_openfhe(arguments: list[str]) -> bool:
    """The last word on `refresh` and `backend`, in the scenario file and then in --set."""
    files = [Path(word) for word in arguments if word.endswith(".toml")]
    files += [ROOT / "scenarios" / f"{word}.toml" for word in arguments if re.fullmatch(r"[\w-]+", word)]
    text = "\n".join([*(file.read_text(errors="replace") for file in files if file.is_file()), *arguments])
    settings = dict(re.findall(r"^[^#\n]*?\b(refresh|backend)\s*=\s*[\"']?(\w+)", text, re.MULTILINE))
    return settings.get("backend", "openfhe" if settings.get("refresh") == "bootstrap" else "") == "openfhe"


def main(purpose: str, *arguments: str) -> None:
    """Prints the environment that the command should run in."""
    if not (3, 10) <= sys.version_info[:2] <= (3, 13):
        refuse("fairfhe needs Python 3.10 to 3.13. Set PYTHON to such an interpreter.")
    venv = ROOT / ".venv"
    tests = "" if purpose == "run" else ",dev"
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two set-ups at once take turns
        prepare(venv, "pyfhel" + tests, lambda: sys.executable)
        if purpose == "test":
            add_psi(venv)
        if purpose == "bootstrap" or (purpose == "run" and needs_openfhe(list(arguments))):
            venv = ROOT / ".venv-bootstrap"
            prepare(venv, "bootstrap" + tests, python_for_openfhe)
    print(venv)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        say("Interrupted. Run the same command to go on.")
        sys.exit(130)
