"""The continuations that `bisect` ran. Outcomes chose their steps, so training data omits them."""

from tracestore.query.snapshot import Snapshot


def probe_names(snapshot: Snapshot) -> set[str]:
    d = snapshot.dialect
    setup = d.text(d.payload("opening.meta"), "probe", "setup")
    condition = f"""parent IS NOT NULL AND arm IS NULL AND EXISTS (SELECT 1 FROM log opening
        WHERE opening.position = branches.position AND opening.meta <> 0 AND {setup} IS NOT NULL)"""
    rows = snapshot.records(snapshot.select("branches", condition, columns=["branch"]))
    return {row["branch"] for row in rows}
