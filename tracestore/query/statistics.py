"""Means, intervals and tests in which the unit of evidence is a cluster, such as a task.

`scipy.stats` takes a second to import, so each function loads what it needs.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tracestore.errors import warn
from tracestore.text import and_more, counted

Floats = NDArray[np.float64]

RESAMPLES = 10_000
LEVEL = 0.05
ENOUGH_CLUSTERS = 10
_ENOUGH_FREEDOM = 9
_MOST_RESAMPLED = 500  # clusters; beyond this the bootstrap is slow, and gives the t interval
_MOST_ENUMERATED = 10  # clusters whose every choice of signs is tried
_DRAWS_AT_ONCE = 2_000_000
_ROUNDING, _TIE = 1e-12, 5e-10


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval, which needs two clusters."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None
    clusters: int = 0
    too_few: bool = False
    """Whether it rests on so few clusters that the interval may not hold."""


@dataclass(frozen=True)
class Clusters:
    """Each cluster's weighted sum of values, and its sum of weights."""

    sums: Floats
    sizes: Floats

    @classmethod
    def of(
        cls, values: ArrayLike, clusters: Iterable[Hashable], weights: ArrayLike | None = None
    ) -> "Clusters":
        place = _in_order_seen(clusters)
        weight = np.ones(len(place)) if weights is None else np.asarray(weights, float)
        sums = np.bincount(place, weight * np.asarray(values, float))
        return cls(sums.astype(float), np.bincount(place, weight).astype(float))

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def mean(self) -> float:
        return math.fsum(self.sums) / math.fsum(self.sizes)

    @property
    def residuals(self) -> Floats:
        """Each cluster's pull on the mean."""
        pulls: Floats = (self.sums - self.mean * self.sizes) / self.sizes.sum()
        return np.where(abs(pulls) < _ROUNDING, 0.0, pulls)

    @property
    def error(self) -> float:
        """The jackknife standard error, which holds up when clusters differ in size."""
        without = self.residuals / np.fmax(1 - self.sizes / self.sizes.sum(), _ROUNDING)
        return math.sqrt((len(self) - 1) * without.var())

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom: few, if a few clusters hold most of the variance."""
        squares = self.residuals**2
        unevenness = len(self) * float(squares.var())
        most = len(self) - 1.0
        return min(most, 2 * float(squares.sum()) ** 2 / unevenness) if unevenness else most

    def reach(self, error: float | None = None, level: float = LEVEL) -> float:
        """Half the width of the t interval."""
        from scipy.special import stdtrit

        quantile = float(stdtrit(self.freedom, 1 - level / 2))
        return quantile * (self.error if error is None else error)

    def t_interval(self) -> Estimate:
        if len(self) < 2:
            return self._estimate(None, None)
        reach = self.reach()
        return self._estimate(self.mean - reach, self.mean + reach)

    def share_interval(self) -> Estimate:
        """Wilson's interval, at the size of a simple sample that would be as precise."""
        if len(self) < 2:
            return self._estimate(None, None)
        share, error = min(1.0, max(0.0, self.mean)), self.error
        size = share * (1 - share) / error**2 if error and 0 < share < 1 else len(self)
        pull = self.reach(1.0) ** 2 / size
        middle = (share + pull / 2) / (1 + pull)
        reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        low, high = (round(end, 12) + 0.0 for end in (middle - reach, middle + reach))
        return self._estimate(low, high)

    def bootstrap(self, resamples: int = RESAMPLES, error: float | None = None) -> Estimate:
        """The expanded percentile interval, from resampling whole clusters with a fixed seed.

        Plain percentiles are too narrow for few clusters, so it takes those that would give the
        t interval's width to normal data. `error` stands in for the jackknife's.
        """
        if len(self) < 2:  # One cluster resamples only to itself, which would claim certainty.
            return self._estimate(None, None)
        reach, spread = self.reach(error), float(np.linalg.norm(self.residuals))
        if len(self) > _MOST_RESAMPLED or not spread:
            return self._estimate(self.mean - reach, self.mean + reach)
        from scipy import stats

        low, high = stats.bootstrap(
            # Sorted, so that the order in which the clusters came does not show.
            (np.lexsort((self.sums.round(9), self.sizes.round(9))),),
            lambda drawn, axis: self.sums[drawn].sum(axis) / self.sizes[drawn].sum(axis),
            n_resamples=resamples,
            batch=_DRAWS_AT_ONCE // len(self),
            confidence_level=min(math.erf(reach / spread / math.sqrt(2)), 1 - _ROUNDING),
            method="percentile",
            rng=0,
        ).confidence_interval
        return self._estimate(float(low), float(high))

    def _estimate(self, low: float | None, high: float | None) -> Estimate:
        if not len(self):
            return Estimate()
        too_few = len(self) < ENOUGH_CLUSTERS or self.freedom < _ENOUGH_FREEDOM
        # An interval of no width claims a certainty that no number of tasks can give.
        return Estimate(self.mean, low, high, len(self), too_few or low == high)


