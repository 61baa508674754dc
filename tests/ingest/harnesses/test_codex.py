import pytest

from tests.ingest.harnesses.reading import LONG_AGO, assert_grows_by_its_tail, now, read, sample

PARENT, CHILD = "0195a1b2-0000-7000-8000-000000000001", "0195a1b9-0000-7000-8000-000000000002"


def line(kind, **payload):
    return {"timestamp": LONG_AGO, "type": kind, "payload": payload}


def said(role, text):
    return line("response_item", type="message", role=role, content=text)


def total(tokens, last=None):
    info = {"total_token_usage": {"input_tokens": tokens, "output_tokens": tokens // 10}}
    if last:
        info["last_token_usage"] = {"input_tokens": last, "output_tokens": last // 10}
    return line("event_msg", type="token_count", info=info)


START = [line("session_meta", id=PARENT), said("user", "A")]
CALL = line("response_item", type="function_call", name="ls", arguments="{}", call_id="c")
OUTPUT = line("response_item", type="function_call_output", call_id="c", output="R")
ANSWER = said("assistant", "B")
DONE = line("event_msg", type="task_complete")


def test_sample():
    log = sample("codex")
    first, rewind = log.told()
    assert first[-2:] == ["Delete them.", "I would rather not."]
    assert rewind[:6] == [*first[:5], "Name the slowest."]
    assert [action["usage"]["input_tokens"] for action in log.of("action")] == [100, 130, 150, 60]
    assert log.of("action")[0]["reasoning"] == "Count the files."
    assert {action["model"] for action in log.of("action")} == {"gpt-demo"}


@pytest.mark.parametrize(
    "turn",
    [
        [total(100), CALL, OUTPUT, total(300), ANSWER],
        [CALL, total(100), OUTPUT, total(100), ANSWER, total(300)],
        [CALL, OUTPUT, total(100), ANSWER, total(300), total(300)],
    ],
    ids=["before the reply", "after the reply", "after the result"],
)
def test_tokens_reach_their_own_step_wherever_they_are_counted(tmp_path, turn):
    lines = [*START, *turn, DONE]
    log = read(tmp_path, lines)
    assert log.told() == [["A", "ls()", "R", "B"]]
    assert log.tokens() == (300, 30)
    assert log.of("action")[1]["usage"]["input_tokens"] == 200
    moment = now()
    assert_grows_by_its_tail(tmp_path, [each | {"timestamp": moment} for each in lines])


def test_a_call_that_waited_long_for_its_result_keeps_its_events(tmp_path):
    waiting = read(tmp_path, [*START, CALL]).events
    assert waiting[-1]["kind"] == "call"
    assert read(tmp_path, [*START, CALL, OUTPUT, total(100)]).events[:-1] == waiting


def test_reasoning_and_commentary_wait_at_any_age_until_their_turn_ends(tmp_path):
    thought = line("response_item", type="reasoning", summary=[{"text": "hm"}])
    remark = line("response_item", role="assistant", content="Looking.", phase="commentary")
    begun = [*START, thought, remark]
    assert_grows_by_its_tail(tmp_path, [*begun, CALL, OUTPUT])
    assert "no answer or call yet" in read(tmp_path, begun).warnings
    aborted = read(tmp_path, [*begun, line("event_msg", type="turn_aborted")])
    assert aborted.told() == [["A", "Looking."]]


def test_a_total_that_starts_again_is_added(tmp_path):
    log = read(tmp_path, [*START, ANSWER, total(500), said("user", "C"), ANSWER, total(200)])
    assert log.tokens() == (700, 70)


def test_a_fork_does_not_count_the_history_that_it_copied(tmp_path):
    lines = [
        line("session_meta", id=CHILD, forked_from_id=PARENT),
        START[0],
        line("event_msg", type="task_started", turn_id="0195a1b3-0000-7000-8000-000000000003"),
        *(START[1], ANSWER, total(500, 500)),
        line("event_msg", type="task_started", turn_id="0195a1ba-0000-7000-8000-000000000004"),
        *(said("user", "C"), said("assistant", "D"), total(700, 200)),
    ]
    log = read(tmp_path, lines)
    assert log.told() == [["A", "B", "C", "D"]]
    assert log.tokens() == (200, 20)
    assert log.of("run")[0]["meta"]["parent_run"] == PARENT


def test_rollbacks_add_up_and_pass_over_injected_context(tmp_path):
    back = line("event_msg", type="thread_rolled_back", num_turns=1)
    later = [said("user", "C"), said("user", "<turn_aborted>"), said("user", "D"), back, back]
    log = read(tmp_path, [*START, ANSWER, *later, said("user", "E")])
    assert log.told()[1] == ["A", "B", "E"]


def test_rollouts_without_the_envelope(tmp_path):
    header = {"id": PARENT, "timestamp": LONG_AGO, "instructions": None}
    items = [each["payload"] for each in (START[1], CALL, OUTPUT, ANSWER)]
    log = read(tmp_path, [header, {"record_type": "state"}, *items])
    assert (log.format, log.told()) == ("codex", [["A", "ls()", "R", "B"]])


def test_joined_rollouts_are_two_runs_and_unknown_items_are_counted(tmp_path):
    other = [line("session_meta", id=CHILD), line("response_item", type="novelty"), ANSWER]
    log = read(tmp_path, [*START, *other])
    assert log.told() == [["A"], ["B"]]
    assert log.unknown == {"response_item/novelty": 1}


def test_exec_json(tmp_path):
    def done(kind, **fields):
        return {"type": "item.completed", "item": {"id": "i", "type": kind, **fields}}

    lines = [
        {"type": "thread.started", "thread_id": PARENT},
        {"type": "turn.started"},
        done("reasoning", text="hm"),
        {"type": "item.started", "item": {"type": "command_execution"}},
        done("command_execution", command="ls", aggregated_output="R", status="failed"),
        done("agent_message", text="B"),
        {"type": "turn.completed", "usage": {"input_tokens": 30, "output_tokens": 3}},
    ]
    log = read(tmp_path, lines)
    assert (log.told(), log.tokens()) == ([["command_execution()", "R", "B"]], (30, 3))
    assert log.of("call")[0]["args"] == {"command": "ls"}
    assert log.of("observation")[0]["error"]
    assert not log.unknown
    assert_grows_by_its_tail(tmp_path, lines)
