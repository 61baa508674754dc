"""Where advice arrives, a model that takes over, and what a mechanism sees of the workspace."""

import json

import pytest

from tests.live.proxy.helpers import APIS, HINT, agent, bash, kinds, outcome, plan, program, results
from tests.scripted import Say, ScriptedModel
from tracestore import InputError, TracestoreWarning
from tracestore.live import InfrastructureError

ECHOES = "echo 1", "echo 2", "echo 3"
USES = {"openai": 'use = "openai"', "anthropic": 'use = "anthropic"'}
USES["responses"] = 'use = "openai"\napi = "responses"'
IN_RESULT = f'[mechanisms.hint]\nuse = "placebo"\nmessage = "{HINT}"\ndeliver = "result"\n'


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (path := tmp_path / "study.toml").write_text(text)
        return path

    return write


@pytest.fixture
def strong():
    with ScriptedModel() as model:
        yield model


def stronger(server, api):
    return f'[models.stronger]\n{USES[api]}\nmodel = "big"\nbase_url = "{server.url}"\n'


@pytest.mark.parametrize("api", APIS)
def test_advice_ends_the_last_result_in_every_later_request(store, scripted, toml, api):
    scripted.script = lambda seen: (
        plan(*ECHOES)(seen) if seen.step else bash("echo 0", "echo 1")  # Two results in step 1.
    )
    run = store.run(agent(api))
    branch = store.continue_from(f"{run}@1", agent(api), arm="hint", config=toml(IN_RESULT))
    shown = ["0", f"1\n\n{HINT}", "2", "3"]
    assert [seen.results for seen in scripted.requests[4:]] == [shown[:2], shown[:3], shown]
    assert scripted.requests[-1].text.count(HINT) == 1
    assert store.events(branch)[1]["meta"] == {"deliver": "result"}
    assert results(store.log(branch)) == ["0", "1", "2", "3"]
    assert outcome(store, branch)["meta"]["steering"] == [{"step": 1, "requests": 3, "carried": 3}]
    assert store.rerun(branch, agent(api)).steps == 4
    field, sent = "input" if api == "responses" else "messages", scripted.requests[-1].body
    assert store.exact_request(branch)[field] == sent[field]
    for format in *APIS, "atif":
        for repair in False, True:
            replayed = json.dumps(store.replay(branch).messages(format, repair=repair))
            assert (replayed.count(HINT), json.dumps(shown[1]) in replayed) == (1, True)
    for steering, second in (True, shown[1]), (False, "1"):
        [record] = store.sft(branch, steering=steering)
        assert record["messages"][3]["content"] == second

    store.continue_from(f"{branch}@2", agent(api), steer="Again.")
    texts = [turn.text for turn in scripted.requests[-1].turns if turn.text]
    assert (texts[1:], scripted.refused) == ([*shown[:3], "Again.", "3"], [])


def test_advice_is_a_users_message_where_there_is_no_result(store, scripted, toml):
    scripted.script = plan("echo 1")
    branch = store.continue_from(
        f"{store.run(agent())}@0", agent(), arm="hint", config=toml(IN_RESULT)
    )
    assert store.events(branch)[1]["meta"] == {"deliver": "user", "asked": "result"}
    assert [(t.role, t.text) for t in scripted.requests[-1].turns][1] == ("user", HINT)


def test_the_flag_sets_the_delivery_of_a_message_an_arm_or_a_fork(cli, store, scripted, toml):
    scripted.script = plan("echo 1")
    run, config = store.run(agent()), toml(IN_RESULT)
    fork = cli("fork", f"{run}@1", "--arm", "f", "--steer", HINT, "--deliver", "result").out.strip()
    for words, arm, result in (
        ([fork], "f", f"1\n\n{HINT}"),
        ([f"{run}@1", "--steer", HINT, "--deliver", "result"], "manual", f"1\n\n{HINT}"),
        ([f"{run}@1", "--arm", "hint", "--deliver", "result"], "hint", f"1\n\n{HINT}"),
        ([f"{run}@1", "--arm", "hint", "--deliver", "user"], "hint-user", "1"),
    ):
        branch = cli("continue", *words, "-c", config, "--", *agent()).out.strip()
        assert (store.events(branch)[0]["arm"], scripted.requests[-1].results) == (arm, [result])
        assert (f"(in the result) {HINT}" in cli("log", branch).out) == (result != "1")
    early = cli("continue", f"{run}@0", "--steer", HINT, "--deliver", "result", "--", *agent())
    assert "no tool result to append to" in early.err
    for words in [], ["--arm", "rewind"]:
        refused = cli("continue", f"{run}@1", *words, "--deliver", "result", "--", *agent())
        assert "no advice to deliver" in refused.err


