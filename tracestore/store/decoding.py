"""Stored rows as native events."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from tracestore.schema.canonical import decode
from tracestore.schema.identity import TOMBSTONE
from tracestore.schema.kinds import CODES, DEFAULTS, KINDS, LINKS, Json, succeeded
from tracestore.store.rows import Row

# Copying a dictionary and filling it in is faster than building one.
_BLANKS = [
    {"id": None, "parent": None, "branch": None, "kind": kind, "step": None, **DEFAULTS[kind]}
    for kind in KINDS
]
_COPIED = ("kind", "step", "body", "meta", "fields")
_SPECIAL = frozenset(CODES[kind] for kind in (*LINKS, "outcome"))


class Columns(NamedTuple):
    """Events as stored, column by column."""

    ids: Sequence[str]
    parents: Sequence[str | None]
    names: Sequence[str]
    kinds: Sequence[int]
    steps: Sequence[int]
    bodies: Sequence[int]
    metas: Sequence[int]
    fields: Sequence[str]

    @classmethod
    def of(cls, rows: Sequence[Row], ids: Mapping[int, bytes], names: Mapping[int, str]) -> Self:
        """From whole rows, and their parents' IDs and their branches' names by position."""
        return cls(
            [row.id.hex() for row in rows],
            [ids[row.parent].hex() if row.parent else None for row in rows],
            [names[row.branch] for row in rows],
            *([getattr(row, name) for row in rows] for name in _COPIED),
        )


def as_events(columns: Columns, payloads: Mapping[int, bytes]) -> list[Json]:
    """Each event with its IDs, step and defaults. Fields and bodies are parsed all at once."""
    ids, parents, names, kinds, steps, addresses, metas, texts = columns
    all_fields = decode(f"[{','.join(texts)}]")
    stored = map(payloads.__getitem__, addresses)
    bodies = decode(b"[%b]" % b",".join([b if b[:1] == b"{" else _stand_in(b) for b in stored]))
    events = []
    for id, parent, name, kind, step, meta, fields, body in zip(
        ids, parents, names, kinds, steps, metas, all_fields, bodies, strict=True
    ):
        event = _BLANKS[kind] | fields
        event |= body
        event["id"] = id
        event["parent"] = parent
        event["branch"] = name
        event["step"] = step
        if meta:
            _add_meta(event, payloads[meta])
        if kind in _SPECIAL:
            _complete(event)
        events.append(event)
    return events


def _complete(event: Json) -> None:
    if link := LINKS.get(event["kind"]):
        event[link] = event["parent"]
    elif event["score"] is not None:
        event |= {"score": float(event["score"]), "success": succeeded(event)}


def _stand_in(body: bytes) -> bytes:
    if body.startswith(TOMBSTONE):
        return b'{"erased":{"body":"%b"}}' % body[1:]
    return body or b"{}"


def _add_meta(event: Json, meta: bytes) -> None:
    if meta.startswith(TOMBSTONE):
        event.setdefault("erased", {})["meta"] = meta[1:].decode()
    else:
        event["meta"] = decode(meta)
