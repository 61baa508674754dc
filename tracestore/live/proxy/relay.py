"""Takes each of an agent's requests, and answers it from the log or from the model."""

import asyncio
import copy
import json
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import httpx2
from starlette.responses import Response, StreamingResponse

from tracestore.errors import InputError
from tracestore.live.models.faults import Fault, classify
from tracestore.live.protocols import InfrastructureError, SetupError
from tracestore.live.proxy.dialogue import Dialogue, Live
from tracestore.live.proxy.exchanges import Exchange
from tracestore.live.proxy.server import Incoming, refusal
from tracestore.live.proxy.spending import Spending
from tracestore.live.proxy.streams import MappedStream
from tracestore.live.proxy.upstream import Answer, Provider, Upstream, forwarded, is_stream
from tracestore.messages.fields import embedded_json
from tracestore.messages.wire import Wire, chat, sse
from tracestore.schema.kinds import Json

_MOST_FAILED_CONNECTIONS = 3


@dataclass
class _Flight:
    """A request on its way to the model."""

    live: Live
    provider: Provider
    hides_logprobs: bool
    cache_key: str = ""
    hides_usage: bool = False


class _Failure(NamedTuple):
    error: Exception
    step: Exchange | None = None
    """Where the main conversation stood, unless it was the agent that dropped the request."""
    may_pass: bool = False
    """Whether the same request might succeed later."""


