import pytest

from tracestore import InputError
from tracestore.live import MismatchError, continue_from, restore, run_sweep
from tracestore.web.errored import differing_texts

NOTEBOOK = {
    "environment": {"use": "toys.py:Notebook"},
    "models__agent": {"use": "toys.py:Writer"},
    "runs": {"signals": "none"},
}


def steering(store, branch):
    return next(event for event in store.events(branch) if event["kind"] == "steering")


def score(store, branch):
    return store.branches(f"branch = '{branch}'").to_pylist()[0]["score"]


@pytest.fixture
def stumbling(store, configure):
    """Runs that always go left, unless they are told to go right."""
    config = configure(
        environment={"count": 3},
        models__agent={"slips": 1.0},
        models__stronger={"use": "toys.py:Scripted"},
        runs={"practice": 2, "max_steps": 6, "signals": "none"},
        mechanisms__memory={},
        mechanisms__hint={"use": "toys.py:hint", "word": "Please go right"},
    )
    assert run_sweep(store, config).complete
    return config


def test_continue_with_and_without_steering(cli, store, stumbling):
    plain = cli("continue", "s/t2@1", "--config", stumbling)
    steered = cli("continue", "s/t2@1", "--config", stumbling, "--steer", "Just go right.")
    assert "Score 0 after step 6 (max_steps)" in plain.err
    assert "Score 1 after step 6 (done)" in steered.err
    ledger = {row["branch"]: (row["arm"], row["delta"]) for row in store.ledger().to_pylist()}
    assert ledger == {plain.out.strip(): ("rewind", 0), steered.out.strip(): ("manual", 1)}


@pytest.mark.parametrize(
    ("arm", "words", "requests"),
    [
        ("reflection", ["Confirmed: So far I have", "\nAssumed: I assume that"], 2),
        ("critic", ["right: You are at 0.", "look: You are at 0."], 1),
        ("stronger", ["Do this next: right"], 1),
        ("memory", ["Notes from failed attempts", "Next time, go right"], 1),
        ("hint", ["Please go right, now that 1 steps are done"], 0),
    ],
)
def test_each_mechanism_advises_and_records_its_cost(store, stumbling, arm, words, requests):
    event = steering(store, continue_from(store, "s/t2@1", stumbling, arm=arm))
    assert all(word in event["content"] for word in words), event["content"]
    assert event.get("usage", {}).get("output_tokens", 0) == requests


def test_advice_ends_the_last_observation(store, stumbling):
    branch = continue_from(store, "s/t2@1", stumbling, arm="hint", deliver="result")
    assert (store.events(branch)[0]["arm"], score(store, branch)) == ("hint-result", 1)
    messages, advice = store.replay(f"{branch}@2").messages(), steering(store, branch)["content"]
    assert messages[3] == {"role": "user", "content": f"You are at -1.\n\n{advice}"}
    # The scripted model counts ten tokens for each message that it was sent.
    assert store.events(branch)[2]["usage"]["input_tokens"] == 10 * 4
    early = continue_from(store, "s/t2@0", stumbling, steer="Just go right.", deliver="result")
    assert steering(store, early)["meta"] == {"deliver": "user", "asked": "result"}


def test_a_stronger_model_takes_one_step_and_no_more(store, stumbling):
    events = store.events(continue_from(store, "s/t2@1", stumbling, arm="takeover"))
    actions = [event for event in events if event["kind"] == "action"]
    assert [event["content"] for event in actions] == ["right", *["left"] * 4]
    assert [event.get("meta") for event in actions[:2]] == [
        {"takeover": {"model": "stronger"}},
        None,
    ]
    assert "steering" not in [event["kind"] for event in events]


def test_a_delivery_is_judged_by_the_mechanism_and_not_its_name(store, stumbling, configure):
    config = configure(
        environment={"count": 3},
        models__agent={"slips": 1.0},
        mechanisms__other={"use": "takeover", "model": "agent"},
        mechanisms__again={"use": "rewind"},
        mechanisms__takeover={"use": "toys.py:hint"},
    )
    before = len(store.ledger())
    for arm in "other", "again":
        with pytest.raises(InputError, match="no advice to deliver"):
            continue_from(store, "s/t2@1", config, arm=arm, deliver="result")
    assert len(store.ledger()) == before
    branch = continue_from(store, "s/t2@1", config, arm="takeover", deliver="result")
    assert steering(store, branch)["meta"] == {"deliver": "result"}


