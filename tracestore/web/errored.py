"""An errored draw's message, and the two texts in which a replay differed from the log."""

import ast
import re
from contextlib import suppress

from tracestore.schema.kinds import Json

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CONTRAST = re.compile(rf": the log has ({_QUOTED}),? and [a-z ]+? ({_QUOTED})")
_LONGEST = 5000


def fault_of(outcome: Json) -> str | None:
    fault = (outcome.get("meta") or {}).get("error")
    return fault if isinstance(fault, str) else None


def differing_texts(message: str, outcome: Json) -> tuple[str, tuple[str, str] | None]:
    """The message without its quotations, and the log's text and the replay's."""
    found = _CONTRAST.search(message) if len(message) <= _LONGEST else None
    rest = message[: found.start()] + message[found.end() :] if found else message
    match outcome["meta"].get("differs"):
        case {"logged": str(logged), "replayed": str(replayed)}:
            return (rest if found else message.partition(": the log has ")[0]), (logged, replayed)
    if found:  # The first release kept the texts only in the message.
        with suppress(ValueError, SyntaxError):
            return rest, (ast.literal_eval(found[1]), ast.literal_eval(found[2]))
    return message, None