class Relay:
    """All of it runs on the server's thread. It sets `ended` when the agent is to be stopped."""

    def __init__(self, dialogue: Dialogue, keys: Sequence[str], ended: threading.Event) -> None:
        self._dialogue, self._ended = dialogue, ended
        self.spending: Spending | None = None
        self._secrets = [each.encode() for each in keys]
        self.upstream = Upstream()
        self._steering = asyncio.Lock()
        self._failed_connections = 0
        self.requests = 0
        self.is_scoring = False
        """A grader may ask a model too, which is no part of the run."""
        self.failure: BaseException | None = None
        """Why the agent was stopped."""
        self._faults: dict[object, _Failure] = {}
        """For each conversation, the error that its latest request got."""

    def check_faults(self, status: int | None) -> None:
        """An agent that ended on its model's error was cut short, and is not to be scored.

        So was one that got no further once its simulated user or sub-agent had failed. A request
        for a title, to a small model that this provider lacks, does no harm.
        """
        leader = self._dialogue.recording.leader()
        for thread, (error, step, may_pass) in list(self._faults.items()):
            is_main = leader is None or thread in ("unread", (leader, 0))
            if is_main or (step is leader and (may_pass or status)):
                raise error

    async def __call__(self, incoming: Incoming) -> Response:
        try:
            if self.failure or self._dialogue.has_arrived:
                await self._hold()
            if incoming.path != incoming.wire.PATH or self.is_scoring:
                return await self._pass_on(incoming)
            return await self._answer(incoming)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self.failure = self.failure or error
            await self._hold()

    async def _hold(self) -> NoReturn:
        """Leaves the agent waiting until it is stopped. It would retry even a refusal."""
        self._ended.set()
        while True:
            await asyncio.sleep(3600)

    async def _answer(self, incoming: Incoming) -> Response:
        wire, dialogue = incoming.wire, self._dialogue
        self.requests += 1
        try:
            prompt = dialogue.read(wire, json.loads(self._scrubbed(incoming.body)))
        except (ValueError, RecursionError, InputError) as error:
            problem = f"the agent's request cannot be read: {error}"
            self._faults["unread"] = _Failure(InfrastructureError(problem))
            return refusal(wire, 400, problem)
        self._faults.pop("unread", None)
        is_retry = incoming.http.headers.get("x-stainless-retry-count", "0") != "0"
        reply, is_fork = await dialogue.replayed(prompt, is_retry)
        if dialogue.has_arrived:
            await self._hold()
        if reply is not None:
            return self._whole(wire, reply, prompt.body)
        provider = Provider.of(wire)
        async with self._steering:
            live = dialogue.begin(prompt, is_fork)
            if advise := dialogue.adviser(live, is_fork):
                await _on_a_thread(advise)
            request = dialogue.finish_request(live)
        if live.substitute:
            _, reply = dialogue.answered(live, live.substitute.reply, False, False)
            self._faults.pop(live.thread, None)
            return self._whole(wire, reply, request)
        flight = _Flight(live, provider, wire.with_logprobs(request, 1) is not request)
        if self.spending:
            flight.cache_key, kept = self.spending.look_up(request)
            if kept is not None:
                return self._whole(wire, self._log(flight, kept, is_new=False), request)
        try:
            headers = incoming.http.headers
            answer = await self.upstream.ask(provider, wire, incoming.query, headers, request)
        except httpx2.TransportError as error:
            return self._unreachable(flight, error)
        self._failed_connections = 0
        flight.hides_usage = answer.sent.get("stream_options") != request.get("stream_options")
        return await self._deliver(incoming, flight, answer)

    async def _deliver(self, incoming: Incoming, flight: _Flight, answer: Answer) -> Response:
        wire, response = incoming.wire, answer.response
        headers = forwarded(response.headers)
        if answer.fault:
            self._note(flight, answer.fault)
            return Response(self._scrubbed(response.content), response.status_code, headers)
        if is_stream(response):
            return StreamingResponse(self._stream(flight, response), headers=headers)
        reply = embedded_json(self._scrubbed(response.content).decode(errors="replace"))
        if await incoming.http.is_disconnected():  # The agent gave up, so it never had this reply.
            fault = Fault("passing", 408, "the agent stopped waiting for the reply")
            self._note(flight, fault, by_model=False)
            return Response(status_code=499)
        try:
            reply = self._log(flight, reply)
        except InputError:
            problem = f"the answer is not a reply of this API: {response.text[:200]!r}"
            self._note(flight, Fault("passing", 502, problem).without(flight.provider.key))
            return refusal(wire, 502, "the model's answer cannot be read.")
        return self._whole(wire, reply, answer.sent, headers)

    async def _stream(self, flight: _Flight, response: httpx2.Response) -> AsyncIterator[bytes]:
        """Passes each event on as it comes."""
        wire, handles = flight.live.prompt.wire, self._dialogue.handles
        mapped = MappedStream(wire, handles) if handles else None
        events: list[Json] = []
        is_settled, ending = False, b""
        try:
            async for frames in self._frames(response):
                arrived = [frame.data for frame in frames if frame.data is not None]
                events += arrived
                # The agent's next request may follow the last event at once, so it is logged first.
                is_done = any(frame.is_done for frame in frames)
                if not is_settled and (is_done or (wire is not chat and wire.is_finished(arrived))):
                    is_settled = True
                    self._settle(flight, events, is_done)
                shown = filter(None, (self._shown(flight, frame) for frame in frames))
                if chunk := b"".join(mapped.feed(each) if mapped else each.raw for each in shown):
                    yield chunk
        except httpx2.TransportError as error:
            said = wire.write_error(502, f"tracestore: the model's stream broke off: {error!r}")
            if not (is_settled or wire.is_finished(events)):
                events.append(said)
                ending = sse.write_event(said)
        finally:
            if not is_settled:
                self._settle(flight, events, is_done=False)
            await asyncio.shield(response.aclose())
        if rest := (mapped.flush() if mapped else b"") + ending:
            yield rest

    async def _frames(self, response: httpx2.Response) -> AsyncIterator[list[sse.Frame]]:
        decoder = sse.Decoder(self._scrubbed)
        async for chunk in response.aiter_bytes():
            yield decoder.feed(chunk)
        yield decoder.close()

    def _shown(self, flight: _Flight, frame: sse.Frame) -> sse.Frame | None:
        """An event without what the proxy asked for and the agent did not."""
        data, wire = frame.data, flight.live.prompt.wire
        if data is None:
            return frame
        if flight.hides_usage and data.get("usage") and not data.get("choices"):
            return None
        bare = wire.without_logprobs(data) if flight.hides_logprobs else data
        return frame if bare == data else sse.Frame(sse.write_event(bare), bare)

    def _settle(self, flight: _Flight, events: list[Json], is_done: bool) -> None:
        """Logs a stream's reply if it is whole."""
        wire = flight.live.prompt.wire
        try:
            if error := wire.stream_error(events):
                fault = classify(200, {"error": error})
            elif is_done or wire.is_finished(events):
                self._log(flight, wire.join_stream(events))
                return
            else:
                fault = None
        except InputError:
            fault = None
        except Exception as error:
            self.failure = self.failure or error
            self._ended.set()
            return
        cut = Fault("passing", 200, "its stream held no whole reply")
        self._note(flight, fault or cut, by_model=fault is not None)

    def _log(self, flight: _Flight, reply: Json, is_new: bool = True) -> Json:
        """Returns the reply as the agent is to have it."""
        live = flight.live
        usage, bare = self._dialogue.answered(live, reply, flight.hides_logprobs, not is_new)
        self._faults.pop(live.thread, None)
        if self.spending and is_new:
            self.spending.charge(flight.cache_key, reply, usage)
        return bare

    def _whole(
        self, wire: Wire, reply: Json, request: Json, headers: dict[str, str] | None = None
    ) -> Response:
        reply, streams = self._mapped(wire, reply), request.get("stream")
        body = wire.write_stream(reply, request) if streams else json.dumps(reply).encode()
        kind = "text/event-stream" if streams else "application/json"
        return Response(body, headers={**(headers or {}), "content-type": kind})

    def _mapped(self, wire: Wire, reply: Json) -> Json:
        if handles := self._dialogue.handles:
            for item in wire.output_of(reply := copy.deepcopy(reply)):
                item.update(handles.to_live(item))
        return reply

    def _note(self, flight: _Flight, fault: Fault, by_model: bool = True) -> None:
        model = str(flight.live.exchange.request and flight.live.exchange.request.get("model"))
        error = fault.error(model, flight.provider.key_variable)
        self._keep(flight, error, fault.kind == "passing", by_model)
        if fault.kind in ("key", "quota"):
            self.failure = self.failure or error
            self._ended.set()

    def _keep(self, flight: _Flight, error: Exception, may_pass: bool, by_model: bool) -> None:
        self._faults[flight.live.thread] = _Failure(
            error, self._dialogue.recording.leader() if by_model else None, may_pass
        )

    def _unreachable(self, flight: _Flight, error: Exception) -> Response:
        provider, reason = flight.provider, str(error).rstrip(".") or type(error).__name__
        problem = (
            f"cannot reach the model at {provider.address}: {reason}. "
            f"Check {provider.name}_BASE_URL, and that the server is running."
        )
        self._keep(flight, InfrastructureError(problem), may_pass=True, by_model=True)
        self._failed_connections += isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        if self._failed_connections >= _MOST_FAILED_CONNECTIONS:
            raise InfrastructureError(problem)
        return refusal(flight.live.prompt.wire, 502, problem)

    async def _pass_on(self, incoming: Incoming) -> Response:
        wire, http = incoming.wire, incoming.http
        if self._dialogue.is_offline:
            return refusal(wire, 404, f"a replay asks no model, so it has no {incoming.path}.")
        try:
            path = incoming.path + incoming.query
            provider = Provider.of(wire)
            sent = await self.upstream.send(
                provider, http.method, path, http.headers, incoming.body
            )
            body = self._scrubbed(await sent.aread())
        except (httpx2.TransportError, SetupError) as error:
            return refusal(wire, 502, f"cannot reach the model: {error}")
        return Response(body, sent.status_code, forwarded(sent.headers))

    def _scrubbed(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, b"[key]")
        return data


async def _on_a_thread(work: Callable[[], None]) -> None:
    """Unlike an executor's, a daemon thread does not keep an interrupted process alive."""
    future: Future[None] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                work()
                future.set_result(None)
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    await asyncio.wrap_future(future)
