"""The file that a report or a figure goes to."""

import os
from collections.abc import Sequence
from pathlib import Path

from tracestore.api import Store
from tracestore.errors import InputError
from tracestore.paths import expanded


def checked_target(store: Store, output: str | os.PathLike[str], suffixes: Sequence[str]) -> Path:
    """Refuse what cannot be written before any work is done."""
    path = expanded(output)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"end the name in {' or '.join(suffixes)}.", str(path))
    if not path.parent.is_dir():
        raise InputError("its folder does not exist. Make the folder first.", str(path))
    if path.is_dir() or Path(os.path.realpath(path)) == store._database.path:
        raise InputError("it is a folder, or the store itself. Name another file.", str(path))
    return path
