"""The options that commands share, and the store that `--store` names."""

import shlex
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tracestore.api import Store
from tracestore.cli.text import note
from tracestore.errors import StoreError
from tracestore.log.short_names import in_full, names_starting

OPENED: ContextVar[tuple[typer.Context, Store]] = ContextVar("opened")
"""The running command and its store, which a Parquet file names as its source."""


def open_store(ctx: typer.Context) -> Store:
    """The store that `--store` names. It closes when the command ends."""
    if "store" not in ctx.meta:
        root = ctx.find_root()
        # Completion runs no command, not even the one that takes the option.
        ctx.meta["store"] = root.with_resource(Store(root.obj or root.params.get("store")))
    store: Store = ctx.meta["store"]
    OPENED.set((ctx, store))
    return store


def _spelt_out(ctx: typer.Context, given: Any) -> Any:
    """Only the command line takes part of a name. A program must not get a branch by accident."""
    if not given or ctx.resilient_parsing:
        return given
    if not isinstance(given, str):
        return [_spelt_out(ctx, each) for each in given]
    # The command itself reports what is wrong with the store.
    with suppress(StoreError), open_store(ctx).eventlog.reader() as reader:
        if (full := in_full(reader, given)) != given:
            note(f"Taking {given} for {full}.")
            return full
    return given


def _branch_names(ctx: typer.Context, incomplete: str) -> list[str]:
    with suppress(StoreError), open_store(ctx).eventlog.reader() as reader:
        # Bash puts a completion on the command line as it is.
        return [name for name in names_starting(reader, incomplete) if shlex.quote(name) == name]
    return []


def branch_argument(metavar: str, help: str) -> Any:
    """An argument that names branches, which a shell completes and a unique part stands for."""
    return typer.Argument(
        metavar=metavar, help=help, callback=_spelt_out, autocompletion=_branch_names
    )


def run_option(help: str) -> Any:
    """The same for an option."""
    return typer.Option(
        metavar="NAME", help=help, callback=_spelt_out, autocompletion=_branch_names
    )


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    if malformed := [each for each in given or () if "=" not in each]:
        raise typer.BadParameter(f"write {malformed[0]!r} as NAME=VALUE.", param_hint=option)
    return {name: value for name, _, value in (each.partition("=") for each in given or ())}


def wanted_labels(given: list[str] | None) -> dict[str, list[str] | None]:
    """What `--label` asks for. Several values of one label are alternatives."""
    wanted: dict[str, list[str] | None] = {}
    for name, equals, value in (each.partition("=") for each in given or ()):
        wanted[name] = [*(wanted.get(name) or ()), value] if equals else None
    return wanted


REF = branch_argument("REF", "An event ID, BRANCH, BRANCH@STEP or BRANCH@cCALL.")
Ref = Annotated[str, REF]
Where = Annotated[
    str | None, typer.Option(metavar="SQL", help="Keep the rows that meet this SQL condition.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write a .parquet, .csv or .jsonl file."),
]
Deliver = Annotated[
    Literal["user", "result"] | None,
    typer.Option(help="Give the advice as a user's message, or inside the last tool result."),
]
Engine = Annotated[
    Literal["pyarrow", "fastparquet"], typer.Option(help="The library that writes Parquet.")
]
AsOf = Annotated[
    int | None,
    typer.Option(min=0, metavar="POSITION", help="As it stood then; `stats` gives the position."),
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]
Host = Annotated[
    str, typer.Option(metavar="ADDRESS", help="Any but a loopback address needs a token.")
]
Limit = Annotated[int | None, typer.Option(min=0, metavar="N", help="At most N rows.")]
Failed = Annotated[bool, typer.Option("--failed", help="Only scored failures.")]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME=VALUE", help="Only those with this label."),
]
