"""A second process that parses and drafts a large native log, a little ahead of the store.

It keeps no state and reports no faults. A line that it cannot draft stays a line, as do all lines
if it fails, so the result never depends on it.
"""

import dataclasses
import marshal
import operator
import os
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO, Any

from pydantic_core import from_json

from tracestore.errors import InputError
from tracestore.ingest.limits import MIB
from tracestore.ingest.parsing import Batch
from tracestore.ingest.sampling import Layout
from tracestore.ingest.source import FileSource
from tracestore.schema.drafts import Draft, draft

_WORTH_A_PROCESS = 32 * MIB
_BATCHES_WHILE_STARTING = 32
_BATCHES_AHEAD = 3
_SIZE_BYTES = 8
_values = operator.attrgetter(*(field.name for field in dataclasses.fields(Draft)))


@contextmanager
def assisting(source: FileSource) -> Iterator[None]:
    """Meanwhile, a large source of native lines gives drafts in place of most events."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    is_large = source.layout is Layout.LINES and source.content.size >= _WORTH_A_PROCESS
    assistant = None
    if is_large and (cores or 1) > 1 and sys.executable and not hasattr(sys, "frozen"):
        with suppress(OSError):
            assistant = _Assistant()
    source.prepare = assistant.with_drafts if assistant else iter
    try:
        yield
    finally:
        source.prepare = iter
        if assistant:
            assistant.close()


class _Assistant:
    def __init__(self) -> None:
        # Unlike multiprocessing, this neither forks nor runs the caller's script again.
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=MIB,
        )

    def with_drafts(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        yield from islice(batches, _BATCHES_WHILE_STARTING)
        asked: deque[Batch] = deque()
        try:
            for batch in batches:
                asked.append(batch)
                with suppress(OSError, ValueError):  # It has ended.
                    _send(self._process.stdin, [x if len(x) < MIB else b"" for x in batch[1]])
                # A huge line ends the reading ahead, so that two are never held.
                while len(asked) > (_BATCHES_AHEAD if len(batch[1][0]) < MIB else 0):
                    yield self._answered(asked.popleft())
        except InputError:
            yield from map(self._answered, asked)  # A fault in these lines comes first.
            raise
        yield from map(self._answered, asked)

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()

    def _answered(self, batch: Batch) -> Batch:
        first, lines, complete = batch
        try:
            pairs = zip(_receive(self._process.stdout), lines, strict=True)
            return first, [Draft(*values) if values else line for values, line in pairs], complete
        except (EOFError, ValueError, TypeError):
            self.close()  # What follows in the pipe may belong to other lines.
            return batch


def _send(pipe: IO[bytes], value: list[Any]) -> None:
    data = marshal.dumps(value)
    pipe.write(len(data).to_bytes(_SIZE_BYTES))
    pipe.write(data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    size = int.from_bytes(pipe.read(_SIZE_BYTES))
    if size >= 2**32:
        raise ValueError  # Something that ran at its start has printed.
    return marshal.loads(pipe.read(size))


def _answer(lines: list[bytes]) -> None:
    _send(sys.stdout.buffer, list(map(_drafted, lines)))


def _drafted(line: bytes) -> tuple[Any, ...] | None:
    try:
        values: tuple[Any, ...] = _values(draft(from_json(line)))
    except Exception:  # The store will try it again, and say what is wrong.
        return None
    return values


def _serve() -> None:
    """One thread keeps reading, so that the store can always send while an answer waits."""
    drafting = ThreadPoolExecutor(1)
    try:
        while True:
            answer = drafting.submit(_answer, _receive(sys.stdin.buffer))
            answer.add_done_callback(lambda done: done.exception() and os._exit(1))
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve()
