"""Fourteen estimators of one step's uncertainty. Higher means more uncertain.

A signal's name carries its fidelity: `mean_entropy` comes from whole distributions, and
`mean_entropy@5` from the top five alternatives of each token. What cannot be computed is absent.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tracestore.errors import InputError
from tracestore.vos.arrays import Bools, Floats

__all__ = ["censored_tokens", "from_distributions", "from_logprobs", "from_self_evaluation"]

Logprobs = Sequence[Mapping[str, Any]]

FAMILIES = {
    "probability": ("seq_nll", "mean_nll", "max_nll", "margin"),
    "entropy": (
        "mean_entropy",
        "max_entropy",
        "varentropy",
        "renyi",
        "fisher_rao",
        "self_certainty",
    ),
    "pmi": ("pmi", "cpmi"),
    "self-evaluation": ("p_true", "verbal"),
}
ESTIMATORS = tuple(name for names in FAMILIES.values() for name in names)

_NEED_DISTRIBUTION = frozenset({*FAMILIES["entropy"], "cpmi"})
_OUTSIDE_TOP = -9999.0  # OpenAI's mark for a token too unlikely to report
_ROUNDING = 1e-12  # a tail this small is the rounding error of a sum
_CPMI_WEIGHT, _CPMI_ENTROPY = 3.599, 0.0656
_NUMBER = r"(?P<number>\d+(?:\.\d+)?|\.\d+)(?!\d|[.,]\d|e-?\d)"
_SCALE = r"\s*(?:(?P<percent>%|percent)|(?:/|out of)\s*(?P<scale>\d+))?"
_LABELLED = re.compile(r"confidence(?:\s+(?:score|level))?(?:\s+(?:is|of))?[\s:=>*\"']*", re.I)
_STATED = re.compile(_NUMBER + _SCALE, re.I)


def estimator(signal: str) -> str:
    """The name without its fidelity: `renyi` for `renyi@5`. Other names stay as they are."""
    base, _, k = signal.rpartition("@")
    return base if base in _NEED_DISTRIBUTION and k.isdecimal() else signal


def fidelity(signal: str) -> str | None:
    """`full` or `top-K`, or None for a signal that is the same at every fidelity."""
    if estimator(signal) != signal:
        return f"top-{signal.rpartition('@')[2]}"
    return "full" if signal in _NEED_DISTRIBUTION else None


def family(signal: str) -> str:
    """The signal's family; `custom` for a user's own."""
    return next((key for key, names in FAMILIES.items() if estimator(signal) in names), "custom")


def check_top_k(top_k: int | None) -> None:
    if top_k is not None and top_k < 1:
        raise InputError(f"top-k is a number of alternatives, 1 or more, not {top_k}.")


def from_distributions(
    logits: ArrayLike, sampled: ArrayLike, context_free: ArrayLike | None = None
) -> dict[str, float]:
    """Full-fidelity signals from a local model.

    `logits` has a row per generated token (log-probabilities do as well), and `sampled` the
    index chosen in each. `context_free`, which `pmi` and `cpmi` need, has each sampled token's
    log-probability given only the step's earlier tokens; the first has none and counts as 0.
    """
    scores, chosen = np.asarray(logits, dtype=np.float64), np.asarray(sampled, dtype=np.intp)
    if scores.size == 0 and chosen.size == 0:
        return {}
    if scores.ndim != 2 or chosen.shape != scores.shape[:1]:
        raise InputError(
            f"logits of shape {scores.shape} do not fit sampled tokens of shape {chosen.shape}. "
            "Give one row of logits and one token index for each generated token."
        )
    if chosen.min() < 0 or chosen.max() >= scores.shape[1]:
        raise InputError(f"sampled token indices must lie between 0 and {scores.shape[1] - 1}")
    log_p = _normalized(scores)
    p = np.exp(log_p)
    picked = log_p[np.arange(len(chosen)), chosen]
    entropy = _entropy(log_p)
    return _finite(
        _likelihood(picked)
        | _margin(p)
        | {"mean_entropy": entropy.mean(), "max_entropy": entropy.max()}
        | _shape(log_p, np.ones(log_p.shape, dtype=np.bool_))
        | _pmi(picked, context_free, entropy, "")
    )


def from_logprobs(
    logprobs: Logprobs | None, context_free: ArrayLike | None = None, *, top_k: int | None = None
) -> dict[str, float]:
    """Signals from OpenAI's list of `{logprob, top_logprobs}`, using at most `top_k` of each.

    `mean_entropy@k` and `max_entropy@k` are lower bounds, which count the tail as one token.
    The rest of that family describe the renormalised top k, and estimate nothing beyond it.
    """
    check_top_k(top_k)
    if not logprobs:
        return {}
    listed = [_alternatives(token) for token in logprobs]
    picked = np.array([_sampled(*pair) for pair in zip(logprobs, listed, strict=True)])
    values = _likelihood(picked)
    k = min(_requested(picked, listed), top_k or math.inf)
    if k == 0:
        return _finite(values | _pmi(picked, context_free, None, ""))

    log_p = np.full((len(listed), int(k)), -np.inf)
    for row, alternatives in zip(log_p, listed, strict=True):
        row[: len(alternatives)] = alternatives[: len(row)]
    present = np.isfinite(log_p)
    log_p, present = log_p[present[:, 0]], present[present[:, 0]]
    p = np.exp(log_p)
    tail = np.maximum(0.0, 1 - p.sum(axis=1))
    entropy = _entropy(log_p) - tail * np.log(np.where(tail > 0, tail, 1.0))
    top_only = {"mean_entropy": entropy.mean(), "max_entropy": entropy.max()}
    if k > 1:
        values |= _margin(p)
        top_only |= _shape(_normalized(log_p), present)
    values |= {f"{name}@{k}": value for name, value in top_only.items()}
    every_token = entropy if len(entropy) == len(picked) else None
    return _finite(values | _pmi(picked, context_free, every_token, f"@{k}"))


def censored_tokens(logprobs: Logprobs | None) -> int:
    """How many sampled tokens were too unlikely to report, and count at their upper bound."""
    return sum(
        _is_censored(token.get("logprob")) and bool(_alternatives(token))
        for token in logprobs or ()
    )


def from_self_evaluation(
    p_true: float | None = None, confidence: str | float | None = None
) -> dict[str, float]:
    """Signals from the probability of the answer "True", and from a stated confidence.

    `confidence` is a number from 0 to 1, or the model's text: `0.8`, `80%`, `Confidence: 8/10`.
    """
    values = {}
    if p_true is not None and not math.isnan(p_true):
        if not 0 <= p_true <= 1 + 1e-6:
            raise InputError(f"p_true is a probability from 0 to 1, not {p_true}")
        values["p_true"] = abs(math.log(min(1.0, max(p_true, math.ulp(0.0)))))
    stated = _stated_confidence(confidence) if isinstance(confidence, str) else confidence
    if stated is not None and 0 <= stated <= 1:
        values["verbal"] = 1.0 - stated
    return values


def of_step(events: Iterable[Mapping[str, Any]], *, top_k: int | None = None) -> dict[str, float]:
    """The signals of an action and its annotations. Later ones win, and a null withdraws one.

    The action's `logprobs` supply what was not recorded, but add no top-k signals to a step
    that has full ones. With `top_k`, recorded signals of any other fidelity are left out.
    """
    derived: dict[str, float] = {}
    recorded: dict[str, float | None] = {}
    for event in events:
        derived |= from_logprobs(event.get("logprobs"), top_k=top_k)
        recorded |= event.get("signals") or {}
    if top_k:
        recorded = {n: v for n, v in recorded.items() if fidelity(n) in (None, f"top-{top_k}")}
    elif derived and any(fidelity(n) == "full" for n, v in recorded.items() if v is not None):
        derived = {name: value for name, value in derived.items() if fidelity(name) is None}
    return _finite({**derived, **recorded})


def _finite(values: Mapping[str, Any]) -> dict[str, float]:
    return {n: float(v) for n, v in values.items() if v is not None and math.isfinite(v)}


def _normalized(scores: Floats) -> Floats:
    shifted: Floats = scores - scores.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def _entropy(log_p: Floats) -> Floats:
    entropy: Floats = -(np.exp(log_p) * np.where(np.isneginf(log_p), 0.0, log_p)).sum(axis=1)
    return entropy


def _likelihood(picked: Floats) -> dict[str, float]:
    return {"seq_nll": -picked.sum(), "mean_nll": -picked.mean(), "max_nll": -picked.min()}


def _margin(p: Floats) -> dict[str, float]:
    if p.shape[1] < 2:
        return {}
    second, first = np.partition(p, -2, axis=1)[:, -2:].T
    return {"margin": (1 - first + second).mean()}


def _shape(log_p: Floats, present: Bools) -> dict[str, float]:
    """The estimators that depend on the vocabulary: the entries of each row that are present."""
    size = present.sum(axis=1)
    deviation = np.where(np.isneginf(log_p), 0.0, log_p + _entropy(log_p)[:, None])
    overlap = np.exp(_normalized(log_p / 2) / 2).sum(axis=1)
    return {
        "varentropy": (np.exp(log_p) * deviation**2).sum(axis=1).mean(),
        "renyi": (2 * np.log(overlap) - np.log(size)).mean(),
        "fisher_rao": -(2 / np.pi * np.arccos(np.minimum(1, overlap / np.sqrt(size)))).mean(),
        "self_certainty": (log_p.sum(axis=1, where=present) / size + np.log(size)).mean(),
    }


def _pmi(
    picked: Floats, context_free: ArrayLike | None, entropy: Floats | None, suffix: str
) -> dict[str, float]:
    if context_free is None:
        return {}
    alone = np.array(context_free, dtype=np.float64)
    if alone.shape != picked.shape:
        raise InputError(
            f"context_free has {alone.size} values for {picked.size} tokens. Give one for each."
        )
    alone[0] = 0.0
    values = {"pmi": (alone - picked).mean()}
    if entropy is not None:
        values["cpmi" + suffix] = (
            _CPMI_WEIGHT * alone * (entropy >= _CPMI_ENTROPY) - picked
        ).mean()
    return values


def _is_censored(logprob: Any) -> bool:
    return logprob is not None and logprob <= _OUTSIDE_TOP


def _alternatives(token: Mapping[str, Any]) -> list[float]:
    listed = (entry.get("logprob") for entry in token.get("top_logprobs") or ())
    return sorted(v for v in listed if isinstance(v, int | float) and v > _OUTSIDE_TOP)[::-1]


def _sampled(token: Mapping[str, Any], alternatives: list[float]) -> float:
    logprob = token.get("logprob")
    if not _is_censored(logprob):
        return math.nan if logprob is None else float(logprob)
    if not alternatives:
        return math.nan
    tail = 1 - sum(map(math.exp, alternatives))
    return min(alternatives[-1], math.log(tail)) if tail > _ROUNDING else alternatives[-1]


def _requested(picked: Floats, listed: list[list[float]]) -> int:
    """The k that was asked for. Some servers return fewer, and some append the sampled token."""
    lists = [(logprob, top) for logprob, top in zip(picked, listed, strict=True) if top]
    plain = [len(top) for logprob, top in lists if logprob != top[-1]]
    return max(plain) if plain else min((len(top) for _, top in lists), default=0)


def _stated_confidence(text: str) -> float | None:
    labelled = (_STATED.match(text, label.end()) for label in _LABELLED.finditer(text))
    found = [match for match in labelled if match]
    if (match := found[-1] if found else _STATED.fullmatch(text.strip().rstrip("."))) is None:
        return None
    scale = 100 if match["percent"] else float(match["scale"] or 1)
    return float(match["number"]) / scale if scale else None
