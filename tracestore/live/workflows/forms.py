"""A model's review as JSON: the forms that a pause permits, in words and as a schema."""

from dataclasses import dataclass

from tracestore.live.models.answers import object_in
from tracestore.live.models.strict import closed, narrowed, without_omitted
from tracestore.live.workflows.blocks import code_in
from tracestore.live.workflows.pause import Pause
from tracestore.live.workflows.scopes import SCOPES, Decision, InvalidReviewError, parse
from tracestore.live.workflows.tools import Tool
from tracestore.messages.fields import embedded_json, mapping
from tracestore.schema.events import Scope
from tracestore.schema.kinds import Json

_TEXT = {"type": "string"}
_OPENING = 'Answer in JSON: {"reason": "one short sentence", "decision": D}. D is one of:'
_FORMS = {
    "KEEP": '{"scope": "KEEP"} lets the program run on.',
    "ARG": '{"scope": "ARG", "args": ARGS} gives this one call other arguments: ',
    "PARAMS": '{"scope": "PARAMS", "workflow": "..."} repeats the whole running block with only '
    "its literals changed. Calls already made must stay.",
    "FULL": '{"scope": "FULL", "workflow": "..."} cancels this call and the rest of the block, and '
    "runs this Python instead, with the variables set so far.",
}


@dataclass(frozen=True)
class Answer:
    """What a model wrote, and whether its decoding was held to the pause's schema."""

    text: str
    constrained: bool = False


def menu(pause: Pause) -> str:
    """Each scope's lines extend those of the narrower ones, for the providers' prompt caches."""
    forms = _FORMS | {"ARG": _FORMS["ARG"] + _arguments_in_words(_tool(pause))}
    return "\n".join([_OPENING, *(forms[scope] for scope in pause.offered)])


def schema_at(pause: Pause) -> Json:
    """The union is nested and starts with its tag, as OpenAI demands."""
    forms = [_form(scope, _tool(pause)) for scope in pause.offered]
    return closed(reason=_TEXT, decision={"anyOf": forms})


def has_form(text: str, pause: Pause) -> bool:
    """Whether the answer has the schema's keys and a scope on offer. If not, nothing held it."""
    answer = mapping(embedded_json(text))
    decision = mapping(answer.get("decision"))
    if answer.keys() != {"reason", "decision"} or not (scope := _scope(decision)):
        return False
    keys = _form(scope, _tool(pause))["properties"].keys()
    return scope in pause.offered and decision.keys() == keys


def read(text: str, pause: Pause) -> Decision:
    """A model that nothing held may leave out the wrapping, or answer in words."""
    if not (answer := object_in(text)):
        return parse(text)
    decision = mapping(answer.get("decision")) or answer
    if not (scope := _scope(decision)):
        raise InvalidReviewError("it names no decision")
    args, workflow, tool = decision.get("args"), decision.get("workflow"), _tool(pause)
    if args is not None and not tool.takes_text:
        args = without_omitted(embedded_json(args), narrowed(tool.schema) or {})
    if isinstance(workflow, str) and workflow.lstrip().startswith("```"):
        workflow = code_in(workflow)
    return Decision(scope, args, workflow)


def _scope(decision: Json) -> Scope | None:
    """Anthropic does not promise the letter case of an enum's value."""
    named = str(decision.get("scope", decision.get("decision"))).upper()
    return next((scope for scope in SCOPES if scope == named), None)


def _tool(pause: Pause) -> Tool:
    return pause.tools[pause.call.tool]


def _form(scope: Scope, tool: Tool) -> Json:
    tag = {"type": "string", "enum": [scope]}
    if scope == "ARG":
        return closed(scope=tag, args=_TEXT if tool.takes_text else narrowed(tool.schema) or _TEXT)
    return closed(scope=tag) if scope == "KEEP" else closed(scope=tag, workflow=_TEXT)


def _arguments_in_words(tool: Tool) -> str:
    if tool.takes_text:
        return "the command, as a string."
    if not narrowed(tool.schema):
        return "all of them, as a JSON object written inside a string."
    optional = len(tool.parameters) > len(tool.required)
    return "an object with all of them" + ", and null for one to leave out" * optional + "."
