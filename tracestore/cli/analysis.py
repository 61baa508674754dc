"""`compare`, `revisions`, `search`, `diff` and `stats`."""

from functools import partial
from typing import Annotated

import typer

from tracestore.cli.common import AsJson, AsOf, Engine, Output, Where, open_store
from tracestore.cli.output import emit
from tracestore.cli.text import note

app = typer.Typer()

_HITS_SHOWN = 50
_OF_FORKS = "fork_event parent task draw witness witness_calls step arm witness_scope calls"


@app.command()
def compare(
    ctx: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help="An arm. Wins are its wins.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The arm to compare it with.")],
    where: Where = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMNS", help="A row for each value, as in benchmark,agent."),
    ] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """Compare two arms in pairs, with an exact sign test and a cluster bootstrap.

    Example: tracestore compare critic rewind --by benchmark
    """
    table = open_store(ctx).compare(a, b, where=where, by=by, as_of=as_of)
    if as_json or output or by:
        optional = "predicted_delta output_tokens_b output_tokens_a clusters unpaired"
        emit(table, as_json, output, engine, optional=optional.split())
    else:
        from tracestore.cli.findings import draw_comparison

        draw_comparison(a, b, table.to_pylist()[0])


@app.command()
def revisions(
    ctx: typer.Context,
    where: Where = None,
    within: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Also count successes within N calls.")
    ] = None,
    forks: Annotated[
        bool,
        typer.Option("--forks", help="Per fork point: the repair available, and the one selected."),
    ] = False,
    as_of: AsOf = None,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """Account for each arm's reviews: scope granted and used, edits, successes and cost.

    Example: tracestore revisions --within 6
    """
    if forks and within is not None:
        raise typer.BadParameter("--within counts per arm, so it does not go with --forks.")
    table = open_store(ctx).revisions(where, within=within, forks=forks, as_of=as_of)
    optional = _OF_FORKS.split() if forks else ()
    emit(table, as_json, output, engine, optional=optional, sideways=not forks)


@app.command()
def search(
    ctx: typer.Context,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Taken literally, in any case.")],
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Search the branches that meet this.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="Only events of this kind.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="At most N hits. By default 50, or all for files."),
    ] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """Find text in messages, reasoning, arguments and results.

    Example: tracestore search "permission denied" --where "NOT success"
    """
    from tracestore.cli.findings import draw_hits

    find = partial(open_store(ctx).search, text, where=where, kind=kind, as_of=as_of)
    if as_json or output:
        emit(find(limit=limit), as_json, output, engine)
        return
    limit = _HITS_SHOWN if limit is None else limit
    hits = find(limit=limit + 1).to_pylist()
    draw_hits(hits[:limit], text)
    if len(hits) > limit:
        note(f"These are the first {limit:,} hits. Raise --limit for more.")
    elif not hits:
        note("No event holds that text.")


@app.command()
def diff(
    ctx: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help="A branch or another reference.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The one to set beside it.")],
    full: Annotated[bool, typer.Option("--full", help="Show long texts whole.")] = False,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """Show where two branches part, and how they differ step by step.

    Example: tracestore diff run-7 run-7/3-critic
    """
    table = open_store(ctx).diff(a, b)
    if as_json or output:
        emit(table, as_json, output, engine)
    else:
        from tracestore.cli.differences import draw_diff

        draw_diff(a, b, table.to_pylist(), full=full)


@app.command()
def stats(
    ctx: typer.Context,
    as_of: AsOf = None,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """Say what the store holds.

    Example: tracestore stats
    """
    emit(open_store(ctx).stats(as_of=as_of), as_json, output, engine)
