"""One event: what it holds, its prefix as a model would get it, and commands that start there."""

import re
from typing import Any

from markupsafe import escape
from starlette.responses import RedirectResponse, Response

from tracestore.errors import BadReferenceError, InputError
from tracestore.replay import Replay
from tracestore.schema.canonical import encode, number_as_written
from tracestore.schema.kinds import NOTES, Json
from tracestore.web import content
from tracestore.web.commands import SHORT_ID, continue_command, fork_commands, program
from tracestore.web.markup import directed, tidy
from tracestore.web.notices import notices
from tracestore.web.pages.visit import Visit
from tracestore.web.pagination import page_of
from tracestore.web.subagents import Nesting
from tracestore.web.transcript import Transcript

FORMATS = {
    "openai": "OpenAI chat",
    "anthropic": "Anthropic",
    "responses": "Responses",
    "atif": "ATIF",
}
_ALONE, _NOTES, _LINES, _LINE = 200_000, 50, 3000, 20_000


def event(visit: Visit) -> Response:
    store, ref = visit.store, visit.request.path_params["ref"]
    shown = store.show(ref)
    if ref != shown["id"]:  # A branch's head moves, so the address bar gets the lasting link.
        address = visit.links.to(f"/event/{shown['id']}", **visit.request.query_params)
        return RedirectResponse(address, 303)
    path, on_branch = store.log(ref), store.events(shown["branch"])
    children = [each for each in on_branch if each["parent"] == ref]
    transcript = Transcript(path, limit=_ALONE)
    with notices() as warned:
        try:
            prefix = content.as_json(_messages(visit, Replay(path)))
        except InputError as error:
            if _format(visit) not in FORMATS:
                raise
            prefix, warned = "", [str(error)]  # Another format may hold this prefix.
    entry, layout = transcript.entry(shown), content.Layout(_ALONE)
    Nesting(store, visit.site.family(visit.position)).fill([entry])
    commands = {"Replay": _replay_command(visit, path[-1])} if prefix else {}
    commands |= fork_commands(store, path[-1], transcript.call_of(path[-1]))
    commands |= continue_command(store, path)
    return visit.page(
        "event.html",
        event=shown,
        entry=entry,
        retracted=[shown["branch"]] if visit.is_retracted(shown["branch"]) else [],
        place=path[-1],
        depth=len(path) - 1,
        following=next((each for each in children if each["kind"] not in NOTES), None),
        notes=[transcript.entry(each) for each in children if each["kind"] in NOTES][:_NOTES],
        fields=layout.text(content.as_json(shown), code=True, language="json"),
        prefix=prefix and layout.text(prefix, code=True, language="json"),
        formats=FORMATS,
        format=_format(visit),
        warned=warned,
        compacted=any(each["kind"] == "compaction" for each in path),
        commands=commands,
    )


def text(visit: Visit) -> Response:
    """All of an event's text, in pages."""
    shown = visit.store.show(visit.request.path_params["ref"])
    lines = re.findall(r"[^\n]*\n|[^\n]+", content.whole_text(shown))
    pieces = [
        (number, line[start : start + _LINE])
        for number, line in enumerate(lines, 1)
        for start in range(0, len(line), _LINE)
    ]
    page = page_of(pieces, _LINES, visit.whole("page"), weigh=lambda piece: len(piece[1]))
    html = directed(escape(tidy("".join(piece for _, piece in page.items))))
    return visit.page("text.html", event=shown, page=page, html=html, lines=len(lines))


def fields(visit: Visit) -> Response:
    return _json(visit.store.show(visit.request.path_params["ref"]))


def prefix(visit: Visit) -> Response:
    with notices():
        return _json(_messages(visit, visit.store.replay(visit.request.path_params["ref"])))


def picture(visit: Visit) -> Response:
    ref, index = visit.request.path_params["ref"], visit.request.path_params["index"]
    found = content.pictures(visit.store.show(ref))
    if index >= len(found):
        raise BadReferenceError(f"the event {ref} has no picture {index}.")
    return Response(found[index].data, media_type=found[index].media_type)


def _format(visit: Visit) -> str:
    return visit.text("as") or "openai"


def _messages(visit: Visit, replay: Replay) -> Any:
    repair, full = bool(visit.text("repair")), bool(visit.text("full"))
    return replay.messages(_format(visit), repair=repair, full=full)


def _json(value: Any) -> Response:
    data = encode(value, sort=False, numbers=number_as_written)
    return Response(data, media_type="application/json")


def _replay_command(visit: Visit, event: Json) -> str:
    flags = "".join(f" --{name}" for name in ("repair", "full") if visit.text(name))
    return f"{program(visit.store)} replay {event['id'][:SHORT_ID]} --as {_format(visit)}{flags}"
