"""`demo`: loads the bundled studies, and tells the story of one failed run with real commands."""

import shlex
import sys
import textwrap
import warnings

import typer

from tracestore import studies
from tracestore.api import Store
from tracestore.cli.show.screen import Screen
from tracestore.errors import TracestoreWarning
from tracestore.query.records import Record
from tracestore.studies.story import DESK, Story, story

app = typer.Typer()

_MONITOR = "demo-monitor.json"
_TEXTWORLD = "benchmark = 'textworld'"
_SCOPES = "benchmark = 'file-suite'"


@app.command()
def demo(ctx: typer.Context) -> None:
    """Load the bundled studies, into demo.db unless --store is given, and show a tour.

    It needs no model and no network. It also writes demo-monitor.json, for the TextWorld study.

    Example: tracestore demo
    """
    location = ctx.find_root().obj or "demo.db"
    with Store(location) as store:
        store.ingest(*studies.exports())
        # Its warning about its own interval would open a tour that is about another study.
        with warnings.catch_warnings(action="ignore", category=TracestoreWarning):
            store.vos_train("online", where=_TEXTWORLD).save(_MONITOR)
        tour, told = _Tour(location), story(store)
        _one_run(tour, store, told)
        _all_runs(tour, store, told)
        _next(tour, store, told)


def _one_run(tour: "_Tour", store: Store, told: Story) -> None:
    runs = store.branches(f"{DESK} AND parent IS NULL")["success"].to_pylist()
    request = next(event["content"] for event in store.log(told.run) if event.get("role") == "user")
    tour.section(
        "A run fails",
        f"A plain pydantic-ai script on granite-4.0-350m did {len(runs)} synthetic tasks at a "
        f"shop's order desk, while tracestore recorded it. It failed {runs.count(False)} of them. "
        f'Here the customer asked: "{request}"',
    )
    tour.run("log", told.run)
    tried, found = (len(store.branches(DESK, labels={"bisect": x})) for x in (None, "found"))
    tour.section(
        "Find the step",
        "bisect ran the agent on from one step after another, to learn after which one the run "
        "could no longer be saved. That took the model, but the result is in the log. It names a "
        f"step only where a second try can succeed, here in {found} of {tried} failed runs.",
    )
    tour.run("bisect", told.run)
    tour.section(
        "Steer it",
        f"The agent went on after step {told.step} with advice from the {told.arm} arm. "
        "This time it succeeded.",
    )
    tour.run("diff", told.run, told.branch)


def _all_runs(tour: "_Tour", store: Store, told: Story) -> None:
    rewound = f"parent = '{told.run}' AND fork_step = {told.step} AND arm = 'rewind' AND success"
    alone = "did so too" if len(store.branches(rewound)) else "might have done so"
    tour.section(
        "How often does that work?",
        f"That run was picked because steering saved it, and a second try alone {alone}. "
        "The study therefore continued failed and successful runs alike, under each arm. Recovery "
        "is how often a failed run was saved, and harm how often a successful one was lost. The "
        "rewind arm gives no advice, and the net figures subtract it. The oracle knows the answer, "
        "so it is only an upper bound.",
    )
    tour.run("sot", "--summary", "--where", DESK)
    tour.say("The study's protocol fixed one main comparison in advance.")
    tour.run("compare", "critic", "rewind", "--where", DESK)
    tour.say(verdict(store.compare("critic", "rewind", where=DESK).to_pylist()[0]))


def verdict(comparison: Record) -> str:
    low, high = comparison["ci_low"], comparison["ci_high"]
    if low is None or low <= 0 <= high:
        return (
            "The interval does not rule out 0, so this study does not show that the critic's "
            "advice, averaged over steps, does better than a second try."
        )
    way = "better" if low > 0 else "worse"
    return f"Averaged over steps, the critic's advice does {way} for this agent than a second try."


def _next(tour: "_Tour", store: Store, told: Story) -> None:
    advised = next(event for event in store.events(told.branch) if event["kind"] == "steering")
    game = studies.first_recovery(store)["run"]
    name = store.eventlog.database.name
    tour.section("Next", f"This study and two smaller ones are now in {name}.")
    for purpose, *command in (
        ("Browse them", "serve"),
        ("Print the model's input as it was once advised", "replay", advised["id"][:12]),
        ("Ask a monitor where to steer a text game", "vos", "suggest", game, "--monitor", _MONITOR),
        ("See scripted reviews of running workflows", "revisions", "--where", _SCOPES),
    ):
        tour.screen.line((f"# {purpose}.", "dim"), cut=False)
        tour.screen.line((_typed("--store", name, *command), "cyan"), cut=False)


class _Tour:
    """Runs the real commands, so what it shows is what typing them gives."""

    def __init__(self, location: str) -> None:
        self._location, self.screen = location, Screen()

    def section(self, title: str, text: str) -> None:
        self.screen.line((f"\N{BLACK SQUARE} {title}", "bold"), cut=False)
        self.say(text)

    def say(self, text: str) -> None:
        print(textwrap.fill(text, min(100, self.screen.width), break_long_words=False), end="\n\n")

    def run(self, *arguments: str) -> None:
        from tracestore.cli.app import app as tracestore

        self.screen.line((f"$ {_typed(*arguments)}", "cyan"), cut=False)
        sys.stdout.flush()  # Notes go to standard error, and must not overtake the command.
        tracestore(["--store", self._location, *arguments], standalone_mode=False)
        print()


def _typed(*arguments: str) -> str:
    """SQL is full of single quotes, which read badly in the shell's own single quotes."""
    quoted = (f'"{x}"' if x.startswith("benchmark = ") else shlex.quote(x) for x in arguments)
    return f"tracestore {' '.join(quoted)}"
