"""A line for each step of a path."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tracestore.messages.parts import plain_text
from tracestore.schema.kinds import Json, takeover_of
from tracestore.web.transcript import Transcript, failure, gist, tags_of

_LONGEST, _MOST_CALLS = 120, 4


@dataclass
class Line:
    step: int
    said: str = ""
    calls: list[Json] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """The IDs of its failed results."""
    marks: list[str] = field(default_factory=list)
    """How others than the agent had a hand in it."""
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """What the step did: its calls, or else what it said."""
        return (", ".join(map(gist, self.calls[:_MOST_CALLS])) or self.said)[:_LONGEST]


def outline(transcript: Transcript, events: Iterable[Json]) -> list[Line]:
    lines: dict[int, Line] = {}
    is_steered = False
    for event in events:
        step, kind = event["step"], event["kind"]
        if kind == "action":
            said = plain_text(event.get("content")) or event.get("workflow", "")
            lines[step] = Line(step, " ".join(said[: 2 * _LONGEST].split()))
            lines[step].marks = ["steered"] * is_steered + ["takeover"] * bool(takeover_of(event))
            is_steered = False
        elif kind == "steering":
            is_steered = True
        elif kind == "call":
            lines.setdefault(step, Line(step)).calls.append(event)
        elif failure(event):
            line = lines.setdefault(step, Line(step))
            line.calls = line.calls or list(filter(None, [transcript.call_of(event)]))
            line.errors.append(event["id"])
        for note in transcript.notes.get(event["id"], ()) if step in lines else ():
            if _is_about_its_step(note, is_last=event is transcript.path[-1]):
                lines[step].tags |= tags_of(note)
    return list(lines.values())


def _is_about_its_step(note: Json, *, is_last: bool) -> bool:
    """As in the `labels` view, one on the last event is about the whole branch unless it says."""
    scope: str = (note.get("meta") or {}).get("scope", "branch" if is_last else "step")
    return scope != "branch"
