"""Finds the environments, models, agents and mechanisms that a user names."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError

from tracestore.errors import InputError, MissingExtraError, TracestoreError
from tracestore.files import expanded

BUILT_IN = {
    "environment": {
        "textworld": "tracestore.live.environments.textworld:TextWorld",
        "alfworld": "tracestore.live.environments.alfworld:AlfWorld",
        "files": "tracestore.live.workflows.folders:TaskFolders",
        "file-suite": "tracestore.live.workflows.suite:FileSuite",
    },
    "model": {
        "openai": "tracestore.live.models.endpoint:EndpointModel",
        "anthropic": "tracestore.live.models.endpoint:AnthropicModel",
        "transformers": "tracestore.live.models.local:LocalModel",
    },
    "agent": {"chat": "tracestore.live.agent:ChatAgent"},
    "mechanism": {
        "rewind": "tracestore.live.steering.mechanisms:Rewind",
        "reflection": "tracestore.live.steering.mechanisms:Reflection",
        "critic": "tracestore.live.steering.mechanisms:Critic",
        "stronger": "tracestore.live.steering.mechanisms:Stronger",
        "memory": "tracestore.live.steering.mechanisms:Memory",
        "takeover": "tracestore.live.protocols:Takeover",
        "placebo": "tracestore.live.steering.mechanisms:Placebo",
    },
    "planner": {"model": "tracestore.live.workflows.roles:ModelPlanner"},
    "reviewer": {
        "model": "tracestore.live.workflows.roles:ModelReviewer",
        "person": "tracestore.live.workflows.person:PersonReviewer",
    },
}
_METHODS = {
    "environment": ("tasks", "reset", "step", "score"),
    "model": ("identity", "complete"),
    "agent": ("prompt", "act"),
}
_CALLED = ("mechanism", "planner", "reviewer")
"""Each is a function of one argument, or a class whose objects are one."""
_IMPORTING = threading.RLock()


def load(what: str, name: str, folder: Path) -> Any:
    """The object that a built-in name, `file.py:name` or `package.module:name` stands for."""
    built_in = BUILT_IN.get(what, {})
    source, _, attribute = built_in.get(name, name).rpartition(":")
    if not source or not attribute:
        known = "".join(f"{known}, " for known in built_in)
        raise InputError(f"unknown {what} {name!r}. Use one of: {known}FILE.py:NAME.")
    try:
        with _IMPORTING:
            is_file = source.endswith(".py")
            module = _run_file(folder / source) if is_file else importlib.import_module(source)
    except TracestoreError:
        raise
    except Exception as error:
        line = error.lineno if isinstance(error, SyntaxError) else _line_in(error, source)
        problem = f"cannot load the {what}: {type(error).__name__}: {error}"
        raise InputError(problem, source, line) from error
    if not hasattr(module, attribute):
        raise InputError(f"it defines no {attribute!r}. Name the {what} as FILE.py:NAME.", source)
    return getattr(module, attribute)


def factory(
    what: str, table: Mapping[str, Any], folder: Path, default: str | None = None
) -> Callable[[], Any]:
    """Checks a configuration table and gives a function that builds what it describes.

    `use` names a class or function, and the other keys are its arguments. Those that it
    declares as `Path` are taken from `folder`.
    """
    options = dict(table)
    name = options.pop("use", default)
    if not isinstance(name, str):
        example = next(iter(BUILT_IN.get(what, {})), "FILE.py:NAME")
        raise InputError(f'the {what} needs a name, such as use = "{example}".')
    build = load(what, name, folder)
    if not callable(build):
        raise InputError(f"the {what} {name!r} must be a class or a function.")
    is_ready = what in _CALLED and not inspect.isclass(build)
    checked = _checked(build, options, folder, f"the {what} {name!r}", given=int(is_ready))
    return (lambda: partial(build, **checked)) if is_ready else partial(build, **checked)


def conforming(what: str, built: Any) -> Any:
    """Returns what was built, if it has the methods of its protocol."""
    needed = ("__call__",) if what in _CALLED else _METHODS[what]
    if missing := [name for name in needed if not hasattr(built, name)]:
        kind = type(built).__name__
        raise InputError(f"the {what} {kind} lacks {', '.join(missing)}. See tracestore.live.")
    return built


def import_extra(module: str, feature: str, extra: str) -> Any:
    """Imports an optional package, or says how to install it."""
    try:
        with _IMPORTING:
            return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(feature, extra) from error


def _checked(
    build: Any, options: dict[str, Any], folder: Path, owner: str, given: int
) -> dict[str, Any]:
    """The options as `build` takes them. Its first `given` arguments come from the sweep."""
    declared = list(inspect.signature(build).parameters.items())
    if len(declared) < given:
        raise InputError(f"{owner} takes no argument. Give it one, for what it is shown.")
    parameters = dict(declared[given:])
    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for key in options:
        if key not in parameters and not open_ended:
            known = ", ".join(parameters) or "none"
            raise InputError(f"{owner} has no option {key!r}. Its options: {known}.")
    for key, p in parameters.items():
        variadic = p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        if p.default is p.empty and not variadic and key not in options:
            raise InputError(f"{owner} needs the option {key!r}.")
    try:
        hints = get_type_hints(
            build.__init__ if inspect.isclass(build) else build, None, None, True
        )
    except (NameError, TypeError):
        hints = {}
    for key in options.keys() & hints.keys():
        try:
            value = TypeAdapter(hints[key]).validate_python(options[key])
        except PydanticSchemaGenerationError:
            continue
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise InputError(f"{owner} cannot take {key!r} = {options[key]!r}. {reason}.") from None
        options[key] = folder / expanded(value) if isinstance(value, Path) else value
    return options


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError("there is no such file. Paths start at the configuration.", str(path))
    digest = hashlib.sha256(bytes(path.resolve()) + path.read_bytes()).hexdigest()[:12]
    name = f"_tracestore_user_{digest}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        if str(path.resolve().parent) not in sys.path:  # so that it can import its neighbours
            sys.path.append(str(path.resolve().parent))
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _line_in(error: Exception, source: str) -> int | None:
    line, frame = None, error.__traceback__
    while frame:
        if Path(frame.tb_frame.f_code.co_filename).name == Path(source).name:
            line = frame.tb_lineno
        frame = frame.tb_next
    return line
