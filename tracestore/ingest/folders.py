"""Finds the files under the paths that a user names."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tracestore.ingest.content import STDIN

_TOOL_FOLDERS = frozenset({".git", ".hg", ".svn", "__pycache__", "node_modules"})
_SQLITE_COMPANIONS = ("", "-wal", "-shm", "-journal")


@dataclass(frozen=True, slots=True)
class Found:
    path: str
    named: bool
    """Named by the user, and so expected to be a log, rather than met in a folder."""
    size: int = 0
    modified: float = 0.0
    rereadable: bool = True
    passed_over: str | None = None
    """Why it is not even opened."""
    native_lines: Callable[[], Iterable[bytes]] | None = None
    """Gives its events, if it is another store rather than a log."""


def find_files(paths: Iterable[str], store_file: Path | None = None) -> list[Found]:
    """Every file once, in the order of `paths`, and within a folder in natural order."""
    # Closing any handle on a SQLite file drops this process's locks on it.
    own = {f"{store_file.resolve()}{end}" for end in _SQLITE_COMPANIONS} if store_file else set()
    seen: set[tuple[int, int]] = set()
    found: list[Found] = []
    for path in paths:
        if path == STDIN:
            found.append(Found(path, named=True, rereadable=False))
        else:
            found += _visit(Path(path), True, seen, own)
    return found


def _visit(
    path: Path, named: bool, seen: set[tuple[int, int]], own: Collection[str]
) -> Iterator[Found]:
    name = str(path)
    try:
        status = path.stat()
    except OSError as error:
        yield Found(name, named, passed_over=None if named else f"unreadable: {error.strerror}")
        return
    identity = status.st_dev, status.st_ino
    if status.st_ino and identity in seen:
        return
    seen.add(identity)
    if stat.S_ISDIR(status.st_mode):
        if not named and (path.name in _TOOL_FOLDERS or os.path.exists(path / "pyvenv.cfg")):  # noqa: PTH110
            yield Found(name, named, passed_over="a folder of tools")
            return
        try:
            children = sorted(path.iterdir(), key=_natural_order)
        except OSError:
            yield Found(name, named=True)  # Opening it reports the fault.
            return
        for child in children:
            yield from _visit(child, False, seen, own)
    elif not stat.S_ISREG(status.st_mode):
        yield Found(name, named, rereadable=False, passed_over=None if named else "no plain file")
    elif any(each.endswith(path.name) for each in own) and str(path.resolve()) in own:
        if named:
            yield Found(name, named, passed_over="the store itself")
    else:
        yield Found(name, named, status.st_size, status.st_mtime)


def _natural_order(path: Path) -> tuple[bool, list[str | int]]:
    """Files before folders, as a session precedes its sub-agents; and `run-2` before `run-10`."""
    parts = re.split(r"([0-9]+)", path.name)
    return os.path.isdir(path), [int(p) if n % 2 else p for n, p in enumerate(parts)]  # noqa: PTH112
