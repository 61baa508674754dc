"""Find every payload that an erasure must remove, and say what it cannot."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tracestore.errors import InputError
from tracestore.schema.canonical import decode, encode
from tracestore.store.erasing import Payload, all_payloads, payloads_of
from tracestore.store.reading import Reader
from tracestore.store.rows import Row


class Found(NamedTuple):
    payloads: list[Payload]
    remarks: list[str]


def copies(reader: Reader, rows: Sequence[Row], part: str | None) -> Found:
    """The payloads of these events, and all that equal them."""
    named = [each for each in payloads_of(reader, rows) if part in (None, each.part)]
    for row in set(rows) - {payload.row for payload in named}:
        raise InputError(
            f"the {row.kind_name} {row.id.hex()[:12]} has no {part or 'body or meta'} to erase. "
            "`tracestore log BRANCH` lists the events and their IDs."
        )
    digests = {payload.digest for payload in named}
    found = [payload for payload in all_payloads(reader) if payload.digest in digests]
    # A meta that unrelated events carry too is most likely a label, not the secret.
    metas = {each.digest for each in named if each.part == "meta" and each.row.body and not part}
    related = {*rows, *(payload.row for payload in found if payload.part == "body")}
    common = {payload.digest for payload in found if payload.row not in related} & metas
    remarks = [
        f"event {payload.row.id.hex()[:12]} keeps its meta, which other events carry too. "
        "To erase it from all of them, use --part meta."
        for payload in named
        if payload.digest in common
    ]
    return Found([payload for payload in found if payload.digest not in common], remarks)


def holding(text: str) -> Callable[[bytes], bool]:
    """Whether encoded JSON holds a text: as a value, within JSON text, or spelt out by tokens."""
    spelt = encode(text)[1:-1]
    nested = encode(spelt.decode())[1:-1]
    return lambda data: (
        spelt in data or nested in data or (b'"token":' in data and text in _tokens(data))
    )


def containing(reader: Reader, text: str, part: str | None) -> Found:
    """The payloads that hold a text."""
    spelt, holds = encode(text)[1:-1], holding(text)
    found: list[Payload] = []
    lasting: list[Row] = []
    for batch in reader.scan():
        lasting += [row for row in batch if spelt.decode() in row.fields]
        for payload in payloads_of(reader, batch):
            if part in (None, payload.part) and not payload.is_erased and holds(payload.data):
                found.append(payload)
    names = reader.transaction.rows("SELECT branch, name FROM names")
    lasting += [reader.row(branch) for branch, name in names if text in name]
    if not lasting:
        return Found(found, [])
    others = f" and {len(lasting) - 1:,} more" if len(lasting) > 1 else ""
    remark = (
        f"event {lasting[0].id.hex()[:12]}{others}: the text is in a name or a label, which cannot "
        "be erased. Export the other branches to a new store, or ingest there with --redact."
    )
    return Found(found, [remark])


def _tokens(body: bytes) -> str:
    logprobs: Any = decode(body).get("logprobs")
    entries = logprobs if isinstance(logprobs, list) else []
    return "".join(str(entry.get("token") or "") for entry in entries if isinstance(entry, dict))
