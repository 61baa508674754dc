"""What one process has said to its models so far, and what its next request is to become."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tracestore.errors import InputError
from tracestore.live.models.prices import Price, priced
from tracestore.live.proxy.checks import Checks, DivergenceError
from tracestore.live.proxy.exchanges import Exchange, Insertion, Place, Threads
from tracestore.live.proxy.handles import Handles
from tracestore.live.proxy.playback import Playback
from tracestore.live.proxy.prompts import Prompt, PromptReader, items_of
from tracestore.live.proxy.recording import Recording
from tracestore.live.proxy.script import Script
from tracestore.live.proxy.steering import Steering, steered
from tracestore.live.proxy.takeover import Substitute
from tracestore.messages.fields import mapping
from tracestore.messages.wire import Wire, responses
from tracestore.schema.kinds import Json

Advise = Callable[[Exchange | None, Prompt], None]
"""Is given a step of the main conversation and the request after it. It may block, and steer."""


@dataclass
class Live:
    """A request that the model is to answer."""

    exchange: Exchange
    asked: Prompt
    prompt: Prompt
    """The same with the log's prefix."""
    anchors: list[Exchange | None]
    is_main: bool
    substitute: Substitute | None = None
    """The reply, if another model has taken this step over."""

    @property
    def thread(self) -> tuple[Exchange | None, int]:
        """The same for a request and its retries."""
        parent = self.exchange.parent
        return parent, 0 if parent else self.exchange.opening


