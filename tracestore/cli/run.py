"""`run`, `continue`, and the agent's side of `replay -- COMMAND`."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from tracestore.api import Store
from tracestore.cli.common import Deliver, Ref, open_store, pairs
from tracestore.cli.text import note
from tracestore.errors import InputError
from tracestore.messages.delivery import is_fallback
from tracestore.schema.kinds import Json, takeover_of
from tracestore.text import counted, safe

app = typer.Typer()

Command = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="-- COMMAND",
        help="The agent, unmodified. {task} and {base_url} in an argument are filled in.",
    ),
]
Workspace = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Start the command in a fresh copy of this folder."),
]
Score = Annotated[
    str | None,
    typer.Option(metavar="SHELL_COMMAND", help="Run it afterwards. Its last line is the score."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="REGEX", help="Text that may differ from the log's. Repeat it for more."),
]
Timeout = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="Stop the command after this long.")
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="A sweep's TOML file, for its settings."),
]


@app.command()
def run(
    ctx: typer.Context,
    command: Command = None,
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="The task, which is $TRACESTORE_TASK.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The branch's name.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Label the run with a benchmark, agent, arm, draw, group or variant.",
        ),
    ] = None,
    main: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX",
            help="Matches the main conversation's prompt. By default, the longest with tools.",
        ),
    ] = None,
    monitor: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Steer it where this online monitor says so."),
    ] = None,
    workspace: Workspace = None,
    score: Score = None,
    ignore: Ignore = None,
    timeout: Timeout = None,
    config: ConfigFile = None,
) -> None:
    """Record any agent through a proxy, and print the new branch's name.

    The proxy asks the model that OPENAI_BASE_URL or ANTHROPIC_BASE_URL names, with its key.

    Example: tracestore run --task fix-tests --workspace repo -- python agent.py {task}
    """
    from tracestore.ingest.labels import checked_labels
    from tracestore.live.proxy import commands

    if not command and config is None:
        ctx.fail("give the agent's command after --, as in: tracestore run -- python agent.py")
    try:
        checked = checked_labels(pairs(labels, "--set"))
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--set") from None
    harness, study = commands.configure(
        config,
        command=command,
        workspace=workspace,
        score=score,
        ignore=ignore,
        timeout=timeout,
        main=main,
    )
    store, record = open_store(ctx), commands.record
    if monitor:
        from tracestore.live.harness.monitored import record_monitored

        record = partial(record_monitored, given=monitor)
    with _naming_what_is_left():
        branch = record(store, harness, task=task, name=name, labels=checked, config=study)
    _conclude(store, branch)
    if monitor:
        note(_what_the_monitor_did(store.events(branch)))


@app.command("continue")
def continue_(
    ctx: typer.Context,
    ref: Ref,
    command: Command = None,
    config: ConfigFile = None,
    arm: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The mechanism to steer with; with --steer, a label."),
    ] = None,
    steer: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Insert this message before the next action.")
    ] = None,
    deliver: Deliver = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Let another model go on for the command.")
    ] = None,
    workspace: Workspace = None,
    score: Score = None,
    ignore: Ignore = None,
    timeout: Timeout = None,
) -> None:
    """Run the agent on from an event, and print the new branch's name.

    The agent is a COMMAND, or the one that --config describes. It runs its earlier tools again, with any effects outside the workspace. A branch that `fork` opened goes on under its own name.

    Example: tracestore continue run-7@3 --steer "Read the test first." -- python agent.py
    """  # noqa: E501
    from tracestore.live import continue_from
    from tracestore.live.config import Config

    store = open_store(ctx)
    if not command and config is None:
        ctx.fail(f"give the agent's command after --, or --config FILE.{_hint(store, ref)}")
    if not command and config and "harness" not in Config.read(config).data:
        if model or workspace or score or ignore or timeout:
            ctx.fail("--model, --workspace, --score, --ignore and --timeout need a command.")
        _conclude(store, continue_from(store, ref, config, arm=arm, steer=steer, deliver=deliver))
        return
    with _naming_what_is_left():
        branch = store.continue_from(
            ref,
            command,
            steer=steer,
            arm=arm,
            deliver=deliver,
            model=model,
            workspace=workspace,
            score=score,
            ignore=ignore or (),
            timeout=timeout,
            config=config,
        )
    _conclude(store, branch)


def replay_command(store: Store, ref: str, command: list[str] | None, **options: Any) -> None:
    """Runs an agent to an event, and says on standard error that it agrees with the log."""
    found = store.rerun(ref, command, **options)
    but = f", but for noise in {counted(found.noisy, 'text')}" if found.noisy else ""
    own = store.events(store.show(ref)["branch"])
    logged = [e["score"] for e in own if e["kind"] == "outcome" and e["score"] is not None]
    is_other = bool(logged) and found.score not in (None, logged[-1])
    note(
        f"Replayed {counted(found.steps, 'step')} ({counted(found.requests, 'request')}) with no "
        f"model. {'Every request' if is_other else 'Everything'} was equal to the log{but}."
    )
    if is_other:
        note(f"But the score is {found.score:g}, and the log has {logged[-1]:g}.")
    elif found.score is not None:
        note(f"Score {found.score:g}.")
    if options["keep"]:
        note(f"Kept the workspace in {options['keep']}.")


def _what_the_monitor_did(events: Iterable[Json]) -> str:
    for event in events:
        if event["kind"] == "steering":
            step, decision = event["step"], event["meta"]
        elif taken := takeover_of(event):
            step, decision = event["step"] - 1, taken
        else:
            continue
        return f"The monitor steered it after step {step} with {decision['mechanism']}."
    return "The monitor left it alone."


def _hint(store: Store, ref: str) -> str:
    """The log's command is only ever shown. The user must type it."""
    recorded = store.log(ref)[0].get("meta", {}).get("proxy")
    command = recorded.get("command") if isinstance(recorded, dict) else None
    return f" The log names: {safe(shlex.join(map(str, command)))}" if command else ""


@contextmanager
def _naming_what_is_left() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if branch := getattr(interrupt, "branch", None):
            print(branch)
        raise


def _conclude(store: Store, branch: str) -> None:
    print(branch)
    outcome = [event for event in store.events(branch) if event["kind"] == "outcome"][-1]
    steps, meta = store.show(branch)["step"], outcome.get("meta", {})
    if outcome["score"] is None:
        note(f"Recorded {counted(steps, 'step')}, unscored. To score a run, give --score.")
    else:
        note(f"Score {outcome['score']:g} after step {steps} ({outcome.get('status', 'ended')}).")
    if meta.get("exit_status"):
        note(f"The command ended with status {meta['exit_status']}.")
    if any(is_fallback(event) for event in store.events(branch) if event["kind"] == "steering"):
        note("There was no tool result to append to, so the advice went as a user's message.")
    for each in meta.get("steering", ()):
        if each["carried"] < each["requests"]:
            note(
                f"The steering after step {each['step']} was in {each['carried']} of "
                f"{counted(each['requests'], 'request')}. The agent then dropped that context."
            )
