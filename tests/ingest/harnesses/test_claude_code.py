import json

import pytest

from tests.ingest.harnesses.reading import (
    LONG_AGO,
    assert_grows_by_its_tail,
    now,
    read,
    sample,
)
from tracestore.errors import InputError


def line(uuid, parent, type, **fields):
    base = {"uuid": uuid, "parentUuid": parent, "sessionId": "s", "timestamp": LONG_AGO}
    return base | {"type": type} | fields


def user(uuid, parent, content=None, **fields):
    return line(uuid, parent, "user", message={"content": content or uuid}, **fields)


def reply(uuid, parent, block=None, id=None, tokens=10, stop=None, **fields):
    message = {"id": id or uuid, "content": [block or {"type": "text", "text": uuid}]}
    message |= {"stop_reason": stop, "usage": {"input_tokens": 7, "output_tokens": tokens}}
    return line(uuid, parent, "assistant", message=message, **fields)


def use(id, **args):
    return {"type": "tool_use", "id": id, "name": id, "input": args}


def result(uuid, parent, call_id, **fields):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": uuid}
    return user(uuid, parent, [block], **fields)


THINKING = {"type": "thinking", "thinking": "hm", "signature": "x"}


def test_sample():
    log = sample("claude-code")
    main, agent, rewind = log.paths
    assert (main, agent, rewind) == ("5d0c1f7e", "5d0c1f7e.agent-s1", "5d0c1f7e.rewind-1")
    assert log.prefix(log.paths[agent][0]["spawned_by"])[-1]["tool"] == "Task"
    assert [event["kind"] for event in log.paths[rewind][-4:]] == [
        *("continuation", "message", "compaction", "action")
    ]
    assert log.tokens() == (500, 47)


def test_two_children_are_two_branches(tmp_path):
    log = read(tmp_path, [user("A", None), reply("B", "A"), reply("C", "A"), user("D", "B")])
    assert log.told() == [["A", "B", "D"], ["A", "C"]]


def test_a_rewind_to_the_first_prompt_forks_at_the_run(tmp_path):
    log = read(tmp_path, [user("A", None), reply("B", "A"), user("C", None)])
    assert log.told() == [["A", "B"], ["C"]]


def test_lines_with_no_links_at_all_are_one_conversation(tmp_path):
    log = read(tmp_path, [user("A", None), reply("B", None), user("C", None)])
    assert log.told() == [["A", "B", "C"]]


def test_parallel_results_progress_and_notices_are_no_fork(tmp_path):
    lines = [
        user("A", None),
        reply("b1", "A", use("x"), id="B"),
        reply("b2", "b1", use("y"), id="B"),
        line("p", "b1", "progress"),
        result("Y", "b2", "y"),
        result("X", "b1", "x"),
        user("skill y", "Y", isMeta=True),
        user("skill x", "X", isMeta=True),
        reply("C", "p"),
    ]
    assert read(tmp_path, lines).told() == [
        ["A", "x()", "y()", "Y", "X", "skill y", "skill x", "C"]
    ]


def test_a_second_result_or_a_prompt_in_place_of_one_is_a_fork(tmp_path):
    lines = [user("A", None), reply("B", "A", use("x")), result("R", "B", "x")]
    log = read(tmp_path, [*lines, result("S", "B", "x"), user("T", "B")])
    assert log.told() == [["A", "x()", "R"], ["A", "x()", "S"], ["A", "x()", "T"]]


@pytest.mark.parametrize(("counts", "total"), [((10, 10, 10), 10), ((1, 4, 30), 30)])
def test_a_reply_over_several_lines_is_counted_once(tmp_path, counts, total):
    lines = [
        user("A", None),
        reply("b1", "A", THINKING, "B", counts[0]),
        reply("b2", "b1", use("x"), "B", counts[1]),
        result("X", "b2", "x"),
        reply("b3", "X", use("y"), "B", counts[2]),
    ]
    log = read(tmp_path, lines)
    assert log.tokens() == (7, total)
    assert [action["reasoning"] for action in log.of("action")] == ["hm"]
    assert_grows_by_its_tail(tmp_path, lines)


def test_an_old_log_cut_inside_a_reply_grows_by_its_tail(tmp_path):
    lines = [
        user("A", None),
        reply("b1", "A", {"type": "text", "text": "\n\n"}, "B", 1),
        reply("b2", "b1", THINKING, "B", 1),
        reply("b3", "b2", None, "B", 4),
        line("n", "b3", "system"),
        reply("b4", "n", use("x"), "B", 30, "tool_use"),
        result("X", "b4", "x"),
    ]
    assert_grows_by_its_tail(tmp_path, lines)
    log = read(tmp_path, lines)
    assert (log.told(), log.tokens()) == ([["A", "\n\n\nb3", "x()", "X"]], (7, 30))
    assert log.of("call")[0]["meta"]["stop_reason"] == "tool_use"
    assert "no answer or call yet" in read(tmp_path, lines[:3]).warnings
    assert len(read(tmp_path, lines[:4]).of("action")) == 1