class Dialogue:
    """With a script it replays to the fork, and then goes on unless it `is_offline`."""

    def __init__(
        self,
        recording: Recording,
        script: Script | None,
        checks: Checks,
        handles: Handles,
        *,
        is_offline: bool = False,
        model: str | None = None,
    ) -> None:
        self.recording, self.handles, self.is_offline = recording, handles, is_offline
        self._script, self._checks, self._model = script, checks, model
        self._reader, self._threads = PromptReader(), Threads()
        self.playback = Playback(script, self._reader, self._threads, checks) if script else None
        self._steerings = list(script.steerings) if script else []
        self._number = script.served[-1].number + 1 if script and script.served else 0
        self._on_branch: set[Exchange | None] = set()
        self._fork_opening: int | None = None
        self._responses: dict[str, list[Json]] = {}
        self._outputs: dict[str, Json] = {}
        self._replied_at: dict[Exchange | None, float] = {None: time.monotonic()}
        self._latest: Live | None = None
        self._watched: set[Exchange] = set()
        self.prompts: dict[Exchange, Prompt] = {}
        """The live requests, as their model got them."""
        self.prices: dict[str, Price] = {}
        self._substitute: Substitute | None = None
        self._taken_over: list[Exchange] = []
        self.at_fork: Advise | None = None
        self.after_step: Advise | None = None
        self.has_arrived = False
        """Whether a replay that asks no model has reached its event."""

    def read(self, wire: Wire, body: Any) -> Prompt:
        if not isinstance(body, dict):
            raise InputError("it is not a JSON object.")
        body = self.handles.to_log(body)
        return self._reader.read(wire, self._expanded(body) if wire is responses else body)

    async def replayed(self, prompt: Prompt, is_retry: bool) -> tuple[Json | None, bool]:
        """The reply that the log has for a request, or else whether the fork is at this one."""
        playback, latest = self.playback, self._latest
        if playback is None or playback.is_over:
            # The reply was lost on its way, and the agent must get the one that is in the log.
            is_lost = is_retry and latest and latest.asked.body == prompt.body
            return (latest.exchange.reply if latest and is_lost else None), False
        found, is_fork = await playback.take(prompt, is_retry)
        if found and found in playback.given:
            if found in self._lineage():
                place = self._threads.locate(prompt)._replace(opening=found.opening)
                self._settle(found.parent, *self._pinned(prompt, place))
            reply = found.reply or prompt.wire.write_reply(
                found.outputs[0],
                [call for call in found.outputs[1:] if call.get("by", "model") == "model"],
                str(prompt.body.get("model")),
            )
            self._remember(prompt, reply)
            return reply, False
        if is_fork and found:
            self._fork_opening = found.opening
            self._check_model(found, prompt)
        if self.is_offline and found and found.reply and not (is_fork or playback.is_over):
            return found.reply, False  # Another conversation is ahead of the log.
        if self.is_offline and self._checks.doubt:
            raise self._checks.doubt
        self.has_arrived = self.is_offline
        return None, is_fork

    def begin(self, asked: Prompt, is_fork: bool) -> Live:
        script, place = self._script, self._threads.locate(asked)
        if is_fork and script:
            opening = place.opening if self._fork_opening is None else self._fork_opening
            turn = place.turn if place.parent is script.last else None
            place, self._fork_opening = Place(script.last, turn, opening), opening
        prompt, anchors = self._pinned(asked, place)
        exchange = Exchange(
            place.parent,
            self._threads.inputs(prompt, place),
            api=prompt.wire.NAME,
            has_tools=bool(prompt.tool_names),
            opening=place.opening,
            after=self._number,
            waited=time.monotonic() - self._replied_at.get(place.parent, self._replied_at[None]),
        )
        self._threads.asked(exchange, asked)
        is_first = script is None or (
            place.parent is script.last and bool(script.last or place.opening == self._fork_opening)
        )
        is_main = is_first or place.parent in self._on_branch
        if is_main:
            self._on_branch.add(exchange)
        return Live(exchange, asked, prompt, anchors, is_main)

    def adviser(self, live: Live, is_fork: bool) -> Callable[[], None] | None:
        """What is to be done before the request goes on."""
        step, advise = live.exchange.parent, self.at_fork if is_fork else None
        if not is_fork and self.after_step and step and step is self.recording.leader():
            advise = self.watcher(step)
        if advise is None:
            return None
        request = steered(live.prompt.wire, live.prompt.body, self._steering(live))
        return partial(advise, step, self._reader.read(live.prompt.wire, request))

    def watcher(self, step: Exchange) -> Advise | None:
        """`after_step`, unless it has been shown this step."""
        is_new = step not in self._watched
        self._watched.add(step)
        return self.after_step if is_new else None

    def steer(self, event: Json, follows: Exchange | None) -> None:
        self._steerings.append(steering := Steering(event, follows))
        self.recording.steer(steering)

    def take_over(self, substitute: Substitute) -> None:
        """Gives the reply to the request that is waiting for its advice."""
        self._substitute = substitute

    def lost_takeover(self) -> int | None:
        """The step of any takeover whose reply the agent did not go on from."""
        steps = self.recording.steps()
        return next((each.step for each in self._taken_over if each not in steps), None)

    def finish_request(self, live: Live) -> Json:
        """Records the request, and returns what the model is to get."""
        exchange, request = live.exchange, live.prompt.body
        if self._model and live.is_main and self._model != request.get("model"):
            exchange.asked_for, request = request.get("model"), request | {"model": self._model}
        exchange.request, exchange.steering = request, self._steering(live)
        live.substitute, self._substitute = self._substitute, None
        if live.substitute:
            self._taken_over.append(exchange)
        self.recording.ask(exchange, live.is_main)
        self.prompts[exchange] = live.prompt
        return steered(live.prompt.wire, request, exchange.steering)

    def answered(
        self, live: Live, reply: Any, hides_logprobs: bool, was_cached: bool
    ) -> tuple[Json, Json]:
        """Records a reply. Returns its usage, and the reply as the agent is to have it."""
        wire, exchange = live.prompt.wire, live.exchange
        outputs = wire.read_reply(mapping(reply))
        action = outputs[0] = outputs[0] | {"at": time.time()}
        if live.substitute:
            action = outputs[0] = live.substitute.marked(action)
        elif "usage" in action:
            price = self.prices.get(str(mapping(exchange.request).get("model")))
            action["usage"] = priced(action["usage"], price, reply)
        if was_cached:
            action["usage"] = action.get("usage", {}) | {"replayed": True}
        bare = wire.without_logprobs(reply) if hides_logprobs else reply
        self.recording.answer(exchange, self._number, bare, outputs)
        self._number += 1
        self._threads.answered(exchange)
        self._replied_at[None] = self._replied_at[exchange] = time.monotonic()
        self._latest = live
        self._remember(live.asked, bare)
        return action.get("usage", {}), bare

    def delivery(self) -> list[Json]:
        """For each steering message: the branch's requests since, and how many carried it."""
        steps, counts = [e for e in self.recording.steps() if e.reply is not None], []
        for steering in self._steerings:
            after = steering.follows.step if steering.follows else 0
            since = [each for each in steps if each.step > after]
            carried = sum(steering.item(e.api) in [i.item for i in e.steering] for e in since)
            counts.append({"step": after, "requests": len(since), "carried": carried})
        return counts

    def _lineage(self) -> list[Exchange]:
        last = self._script and self._script.last
        return list(last.lineage()) if last and self._steerings else []

    def _pinned(self, asked: Prompt, place: Place) -> tuple[Prompt, list[Exchange | None]]:
        if not (self._script or self.after_step):
            return asked, []
        anchors = self._threads.anchors(asked, place)
        if self._script is None:
            return asked, anchors
        pinned = self._checks.pinned(asked, place.opening, anchors)
        return self._reader.read(asked.wire, pinned), anchors

    def _settle(
        self, follows: Exchange | None, prompt: Prompt, anchors: list[Exchange | None]
    ) -> None:
        for steering in self._steerings:
            if steering.skipped is None and steering.follows is follows:
                steering.settle(prompt, anchors)

    def _steering(self, live: Live) -> list[Insertion]:
        if not live.is_main:
            return []
        self._settle(live.exchange.parent, live.prompt, live.anchors)
        placed = (each.insertion(live.prompt, live.anchors) for each in self._steerings)
        return sorted(filter(None, placed), key=lambda each: each.place)

    def _check_model(self, logged: Exchange, prompt: Prompt) -> None:
        """A continuation under another model would pass for a rewind."""
        old = logged.asked_for or (logged.request or prompt.body).get("model")
        if not (self.is_offline or self._model) and old != (new := prompt.body.get("model")):
            raise DivergenceError(
                logged.outputs[0],
                f"differs at step {logged.step - 1}, in the model: the log has {old!r}, and the "
                f"agent now asks for {new!r}. To go on with that one, give it as --model.",
                (str(old), str(new)),
            )

    def _expanded(self, body: Json) -> Json:
        """The upstream knows neither a replayed response nor a steering message by any ID."""
        earlier = self._responses.get(str(body.get("previous_response_id")))
        if earlier is not None:
            rest = {key: value for key, value in body.items() if key != "previous_response_id"}
            body = rest | {"input": [*earlier, *items_of(responses, {"input": []} | rest)]}
        if isinstance(items := body.setdefault("input", []), list):
            for place, item in enumerate(items):
                if type(item) is dict and item.get("type") == "item_reference":
                    items[place] = self._outputs.get(str(item.get("id")), item)
        return body

    def _remember(self, prompt: Prompt, reply: Json) -> None:
        if prompt.wire is responses:
            outputs = responses.output_of(reply)
            self._responses[str(reply.get("id"))] = [*(i.data for i in prompt.items), *outputs]
            self._outputs |= {str(item.get("id")): item for item in outputs}
