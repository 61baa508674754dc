"""Write a table to Parquet, CSV or JSON Lines: in batches, and whole or not at all."""

import csv
import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from tracestore.errors import InputError
from tracestore.files import check_target, replacing
from tracestore.log.digest import log_digest
from tracestore.log.eventlog import EventLog
from tracestore.query import arrow
from tracestore.query.parameters import Parameters
from tracestore.query.snapshot import open_snapshot
from tracestore.query.sql import answer
from tracestore.schema.canonical import encode, number_as_written

ENGINES = ("pyarrow", "fastparquet")
DIGEST = "tracestore.digest"

SUFFIXES = (".parquet", ".csv", ".jsonl", ".ndjson", ".json")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def save(
    log: EventLog,
    table: pa.Table | str,
    path: str | os.PathLike[str],
    engine: str,
    as_of: int | None,
    parameters: Parameters | None = None,
) -> int:
    """Write a table, or a query's rows without holding them all."""
    if as_of is not None and not isinstance(table, str):
        raise InputError("this table is made already. Give `as_of` to the method that made it.")
    if engine not in ENGINES:
        raise InputError(f"there is no engine {engine!r}. Choose {' or '.join(ENGINES)}.")
    target = check_target(path, SUFFIXES)
    with ExitStack() as stack:
        if isinstance(table, str):
            snapshot = stack.enter_context(open_snapshot(log, as_of))
            rows = stack.enter_context(answer(snapshot, table, parameters=parameters))
        else:
            rows = table.to_reader(max_chunksize=32_768)
        metadata = {k.decode(): v.decode() for k, v in (rows.schema.metadata or {}).items()}
        if target.suffix.lower() == ".parquet":
            with log.reader() as reader:
                metadata[DIGEST] = log_digest(reader, int(metadata.get(arrow.POSITION, 2**62)))
        return write(rows, target, engine, metadata)


def write(rows: pa.RecordBatchReader, path: Path, engine: str, metadata: dict[str, str]) -> int:
    """Return the number of rows. Only Parquet has room for the metadata."""
    count = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in rows:
            count += batch.num_rows
            yield batch

    suffix = path.suffix.lower()
    with replacing(path) as draft:
        if suffix == ".parquet":
            writer = _with_pyarrow if engine == "pyarrow" else _with_fastparquet
            writer(draft, rows.schema, counted(), metadata)
        else:
            with draft.open("wb") as file:
                if suffix == ".csv":
                    file.writelines(_csv(rows.schema.names, counted()))
                else:
                    file.writelines((json_array if suffix == ".json" else _json_lines)(counted()))
    return count


def write_objects(rows: list[dict[str, Any]], path: Path) -> None:
    """Write rows that share no columns as JSON, without loss."""
    check_target(path, SUFFIXES)
    serialise = partial(encode, sort=False, numbers=number_as_written)
    values = [rows] if path.suffix.lower() == ".json" else rows
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(serialise(value) + b"\n" for value in values)


def json_array(batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    opening = b"["
    for batch in batches:
        if batch.num_rows:
            yield opening + b",\n".join(map(_json, batch.to_pylist()))
            opening = b",\n"
    yield b"[]\n" if opening == b"[" else b"]\n"


def _json_lines(batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    for batch in batches:
        yield b"".join(_json(row) + b"\n" for row in batch.to_pylist())


def _json(value: Any) -> bytes:
    return orjson.dumps(value, default=lambda x: x.hex() if isinstance(x, bytes) else str(x))


def _csv(names: list[str], batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    def serialised(rows: Any) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows(map(_cell, row) for row in rows)
        return text.getvalue().encode()

    yield serialised([names])
    for batch in batches:
        yield serialised(zip(*(column.to_pylist() for column in batch.columns), strict=True))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        is_formula = value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS)
        return "'" + value if is_formula else value
    if isinstance(value, bool | list | dict):
        return _json(value).decode()
    if isinstance(value, float) and math.isnan(value):
        return None
    return value.hex() if isinstance(value, bytes) else value


def _flattened(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Nested values become JSON text, since fastparquet reads some nested lists as null."""
    for place, field in enumerate(batch.schema):
        if pa.types.is_nested(field.type):
            values = [[x if x is None else _json(x).decode()] for x in batch[place].to_pylist()]
            batch = batch.set_column(place, field.name, arrow.batch({"x": "text"}, values)[0])
    return batch


def _flat_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        field.with_type(pa.string()) if pa.types.is_nested(field.type) else field
        for field in schema
    )


def _with_pyarrow(
    path: Path, schema: pa.Schema, batches: Iterator[pa.RecordBatch], metadata: dict[str, str]
) -> None:
    import pyarrow.parquet as pq

    flat = _flat_schema(schema).with_metadata({**metadata})
    # fastparquet cannot read nulls from the newer kind of page.
    options: dict[str, Any] = {"compression": "zstd", "data_page_version": "1.0"}
    with path.open("wb") as file, pq.ParquetWriter(file, flat, **options) as writer:
        for group in _row_groups(batches):
            writer.write_table(group)


def _with_fastparquet(
    path: Path, schema: pa.Schema, batches: Iterator[pa.RecordBatch], metadata: dict[str, str]
) -> None:
    import fastparquet
    import pandas as pd

    flat = _flat_schema(schema)
    nullable: Callable[[Any], Any] = {
        pa.int64(): pd.Int64Dtype(),
        pa.bool_(): pd.BooleanDtype(),
    }.get
    encodings = {field.name: "bytes" if field.type == pa.binary() else "utf8" for field in flat}

    def framed(group: pa.Table) -> Any:
        frame = group.to_pandas(types_mapper=nullable)
        return frame.astype({field.name: object for field in flat if field.type == pa.string()})

    fastparquet.write(
        str(path),
        framed(flat.empty_table()),
        write_index=False,
        object_encoding=encodings,
        custom_metadata=metadata,
    )
    frames = map(framed, _row_groups(batches))
    fastparquet.ParquetFile(str(path)).write_row_groups(frames, compression="ZSTD")


def _row_groups(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        if batch.num_rows:
            held.append(_flattened(batch))
            size += batch.nbytes
        if size >= 2**25:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
