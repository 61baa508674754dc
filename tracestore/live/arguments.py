"""Checks a model's call against the definitions of its tools, and words its mistakes for it."""

import json
from collections.abc import Sequence
from dataclasses import replace

from tracestore.live.messages import is_command
from tracestore.live.protocols import Call
from tracestore.schema.kinds import Json

_JSON_TYPES: dict[type, list[str]] = {
    str: ["string"],
    int: ["integer", "number"],
    float: ["number"],
    bool: ["boolean"],
    list: ["array"],
    dict: ["object"],
    type(None): ["null"],
}


def read_call(call: Call, tools: Sequence[Json]) -> Call | str:
    """The call with its arguments as an object, or what to tell the model that wrote it."""
    if not tools or is_command(call):
        return call
    names = [tool.get("function", tool).get("name") for tool in tools]
    if call.tool not in names:
        return f"There is no tool named {call.tool!r}. Tools: {', '.join(names)}."
    try:
        args = json.loads(call.args or "{}") if isinstance(call.args, str) else call.args
    except ValueError:
        args = None
    if not isinstance(args, dict):
        return "The arguments are not a JSON object."
    return replace(call, args=args)


def schema_mistake(call: Call, tools: Sequence[Json]) -> str | None:
    """The first argument that is missing, undeclared or of the wrong type."""
    declared = (tool.get("function", tool) for tool in tools)
    schema = next((t.get("parameters") for t in declared if t.get("name") == call.tool), None)
    if not schema or isinstance(call.args, str):
        return None
    if missing := [name for name in schema.get("required", ()) if name not in call.args]:
        return f"The argument {missing[0]!r} is missing."
    properties = schema.get("properties", {})
    for name, value in call.args.items():
        if properties and name not in properties and not schema.get("additionalProperties"):
            return f"There is no argument named {name!r}."
        wanted = properties.get(name, {}).get("type", [])
        wanted = [wanted] if isinstance(wanted, str) else wanted
        if wanted and not set(wanted) & set(_JSON_TYPES.get(type(value), wanted)):
            return f"The argument {name!r} must be of type {' or '.join(wanted)}."
    return None
