"""The few expressions that SQLite and PostgreSQL spell differently.

Both refuse or mangle some JSON that a log may hold, so it is cleaned on its way into a view:
NUL and half a surrogate pair become U+FFFD, and NaN becomes null.
"""

import math
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tracestore.log.packs import LINES, unpack
from tracestore.schema.canonical import encode
from tracestore.schema.identity import TOMBSTONE

# Canonical JSON escapes a surrogate only when it is alone.
_BAD_ESCAPE = r"(?<!\\)((?:\\\\)*)\\u(?:0000|d[89a-f]..)"
_STRING_OR_NAN = r'("(?:[^"\\]|\\.)*")|(N)aN'
# Python would keep a place to backtrack to for each letter of a string, were this not possessive.
_WHOLE_STRING_OR_NAN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")|NaN')
_MAY_BE_NAN = r"[:,[]NaN[],}]"
_KEPT_BYTES = 16 * 2**20


class Dialect(ABC):
    """Methods take and give SQL. A `document` is the text of a JSON object."""

    inline = "NOT MATERIALIZED"
    """Lets filters and unused columns pass into a view that is named twice."""

    @abstractmethod
    def hex(self, blob: str) -> str: ...

    @abstractmethod
    def listed(self, integer: str) -> str:
        """An aggregate: the values as text, with commas between them."""

    @abstractmethod
    def lines(self, text: str) -> str:
        """An aggregate: the texts, with line breaks between them."""

    @abstractmethod
    def fields(self, row: str) -> str:
        """The document of a log row's small fields."""

    @abstractmethod
    def payload(self, address: str) -> str:
        """The document at an address. Null if there is none, or it was erased."""

    @abstractmethod
    def text(self, document: str, *path: str) -> str:
        """A string's value, or any other value's JSON."""

    @abstractmethod
    def real(self, document: str, *path: str) -> str: ...

    @abstractmethod
    def prose(self, document: str, key: str) -> str:
        """A string's value, or the text parts of a list."""

    @abstractmethod
    def numbers(self, document: str, key: str) -> str:
        """A table of `key` and `value`, from an object of numbers."""

    @abstractmethod
    def labels(self, document: str) -> tuple[str, str, str]:
        """A table of the entries of `labels`, and an entry's name and value as text.

        Each item of a list is a name, with the value `true`.
        """

    @abstractmethod
    def constants(self, driver: Any, types: dict[str, str], rows: Sequence[Sequence[Any]]) -> str:
        """A query that gives these rows, without a write to the store."""

    def integer(self, document: str, *path: str) -> str:
        return f"CAST({self.text(document, *path)} AS BIGINT)"


class Sqlite(Dialect):
    inline = Dialect.inline if sqlite3.sqlite_version_info >= (3, 35) else ""

    def hex(self, blob: str) -> str:
        return f"nullif(lower(hex({blob})), '')"

    def listed(self, integer: str) -> str:
        return f"group_concat({integer})"

    def lines(self, text: str) -> str:
        return f"group_concat({text}, char(10))"

    def fields(self, row: str) -> str:
        return (
            f"CASE WHEN instr({row}.fields, '\\u') THEN clean({row}.fields) ELSE {row}.fields END"
        )

    def payload(self, address: str) -> str:
        line = f"pack_line(pack, data, {address} % {LINES})"
        return f"(SELECT {line} FROM packs WHERE pack = {address} / {LINES})"

    def text(self, document: str, *path: str) -> str:
        value = f"json_extract({document}, '$.{'.'.join(path)}')"
        if path == ("error",):  # The one field that may be `true`, which SQLite reads as 1.
            return f"CASE {value} WHEN 1 THEN 'true' ELSE {value} END"
        return value

    def real(self, document: str, *path: str) -> str:
        return f"CAST({self.text(document, *path)} AS REAL)"

    def prose(self, document: str, key: str) -> str:
        return f"""(SELECT group_concat(CASE part.type WHEN 'text' THEN part.value
            WHEN 'object' THEN json_extract(part.value, '$.text') END, char(10))
            FROM json_each({document}, '$.{key}') part)"""

    def numbers(self, document: str, key: str) -> str:
        return f"json_each({document}, '$.{key}')"

    def labels(self, document: str) -> tuple[str, str, str]:
        text = """CASE WHEN x.type IN ('true', 'false') THEN x.type
            WHEN x.type = 'real' THEN number_text(x.value) ELSE x.value END"""
        listed = "CAST(CASE typeof(x.key) WHEN 'integer' THEN {} ELSE {} END AS TEXT)".format
        return f"json_each({document}, '$.labels') x", listed(text, "x.key"), listed("'true'", text)

    def constants(self, driver: Any, types: dict[str, str], rows: Sequence[Sequence[Any]]) -> str:
        driver.execute(f"CREATE TEMP TABLE constants ({', '.join(map(' '.join, types.items()))})")
        driver.executemany(f"INSERT INTO constants VALUES ({', '.join('?' * len(types))})", rows)
        return "SELECT * FROM temp.constants"


