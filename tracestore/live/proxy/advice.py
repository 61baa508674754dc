"""Shows a running agent to a mechanism or a monitor, as the `State` that they know."""

from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import Any

from tracestore.live.messages import history
from tracestore.live.models.endpoint import AnthropicModel, EndpointModel
from tracestore.live.models.prices import Price
from tracestore.live.protocols import (
    Call,
    Model,
    Reply,
    Request,
    State,
    Takeover,
)
from tracestore.live.proxy.dialogue import Dialogue
from tracestore.live.proxy.exchanges import Exchange
from tracestore.live.proxy.prompts import Prompt
from tracestore.live.proxy.steering import result_among
from tracestore.live.proxy.takeover import Substitute
from tracestore.live.proxy.upstream import Provider
from tracestore.live.proxy.view import WorkspaceView
from tracestore.live.session import Session
from tracestore.live.steering.arms import Arm
from tracestore.messages.chat import write_tool
from tracestore.messages.delivery import delivery_meta
from tracestore.messages.fields import event
from tracestore.messages.tools import write_tools
from tracestore.messages.wire import anthropic, chat
from tracestore.schema.kinds import Json


class Step:
    """The main conversation after one of its steps, while the agent waits."""

    def __init__(
        self,
        session: Session,
        dialogue: Dialogue,
        view: WorkspaceView,
        exchange: Exchange | None,
        prompt: Prompt,
        model: str | None,
        last: bool = False,
    ) -> None:
        self._session, self._dialogue, self._view = session, dialogue, view
        self._exchange, self._prompt, self._model = exchange, prompt, model
        self._has_looked = False
        self.last = last
        """Whether the agent has ended, so that it can no longer be steered."""
        self.number = exchange.step if exchange else 0
        self.action: Json = exchange.outputs[0] if exchange else {}

    @cached_property
    def state(self) -> State:
        events = self._prompt.events()
        if self.last and self._exchange:
            events += self._exchange.outputs
        messages = history(events)
        tools, _ = write_tools(self._prompt.definitions, write_tool)
        calls = [Call(e["tool"], e["args"], e["call_id"]) for e in events if e["kind"] == "call"]
        return State(
            self._view.task,
            self.number,
            tuple(messages),
            tools,
            (),
            calls,
            self._ask,
            self._look,
            lambda model: self._ask(Request(messages, tools), model),
        )

    def steer(self, arm: Arm, meta: Json | None = None) -> None:
        self._has_looked = False
        advice, meta, prompt = arm.advise(self.state), dict(meta or {}), self._prompt
        if self._has_looked:
            meta["saw"] = "workspace" if self._view.probes else "transcript"
        if isinstance(advice, Takeover):
            about = {"model": advice.model, **meta}
            self._dialogue.take_over(Substitute.ask(self._session, prompt, self.state, about))
        elif advice:
            has_result = bool(self._exchange and result_among(prompt, prompt.inputs[-1]))
            meta |= delivery_meta(arm.deliver, has_result)
            usage = self._session.bill()
            steering = event("steering", content=advice, usage=usage, meta=meta or None)
            self._dialogue.steer(steering, self._exchange)

    def annotate(self, **fields: Any) -> Json:
        target = f"{self._session.branch}@{self.number}"
        note = event("annotation", target=target, usage=self._session.bill(), **fields)
        self._dialogue.recording.note(note)
        return note

    def _look(self) -> AbstractContextManager[WorkspaceView]:
        self._has_looked = True
        return self._view.opened()

    def _ask(self, request: Request, model: str = "agent") -> Reply:
        models = self._session.models
        if model == "agent" and model not in models:
            wire, name = self._prompt.wire, self._model or str(self._prompt.body.get("model"))
            provider = Provider.of(wire)
            model = f"{name} at {provider.address}{wire.PATH}"
            price = self._dialogue.prices.get(name)
            models.offer(model, lambda: _own_model(provider, wire.NAME, name, price))
        return self._session.ask(request, model)


@cache
def _own_model(provider: Provider, api: str, name: str, price: Price | None) -> Model:
    """The model that the agent itself asks."""
    if api == anthropic.NAME:
        return AnthropicModel(
            name, provider.url.removesuffix("/v1"), provider.key_variable, price=price
        )
    return EndpointModel(
        name, provider.url, price=price, api="chat" if api == chat.NAME else "responses"
    )
