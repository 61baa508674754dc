"""Sweeps with a `[harness]`, and monitors that steer one."""

import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from importlib.util import find_spec

import pytest

from tests.agents.counter import ADVICE, AGENT, Counter
from tests.scripted import Raw, Say, Turn
from tests.support import ROOT, on, require, step
from tracestore import Store
from tracestore.errors import InputError, TracestoreWarning
from tracestore.live import SetupError

RUNS = {"tasks": ["a"], "signals": "tokens"}
CELLS = {"arms": ["rewind", "hint"]}
TABLE = {(1, "rewind"): 0, (1, "hint"): 1, (2, "rewind"): 0, (2, "hint"): 0}


def table(store, run="s/a"):
    cells = store.sot("step > 0", run=run).to_pylist()
    return {(cell["step"], cell["arm"]): cell["delta"] for cell in cells}


def steerings(store, branch):
    return [event for event in store.events(branch) if event["kind"] == "steering"]


def test_it_records_runs_and_fills_their_table(store, cli, study, scripted):
    config = study(runs={"tasks": ["a", "b"]}, continuations=CELLS)
    assert cli("sweep", config, "--dry-run", "--json").json[0]["missing"] == 2
    assert not scripted.requests
    assert cli("sweep", config).status == 0
    assert table(store) == table(store, "s/b") == TABLE
    assert "Count, for b" in str(store.log("s/b"))
    signals = store.sql("SELECT DISTINCT signal FROM signals")["signal"].to_pylist()
    assert {"p_true", "verbal"} <= set(signals)
    assert "mean_nll" in store.studies()[0].signals
    with_logprobs = {
        e["branch"]
        for b in store.branches()["branch"].to_pylist()
        for e in store.events(b)
        if "logprobs" in e
    }
    assert with_logprobs == {"s/a", "s/b"}

    scripted.requests.clear()
    assert store.sweep(config).complete
    assert not scripted.requests + scripted.refused
    with pytest.raises(InputError, match="recorded with another"):
        store.sweep(study(runs={"tasks": ["a"]}, harness={"score": "echo 1"}))


def test_its_requests_are_priced_by_their_model(store, cli, study, scripted):
    config = study(runs={"tasks": ["a"]})
    store.run(name="free", task="a", config=config)
    assert not any("cost" in event.get("usage", {}) for event in store.events("free"))
    table = f'[harness.prices."{scripted.requests[0].model}"]\ninput = 0\noutput = 1e6\n'
    config.write_text(f"{config.read_text()}\n{table}")
    assert cli("sweep", config, "--dry-run", "--json").json[0]["estimated_cost"] > 0
    assert store.sweep(config).complete
    usages = [event["usage"] for event in store.events("s/a") if "usage" in event]
    assert len(usages) > 3
    assert all(usage["cost"] == usage["output_tokens"] for usage in usages)


def test_it_sweeps_stored_runs(store, study):
    config = study(runs={"where": "task = 'old'"}, continuations=CELLS)
    for name, task in ("mine", "old"), ("other", "new"):
        store.run(name=name, task=task, config=config)
    store.append(on("open", {"kind": "run", "task": "old"}))
    with pytest.warns(TracestoreWarning, match="without a score are left out: open"):
        assert store.sweep(config).complete
    assert (table(store, "mine"), table(store, "other")) == (TABLE, {})


def test_a_greeting_that_no_model_wrote_is_a_step_like_any_other(store, study, scripted):
    config = study(runs=RUNS, continuations=CELLS)
    agent, start = config.parent / "work/agent.py", "noted = ["
    greeting = '{"role": "system", "content": "Hm."}, {"role": "assistant", "content": "Hello."}, '
    agent.write_text(agent.read_text().replace(start, start + greeting, 1))
    scripted.script = lambda seen: Counter(4, 3)(replace(seen, turns=[*seen.turns, Turn("tool")]))
    assert store.sweep(config).errors == {}
    assert [step for (step, arm), delta in table(store).items() if delta] == [1, 2]


