"""Probes a stored run until one step is probably the fatal one, and keeps the answer in the log."""

import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tracestore.errors import InputError
from tracestore.live.bisect.posterior import Posterior
from tracestore.live.bisect.probes import Agent, Prober
from tracestore.live.bisect.question import Question
from tracestore.live.config import Config
from tracestore.live.jobs import Job
from tracestore.live.messages import call_text, text_of
from tracestore.live.protocols import Call, InfrastructureError
from tracestore.live.proxy.commands import StrPath
from tracestore.live.world import fingerprint
from tracestore.query import arrow
from tracestore.query.bisection import Bisection, bisection_of, search_of
from tracestore.query.snapshot import literal
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store

_COLUMNS = arrow.declare("step:integer probability:real probes:integer saved:integer action")
_ERRORS_IN_A_ROW = 3
_NEVER, _ALWAYS = "(it fails from every start)", "(it succeeds from every step)"

OnProbe = Callable[[str], None]
"""Is told, in a sentence, what became of each probe."""


def bisect(
    store: "Store",
    run: str,
    question: Question,
    config: StrPath | None,
    progress: OnProbe | None,
    **options: Any,
) -> pa.Table:
    """A row for each step, the most probably fatal one first. The options describe a harness."""
    say = progress or (lambda text: None)
    if config is None and question == Question() and not any(options.values()):
        return _last_result(store, run, say)
    agent = Agent.configured(config, **options)
    path = _failed_path(store, run, question)
    posterior = Posterior(path[-1]["step"])
    with agent.prober(store, f"{run}@{path[-1]['step'] - 1}", question) as prober:
        setup = _setup(prober.identity, agent.config, question)
        number = _search(store, run, prober, setup, question, posterior, say)
    _keep(store, run, path[-1]["id"], posterior, question, number)
    return _table(path, posterior)


def _last_result(store: "Store", run: str, say: OnProbe) -> pa.Table:
    found, path = bisection_of(store.events(run)), store.log(run)
    if not found or len(found.probability) != path[-1]["step"] + 1:
        raise InputError(
            f"{run} has not been bisected, and there is no command to run. "
            "Put the agent's command last, after --, or give --config."
        )
    means = found.arm or (f"the message {found.steer!r}" if found.steer else "bare rewinds")
    if found.deliver:
        means += " inside a tool result" if found.deliver == "result" else " as a user's message"
    means += "" if found.target is None else f", for a score of {found.target:g}"
    say(
        f"This is the last search, with {means}. "
        "To probe further, give its options again, with the agent's command or --config."
    )
    return _table(path, found)


def _search(
    store: "Store",
    run: str,
    prober: Prober,
    setup: str,
    question: Question,
    posterior: Posterior,
    say: OnProbe,
) -> int:
    """Updates the posterior with earlier probes and new ones, and returns the search's number."""
    number, earlier = _latest_search(store, run, None if question.fresh else setup)
    spent, errors = len(earlier), 0
    for row in earlier:
        if row["score"] is not None:
            posterior.observe(row["fork_step"], question.is_saved(row))
    if earlier:
        say(f"Taking up the {len(earlier)} probes of the last search. --fresh starts a new one.")
    while spent < question.budget and posterior.probability.max() < question.confidence:
        step = posterior.next_probe()
        name = f"{run}/bisect{number}/{step}-{secrets.token_hex(3)}"
        # The step was chosen by earlier outcomes. Without an arm, no table counts the probe.
        opening: Json = {"kind": "continuation", "from": f"{run}@{step}", "draw": spent}
        opening["meta"] = {"probe": {"setup": setup, "arm": question.arm}}
        result, spent = prober.run(Job(name, opening)), spent + 1
        if result.status == "stopped":
            raise InfrastructureError("the study's budget is spent. Raise it, and bisect again.")
        errors = errors + 1 if result.status == "errored" else 0
        if errors == _ERRORS_IN_A_ROW or (errors and errors == spent == question.budget):
            raise InfrastructureError(f"the probes keep erroring, as {name}: {result.reason}")
        if errors:
            say(f"Probe {spent}, after step {step}: errored, {result.reason}")
            continue
        saved = question.is_saved(_outcomes(store, name)[-1])
        posterior.observe(step, saved)
        say(f"Probe {spent}, after step {step}: {'saved' if saved else 'failed'}")
    return number


