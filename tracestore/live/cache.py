"""The exact-request cache: every answer is on disk before anything uses it."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from tracestore.db.base import Database
from tracestore.live.protocols import Call, Reply, Request
from tracestore.log.reply_cache import RequestCache


def request_key(identity: Mapping[str, Any], request: Request, stream: str) -> str:
    """Equal only for the same model, the same request and the same stream of draws."""
    # Without the unused newer fields, the keys of a study that an earlier release began stay valid.
    newer = ("schema", "schema_stated")
    fields = {key: value for key, value in vars(request).items() if key not in newer or value}
    text = json.dumps([sorted(identity.items()), fields, stream], default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def tokens(usage: Mapping[str, Any]) -> int:
    """Input plus output."""
    return int((usage.get("input_tokens") or 0) + (usage.get("output_tokens") or 0))


class Replies:
    """One study's use of a store's request cache."""

    def __init__(self, store: Database, study: str) -> None:
        self._study, self._cache = study, RequestCache(store)
        self._cache.create()

    def get(self, key: str) -> Reply | None:
        """The stored reply, with its usage marked as replayed."""
        if (text := self._cache.get(key)) is None:
            return None
        fields = json.loads(text)
        fields["calls"] = [Call(**call) for call in fields["calls"]]
        fields["usage"]["replayed"] = True
        return Reply(**fields)

    def put(self, key: str, reply: Reply) -> None:
        text = json.dumps(dataclasses.asdict(reply), default=float)
        self._cache.put(key, text, self._study, tokens(reply.usage))

    def spent(self) -> int:
        return self._cache.spent(self._study)

    def note_progress(self, progress: Mapping[str, Any]) -> None:
        self._cache.note_progress(self._study, json.dumps(progress))

    def close(self) -> None:
        self._cache.close()