def test_a_budget_stops_it_and_nothing_is_paid_for_twice(store, study, scripted):
    tables = {"runs": RUNS, "continuations": CELLS}
    with Store(study().with_name("whole.db")) as whole:
        tokens = whole.sweep(study(**tables)).tokens
    asked = len(scripted.requests)
    scripted.requests.clear()
    first = store.sweep(study(**tables, sweep={"budget": tokens // 2}))
    second = store.sweep(study(**tables))
    assert (first.stopped, second.complete, table(store)) == ("budget", True, TABLE)
    assert (first.tokens + second.tokens, len(scripted.requests)) == (tokens, asked)


def test_it_runs_only_the_planned_cells(store, cli, study):
    store.sweep(study(runs=RUNS | {"tasks": ["a", "b", "c"]}))
    chosen = store.vos_plan(4, arms=["hint"]).to_pylist()
    config = study(runs={"where": "true"}, continuations={"arms": ["hint"]})
    assert cli("sweep", config, "--plan").status == 0
    measured = store.sot("arm = 'hint'").to_pylist()
    assert 0 < len(chosen) < 6
    assert sorted((c["run"], c["step"]) for c in measured) == sorted(
        (c["run"], c["step"]) for c in chosen
    )


def test_every_mechanism_advises(store, study, scripted):
    arms = ["reflection", "critic", "stronger", "memory"]
    config = study(
        runs=RUNS | {"practice": ["p"]},
        continuations={"arms": arms, "steps": [1]},
        models__stronger={"use": "openai", "model": "wiser"},
    )
    report = store.sweep(config)
    assert (report.errors, scripted.refused) == ({}, [])
    assert {arm for (_, arm), delta in table(store).items() if delta == 1} == set(arms)
    for arm in arms:
        (steering,) = steerings(store, f"s/a/step1/{arm}/0")
        assert steering["usage"]["output_tokens"]
    assert any("noted.txt" in seen.text and "critic" in seen.text for seen in scripted.requests)
    assert "past failures" in str(
        store.events(store.continue_from("s/a@1", arm="memory", config=config))
    )


def test_drift_is_an_errored_draw_that_the_next_sweep_retries(store, study):
    store.sweep(study(runs=RUNS))
    config = study(runs=RUNS, continuations={"arms": ["hint"], "steps": [1]})
    greeting = config.parent / "work/greeting.txt"
    greeting.write_text("Written")
    reason = store.sweep(config).errors["s/a/step1/hint/0"]
    assert all(word in reason for word in ("step 1", "Noted", "Written"))
    assert table(store) == {}
    greeting.write_text("Noted")
    assert store.sweep(config).complete
    assert table(store)[1, "hint"] == 1


def test_another_model_behind_the_same_name_stops_it(store, study, scripted):
    store.sweep(study(runs=RUNS))
    scripted.edits.append(lambda seen, reply: reply.update(model="successor"))
    with pytest.raises(SetupError, match="made by counter, but successor answers now"):
        store.sweep(study(runs=RUNS, continuations=CELLS))
    assert not len(store.ledger())


@pytest.mark.parametrize("command", ["sweep", "bisect"])
def test_ctrl_c_ends_the_agents_and_scores_nothing(store, location, study, scripted, command):
    store.sweep(study(runs=RUNS))
    config, asked = study(runs=RUNS, continuations=CELLS), threading.Event()
    agent, pids = config.parent / "work/agent.py", config.with_name("pids")
    agent.write_text(f"import os; print(os.getpid(), file=open({str(pids)!r}, 'a')){AGENT}")
    scripted.script = lambda seen: asked.set() or Raw(None)
    arguments = [config] if command == "sweep" else ["s/a", "-c", config]
    program = [sys.executable, "-m", "tracestore", "--store", location, command, *arguments]
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True) as process:
        assert asked.wait(120)
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.communicate(timeout=60)[1]
    assert (process.returncode, len(store.ledger())) == (130, 0)
    for pid in pids.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.mark.offline
def test_it_runs_on_ray(store, study, monkeypatch):
    require(find_spec("ray"), "the ray extra is not installed")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert store.sweep(study(runs=RUNS, continuations=CELLS, sweep={"ray": "local"})).complete
    assert table(store) == TABLE


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"runs": {}}, "either `tasks`"),
        ({"runs": RUNS | {"where": "true"}}, r"line \d+: .*either `tasks`"),
        ({"runs": RUNS | {"max_steps": 3}}, "ends its own episodes"),
        ({"runs": {"where": "colour = 1"}, "continuations": CELLS}, r"line \d+: .*colour"),
        ({"runs": {"where": "false"}, "continuations": CELLS}, "no scored run matches"),
        ({"runs": RUNS, "environment": {"use": "textworld"}}, "not a table of this study"),
        ({"runs": RUNS, "continuations": {"arms": ["stronger"]}}, r"models\.stronger"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(store, study, scripted, tables, words):
    with pytest.raises(InputError, match=words):
        store.sweep(study(**tables))
    assert not scripted.requests


@pytest.fixture(scope="module")
def monitors(tmp_path_factory):
    """Trained on a synthetic table, in which a hint saves a run just after an unsure step."""
    folder, events = tmp_path_factory.mktemp("monitors"), []
    for number in range(40):
        name, unsure = f"run{number}", 3 + number % 3 if number % 2 else None
        events += on(name, {"kind": "run", "task": name})
        for t in range(1, 8):
            action, *rest = step(t)
            signals = {"mean_nll": 3.0 if t == unsure else 0.1 + (number * t % 7) / 100}
            events += on(name, action | {"signals": signals}, *rest)
        events += on(name, {"kind": "outcome", "score": int(not unsure)})
        for t in range(1, 7):
            opening = {"kind": "continuation", "from": f"{name}@{t}", "arm": "hint"}
            outcome = {"kind": "outcome", "score": int(t == unsure if unsure else t % 3 > 0)}
            events += on(f"{name}/{t}", opening, outcome)
    with Store(folder / "store.db") as store:
        store.append(events)
        for mode in "online", "offline":
            store.vos_train(mode, alpha=0.05).save(folder / f"{mode}.json")
    return folder


def test_a_monitor_steers_a_live_agent_where_it_says_it_would(
    store, cli, study, scripted, monitors
):
    scripted.script, config, monitor = Counter(7, 5), study(), monitors / "online.json"
    plain = store.run(config=config)
    with pytest.warns(TracestoreWarning, match="may not carry over"):
        assert store.vos_suggest(plain, monitor).step == 4
    done = cli("run", "--monitor", monitor, "--name", "steered", "-c", config)
    assert done.out == "steered\n"
    assert "after step 4 with hint" in done.err
    (steering,) = steerings(store, "steered")
    assert (steering["step"], steering["content"]) == (4, ADVICE)
    assert steering["meta"]["mechanism"] == "hint"
    assert [seen.text.count(ADVICE) for seen in scripted.requests[7:]] == [0] * 4 + [1] * 3
    rows = store.branches().select(["arm", "score"]).to_pylist()
    assert rows == [{"arm": None, "score": 0}, {"arm": "monitor", "score": 1}]

    scripted.script = Counter(5, fatal=0)
    assert not steerings(store, store.run(monitor=monitor, config=config))


def test_a_monitor_has_a_live_agent_taken_over(store, cli, study, scripted, monitors):
    counter, stronger = Counter(7, 5), Say("Mine.", [("note", {"number": 5})])
    scripted.script = lambda seen: stronger if seen.model == "big" else counter(seen)
    config = study(
        mechanisms__hint={"use": "takeover"}, models__stronger={"use": "openai", "model": "big"}
    )
    done = cli("run", "--monitor", monitors / "online.json", "--name", "taken", "-c", config)
    assert ("after step 4 with hint" in done.err, "Score 1" in done.err) == (True, True)
    assert [seen.model for seen in scripted.requests] == [*["counter"] * 4, "big", *["counter"] * 2]
    assert "(taken over by big) Mine." in cli("log", "taken").out


def test_a_policy_pays_only_for_what_follows_its_steering(store, study, scripted, monitors):
    scripted.script = Counter(7, 5)
    config = study(runs=RUNS, policies__vos={"monitor": str(monitors / "online.json")})
    assert store.sweep(config).complete
    assert len(scripted.requests) == 7 + 3
    assert store.branches("arm = 'vos'")["score"].to_pylist() == [1]


def test_a_monitor_that_cannot_work_is_refused_before_the_agent_starts(
    store, study, scripted, monitors
):
    offline = monitors / "offline.json"
    with pytest.raises(InputError, match="--mode online"):
        store.run(monitor=offline, config=study())
    with pytest.raises(InputError, match="--mode online"):
        store.sweep(study(runs=RUNS, policies__vos={"monitor": str(offline)}))
    with pytest.raises(InputError, match="hint"):
        store.run(["true"], monitor=monitors / "online.json")
    assert not scripted.requests