def _setup(identity: Json, config: Config | None, question: Question) -> str:
    """A digest of all that shapes a probe's outcome."""
    tables = f"mechanisms.{question.arm}", "models"
    shaping = list(map(config.section, tables)) if config and question.arm else []
    parts = [shaping, question.steer, question.arm, identity]
    return fingerprint(repr([*parts, question.deliver] if question.deliver else parts))


def _finding(step: int, probability: float, steps: int, confidence: float) -> str:
    """What the most probable step means: `found`, `never`, `always` or `unsure`."""
    if probability < confidence:
        return "unsure"
    return "never" if step == 0 else "always" if step == steps else "found"


def _outcomes(store: "Store", branch: str) -> list[Json]:
    return [event for event in store.events(branch) if event["kind"] == "outcome"]


def _failed_path(store: "Store", run: str, question: Question) -> list[Json]:
    store.events(run)  # It must be a branch, and not a place on one.
    path = store.log(run)
    for row in store.branches(f"branch = {literal(run)} AND score IS NOT NULL").to_pylist():
        if question.is_saved(row):
            raise InputError(
                f"{run} has not failed: it scored {row['score']:g}. Name a failed run, "
                "or say with --target what score it should have reached."
            )
    if not path[-1]["step"]:
        raise InputError(f"{run} has no steps, so there is nothing to search.")
    return path


def _latest_search(store: "Store", run: str, setup: str | None) -> tuple[int, list[Json]]:
    """The number of the search to go on with, and its probes. Other settings start a new one."""
    searches: dict[int, list[Json]] = {}
    start = f"substr(branch, 1, {len(run)}) = {literal(run)} AND parent IS NOT NULL"
    for row in store.branches(start).to_pylist():
        if search := search_of(row, run):
            searches.setdefault(search, []).append(row)
    if not searches:
        return 1, []
    number, probes = max(searches.items())
    mark = store.events(probes[0]["branch"])[0].get("meta", {}).get("probe", {})
    return (number, probes) if setup and mark.get("setup") == setup else (number + 1, [])


def _keep(
    store: "Store", run: str, head: str, posterior: Posterior, question: Question, number: int
) -> None:
    chances = posterior.probability
    step = int(chances.argmax())
    found = _finding(step, chances[step], len(chances) - 1, question.confidence)
    labels = {"bisect": found} | ({"fatal_step": step} if found == "found" else {})
    detail = {"probability": chances.round(6).tolist(), "probes": posterior.probes}
    detail |= {"saved": posterior.saved}
    asked = {"search": number, "steer": question.steer, "arm": question.arm}
    asked |= {"deliver": question.deliver} if question.deliver else {}
    note = {"branch": run, "kind": "annotation", "target": head, "labels": labels}
    store.append([note | {"meta": {"bisect": detail | asked | {"target": question.target}}}])


def _table(path: list[Json], found: Posterior | Bisection) -> pa.Table:
    said = {e["step"]: text_of(e.get("content")) for e in path if e["kind"] == "action"}
    calls: dict[int, list[str]] = {}
    for event in path:
        if event["kind"] == "call":
            call = Call(event.get("tool", ""), event.get("args", ""))
            calls.setdefault(event["step"], []).append(call_text(call))
    actions = said | {step: "; ".join(each) for step, each in calls.items()}
    actions |= {0: _NEVER, path[-1]["step"]: _ALWAYS}
    rows: list[Json] = [
        {"step": step, "probability": float(chance), "action": actions[step]}
        | {"probes": found.probes[step], "saved": found.saved[step]}
        for step, chance in enumerate(found.probability)
    ]
    return arrow.table(_COLUMNS, sorted(rows, key=lambda row: -row["probability"]))
