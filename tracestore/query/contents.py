"""What a store holds."""

import pyarrow as pa

from tracestore.query import arrow
from tracestore.query.snapshot import Snapshot
from tracestore.schema.kinds import CODES

_OF_BRANCHES = {
    "branches": "count(*)",
    "runs": "count(*) - count(parent)",
    "continuations": "count(parent)",
    "scored": "count(score)",
    "successes": "count(CASE WHEN success THEN 1 END)",
    **{f"{name}s": f"count(DISTINCT {name})" for name in ("task", "benchmark", "agent", "arm")},
    "actual_tokens": "CAST(sum(actual_tokens) AS BIGINT)",
}
_OF_EVENTS = {"steps": "action", "calls": "call", "reviews": "review", "annotations": "annotation"}
_SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": """SELECT sum(pg_total_relation_size(c.oid))::bigint FROM pg_class c
        JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = current_schema() AND relkind = 'r'""",
}


def stats(snapshot: Snapshot, *, with_size: bool) -> pa.Table:
    listed = ", ".join(f"{sql} AS n_{name}" for name, sql in _OF_BRANCHES.items())
    (counts,) = snapshot.records(f"SELECT {listed} FROM the_branches WHERE NOT hidden")
    hidden = "SELECT branch FROM the_branches WHERE hidden"
    by_kind = snapshot.records(
        f"SELECT kind, count(*) AS n FROM the_log WHERE branch NOT IN ({hidden}) GROUP BY kind"
    )
    events = {row["kind"]: row["n"] for row in by_kind}
    row = {"events": sum(events.values())} | {name: counts[f"n_{name}"] for name in _OF_BRANCHES}
    row |= {name: events.get(CODES[kind], 0) for name, kind in _OF_EVENTS.items()}
    row |= {"retracted": len(snapshot.records(hidden)), "position": snapshot.position}
    transaction = snapshot.transaction
    row["bytes"] = transaction.one(_SIZE[transaction.dialect])[0] if with_size else None
    return arrow.table(dict.fromkeys(row, "integer"), [row], snapshot.source("stats()"))
