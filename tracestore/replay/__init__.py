"""A prefix as the model's next input, in any vendor's format."""

from typing import Any, Literal, overload

from tracestore.errors import InputError, warn
from tracestore.messages import anthropic, chat, responses
from tracestore.messages.conversation import Conversation, converse, kept
from tracestore.replay.context import in_context
from tracestore.replay.request import Tools, write_request
from tracestore.schema.kinds import Json, takeover_of
from tracestore.text import and_more, counted

__all__ = ["Replay"]

_APIS = {api.NAME: api for api in (chat, anthropic, responses)}
_FORMATS = (*_APIS, "atif")
_NAMED = 3
_REPAIR = "APIs refuse that (rule call-result); --repair (repair=True) makes it valid."
_GAPS = {
    "lost": f"the log has no result for {{}}. {_REPAIR}",
    "pending": f"the prefix ends before the result of {{}}. {_REPAIR}",
    "orphaned": f"the log has a result for {{}}, which is not pending there. {_REPAIR}",
    "erased": "the content of {} was erased, so the replay has a gap there.",
}


class Replay:
    """The events from a root to one event, and what a model would be given there."""

    __slots__ = ("events",)

    def __init__(self, events: list[Json]) -> None:
        self.events = events

    @overload
    def messages(
        self, format: Literal["openai"] = ..., *, repair: bool = ..., full: bool = ...
    ) -> list[Json]: ...

    @overload
    def messages(self, format: str, *, repair: bool = ..., full: bool = ...) -> Any: ...

    def messages(self, format: str = "openai", *, repair: bool = False, full: bool = False) -> Any:
        """The prefix in one format.

        `openai` gives a list of chat messages; `anthropic` an object of `system` and `messages`;
        `responses` an object of `instructions` and `input`; `atif` a whole document. `repair`
        makes the request valid where the log lost a result or a call. `full` also gives what a
        compaction replaced.
        """
        conversation = self._converse(format, repair, full)
        if format == "atif":
            from tracestore.replay import atif

            return atif.render(conversation, self.events[-1] if self.events else {})
        prompt = _APIS[format].write_prompt(conversation)
        return prompt["messages"] if format == "openai" else prompt

    def request(
        self,
        format: str = "openai",
        *,
        model: str | None = None,
        repair: bool = False,
        full: bool = False,
        tools: Tools | None = None,
    ) -> Json:
        """A request body: the messages with the model, the tools and the source's settings.

        It warns of each rule of the API that the body breaks, and `repair` mends what it can.
        `tools` adds definitions, as a list or as the path of a JSON file.
        """
        if format == "atif":
            raise InputError("ATIF is a document, not a request. Leave out --request.")
        conversation = self._converse(format, repair, full)
        name = model or self._model(kept(conversation.run, format))
        return write_request(_APIS[format], conversation, name, bool(model), tools)

    def _converse(self, format: str, repair: bool, full: bool) -> Conversation:
        if format not in _FORMATS:
            raise InputError(f"cannot replay as {format!r}. Choose {', '.join(_FORMATS)}.")
        document = format == "atif"  # It may hold lost calls, and it marks compactions.
        events = self.events if document else in_context(self.events, format, full=full)
        conversation = converse(events, format, repair and not document, full or document)
        for state, text in _GAPS.items() if conversation.gaps else ():
            gaps = [event for found, event in conversation.gaps if found == state]
            if gaps and (state == "erased" or not document):
                warn(text.format(_named(gaps, state)))
        return conversation

    def _model(self, own: Json | None) -> str | None:
        """The model asked for if the source was a request, and otherwise the agent's latest."""
        actions = [event for event in self.events if "model" in event and not takeover_of(event)]
        forked = actions and actions[-1].get("branch") != self.events[0].get("branch")
        asked = [(kept(run, f) or {}).get("model") for run in self.events[:1] for f in _FORMATS]
        answered = [action["model"] for action in actions[-1:]]
        names = [None if forked else (own or {}).get("model"), *answered, *asked]
        return next((name for name in names if isinstance(name, str)), None)

    def _title(self) -> str:
        last = self.events[-1] if self.events else {}
        steps = sum(event["kind"] == "action" for event in self.events)
        place = " at ".join(filter(None, [last.get("branch"), last.get("id", "")[:12]]))
        return f"{place}: {counted(steps, 'step')}, {counted(len(self.events), 'event')}"

    def __repr__(self) -> str:
        return f"<Replay of {self._title()}>"

    def _repr_html_(self) -> str:
        from tracestore.replay import notebook

        return notebook.render(
            converse(in_context(self.events, ""), "", repair=False, full=False), self._title()
        )


def by_step(events: list[Json]) -> list[Replay]:
    """The prefix before each action, and the whole."""
    ends = [place for place, event in enumerate(events) if event["kind"] == "action"]
    return [Replay(events[:end]) for end in (*ends, len(events))]


def _named(events: list[Json], state: str) -> str:
    if state == "erased":
        return and_more([f"event {event.get('id', '')[:12]}" for event in events], _NAMED)
    return and_more([f"call {event['call_id'][:60]!r}" for event in events], _NAMED)
