"""What it takes to go back into an unmodified agent, a rule at a time."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.live.proxy.helpers import APIS, HINT, agent, bash, kinds, outcome, plan, program, results
from tests.scripted import Raw, Say
from tests.support import require
from tracestore import InputError, TracestoreWarning
from tracestore.live import InfrastructureError, MismatchError
from tracestore.live.proxy import playback
from tracestore.live.proxy import workspace as workspaces
from tracestore.live.proxy.script import exact_request

RANDOM = "od -An -N6 -tx1 /dev/urandom | tr -d ' '"


@pytest.mark.parametrize("mounts", [True, False])
def test_1_each_episode_has_fresh_contents_at_the_same_path(
    store, scripted, workspace, monkeypatch, mounts
):
    if mounts:
        require(workspaces.can_mount(), "bubblewrap does not work here")
    else:
        monkeypatch.setattr(workspaces, "can_mount", lambda: False)

    def script(seen):
        if seen.step == 1:
            work, home = seen.results[0].split()
            return bash(f"echo x | tee -a {work}/notes.txt >> {home}/rc; cat notes.txt ~/rc")
        return plan("echo $PWD $HOME", "")(seen)

    scripted.script = script
    run = store.run(agent(), workspace=workspace)

    def go_on(_):
        return store.continue_from(f"{run}@1", agent(), workspace=workspace)

    with ThreadPoolExecutor() as pool:
        for branch in pool.map(go_on, range(2)):
            assert results(store.events(branch)) == ["first\nx\nx"]
    assert (workspace / "notes.txt").read_text() == "first\n"


def test_1_a_run_without_a_workspace_is_replayed_away_from_its_folder(
    store, scripted, workspace, tmp_path
):
    here = tmp_path / "here"
    scripted.script = plan("pwd", f"echo x >> {here}/made")
    run = store.run(agent())
    store.rerun(run, agent(), workspace=workspace, keep=tmp_path / "kept")
    assert (here / "made").read_text() == (tmp_path / "kept/made").read_text() == "x\n"


def test_2_a_request_is_matched_by_what_the_model_said_in_it(store, scripted, monkeypatch):
    monkeypatch.setattr(playback, "PATIENCE", 0.05)
    scripted.script = lambda seen: plan(f"echo {seen.turns[0].text}")(seen)
    source = """
        def vary(body):
            body["metadata"] = {{"user_id": os.urandom(8).hex()}}
            if {marks}:
                body["tools"][0]["cache_control"] = {{"type": "ephemeral"}}
                text = {{"type": "text", "text": body["messages"][0]["content"]}}
                text["cache_control"] = {{"type": "ephemeral"}}
                body["messages"][0]["content"] = [text]
        for name in {order}:
            (each := Agent(name, "anthropic", edit=vary)).play()
            assert each.items[1]["content"][0]["input"]["command"] == "echo " + name
        finish("right")
    """
    run = store.run(program(source.format(order=["a", "b"], marks=False)))
    again = store.rerun(run, program(source.format(order=["b", "a"], marks=True)))
    assert (again.requests, again.score, len(scripted.requests)) == (4, 1, 4)


def test_3_a_match_is_not_enough(store, scripted, workspace):
    scripted.script = plan("echo one", "cat notes.txt", "echo three")
    run = store.run(agent(), workspace=workspace)
    with pytest.raises(MismatchError, match=r"step 0, in the prompt.*'Do the task\.'.*'Another\.'"):
        store.rerun(run, agent(task="Another."), workspace=workspace)
    (workspace / "notes.txt").unlink()
    with pytest.raises(InfrastructureError, match=r"step 2, in a result.*'first'.*No such file"):
        store.continue_from(f"{run}@3", agent(), workspace=workspace)
    [row] = store.ledger().to_pylist()
    assert (outcome(store, row["branch"])["status"], row["score"]) == ("error", None)
    assert len(scripted.requests) == 4


def test_3_noise_is_masked_ignored_or_learned_but_drift_never(store, scripted, workspace):
    scripted.script = plan("date -Ins", f"echo job $({RANDOM})", "echo job $(cat notes.txt)")
    run = store.run(agent(), workspace=workspace)
    assert store.rerun(run, agent(), workspace=workspace).noisy == 2
    with pytest.raises(MismatchError, match="use --workspace"):
        store.rerun(f"{run}@2", agent())
    assert store.rerun(f"{run}@2", agent(), ignore=[r"job \w+"]).steps == 2
    # This line has the shape of the noisy one, but its difference repeats.
    (workspace / "notes.txt").write_text("second\n")
    with pytest.raises(MismatchError, match=r"step 3.*'job first'.*'job second'"):
        store.rerun(run, agent(), workspace=workspace)


@pytest.mark.parametrize("api", APIS)
def test_4_a_random_handle_is_mapped_both_ways(store, scripted, workspace, api):
    def script(seen):
        if seen.step in (1, 2):
            return bash(f"ls -d {seen.results[0].split()[1]}")
        return plan(f"n=s$({RANDOM}); mkdir $n; echo session $n", "", "")(seen)

    scripted.script = script
    run = store.run(agent(api), workspace=workspace)
    handle = results(store.events(run))[0].split()[1]
    branch = store.continue_from(f"{run}@2", agent(api), workspace=workspace)
    assert scripted.requests[-1].results == [f"session {handle}", handle, handle]
    assert results(store.events(branch)) == [handle]


def test_5_after_the_fork_the_model_gets_the_logs_prefix(store, scripted):
    scripted.script = plan("date -Ins", "date -Ins", "echo 3", "echo 4", "echo 5", thinking="Hm.")
    command = program("""
        def mark(body):
            for block in body["messages"][-1]["content"][:1], body["tools"]:
                if isinstance(block, list):
                    block[0]["cache_control"] = {"type": "ephemeral"}
        system = "It is " + shell("date -Ins")
        finish(Agent("Go.", "anthropic", edit=mark, system=system).play())
    """)
    run = store.run(command)
    original = scripted.requests[2].body
    branch = store.continue_from(f"{run}@2", command)
    assert scripted.requests[6].body == original
    assert json.dumps(scripted.requests[-1].body).count("cache_control") == 2
    assert (scripted.refused, store.show(branch)["step"]) == ([], 6)


@pytest.mark.parametrize("api", APIS)
def test_6_steering_follows_the_forks_last_result_in_every_request(store, scripted, api):
    scripted.script = plan("echo 1", "echo 2", "echo 3", thinking="Hm.")
    command = program(f"""
        each = Agent("Go.", {api!r})
        finish(each.play())
        assert {HINT!r} not in json.dumps(each.items)
    """)
    run = store.run(command)
    branch = store.continue_from(f"{run}@1", command, steer=HINT)
    for seen in scripted.requests[4:]:
        assert [turn.text for turn in seen.turns[2:4]] == ["1", HINT]
        assert seen.text.count(HINT) == 1
    ended = outcome(store, branch)
    assert (ended["score"], scripted.refused) == (1, [])
    assert ended["meta"] == {
        "exit_status": 0,
        "steering": [{"step": 1, "requests": 3, "carried": 3}],
    }
    assert kinds(store.events(branch)).startswith("continuation steering action call observation")
    sent = {k: v for k, v in scripted.requests[-1].body.items() if "logprobs" not in f"{k}{v}"[:60]}
    assert exact_request(store, branch) == sent


def test_6_steering_leaves_with_its_anchor_and_precedes_a_system_message(store, scripted):
    scripted.script = lambda seen: bash(f"echo {n + 1}") if (n := last(seen)) < 5 else "done"

    def last(seen):
        return int(seen.results[-1]) if seen.results else 0

    command = program("""
        def slide(body):
            del body["messages"][1:-4]
            body["messages"].append({"role": "system", "content": "Be brief."})
        finish(Agent("Go.", edit=slide).play())
    """)
    run = store.run(command)
    branch = store.continue_from(f"{run}@2", command, steer=HINT)
    seen = [[turn.text for turn in each.turns if turn.text] for each in scripted.requests[6:]]
    assert seen[:3] == [
        ["Go.", "1", "2", HINT, "Be brief."],
        ["Go.", "2", HINT, "3", "Be brief."],
        ["Go.", "3", "4", "Be brief."],
    ]
    assert outcome(store, branch)["meta"]["steering"] == [{"step": 2, "requests": 4, "carried": 2}]


def test_6_steering_survives_a_retry_without_thinking(store, scripted):
    scripted.script = plan("echo 1", "echo 2", thinking="Hm.")
    command = program("""
        each = Agent("Go.", "anthropic")
        try:
            each.play()
        except Refused:
            for item in each.items[1::2]:
                item["content"] = [b for b in item["content"] if b["type"] != "thinking"]
            finish(each.play())
    """)
    run = store.run(command)
    scripted.queue = [Raw(400, {"error": {"message": "Invalid `signature` in `thinking` block"}})]
    branch = store.continue_from(f"{run}@1", command, steer=HINT)
    assert outcome(store, branch)["score"] == 1


DIALOGUE = program("""
    person, helper = Agent("Play a customer."), Agent("Serve the customer.")
    helper.items += [{"role": "assistant", "content": "Hello!"}, user(person.play())]
    said = helper.play(lambda task: Agent(task, tools=False).play())
    person.items.append(user(said))
    helper.items.append(user(person.play()))
    finish(helper.play())
