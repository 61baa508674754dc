"""The local model, on tiny networks with random weights, against plain passes of transformers."""

import json
import shutil
from dataclasses import replace
from importlib.util import find_spec

import pytest

from tests.support import require
from tracestore.errors import TracestoreWarning
from tracestore.live import Call, ContextOverflowError, Request, SetupError, run_sweep
from tracestore.live.models.local import LocalModel
from tracestore.live.models.strict import closed
from tracestore.live.models.tool_calls import read_text
from tracestore.vos.signals import ESTIMATORS, from_distributions, of_step

TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "
HELLO = Request([{"role": "user", "content": "Hello there"}], max_tokens=6, seed=1)


@pytest.fixture(scope="module", params=["Llama", "Mistral"])
def folder(request, tmp_path_factory):
    """Mistral's sliding window takes the path that cannot share prefixes."""
    require(find_spec("torch") and find_spec("transformers"), "the local extra is not installed")
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models

    letters = ["<end>", "\n", *map(chr, range(32, 127))]
    core = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    core.decoder = decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")
    tokenizer.chat_template = TEMPLATE
    config = getattr(transformers, f"{request.param}Config")(
        vocab_size=len(letters),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=700,
        eos_token_id=0,
        initializer_range=0.1,
        **({"sliding_window": 8} if request.param == "Mistral" else {}),
    )
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("model")
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(path)
    tokenizer.save_pretrained(path)
    return str(path)


def plain_signals(folder, prompt, reply):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    encode = transformers.AutoTokenizer.from_pretrained(folder)
    whole, own = (encode(text, return_tensors="pt").input_ids for text in (prompt + reply, reply))
    alone = model(own).logits[0, :-1].log_softmax(-1).gather(1, own[0, 1:, None]).ravel()
    rows = model(whole).logits[0, -len(reply) - 1 : -1]
    return from_distributions(rows.numpy(), own[0].numpy(), [0, *alone.tolist()])


@pytest.mark.parametrize("prefix_cache_mb", [0, 64])
def test_signals_equal_those_of_plain_passes_whatever_came_before(folder, prefix_cache_mb):
    model = LocalModel(folder, prefix_cache_mb=prefix_cache_mb)
    for other in "Hello", "Hello there, you", "Hello there":
        model.complete(replace(HELLO, messages=[{"role": "user", "content": other}], seed=2))
    reply = model.complete(replace(HELLO, signals=True))
    expected = plain_signals(folder, "user: Hello there\nassistant: ", reply.content)
    assert len(expected) == 12
    assert reply.signals == pytest.approx(expected, abs=1e-4)
    assert reply.content == LocalModel(folder).complete(HELLO).content


def test_choices_bind_the_reply_and_seeds_tell_draws_apart(folder):
    model, choices = LocalModel(folder, temperature=2), ["go", "go east", "look"]
    replies = [model.complete(replace(HELLO, choices=choices, seed=seed)) for seed in range(30)]
    assert {reply.content for reply in replies} == set(choices)
    assert model.complete(replace(HELLO, choices=["b"], prefill="a")).content == "ab"


VERDICT = closed(verdict={"type": "string", "enum": ["yes", "no"]}, sure={"type": "boolean"})


def test_a_schema_binds_the_reply(folder, tmp_path):
    import transformers
    from tokenizers import decoders

    require(find_spec("llguidance"), "the local extra is not installed")
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.backend_tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.save_pretrained(tmp_path)
    model = LocalModel(str(tmp_path), temperature=2)
    request = replace(HELLO, schema=VERDICT, schema_stated=True, max_tokens=40)
    replies = [model.complete(replace(request, seed=seed)) for seed in range(12)]
    assert {(reply.constrained, reply.cut_off) for reply in replies} == {(True, False)}
    found = {tuple(json.loads(reply.content).values()) for reply in replies}
    assert found == {("yes", True), ("yes", False), ("no", True), ("no", False)}


def test_a_tokenizer_that_no_grammar_fits_is_said_once(folder):
    model = LocalModel(folder)
    with pytest.warns(TracestoreWarning, match="cannot be held to a JSON schema") as caught:
        replies = [model.complete(replace(HELLO, schema=VERDICT)) for _ in range(2)]
    assert ([reply.constrained for reply in replies], len(caught)) == ([False, False], 1)