def test_a_mechanism_keeps_its_own_option_named_deliver(store, stumbling, configure, tmp_path):
    (tmp_path / "post.py").write_text("def post(state, deliver):\n    return deliver\n")
    config = configure(
        environment={"count": 3},
        models__agent={"slips": 1.0},
        mechanisms__post={"use": "post.py:post", "deliver": "by hand"},
    )
    assert (
        steering(store, continue_from(store, "s/t2@1", config, arm="post"))["content"] == "by hand"
    )


def test_the_critic_cannot_change_the_live_state(store, stumbling):
    branch = continue_from(store, "s/t2@1", stumbling, arm="critic")  # its probe steps right
    seen = [event["content"] for event in store.log(branch) if event["kind"] == "observation"]
    assert seen[:2] == ["You are at -1.", "You are at 0."]


def test_memory_learns_only_from_failed_practice_runs(store, stumbling, configure):
    notes = [
        row["task"]
        for row in store.branches().to_pylist()
        for event in store.events(row["branch"])
        if "lesson" in event.get("labels", ())
    ]
    assert sorted(notes) == ["t0", "t1"]

    tables = {"sweep": {"name": "flawless"}, "runs": {"practice": 2}}
    cells = {"arms": ["memory"], "baselines": False}
    report = run_sweep(store, configure(**tables, continuations=cells))
    assert report.phases[-1].scored == 0
    assert all("no practice run failed" in reason for reason in report.errors.values())


@pytest.mark.parametrize(("fork", "expected"), [({"arm": "hint"}, 1), ({"arm": "label"}, 0)])
def test_an_open_fork_goes_on_under_its_own_name(store, stumbling, fork, expected):
    branch = store.fork("s/t2@1", **fork)
    assert continue_from(store, branch, stumbling) == branch
    assert score(store, branch) == expected


def test_a_patched_call_runs_with_its_new_arguments(store, stumbling):
    branch = continue_from(store, store.fork("s/t2@c1", arm="ARG", patch="right"), stumbling)
    assert store.show(f"{branch}@1")["content"] == "You are at 1."
    with restore(store, branch, stumbling) as environment:
        assert environment.place == -4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["s/t2"], "leaves none. Raise max_steps"),
        (["s/t2@e0"], "before the prompt"),
        (["s/t2@e3"], "an action before its calls"),
        (["s/t2@1", "--arm", "critik"], "unknown mechanism"),
        (["s/t2@1", "--steer", " "], "message is empty"),
    ],
)
def test_a_refused_continuation_opens_no_branch(cli, store, stumbling, arguments, words):
    before = store.digest()
    result = cli("continue", *arguments, "--config", stumbling)
    assert (result.status, store.digest()) == (1, before)
    assert words in result.err


def test_a_difference_names_its_first_event_and_is_never_scored(cli, store, configure, tmp_path):
    config = configure()
    run_sweep(store, config)
    assert "(4 checked). Score so far: 1" in cli("replay", "s/t0", "--env", config).err
    (tmp_path / "fault").write_text("drift")
    assert cli("replay", "s/t0@1", "--env", config).status == 0
    for result in cli("replay", "s/t0", "--env", config), cli("continue", "s/t0@3", "-c", config):
        assert result.status == 1
        assert store.resolve("s/t0@2")[:12] in result.err
        assert (
            "the log has 'You are at 2.' and the environment gave 'You are at 102.'" in result.err
        )
    assert store.ledger().column("score").to_pylist() == [None]
    # The viewer shows the two texts, which the first release kept only in the message.
    outcome = store.events(store.ledger()["branch"][0].as_py())[-1]
    for stored in outcome, {"meta": {}}:
        texts = differing_texts(outcome["meta"]["error"], stored)[1]
        assert texts == ("You are at 2.", "You are at 102.")


