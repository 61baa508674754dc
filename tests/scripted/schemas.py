"""The JSON schemas that each provider refuses to hold a reply to."""

import re

from tests.scripted.exchange import Refused

_NOT_FOR_OPENAI = "oneOf allOf not dependentRequired dependentSchemas if then else uniqueItems"
_NOT_FOR_CLAUDE = (
    "oneOf not minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength "
    "maxItems uniqueItems"
)
_NOT_FOR_XGRAMMAR = "multipleOf uniqueItems contains patternProperties propertyNames"
_TYPES = {"object", "array", "string", "integer", "number", "boolean", "null"}


def wanted(body):
    """The format that a request of any API asks for."""
    formats = ((body.get(key) or {}).get("format") for key in ("text", "output_config"))
    return (body.get("response_format") or {}).get("json_schema") or next(filter(None, formats), {})


def check(api, body):
    asked = wanted(body)
    if api == "anthropic" and "schema" in asked:
        _check_claude(asked["schema"])
    elif asked.get("strict"):
        for place, node in _nodes(asked["schema"]):
            if problem := _openai_objection(place, node):
                raise Refused(
                    f"Invalid schema for response_format '{asked['name']}': "
                    f"In context={place}, {problem}",
                    "response_format" if api == "openai" else "text.format.schema",
                )


def xgrammar_objection(schema):
    if any(node.keys() & _NOT_FOR_XGRAMMAR.split() for _, node in _nodes(schema)):
        return "The provided JSON schema contains features not supported by xgrammar."
    return None


def llama_cpp_objection(schema):
    if any(not _TYPES.issuperset(_types(node)) for _, node in _nodes(schema)):
        return "JSON schema conversion failed:\nUnrecognized type"
    return None


def _nodes(node, place=()):
    yield place, node
    for key in "properties", "$defs":
        for name, each in node.get(key, {}).items():
            yield from _nodes(each, (*place, key, name))
    for number, each in enumerate(node.get("anyOf", ())):
        yield from _nodes(each, (*place, "anyOf", str(number)))
    if "items" in node:
        yield from _nodes(node["items"], (*place, "items"))


def _types(node):
    kind = node.get("type", [])
    return [kind] if isinstance(kind, str) else kind


def _openai_objection(place, node):
    is_object, properties = "object" in _types(node), node.get("properties", {})
    words = "".join(value for value in node.get("enum", ()) if isinstance(value, str))
    firsts = [
        next(iter(o["properties"].items()), ()) for o in node.get("anyOf", ()) if "properties" in o
    ]
    banned = min(node.keys() & _NOT_FOR_OPENAI.split(), default=None)
    objections = {
        "schema must be a JSON Schema of 'type: \"object\"'.": not place
        and (not is_object or "anyOf" in node),
        f"'{banned}' is not permitted.": banned,
        "schema must have a 'type' key.": not node.keys() & {"type", "anyOf", "$ref"},
        "array schema missing items.": "array" in _types(node) and "items" not in node,
        "'additionalProperties' is required to be supplied and to be false.": is_object
        and node.get("additionalProperties") is not False,
        "'required' is required to be supplied and to be an array including every key in "
        "properties.": set(node.get("required", ())) != set(properties),
        "Objects provided via 'anyOf' must not share identical first keys.": any(
            firsts.count(first) > 1 for first in firsts
        ),
        '" is not allowed in string literals for structured outputs (strict=true).': re.search(
            '["\n]', words
        ),
        "the schema exceeds 10 levels of nesting.": place.count("properties") > 10,
    }
    return next((problem for problem, found in objections.items() if found), None)


def _check_claude(schema):
    def refuse(problem):
        raise Refused(f"output_config.format.schema: {problem}")

    nodes = [node for _, node in _nodes(schema)]
    for node in nodes:
        for key in sorted(node.keys() & _NOT_FOR_CLAUDE.split()):
            refuse(f"For '{node.get('type')}' type, property '{key}' is not supported")
        if "anyOf" in node and node.keys() & {"type", "properties"}:
            refuse("For 'anyOf', 'type' and 'properties' are not supported")
        if "object" in _types(node) and node.get("additionalProperties") is not False:
            refuse("For 'object' type, 'additionalProperties' must be explicitly set to false")
        if node.get("$ref") == "#":
            refuse("Recursive schemas are not supported")
    if (unions := sum("anyOf" in node or len(_types(node)) > 1 for node in nodes)) > 16:
        raise Refused(
            f"Schemas contains too many parameters with union types ({unions} parameters with "
            "type arrays or anyOf)."
        )