""")


def dialogue(seen):
    task = seen.turns[0].text
    if task == "Serve the customer.":
        return plan("", "Look up order 1.", "Look up order 2.")(seen)
    return f"Line {seen.step} for {task}"


def test_6_steering_keeps_its_place_in_a_history_that_is_one_message(store, scripted):
    scripted.script = lambda seen: f"go {seen.text.count('Seen')}"
    command = program("""
        history = "Play."
        for number in range(4):
            history += f" {Agent(history, tools=False).ask()[0]} Seen."
        finish("right")
    """)
    steered = store.continue_from(f"{store.run(command)}@1", command, steer=HINT)
    twice = store.continue_from(f"{steered}@2", command, steer="Hurry.")
    last = scripted.requests[-1]
    texts = [message["content"] for message in last.body["messages"]]
    assert texts == ["Play. go 0 Seen.", HINT, " go 1 Seen.", "Hurry.", " go 2 Seen."]
    assert exact_request(store, f"{twice}@4")["messages"] == last.body["messages"]


def test_7_other_conversations_are_linked_runs_and_are_not_steered(store, scripted):
    scripted.script = dialogue
    run = store.run(DIALOGUE, name="r")
    assert store.log(run)[1]["content"] == "Serve the customer."
    tree = {row["branch"]: row for row in store.tree().to_pylist()}
    assert {name: row["steps"] for name, row in tree.items()} == {
        "r": 5,
        "r/aside-1": 2,
        "r/aside-2": 1,
        "r/aside-3": 1,
    }
    assert store.show(tree["r/aside-3"]["spawned_by"])["args"] == '{"command": "Look up order 2."}'
    del scripted.requests[:]
    branch = store.continue_from("r@2", DIALOGUE, steer=HINT)
    steered = [(seen.turns[0].text[:4], HINT in seen.text) for seen in scripted.requests]
    assert steered == [("Serv", 1), ("Look", 0), ("Serv", 1), ("Play", 0), ("Serv", 1)]
    assert store.rerun(branch, DIALOGUE).score == 1
    other = store.run(DIALOGUE, main="^Play a")
    assert store.log(other)[1]["content"] == "Play a customer."


def test_8_replies_come_in_the_logs_order_and_are_live_after_the_fork(store, scripted):
    scripted.script = lambda s: plan("1", "2", "3", "4")(s) if s.tools else "The report."
    command = program("""
        import threading
        reports = []
        worker = threading.Thread(target=lambda: reports.append(Agent("Dig.", tools=False).play()))
        def run(step):
            if step == "1":
                worker.start()
            if step == "3":
                open("may-report", "w").close()
            worker.join(None if step >= "3" else 0.1)
            return f"{len(reports)} reports"
        finish(Agent("Go.").play(run))
    """)

    def hold(seen):
        while not seen.tools and not Path("may-report").exists():
            time.sleep(0.01)

    scripted.rules.append(hold)
    run = store.run(command)
    assert results(store.events(run)) == ["0 reports", "0 reports", "1 reports", "1 reports"]
    del scripted.requests[:]
    store.continue_from(f"{run}@3", command)
    assert [seen.step for seen in scripted.requests] == [3, 4]


def test_9_a_previous_response_is_expanded(store, scripted):
    scripted.script = plan("echo 1", "echo 2")
    command = program("""
        def chain(body):
            if len(body["input"]) > 1:
                body.update(previous_response_id=each.reply["id"], input=body["input"][-1:])
        each = Agent("Go.", "responses", edit=chain)
        finish(each.play())
    """)
    run = store.run(command)
    scripted.stored.clear()
    branch = store.continue_from(f"{run}@1", command, steer=HINT)
    assert [t.text for t in scripted.requests[-1].turns if t.text] == ["Go.", "1", HINT, "2"]
    assert outcome(store, branch)["score"] == 1


def test_10_a_replay_gives_the_logged_usage_and_only_what_succeeded(store, scripted):
    scripted.queue = [Raw(500, {"error": {"message": "Oops"}}), bash("echo 1", usage=(70, 7)), "no"]
    source = """
        each = Agent("Go.")
        try:
            each.ask()
        except Refused:
            pass
        first = getattr(each, "reply", None)
        del each.items[1:]
        [(id, _)] = each.ask()[1]
        assert each.reply["usage"]["prompt_tokens"] == 70 and first in (None, each.reply)
        each.tell([(id, "1")])
        finish(each.play())
    """
    run = store.run(program(source))
    assert kinds(store.events(run)) == "run message action call observation action outcome"
    assert store.rerun(run, program(source)).score == 0


def test_10_a_divergence_ends_the_process_without_an_answer(store, scripted, tmp_path):
    run = store.run(agent())
    stubborn = program("""
        try:
            Agent("Another task.").play()
        finally:
            open("went-on", "w")
    """)
    with pytest.raises(MismatchError):
        store.rerun(run, stubborn)
    assert not (tmp_path / "here/went-on").exists()


def imported(store, tmp_path, *messages):
    (tmp_path / "log.json").write_text(json.dumps({"task": "t", "messages": messages}))
    store.ingest(tmp_path / "log.json")
    return store.branches()["branch"][0].as_py()


def called(id, command, result):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    yield {
        "role": "assistant",
        "tool_calls": [{"id": id, "type": "function", "function": function}],
    }
    yield {"role": "tool", "tool_call_id": id, "content": result}


@pytest.mark.parametrize("api", APIS)
def test_11_an_imported_log_is_continued(store, scripted, workspace, tmp_path, api):
    steps = [*called("c1", "cat notes.txt", "first"), *called("c2", "echo 2", "2")]
    task, answer = {"role": "user", "content": "As logged."}, {"role": "assistant", "content": "no"}
    run = imported(store, tmp_path, task, *steps, answer)
    scripted.script = plan("", "", "echo 3")
    assert store.rerun(run, agent(api), workspace=workspace).steps == 3
    branch = store.continue_from(f"{run}@2", agent(api), workspace=workspace, steer=HINT)
    assert [t.text for t in scripted.requests[0].turns if t.text] == [
        "Do the task.",
        "first",
        "2",
        HINT,
    ]
    assert (outcome(store, branch)["score"], scripted.refused) == (1, [])
    assert store.rerun(branch, agent(api), workspace=workspace).score == 1
    with pytest.raises(MismatchError, match=r"step 1.*'first'.*No such file"):
        store.rerun(run, agent(api))


def test_11_a_log_that_lacks_calls_is_refused(store, tmp_path):
    greeting = [{"role": "assistant", "content": "Hello!"}, {"role": "user", "content": "Help."}]
    run = imported(store, tmp_path, *greeting, *called("c1", "ls", "a"))
    with pytest.raises(InputError, match="lacks some of the agent's model calls"):
        store.rerun(run, DIALOGUE)


STREAMER = """
    field = "input" if api == "responses" else "messages"
    body = {"model": "m", "stream": True, field: [user("Go.")], "tools": [TOOLS[api]]}
    response = post(PATHS[api], body | ({"max_tokens": 9} if api == "anthropic" else {}))
    with open("stream", "wb") as file:
        for line in response:
            file.write(line)
            file.flush()
