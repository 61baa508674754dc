"""`bisect`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tracestore.cli.common import AsJson, Deliver, open_store
from tracestore.cli.run import Command, ConfigFile, Ignore, Score, Timeout, Workspace
from tracestore.cli.show.output import emit
from tracestore.cli.text import note
from tracestore.text import counted

if TYPE_CHECKING:
    from tracestore.query.bisection import Bisection

app = typer.Typer()

_SHOWN = 5


@app.command()
def bisect(
    ctx: typer.Context,
    run: Annotated[str, typer.Argument(metavar="RUN", help="The branch that failed.")],
    command: Command = None,
    steer: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Try to save it with this message.")
    ] = None,
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Try to save it with this mechanism.")
    ] = None,
    deliver: Deliver = None,
    budget: Annotated[
        int, typer.Option(min=1, metavar="PROBES", help="The most continuations to run.")
    ] = 40,
    confidence: Annotated[
        float, typer.Option(metavar="P", help="Stop when one step is this probable.")
    ] = 0.9,
    target: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="The score that counts as saved. By default 1."),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Disregard the probes of the last search.")
    ] = False,
    workspace: Workspace = None,
    score: Score = None,
    ignore: Ignore = None,
    timeout: Timeout = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Find the step after which a failed run could no longer be saved.

    It runs the agent on from the steps about which it is least sure. Run it again to resume.

    Given only RUN, it runs nothing and prints the result of the last search.

    Example: tracestore bisect run-7 --workspace repo --score ./grade.sh -- python agent.py
    """
    from tracestore.query.bisection import bisection_of

    store = open_store(ctx)
    table = store.bisect(
        run,
        command,
        steer=steer,
        arm=arm,
        deliver=deliver,
        budget=budget,
        confidence=confidence,
        target=target,
        fresh=fresh,
        workspace=workspace,
        score=score,
        ignore=ignore or (),
        timeout=timeout,
        config=config,
        progress=note,
    )
    emit(table if as_json else table.slice(0, _SHOWN), as_json)
    if found := bisection_of(store.events(run)):
        note(_conclusion(run, found))


def _conclusion(run: str, found: "Bisection") -> str:
    step, probes = found.step, counted(sum(found.probes), "probe")
    evidence = f"({min(found.probability[step], 0.99):.0%} probable, from {probes})"
    unsure = f"No step stands out yet, and step {step} leads {evidence}. Raise --budget to go on."
    return {
        "found": f"Step {step} lost the run {evidence}. To save it, continue {run}@{step - 1}.",
        "never": f"It fails from every start {evidence}, so no one step is to blame. "
        "Try --steer or --arm, and check the score.",
        "always": f"It succeeds from every step {evidence}: only its last step went wrong, "
        "or it was unlucky.",
    }.get(found.finding, unsure)
