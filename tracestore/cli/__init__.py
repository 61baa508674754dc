"""The command line. Commands parse and print; the library does the work."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tracestore.cli.app import app
from tracestore.cli.text import note, without_passwords
from tracestore.errors import TracestoreError, TracestoreWarning


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with 0 if done, 1 for bad input, 2 for wrong usage."""
    for stream in sys.stdout, sys.stderr:
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", TracestoreWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="tracestore")
        except TracestoreError as error:
            note(without_passwords(f"error: {error}"))
            sys.exit(1)
        except OSError as error:
            place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            note(without_passwords(f"error: {place}{error.strerror or error}"))
            sys.exit(1)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    note(f"warning: {message}")
