"""The `tracestore` command, which loads a subcommand's module only when it is asked for."""

import copy
import importlib
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tracestore.cli.text import without_passwords
from tracestore.text import closest

_COMMANDS = {
    "Record": {"run": "run"} | dict.fromkeys(["ingest", "receive", "annotate", "fork"], "record"),
    "Read": dict.fromkeys(["log", "show", "tree", "replay"], "read"),
    "Query": dict.fromkeys(["branches", "ledger", "sot", "sql"], "query")
    | dict.fromkeys(["revisions", "diff", "search", "stats"], "query"),
    "Find": dict.fromkeys(["summary", "compare", "divergences"], "findings") | {"scan": "scan"},
    "Steer": {
        "dataset": "vos",
        "vos": "vos",
        "continue": "run",
        "bisect": "bisect",
        "sweep": "sweep",
    },
    "See": {"demo": "demo"} | dict.fromkeys(["serve", "report", "plot"], "see"),
    "Keep": dict.fromkeys(["export", "verify", "rebuild"], "keep"),
    "Correct": dict.fromkeys(["correct", "retract", "erase"], "keep"),
}
"""By heading in the help: each command, and the module that defines it."""

_HEADINGS = {name: heading for heading, group in _COMMANDS.items() for name in group}


def _name_store(ctx: Any, parameter: Any, store: str | None) -> None:
    if store is not None:
        ctx.find_root().obj = store


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_HEADINGS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in _HEADINGS and cmd_name not in self.commands:
            heading = _HEADINGS[cmd_name]
            module = f"tracestore.cli.{_COMMANDS[heading][cmd_name]}"
            group = typer.main.get_group(importlib.import_module(module).app)
            command: Any = group.commands[cmd_name]
            command.rich_help_panel = heading
            self._take_store(command)
            self.add_command(command, cmd_name)
        return self.commands.get(cmd_name)

    def _take_store(self, command: Any) -> None:
        """Let `--store` follow the command's name too."""
        option = copy.copy(next(each for each in self.params if each.name == "store"))
        option.expose_value, option.is_eager, option.callback = False, True, _name_store
        command.params.append(option)
        for child in getattr(command, "commands", {}).values():
            self._take_store(child)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in _HEADINGS and (close := closest(args[0], _HEADINGS)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has what it wanted. Python would complain when it flushes on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit from None
        except KeyboardInterrupt:
            print("Interrupted. What was stored before is safe.", file=sys.stderr)
            raise typer.Exit(130) from None
        except typer.TyperException as error:
            error.message = without_passwords(error.message)
            raise
        return result


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tracestore {version('tracestore')}")
        raise typer.Exit


@app.callback()
def tracestore(
    ctx: typer.Context,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="PATH_OR_URL",
            help="A file or a postgresql:// URL. By default $TRACESTORE_URL, then tracestore.db.",
        ),
    ] = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Store agent logs, query their branches, and replay any prefix.

    A REF is an event ID or its first digits, BRANCH (its last event), BRANCH@3 (after three steps) or BRANCH@c7 (when call 7 is next). A unique part of a name will do for BRANCH.

    Example: tracestore ingest logs/ && tracestore branches
    """  # noqa: E501
    ctx.obj = store
