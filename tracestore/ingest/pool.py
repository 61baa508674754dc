"""Reads a folder's files in worker processes, ahead of the one process that stores them.

A worker does all that needs no store: it detects the format, runs the importer, and checks and
hashes the events. Whatever is out of the ordinary, such as a fault, a warning or a conflict, sends
the file down the usual path instead, so the pool changes nothing but the time.

The pool is loky's. Unlike those of `multiprocessing`, it neither forks a process that may have
threads nor runs the user's script again, so it is safe in a notebook and needs no main guard.
"""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tracestore.ingest.options import Options
from tracestore.ingest.paths import Found
from tracestore.ingest.reading import PreparedReading
from tracestore.ingest.worker import LARGEST_FILE, read_all, set_up

WORTHWHILE_BYTES = 12 * 2**20
"""Less is read before the workers have started."""

_TASK_BYTES, _TASK_FILES = 2**20, 64
_MOST_WORKERS = 4
"""More would wait for the process that stores."""
_SAFE_PATH = "PYTHONSAFEPATH"
_ENVIRONMENT = threading.Lock()


class Pool:
    """Its workers run inside a `with` block. Files must be asked for in their order."""

    def __init__(self, files: Sequence[Found], options: Options) -> None:
        self._tasks: deque[list[Found]] = deque()
        self._running: deque[tuple[list[Found], Future[list[PreparedReading | None]]]] = deque()
        self._ready: dict[Found, PreparedReading | None] = {}
        self._executor: Any = None
        self._format = options.format and options.format.name
        self._options = replace(options, format=None)
        suited = [file for file in files if _suits(file)]
        self._left = set(suited)
        worthwhile = len(suited) > 2 and sum(x.size for x in suited) >= WORTHWHILE_BYTES
        if worthwhile and not (options.has_own_reader or options.reread):
            self._tasks += _tasks(suited)

    def __enter__(self) -> None:
        if self._tasks:
            self._start()

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def take(self, file: Found) -> PreparedReading | None:
        if not self._executor or file not in self._left:
            return None
        self._left.remove(file)
        try:
            while file not in self._ready:
                files, future = self._running.popleft()
                self._submit()
                self._ready = dict(zip(files, future.result(), strict=True))
        except Exception:  # A worker could not start, or was killed.
            self._stop()
        return self._ready.pop(file, None)

    def _stop(self) -> None:
        if executor := self._executor:
            self._executor = None
            executor.shutdown(kill_workers=bool(self._running))

    def _start(self) -> None:
        import loky

        if (workers := min(loky.cpu_count(), _MOST_WORKERS)) > 1:
            try:
                with _safe_path():
                    self._executor = loky.ProcessPoolExecutor(
                        workers, initializer=set_up, initargs=(os.getpid(),), env={_SAFE_PATH: "1"}
                    )
                    for _ in range(3 * workers):
                        self._submit()
            except Exception:  # A daemon may have no children, and some sandboxes no semaphores.
                self._stop()

    def _submit(self) -> None:
        if self._tasks:
            files = self._tasks.popleft()
            paths = [file.path for file in files]
            future = self._executor.submit(read_all, paths, self._format, self._options)
            self._running.append((files, future))


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keep new processes from importing the working folder's files, which an agent may have left.

    loky's resource trackers can be told only through this process's own environment.
    """
    with _ENVIRONMENT:
        before = os.environ.get(_SAFE_PATH)
        os.environ[_SAFE_PATH] = "1"
        try:
            yield
        finally:
            if before is None:
                del os.environ[_SAFE_PATH]
            else:
                os.environ[_SAFE_PATH] = before


def _suits(file: Found) -> bool:
    is_plain = file.rereadable and not (file.passed_over or file.unpacked)
    return is_plain and 0 < file.size <= LARGEST_FILE


def _tasks(files: Sequence[Found]) -> Iterator[list[Found]]:
    start = size = 0
    for end, file in enumerate(files, 1):
        size += file.size
        if size >= _TASK_BYTES or end - start == _TASK_FILES or end == len(files):
            yield list(files[start:end])
            start, size = end, 0