def test_a_real_session_cut_at_any_line_grows_by_its_tail(shared, tmp_path):
    text = (shared / "logs/claude-code/rewound.jsonl").read_bytes()
    assert_grows_by_its_tail(tmp_path, [json.loads(each) for each in text.splitlines()])


def test_thinking_that_the_user_interrupts_is_an_action(tmp_path):
    log = read(tmp_path, [user("A", None), reply("B", "A", THINKING), user("stop", "B")])
    assert [action["reasoning"] for action in log.of("action")] == ["hm"]


def test_text_after_a_pending_call_is_kept_and_loses_no_result(tmp_path):
    lines = [user("A", None), reply("b1", "A", use("x"), "B"), reply("later", "b1", id="B")]
    log = read(tmp_path, [*lines, result("X", "later", "x")])
    assert log.told() == [["A", "x()", "X"]]
    assert "later" in json.dumps(log.of("annotation")[0]["meta"]["message"])


@pytest.mark.parametrize(
    ("block", "stop", "recent", "stored"),
    [
        (None, None, True, False),
        (None, "tool_use", True, False),
        (THINKING, "end_turn", True, False),
        (None, "end_turn", True, True),
        (None, None, False, True),
    ],
)
def test_a_last_reply_waits_only_while_it_may_grow(tmp_path, block, stop, recent, stored):
    last = reply("B", "A", block, stop=stop, timestamp=now() if recent else LONG_AGO)
    log = read(tmp_path, [user("A", None), last])
    assert len(log.of("action")) == stored
    assert ("later ingest" in log.warnings) != stored


def test_a_resumed_session_shares_the_history_that_it_copied(tmp_path):
    history = [user("A", None), reply("B", "A")]
    first = read(tmp_path, history).events
    log = read(tmp_path, [*history, *history, user("C", "B", sessionId="t")])
    assert log.events[: len(first)] == first
    assert list(log.paths) == ["s", "t.resumed"]


def test_a_file_that_lacks_its_sessions_start_does_not_take_its_name(tmp_path):
    log = read(tmp_path, [user("C", "gone")])
    assert list(log.paths) == ["s.C"]
    assert "not in the file" in log.warnings


def test_joined_files_give_the_events_of_each(tmp_path):
    one = [user("A", None), reply("B", "A", use("x"))]
    two = [{"type": "permission-mode", "sessionId": "t"}, user("C", None, sessionId="t")]
    assert (
        read(tmp_path, one + two).events == read(tmp_path, one).events + read(tmp_path, two).events
    )


def test_a_parent_names_the_run_of_a_sub_agents_own_file(tmp_path):
    done = result("R", "B", "x", toolUseResult={"agentId": "a1"})
    parent = read(tmp_path, [user("A", None), reply("B", "A", use("x")), done])
    (run,) = read(tmp_path, [user("P", None, isSidechain=True, agentId="a1")]).of("run")
    assert parent.of("annotation")[0]["labels"] == {"subagent": run["branch"]}
    assert run["meta"]["parent_run"] == "s"


def test_unknown_lines_are_counted_and_kept(tmp_path):
    log = read(tmp_path, [user("A", None), line("n", "A", "novelty", x=1), reply("B", "n")])
    assert log.unknown == {"novelty": 1}
    assert log.of("annotation")[0]["meta"]["x"] == 1
    assert log.told() == [["A", "B"]]


def test_a_prompt_typed_during_a_turn_is_a_message(tmp_path):
    queued = line("q", "B", "attachment", attachment={"type": "queued_command", "prompt": "stop"})
    assert read(tmp_path, [user("A", None), reply("B", "A"), queued]).told() == [["A", "B", "stop"]]


def test_stream_json(tmp_path):
    def streamed(source, call=None):
        fields = {key: source[key] for key in ("type", "message", "uuid")}
        return fields | {"session_id": "s", "parent_tool_use_id": call}

    lines = [
        {"type": "system", "subtype": "init", "session_id": "s"},
        streamed(reply("b1", None, id="B")),
        streamed(reply("b2", None, use("x"), id="B")),
        streamed(reply("inner", None, stop="end_turn"), "x"),
        streamed(result("X", None, "x")),
        streamed(reply("C", None)),
        {"type": "result", "session_id": "s"},
    ]
    log = read(tmp_path, lines)
    assert log.told() == [["b1", "x()", "X", "C"], ["inner"]]
    assert log.prefix(log.of("run")[1]["spawned_by"])[-1]["call_id"] == "x"
    assert not read(tmp_path, lines[:2]).of("action")


def test_a_broken_line_is_named(tmp_path):
    with pytest.raises(InputError, match="line 2: `message` must be an object"):
        read(tmp_path, [user("A", None), line("B", "A", "user", message="text")])


def test_a_sub_agents_last_reply_is_finished_once_its_call_is_answered(tmp_path):
    lines = [
        *(user("A", None), reply("B", "A", use("x", prompt="P"))),
        user("P", None, isSidechain=True),
        reply("Q", "P", isSidechain=True, timestamp=now()),
        result("R", "B", "x"),
    ]
    assert read(tmp_path, lines).told() == [["A", "x()", "R"], ["P", "Q"]]
