"""Study-wide figures, kept until the log grows."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tracestore.errors import TracestoreError

_Value = TypeVar("_Value")
Stages = Callable[[], Iterable[_Value]]
"""Gives a value several times, each more complete than the last."""

_QUICK_SECONDS, _GLANCE_SECONDS = 0.3, 0.01
_REST = 3
"""Slow work waits this many times its own length before a repeat, to leave a sweep the CPU."""


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    held: tuple[Any, int] | None = None
    """A value, and where the log ended before it was computed."""
    draft: tuple[Any] | None = None
    """The latest stage of the value that is being computed."""
    worker: threading.Thread | None = None
    seconds: float = 0.0
    ended: float = 0.0


class Cache:
    """During a sweep the log never stands still, so slow work is redone behind the page."""

    def __init__(self, size: int = 32) -> None:
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()
        self._size, self._lock = size, threading.Lock()

    def get(
        self, key: Hashable, position: int, compute: Callable[[], _Value], *, fresh: bool = False
    ) -> tuple[_Value, int]:
        """A value and its position, which may be an earlier one unless it must be `fresh`."""
        return _get(self._slot(key), position, lambda: [compute()], fresh=fresh)

    def in_stages(
        self, key: Hashable, position: int, stages: Stages[_Value], deadline: float | None
    ) -> tuple[_Value, int | None]:
        """Like `get`, but if there is no value yet at the `deadline`, the latest stage will do.

        That has no position. The work goes on in the background.
        """
        slot = self._slot(key)
        if deadline is not None and not slot.held:
            with self._lock:
                if not (slot.worker and slot.worker.is_alive()):
                    slot.worker = in_background(lambda: slot.held or _fill(slot, position, stages))
                worker = slot.worker
            worker.join(deadline - time.monotonic())
            while worker.is_alive() and not slot.held:
                if draft := slot.draft:
                    return draft[0], None
                worker.join(_GLANCE_SECONDS)
        return _get(slot, position, stages, fresh=False)

    def wait(self) -> None:
        """Until the work that is under way has ended."""
        with self._lock:
            slots = list(self._slots.values())
        for slot in slots:
            with slot.lock:
                pass

    def _slot(self, key: Hashable) -> _Slot:
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
            if len(self._slots) > self._size:
                self._slots.popitem(last=False)
        return slot


def in_background(work: Callable[[], object]) -> threading.Thread:
    def attempt() -> None:
        with suppress(TracestoreError):  # The page that needs the result will report it.
            work()

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    return thread


def _get(slot: _Slot, position: int, stages: Stages[Any], *, fresh: bool) -> tuple[Any, int]:
    held = slot.held
    if held and held[1] == position:
        return held
    if held and not fresh and slot.seconds > _QUICK_SECONDS:
        rested = time.monotonic() - slot.ended > _REST * slot.seconds
        if rested and not slot.lock.locked():
            in_background(lambda: _fill(slot, position, stages))
        return held
    return _fill(slot, position, stages)


def _fill(slot: _Slot, position: int, stages: Stages[Any]) -> tuple[Any, int]:
    with slot.lock:
        if not slot.held or slot.held[1] != position:
            started = time.monotonic()
            try:
                for stage in stages():
                    slot.draft = (stage,)
                slot.held = stage, position
            except BaseException:
                slot.held = None
                raise
            finally:
                slot.draft = None
            slot.ended = time.monotonic()
            slot.seconds = slot.ended - started
        return slot.held