def test_another_opening_is_a_difference(store, configure, tmp_path):
    run_sweep(store, configure())
    with (
        pytest.raises(MismatchError, match="it opens with 'Write ab") as caught,
        restore(store, "s/t0@0", f"{tmp_path}/toys.py:Notebook"),
    ):
        pass
    assert caught.value.event["id"] == store.resolve("s/t0@0")


def test_malformed_calls_get_errors_and_the_run_is_scored(store, configure, tmp_path):
    config = configure(**NOTEBOOK)
    run_sweep(store, config)
    results = [
        m["content"] for m in store.replay("s/note").messages("openai") if "tool_call_id" in m
    ]
    assert results == [
        "The arguments are not a JSON object.",
        "There is no tool named 'erase'. Tools: write.",
        "The note reads a.",
        "The note reads ab.",
    ]
    assert score(store, "s/note") == 1
    assert store.show("s/note@e0")["tools"][0]["function"]["name"] == "write"
    with restore(store, "s/note@c4", config, tmp_path / "kept"):
        pass
    assert (tmp_path / "kept" / "note.txt").read_text() == "a"
    assert score(store, continue_from(store, "s/note@c4", config)) == 1


@pytest.mark.parametrize(("args", "words"), [({}, "is missing"), ({"text": 1}, "of type string")])
def test_arguments_against_the_schema_are_the_agents_mistake(store, configure, args, words):
    config = configure(**NOTEBOOK)
    run_sweep(store, config)
    branch = continue_from(store, store.fork("s/note@c4", arm="ARG", patch=args), config)
    assert words in store.show(f"{branch}@2")["content"]
    assert score(store, branch) == 0


def test_a_critic_with_tools_works_on_a_copy(store, configure):
    config = configure(**NOTEBOOK)
    run_sweep(store, config)
    branch = continue_from(store, "s/note@2", config, arm="critic")
    assert "The note reads ab!." in steering(store, branch)["content"]
    assert score(store, branch) == 1


def test_a_probe_need_not_be_one_of_the_agents_tools(store, configure):
    config = configure(**NOTEBOOK | {"environment": {"use": "toys.py:ProbedNotebook"}})
    run_sweep(store, config)
    branch = continue_from(store, "s/note@2", config, arm="critic")
    assert "The note reads ab." in steering(store, branch)["content"]


def test_a_critics_malformed_call_is_no_crash(store, configure):
    config = configure(**NOTEBOOK | {"models__agent": {"use": "toys.py:Writer", "probe": "{}"}})
    run_sweep(store, config)
    branch = continue_from(store, "s/note@2", config, arm="critic")
    assert "The argument 'text' is missing." in steering(store, branch)["content"]


@pytest.mark.parametrize("tables", [{"runs": {"signals": "none"}}, NOTEBOOK])
def test_a_replay_is_what_the_model_was_sent(store, configure, monkeypatch, tables):
    from tracestore.live.session import Session

    sent, ask = {}, Session.ask

    def spy(self, request, *more):
        sent[self.branch] = list(request.messages)
        return ask(self, request, *more)

    monkeypatch.setattr(Session, "ask", spy)
    hint = {"use": "toys.py:hint"}
    run_sweep(store, configure(**tables, continuations={"arms": ["h"]}, mechanisms__h=hint))
    assert len(sent) > 2
    for row in store.branches().to_pylist():
        before_last = f"{row['branch']}@{row['steps'] - 1}"
        assert store.replay(before_last).messages("openai") == sent[row["branch"]]


@pytest.mark.parametrize(("logged", "agrees"), [("You are at 1.", True), ("You are at 7.", False)])
def test_a_text_call_is_run_and_checked_though_its_result_names_no_call(
    store, configure, logged, agrees
):
    events = [
        {"kind": "run", "task": "t0"},
        {"kind": "action", "content": "right"},
        {"kind": "call", "call_id": "c1", "tool": "command", "args": "right", "by": "text"},
        {"kind": "observation", "content": logged},
    ]
    store.append([event | {"branch": "text"} for event in events])
    restored = restore(store, "text", configure())
    if agrees:
        with restored as environment:
            assert environment.place == 1
    else:
        with pytest.raises(MismatchError, match="the log has 'You are at 7"), restored:
            pass
