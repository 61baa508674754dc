"""One side against another, over pairs that share everything else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracestore.errors import warn
from tracestore.query import arrow
from tracestore.query.frame import Column, Frame, means, members
from tracestore.query.records import Record, mean
from tracestore.query.statistics import (
    Clusters,
    Estimate,
    holm,
    sign_flip_test,
    sign_test,
    warn_if_few,
)

COLUMNS = arrow.declare(
    "pairs:integer unpaired:integer wins:integer losses:integer ties:integer score_a:real "
    "score_b:real delta:real ci_low:real ci_high:real p_value:real output_tokens_a:integer "
    "output_tokens_b:integer clusters:integer predicted_delta:real sign_test_p:real "
    "p_adjusted:real"
)
_ROUNDING = 1e-12  # means of draws that differ by less are equal


@dataclass(frozen=True)
class Side:
    """One side's draws. Each method gives a value for each pair."""

    draws: Frame
    pair: Column
    """Of each draw."""

    @cached_property
    def first(self) -> Frame:
        return self.draws.take(np.unique(self.pair, return_index=True)[1])

    def mean(self, column: str) -> Column:
        return means(self.draws[column], self.pair, len(self.first))

    def branches(self) -> list[list[str]]:
        names = self.draws["branch"]
        return [names[rows].tolist() for rows in members(self.pair, len(self.first))]


@dataclass(frozen=True)
class Pairs:
    """The pairs of one row of a comparison."""

    values: Record
    """Of the columns that the comparison is split by."""
    a: Side
    b: Side
    unpaired: list[str]

    def __len__(self) -> int:
        return len(self.a.first)

    @cached_property
    def differences(self) -> Column:
        differences = self.a.mean("score") - self.b.mean("score")
        return np.where(abs(differences) < _ROUNDING, 0.0, differences)


def match(draws: Frame, key: Sequence[str], split: Sequence[str] = ()) -> list[Pairs]:
    """Pair the draws that agree on `key`. A pair has the `part` of its A side.

    A draw has `is_a`, `branch`, `score`, `output_tokens`, `predicted_delta`, `weight` and
    `cluster`. With `split` it has a `part`, the tuple of its values of those columns.
    """
    unscored = np.isnan(draws["score"])
    _left_out(draws["branch"][unscored].tolist(), "with no score")
    draws = draws.take(~unscored)
    firsts, shared = draws.groups(*key)
    draws, is_a = draws.with_columns(shared=shared), draws["is_a"]
    has_a, has_b = (np.bincount(shared[side], minlength=len(firsts)) > 0 for side in (is_a, ~is_a))
    # A draw of B stands for a pair only where it has no partner.
    leading, b = draws.take(is_a | ~has_a[shared]), draws.take(~is_a)
    parts = [(part, own) for (part,), own in leading.split("part")] if split else [((), leading)]
    found = []
    for part, own in parts:
        is_paired = (has_a & has_b)[own["shared"]]
        a, alone = own.take(is_paired), own.take(~is_paired)
        pairs = np.unique(a["shared"])
        sides = _side(a, pairs), _side(b.take(np.isin(b["shared"], pairs)), pairs)
        unpaired = alone["branch"][np.argsort(alone["shared"], kind="stable")].tolist()
        found.append(Pairs(dict(zip(split, part, strict=True)), *sides, unpaired))
    return found


def _side(draws: Frame, pairs: Column) -> Side:
    return Side(draws, np.searchsorted(pairs, draws["shared"]))


def judge(parts: Sequence[Pairs]) -> list[Record]:
    """A row for each part, with p-values adjusted for the number of rows."""
    alone = [name for pairs in parts for name in pairs.unpaired]
    _left_out(alone, "unpaired, with no scored partner on the other side")
    judged = list(map(_judge, parts))
    warn_if_few(estimate for _, estimate in judged)
    adjusted = holm([row.get("p_value") for row, _ in judged])
    return [
        pairs.values | row | {"p_adjusted": p}
        for pairs, (row, _), p in zip(parts, judged, adjusted, strict=True)
    ]


def _judge(pairs: Pairs) -> tuple[Record, Estimate]:
    differences = pairs.differences
    # In a sampled table, a pair is seen only if both of its cells were chosen.
    weights = pairs.a.first["weight"] * pairs.b.first["weight"]
    clusters = Clusters.of(differences, pairs.a.first.columns["cluster"], weights)
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    row: Record = {"pairs": len(pairs), "unpaired": len(pairs.unpaired)}
    row |= {"wins": wins, "losses": losses, "ties": len(pairs) - wins - losses}
    estimate = clusters.bootstrap()
    row |= {"delta": estimate.mean, "ci_low": estimate.low, "ci_high": estimate.high}
    row["clusters"] = len(clusters)
    if not len(pairs):
        return row, estimate
    row |= {"p_value": sign_flip_test(clusters.sums), "sign_test_p": sign_test(wins, losses)}
    promised = []
    for name, side in ("a", pairs.a), ("b", pairs.b):
        scores, tokens = side.mean("score") * weights, _known(side.mean("output_tokens"))
        row[f"score_{name}"] = math.fsum(scores.tolist()) / math.fsum(weights.tolist())
        row[f"output_tokens_{name}"] = round(sum(tokens)) if tokens else None
        promised.append(mean(_known(side.first["predicted_delta"])))
    if promised != [None, None]:
        row["predicted_delta"] = (promised[0] or 0.0) - (promised[1] or 0.0)
    return row, estimate


def _known(values: Column) -> list[float]:
    known: list[float] = values[~np.isnan(values)].tolist()
    return known


def _left_out(branches: Sequence[str], reason: str) -> None:
    if branches:
        more = " and others" * (len(branches) > 1)
        warn(f"left out {len(branches):,} {reason}: {branches[0]}{more}.")
