"""Sweeps with default settings, against a model that keeps each provider's published rules."""

import json
import sys
import warnings

import pytest

from tests.live.workflows.support import NOTES, need_sandbox
from tests.scripted import Raw, Say
from tests.scripted.providers import ERRORS, THINKING, act_as, signature
from tracestore.errors import TracestoreWarning
from tracestore.live import (
    Call,
    ContextOverflowError,
    InfrastructureError,
    Request,
    SetupError,
    continue_from,
    estimate_sweep,
    run_sweep,
)
from tracestore.live.messages import assistant, user
from tracestore.live.models.answers import UnansweredError
from tracestore.live.models.endpoint import AnthropicModel, EndpointModel
from tracestore.live.models.faults import classify
from tracestore.live.models.prices import Price
from tracestore.live.workflows.roles import ModelReviewer
from tracestore.live.workflows.tools import Tool

pytestmark = pytest.mark.filterwarnings("ignore::tracestore.errors.TracestoreWarning")

ADVICE = "Write the next letter."
ARMS = ["rewind", "reflection", "critic", "stronger"]


def notebook(seen):
    """Writes `a`, then `b`, and answers whatever it is asked on the side."""
    if not seen.tools or seen.body.get("tool_choice") or "now a critic" in seen.turns[-1].text:
        asked = seen.turns[-1].text
        return "True" if "True or" in asked else "80%" if "confident" in asked else ADVICE
    left = "ab"[sum("The note reads" in result for result in seen.results) :]
    return Say(calls=[("write", {"text": left[0]})]) if left else "Done."


@pytest.fixture
def study(scripted, configure):
    scripted.script = notebook

    def config(model="m", use="openai", arms=(), options=None, **tables):
        agent = {"use": use, "model": model, **(options or {})}
        defaults = {
            "sweep": {"concurrency": 1},
            "environment": {"use": "toys.py:Notebook"},
            "models__agent": agent,
            "models__stronger": agent,
            "continuations": {"arms": list(arms), "steps": [1]},
        }
        return configure(**defaults | tables)

    return config


def events_of(store, kind):
    branches = store.branches()["branch"].to_pylist()
    return [event for name in branches for event in store.events(name) if event["kind"] == kind]


@pytest.mark.parametrize(
    ("provider", "use", "model", "state"),
    [
        ("openai", "openai", "gpt-5", None),
        ("openai", "openai", "gpt-6-luna", "gAAAAA"),
        ("anthropic", "openai", "claude-opus-5-5", None),
        ("anthropic", "anthropic", "claude-opus-5-5", '"signature"'),
        ("gemini", "openai", "gemini-3-pro", "thought_signature"),
        ("deepseek", "openai", "deepseek-v4-pro", '"reasoning_content": "Thought 0."'),
        ("openrouter", "openai", "google/gemini-3-pro", "Sealed 0"),
        ("vllm", "openai", "Qwen/Qwen3-8B", '"reasoning": "Thought 0."'),
        ("ollama", "openai", "granite4", None),
        ("llama.cpp", "openai", "granite", None),
    ],
)
def test_a_sweep_works_with_default_settings(store, study, scripted, provider, use, model, state):
    act_as(provider, scripted)
    with warnings.catch_warnings(record=True, action="always") as caught:
        report = run_sweep(store, study(model, use, ARMS))
    assert (report.errors, report.stopped) == ({}, None)
    assert set(store.branches()["score"].to_pylist()) == {1}
    advice = [event["content"] for event in events_of(store, "steering")]
    assert (len(advice), sum(ADVICE in each for each in advice)) == (3, 2)
    assert all(
        note["signals"]["verbal"] == pytest.approx(0.2) for note in events_of(store, "annotation")
    )
    said = [str(each.message) for each in caught]
    assert max(map(said.count, said), default=0) <= 2  # Once for each of the two models.
    assert sum("logprobs" in each or "log-prob" in each for each in said) <= 1
    assert not any("reasoning of earlier steps" in each for each in said)
    # Each refusal is met once, or once for each of the two models.
    assert all(scripted.refused.count(each) <= 2 for each in scripted.refused)
    assert len(scripted.refused) <= 6
    if state:  # The last request is a continuation's, so this state has been through the log.
        sent = json.dumps(scripted.requests[-1].body)
        assert state in sent
        assert "skip_thought" not in sent
        api = scripted.requests[-1].api
        assert state in json.dumps(store.replay("s/note@2").request(api, repair=True))