class Postgres(Dialect):
    def hex(self, blob: str) -> str:
        return f"encode({blob}, 'hex')"

    def listed(self, integer: str) -> str:
        return f"string_agg({integer}::text, ',')"

    def lines(self, text: str) -> str:
        return f"string_agg({text}, chr(10))"

    def fields(self, row: str) -> str:
        return self._cleaned(f"{row}.fields")

    def payload(self, address: str) -> str:
        # Line breaks, which no payload holds, mark the NaNs that stand outside strings.
        marked = (
            f"regexp_replace(line, '{_STRING_OR_NAN}', '\\1' || chr(10) || '\\2' || chr(10), 'g')"
        )
        nulled = f"replace(replace({marked}, chr(10) || 'N' || chr(10), 'null'), chr(10), '')"
        line = f"split_part(convert_from(data, 'UTF8'), chr(10), ({address} % {LINES})::int + 1)"
        return f"""(SELECT CASE WHEN starts_with(line, '{TOMBSTONE.decode()}') THEN NULL
            WHEN strpos(line, 'NaN') > 0 AND line ~ '{_MAY_BE_NAN}' THEN {self._cleaned(nulled)}
            ELSE {self._cleaned("line")} END
            FROM (SELECT {line} AS line FROM packs WHERE pack = {address} / {LINES} OFFSET 0) p)"""

    def text(self, document: str, *path: str) -> str:
        return f"(({document})::json #>> '{{{','.join(path)}}}')"

    def real(self, document: str, *path: str) -> str:
        return f"{self.text(document, *path)}::float8"

    def prose(self, document: str, key: str) -> str:
        return f"""(SELECT CASE json_typeof(whole) WHEN 'array' THEN (
            SELECT string_agg(coalesce(part ->> 'text',
                CASE json_typeof(part) WHEN 'string' THEN part #>> '{{}}' END), chr(10))
            FROM json_array_elements(whole) part) ELSE whole #>> '{{}}' END
            FROM (SELECT ({document})::json -> '{key}' AS whole OFFSET 0) field)"""

    def numbers(self, document: str, key: str) -> str:
        return f"""LATERAL (SELECT key, replace(value, '1e999', 'Infinity') AS value
            FROM json_each_text(({document})::json -> '{key}'))"""

    def labels(self, document: str) -> tuple[str, str, str]:
        table = f"""LATERAL (SELECT entry.*
            FROM (SELECT ({document})::json -> 'labels' AS whole OFFSET 0) field, LATERAL (
                SELECT * FROM json_each_text(CASE json_typeof(whole) WHEN 'object' THEN whole END)
                UNION ALL SELECT item, 'true' FROM json_array_elements_text(
                    CASE json_typeof(whole) WHEN 'array' THEN whole END) item
            ) entry) x"""
        return table, '(x.key COLLATE "C")', '(x.value COLLATE "C")'

    def constants(self, driver: Any, types: dict[str, str], rows: Sequence[Sequence[Any]]) -> str:
        from psycopg.sql import Literal

        columns = zip(*rows, strict=True) if rows else [()] * len(types)
        arrays = [
            f"{Literal(list(values)).as_string(driver)}::{kind}[]"
            for values, kind in zip(columns, types.values(), strict=True)
        ]
        return f"SELECT * FROM unnest({', '.join(arrays)}) constants ({', '.join(types)})"

    def _cleaned(self, text: str) -> str:
        replaced = f"regexp_replace({text}, '{_BAD_ESCAPE}', '\\1' || chr(65533), 'g')"
        return f"CASE WHEN strpos({text}, '\\u') > 0 THEN {replaced} ELSE {text} END"


DIALECTS = {"sqlite": Sqlite(), "postgresql": Postgres()}


class SqliteFunctions:
    """What the views need and SQLite lacks. It remembers packs, so it serves one transaction."""

    def __init__(self, driver: sqlite3.Connection) -> None:
        self._packs: dict[int, list[bytes]] = {}
        self._held = 0
        driver.create_function("pack_line", 3, self._line, deterministic=True)
        driver.create_function("clean", 1, _clean, deterministic=True)
        driver.create_function("number_text", 1, lambda x: encode(x).decode(), deterministic=True)
        try:
            driver.execute("SELECT sqrt(1)").fetchall()
        except sqlite3.OperationalError:
            driver.create_function("sqrt", 1, lambda x: x and math.sqrt(x), deterministic=True)

    def forget(self) -> None:
        self._packs, self._held = {}, 0

    def _line(self, pack: int, data: bytes, line: int) -> str | None:
        if pack not in self._packs:
            while self._held > _KEPT_BYTES:
                self._held -= sum(map(len, self._packs.pop(next(iter(self._packs)))))
            self._packs[pack] = unpack(data)
            self._held += sum(map(len, self._packs[pack]))
        payload = self._packs[pack][line]
        return None if payload.startswith(TOMBSTONE) else _clean(payload.decode())


def _clean(document: str) -> str:
    if "\\u" in document:
        document = re.sub(_BAD_ESCAPE, "\\1\ufffd", document)
    if "NaN" in document:
        document = _WHOLE_STRING_OR_NAN.sub(lambda match: match[1] or "null", document)
    return document
