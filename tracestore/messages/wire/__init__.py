"""What travels over HTTP in each model API: whole requests, whole replies and their streams.

Each API has one module here, which offers the names of `Wire`. It works on the API's own JSON, and
leaves the reading of messages into events to the module of the same name one level up.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from tracestore.messages.wire import anthropic, chat, responses
from tracestore.messages.wire.sse import Written
from tracestore.schema.kinds import Json


class Wire(Protocol):
    NAME: str
    PATH: str
    """The endpoint, after the version."""
    ITEMS: str
    """The request's field that lists the conversation."""
    SYSTEM: str
    """The request's field for a system prompt outside that list, or an empty string."""

    def read_item(self, item: Json) -> list[Json]:
        """The events of one item of a request's conversation."""

    def read_reply(self, reply: Json) -> list[Json]:
        """One action and its calls. Raises `InputError` if it is no reply of this API."""

    def output_of(self, reply: Json) -> list[Json]:
        """The items that the model wrote. They are the reply's own, so an edit changes it."""

    def edit_call(self, reply: Json, call_id: str, args: str | Json | None) -> None:
        """Gives a call of the reply new arguments, or with None takes it out."""

    def append_to_result(self, item: Json, text: str) -> Json | None:
        """A request's item with the text after its last tool result. None if none takes text."""

    def with_logprobs(self, request: Json, top: int) -> Json:
        """The request, asking for log-probabilities. It is the same object if nothing is added."""

    def without_logprobs(self, payload: Json) -> Json:
        """A reply or an event of a stream, as it would be had nobody asked for them."""

    def join_stream(self, events: Iterable[Json]) -> Json:
        """The whole reply that a stream adds up to, or as much of it as arrived."""

    def written_in(self, event: Json) -> Iterator[Written]:
        """Where an event of a stream has the model's text and arguments."""

    def is_finished(self, events: Sequence[Json]) -> bool:
        """Whether the stream reached the end of its reply."""

    def stream_error(self, events: Iterable[Json]) -> Json | None:
        """The error that broke the stream off, if any."""

    def write_stream(self, reply: Json, request: Json) -> bytes:
        """A whole reply as server-sent events, with one delta for each block."""

    def write_reply(self, action: Json, calls: Sequence[Json], model: str) -> Json:
        """The reply that an action and its calls stand for."""

    def write_error(self, status: int, message: str) -> Json:
        """The body of a refusal."""


WIRES: dict[str, Wire] = {chat.NAME: chat, responses.NAME: responses, anthropic.NAME: anthropic}
