"""Notices a process on this machine that a signal has stopped. Its pipes stay open, so nothing else would."""

import time

import psutil

from fairfhe._errors import PeerError

_GRACE_SECONDS = 10.0  # a profiler, or Ctrl-Z and then `bg`, stops a process for less


class StopWatcher:
    def __init__(self, pid: int, name: str) -> None:
        self._pid, self._name = pid, name
        self._stopped_since: float | None = None

    def check(self) -> None:
        """Raises PeerError once the process has been found stopped for too long."""
        if not self._is_stopped():
            self._stopped_since = None
        elif self._stopped_since is None:
            self._stopped_since = time.monotonic()
        elif time.monotonic() - self._stopped_since > _GRACE_SECONDS:
            raise PeerError(f"{self._name} (pid {self._pid}) was stopped by a signal, and has not been continued.")

    def _is_stopped(self) -> bool:
        try:
            return psutil.Process(self._pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        except psutil.Error:  # its end shows in other ways
            return False