def _in_order_seen(clusters: Iterable[Hashable]) -> NDArray[np.intp]:
    """Each item's cluster, numbered from 0."""
    if isinstance(clusters, np.ndarray) and clusters.dtype.kind == "i":
        _, firsts, place = np.unique(clusters, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[place]
    places: dict[Hashable, int] = {}
    return np.array([places.setdefault(each, len(places)) for each in clusters], np.intp)


def cluster_of(row: Mapping[str, Any]) -> tuple[Any, ...]:
    return row["benchmark"], row["task"] if row["group"] is None else row["group"]


def clustered_mean(
    values: ArrayLike,
    clusters: Iterable[Hashable],
    weights: ArrayLike | None = None,
    *,
    share: bool = False,
) -> Estimate:
    """A weighted mean and its interval. A `share` and its interval lie between 0 and 1."""
    summed = Clusters.of(values, clusters, weights)
    return summed.share_interval() if share else summed.t_interval()


def warn_if_few(estimates: Iterable[Estimate], names: Sequence[str] = ()) -> None:
    """A warning for each cause among the figures of a table, which `names` may tell apart."""
    made = [(each, name) for each, name in zip_longest(estimates, names) if each.clusters]
    doubted = [(each.clusters, name) for each, name in made if each.too_few]
    for enough in False, True:
        if few := [each for each in doubted if (each[0] >= ENOUGH_CLUSTERS) == enough]:
            listed = and_more([name for _, name in few], 12) if names else counted(len(few), "row")
            place = f" for {listed}" * (len(few) < len(made))
            warn(f"too few tasks{place}: {why_too_few(min(clusters for clusters, _ in few))}")


def why_too_few(clusters: int) -> str:
    if clusters < ENOUGH_CLUSTERS:
        return (
            f"with only {counted(clusters, 'cluster')} (group, or else task), an interval may be "
            f"too narrow. It takes at least {ENOUGH_CLUSTERS}."
        )
    return "only a handful of them differ from the rest, so an interval may mislead."


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value, which is also McNemar's. 1 if no pair differs."""
    from scipy.special import bdtr

    # Rounding keeps a binary fraction such as 1/64 exact.
    return min(1.0, float(f"{2 * bdtr(min(wins, losses), wins + losses, 0.5):.14g}"))


def sign_flip_test(sums: ArrayLike) -> float:
    """The two-sided p-value from flipping the signs of whole clusters' summed differences."""
    sums = np.asarray(sums, float)
    sums = np.sort(sums[abs(sums) > _ROUNDING])
    if not len(sums) or np.allclose(abs(sums), abs(sums[0]), atol=0):
        return sign_test(int((sums > 0).sum()), int((sums < 0).sum()))
    sums /= abs(sums).max()
    total = sums.sum()

    def as_extreme(kept: NDArray[Any]) -> int:
        """Each row says which sums keep their signs. Ties must survive rounding errors."""
        return int((abs(2 * np.einsum("ij,j", kept, sums) - total) > abs(total) - _TIE).sum())

    if len(sums) <= _MOST_ENUMERATED:
        every = np.array(list(product((0, 1), repeat=len(sums))), np.uint8)
        return as_extreme(every) / len(every)
    random, batch = np.random.default_rng(0), 1 + _DRAWS_AT_ONCE // len(sums)
    count = 1  # The observed signs are one of the resamples.
    for done in range(1, RESAMPLES, batch):
        drawn = random.bytes(min(batch, RESAMPLES - done) * len(sums))
        count += as_extreme(np.frombuffer(drawn, np.uint8).reshape(-1, len(sums)) >> 7)
    return count / RESAMPLES


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjustment: the chance of any false alarm among them all stays within the level."""
    adjusted: list[float | None] = [None] * len(p_values)
    ranked = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    highest = 0.0
    for rank, (p, place) in enumerate(ranked):
        adjusted[place] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return adjusted


def detectable(deviation: float, clusters: int, power: float = 0.8) -> float:
    """The least mean difference that a test finds with this power, given one cluster's spread."""
    from scipy.special import stdtrit

    quantiles = stdtrit(clusters - 1, [1 - LEVEL / 2, power])
    return float(quantiles.sum()) * deviation / math.sqrt(clusters)
