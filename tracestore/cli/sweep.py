"""`sweep`, and the environment's side of `replay --env`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracestore.api import Store
from tracestore.cli.common import AsJson, open_store
from tracestore.cli.show.output import emit
from tracestore.cli.show.progress import PhaseReporter, note_errors
from tracestore.cli.text import note

if TYPE_CHECKING:
    from tracestore.live import Phase, SweepReport

app = typer.Typer()

_WHY = {
    "budget": "The token budget is spent. Raise it, and sweep again to go on.",
    "interrupted": "Interrupted. Sweep again to go on.",
    "errors": "Too many draws in a row errored. Put the cause right, and sweep again.",
}


@app.command()
def sweep(
    ctx: typer.Context,
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The study, as a TOML file.")],
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Only say what is missing, what it may cost and could detect."
        ),
    ] = False,
    plan: Annotated[
        bool, typer.Option("--plan", help="Run only the cells that `vos plan` chose.")
    ] = False,
    budget: Annotated[
        int | None, typer.Option(min=0, metavar="TOKENS", help="What the study may spend in all.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=1024, help="How many branches run at once.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Record a study's runs, then its missing continuations. Run it again to resume.

    Example: tracestore sweep study.toml --dry-run
    """
    import pyarrow as pa

    from tracestore.live import estimate_sweep, run_sweep
    from tracestore.live.config import Config

    study = Config.read(config).changed("sweep", budget=budget, concurrency=concurrency)
    study, store = study.changed("continuations", cells="plan" if plan else None), open_store(ctx)
    if dry_run:
        columns = ["name", "done", "missing", "estimated_tokens", "estimated_cost"]
        columns += ["detectable_min", "detectable_max"] * as_json
        phases, report = estimate_sweep(store, study), None
        if not any(phase.done for phase in phases):
            note("Nothing has run yet, so these are rough. They improve with the first runs.")
    else:
        columns = ["name", "done", "missing", "scored", "errored"]
        report = run_sweep(store, study, progress=PhaseReporter())
        phases = report.phases
    table = pa.Table.from_pylist([asdict(phase) for phase in phases]).select(columns)
    emit(table.rename_columns(["phase", *columns[1:]]), as_json)
    if report:
        _conclude(report)
    else:
        _note_total(phases)
        _note_power(phases)


def _note_total(phases: "list[Phase]") -> None:
    costs = [phase.estimated_cost for phase in phases if phase.estimated_cost is not None]
    if total := sum(costs):
        shown = f"{total:,.0f}" if total >= 10 else f"{total:.2g}"
        note(f"What is missing may cost about {shown} in all, in the currency of the prices.")


def _note_power(phases: "list[Phase]") -> None:
    for phase in phases:
        least, most = phase.detectable_min, phase.detectable_max
        if least is None or most is None:
            continue
        size = f"{least:.2g}"
        if least < most:
            size += f" if every pair is fresh evidence, or {most:.2g} if a task's pairs all agree"
        note(
            f"{phase.name}: with 80% power at the 5% level, it could detect a difference in mean "
            f"score between two arms of about {size}."
            + " That is too few tasks to tell arms apart."
            * (most > 0.6)
        )


def replay_in_environment(store: Store, ref: str, env: str, ignore: Sequence[str]) -> None:
    """Rebuilds the environment at an event, and says on standard error that it agrees."""
    from tracestore.live.resume import restore_world

    with restore_world(store, ref, env, ignore=ignore) as world:
        noisy = f", {world.noisy} of them but for noise" if world.noisy else ""
        note(
            f"Rebuilt {world.task}. Every observation equals the log "
            f"({len(world.calls)} checked{noisy}). Score so far: {world.score():g}."
        )


def _conclude(report: "SweepReport") -> None:
    note(f"Paid for {report.tokens:,} tokens.")
    note_errors(report.errors)
    if report.stopped or report.errors:
        note(_WHY.get(report.stopped or "", "The next sweep tries the errored draws again."))
        raise typer.Exit(130 if report.stopped == "interrupted" else 1)
