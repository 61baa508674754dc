"""The commands that add to a store: `ingest`, `receive`, `annotate` and `fork`."""

import contextlib
import json
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracestore.cli.common import AsJson, Deliver, Host, Port, Ref, open_store, pairs
from tracestore.cli.show import ingest_report
from tracestore.cli.show.output import print_json
from tracestore.cli.text import note
from tracestore.errors import InputError, TracestoreWarning
from tracestore.text import counted

if TYPE_CHECKING:
    from tracestore.ingest import IngestReport

app = typer.Typer()

Labels = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Label runs with a benchmark, agent, arm, draw, group, variant or task.",
    ),
]
Prefix = Annotated[str, typer.Option(metavar="TEXT", help="Put this before every branch name.")]
Redact = Annotated[bool, typer.Option("--redact", help="Mask API keys, tokens and private keys.")]
Patterns = Annotated[
    list[str] | None,
    typer.Option("--redact-pattern", metavar="REGEX", help="As --redact, and mask this too."),
]


@app.command()
def ingest(
    ctx: typer.Context,
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH", help="Files, folders, stores, or - for standard input."),
    ],
    format: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FORMAT",
            help="A format's name, or FILE.py:FUNCTION for your own reader, which is given the "
            "file (a path with a records() method) and yields native events.",
        ),
    ] = None,
    labels: Labels = None,
    prefix: Prefix = "",
    rescore: Annotated[
        bool, typer.Option("--rescore", help="Let these scores correct the stored ones.")
    ] = False,
    reread: Annotated[
        bool,
        typer.Option(
            "--reread", help="Replace runs that an earlier reading of these logs got wrong."
        ),
    ] = False,
    infer_forks: Annotated[
        bool, typer.Option("--infer-forks", help="Join transcripts of a task that start alike.")
    ] = False,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="List broken lines, and keep the rest of the file.")
    ] = False,
    redact: Redact = False,
    patterns: Patterns = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Follow the files as they grow, until Ctrl-C.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Import agent logs, detecting their format.

    A file goes in whole or not at all, and importing it again adds only what is new.

    Example: tracestore ingest results/ --set benchmark=airline
    """
    from tracestore.ingest import IngestError

    checked = _labels(labels)
    if watch and "-" in paths:
        raise typer.BadParameter("standard input cannot be watched.", param_hint="--watch")
    options: dict[str, Any] = {
        "format": format,
        "prefix": prefix,
        "rescore": rescore,
        "reread": reread,
        "infer_forks": infer_forks,
        "skip_bad": skip_bad,
        "labels": checked,
        "redact": patterns or redact,
    }
    store = open_store(ctx)
    if watch:
        note("Watching. Press Ctrl-C to stop.")
        _follow(store.watch(*paths, **options), as_json)
        return
    try:
        with ingest_report.progress_bar() as progress:
            report = store.ingest(*paths, **options, progress=progress)
    except IngestError as error:
        report = error.report
    ingest_report.print_ingest(report, as_json)
    if report.errors:
        raise typer.Exit(1)


@app.command()
def receive(
    ctx: typer.Context,
    port: Port = 4318,
    host: Host = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(metavar="SECRET", envvar="TRACESTORE_TOKEN", help="Senders must give this."),
    ] = None,
    labels: Labels = None,
    prefix: Prefix = "",
    redact: Redact = False,
    patterns: Patterns = None,
) -> None:
    """Store the OpenTelemetry traces that running programs send over OTLP/HTTP.

    Example: tracestore receive --set agent=v2
    """
    from tracestore import web

    def announce(address: str) -> None:
        print(address, flush=True)
        note("Set OTEL_EXPORTER_OTLP_ENDPOINT to this address. Press Ctrl-C to stop.")

    options = {"labels": _labels(labels), "prefix": prefix, "redact": patterns or redact}
    store = open_store(ctx)
    reports = web.receive(store, host=host, port=port, token=token, on_ready=announce, **options)
    with contextlib.closing(reports):
        _follow(reports, as_json=False)


@app.command()
def annotate(
    ctx: typer.Context,
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="CSV, JSON Lines or Parquet; - for standard input."),
    ],
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="NAME=MEANING",
            help="Say what a column is, as in Grade=score, Case=task or Stars=label.stars. "
            "NAME= leaves it out.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Attach scores, signals or labels from a table.

    Each row names a branch, a task or a ref, and may name a step.

    Columns score, success and status give the outcome. Other numbers are signals, the rest labels.

    Example: tracestore annotate grades.csv --column Grade=score
    """
    report = open_store(ctx).annotate(file, columns=pairs(columns, "--column"))
    ingest_report.print_annotate(report, file, as_json)
    if report.unmatched and not report.matched:
        raise InputError("no row matched. `tracestore branches` lists branches and tasks.", file)


def _labels(given: list[str] | None) -> Any:
    from tracestore.ingest.labels import checked_labels

    try:
        return checked_labels(pairs(given, "--set"))
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--set") from None


def _follow(reports: "Iterator[IngestReport]", as_json: bool) -> None:
    # Each look at a file meets its old faults again.
    said: set[str] = set()

    def say_once(text: str) -> None:
        if text not in said:
            said.add(text)
            note(text)

    added = 0
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with warnings.catch_warnings(), contextlib.suppress(KeyboardInterrupt):
        warnings.simplefilter("always", TracestoreWarning)
        warnings.showwarning = lambda message, *_, **__: say_once(f"warning: {message}")
        for report in reports:
            added += report.added
            for text in ingest_report.remarks(report):
                say_once(text)
            for file in (file for file in report.files if file.added):
                if as_json:
                    print_json([ingest_report.file_row(file)])
                    sys.stdout.flush()
                else:
                    ingest_report.say(f"{time.strftime('%H:%M:%S')}  {ingest_report.growth(file)}")
    signal.signal(signal.SIGTERM, on_terminate)
    note(f"Stopped after adding {counted(added, 'event')}.")


@app.command()
def fork(
    ctx: typer.Context,
    ref: Ref,
    arm: Annotated[str, typer.Option(metavar="NAME", help="The condition under test.")],
    steer: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Insert this message before the next action.")
    ] = None,
    patch: Annotated[
        str | None, typer.Option(metavar="JSON", help="New arguments for the call that REF names.")
    ] = None,
    replace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replace the rest of the workflow.")
    ] = None,
    draw: Annotated[int | None, typer.Option(min=0, help="By default the next free one.")] = None,
    name: Annotated[str | None, typer.Option(help="By default a new, unique one.")] = None,
    deliver: Deliver = None,
) -> None:
    """Open a continuation after an event, and print its name.

    Example: tracestore fork run-7@3 --arm critic --steer "Check the date first."
    """
    if sum(change is not None for change in (steer, patch, replace)) > 1:
        ctx.fail("Give only one of --steer, --patch and --replace.")
    args = None if patch is None else _arguments(patch)
    workflow = None if replace is None else _read(replace)
    store = open_store(ctx)
    change: dict[str, Any] = {"steer": steer, "patch": args, "replace": workflow}
    print(store.fork(ref, arm=arm, draw=draw, name=name, deliver=deliver, **change))


def _arguments(text: str) -> Any:
    try:
        args = json.loads(text)
    except (ValueError, RecursionError):
        args = None
    if not isinstance(args, dict | str):
        raise InputError("""--patch needs a JSON object, as in --patch '{"path": "a.csv"}'.""")
    return args


def _read(file: Path) -> str:
    data = file.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InputError("this is not text. Save it as UTF-8.", str(file)) from None
    return text.replace("\r\n", "\n")
