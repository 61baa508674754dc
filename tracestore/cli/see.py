"""The commands that show a store: `serve`, `report` and `plot`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tracestore.cli.common import Host, Port, open_store, run_option
from tracestore.cli.text import note
from tracestore.files import expanded

app = typer.Typer()

MonitorFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Show this saved monitor's predicted gain at each step."),
]
Runs = Annotated[
    str | None,
    typer.Option(metavar="SQL", help="Keep the runs that meet this condition on `branches`."),
]

_REPORT = Path("report.html")


@app.command()
def serve(
    ctx: typer.Context,
    port: Port = 8321,
    host: Host = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(metavar="SECRET", envvar="TRACESTORE_TOKEN", help="Readers must give this."),
    ] = None,
    monitor: MonitorFile = None,
    browse: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Browse the runs, their heat maps and their branches in a read-only viewer.

    Example: tracestore serve --port 8000 --open
    """
    from tracestore import web

    def announce(address: str) -> None:
        print(address, flush=True)
        note("The viewer is at this address. Press Ctrl-C to stop it.")
        if browse:
            typer.launch(address)

    store = open_store(ctx)
    web.serve(store, host=host, port=port, token=token, monitor=monitor, on_ready=announce)


@app.command()
def report(
    ctx: typer.Context,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="An .html file.")
    ] = _REPORT,
    where: Runs = None,
    runs: Annotated[
        int, typer.Option(min=0, help="How many runs to include with their transcripts.")
    ] = 10,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="By default the store's name.")
    ] = None,
    monitor: MonitorFile = None,
) -> None:
    """Write the study as one HTML file that needs no server.

    Example: tracestore report -o study.html
    """
    from tracestore import web

    web.report(open_store(ctx), output, where=where, runs=runs, monitor=monitor, title=title)
    note(f"Wrote {output} ({expanded(output).stat().st_size / 1e6:.1f} MB).")


@app.command()
def plot(
    ctx: typer.Context,
    figure: Annotated[
        Literal["heatmap", "steps", "signals", "agreement", "budget", "scopes"],
        typer.Argument(
            metavar="FIGURE",
            help="heatmap: the outcome table. steps: gain by relative step. signals: failure "
            "detection against step location. agreement: between arms. budget: gain against harm "
            "budget and cost. scopes: success against calls.",
        ),
    ] = "heatmap",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .png, .svg or .pdf. By default FIGURE.png."
        ),
    ] = None,
    where: Runs = None,
    run: Annotated[str | None, run_option("heatmap: one run, with its signals.")] = None,
    monitor: MonitorFile = None,
    net: Annotated[
        bool, typer.Option("--net", help="heatmap, steps: subtract the rewind.")
    ] = False,
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="signals, budget: only this arm.")
    ] = None,
    mode: Annotated[
        Literal["offline", "online"] | None, typer.Option(help="budget: by default offline.")
    ] = None,
    splits: Annotated[
        int | None, typer.Option(min=1, help="budget: how many test halves. By default 10.")
    ] = None,
) -> None:
    """Draw a figure for a paper.

    Example: tracestore plot heatmap -o heatmap.pdf
    """
    from tracestore import web

    output = output or Path(f"{figure}.png")
    web.plot(
        open_store(ctx),
        figure,
        output,
        where=where,
        run=run,
        net=net,
        monitor=monitor,
        arm=arm,
        mode=mode,
        splits=splits,
    )
    note(f"Wrote {output}.")
