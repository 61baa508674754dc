"""Arithmetic over rows in which a value that was not recorded is None."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from operator import itemgetter
from typing import Any, TypeVar

Record = dict[str, Any]
_Item = TypeVar("_Item")


def total(values: Iterable[Any]) -> Any:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return math.fsum(known) / len(known) if known else None


def grouped(
    items: Iterable[_Item], key: Callable[[_Item], tuple[Any, ...]]
) -> dict[tuple[Any, ...], list[_Item]]:
    """Groups in the order of their keys, None last, so that the order of ingest does not show."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return {each: groups[each] for each in ascending(groups)}


def ascending(values: Collection[Any]) -> list[Any]:
    """Values or tuples of them in order, with None last."""

    def key(value: Any) -> Any:
        return list(map(key, value)) if isinstance(value, tuple) else (value is None, value)

    known = [value for value in values if value is not None]
    try:
        known.sort()  # It is far faster, and agrees unless None meets a value.
    except TypeError:
        known.sort(key=key)
    return known + [None] * (len(values) - len(known))


def values_of(*columns: str) -> Callable[[Record], tuple[Any, ...]]:
    if len(columns) > 1:
        return itemgetter(*columns)
    if not columns:
        return lambda record: ()
    (column,) = columns
    return lambda record: (record[column],)
