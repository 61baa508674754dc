"""`branches`, `ledger`, `sot` and `sql`."""

import sys
from typing import Annotated

import typer

from tracestore.cli.common import AsJson, AsOf, Engine, Limit, Output, Where, open_store
from tracestore.cli.layout import ROWS_IN_PANELS
from tracestore.cli.output import emit, save

app = typer.Typer()

Sort = Annotated[
    str | None,
    typer.Option(metavar="COLUMNS", help="Sort by these; a - before one descends: -score,steps."),
]

# What gives way on a narrow screen, the least wanted first.
_OF_BRANCHES = (
    "fork_event variant group inferred run status success input_tokens output_tokens benchmark "
    "agent parent draw task calls fork_step arm head steps"
)
_OF_LEDGER = (
    "run parent benchmark agent task logical_tokens reference_score actual_tokens draw calls "
    "granted realized step arm"
)
_OF_EVENTS = (
    "position fields body meta at cost parent run owner depth call_id caller role input_tokens "
    "output_tokens call id"
)
_OF_SOT = "benchmark agent task reference_score stderr draws"


@app.command()
def branches(
    ctx: typer.Context,
    where: Where = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="Only this task.")] = None,
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="Only this arm.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only scored failures.")] = False,
    tool: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only paths that call this tool, inherited or not."),
    ] = None,
    sort: Sort = None,
    limit: Limit = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """List runs and continuations.

    Example: tracestore branches --failed --tool delete_file --sort -steps --limit 10
    """
    table = open_store(ctx).branches(
        where, task=task, arm=arm, failed=failed, tool=tool, sort=sort, limit=limit, as_of=as_of
    )
    emit(table, as_json, output, engine, optional=_optional(_OF_BRANCHES, sort))


@app.command()
def ledger(
    ctx: typer.Context,
    where: Where = None,
    sort: Sort = None,
    limit: Limit = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """Score each continuation against its parent.

    Example: tracestore ledger --where "delta > 0" -o recoveries.parquet
    """
    table = open_store(ctx).ledger(where, sort=sort, limit=limit, as_of=as_of)
    emit(table, as_json, output, engine, optional=_optional(_OF_LEDGER, sort))


@app.command()
def sot(
    ctx: typer.Context,
    where: Where = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Draw this run's grid of steps and arms.")
    ] = None,
    coverage: Annotated[
        bool, typer.Option("--coverage", help="Show the measured, errored and missing cells.")
    ] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Give each arm's recovery and harm.")
    ] = False,
    as_of: AsOf = None,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """Show the stepwise outcome table: what each arm gained at each step of each run.

    Example: tracestore sot --run run-7
    """
    if coverage and summary:
        raise typer.BadParameter("give only one of --coverage and --summary.")
    store = open_store(ctx)
    read = store.sot_coverage if coverage else store.sot_summary if summary else store.sot
    table = read(where, run=run, as_of=as_of)
    if as_json or output or summary or not table.num_rows or not (coverage or run):
        emit(
            table,
            as_json,
            output,
            engine,
            optional=() if summary else _OF_SOT.split(),
            sideways=summary,
        )
        return
    from tracestore.cli import outcomes

    if coverage:
        outcomes.draw_coverage(table)
    else:
        outcomes.draw_grid(table, store.sot_coverage(run=run, as_of=as_of), whole=not where)


@app.command()
def sql(
    ctx: typer.Context,
    query: Annotated[
        str | None,
        typer.Argument(metavar="QUERY", help="One SELECT, or - to read it from standard input."),
    ] = None,
    views: Annotated[
        bool, typer.Option("--views", help="List the columns: of all views, or of one named.")
    ] = False,
    as_of: AsOf = None,
    as_json: AsJson = False,
    output: Output = None,
    engine: Engine = "pyarrow",
) -> None:
    """Run read-only SQL over the views: branches, events, steps, calls, ledger, sot and more.

    Example: tracestore sql "SELECT tool, count(*) AS n FROM calls GROUP BY tool"
    """
    store = open_store(ctx)
    if views and (as_json or output):
        emit(store.views(query), as_json, output, engine)
    elif views:
        from tracestore.cli.findings import draw_views

        draw_views(store.views(query), brief=query is None)
    elif query is None:
        raise typer.BadParameter("give a query, or --views to see what can be asked.")
    else:
        if query == "-":
            query = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
        if output:
            save(query, output, engine, as_of)
        else:
            table = store.sql(query, as_of=as_of)
            is_long = table.num_rows > ROWS_IN_PANELS
            emit(table, as_json, optional=_OF_EVENTS.split() if is_long else ())


def _optional(columns: str, sort: str | None) -> list[str]:
    sorted_by = {name.strip(" -") for name in (sort or "").split(",")}
    return [name for name in columns.split() if name not in sorted_by]
