"""Holds a local model's tokens to a JSON schema, by llguidance."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llguidance import LLMatcher
from llguidance.hf import from_tokenizer

from tracestore.schema.kinds import Json

# With free whitespace, a small model may write blanks until its limit.
_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Grammars:
    """Raises `ValueError` for a tokenizer or a schema that llguidance cannot read."""

    def __init__(self, tokenizer: Any, end: int) -> None:
        self._vocabulary = from_tokenizer(tokenizer, eos_token=end)

    def follower(self, schema: Json) -> Callable[[list[int]], list[int]]:
        """Given one reply's tokens each time that it has grown by one, tells which may follow."""
        grammar = LLMatcher.grammar_from_json_schema(schema, _LAYOUT)
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())

        def allowed(tokens: list[int]) -> list[int]:
            matcher.consume_tokens(tokens[-1:])
            mask = np.frombuffer(matcher.compute_logit_bias(), np.uint8)
            return list(np.flatnonzero(mask).tolist())

        return allowed
