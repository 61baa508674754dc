"""Makes the scripted model refuse and answer as one provider does, with that provider's words."""

import hashlib
import json
from dataclasses import replace

from tests.scripted import anthropic, chat, models, schemas
from tests.scripted.exchange import Raw, Refused, Say, parsed

THINKING = 300
"""The tokens that a reasoning model spends before its first visible one."""


def _openai(status, message, kind="invalid_request_error", code=None):
    return Raw(status, {"error": {"message": message, "type": kind, "param": None, "code": code}})


def _gemini(status, message, *details, name="INVALID_ARGUMENT"):
    error = {"code": status, "message": message, "status": name, "details": list(details)}
    return Raw(status, [{"error": error}])


def _gemini_quota(period):
    violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    message = "You exceeded your current quota, please check your plan and billing details."
    return _gemini(429, message, {"violations": [violation]}, name="RESOURCE_EXHAUSTED")


def _coded(code, message, status=None, **more):
    return Raw(status or code, {"error": {"code": code, "message": message, **more}})


def _anthropic(message):
    return Raw(400, anthropic.error(Refused(message)))


_NO_TOOLS = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
_TOO_LONG = "Your input exceeds the context window of this model. Please adjust your input."
_CAPPED = {
    "type": "rate_limit_error",
    "message": "You have reached your API usage limits.",
    "details": {"error_code": "enforced_spend_limit_reached"},
}
ERRORS = {
    "key": {
        "openai": _openai(401, "Incorrect API key provided: sk-***.", code="invalid_api_key"),
        "gemini": _gemini(400, "API key expired. Please renew.", {"reason": "API_KEY_INVALID"}),
        "gemini, without details": _gemini(400, "API key not valid. Please pass a valid API key."),
    },
    "quota": {
        "openai": _openai(
            429, "You exceeded your current quota.", "insufficient_quota", "insufficient_quota"
        ),
        "anthropic": _anthropic("Your credit balance is too low to access the Anthropic API."),
        "anthropic, at its tier's cap": Raw(429, {"type": "error", "error": _CAPPED}),
        "openai, by its code alone": _openai(429, "No credits.", code="credit_balance_exhausted"),
        "gemini": _gemini_quota("Day"),
        "gemini, prepaid": _gemini(
            429, "Your prepayment credits are depleted.", name="RESOURCE_EXHAUSTED"
        ),
        "gemini, at its cap": _gemini(
            429, "Your project has exceeded its monthly spending cap.", name="RESOURCE_EXHAUSTED"
        ),
        "deepseek": _openai(402, "Insufficient Balance", "unknown_error", "invalid_request_error"),
        "openrouter": _coded(
            403, "Budget limit exceeded", metadata={"limit_source": "openrouter_key_limit"}
        ),
    },
    "model": {
        "ollama": _openai(404, "model 'm' not found", "api_error"),
        "openrouter": _coded(400, "m is not a valid model ID"),
    },
    "tools": {
        "vllm": _coded(400, _NO_TOOLS, type="BadRequestError"),
        "ollama": _openai(400, "registry.ollama.ai/library/m does not support tools", "api_error"),
        "llama.cpp": _coded(500, "tools param requires --jinja flag", type="server_error"),
    },
    "overflow": {
        "openai": _openai(400, _TOO_LONG, code="context_length_exceeded"),
        "openai, by its code alone": _openai(
            400, "Input tokens exceed the configured limit.", code="context_length_exceeded"
        ),
        "anthropic": _anthropic("prompt is too long: 208310 tokens > 200000 maximum"),
        "gemini": _gemini(400, "The input token count (9) exceeds the maximum number of tokens."),
        "openrouter": _coded(
            400, "Provider returned error", metadata={"raw": '{"message": "prompt is too long"}'}
        ),
        "llama.cpp": _coded(
            400,
            "request (3031 tokens) exceeds the available context size (2048 tokens)",
            type="exceed_context_size_error",
        ),
    },
    "flagged": {
        "openrouter": _coded(
            403,
            "m requires moderation on OpenAI. Your input was flagged for violence",
            metadata={"reasons": ["violence"], "flagged_input": "context length"},
        ),
    },
    "passing": {
        "openai": _openai(429, "Rate limit reached for m.", "requests", "rate_limit_exceeded"),
        "anthropic": Raw(529, {"type": "error", "error": {"type": "overloaded_error"}}),
        "gemini": _gemini_quota("Minute"),
        "openrouter, inside a 200": _coded(502, "Provider returned error", status=200),
        "openrouter, in flight": _coded(
            402, "Budget exhausted", metadata={"limit_source": "openrouter_in_flight_budget"}
        ),
        "deepseek": Raw(200, {"choices": [{"finish_reason": "insufficient_system_resource"}]}),
        "a gateway": Raw(502, "<html>Bad Gateway</html>"),
    },
}
"""By what each means for a sweep."""


