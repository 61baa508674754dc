"""Compares a replay's requests with the log's, and afterwards gives the model the log's text.

A request that matches has only the same turns of the model. Its prompts and results show whether
the state is the same.
"""

import re
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracestore.live.noise import Noise, changed_words
from tracestore.live.proxy.exchanges import Exchange
from tracestore.live.proxy.handles import Handles
from tracestore.live.proxy.prompts import Item, Prompt, items_of, text_of, without_cache_marks
from tracestore.live.world import MismatchError
from tracestore.schema.kinds import Json

_REMINDER = re.compile(r"\s*<system-reminder>.*?</system-reminder>", re.DOTALL)


class DivergenceError(MismatchError):
    """The agent does not do again what the log holds."""

    def __str__(self) -> str:
        return f"the replay of {self.event['branch']!r} {self.difference}"


class Unconfirmed(DivergenceError):
    """Only another replay can tell whether a difference is noise."""


@dataclass
class Samples:
    """What fresh replays gave where they differed from the log. A study's episodes add to it."""

    noise: Noise
    _first: dict[Hashable, tuple[object, str]] = field(default_factory=dict)
    _learned: dict[Hashable, Noise] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def noise_at(self, place: Hashable) -> Noise:
        return self._learned.get(place, self.noise)

    def add(self, place: Hashable, replay: object, text: str) -> bool:
        """Learns from the text, and says whether another replay had given one to compare."""
        with self._lock:
            other, first = self._first.setdefault(place, (replay, text))
            if other is not replay:
                self._learned[place] = self.noise_at(place).learn(first, text)
            return other is not replay


class _Pin(NamedTuple):
    """A part of a request as the log has it, and as the replay gave it."""

    data: Any
    logged: str
    live: str
    noise: Noise

    def fits(self, text: str) -> bool:
        return text in (self.live, self.logged) or self.noise.same(self.logged, text)


