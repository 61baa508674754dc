"""Event IDs. These bytes are a released format: `docs/identity.md` specifies them."""

from hashlib import sha256

from tracestore.schema import canonical
from tracestore.schema.kinds import ORDERED_BODIES

TOMBSTONE = b"#"
"""An erased payload is this byte followed by its digest."""


def event_id(parent: bytes, branch: str, kind: str, fields: str, body: str, meta: str) -> bytes:
    """Hash an event, given its canonical fields and the digests of its payloads."""
    text = f"tracestore 1\n{parent.hex()}\n{branch}\n{kind}\n{fields}\n{body}\n{meta}"
    return sha256(text.encode()).digest()


def digest(payload: bytes) -> str:
    """The digest of a payload in canonical form; empty if there is no payload."""
    if payload.startswith(TOMBSTONE):
        return payload[1:].decode()
    return sha256(payload).hexdigest() if payload else ""


def body_digest(kind: str, stored: bytes) -> str:
    """The digest of a body as it is stored, where `args` and `tools` keep the point of 1.0."""
    may_differ = kind in ORDERED_BODIES and (stored.find(b".0") > 0 or stored.find(b"e+") > 0)
    return digest(canonical.encode(canonical.decode(stored), sort=False) if may_differ else stored)
