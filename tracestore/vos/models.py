"""Fitted value functions as plain numbers, so that no library upgrade can change a prediction."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tracestore.vos.arrays import Floats, Ints
from tracestore.vos.features import features
from tracestore.vos.study import Mode, Study

_BLOCK = 256  # rows at a time, so that the work stays in the processor's cache


@dataclass(frozen=True)
class Linear:
    intercept: float
    coefficients: Floats

    def predict(self, rows: Floats) -> Floats:
        # A matrix product would round one row differently alone than in a batch.
        result: Floats = np.multiply(rows, self.coefficients, order="C").sum(axis=1)
        return result + self.intercept


@dataclass(frozen=True)
class Trees:
    """A sum of complete binary trees, one per row of each array.

    Node n sends a row to node 2n+1 if its feature is at most the threshold, and else to 2n+2.
    """

    intercept: float
    feature: Ints
    threshold: Floats
    leaf: Floats

    def predict(self, rows: Floats) -> Floats:
        trees, inner = self.feature.shape
        first = np.arange(trees) * inner
        result = np.empty(len(rows))
        for start in range(0, len(rows), _BLOCK):
            block = np.ascontiguousarray(rows[start : start + _BLOCK])
            offset = np.arange(len(block))[:, None] * block.shape[1]
            node = np.zeros((len(block), trees), dtype=np.intp)
            for _ in range(inner.bit_length()):
                at = first + node
                right = block.take(offset + self.feature.take(at)) > self.threshold.take(at)
                node = 2 * node + 1 + right
            leaves = self.leaf.take(first + np.arange(trees) + node - inner)
            result[start : start + _BLOCK] = leaves.sum(axis=1)
        return result + self.intercept


@dataclass(frozen=True)
class ValueFunction:
    """A regression per arm, on the features of these signals."""

    mode: Mode
    signals: tuple[str, ...]
    means: Floats
    models: Mapping[str, Linear | Trees]

    def __call__(self, study: Study) -> Floats:
        """A row per step and a column per arm."""
        return self.of_signals(study.using(self.signals).steps.values, study.runs.length)

    def of_signals(self, values: Floats, lengths: Ints) -> Floats:
        return self.of_features(features(values, lengths, self.mode, self.means))

    def of_features(self, rows: Floats) -> Floats:
        return np.column_stack([model.predict(rows) for model in self.models.values()])
