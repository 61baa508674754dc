"""One trace as a run, with a further run for each tool that calls a model itself.

The innermost model calls and the tool spans make the events, in the order of their start. Every
other span is an annotation on the run, so a parent that arrives after its children changes no ID.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from tracestore.ingest.format import Source
from tracestore.ingest.formats._trail import Trail, branch_name, is_recent
from tracestore.ingest.formats.otlp import conventions
from tracestore.ingest.formats.otlp.conventions import is_model_call, is_tool, tool_name, usage_in
from tracestore.ingest.formats.otlp.conversation import Conversation
from tracestore.ingest.formats.otlp.messages import CONTENT, prompt_of, reply_of
from tracestore.ingest.formats.otlp.spans import Span, timestamp
from tracestore.ingest.io.source import FileSource
from tracestore.messages.fields import label, text_of
from tracestore.schema.kinds import Json


def traces_of(spans: Callable[[], Iterable[Span]], source: Source) -> Iterator[Json]:
    """A first pass finds where each trace ends, so that only the open ones are held in memory."""
    ends = {span.trace_id: place for place, span in enumerate(spans())}
    traces: dict[str, dict[str, Span]] = {}
    for place, span in enumerate(spans()):
        traces.setdefault(span.trace_id, {})[span.id] = span
        if ends.get(span.trace_id) == place:
            yield from trace_events(span.trace_id, traces.pop(span.trace_id), source)


def trace_events(
    trace_id: str, spans: dict[str, Span], source: Source, *, ended: bool = False
) -> Iterator[Json]:
    """With `ended`, a trace that lacks its root is not held back."""
    if not any(map(conventions.is_gen_ai, spans.values())):
        source.unknown("trace without GenAI spans")
        return
    trace = _Trace(spans)
    if gaps := sorted({span.parent_id for span in spans.values()} - {"", *spans}):
        has_root = any(not span.parent_id for span in spans.values())
        if not (has_root or ended) and is_recent(max(span.end for span in spans.values()) / 1e9):
            source.warn(f"trace {trace_id} has not ended, so it is left for a later ingest")
            return
        source.warn(f"trace {trace_id} is partial: the parent span {gaps[0]} is missing")
        if not has_root and not trace.steps:
            return
    yield from trace.events(branch_name(trace_id))
    if isinstance(source, FileSource) and source.accountant:
        for alias in trace.aliases:
            for kind in ("call", "observation"):
                source.accountant.place({"kind": kind, "call_id": alias})


class _Trace:
    def __init__(self, spans: dict[str, Span]) -> None:
        self._spans = sorted(spans.values(), key=lambda span: (span.start, -span.end, span.id))
        self._parents = _parents(self._spans, spans)
        tools = {span for span in self._spans if is_tool(span)}
        calls = {span for span in self._spans if is_model_call(span)}
        self._host = self._nearest(tools)
        self._wrapper = self._nearest(calls)
        self._twins: dict[Span, Span] = {}
        wrappers = self._above(calls)
        # A client and a server may both report one tool call.
        self._tools = {
            span
            for span in tools
            if not (outer := self._host[span]) or tool_name(outer) != tool_name(span)
        }
        self._host = self._nearest(self._tools)
        self._calls = calls - wrappers
        self._drop_twins()
        self.steps = [span for span in self._spans if span in self._calls or span in self._tools]
        self._usage = self._share_usage()
        self.aliases: list[str] = []

    def events(self, name: str) -> Iterator[Json]:
        by_host: dict[Span | None, list[Span]] = {None: []}
        for span in self.steps:
            by_host.setdefault(self._host[span], []).append(span)
        trail = Trail(name)
        work: list[tuple[Trail, Span | None, str | None]] = [(trail, None, None)]
        for agent, host, call in work:
            steps = by_host[host] or [next(filter(conventions.is_gen_ai, self._spans))]
            yield self._run(agent, name, steps, call)
            talk = Conversation(agent)
            for span in steps:
                if span not in self._tools:
                    yield from self._model_call(talk, span)
                    continue
                call = yield from talk.tool(span)
                if span in by_host:
                    work.append((Trail(branch_name(name, f"agent-{span.id}")), span, call))
            yield from talk.settle()
            self.aliases += talk.aliases
        for span in self._spans:
            if span not in self._calls and span not in self._tools:
                record = span.record(CONTENT if is_model_call(span) else ())
                yield trail.note(record, 0, at=timestamp(span.start))

    def _run(self, trail: Trail, task: str, steps: list[Span], call: str | None) -> Json:
        first = steps[0]
        return trail.start(
            task,
            agent=label(first.first("gen_ai.agent.name") or first.resource.get("service.name")),
            group=label(first.first("gen_ai.conversation.id", "session.id")),
            tools=conventions.tools_in(first) or None,
            spawned_by=call,
            at=timestamp(first.start),
            meta={"resource": first.resource} if first.resource else None,
        )

    def _model_call(self, talk: Conversation, span: Span) -> Iterator[Json]:
        prompt, reply = prompt_of(span), reply_of(span)
        # Where instrumentations are stacked, only an outer one may have recorded the messages.
        outer = self._wrapper[span]
        if outer and not prompt and not reply:
            prompt, reply = prompt_of(outer), reply_of(outer)
        usage = self._usage.get(span) if self.steps else usage_in(span)
        yield from talk.model_call(span, prompt, reply, usage)

    def _drop_twins(self) -> None:
        """A framework and its client may each report a call, with neither as the other's parent."""
        ordered = [span for span in self._spans if span in self._calls]
        for outer, inner in pairwise(ordered):
            if inner.end <= outer.end and _is_twin(outer, inner):
                self._calls.remove(outer)
                self._twins[inner] = outer

    def _share_usage(self) -> dict[Span, Json | None]:
        """Each model call's usage. A parent's total counts only if nothing below it has any."""
        usage = {span: usage_in(span) for span in self._calls}
        usage |= {inner: usage_in(inner) or usage_in(outer) for inner, outer in self._twins.items()}
        metered = {s for s in self._spans if usage_in(s) and not conventions.is_embedding(s)}
        metered -= set(self._twins.values())
        metered |= {span for span in self._calls if usage[span]}
        innermost = metered - self._above(metered)
        payer = self._nearest(innermost)
        last_calls = {payer[span]: span for span in self.steps if span in self._calls}
        usage |= {call: usage_in(parent) for parent, call in last_calls.items() if parent}
        # An agent's span stands for its model calls where these were not traced.
        self._calls |= (bare := innermost - last_calls.keys() - self._calls - self._tools)
        usage |= {span: usage_in(span) for span in bare}
        self.steps = [span for span in self._spans if span in self._calls or span in self._tools]
        return usage

    def _nearest(self, among: set[Span]) -> dict[Span, Span | None]:
        """For each span, its nearest ancestor among these."""
        found: dict[Span, Span | None] = {}
        for span, parent in self._parents.items():
            found[span] = parent if parent is None or parent in among else found[parent]
        return found

    def _above(self, spans: set[Span]) -> set[Span]:
        """The ancestors of these spans, up to the nearest tool."""
        found: set[Span] = set()
        for span, parent in reversed(self._parents.items()):
            if parent and (span in spans or span in found) and not is_tool(span):
                found.add(parent)
        return found


def _is_twin(outer: Span, inner: Span) -> bool:
    """Whether two spans are one call. Spans of one name are samples drawn in parallel."""
    if outer.name == inner.name:
        return False
    prompts = [[text_of(m.get("content")) for m in prompt_of(span)] for span in (outer, inner)]
    return bool(prompts[0]) and prompts[0] == prompts[1]


def _parents(ordered: list[Span], by_id: dict[str, Span]) -> dict[Span, Span | None]:
    """Each span's parent, with parents listed first. A cycle is cut where it closes."""
    parents: dict[Span, Span | None] = {}
    for start in ordered:
        chain: dict[Span, None] = {}
        span: Span | None = start
        while span and span not in parents and span not in chain:
            chain[span] = None
            span = by_id.get(span.parent_id)
        above = span if span in parents else None
        for each in reversed(chain):
            parents[each], above = above, each
    return parents
