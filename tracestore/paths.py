"""Paths as people type them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser`, except that a name such as `~old.csv`, which is no user's, stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
