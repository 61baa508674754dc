"""Runs jobs on threads of this process. The runner limits how many there are."""

import threading
from concurrent.futures import Future

from tracestore.live.sweep.study import Job
from tracestore.live.sweep.work import Result, Worker


class Threads:
    """Daemon threads, unlike an executor's, let a second Ctrl-C end the process at once."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def submit(self, job: Job, branch: str) -> Future[Result]:
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(self._run(job, branch))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name=branch, daemon=True).start()
        return future

    def _run(self, job: Job, branch: str) -> Result:
        return self._worker.run(job, branch)

    def stop(self) -> None:
        """Lets the requests in flight finish, and starts no others."""
        self._worker.models.stop.set()

    def close(self) -> None:
        self.stop()
