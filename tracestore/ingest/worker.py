"""What a process of the pool does. It imports no database library, which halves its start."""

import gc
import os
import signal
import threading
import time
import warnings
from contextlib import suppress

from tracestore.errors import TracestoreWarning
from tracestore.ingest.logfile import open_log
from tracestore.ingest.options import Options
from tracestore.ingest.reading import PreparedReading, Reading

LARGEST_FILE = 16 * 2**20
"""A worker holds all of a file's events, so a larger one is streamed by the usual path."""


def set_up(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C, and ends the pool.
    gc.set_threshold(200_000)
    if os.name == "posix":
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """A worker whose parent was killed would wait for ever."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def read_all(
    paths: list[str], format: str | None, options: Options
) -> list[PreparedReading | None]:
    readings: list[PreparedReading | None] = []
    for path in paths:
        reading = None
        with warnings.catch_warnings(record=True) as caught, suppress(Exception):
            warnings.simplefilter("always", TracestoreWarning)
            reading = _read(path, format, options)
        is_quiet = not any(each.category is TracestoreWarning for each in caught)
        readings.append(reading if is_quiet else None)
    return readings


def _read(path: str, format: str | None, options: Options) -> PreparedReading | None:
    with open_log(path, format) as opened:
        if opened.source.content.size > LARGEST_FILE or opened.mismatch():
            return None
        return Reading(opened, options).prepare()
