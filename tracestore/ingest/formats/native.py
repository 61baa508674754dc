"""The native format: one event per line, as `tracestore export` writes it."""

from collections.abc import Iterator
from typing import Any

from tracestore.ingest.format import Format, Sample, Source


def detect(sample: Sample) -> float:
    records = [record for record in sample.records if isinstance(record, dict)]
    if any("branch" in each and "kind" in each and "messages" not in each for each in records):
        return 1.0
    # With a key misspelt, the store's error about that key says more than "unknown format".
    if any(record.get("kind") == "run" and "task" in record for record in records):
        return 0.6
    return 0.2 if any("branch" in record or "kind" in record for record in records) else 0.0


def read(source: Source) -> Iterator[Any]:
    return source.records()


FORMAT = Format("native", detect, read)
