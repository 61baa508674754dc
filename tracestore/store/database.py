"""Opening a store, and beginning and ending its transactions, the same for every database."""

import os
import re
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from tracestore.errors import StoreError
from tracestore.store.transactions import Transaction

FORMAT_VERSION = 1
PROJECTION_VERSION = 1
DEFAULT_LOCATION = "tracestore.db"
LOG_TABLES = ("log", "names", "packs")
"""These hold the log. Every other table can be derived from them."""
PROJECTED_TABLES = ("branch_state", "erased_payloads")

_VERSIONS = "SELECT part, version FROM tracestore_versions"
_ADDRESS = re.compile(
    r"^\s*[\w+:]+://|^postgres(ql)?:|(^|\s)(password|dbname) *=|^\w\w+:[^\s/\\]+@[\w.:-]*/\w+$"
)


class ReadOnlyError(StoreError):
    """This user, file or server allows reading only."""


class NoStoreError(StoreError):
    """Nothing has been written at this location yet."""


class Write(NamedTuple):
    """How a write begins. `Database.writing` explains each field."""

    asking: Sequence[str] = ()
    patient: bool = True
    bulk: bool = False


class Database(ABC):
    """Where a store lives. Nothing is opened or created before the first transaction."""

    dialect: str
    name: str
    """The location, fit to print."""
    path: Path | None = None
    """The store's file, if it has one."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._checked = False
        self._writing_thread: int | None = None
        _OPEN.add(self)

    def reading(self) -> AbstractContextManager[Transaction]:
        """A snapshot that no writer blocks."""
        self._check(create=False)
        return self._transaction()

    @contextmanager
    def writing(
        self,
        *,
        create: bool = True,
        asking: Sequence[str] = (),
        patient: bool = True,
        bulk: bool = False,
    ) -> Iterator[Transaction]:
        """The sole right to write. All of it is on disk when the block ends, or none of it.

        `asking` lists the block's first queries, which a server answers as it grants the lock.
        Unless `patient`, it fails if another writer keeps the lock for more than a moment.
        `bulk` prepares for inserting many rows.
        """
        self._check(create=create)
        with self._transaction(Write((_VERSIONS, *asking), patient, bulk)) as transaction:
            self._versions(transaction)  # A later release may have upgraded it meanwhile.
            yield transaction
        if transaction.erased:
            self.purge()

    def after_bulk_load(self) -> None:
        """Let the database tidy up after a large ingest."""
        return

    def purge(self) -> None:
        """Remove what is left of erased payloads from the database's files, where that can be."""
        return

    def close(self) -> None:
        self.engine.dispose()

    def before_fork(self) -> None:
        return

    def after_fork(self) -> None:
        """In the child, which must neither use nor close its parent's connections."""
        self.engine.dispose(close=False)
        self._writing_thread = None

    @abstractmethod
    def _begin(self, connection: sa.Connection, write: Write | None) -> Transaction: ...

    @abstractmethod
    def _end(self, transaction: Transaction, *, write: bool) -> None: ...

    @abstractmethod
    def _tables(self, *, create: bool) -> set[str]:
        """The tables at this location. With `create`, make the location if it is missing."""

    @abstractmethod
    def _explain(self, error: Exception) -> StoreError:
        """A driver's error, as one line with a cure."""

    def _make_room(self, transaction: Transaction) -> None:
        """Prepare the place where a new store's tables will go."""
        return

    def _is_reusable(self, driver: Any) -> bool:
        """Whether a connection whose work was cut short may go back to the pool."""
        return True

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                try:
                    yield connection
                except BaseException:
                    usable = not connection.invalidated
                    if usable and not self._is_reusable(connection.connection.dbapi_connection):
                        connection.invalidate()
                    raise
        except sa.exc.DBAPIError as error:
            raise self._explain(
                error.orig if isinstance(error.orig, Exception) else error
            ) from None
        except self.engine.dialect.loaded_dbapi.Error as error:
            raise self._explain(error) from None

    @contextmanager
    def _transaction(self, write: Write | None = None) -> Iterator[Transaction]:
        if write and self._writing_thread == threading.get_ident():
            raise StoreError("a write inside another would wait forever. Let the first one end.")
        # The pool rolls back whatever is left when the connection returns to it.
        with self._connection() as connection:
            transaction = self._begin(connection, write)
            try:
                if write:
                    self._writing_thread = threading.get_ident()
                yield transaction
            finally:
                if write:
                    self._writing_thread = None
            self._end(transaction, write=write is not None)

    def _check(self, *, create: bool) -> None:
        if self._checked:
            return
        tables = self._tables(create=create)
        if not tables and not create:
            raise NoStoreError(
                f"there is no store at {self.name}. Make one with `tracestore ingest`, "
                "or name another with --store."
            )
        if tables:
            with self._transaction() as transaction:
                due = self._is_behind(transaction, tables)
        if not tables or due:
            self._prepare(exists=bool(tables))
        self._checked = True

    def _prepare(self, *, exists: bool) -> None:
        from tracestore.store.upgrading import create, upgrade

        try:
            with self._transaction(Write()) as transaction:
                # Another process may have had the lock first, and done the work.
                self._make_room(transaction)
                if not (tables := transaction.tables()):
                    create(transaction)
                elif self._is_behind(transaction, tables):
                    upgrade(transaction, self._versions(transaction)["format"])
        except ReadOnlyError:
            if not exists:
                raise
            raise ReadOnlyError(
                f"{self.name} needs an upgrade, but is read-only here. "
                "Have its owner run `tracestore rebuild`, or open a copy that you can write."
            ) from None

    def _is_behind(self, transaction: Transaction, tables: set[str]) -> bool:
        if "tracestore_versions" not in tables:
            raise self._not_a_store()
        versions = self._versions(transaction)
        if versions != current_versions():
            return True
        if missing := [table for table in LOG_TABLES if table not in tables]:
            raise StoreError(f"{self.name} has lost its table `{missing[0]}`. Restore a backup.")
        return not tables.issuperset(PROJECTED_TABLES)

    def _versions(self, transaction: Transaction) -> dict[str, int]:
        versions = dict(transaction.rows(_VERSIONS))
        for part, known in current_versions().items():
            if not isinstance(versions.get(part), int):
                raise StoreError(f"{self.name} has lost its version number. Restore a backup.")
            if versions[part] > known:
                raise StoreError(
                    f"{self.name} has {part} {versions[part]}, and this tracestore reads up to "
                    f"{part} {known}. Upgrade tracestore."
                )
        return versions

    def _not_a_store(self) -> StoreError:
        return StoreError(f"{self.name} is not a tracestore store. Name another with --store.")


