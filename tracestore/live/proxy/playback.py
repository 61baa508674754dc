"""Answers an agent from the log until it reaches the fork."""

import asyncio
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from tracestore.errors import TracestoreError
from tracestore.live.noise import Noise
from tracestore.live.proxy.checks import Checks, DivergenceError
from tracestore.live.proxy.deltas import META
from tracestore.live.proxy.exchanges import Exchange, Place, Threads
from tracestore.live.proxy.prompts import Prompt, PromptReader, text_of
from tracestore.live.proxy.script import Script, lacks_calls
from tracestore.messages.wire import WIRES

PATIENCE = 3.0
"""Seconds to wait for a request that the log has earlier, beyond twice what it took then."""


class Playback:
    """`is_over` once the fork is reached. From then on even a request that matches goes live."""

    def __init__(
        self, script: Script, reader: PromptReader, threads: Threads, checks: Checks
    ) -> None:
        self._script, self._threads, self._checks = script, threads, checks
        self._waiting = [*script.served, *script.later]
        self._prompts: dict[Exchange, Prompt] = {}
        for each in self._waiting:
            if each.request is not None:
                self._prompts[each] = prompt = reader.read(WIRES[each.api], each.request)
                each.request = prompt.body
        self._arrived: dict[Exchange, Prompt] = {}
        self._excused: set[Exchange] = set()
        self._progress = asyncio.Event()
        self.given: set[Exchange] = set()
        self.is_over = False

    @property
    def step(self) -> int:
        """How far the main conversation has come."""
        steps = self._script.last.lineage() if self._script.last else ()
        return next((each.step for each in steps if each in self.given), 0)

    async def take(self, prompt: Prompt, is_retry: bool) -> tuple[Exchange | None, bool]:
        """The exchange that the log has for a request, and whether the request is the fork's."""
        script, place = self._script, self._threads.locate(prompt)
        found = self._match(prompt, place, is_retry)
        if found is None:
            return None, await self._take_unlogged(prompt, place)
        if found not in self._arrived:
            self._verify(found, prompt, place)
            self._waiting.remove(found)
            self._arrived[found] = prompt
            self._wake()
        if found is script.upcoming:
            await self._wait_for(lambda: [e for e in script.served if e not in self.given])
            return found, self._end()
        if found in script.later:
            await self._wait_for(lambda: [] if self.is_over else [script.upcoming or found])
            return found, False
        await self._wait_for(lambda: self._ahead_of(found))
        if found not in self.given:
            self._threads.asked(found, prompt)
            self._threads.answered(found)
            self.given.add(found)
            self._wake()
        return found, False

    async def _take_unlogged(self, prompt: Prompt, place: Place) -> bool:
        """Where the prefix ends inside a step, the log cannot say what comes next."""
        script, last = self._script, self._script.last
        if script.upcoming or (last and last not in self.given):
            raise self._unknown(prompt, place)
        if place.parent is not last:
            return False
        is_imported = last.request is None if last else META not in script.prefix[0].get("meta", {})
        if last is None:  # The run never got a reply, so the prompt stands in for its last step.
            last = Exchange(None, [])
            last.step = 0
        inputs = self._threads.inputs(prompt, place)
        self._checks.compare_events(last, script.known, inputs, is_imported)
        await self._wait_for(lambda: [each for each in script.served if each not in self.given])
        return self._end()

    def _match(self, prompt: Prompt, place: Place, is_retry: bool) -> Exchange | None:
        repeated = [
            each
            for each, earlier in self._arrived.items()
            if earlier.texts == prompt.texts and earlier.turns == prompt.turns
        ]
        alike = [
            each
            for each in self._waiting
            if each in self._prompts
            and each.api == prompt.wire.NAME
            and self._prompts[each].signature == prompt.signature
        ]
        # Two conversations can differ in nothing but the IDs of their calls.
        alike = [each for each in alike if self._prompts[each].turns == prompt.turns] or alike
        if repeated and is_retry:
            return repeated[-1]
        for test in (
            lambda logged: logged.texts == prompt.texts and logged.tools == prompt.tools,
            lambda logged: self._checks.is_alike(logged, prompt),
        ):
            if found := next((each for each in alike if test(self._prompts[each])), None):
                return found
        if repeated:
            return repeated[-1]
        if alike:
            return max(alike, key=lambda each: _likeness(self._prompts[each], prompt))
        return self._match_imported(prompt, place)

    def _match_imported(self, prompt: Prompt, place: Place) -> Exchange | None:
        imported = [each for each in self._waiting if each.request is None]
        if place.parent:
            return next((each for each in imported if each.parent is place.parent), None)
        if not imported:
            return None
        if not self.given:
            return self._first_imported(imported[0], prompt)
        text = " ".join(" ".join(prompt.texts).split())
        for each in imported:
            asked = [" ".join(text_of(e).split()) for e in each.inputs if e.get("role") == "user"]
            if each.parent is None and asked and asked[-1] in text:
                return each
        return None

    def _first_imported(self, first: Exchange, prompt: Prompt) -> Exchange | None:
        """The log's first step, if this request can be the one that it answered."""
        steps = [each for each in self._waiting if each.opening == first.opening]
        calls = [c for each in steps for c in each.outputs[1:] if c.get("by", "model") == "model"]
        # The log of a simulated dialogue opens with a greeting that no model was asked for.
        is_asked = any(each.get("role") != "system" for each in first.inputs)
        return first if is_asked and (prompt.tool_names or not calls) else None

    def _verify(self, found: Exchange, prompt: Prompt, place: Place) -> None:
        if found in self._prompts:
            anchors = self._threads.anchors(prompt, place)
            self._checks.compare(found, self._prompts[found], prompt, anchors)
        elif found.parent:
            inputs = self._threads.inputs(prompt, place)
            self._checks.compare_events(found.parent, found.inputs, inputs, imported=True)

    def _ahead_of(self, exchange: Exchange) -> list[Exchange]:
        """The replies that the agent had before this one, and the requests that it had made."""
        script = self._script
        if exchange.request is None or self.is_over:
            return []
        return [
            each
            for each in (*script.served, *filter(None, [script.upcoming]))
            if (each.number < exchange.number and each in script.served and each not in self.given)
            or (each.after <= exchange.number and each not in self._arrived)
        ]

    async def _wait_for(self, missing: Callable[[], Sequence[Exchange]]) -> None:
        """A request may never come, as one for a title or a quota, so the wait has an end."""
        while awaited := [each for each in missing() if each not in self._excused]:
            patience = PATIENCE + 2 * max(each.waited for each in awaited)
            try:
                await asyncio.wait_for(self._progress.wait(), patience)
            except TimeoutError:
                self._excused.update([e for e in awaited if e not in self._arrived] or awaited)
                self._wake()

    def _wake(self) -> None:
        self._progress.set()
        self._progress = asyncio.Event()

    def _end(self) -> bool:
        if self._checks.doubt:
            raise self._checks.doubt
        is_first, self.is_over = not self.is_over, True
        self._wake()
        return is_first

    def _unknown(self, prompt: Prompt, place: Place) -> TracestoreError:
        if self._checks.doubt:
            return self._checks.doubt
        expected = next((e for e in self._waiting if e.parent is place.parent), self._waiting[0])
        if expected.request is None and place.parent is None:
            which = f"one after step {self.step} that ends with {prompt.texts[-1][-200:]!r}"
            return lacks_calls(self._script.ref, which)
        logged = self._prompts.get(expected)
        texts = logged.texts if logged else tuple(map(text_of, expected.inputs))
        old, new = Noise().contrast("\n".join(texts), "\n".join(prompt.texts))
        if logged and logged.wire is not prompt.wire:
            old, new = logged.wire.PATH, prompt.wire.PATH
        return DivergenceError(
            expected.outputs[0],
            f"made a request after step {self.step} that the log lacks: the log has {old!r}, "
            f"and the agent now has {new!r}. Use the command and the options that made the run.",
            (old, new),
        )


def _likeness(logged: Prompt, live: Prompt) -> tuple[bool, float]:
    old, new = (" ".join(each.texts).split() for each in (logged, live))
    return logged.tool_names == live.tool_names, SequenceMatcher(None, old, new).quick_ratio()
