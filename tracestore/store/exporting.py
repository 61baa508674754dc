"""Rows as lines of the native format, put together from the stored bytes without parsing them."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import zstandard

from tracestore.errors import InputError, StoreError
from tracestore.schema.canonical import encode
from tracestore.schema.identity import TOMBSTONE
from tracestore.schema.kinds import DEFAULTS, KINDS, LINKS
from tracestore.store.database import Database
from tracestore.store.files import replacing
from tracestore.store.reading import Reader
from tracestore.store.rows import Row
from tracestore.store.selecting import needed_by
from tracestore.store.sqlite import holds_store


def export(database: Database, branches: Iterable[str] | None) -> Iterator[bytes]:
    with database.reading() as transaction:
        reader = Reader(transaction)
        try:
            for batch in reader.scan() if branches is None else needed_by(reader, branches):
                yield from native_lines(reader, batch)
        except (LookupError, ValueError, TypeError, AttributeError):
            raise StoreError(
                "the store is damaged. Run `tracestore verify` to see where."
            ) from None


def write_lines(path: Path, lines: Iterable[bytes]) -> int:
    """A file that is cut short would pass for a backup, so it takes its name only when whole."""
    if holds_store(str(path)):
        raise InputError(
            "this is a store, which an export would destroy. Choose another name.", str(path)
        )
    if path.suffix in (".csv", ".parquet", ".db"):
        raise InputError(
            "an export is JSON Lines. Name it .jsonl, .jsonl.gz or .jsonl.zst.", str(path)
        )
    if path.exists() and not path.is_file():
        return _write(path, path.suffix, lines)  # A pipe or a device must stay what it is.
    try:
        with replacing(path) as draft:
            return _write(draft, path.suffix, lines)
    except OSError as error:
        raise InputError(f"{error.strerror}. Nothing was written.", str(path)) from None


def _write(path: Path, suffix: str, lines: Iterable[bytes]) -> int:
    with ExitStack() as cleanup:
        file: Any = cleanup.enter_context(path.open("wb"))
        if suffix == ".gz":
            # Without a name and a time, equal logs give equal files.
            file = cleanup.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        elif suffix == ".zst":
            compressor = zstandard.ZstdCompressor(write_checksum=True)
            file = cleanup.enter_context(compressor.stream_writer(file))
        count = 0
        for line in lines:
            file.write(line)
            count += 1
    return count


def native_lines(reader: Reader, rows: Sequence[Row]) -> Iterator[bytes]:
    payloads = reader.payloads(rows)
    ids, names = reader.context(rows)
    branches = {branch: encode(name).decode() for branch, name in names.items()}
    for row in rows:
        kind = KINDS[row.kind]
        parent = f'"{ids[row.parent].hex()}"' if row.parent else "null"
        text = f'{{"id":"{row.id.hex()}","parent":{parent},"branch":{branches[row.branch]}'
        text += f',"kind":"{kind}"'
        if kind in LINKS:
            text += f',"{LINKS[kind]}":{parent}'
        if len(row.fields) > 2:
            text += "," + row.fields[1:-1]
        if "revision" in DEFAULTS[kind] and "revision" not in row.read_fields():
            text += ',"revision":0'
        parts, erased = [text.encode()], {}
        for part, payload in ("body", payloads[row.body]), ("meta", payloads[row.meta]):
            if payload.startswith(TOMBSTONE):
                erased[part] = payload[1:].decode()
            elif payload:
                parts.append(payload[1:-1] if part == "body" else b'"meta":' + payload)
        if erased:
            parts.append(b'"erased":' + encode(erased))
        yield b",".join(parts) + b"}\n"
