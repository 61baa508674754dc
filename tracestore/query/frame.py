"""Rows as NumPy columns, for tables that are too long to work through row by row."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestore.query.records import Record, ascending

Column = NDArray[Any]


class _Taken(Mapping[str, Column]):
    """Some rows of other columns. Most columns are never read, so each is copied on first use."""

    def __init__(self, source: Mapping[str, Column], rows: Column) -> None:
        self._source, self._rows = source, rows
        self._copied: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._copied:
            self._copied[name] = self._source[name][self._rows]
        return self._copied[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._source)

    def __len__(self) -> int:
        return len(self._source)


@dataclass(frozen=True)
class Frame:
    """A label, such as an arm, is held as its rank, which is quick to sort and group by.

    In a column of numbers, NaN stands for null.
    """

    columns: Mapping[str, Column]
    labels: Mapping[str, Column] = field(default_factory=dict)
    """For each column of ranks, its values in order."""

    @classmethod
    def of(cls, records: Sequence[Record], labels: str, numbers: str = "") -> "Frame":
        """The columns are named with spaces between them."""
        found = {name: [row[name] for row in records] for name in f"{labels} {numbers}".split()}
        frame = cls({name: np.array(found[name], float) for name in numbers.split()})
        return frame.with_labels(**{name: found[name] for name in labels.split()})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Column:
        column = self.columns[name]
        return self.labels[name][column] if name in self.labels else column

    def __or__(self, other: "Frame") -> "Frame":
        kept = {name: self.labels[name] for name in self.labels.keys() - set(other.columns)}
        return Frame(ChainMap(other.columns, self.columns), {**kept, **other.labels})  # type: ignore[arg-type]

    def with_columns(self, **columns: Column) -> "Frame":
        return self | Frame(columns)

    def with_labels(self, **given: Sequence[Any]) -> "Frame":
        columns, labels = {}, {}
        for name, values in given.items():
            ranks = {value: rank for rank, value in enumerate(ascending(set(values)))}
            columns[name] = np.fromiter(map(ranks.__getitem__, values), np.intp, len(values))
            labels[name] = np.fromiter(ranks, object, len(ranks))
        return self | Frame(columns, labels)

    def take(self, rows: Column) -> "Frame":
        """By their indices, or by a flag for each row."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Frame(_Taken(self.columns, rows), self.labels)

    def has(self, label: str, *values: Any) -> Column:
        """Whether each row has one of these values."""
        wanted = set(values)
        flags: Column = np.array([value in wanted for value in self.labels[label]], bool)
        return flags[self.columns[label]]

    def distinct(self, label: str) -> list[Any]:
        found: list[Any] = self.labels[label][np.unique(self.columns[label])].tolist()
        return found

    def groups(self, *names: str) -> tuple[Column, Column]:
        """Each group's first row, and each row's group. Groups are in the order of their values."""
        key = np.zeros(len(self), np.intp)
        for name in names:
            column = self.columns[name]
            ranks = column if name in self.labels else np.unique(column, return_inverse=True)[1]
            span = int(ranks.max(initial=0)) + 1
            if int(key.max(initial=0)) * span >= 2**62:
                key = np.unique(key, return_inverse=True)[1]
            key = key * span + ranks
        return np.unique(key, return_index=True, return_inverse=True)[1:]

    def split(self, *names: str) -> Iterator[tuple[tuple[Any, ...], "Frame"]]:
        """Each group's values and its rows, which keep their order."""
        firsts, group = self.groups(*names)
        keys = self.take(firsts).values(*names)
        return zip(keys, map(self.take, members(group, len(firsts))), strict=True)

    def values(self, *names: str) -> list[tuple[Any, ...]]:
        """A tuple for each row."""
        columns = [self[name].tolist() for name in names]
        return list(zip(*columns, strict=True)) if names else [()] * len(self)


def members(group: Column, count: int) -> list[Column]:
    """The rows of each of `count` groups."""
    ends = np.bincount(group, minlength=count).cumsum()
    return np.split(np.argsort(group, kind="stable"), ends)[:-1]


def means(values: Column, group: Column, count: int) -> Column:
    """Of each group's known values. Sums are exact, so the order of the rows does not show."""
    known = ~np.isnan(values)
    values, group = values[known], group[known]
    sizes = np.bincount(group, minlength=count)
    sums: Column = np.bincount(group, values, count).astype(float)
    if (sizes > 2).any() and (values % 1).any():  # Other sums are exact as they are.
        listed, ends = values[np.argsort(group)].tolist(), sizes.cumsum()
        for each in np.flatnonzero(sizes > 2).tolist():
            sums[each] = math.fsum(listed[ends[each] - sizes[each] : ends[each]])
    with np.errstate(invalid="ignore"):
        sums /= sizes
    return sums


def integers(lists: Iterable[str | None]) -> Column:
    """From texts that list them with commas between."""
    return np.fromstring(",".join(filter(None, lists)), np.int64, sep=",")
