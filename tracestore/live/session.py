"""One branch in the making: its events, and the only way in which it reaches a model."""

import dataclasses
import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from tracestore.errors import TracestoreError
from tracestore.live.cache import Replies, request_key, tokens
from tracestore.live.plugins import conforming
from tracestore.live.protocols import Model, Reply, Request, SetupError
from tracestore.live.world import MismatchError
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store


class Stopped(BaseException):
    """The sweep is ending, so the branch is dropped and its answers wait in the cache.

    It is no `Exception`, so that no handler for a model's faults takes it for one.
    """


class Models:
    """A study's models by name, each built when first asked, behind one cache and one budget."""

    def __init__(
        self,
        factories: Mapping[str, Callable[[], Model]],
        cache: Replies,
        budget: int | None = None,
    ) -> None:
        self._factories, self.cache, self._budget = dict(factories), cache, budget
        self._built: dict[str, Model] = {}
        self._building = threading.Lock()
        self._listing = threading.Lock()
        self._in_flight: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self.stop = threading.Event()

    def __getitem__(self, name: str) -> Model:
        if name not in self._factories:
            raise SetupError(f"no model is named {name!r}. Add a [models.{name}] table.")
        with self._building:
            if name not in self._built:
                try:
                    self._built[name] = conforming("model", self._factories[name]())
                except Exception as error:
                    raise SetupError(f"[models.{name}]: {describe(error)}") from error
            return self._built[name]

    def __contains__(self, name: str) -> bool:
        return name in self._factories

    def offer(self, name: str, factory: Callable[[], Model]) -> None:
        """Adds a model that no table describes, such as the one that a harness asks."""
        self._factories.setdefault(name, factory)

    def check_may_spend(self) -> None:
        if self.stop.is_set():
            raise Stopped("interrupted")
        if self._budget is not None and self.cache.spent() >= self._budget:
            raise Stopped("budget")

    def ask(self, name: str, request: Request, stream: str) -> Reply:
        key = request_key(self[name].identity, request, stream)
        with self._listing:
            turn = self._in_flight.setdefault(key, threading.Lock())
        with turn:  # branches that share a stream may ask the same thing at once
            return self._answer(name, request, key)

    def _answer(self, name: str, request: Request, key: str) -> Reply:
        if reply := self.cache.get(key):
            return reply
        self.check_may_spend()
        if request.seed is None:
            seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:4]) >> 1
            request = dataclasses.replace(request, seed=seed)
        reply = self[name].complete(request)
        if not isinstance(reply, Reply):
            raise SetupError(f"the model {name!r} must return a tracestore.live.Reply.")
        self.cache.put(key, reply)
        if self._budget is not None and not tokens(reply.usage):
            raise SetupError(f"the model {name!r} reports no usage, so remove the `budget`.")
        return reply


class Session:
    """Collects a branch's events, which the runner then appends all at once."""

    def __init__(self, store: "Store", models: Models, branch: str, stream: str) -> None:
        self.store, self.models, self.branch, self.stream = store, models, branch, stream
        self.events: list[Json] = []
        self._unbilled: list[Json] = []
        self.model_fault: Exception | None = None
        """What a model last raised, to tell it from a fault of the code that asked."""

    def record(self, kind: str, **fields: Any) -> Json:
        """Adds an event to the branch. Fields that are None are left out."""
        event = {"branch": self.branch, "kind": kind}
        event |= {key: value for key, value in fields.items() if value is not None}
        self.events.append(event)
        return event

    def ask(self, request: Request, model: str = "agent", stream: str | None = None) -> Reply:
        """Asks a model. Equal requests share an answer only within one stream of draws."""
        try:
            reply = self.models.ask(model, request, self.stream if stream is None else stream)
        except Exception as error:
            self.model_fault = error
            raise
        self._unbilled.append(reply.usage)
        return reply

    def undo(self, length: int) -> None:
        """Keeps only the first events. What the others cost goes on the next bill."""
        undone = [event for event in self.events[length:] if event["kind"] != "annotation"]
        self._unbilled += [event["usage"] for event in undone if "usage" in event]
        del self.events[length:]

    def bill(self) -> Json | None:
        """The usage of all that was asked since the last bill, for the event that it led to."""
        usages, self._unbilled = self._unbilled, []
        return total_usage(usages)


def total_usage(usages: Iterable[Mapping[str, Any]]) -> Json | None:
    """The sum, which counts as replayed only if all its parts were."""
    parts = [usage for usage in usages if usage.keys() - {"replayed"}]
    total: Json = {}
    for usage in parts:
        for key, value in usage.items():
            if key != "replayed" and value is not None:
                total[key] = total.get(key, 0) + value
    if parts and all(usage.get("replayed") for usage in parts):
        total["replayed"] = True
    return total or None


def fault_meta(error: BaseException) -> Json:
    """An errored draw's `meta`. Its message may be cut, so texts that differed stand apart."""
    meta: Json = {"error": describe(error)}
    if isinstance(error, MismatchError) and error.texts:
        meta["differs"] = dict(zip(("logged", "replayed"), error.texts, strict=True))
    return meta


def describe(error: BaseException) -> str:
    """One line about a fault, for an errored draw."""
    text = str(error) if isinstance(error, TracestoreError) else f"{type(error).__name__}: {error}"
    # Spaces within a line stay, since two quoted texts may differ in nothing else.
    return " ".join(filter(None, map(str.strip, text.splitlines())))[:1000]
