"""What each arm of the outcome table did on the whole."""

from collections.abc import Iterable

import pyarrow as pa

from tracestore.query import arrow
from tracestore.query.records import Record, grouped, mean, values_of
from tracestore.query.snapshot import Snapshot

_EFFECTS = arrow.declare(
    "benchmark agent arm failed_cells:integer recovery:real net_recovery:real "
    "successful_cells:integer harm:real net_harm:real delta:real net_delta:real"
)


def effects(snapshot: Snapshot, where: str | None) -> pa.Table:
    """Every cell counts once. A net figure covers the cells whose step has a rewind."""
    rewinds = snapshot.records(snapshot.select("cells", "arm = 'rewind'"))
    control = {(cell["run"], cell["step"]): cell["success_rate"] for cell in rewinds}

    def beyond_rewind(cells: Iterable[Record], sign: int) -> float | None:
        return mean(
            sign * float(cell["success_rate"] - control[cell["run"], cell["step"]]) + 0.0
            for cell in cells
            if (cell["run"], cell["step"]) in control
        )

    rows = []
    found = snapshot.records(snapshot.select("cells", where))
    for key, cells in grouped(found, values_of("benchmark", "agent", "arm")).items():
        scored = [cell for cell in cells if cell["reference_score"] is not None]
        failed = [cell for cell in scored if not cell["reference_success"]]
        successful = [cell for cell in scored if cell["reference_success"]]
        values = (
            *key,
            len(failed),
            mean(float(cell["success_rate"]) for cell in failed),
            beyond_rewind(failed, 1),
            len(successful),
            mean(1 - float(cell["success_rate"]) for cell in successful),
            beyond_rewind(successful, -1),
            mean(cell["delta"] for cell in scored),
            mean(cell["net_delta"] for cell in scored),
        )
        rows.append(dict(zip(_EFFECTS, values, strict=True)))
    return arrow.table(_EFFECTS, rows, snapshot.source(f"sot_summary(where={where!r})"))
