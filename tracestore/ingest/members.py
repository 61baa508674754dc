"""An archive's members as the files of an ingest."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracestore.errors import InputError
from tracestore.ingest.io import limits
from tracestore.ingest.io.archives import Allowance, OverLimitError, unpack
from tracestore.ingest.logfile import LogFile
from tracestore.ingest.paths import Found, find_members


@contextmanager
def unpacked(archive: LogFile, allowance: Allowance) -> Iterator[list[Found]]:
    """The members exist until the block ends. A fault that leaves the block names the archive."""
    with tempfile.TemporaryDirectory(prefix="tracestore-") as folder:
        allowance.depth += 1
        try:
            if allowance.depth > limits.ARCHIVE_DEPTH:
                raise OverLimitError(
                    f"it holds archives more than {limits.ARCHIVE_DEPTH} deep, which is the "
                    "limit. Unpack it first."
                )
            unpack(archive.source.content, root := Path(folder, "members"), allowance)
            yield find_members(root, archive.name)
        except InputError as error:
            error.file = archive.name
            raise
        finally:
            allowance.depth -= 1
