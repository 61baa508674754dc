"""Chosen and rejected continuations of one prefix, in TRL's conversational preference format."""

import warnings
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from tracestore.errors import TracestoreWarning
from tracestore.log.reader import Reader
from tracestore.log.resolve import resolve
from tracestore.messages import chat
from tracestore.messages.tools import write_tools
from tracestore.query.bisection import probe_names
from tracestore.query.records import Record, grouped, values_of
from tracestore.query.snapshot import Snapshot
from tracestore.replay import Replay
from tracestore.replay.templates import template_messages, template_tools, until_last_reply
from tracestore.schema.kinds import Json

_READ = ("branch", "parent", "fork_event", "task", "score", "reference_score", "calls")


def preferences(
    snapshot: Snapshot, where: str | None, steering: bool, for_templates: bool = False
) -> Iterator[Json]:
    """For each fork point, the best against the worst of its continuations and its parent."""
    found = snapshot.records(snapshot.select("trials", where, columns=_READ))
    probes = probe_names(snapshot)
    found = [row for row in found if row["branch"] not in probes]
    scored = [row for row in found if row["fork_event"] and row["score"] is not None]
    for (_, fork), rivals in grouped(scored, values_of("parent", "fork_event")).items():
        reader, first = Reader(snapshot.transaction), rivals[0]
        row = resolve(reader, fork)
        parent = reader.branch_at(row.branch).state
        if parent.score is not None and parent.head != row.position:
            rivals.append({"branch": first["parent"], "score": parent.score, "calls": parent.calls})
        rivals.sort(key=lambda rival: (-rival["score"], rival["calls"], rival["branch"]))
        best, worst = rivals[0], rivals[-1]
        if best["score"] > worst["score"] and (
            pair := _pair(reader, row.depth, best, worst, steering, for_templates)
        ):
            yield pair | {"task": first["task"], "fork_event": fork}


def _pair(
    reader: Reader, depth: int, best: Record, worst: Record, steering: bool, for_templates: bool
) -> Json | None:
    paths = []
    for rival in best, worst:
        events = reader.log(resolve(reader, rival["branch"]))
        own = [event for event in events[depth + 1 :] if steering or event["kind"] != "steering"]
        paths.append(events[: depth + 1] + own)
    write = template_messages if for_templates else _messages
    prefix, chosen, rejected = map(write, [paths[0][: depth + 1], *paths])
    if for_templates:
        chosen, rejected = until_last_reply(chosen), until_last_reply(rejected)
    # A patch rewrites the message that holds its call, which then belongs to the continuation.
    shared = takewhile(lambda x: x[0] == x[1] == x[2], zip(prefix, chosen, rejected, strict=False))
    length = len(list(shared))
    prompt, chosen, rejected = prefix[:length], chosen[length:], rejected[length:]
    if not (prompt and chosen and rejected) or chosen == rejected:
        return None
    pair: Json = {"prompt": prompt, "chosen": chosen, "rejected": rejected}
    if for_templates:
        pair["tools"] = template_tools(paths[0][0])
    elif paths[0][0].get("tools"):
        pair["tools"] = write_tools(paths[0][0]["tools"], chat.write_tool)[0] or None
    for side, rival in ("chosen", best), ("rejected", worst):
        pair |= {f"{side}_branch": rival["branch"], f"{side}_score": rival["score"]}
    return pair


def _messages(events: list[Json]) -> list[Any]:
    with warnings.catch_warnings(action="ignore", category=TracestoreWarning):
        return Replay(events).messages("openai", full=True)
