"""Narrows a tool's JSON schema to the subset that every provider's constrained decoding takes.

OpenAI wants each object closed and each property required. Anthropic takes no bounds, no recursion
and at most 16 unions. llama.cpp and vLLM take all that these two do.
"""

import json
import re
from typing import Any

from tracestore.messages.fields import mapping
from tracestore.schema.kinds import Json

_SCALARS = ("string", "integer", "number", "boolean", "null")
_NULL = {"type": "null"}
_OMITTED = "null leaves it out"
_NO_LITERAL = re.compile(r'["\\\x00-\x1f]')  # OpenAI refuses these in an enum.
# These leave room for the caller's own levels, unions and enums within the providers' limits.
_DEEPEST, _MOST_UNIONS, _LONGEST = 6, 14, 4000


class _InexpressibleError(Exception):
    pass


def closed(**properties: Json) -> Json:
    """An object with exactly these properties, which a model writes in this order."""
    rules = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **rules}


def narrowed(schema: Json) -> Json | None:
    """The same names and types without bounds or formats, or None if the subset cannot say them."""
    try:
        strict = _narrowed({"type": "object"} | schema, schema, _DEEPEST)
    except _InexpressibleError:
        return None
    text = json.dumps(strict)
    return strict if text.count('"anyOf"') <= _MOST_UNIONS and len(text) <= _LONGEST else None


def without_omitted(value: Any, strict: Json) -> Any:
    """A value of a narrowed schema, less the nulls that stand for optional properties."""
    for branch in strict.get("anyOf", [strict]):
        if isinstance(value, list) and "items" in branch:
            return [without_omitted(each, branch["items"]) for each in value]
        if isinstance(value, dict) and "properties" in branch:
            rules = {name: branch["properties"].get(name, {}) for name in value}
            return {
                name: without_omitted(each, rules[name])
                for name, each in value.items()
                if each is not None or rules[name].get("description") != _OMITTED
            }
    return value


def _narrowed(schema: Any, root: Json, levels: int) -> Json:
    if not isinstance(schema, dict) or not levels or schema.keys() & {"allOf", "prefixItems"}:
        raise _InexpressibleError
    if "$ref" in schema:
        target: Any = root
        for name in str(schema["$ref"]).removeprefix("#/").split("/"):
            target = mapping(target).get(name)
        return _narrowed(target, root, levels - 1)
    kind, options = schema.get("type"), schema.get("anyOf") or schema.get("oneOf")
    if isinstance(kind, list) and kind:
        return _union([_narrowed(schema | {"type": each}, root, levels) for each in kind])
    if isinstance(options, list):
        if "properties" in schema or levels == _DEEPEST:
            raise _InexpressibleError
        return _union([_narrowed(each, root, levels - 1) for each in options])
    if kind == "array":
        return {"type": kind, "items": _narrowed(schema.get("items"), root, levels - 1)}
    if kind == "object":
        return _object(schema, root, levels)
    return _scalar(schema)


def _object(schema: Json, root: Json, levels: int) -> Json:
    open_ended = schema.get("additionalProperties") or schema.get("patternProperties")
    properties, required = schema.get("properties"), schema.get("required") or []
    if open_ended or not (isinstance(properties, dict) and isinstance(required, list)):
        raise _InexpressibleError
    if not properties.keys() >= set(required):
        raise _InexpressibleError
    strict = {name: _narrowed(each, root, levels - 1) for name, each in properties.items()}
    for name in strict.keys() - set(required):
        strict[name] = _union([strict[name], _NULL]) | {"description": _OMITTED}
    return closed(**strict)


def _union(options: list[Json]) -> Json:
    flat = [branch for option in options for branch in option.get("anyOf", [option])]
    distinct = [branch for place, branch in enumerate(flat) if branch not in flat[:place]]
    kinds = [branch["type"] for branch in distinct]
    if kinds.count("object") > 1 or kinds.count("array") > 1:
        raise _InexpressibleError  # OpenAI must tell objects apart by their first key.
    return {"anyOf": distinct}


def _scalar(schema: Json) -> Json:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    values = values if isinstance(values, list) else []
    words = [value for value in values if isinstance(value, str)]
    kind = schema.get("type", "string" if values and words == values else None)
    if kind not in _SCALARS:
        raise _InexpressibleError
    listed = kind == "string" and words and not any(map(_NO_LITERAL.search, words))
    return {"type": kind, "enum": words} if listed else {"type": kind}
