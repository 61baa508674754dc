"""The keys of a sweep's configuration, which are as public as any function."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from tracestore.live.config import Settings
from tracestore.live.guesses import Guesses
from tracestore.live.models.prices import Price
from tracestore.live.plugins import BUILT_IN, load
from tracestore.live.proxy.harness import HarnessTable
from tracestore.live.steering.config import Continuations, Policy
from tracestore.live.steering.subject import Runs
from tracestore.live.workflows.config import Arm, Workflow

TABLES = {
    "sweep": Settings,
    "harness": HarnessTable,
    "runs": Runs,
    "continuations": Continuations,
    "policies.NAME": Policy,
    "estimate": Guesses,
    "workflows": Workflow,
    "arms.NAME": Arm,
    "models.NAME.price": Price,
}


def sweep_keys() -> Iterator[str]:
    """A line for each table, and for each built-in that `use` can name."""
    for table, model in TABLES.items():
        yield " ".join([f"toml [{table}]:", *_keys(model)])
    for what, names in BUILT_IN.items():
        for name in names:
            yield " ".join([f"toml {what} {name}:", *_keys(load(what, name, Path()))])


def _keys(build: Any) -> Iterator[str]:
    """Each with its choices in braces, and its default. A `!` marks it as required."""
    for key, parameter in inspect.signature(build).parameters.items():
        choices = ",".join(_choices(parameter.annotation))
        text = f"{key}{{{choices}}}" if choices else key
        if (default := parameter.default) is parameter.empty:
            yield f"{text}!"
        elif default is None or key == "system":  # a prompt's wording is no promise
            yield text
        else:
            yield f"{text}={default!r}".replace("<factory>", "...")


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]