@pytest.mark.parametrize(
    ("api", "other"), [*zip(APIS, APIS, strict=True), *zip(APIS, APIS[1:] + APIS[:1], strict=True)]
)
def test_a_stronger_model_takes_one_step(store, scripted, strong, toml, api, other):
    scripted.script = plan(*ECHOES)
    strong.queue = [bash("echo better", usage=(70, 7))]
    own = {"openai": {"stop": ["END"], "max_tokens": 99}, "anthropic": {"stop_sequences": ["END"]}}
    command = program(f"finish(Agent('Go.', {api!r}, **{own.get(api, {})!r}).play())")
    run = store.run(command)
    config = toml(stronger(strong, other) + "price = {input = 1e6, output = 0}")
    branch = store.continue_from(f"{run}@1", command, arm="takeover", config=config)

    [asked] = strong.requests
    assert (asked.api, asked.model, asked.tools, asked.results) == (other, "big", ["bash"], ["1"])
    if api == other:
        logged = {k: v for k, v in scripted.requests[1].body.items() if k in asked.body}
        assert asked.body == logged | {"model": "big"}
        assert own.get(api, {}).items() <= asked.body.items()
    events = store.events(branch)
    assert kinds(events).startswith("continuation action call observation action")
    assert (events[1]["model"], events[1]["meta"]["takeover"]) == ("big", {"model": "stronger"})
    assert (events[1]["usage"]["input_tokens"], events[1]["usage"]["cost"]) == (70, 70)
    assert results(events) == ["better", "3"]
    assert [seen.model for seen in scripted.requests[4:]] == ["m", "m"]

    assert store.rerun(branch, command).steps == 4
    assert store.exact_request(f"{branch}@2")["model"] == "big"
    assert store.replay(f"{branch}@2").request(api)["model"] == "m"
    store.continue_from(f"{branch}@2", command)
    assert (len(strong.requests), scripted.requests[-1].model) == (1, "m")
    assert scripted.refused + strong.refused == []


def test_a_sweep_holds_each_arm_to_its_delivery(store, scripted, strong, toml, workspace, tmp_path):
    (tmp_path / "rules.py").write_text(
        "def critic(state, file):\n"
        "    with state.copy() as copy:\n"
        "        text = (copy.workspace / file).read_text()\n"
        "        (copy.workspace / file).write_text('spoilt')\n"
        "    assert not copy.workspace.exists()\n"
        "    return f'The log has {text.split()}.'\n"
    )
    scripted.script, strong.script = plan("echo a >> log", "cat log"), lambda seen: Say("right")
    config = toml(
        f"[harness]\ncommand = {json.dumps(agent())}\nworkspace = {json.dumps(str(workspace))}\n"
        '[runs]\ntasks = ["t"]\nsignals = "none"\n'
        '[continuations]\narms = ["rules", "takeover", "placebo"]\nsteps = [1]\n'
        '[mechanisms.rules]\nuse = "rules.py:critic"\nfile = "log"\ndeliver = "result"\n'
        + stronger(strong, "openai")
    )
    store.sweep(config)
    scores = {row["arm"]: row["score"] for row in store.ledger().to_pylist()}
    assert scores == {"rules": 0, "takeover": 1, "placebo": 0}
    ruled = store.events("study/t/step1/rules/0")
    assert (ruled[1]["content"], results(ruled)) == ("The log has ['a'].", ["a"])
    assert ruled[1]["meta"] == {"saw": "workspace", "deliver": "result"}
    assert store.events("study/t/step1/placebo/0")[1]["content"] == "This is an automatic message."

    config.write_text(config.read_text().replace('"result"', '"user"'))
    with pytest.raises(InputError, match="recorded with another"):
        store.sweep(config)
    config.write_text(config.read_text().replace('"user"', '"tool"'))
    with pytest.raises(InputError, match=r"""study.toml.*13.*must be "user" or "result", not"""):
        store.sweep(config)


def test_a_takeover_that_the_agent_drops_is_an_errored_draw(store, scripted, strong, toml):
    scripted.script, strong.script = plan("echo 1"), lambda seen: Say("big says so")
    command = program("""
        each = Agent("Go.")
        each.tell([(id, shell(command)) for id, command in each.ask()[1]])
        if each.ask()[0].startswith("big"):
            each.items.pop()
            each.ask()
        finish("right")
    """)
    config = toml(stronger(strong, "openai"))
    with pytest.raises(InfrastructureError, match="dropped the reply of the model that took over"):
        store.continue_from(f"{store.run(command)}@1", command, arm="takeover", config=config)


@pytest.mark.parametrize(
    ("api", "ends_in_image"), [("openai", False), ("responses", True), ("anthropic", True)]
)
def test_advice_follows_a_result_of_several_blocks(store, scripted, api, ends_in_image):
    kind = "input_text" if api == "responses" else "text"
    blocks = [{"type": kind, "text": "one"}, {"type": kind, "text": "two"}]
    source = {"type": "url", "url": "https://example.com/a.png"}
    image = {"type": "image", "source": source}
    if api == "responses":
        image = {"type": "input_image", "image_url": source["url"]}
    blocks += [image] * ends_in_image
    scripted.script = plan("echo 1")
    command = program(f"finish(Agent('Go.', {api!r}).play(lambda command: {blocks!r}))")
    branch = store.continue_from(f"{store.run(command)}@1", command, steer=HINT, deliver="result")
    advised = {"type": kind, "text": HINT if ends_in_image else f"two\n\n{HINT}"}
    expected = json.dumps([*(blocks if ends_in_image else blocks[:1]), advised], sort_keys=True)
    for sent in scripted.requests[-1].body, store.replay(branch).messages(api):
        assert expected in json.dumps(sent, sort_keys=True)
    assert (outcome(store, branch)["score"], scripted.refused) == (1, [])


def test_a_request_that_the_stronger_model_refuses_is_sent_plain(store, scripted, strong, toml):
    scripted.fields.add("top_k")
    scripted.script, strong.script = plan("echo 1"), lambda seen: Say("right")
    command = program("finish(Agent('Go.', top_k=40, stop='END').play())")
    run, config = store.run(command), toml(stronger(strong, "openai") + "temperature = 0")
    with pytest.warns(TracestoreWarning, match="refuses the agent's own request.*top_k"):
        branch = store.continue_from(f"{run}@1", command, arm="takeover", config=config)
    assert [seen.body["temperature"] for seen in strong.requests] == [0, 0]
    assert (strong.requests[1].body["stop"], outcome(store, branch)["score"]) == (["END"], 1)