def act_as(provider, model):
    """Call it once the model has its script."""
    model.fields |= {"reasoning"}
    _PROVIDERS[provider](model)


def _limit(body):
    names = "max_tokens", "max_completion_tokens", "max_output_tokens"
    return next((body[name] for name in names if name in body), 10**6)


def _think(model, field=None):
    """Reasoning counts against the limit. `field` is where a chat message shows it."""
    script = model.script

    def thinking(seen):
        said = script(seen)
        said = Say(said) if isinstance(said, str) else said
        if _limit(seen.body) <= THINKING:
            said = Say(cut_off=True)
        return replace(said, thinking=f"Thought {seen.step}.", usage=(50, THINKING))

    def show(seen, reply):
        if field:
            _message(reply)[field] = f"Thought {seen.step}."

    model.script = thinking
    model.edits.append(show)


def _rule(model, check):
    def refuse(seen):
        if refusal := check(seen):
            model.refused.append(json.dumps(refusal.body))
        return refusal

    model.rules.append(refuse)


def _by_model(seen):
    try:
        models.check(seen.api, seen.body)
    except Refused as refused:
        return Raw(refused.status, (anthropic if "claude" in seen.model else chat).error(refused))


def _message(reply):
    return reply["choices"][0]["message"]


def _assistants(seen):
    return [each for each in seen.body["messages"] if each["role"] == "assistant"]


def _no_logprobs(seen, reply):
    for choice in reply.get("choices", ()):
        choice["logprobs"] = None


def _reasoning_openai(model):
    def check(seen):
        if refusal := _by_model(seen):
            return refusal
        if _limit(seen.body) < 16 and seen.api == "openai":
            return _openai(
                400,
                "Could not finish the message because max_tokens or model output limit was "
                "reached. Please try again with higher max_tokens.",
            )
        return None

    def count(seen, reply):
        details = "completion_tokens_details" if seen.api == "openai" else "output_tokens_details"
        reply["usage"][details] = {"reasoning_tokens": THINKING}

    _think(model)
    _rule(model, check)
    model.edits.append(count)


def _claude(model):
    """Its OpenAI-compatible API ignores `logprobs`, and does not return the thinking."""
    _think(model)
    _rule(model, _by_model)
    model.edits.append(_no_logprobs)


def signature(call_id):
    return hashlib.sha256(call_id.encode()).hexdigest()


def _gemini_3(model):
    def check(seen):
        if "seed" in seen.body:
            unknown = 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'
            return _gemini(400, unknown)
        if seen.body.get("logprobs"):
            return _gemini(400, f"Logprobs is not enabled for models/{seen.model}")
        for call in (each["tool_calls"][0] for each in _assistants(seen) if "tool_calls" in each):
            given = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            if not given:
                missing = "Function call is missing a thought_signature in functionCall parts."
                return _gemini(400, missing)
            if given not in (signature(call["id"]), "skip_thought_signature_validator"):
                return _gemini(400, "Corrupted thought signature.")
        return None

    def sign(seen, reply):
        for call in _message(reply).get("tool_calls", ())[:1]:
            call["extra_content"] = {"google": {"thought_signature": signature(call["id"])}}
        # Thinking is in the total alone.
        reply["usage"] = {
            "prompt_tokens": 50,
            "completion_tokens": 5,
            "total_tokens": 55 + THINKING,
        }

    _think(model)
    _rule(model, check)
    model.edits.append(sign)


