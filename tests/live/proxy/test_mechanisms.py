"""Where advice arrives, a model that takes over, and what a mechanism sees of the workspace."""

import json

import pytest

from tests.live.proxy.helpers import APIS, HINT, agent, bash, kinds, outcome, plan, program, results
from tests.scripted import Say, ScriptedModel
from tracestore import InputError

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
    store.continue_from(f"{branch}@2", command)
    assert (len(strong.requests), scripted.requests[-1].model) == (1, "m")
    assert scripted.refused + strong.refused == []


def test_a_sweep_of_every_new_arm_resumes(store, scripted, strong, toml, workspace, tmp_path):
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
        '[runs]\ntasks = ["t"]\nsignals = "tokens"\n'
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
