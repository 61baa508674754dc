"""A model's review as JSON: the forms that a pause permits, in words and as a schema.

Code is asked for afterwards, in a fence. No schema can check it, and inside a JSON string a small
model loses its escapes, or is made to end the string at the code's first double quote.
"""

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
    "KEEP": '{"scope": "KEEP"} if the program should run on as it is.',
    "ARG": '{"scope": "ARG", "args": ARGS} if only the pending call is wrong. ARGS is ',
    "PARAMS": '{"scope": "PARAMS"} if only literals in the block are wrong. You then correct them.',
    "FULL": '{"scope": "FULL"} if the code is wrong. You then write code that replaces the pending '
    "call and the rest of the block.",
}
_CODE_REQUESTS = {
    "PARAMS": "Repeat the whole running block, with nothing changed but its literals. The calls "
    "already made must stay as they were.",
    "FULL": "Write all the code that must still run to complete the task. It can use the tools and "
    "the variables set so far.",
}


@dataclass(frozen=True)
class Answer:
    """What a model wrote, and whether its decoding was held to the pause's schema."""

    text: str
    constrained: bool = False
    code: str = ""
    """Its reply to the request for code, if one followed."""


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


def code_request(text: str, pause: Pause) -> str | None:
    """What to ask next, if the answer chose a scope that is on offer and needs code."""
    scope = _scope(_decision(text))
    if scope not in pause.offered or scope not in _CODE_REQUESTS:
        return None
    return f"{_CODE_REQUESTS[scope]} Answer with one ```python fence and nothing else."


def read(answer: Answer, pause: Pause) -> Decision:
    """A model that nothing held may answer in words."""
    if not (decision := _decision(answer.text)):
        return parse(answer.text)
    if not (scope := _scope(decision)):
        raise InvalidReviewError("it names no decision")
    args, tool = decision.get("args"), _tool(pause)
    if args is not None and not tool.takes_text:
        args = without_omitted(embedded_json(args), narrowed(tool.schema) or {})
    return Decision(scope, args, code_in(answer.code))


def _decision(text: str) -> Json:
    """A model that nothing held may leave out the wrapping."""
    answer = object_in(text)
    return mapping(answer.get("decision")) or answer


def _scope(decision: Json) -> Scope | None:
    """Anthropic does not promise the letter case of an enum's value."""
    named = str(decision.get("scope", decision.get("decision"))).upper()
    return next((scope for scope in SCOPES if scope == named), None)


def _tool(pause: Pause) -> Tool:
    return pause.tools[pause.call.tool]


def _form(scope: Scope, tool: Tool) -> Json:
    tag = {"type": "string", "enum": [scope]}
    if scope != "ARG":
        return closed(scope=tag)
    return closed(scope=tag, args=_TEXT if tool.takes_text else narrowed(tool.schema) or _TEXT)


def _arguments_in_words(tool: Tool) -> str:
    if tool.takes_text:
        return "the new command, as a string."
    if not narrowed(tool.schema):
        return "all of its new arguments, as a JSON object written inside a string."
    optional = ", ".join(f'"{name}": null' for name in tool.parameters if name not in tool.required)
    return "all of its new arguments" + f", with {optional} unless needed" * bool(optional) + "."
