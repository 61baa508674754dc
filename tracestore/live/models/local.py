"""A `transformers` model in this process, with whole distributions for every signal."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from tracestore.errors import warn
from tracestore.live.messages import events_behind, text_of
from tracestore.live.models.answers import before_stop
from tracestore.live.models.bodies import NOT_HELD, with_schema_stated
from tracestore.live.models.tool_calls import read_text, without_thought
from tracestore.live.plugins import import_extra
from tracestore.live.protocols import ContextOverflowError, Reply, Request, SetupError
from tracestore.messages.fields import embedded_json
from tracestore.messages.layout import hole
from tracestore.messages.reasoning import with_state
from tracestore.schema.kinds import Json
from tracestore.vos.signals import from_distributions

_ALTERNATIVES = 5
_Follower = Callable[[list[int]], list[int]]


class LocalModel:
    """`model` is a name on the Hugging Face Hub or a folder. Requests are answered in turn.

    Log-probabilities and signals describe the model's own distribution, before the temperature
    and before a request's choices or schema narrow it.
    """

    def __init__(
        self,
        model: str,
        temperature: Annotated[float, Field(ge=0)] = 0.7,
        max_tokens: Annotated[int, Field(ge=1)] = 256,
        dtype: Literal["float32", "bfloat16", "float16", "int8"] = "float32",
        device: str = "cpu",
        revision: str | None = None,
        prefix_cache_mb: Annotated[int, Field(ge=0)] = 2048,
    ) -> None:
        self._name, self._temperature, self._max_tokens = model, temperature, max_tokens
        self._dtype, self._device, self._revision = dtype, device, revision
        self._cache_bytes = prefix_cache_mb << 20
        self._lock = threading.Lock()
        self._tree: Any = None
        self._grammars: Any = None
        self._has_warned = False
        if dtype == "int8" and device != "cpu":
            raise SetupError('dtype = "int8" runs on the CPU only. Use "bfloat16" on a GPU.')

    @property
    def identity(self) -> Mapping[str, Any]:
        return {
            "model": self._name,
            "revision": self._revision,
            "dtype": self._dtype,
            "temperature": self._temperature,
            "max_tokens": self._max_tokens,
        }

    def complete(self, request: Request) -> Reply:
        with self._lock:
            if self._tree is None:
                self._load()
            follower = self._follower(request)
            shown = self._prompt(with_schema_stated(request), held=bool(follower))
            prompt = self._encode(shown + request.prefill)
            options = [[*self._encode(choice), self._ends[0]] for choice in request.choices]
            room = max(map(len, options), default=request.max_tokens or self._max_tokens)
            if len(prompt) + room > self._context:
                raise ContextOverflowError(
                    f"{len(prompt)} tokens and {room} for the reply do not fit "
                    f"the {self._context} of {self._name}."
                )
            cached = self._tree.known(prompt)
            tokens = self._generate(prompt, options, follower, room, request)
            text = request.prefill + self._tokenizer.decode(tokens)
            reply = read_text(self._tokenizer, shown, before_stop(text, request), request.tools)
            logprobs, signals = self._measure(prompt, tokens, request)
        usage = {"input_tokens": len(prompt), "output_tokens": len(tokens), "cached_tokens": cached}
        state = {"openai": {"reasoning_content": hole("reasoning")}} if reply.reasoning else {}
        # A small model is often held to a few tokens on purpose. Only thinking makes that a fault.
        cut_off = len(tokens) >= room and bool(reply.reasoning or request.schema)
        measured: Json = {"usage": usage, "logprobs": logprobs, "signals": signals}
        measured["constrained"] = bool(follower) if request.schema else None
        return replace(reply, model=self._name, cut_off=cut_off, meta=state, **measured)

    def _load(self) -> None:
        torch = import_extra("torch", "A local model", "local")
        transformers = import_extra("transformers", "A local model", "local")
        from tracestore.live.models._int8 import quantize
        from tracestore.live.models._prefixes import PrefixTree

        transformers.utils.logging.disable_progress_bar()
        dtype = "auto" if self._dtype == "int8" else getattr(torch, self._dtype)
        try:
            source = {"pretrained_model_name_or_path": self._name, "revision": self._revision}
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(**source)
            model = transformers.AutoModelForCausalLM.from_pretrained(**source, dtype=dtype)
            model = model.to(self._device).eval()
            if self._dtype == "int8":
                quantize(model)
        except Exception as error:
            raise SetupError(f"cannot load the model {self._name!r}: {error}") from error
        if not self._tokenizer.chat_template:
            raise SetupError(f"{self._name} has no chat template. Use an instruction-tuned model.")
        ends = np.ravel([model.generation_config.eos_token_id or []]).tolist()
        self._ends = [end for end in (self._tokenizer.eos_token_id, *ends) if end is not None]
        self._context = getattr(model.config, "max_position_embeddings", None) or 1 << 30
        self._tree = PrefixTree(model, self._cache_bytes)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _follower(self, request: Request) -> _Follower | None:
        """What holds the reply to the request's schema, if anything can."""
        if not request.schema or request.choices or request.prefill:
            return None
        try:
            from tracestore.live.models._grammars import Grammars

            self._grammars = self._grammars or Grammars(self._tokenizer, self._ends[0])
            follower: _Follower = self._grammars.follower(request.schema)
        except (ImportError, ValueError) as error:
            if not self._has_warned:
                warn(f"{self._name} {NOT_HELD} ({error!s:.200})")
            self._has_warned = True
            return None
        return follower

    def _prompt(self, request: Request, held: bool) -> str:
        text = self._tokenizer.apply_chat_template(
            _for_template(request.messages, self._name),
            tools=list(request.tools) or None,
            add_generation_prompt=True,
            tokenize=False,
        )
        return without_thought(text) if held or request.prefill or request.choices else str(text)

    def _generate(
        self,
        prompt: list[int],
        options: list[list[int]],
        follower: _Follower | None,
        room: int,
        request: Request,
    ) -> list[int]:
        random = np.random.default_rng(request.seed)
        temperature = self._temperature if request.temperature is None else request.temperature
        tokens: list[int] = []
        while len(tokens) < room:
            options = [option for option in options if option[: len(tokens)] == tokens]
            allowed = sorted({option[len(tokens)] for option in options})
            allowed = follower(tokens) if follower else allowed
            if len(allowed) == 1:  # no choice, so no pass through the model
                token = allowed[0]
            else:
                logits = self._tree.logits(prompt + tokens)[0].numpy()
                scores = logits[allowed] if allowed else logits
                # The largest of the scores plus Gumbel noise is a draw from their softmax.
                noise = temperature * random.gumbel(size=len(scores)) if temperature else 0
                best = int(np.argmax(scores + noise))
                token = allowed[best] if allowed else best
            if token in self._ends:
                break
            tokens.append(token)
            if not options and any(s in self._tokenizer.decode(tokens) for s in request.stop):
                break
        return tokens

    def _measure(
        self, prompt: list[int], tokens: list[int], request: Request
    ) -> tuple[list[Json] | None, dict[str, float]]:
        if not tokens or not (request.logprobs or request.signals):
            return None, {}
        rows = self._tree.logits(prompt + tokens[:-1], len(tokens)).log_softmax(-1)

        def entry(row: Any, token: int) -> Json:
            return {
                "token": self._tokenizer.decode([token]),
                "logprob": round(float(row[token]), 4),
            }

        logprobs = [
            entry(row, token)
            | {"top_logprobs": [entry(row, top) for top in row.topk(_ALTERNATIVES)[1].tolist()]}
            for row, token in zip(rows, tokens, strict=True)
        ]
        if not request.signals:
            return logprobs, {}
        alone = [0.0]
        if len(tokens) > 1:
            bare = self._tree.logits(tokens[:-1], len(tokens) - 1).log_softmax(-1)
            alone += [float(row[token]) for row, token in zip(bare, tokens[1:], strict=True)]
        return logprobs, from_distributions(rows.numpy(), tokens, alone)


def _for_template(messages: Sequence[Json], model: str) -> list[Json]:
    """Many templates want roles that alternate, plain text, and arguments as objects."""
    merged: list[Json] = []
    for message in messages:
        if events := events_behind(message, model):
            message = with_state(message, events[0], events[1:])
        message = message | {"content": text_of(message.get("content"))}
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [c | {"function": _parsed(c["function"])} for c in calls]
        if merged and message["role"] == merged[-1]["role"] == "user":
            merged[-1]["content"] += "\n" + message["content"]
        else:
            merged.append(message)
    return merged


def _parsed(function: Json) -> Json:
    text = function["arguments"]
    parsed = embedded_json(text or "{}")
    return function | {"arguments": parsed if isinstance(parsed, dict) else {"input": text}}
