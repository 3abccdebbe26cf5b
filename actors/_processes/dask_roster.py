"""Which of a Dask cluster's workers can take work, by what its scheduler knows."""

import time
from typing import Any

import distributed

from fairfhe._errors import PeerError

WAIT_SECONDS = 15  # for the scheduler to answer
_VACANCY_SECONDS = 15  # for a worker to join, or to end its pause
# Workers report every 5 seconds at most. The scheduler itself would wait 5 minutes for a silent one.
_SILENCE_SECONDS = 20


class Roster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._heard: dict[str, tuple[float, float]] = {}  # a worker's last report: by the scheduler's clock, and ours

    def trouble_with(self, worker: str) -> str | None:
        return self._troubles().get(worker, "died or left the cluster")

    def able_workers(self) -> list[str]:
        """The workers that can take a share. It waits a little for at least one."""
        deadline = time.monotonic() + _VACANCY_SECONDS
        while True:
            troubles = self._troubles()
            if able := sorted(worker for worker, trouble in troubles.items() if trouble is None):
                return able
            if time.monotonic() > deadline:
                causes = "".join(f" {worker} {trouble}." for worker, trouble in troubles.items())
                raise PeerError(f"The Dask cluster has no workers that can take work.{causes}")
            time.sleep(0.2)

    def _troubles(self) -> dict[str, str | None]:
        client = self._client
        try:
            # Client.scheduler_info would list only five workers, and wait without end.
            workers = client.sync(client.scheduler.identity, callback_timeout=WAIT_SECONDS)["workers"]
        except (OSError, AttributeError, distributed.TimeoutError) as error:  # a closed client has no scheduler
            raise PeerError("The Dask scheduler no longer answers.") from error
        return {worker: self._trouble(worker, facts["status"], facts["last_seen"]) for worker, facts in workers.items()}

    def _trouble(self, worker: str, status: str, last_seen: float) -> str | None:
        if worker not in self._heard or self._heard[worker][0] != last_seen:
            self._heard[worker] = last_seen, time.monotonic()
        if time.monotonic() - self._heard[worker][1] > _SILENCE_SECONDS:
            return "fell silent, as if stopped by a signal"
        if status == "paused":
            return "was paused, which Dask does near a worker's memory limit"
        return None if status == "running" else f"has the status {status}"
