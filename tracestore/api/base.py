"""What every part of `Store` stands on."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from tracestore.errors import InputError, TracestoreWarning
from tracestore.store.database import open_database
from tracestore.store.reading import Reader

if TYPE_CHECKING:
    from tracestore.store.loading import Loaded


class StoreBase:
    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self._database = open_database(location)

    def close(self) -> None:
        """Release the store's connections. Using it again opens new ones."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Store({self._database.name!r})"

    @contextmanager
    def _reader(self) -> Iterator[Reader]:
        with self._database.reading() as transaction:
            yield Reader(transaction)

    def _load(
        self,
        items: Iterable[Any],
        *,
        line: Callable[[], int],
        prefix: str = "",
        rescore: bool = False,
        infer_forks: bool = False,
        on_bad: Callable[[InputError], None] | None = None,
        rewrite: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
        before_commit: Callable[[], None] | None = None,
    ) -> "Loaded":
        """Store one file's items, whole or not at all. `before_commit` is called if any is new."""
        from tracestore.store.loading import Loader
        from tracestore.store.renaming import RenamingLoader
        from tracestore.store.writing import Writer

        options: dict[str, Any] = {"rescore": rescore, "infer_forks": infer_forks, "on_bad": on_bad}
        with self._database.writing(bulk=True) as transaction:
            writer = Writer(transaction)
            loader = (
                RenamingLoader(writer, prefix, rewrite, **options)
                if prefix or rewrite
                else Loader(writer, **options)
            )
            loaded = loader.load(items, line)
            if before_commit and loaded.added:
                before_commit()
        warn_of_ties(loader.ties)
        if loaded.added:
            _warn_about(
                loader.splicer.inferred,
                "no `step` is given, so the fork is put at the last shared message.",
            )
        return loaded

    def _loaded_in_bulk(self) -> None:
        self._database.after_bulk_load()


def warn_of_ties(branches: list[str]) -> None:
    _warn_about(
        branches,
        "two outcomes have one revision, so the greater ID counts. "
        "To make a correction win, ingest it with --rescore.",
    )


def _warn_about(branches: list[str], message: str) -> None:
    if branches:
        others = f" and {len(branches) - 1:,} more" if len(branches) > 1 else ""
        warnings.warn(f"{branches[0]}{others}: {message}", TracestoreWarning, stacklevel=4)
