"""The exact-request cache: every answer is on disk before anything uses it."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from tracestore.live.protocols import Call, Reply, Request
from tracestore.store.database import Write, open_database

_CREATE = """CREATE TABLE IF NOT EXISTS tracestore_requests (
    key TEXT PRIMARY KEY, study TEXT NOT NULL, tokens BIGINT NOT NULL, reply TEXT NOT NULL)"""
_CREATE_TOTALS = """CREATE TABLE IF NOT EXISTS tracestore_spending (
    study TEXT PRIMARY KEY, tokens BIGINT NOT NULL)"""
_PUT = "INSERT INTO tracestore_requests VALUES (?, ?, ?, ?) ON CONFLICT (key) DO NOTHING"
_CHARGE = """INSERT INTO tracestore_spending VALUES (?, ?)
    ON CONFLICT (study) DO UPDATE SET tokens = tracestore_spending.tokens + excluded.tokens"""


def request_key(identity: Mapping[str, Any], request: Request, stream: str) -> str:
    """Equal only for the same model, the same request and the same stream of draws."""
    text = json.dumps([sorted(identity.items()), vars(request), stream], default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def tokens(usage: Mapping[str, Any]) -> int:
    """Input plus output."""
    return int((usage.get("input_tokens") or 0) + (usage.get("output_tokens") or 0))


def is_postgres(location: str) -> bool:
    return location.startswith("postgres") and "://" in location


def cache_location(store_location: str) -> str:
    """A file beside a SQLite store, or the store's PostgreSQL schema, which all workers reach."""
    return store_location if is_postgres(store_location) else f"{store_location}.requests"


class RequestCache:
    """Replies by request key, and what each study has paid. Threads and processes may share it."""

    def __init__(self, location: str, study: str) -> None:
        self._study, self._database = study, open_database(location)
        # It is no store, so it takes the store's connections and transactions without the checks.
        self._database._tables(create=True)
        self._transaction = self._database._transaction
        with self._transaction(Write()) as transaction:
            self._database._make_room(transaction)
            transaction.execute(_CREATE)
            transaction.execute(_CREATE_TOTALS)

    def get(self, key: str) -> Reply | None:
        """The stored reply, with its usage marked as replayed."""
        with self._transaction() as transaction:
            row = transaction.one("SELECT reply FROM tracestore_requests WHERE key = ?", key)
        if row is None:
            return None
        fields = json.loads(row[0])
        fields["calls"] = [Call(**call) for call in fields["calls"]]
        fields["usage"]["replayed"] = True
        return Reply(**fields)

    def put(self, key: str, reply: Reply) -> None:
        """Stores a reply and charges its tokens to the study, in one transaction."""
        text, cost = json.dumps(dataclasses.asdict(reply), default=float), tokens(reply.usage)
        with self._transaction(Write()) as transaction:
            transaction.execute(_PUT, key, self._study, cost, text)
            transaction.execute(_CHARGE, self._study, cost)

    def spent(self) -> int:
        """The tokens that the study has paid for, over all its sweeps and workers."""
        query = "SELECT tokens FROM tracestore_spending WHERE study = ?"
        with self._transaction() as transaction:
            return sum(int(row[0]) for row in transaction.rows(query, self._study))

    def close(self) -> None:
        self._database.close()