def test_a_stop_text_ends_the_reply(folder):
    model = LocalModel(folder)
    text = model.complete(replace(HELLO, seed=3)).content
    stopped = model.complete(replace(HELLO, seed=3, stop=[text[3]]))
    assert stopped.content == text.split(text[3])[0]
    assert stopped.usage["output_tokens"] <= 4


def test_eight_bits_stay_close(folder):
    request = replace(HELLO, choices=["go east"], signals=True)
    exact, rounded = (LocalModel(folder, dtype=d).complete(request) for d in ("float32", "int8"))
    assert rounded.signals != exact.signals
    assert rounded.signals == pytest.approx(exact.signals, rel=0.05, abs=0.05)


def test_eight_bits_give_the_same_numbers_without_the_fast_engine(folder, monkeypatch):
    import torch

    request = replace(HELLO, choices=["go east"], signals=True)
    fast = LocalModel(folder, dtype="int8").complete(request)
    monkeypatch.setattr(torch.backends.quantized, "engine", "qnnpack")  # A Mac's only one.
    with pytest.warns(TracestoreWarning, match='no fast "int8"'):
        slow = LocalModel(folder, dtype="int8").complete(request)
    assert slow.signals == pytest.approx(fast.signals, abs=0.01)


def test_a_sweep_records_all_fourteen_signals(folder, store, configure):
    model = {"use": "transformers", "model": folder}
    run_sweep(store, configure(models__agent=model, runs={"tasks": ["t"], "max_steps": 1}))
    assert set(of_step(store.events("s/t"))) == set(ESTIMATORS)


def test_faults_have_their_kinds(folder, tmp_path):
    with pytest.raises(ContextOverflowError, match="do not fit the 700"):
        LocalModel(folder).complete(replace(HELLO, max_tokens=700))
    with pytest.raises(SetupError, match="cannot load the model"):
        LocalModel(str(tmp_path)).complete(HELLO)


@pytest.fixture(scope="module")
def read():
    require(find_spec("transformers"), "the local extra is not installed")
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "s": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]

    def read(text, prompt="", template=None):
        tokenizer.response_template = template
        return read_text(tokenizer, prompt, text, tools)

    return read


ARGS = '{"n": 1, "s": "2"}'


@pytest.mark.parametrize(
    "text",
    [
        f'<tool_call>\n{{"name": "f", "arguments": {ARGS}}}\n</tool_call>',
        f'<tool_call>[{{"name": "f", "arguments": {ARGS}}}]</tool_call>',
        "<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n"
        "<parameter=s>\n2\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>f<arg_key>n</arg_key><arg_value>1</arg_value>"
        "<arg_key>s</arg_key><arg_value>2</arg_value></tool_call>",
        f"[TOOL_CALLS]f[ARGS]{ARGS}",
        '<|tool_call>call:f{n:1,s:<|"|>2<|"|>}<tool_call|>',
        f"<|channel|>commentary to=functions.f <|constrain|>json<|message|>{ARGS}<|call|>",
        '<|tool_call_start|>[f(n=1, s="2")]<|tool_call_end|>',
    ],
)
def test_each_templates_calls_are_read_with_their_types(read, text):
    reply = read(f"Hm.</think>So {text}{text}", prompt="assistant\n<think>\n")
    assert (reply.reasoning, reply.content, reply.calls) == ("Hm.", "So", [Call("f", ARGS)] * 2)


def test_a_whole_reply_may_be_a_call_and_a_broken_one_stays_text(read):
    assert read(json.dumps({"name": "f", "parameters": {}})).calls == [Call("f", "{}")]
    for text in "<tool_call>{</tool_call>", '{"name": "Ada"}':
        assert (read(text).content, read(text).calls) == (text, [])


def test_a_tokenizers_own_response_template_comes_first(read):
    calls = {"open": "<do>", "close": "</do>", "content": "json", "repeats": True}
    template = {"start_anchor": "assistant", "fields": {"tool_calls": calls, "content": {}}}
    assert read('<do>{"name": "f"}</do>', "assistant", template).calls == [Call("f", "{}")]
