"""A running agent's files, as a mechanism gets them from `state.copy()`."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from tracestore.live.protocols import Call, Observation, SetupError
from tracestore.live.proxy.workspace import copy

_MOST_FILES = 100
_MOST_TEXT = 12_000
_MOST_OF_A_FILE = 3_000


class WorkspaceView:
    """What a critic may see in place of an environment: the files, which it cannot change.

    Without a workspace it has nothing to show, since the user's own folder is not the agent's.
    """

    def __init__(self, task: str, folder: Path | None, template: Path | None) -> None:
        self.task, self._folder, self._template = task, folder, template
        self.probes: Sequence[Call] = [Call("workspace", {})] if folder else []
        self._cleanup = ExitStack()

    @contextmanager
    def opened(self) -> Iterator["WorkspaceView"]:
        """A view for one use, after which its `workspace` is removed."""
        view = WorkspaceView(self.task, self._folder, self._template)
        with view._cleanup:
            yield view

    @cached_property
    def workspace(self) -> Path:
        """A private copy of the agent's files, made when it is first asked for."""
        if self._folder is None:
            raise SetupError("the mechanism reads the agent's files, so it needs a workspace.")
        scratch = tempfile.TemporaryDirectory(prefix="tracestore-", ignore_cleanup_errors=True)
        private = Path(self._cleanup.enter_context(scratch)).resolve() / "work"
        copy(self._folder, private)
        for link in [path for path in private.rglob("*") if path.is_symlink()]:
            # One that leads out of the copy might lead back to the agent's own files.
            if not Path(os.path.realpath(link)).is_relative_to(private):
                link.unlink()
        return private

    def tasks(self) -> Iterable[str]:
        return [self.task]

    def reset(self, task: str, workspace: Path) -> Observation:
        raise SetupError("the workspace of a running agent cannot be reset.")

    def score(self) -> float:
        raise SetupError("a running agent has no score yet.")

    def step(self, call: Call) -> Observation:
        """Lists the files, and shows those that the agent has changed before the others."""
        if call not in self.probes or self._folder is None:
            return Observation("This tool cannot be run here. Judge by the transcript.", error=True)
        paths = sorted(_files(self._folder), key=lambda path: (not self._is_changed(path), path))
        lines, room = [] if paths else ["It has no files."], _MOST_TEXT
        for path in paths[:_MOST_FILES]:
            with (self._folder / path).open("rb") as file:
                start = file.read(min(room, _MOST_OF_A_FILE))
            lines.append(f"--- {path}{' (new or changed)' if self._is_changed(path) else ''}")
            if start and b"\0" not in start:
                lines.append(start.decode(errors="replace"))
                room -= len(start)
        if len(paths) > _MOST_FILES:
            lines.append(f"--- and {len(paths) - _MOST_FILES} more files")
        return Observation("\n".join(lines))

    def _is_changed(self, path: Path) -> bool:
        assert self._folder
        assert self._template
        old, new = self._template / path, (self._folder / path).stat()
        return not old.is_file() or old.stat().st_mtime_ns != new.st_mtime_ns


def _files(folder: Path) -> Iterator[Path]:
    """Hidden files may hold keys, and a link may lead out of the workspace."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.is_file() and not path.is_symlink() and os.access(path, os.R_OK):
                yield path.relative_to(folder)
