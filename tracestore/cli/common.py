"""The options that commands share, and the store that `--store` names."""

from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Literal

import typer

from tracestore.api import Store

REF = typer.Argument(metavar="REF", help="An event ID, BRANCH, BRANCH@STEP or BRANCH@cCALL.")
Ref = Annotated[str, REF]
Where = Annotated[
    str | None, typer.Option(metavar="SQL", help="Keep the rows that meet this SQL condition.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write a .parquet, .csv or .jsonl file."),
]
Engine = Annotated[
    Literal["pyarrow", "fastparquet"], typer.Option(help="The library that writes Parquet.")
]
AsOf = Annotated[
    int | None,
    typer.Option(min=0, metavar="POSITION", help="As it stood then; `stats` gives the position."),
]
Limit = Annotated[int | None, typer.Option(min=0, metavar="N", help="At most N rows.")]

OPENED: ContextVar[tuple[typer.Context, Store]] = ContextVar("opened")
"""The running command and its store, which a Parquet file names as its source."""


def open_store(ctx: typer.Context) -> Store:
    """The store that `--store` names. It closes when the command ends."""
    store = ctx.with_resource(Store(ctx.find_root().obj))
    OPENED.set((ctx, store))
    return store