def current_versions() -> dict[str, int]:
    return {"format": FORMAT_VERSION, "projections": PROJECTION_VERSION}


_OPEN: "weakref.WeakSet[Database]" = weakref.WeakSet()


def _for_all_open(method: str) -> None:
    for database in list(_OPEN):
        getattr(database, method)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _for_all_open("before_fork"),
        after_in_child=lambda: _for_all_open("after_fork"),
    )


def is_url(location: str) -> bool:
    """Whether it is meant as an address. Taken for a file, it would be printed whole."""
    return bool(_ADDRESS.search(location))


def open_database(location: str | os.PathLike[str] | None) -> Database:
    """The database at a path or URL; by default `$TRACESTORE_URL`, then `tracestore.db`."""
    from tracestore.store.sqlite import Sqlite

    where = os.fspath(location or os.environ.get("TRACESTORE_URL") or DEFAULT_LOCATION)
    scheme, has_scheme, rest = where.partition("://")
    if has_scheme and scheme.lower().partition("+")[0] in ("postgresql", "postgres"):
        from tracestore.store.postgres import Postgres

        return Postgres(rest)
    if is_url(scheme):
        raise StoreError("write a PostgreSQL store as postgresql://USER@HOST/DATABASE.")
    if not has_scheme:
        return Sqlite(where)
    if scheme == "sqlite":
        return Sqlite(rest.removeprefix("/"))
    raise StoreError(
        f"a store cannot be at {scheme}://. Give a file's path or a postgresql:// URL."
    )
