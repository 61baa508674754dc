"""Events and the tree of branches, drawn for people."""

import json
import textwrap
from collections.abc import Iterable
from typing import Any

from tracestore.cli.show.screen import Screen
from tracestore.messages.delivery import is_in_result
from tracestore.schema.kinds import DEFAULTS, LINKS, Json, takeover_of
from tracestore.text import counted, safe

_COLOURS = {
    "run": "bold",
    "continuation": "bold",
    "message": "blue",
    "action": "green",
    "call": "cyan",
    "observation": "dim",
}
_LONG = ("content", "reasoning", "workflow", "args", "tools", "labels", "logprobs", "meta")


def draw_log(events: Iterable[Json], *, full: bool = False, branches: bool = False) -> None:
    screen = Screen()
    for event in events:
        if full:
            draw_event(event, screen)
            screen.line()
            continue
        kind = event["kind"]
        screen.line(
            (event["id"][:12], "yellow"),
            (f" {event['branch'] if branches else ''}@{event['step']:<3}", "dim"),
            (f"{event['role'] if kind == 'message' else kind:<13}", _COLOURS.get(kind, "magenta")),
            (_manner(event), "dim"),
            (_summary(event), "red" if event.get("error") else "bold" if "draw" in event else ""),
        )


def draw_event(event: Json, screen: Screen | None = None) -> None:
    screen, kind = screen or Screen(), event["kind"]
    screen.line((f"{kind} ", _COLOURS.get(kind, "magenta")), (event["id"], "yellow"), cut=False)
    hidden = {"id", "kind", LINKS.get(kind), *_LONG}
    for name, value in event.items():
        if name not in hidden and value is not None and value != DEFAULTS[kind].get(name):
            shown = value[:12] if name in ("parent", "spawned_by") else _inline(value)
            screen.line((f"{name:<10} ", "dim"), (shown, ""), cut=False)
    for name in _LONG:
        if name in event:
            screen.line()
            screen.line((name, "dim"))
            print(textwrap.indent(safe(_block(name, event[name])), "    "))


def _manner(event: Json) -> str:
    if takeover_of(event):
        return f"(taken over by {event.get('model', 'another model')}) "
    is_inside = event["kind"] == "steering" and is_in_result(event)
    return "(in the result) " if is_inside else ""


def _summary(event: Json) -> str:
    if "body" in event.get("erased", ()):
        return "[erased]"
    match event["kind"]:
        case "run":
            same = event["task"] == event["branch"]
            return str(event["branch"]) if same else f"{event['branch']}: {event['task']}"
        case "continuation":
            return f"{event['branch']} ({event['arm']})" if "arm" in event else str(event["branch"])
        case "call":
            return f"{event['tool']} {_text(event['args'])}"
        case "patch":
            return _text(event["args"])
        case "review":
            status = "" if event["status"] == "ok" else f", {event['status']}"
            verdict = f"{event['realized']} (granted {event['granted']}{status})"
            return f"{verdict} {_text(event.get('content', ''))}"
        case "outcome":
            return f"score {event['score']} {event.get('status', '')}"
    said = (event.get(name) for name in ("content", "workflow", "reasoning", "error", "labels"))
    return _text(next(filter(None, said), ""))


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_part, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _part(part: Any) -> str:
    if isinstance(part, dict) and isinstance(part.get("text"), str):
        return str(part["text"])
    kind = part.get("type") if isinstance(part, dict) else None
    return f"[{kind}]" if isinstance(kind, str) else _text(part)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {item}" for name, item in value.items())
    return _text(value)


def _block(name: str, value: Any) -> str:
    if name == "logprobs":
        return f"{len(value)} tokens; --json lists them"
    if isinstance(value, str) or name in ("content", "reasoning"):
        return _text(value)
    return json.dumps(value, ensure_ascii=False, indent=2)


def draw_tree(rows: list[Json]) -> None:
    screen, stems = Screen(), _stems(rows)
    labels = list(map(_label, rows))
    indent = min(max((len(s + text) for s, text in zip(stems, labels, strict=True)), default=0), 26)
    for place, (row, stem, label) in enumerate(zip(rows, stems, labels, strict=True)):
        score = "-" if row["score"] is None else f"{row['score']:.3g}"
        mark = (f"{score:>5}", {True: "green", False: "red", None: "dim"}[row["success"]])
        head = (f"{row['head'][:12]} ", "yellow")
        if not row["level"]:
            if place:
                screen.line()
            about = counted(row["steps"], "step")
            task = "" if row["task"] == row["branch"] else f"  {row['task']}"
            screen.line(head, (f"{about:<{indent}}", ""), mark, (" " * 7, ""), *_name(row, task))
            continue
        delta = f"{row['delta']:+.2g}" if row["delta"] else ""
        fork = (label.ljust(indent - len(stem)), "cyan")
        screen.line(head, (stem, "dim"), fork, mark, (f"{delta:>6} ", "bold"), *_name(row))


def _label(row: Json) -> str:
    if row["parent"]:
        return f"@{row['fork_step']} {row['arm'] or ''}" + f"#{row['draw']}" * bool(row["draw"])
    return f"@{row['spawn_step']} (sub-agent)" if row["level"] else ""


def _name(row: Json, task: str = "") -> list[tuple[str, str]]:
    return [(row["branch"], "keep" if row["level"] else "bold keep"), (task, "dim")]


def _stems(rows: list[Json]) -> list[str]:
    """The lines that join each row to its parent, worked out from the bottom up."""
    stems: list[str] = []
    continues: list[bool] = []
    for row in reversed(rows):
        level = row["level"]
        continues = (continues + [False] * level)[:level]
        above = "".join("│ " if each else "  " for each in continues[-9:-1])
        stems.append(above + ("├ " if continues[-1] else "└ ") if level else "")
        continues[-1:] = [True] if level else []
    return stems[::-1]