class Checks:
    """For one replay. Only a fresh one may teach `samples`: in another, leftovers would vary."""

    def __init__(self, samples: Samples, handles: Handles, is_fresh: bool) -> None:
        self._samples, self._handles, self._is_fresh = samples, handles, is_fresh
        self._passed: dict[tuple[str, str], Noise] = {}
        self._pins: dict[Hashable, list[_Pin]] = {}
        self._token = object()
        self.doubt: Unconfirmed | None = None
        """The first difference that was let pass until another replay can judge it."""

    @property
    def noisy(self) -> int:
        """How many texts differed from the log's, by noise alone."""
        return len(self._passed)

    def is_alike(self, logged: Prompt, live: Prompt) -> bool:
        same = self._samples.noise.same
        return len(logged.texts) == len(live.texts) and all(map(same, logged.texts, live.texts))

    def compare(
        self, exchange: Exchange, logged: Prompt, live: Prompt, anchors: Sequence[Exchange | None]
    ) -> None:
        """Raises at a difference that is not noise. The two prompts have the same turns."""
        action, opening = exchange.outputs[0], exchange.opening
        for name, what, old, new in (
            (logged.wire.SYSTEM, "the system prompt", logged.system, live.system),
            ("tools", "the tools", logged.tools, live.tools),
        ):
            noise = self._compare(action, exchange.step - 1, what, old, new)
            self._pins[opening, name] = [_Pin(logged.body.get(name), old, new, noise)]
        for number, anchor in enumerate(anchors):
            olds, news = ([each.items[n] for n in each.inputs[number]] for each in (logged, live))
            step = anchor.step if anchor else 0 if number == 0 else exchange.step - 1
            pins = self._compare_inputs(anchor.outputs[0] if anchor else action, step, olds, news)
            self._pins[anchor or (opening, number)] = pins

    def compare_events(
        self, step: Exchange, logged: Sequence[Json], live: Sequence[Json], imported: bool
    ) -> None:
        """For a request that the log does not hold whole. Of an imported log only results count."""
        results = {each.get("call_id"): each for each in live if each["kind"] == "observation"}
        others = (each for each in live if each["kind"] == "message")
        for each in logged:
            if each["kind"] == "observation" or (each["kind"] == "message" and not imported):
                found = results.get(each.get("call_id")) if "call_id" in each else None
                found = found or next(others, {"content": "(nothing)"})
                old, new = (_bare(e) if imported else text_of(e) for e in (each, found))
                # A log may keep a command's output without what the harness put around it.
                if not (imported and "call_id" not in found and old and old in new):
                    self._compare(each, step.step, "a result", old, new)

    def pinned(self, prompt: Prompt, opening: int, anchors: Sequence[Exchange | None]) -> Json:
        """The request with the log's own text wherever the replay had only noise in its place."""
        wire, body = prompt.wire, dict(prompt.body)
        for name, text in (wire.SYSTEM, prompt.system), ("tools", prompt.tools):
            for pin in self._pins.get((opening, name), ()):
                if name in body and pin.data and pin.fits(text):
                    body[name] = _marked_like(pin.data, body[name])
        items = list(items_of(wire, body))
        for number, anchor in enumerate(anchors):
            pins = self._pins.get(anchor or (opening, number), [])
            places = prompt.inputs[number][: len(pins)]
            if [pin.data for pin in pins] == [prompt.items[place] for place in places]:
                continue  # Equal items are one object, and most of a history is equal.
            ordered = sorted(places, key=lambda place: prompt.items[place].call_id)
            by_call = sorted(pins, key=lambda pin: pin.data.call_id)
            fit = [pin.fits(prompt.items[n].text) for n, pin in zip(ordered, by_call, strict=False)]
            # Parallel results also go back into the log's order.
            is_whole = all(fit) and len(places) == len(pins)
            pairs = zip(places, pins, fit) if is_whole else zip(ordered, by_call, fit)  # noqa: B905
            for place, pin, fits in pairs:
                if fits and pin.data is not prompt.items[place]:
                    items[place] = _marked_like(pin.data.data, items[place])
        is_text = isinstance(body[wire.ITEMS], str) and isinstance(items[0]["content"], str)
        return body | {wire.ITEMS: items[0]["content"] if is_text else items}

    def _compare_inputs(
        self, event: Json, step: int, olds: list[Item], news: list[Item]
    ) -> list[_Pin]:
        what = "a result" if any(i.call_id for i in olds) else "a message" if step else "the prompt"
        if len(olds) != len(news):
            texts = ("\n".join(item.text for item in items) for items in (olds, news))
            self._compare(event, step, what, *texts)
            return []
        pins = {}
        ordered = (sorted(enumerate(items), key=lambda e: e[1].call_id) for items in (olds, news))
        for (place, old), (_, new) in zip(*ordered, strict=True):
            noise = self._compare(event, step, what, old.text, new.text)
            pins[place] = _Pin(old, old.text, new.text, noise)
        return [pins[place] for place in sorted(pins)]

    def _compare(self, event: Json, step: int, what: str, logged: str, live: str) -> Noise:
        """Returns the noise that excuses the difference."""
        if logged == live or (logged, live) in self._passed:
            return self._passed.get((logged, live), self._samples.noise)
        place = event["id"], logged
        if not self._samples.noise_at(place).same(logged, live):
            is_second = self._is_fresh and self._samples.add(place, self._token, live)
            if not (noise := self._samples.noise_at(place)).same(logged, live):
                old, new = noise.contrast(logged, live)
                advice = "If that is only noise, cover it with --ignore."
                if not self._is_fresh:
                    advice += " If an earlier run left files behind, use --workspace."
                difference = (
                    f"differs at step {step}, in {what}: the log has {old!r}, "
                    f"and the agent now has {new!r}. {advice}"
                )
                if is_second or not self._is_fresh:
                    raise DivergenceError(event, difference, (old, new))
                self.doubt = self.doubt or Unconfirmed(event, difference, (old, new))
                # Where only words differ it goes on, so that one more replay settles them all.
                if changed_words(logged, live) is None:
                    raise self.doubt
        if what == "a result":  # A prompt often tells today's date.
            self._samples.noise.warn_of_days(logged, live)
        self._handles.learn(logged, live)
        return self._passed.setdefault((logged, live), self._samples.noise_at(place))


def _bare(event: Json) -> str:
    """A result without what harnesses add on the way to the model, and leave out of their logs."""
    return _REMINDER.sub("", text_of({"content": event.get("content")})).strip()


def _marked_like(logged: Any, live: Any) -> Any:
    """The log's part with the live request's cache marks, of which the API allows only four."""
    if isinstance(logged, list) and isinstance(live, list) and len(logged) == len(live):
        return [_marked_like(*pair) for pair in zip(logged, live, strict=True)]
    bare = without_cache_marks(logged)
    if isinstance(logged, dict) and isinstance(live, dict):
        if "content" in logged:
            bare["content"] = _marked_like(logged["content"], live.get("content"))
        if "cache_control" in live:
            bare["cache_control"] = live["cache_control"]
    return bare
