"""The commands that an event's page offers. Each is first tried against the store's rules."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from tracestore.api import Store
from tracestore.errors import InputError
from tracestore.log.reader import Reader
from tracestore.log.resolve import locate_call, require_branch, resolve
from tracestore.log.rows import Row
from tracestore.schema.kinds import Json
from tracestore.schema.references import Place
from tracestore.web.display import shortened, visible

SHORT_ID = 16

_PUBLIC_OPTIONS = (
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "service",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
)
_PLAIN_NAME = re.compile(r"\w[\w./~:+=-]*", re.ASCII)
_QUOTES = re.compile("['\u2018-\u201b]")
"""Every character that ends a single-quoted word in sh, fish or PowerShell."""
_LONGEST_PATCH = 30_000
"""In characters. Linux refuses an argument of over 128 KB."""


def program(store: Store) -> str:
    database = store.eventlog.database
    # A PostgreSQL store's name leaves out its URL's options, since some of them are secrets.
    given = getattr(database, "parameters", {})
    options = "".join(f"&{name}={quote(given[name])}" for name in _PUBLIC_OPTIONS if name in given)
    return shlex.join(["tracestore", "--store", str(database.path or database.name + options)])


def fork_commands(store: Store, event: Json, call: Json | None) -> dict[str, str]:
    """By what each does. `event` lies on a path, and `call` is the one that it belongs to."""
    found = {}
    with store.eventlog.reader() as reader:
        row = resolve(reader, event["id"])
        if call and (words := _patch(reader, row, event["branch"], call)):
            tool = shortened(call["tool"])
            found[f"Fork at call {row.call} ({tool}): edit its arguments here"] = words
        if point := _steerable(reader, row, event["branch"]):
            where = "here" if point == row else f"after step {point.step}"
            steer = '--arm manual --steer "Check your last step."'
            found[f"Fork {where} with a message"] = f"{point.id.hex()[:SHORT_ID]} {steer}"
    return {label: f"{program(store)} fork {words}" for label, words in found.items()}


def continue_command(store: Store, path: Sequence[Json]) -> dict[str, str]:
    """For a run that a sweep or the proxy recorded. No command is taken from the log."""
    event, meta = path[-1], path[0].get("meta") or {}
    if "spawned_by" in path[0] or any("erased" in e or "workflow" in e for e in path):
        return {}
    if "setup" in meta:
        label, agent = "name its study's file here", "--config study.toml"
    elif "proxy" in meta:
        label, agent = "put its own command here", "-- python agent.py"
    else:
        return {}
    with store.eventlog.reader() as reader:
        branch = require_branch(reader, event["branch"]).state
        # After its last step an agent has nothing left to do, but a new fork has.
        is_over = branch.parent is None or branch.outcome or branch.steps > (branch.fork_step or 0)
        step = min(event["step"], branch.steps - bool(is_over))
        if step < 0 or branch.hidden:
            return {}
        ref = resolve(reader, f"{event['branch']}@{step}").id.hex()[:SHORT_ID]
    where = f"after step {step}" if step else "from its prompt"
    return {f"Run the agent on {where}: {label}": f"{program(store)} continue {ref} {agent}"}


def _patch(reader: Reader, row: Row, branch: str, call: Json) -> str | None:
    args = call.get("args")
    text = visible(json.dumps(args, ensure_ascii=False))
    if not isinstance(args, dict | str) or len(text) > _LONGEST_PATCH:
        return None
    # A name keeps the parallel calls that follow. An ID is safe where the name may not be.
    ref = f"{branch}@c{row.call}"
    if not _PLAIN_NAME.fullmatch(branch):
        place = Place(branch, "c", row.call)
        made = locate_call(reader, require_branch(reader, branch), place, row.depth)
        ref = made.id.hex()[:SHORT_ID]
    with suppress(InputError):
        progress = reader.progress_at(resolve(reader, ref))
        if progress.advance("patch", {"call_id": call["call_id"]}) == row.call:
            quoted = _QUOTES.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
            return f"{ref} --arm ARG --patch '{quoted}'"
    return None


def _steerable(reader: Reader, row: Row, branch: str) -> Row | None:
    """The event itself, or the end of its step if a call is waiting for its result."""
    if reader.progress_at(row).pending:
        row = resolve(reader, f"{branch}@{row.step}")
    with suppress(InputError):
        progress = reader.progress_at(row)
        progress.advance("steering", {})
        progress.advance("action", {})
        return row
    return None