def _deepseek(model):
    def check(seen):
        if seen.body.get("logprobs"):
            return _openai(400, f"{seen.model} does not support the parameter `logprobs`")
        if seen.tools and not all("reasoning_content" in each for each in _assistants(seen)):
            wanted = "The `reasoning_content` in the thinking mode must be passed back to the API."
            return _openai(400, wanted, code="invalid_request_error")
        if seen.body.get("response_format", {}).get("type") == "json_schema":
            return _openai(400, "This response_format type is unavailable now")
        return None

    _think(model, "reasoning_content")
    _rule(model, check)


def _openrouter(model):
    def check(seen):
        if any("tool_calls" in m and "reasoning_details" not in m for m in _assistants(seen)):
            raw = "Function call is missing a thought_signature in functionCall parts."
            return _coded(400, "Provider returned error", metadata={"raw": raw})
        return None

    def add(seen, reply):
        sealed = {"type": "reasoning.encrypted", "data": f"Sealed {seen.step}", "index": 0}
        _message(reply)["reasoning_details"] = [sealed]
        reply["usage"]["cost"] = 0.25

    _think(model, "reasoning")
    _rule(model, check)
    model.edits += [add, _no_logprobs]


def _local(status, message):
    """Local servers parse the arguments in a history, for the chat template."""

    def check(seen):
        calls = [call for each in _assistants(seen) for call in each.get("tool_calls", ())]
        if any(isinstance(parsed(call["function"]["arguments"]), str) for call in calls):
            return _coded(status, message)
        return None

    return check


def _compiles(objection):
    def check(seen):
        problem = objection(schemas.wanted(seen.body).get("schema", {}))
        return problem and _coded(400, problem)

    return check


def _vllm(model, context=32768):
    def check(seen):
        """It counts the limit against the context, and does not lower it."""
        if (limit := seen.body.get("max_tokens", 0)) + len(str(seen.body).split()) <= context:
            return None
        problem = f"This model's maximum context length is {context} tokens. "
        return _coded(400, f"{problem}However, you requested {limit} output tokens.")

    _think(model, "reasoning")
    _rule(model, check)
    _rule(model, _compiles(schemas.xgrammar_objection))
    _rule(model, _local(400, "Unterminated string starting at: line 1 column 10 (char 9)"))


def _llama_cpp(model):
    _rule(model, _compiles(schemas.llama_cpp_objection))
    _rule(model, _local(500, "Failed to parse tool call arguments as JSON: [json.exception"))


def _ollama(model, context=4096):
    def cut(seen, reply):
        """It drops the oldest messages until the rest fit, and says nothing."""
        sizes = [4 + len(turn.text.split()) for turn in seen.turns]
        while sum(sizes) > context and len(sizes) > 1:
            del sizes[0]
        read = min(sum(sizes), context)
        reply["usage"] = {"prompt_tokens": read, "completion_tokens": 5, "total_tokens": read + 5}
        reply["system_fingerprint"] = "fp_ollama"

    _rule(model, _local(400, "invalid tool call arguments"))
    model.edits.append(cut)


_PROVIDERS = {
    "openai": _reasoning_openai,
    "anthropic": _claude,
    "gemini": _gemini_3,
    "deepseek": _deepseek,
    "openrouter": _openrouter,
    "vllm": _vllm,
    "llama.cpp": _llama_cpp,
    "ollama": _ollama,
}
