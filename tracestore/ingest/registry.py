"""The known formats: built in, added by other packages, or written by the user."""

import difflib
import functools
import importlib
import pkgutil
import runpy
import warnings
from pathlib import Path

from tracestore.errors import InputError, TracestoreWarning
from tracestore.ingest import formats
from tracestore.ingest.format import Format, Sample
from tracestore.paths import expanded

ENTRY_POINT_GROUP = "tracestore.formats"


@functools.cache
def known_formats() -> dict[str, Format]:
    """Every format by name. A plug-in cannot replace a built-in one, whose IDs are promised."""
    found = {format.name: format for format in _plugins()}
    for module in pkgutil.iter_modules(formats.__path__):
        if not module.name.startswith("_"):
            format = importlib.import_module(f"{formats.__name__}.{module.name}").FORMAT
            found[format.name] = format
    return dict(sorted(found.items()))


def find_format(name: str) -> Format:
    """The format that `--from` names: a known one, or a function given as `file.py:name`."""
    file, _, function = name.rpartition(":")
    if file.endswith(".py"):
        return _user_format(expanded(file), function)
    if name.endswith(".py"):
        raise InputError(f"name the function too, as in --from {name}:read")
    known = known_formats()
    if format := known.get(name) or known.get(name.lower().replace("_", "-")):
        return format
    close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.6)
    guess = f" Did you mean {close[0]}?" if close else ""
    raise InputError(
        f"there is no format {name!r}.{guess} The formats are {', '.join(known)}; "
        "for a reader of your own, give FILE.py:FUNCTION."
    )


def _plugins() -> list[Format]:
    from importlib.metadata import entry_points

    found = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            format = entry.load()
            if not isinstance(format, Format):
                raise TypeError("it is not a tracestore.ingest.Format")
        except Exception as error:
            message = f"the format plug-in {entry.value} was left out: {error}"
            warnings.warn(message, TracestoreWarning, stacklevel=2)
        else:
            found.append(format)
    return found


def _user_format(file: Path, function: str) -> Format:
    if not file.is_file():
        raise InputError("no such file. Check the path given to --from.", str(file))
    try:
        names = runpy.run_path(str(file))
    except Exception as error:
        problem = f"the reader cannot be loaded: {type(error).__name__}: {error}"
        raise InputError(problem, str(file)) from error
    reader = names.get(function)
    if isinstance(reader, Format):
        return reader
    if not callable(reader):
        raise InputError(f"it defines no function {function!r}. Check --from.", str(file))
    return Format(f"{file.name}:{function}", undetectable, reader)


def undetectable(sample: Sample) -> float:
    return 0.0