"""


def streamer(api):
    return program(f"\n    api = {api!r}{STREAMER}")


@pytest.mark.parametrize("api", APIS)
def test_12_a_stream_passes_as_it_comes_without_what_was_added(store, scripted, tmp_path, api):

    received, counts = tmp_path / "here/stream", []

    def between(number):
        """Each event waits until the agent has the one before it."""
        deadline = time.monotonic() + 5
        while number < 5 and time.monotonic() < deadline:
            if (count := received.read_text().count("data:") if received.exists() else 0) == number:
                return counts.append(count)
            time.sleep(0.002)
        return None

    scripted.queue = [bash("ls", text="Let me look at it.", between=between, usage=(11, 5))]
    run = store.run(streamer(api))
    assert counts == [0, 1, 2, 3, 4]
    action, call = store.log(run)[-2:]
    assert (action["content"], call["tool"]) == ("Let me look at it.", "bash")
    assert (action["usage"]["input_tokens"], "logprobs" in action) == (11, api != "anthropic")
    assert '"logprob"' not in received.read_text()
    assert '"choices": []' not in received.read_text()


def test_12_odd_chunks_are_joined_and_a_broken_stream_is_not_logged(store, scripted):
    def chunk(**choice):
        return {"id": "1", "model": "m", "choices": [choice]}

    def call(**fields):
        return chunk(delta={"tool_calls": [fields]})

    odd = [
        call(id="a", function={"name": "bash", "arguments": '{"command":'}),
        call(function={"arguments": '"ls"}'}),
        call(id="b", function={"name": "bash", "arguments": "{}"}),
        chunk(delta={}, finish_reason="tool_calls"),
        {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}},
        "[DONE]",
    ]
    scripted.queue = [Raw(200, odd), Say("Half of a long reply", break_after=2)]
    action, *calls = store.log(store.run(streamer("openai")))[2:]
    assert [(c["call_id"], c["args"]) for c in calls] == [("a", '{"command":"ls"}'), ("b", "{}")]
    assert action["usage"] == {"input_tokens": 3, "output_tokens": 4}
    with pytest.raises(InfrastructureError, match="broke off"):
        store.run(streamer("openai"), name="broken")
    assert kinds(store.events("broken")) == "run message outcome"


@pytest.mark.parametrize(("status", "message"), [(403, "logprobs: not allowed"), (400, "Bad.")])
def test_12_a_refusal_of_logprobs_is_remembered(store, scripted, status, message):
    scripted.script = plan("echo 1", "echo 2")
    refusal = Raw(status, {"error": {"message": message}})
    scripted.rules.append(lambda seen: refusal if seen.body.get("logprobs") else None)
    with pytest.warns(TracestoreWarning, match="refuses"):
        run = store.run(agent())
    assert ["logprobs" in seen.body for seen in scripted.requests] == [True, False, False, False]
    assert store.show(run)["step"] == 3


@pytest.mark.parametrize("grows", ["blocks[-1]['text'] += new", "blocks.append(text(new))"])
def test_6_steering_keeps_its_place_in_a_history_of_text_blocks(store, scripted, grows):
    scripted.script = lambda seen: f"go {seen.text.count('Seen')}"
    command = program(f"""
        text = lambda said: {{"type": "text", "text": said}}
        blocks = [text("Rules."), text("Play.")]
        for number in range(4):
            new = f" {{Agent(blocks, 'anthropic', tools=False).ask()[0]}} Seen."
            {grows}
        finish("right")
    """)
    steered = store.continue_from(f"{store.run(command)}@1", command, steer=HINT)
    twice = store.continue_from(f"{steered}@2", command, steer="Hurry.")
    messages = scripted.requests[-1].body["messages"]
    texts = ["".join(block["text"] for block in each["content"]) for each in messages[::2]]
    assert texts == ["Rules.Play. go 0 Seen.", " go 1 Seen.", " go 2 Seen."]
    assert [each["content"] for each in messages[1::2]] == [HINT, "Hurry."]
    assert exact_request(store, f"{twice}@4")["messages"] == messages