@pytest.mark.parametrize("provider", ["gemini", "deepseek"])
def test_state_goes_to_no_other_model_and_none_is_filled_in(store, study, scripted, provider):
    act_as(provider, scripted)
    config = study(models__stronger={"use": "openai", "model": "other"})
    run_sweep(store, config)
    continue_from(store, "s/note@1", config, arm="stronger")
    sent = json.dumps([seen.body for seen in scripted.requests if seen.model == "other"])
    assert "Thought" not in sent
    assert signature(store.show("s/note@c1")["call_id"]) not in sent
    assert '"reasoning_content": ""' in sent or "skip_thought_signature_validator" in sent


def test_thinking_whose_prefix_has_changed_is_left_out_from_then_on(scripted):
    scripted.script = lambda seen: Say("Hi.", thinking="Hm.")
    model, tools = AnthropicModel("claude-opus-5-5"), [{"name": "f"}]
    said = assistant(model.complete(Request([user("Hello")], tools)))
    for _ in range(2):
        assert model.complete(Request([user("Changed"), said, user("So?")], tools)).content == "Hi."
    assert len(scripted.refused) == 1


CASES = [(kind, name) for kind, bodies in ERRORS.items() for name in bodies]


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_each_real_error_has_its_kind(kind, name):
    raw = ERRORS[kind][name]
    assert classify(raw.status, raw.body).kind == kind
    assert classify(raw.status, json.dumps(raw.body)).kind == kind


@pytest.mark.parametrize(
    ("kind", "name", "words"),
    [
        ("quota", "openai", "quota of the key in OPENAI_API_KEY is used up"),
        ("quota", "anthropic", "credit balance"),
        ("key", "gemini", "refuses the key in OPENAI_API_KEY"),
        ("tools", "vllm", "without tool calls"),
    ],
)
def test_a_fatal_error_stops_the_sweep_at_once_and_it_resumes(
    store, study, scripted, kind, name, words
):
    config = study(runs={"draws": 9, "signals": "none"}, sweep={"concurrency": 2})
    scripted.rules.append(lambda seen: len(scripted.requests) > 4 and ERRORS[kind][name])
    with pytest.raises(SetupError, match=words):
        run_sweep(store, config)
    assert len(scripted.requests) <= 6
    scripted.rules.clear()
    assert run_sweep(store, config).complete
    assert store.branches()["score"].to_pylist() == [1] * 9


def test_an_overflow_is_scored_a_flagged_input_errs_and_an_error_in_a_200_is_retried(
    store, study, scripted
):
    hidden = ERRORS["passing"]["openrouter, inside a 200"]
    overflow = ERRORS["overflow"]["openai, by its code alone"]
    scripted.queue = [overflow, ERRORS["flagged"]["openrouter"], hidden]
    report = run_sweep(store, study(runs={"draws": 3, "signals": "none"}))
    rows = store.branches().to_pylist()
    outcomes = [(row["score"], row["status"]) for row in rows]
    assert outcomes == [(0, "context_overflow"), (None, "error"), (1, "answered")]
    assert "moderation" in report.errors["s/note#1"]


