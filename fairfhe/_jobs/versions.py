"""The versions of the software that a report records."""

import platform
from contextlib import suppress
from importlib import metadata

_LIBRARIES = ("fairfhe", "numpy", "scipy", "pandas", "pyzmq", "msgpack")


def library_versions(backend: str) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES if backend == "clear" else (*_LIBRARIES, "tenseal", backend):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
