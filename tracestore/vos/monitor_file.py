"""The file that holds monitors: JSON with only names and numbers, checked as it is read.

A pickle would run code when it is opened, and would tie the file to one release of scikit-learn.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from typing import Annotated, Literal, TypedDict

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tracestore.errors import InputError
from tracestore.files import expanded, holds_store, replacing
from tracestore.vos.features import feature_names
from tracestore.vos.models import Linear, Trees, ValueFunction
from tracestore.vos.study import Mode
from tracestore.vos.trigger import Rule, Threshold, Trigger

_FORMAT = 1
_UNBOUNDED = {"never": math.inf, "always": -math.inf}


class Fields(TypedDict):
    """The attributes of a `Monitor`."""

    value_function: ValueFunction
    trigger: Trigger
    required_signals: tuple[str, ...]
    benchmark: str | None
    agent: str | None
    tasks: tuple[str, ...]
    expected_gain: float | None
    digest: str | None
    versions: Mapping[str, str]
    gain_interval: tuple[float, float] | None


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Header(_Part):
    tracestore_monitor: int


class _Linear(_Part):
    kind: Literal["linear"] = "linear"
    intercept: float
    coefficients: list[float]


class _Trees(_Part):
    kind: Literal["trees"] = "trees"
    intercept: float
    feature: list[list[Annotated[int, Field(ge=0, lt=2**31)]]]
    threshold: list[list[float]]
    leaf: list[list[float]]


class _Trigger(_Part):
    threshold: Threshold
    alpha: float
    tau: float | Literal["never", "always"]
    successes: int
    confidence: float | None


class _Monitor(_Part):
    versions: dict[str, str]
    digest: str | None
    benchmark: str | None
    agent: str | None
    mode: Mode
    trigger: _Trigger
    expected_gain: float | None
    gain_interval: tuple[float, float] | None = None
    means: dict[str, float] = Field(min_length=1)
    required: list[str]
    features: list[str]
    tasks: list[str]
    models: dict[str, Annotated[_Linear | _Trees, Field(discriminator="kind")]] = Field(
        min_length=1
    )


class _File(_Header):
    monitors: list[_Monitor] = Field(min_length=1)


def _document(monitor: Fields) -> _Monitor:
    words = {value: word for word, value in _UNBOUNDED.items()}
    function, tau = monitor["value_function"], monitor["trigger"].tau
    return _Monitor(
        versions=dict(monitor["versions"]),
        digest=monitor["digest"],
        benchmark=monitor["benchmark"],
        agent=monitor["agent"],
        mode=function.mode,
        trigger=_Trigger.model_validate(asdict(monitor["trigger"]) | {"tau": words.get(tau, tau)}),
        expected_gain=monitor["expected_gain"],
        gain_interval=monitor["gain_interval"],
        means=dict(zip(function.signals, function.means.tolist(), strict=True)),
        required=list(monitor["required_signals"]),
        features=feature_names(function.signals, function.mode),
        tasks=list(monitor["tasks"]),
        models={arm: _stored(model) for arm, model in function.models.items()},
    )


def write(monitors: Sequence[Fields], path: str | PathLike[str]) -> None:
    document = _File(tracestore_monitor=_FORMAT, monitors=list(map(_document, monitors)))
    target = expanded(path)
    try:
        if holds_store(str(target)) or (target.exists() and not target.is_file()):
            problem = "cannot write the monitor over a store, folder or device. Name another file."
            raise InputError(problem, str(path))
        with replacing(target) as draft:
            draft.write_text(document.model_dump_json() + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write the monitor: {error.strerror}.", str(path)) from None


def read(path: str | PathLike[str]) -> list[Fields]:
    try:
        text = expanded(path).read_bytes()
        if (found := _Header.model_validate_json(text).tracestore_monitor) != _FORMAT:
            problem = f"this monitor has format {found}, not {_FORMAT}. Upgrade tracestore."
            raise InputError(problem, str(path))
        return [_fields(each) for each in _File.model_validate_json(text).monitors]
    except OSError as error:
        problem = f"cannot read the monitor: {error.strerror}"
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        problem = f"not a monitor, or a damaged one ({place}{': ' * bool(place)}{first['msg']})"
    except ValueError as error:
        problem = f"a damaged monitor ({error})"
    raise InputError(f"{problem}. `tracestore vos train -o FILE` writes one.", str(path))


def _stored(model: Linear | Trees) -> _Linear | _Trees:
    plain = {name: np.asarray(value).tolist() for name, value in asdict(model).items()}
    return _Linear(**plain) if isinstance(model, Linear) else _Trees(**plain)


def _fields(file: _Monitor) -> Fields:
    signals, stored = tuple(file.means), file.trigger
    if file.features != feature_names(signals, file.mode):
        raise ValueError("its features do not follow from its signals")
    try:
        Rule(stored.threshold, stored.alpha, stored.confidence)
    except InputError as error:
        raise ValueError(error.problem.rstrip(".")) from None
    tau = _UNBOUNDED[stored.tau] if isinstance(stored.tau, str) else stored.tau
    models = {arm: _model(file.models[arm], len(file.features)) for arm in sorted(file.models)}
    return Fields(
        value_function=ValueFunction(
            file.mode, signals, np.array(list(file.means.values())), models
        ),
        trigger=Trigger(stored.threshold, stored.alpha, tau, stored.successes, stored.confidence),
        required_signals=tuple(file.required),
        tasks=tuple(file.tasks),
        gain_interval=file.gain_interval,
        benchmark=file.benchmark,
        agent=file.agent,
        expected_gain=file.expected_gain,
        digest=file.digest,
        versions=file.versions,
    )


def _model(stored: _Linear | _Trees, width: int) -> Linear | Trees:
    if isinstance(stored, _Linear):
        if len(stored.coefficients) != width:
            raise ValueError(f"{len(stored.coefficients)} coefficients for {width} features")
        return Linear(stored.intercept, np.array(stored.coefficients))
    feature = np.array(stored.feature, dtype=np.intp, ndmin=2)
    threshold, leaf = np.array(stored.threshold), np.array(stored.leaf)
    trees, inner = feature.shape
    complete = inner > 0 and (inner + 1).bit_count() == 1
    if not complete or threshold.shape != feature.shape or leaf.shape != (trees, inner + 1):
        raise ValueError("its trees are not complete")
    if feature.max() >= width:
        raise ValueError(f"a tree uses feature {feature.max()} of {width}")
    return Trees(stored.intercept, feature, threshold, leaf)
