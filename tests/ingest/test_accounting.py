"""What the user is told when part of a log has no place among its events."""

import json

import pytest

from tests.ingest.contents import totals
from tests.ingest.test_changing_files import chat
from tests.support import write_lines
from tracestore import InputError
from tracestore.ingest.io import accounting

FOREIGN = {"role": "assistant", "content": [{"type": "tool_call", "id": "x", "name": "weigh"}]}


def test_the_file_the_count_and_an_example_are_named(cli, tmp_path):
    odd = [{"role": "critic", "content": [{"type": "hologram", "beam": 3}]}]
    records = [{"messages": chat(1) + odd, "reply": f"Afterthought {n}."} for n in range(3)]
    path = write_lines(tmp_path / "log.jsonl", [{"messages": chat(2)}, *records])
    result = cli("ingest", path, "--json")
    assert (
        f"{path}: not placed in the conversation, and kept at most in `meta`: 3 texts (such as "
        "'Afterthought 0.' at line 2), 3 unknown blocks ('hologram' at line 2), 3 unknown records "
        "('message from critic' at line 2)."
    ) in result.err
    first = result.json[0]["unplaced"][0]
    assert first == {"what": "text", "count": 3, "example": "Afterthought 0.", "line": 2}


def test_the_count_is_the_same_in_a_file_that_is_balanced_many_times(store, tmp_path, monkeypatch):
    monkeypatch.setattr(accounting, "_WINDOW", 300)
    records = [{"messages": chat(3, f"w{n}"), "reply": f"Afterthought {n}."} for n in range(40)]
    with pytest.warns(UserWarning, match="40 texts"):
        [file] = store.ingest(write_lines(tmp_path / "log", records)).files
    assert [each.what for each in file.unplaced] == ["text"]


def test_a_generic_reader_refuses_calls_that_it_cannot_place_unless_it_is_named(store, tmp_path):
    path = write_lines(tmp_path / "log", [{"messages": [*chat(0), FOREIGN]}])
    with pytest.raises(InputError, match=r"like openai-chat, but with 1 call \(such as 'weigh'"):
        store.ingest(path)
    with pytest.warns(UserWarning, match="1 call"):
        assert store.ingest(path, format="openai-chat").runs == 1


def test_calls_beside_the_conversation_are_no_reason_to_refuse_it(store, tmp_path):
    path = write_lines(tmp_path / "log", [{"messages": chat(0), "expected": FOREIGN}])
    with pytest.warns(UserWarning, match="1 call"):
        assert store.ingest(path).runs == 1


def test_a_reader_of_ones_own_is_held_to_account_too(store, tmp_path):
    (reader := tmp_path / "own.py").write_text(
        "def read(source):\n"
        "    for row in source.records():\n"
        "        yield {'branch': 'b', 'kind': 'run', 'task': 't'}\n"
    )
    with pytest.warns(UserWarning, match="1 text .such as 'Fix it.'"):
        store.ingest(write_lines(tmp_path / "log", chat(0)), format=f"{reader}:read")


CALL = {"id": "c1", "function": {"name": "weigh", "arguments": "{}"}}
SPELLINGS = {
    "anthropic": {"type": "tool_use", "id": "c1", "name": "weigh", "input": {}},
    "ai-sdk": {"type": "tool-call", "toolCallId": "c1", "toolName": "weigh", "input": {}},
    "bedrock": {"toolUse": {"toolUseId": "c1", "name": "weigh", "input": {}}},
}


@pytest.mark.parametrize("pack", [list, json.dumps])
@pytest.mark.parametrize("api", SPELLINGS)
def test_each_record_of_a_mixed_data_set_is_read_in_its_own_spelling(store, tmp_path, api, pack):
    replies = [{"content": None, "tool_calls": [CALL]}, {"content": [SPELLINGS[api]]}]
    records = [{"messages": pack([*chat(0), {"role": "assistant"} | each])} for each in replies]
    [file] = store.ingest(write_lines(tmp_path / "log", records)).files
    assert (totals(store)[0]["call"], file.unplaced) == (2, [])


def test_a_call_is_missed_although_another_record_has_placed_its_id(store, tmp_path):
    known = {"role": "assistant", "tool_calls": [CALL | {"id": "x"}]}
    records = [{"messages": [*chat(0), each]} for each in (known, FOREIGN)]
    with pytest.warns(UserWarning, match="1 call .such as 'weigh' at line 2"):
        store.ingest(write_lines(tmp_path / "log", records))


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_call": CALL},
        {"toolCalls": json.dumps([CALL])},
        {"function_calls": "weigh(what='flour')"},
        {"tool_uses": [{"tool": "weigh", "input": {}}]},
        {"tools": [{"name": "weigh", "args": {}}]},
        {"channel": "commentary", "recipient": "weigh"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_calls_under_other_keys_are_not_lost_in_silence(store, tmp_path, fields):
    reply = {"role": "assistant", "content": ""} | fields
    with pytest.raises(InputError, match=r"1 call \(such as 'weigh'"):
        store.ingest(write_lines(tmp_path / "log", [{"messages": [*chat(0), reply]}]))


@pytest.mark.parametrize(
    ("in_message", "beside"),
    [
        ({"tool_plan": "I will weigh it first."}, {}),
        ({"tool_calls": [CALL | {"result": "I will weigh it first."}]}, {}),
        ({}, {"generated_text": "I will weigh it first."}),
        ({}, {"next": json.dumps([{"role": "user", "content": "I will weigh it first."}])}),
    ],
)
def test_texts_under_other_keys_and_in_json_strings_are_named(store, tmp_path, in_message, beside):
    reply = {"role": "assistant", "content": "", "name": "Head cook"} | in_message
    record = {"messages": [*chat(0), reply], "note": "A label of the data set."} | beside
    with pytest.warns(UserWarning, match="`meta`: 1 text .such as 'I will weigh"):
        store.ingest(write_lines(tmp_path / "log", [record]))


def write_span(path, attributes):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "attributes": pairs}
    return write_lines(path, [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}])


def test_a_trace_of_which_nothing_can_be_stored_is_warned_of(store, tmp_path):
    path = write_span(tmp_path / "log", {"acme.request": json.dumps({"messages": chat(0)})})
    with pytest.warns(UserWarning, match="1 text .such as 'Fix it.'"):
        assert not store.ingest(path).added