def test_a_self_evaluation_that_fails_warns_once_and_fails_no_run(store, study, scripted):
    scripted.rules.append(lambda seen: not seen.tools and ERRORS["flagged"]["openrouter"])
    with pytest.warns(TracestoreWarning, match="self-evaluation failed") as caught:
        assert run_sweep(store, study()).complete
    assert sum("self-evaluation" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize("lacking", [Say(), Say("You sh", cut_off=True)])
@pytest.mark.parametrize("arm", ["reflection", "stronger"])
def test_advice_that_is_not_whole_is_asked_for_again_or_errs(store, study, scripted, arm, lacking):
    quiet = {"runs": {"signals": "none"}}
    run_sweep(store, study(arms=["rewind"], **quiet))
    scripted.queue, before = [lacking] * 3, len(scripted.requests)
    (error,) = run_sweep(store, study(arms=[arm], **quiet)).errors.values()
    assert "even with room to think" in error
    assert scripted.requests[before + 2].body["max_tokens"] > 16000
    assert not events_of(store, "steering")
    assert run_sweep(store, study(arms=[arm], **quiet)).complete  # The cache holds no grudge.


def test_a_reviewer_gets_room_to_think_and_a_blank_review_is_no_keep(scripted):
    scripted.queue = [Say(cut_off=True), "KEEP", "", "", ""]
    model = EndpointModel("m")

    class Shown:
        offered, tools, call = ("KEEP",), {"f": Tool("f", "", {})}, Call("f", {})
        text = staticmethod(lambda *limits: "The record.")
        ask = staticmethod(lambda request, name: model.complete(request))

    assert ModelReviewer()(Shown).text == "KEEP"
    with pytest.raises(UnansweredError):
        ModelReviewer()(Shown)


@pytest.mark.parametrize("provider", ["vllm", "ollama", "llama.cpp"])
def test_a_cut_off_call_in_the_history_does_not_end_the_run(store, study, scripted, provider):
    scripted.queue = [Say(calls=[("write", '{"text": "')])]
    act_as(provider, scripted)
    assert run_sweep(store, study(runs={"signals": "none"})).complete
    assert (store.show("s/note@c1")["args"], len(scripted.refused)) == ('{"text": "', 1)


def test_a_prompt_that_ollama_cut_is_an_overflow(scripted):
    act_as("ollama", scripted)
    model, page = EndpointModel("m"), user("word " * 1500)
    for pages in 1, 2:
        model.complete(Request([page] * pages))
    warned = pytest.warns(TracestoreWarning, match="OLLAMA_CONTEXT_LENGTH")
    with warned, pytest.raises(ContextOverflowError):
        model.complete(Request([page] * 3))


def test_a_schema_falls_back_to_what_the_endpoint_takes(scripted):
    act_as("deepseek", scripted)
    model = EndpointModel("m")
    for _ in range(2):
        model.complete(Request([user("Is it?")], schema={"type": "object"}))
    formats = [seen.body["response_format"]["type"] for seen in scripted.requests]
    assert formats == ["json_schema", "json_object", "json_object"]
    assert '{"type": "object"}' in scripted.requests[-1].text


def test_a_limit_that_the_context_has_no_room_for_is_no_overflow(scripted):
    act_as("vllm", scripted)
    model = EndpointModel("m", max_tokens=32768)
    assert model.complete(Request([user("Hello")])).content == "ok"
    with pytest.raises(ContextOverflowError):
        model.complete(Request([user("Hello " * 40000)]))


def test_a_request_beyond_a_minute_s_allowance_is_not_retried(scripted):
    message = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 30601."
    scripted.queue.append(Raw(429, {"error": {"message": message, "code": "rate_limit_exceeded"}}))
    with pytest.raises(InfrastructureError, match="Request too large"):
        EndpointModel("m").complete(Request([user("Hello")]))


def test_a_placeholder_key_does_not_hide_what_is_refused(scripted, monkeypatch):
    act_as("openai", scripted)
    scripted.key = "x"
    monkeypatch.setenv("OPENAI_API_KEY", "x")
    assert EndpointModel("gpt-5", max_tokens=999).complete(Request([user("Hi")])).content == "ok"


@pytest.mark.parametrize("key", ["sk-secret\nrest", "sk-secret\u200b"])
def test_a_badly_pasted_key_stops_the_sweep_unquoted(store, study, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(SetupError, match="Copy it again") as caught:
        run_sweep(store, study())
    assert "secret" not in str(caught.value)


def test_the_reported_cost_is_recorded_and_prices_the_dry_run(store, study, scripted):
    act_as("openrouter", scripted)
    quiet = {"runs": {"signals": "none"}}
    assert estimate_sweep(store, study(**quiet))[0].estimated_cost is None
    run_sweep(store, study(**quiet))
    assert [event["usage"]["cost"] for event in events_of(store, "action")] == [0.25] * 3
    cells = estimate_sweep(store, study(arms=["rewind"], **quiet))[1]
    assert cells.estimated_tokens
    expected = cells.estimated_tokens * 0.25 / (50 + THINKING)
    assert cells.estimated_cost == pytest.approx(expected, abs=1e-4)


def test_the_dry_run_prices_advice_by_the_model_that_writes_it(store, study):
    config = study(arms=["stronger"], runs={"max_steps": 3})
    text = config.read_text()
    for name, rate in ("agent", 1), ("stronger", 100):
        table = f"[models.{name}]\n"
        text = text.replace(table, f"{table}price = {{ input = {rate}, output = {rate} }}\n")
    config.write_text(text)
    cell = estimate_sweep(store, config)[1]
    # Two steps of the agent and one of the stronger model, at 1,000 tokens each.
    assert (cell.estimated_tokens, cell.estimated_cost) == (3000, 0.102)


def test_reading_and_writing_a_cache_have_their_own_rates(scripted):
    usage = {"input_tokens": 1, "output_tokens": 2}
    usage |= {"cache_read_input_tokens": 3, "cache_creation_input_tokens": 4}
    scripted.edits.append(lambda seen, reply: reply.update(usage=usage))
    price = Price(input=1e6, output=1e7, cached=1e8, cache_write=1e9)
    assert AnthropicModel("m", price=price).complete(Request([user("Hi")])).usage["cost"] == 4321


def test_thinking_that_gemini_counts_only_in_its_total_is_priced(scripted):
    act_as("gemini", scripted)
    model = EndpointModel("m", price=Price(input=0, output=1e6))
    assert model.complete(Request([user("Hello")])).usage["cost"] == 5 + THINKING


def test_a_planner_and_a_reviewer_work_with_a_model_that_reasons(store, scripted, tmp_path):
    need_sandbox()
    block = "```python\nput('answer', 'right')\n```"
    scripted.script = lambda seen: (
        "KEEP" if "Your decision" in seen.text else "Done." if seen.step else block
    )
    act_as("anthropic", scripted)
    (tmp_path / "w.toml").write_text(
        f'[workflows]\n[environment]\n{NOTES}\n[arms.FULL]\nscope = "FULL"\n'
        '[models.agent]\nuse = "anthropic"\nmodel = "claude-opus-5-5"\n'
    )
    assert run_sweep(store, tmp_path / "w.toml").complete
    assert store.branches()["score"].to_pylist() == [1, 1]
    assert [review["status"] for review in events_of(store, "review")] == ["ok"]
    assert any('"signature"' in json.dumps(seen.body) for seen in scripted.requests)
    assert not scripted.refused


AGENT = """
import json, os, sys, urllib.request

tools = [{"type": "function", "function": {"name": "write"}}]
messages = [{"role": "user", "content": "Write ab."}]
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
while messages[-1]["role"] != "assistant":
    body = json.dumps({"model": sys.argv[1], "messages": messages, "tools": tools}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, body, headers)
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    for call in messages[-1].get("tool_calls") or ():
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "The note reads."})
open(os.environ["TRACESTORE_RESULT"], "w").write("1")
"""


@pytest.mark.parametrize(
    ("provider", "model", "state"),
    [
        ("openai", "gpt-5", "tool_calls"),
        ("gemini", "gemini-3-pro", "thought_signature"),
        ("deepseek", "deepseek-v4-pro", "Thought 0."),
        ("openrouter", "google/gemini-3-pro", "Sealed 0"),
    ],
)
def test_the_proxy_records_and_steers_under_each_providers_rules(
    cli, store, scripted, provider, model, state
):
    scripted.script = notebook
    act_as(provider, scripted)
    command = "--", sys.executable, "-I", "-c", AGENT, model
    run = cli("run", *command)
    assert run.status == 0, run.err
    steered = cli("continue", f"{run.out.strip()}@1", "--steer", "Go on.", *command)
    assert steered.status == 0, steered.err
    assert store.branches()["score"].to_pylist() == [1, 1]
    assert state in json.dumps(scripted.requests[-1].body)
    assert all("logprobs" in each.lower() for each in scripted.refused)
