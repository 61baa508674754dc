import threading
from functools import partial

import pytest

from tracestore import Store
from tracestore.errors import InputError, TracestoreWarning
from tracestore.live import Reply, Request, SetupError, estimate_sweep, run_sweep
from tracestore.live.cache import Replies
from tracestore.live.session import Models

REWIND = {"arms": ["rewind"]}


def rows(store, where=None):
    return store.branches(where).to_pylist()


def kinds(store, branch, kind):
    return [event for event in store.events(branch) if event["kind"] == kind]


@pytest.mark.both_databases
def test_a_sweep_fills_every_cell_once(store, configure, receipts):
    config = configure(continuations={"arms": ["rewind", "reflection"], "draws": 2})
    report = run_sweep(store, config)
    assert [(p.name, p.scored) for p in report.phases] == [("runs", 3), ("continuations", 42)]
    cells = {(r["task"], r["step"], r["arm"], r["draws"]) for r in store.sot().to_pylist()}
    arms = "rewind", "reflection"
    places = [(0, "rewind"), *((t, arm) for t in (1, 2, 3) for arm in arms)]
    assert cells == {(f"t{n}", t, arm, 2) for n in range(3) for t, arm in places}

    paid, digest = receipts(), store.digest()
    again = run_sweep(store, config)
    assert [(p.done, p.missing) for p in again.phases] == [(3, 0), (42, 0)]
    assert (again.tokens, receipts(), store.digest()) == (0, paid, digest)


def test_every_token_that_was_paid_for_is_in_the_log(store, configure):
    arms = ["rewind", "reflection", "critic", "stronger", "memory"]
    config = configure(
        models__agent={"slips": 0.9},
        models__stronger={"use": "toys.py:Scripted"},
        runs={"practice": 1},
        continuations={"arms": arms},
    )
    report = run_sweep(store, config)
    usages = [e.get("usage", {}) for row in rows(store) for e in store.events(row["branch"])]
    assert report.complete
    assert report.tokens == sum(
        u.get("input_tokens", 0) + u.get("output_tokens", 0) for u in usages
    )


def test_draws_are_independent_although_their_requests_are_equal(store, configure):
    run_sweep(store, configure(models__agent={"slips": 0.5}, runs={"tasks": ["t"], "draws": 8}))
    actions = [kinds(store, row["branch"], "action") for row in rows(store)]
    assert len({tuple(action["content"] for action in run) for run in actions}) > 3
    assert not any(action["usage"].get("replayed") for run in actions for action in run)


def test_the_budget_stops_a_sweep_and_the_next_replays_what_was_paid(store, configure, receipts):
    sweep = {"budget": 500, "concurrency": 1}
    report = run_sweep(store, configure(sweep=sweep))
    assert (report.stopped, rows(store)) == ("budget", [])
    assert 500 <= report.tokens < 600

    assert run_sweep(store, configure()).complete
    assert len(receipts()) == len(set(receipts())) == 3 * 4 * 3
    replayed = [action["usage"].get("replayed") for action in kinds(store, "s/t0", "action")]
    assert replayed == [True, True, True, None]


@pytest.mark.parametrize(
    ("fault", "reason", "errored"),
    [
        ("exit", "SystemExit: 0", 9),
        ("crash", "RuntimeError: the floor gave way", 9),
        ("drift", "differs from the log", 6),
    ],
)
def test_a_fault_is_an_errored_draw_that_the_next_sweep_retries(
    store, configure, tmp_path, fault, reason, errored
):
    run_sweep(store, configure())
    (tmp_path / "fault").write_text(fault)
    report = run_sweep(store, configure(continuations=REWIND))
    assert len(report.errors) == errored
    assert store.sot().num_rows == 9 - errored
    outcome = kinds(store, "s/t0/step3/rewind/0", "outcome")[0]
    assert (outcome.get("score"), outcome["status"]) == (None, "error")
    assert reason in outcome["meta"]["error"]

    (tmp_path / "fault").unlink()
    assert run_sweep(store, configure(continuations=REWIND)).phases[1].scored == errored
    assert rows(store, "branch = 's/t0/step3/rewind/0~2'")[0]["score"] == 1
    assert store.sot().column("draws").to_pylist() == [1] * 9


@pytest.mark.both_databases
@pytest.mark.parametrize(("retracted", "replaced"), [("s/t0/step2/rewind/0", 1), ("s/t0", 4)])
def test_a_sweep_replaces_what_was_retracted_with_new_draws(store, configure, retracted, replaced):
    config = configure(continuations=REWIND)
    run_sweep(store, config)
    before = len(rows(store))
    for name, number in (retracted, 2), (f"{retracted}~2", 3):
        assert store.retract(name) == replaced
        assert sum(phase.scored for phase in run_sweep(store, config).phases) == replaced
        assert len(rows(store)) == before
        actions = kinds(store, f"{retracted}~{number}", "action")
        assert {action["usage"].get("replayed") for action in actions} == {None}


def test_a_sweep_gives_up_when_every_draw_errors(cli, store, configure, tmp_path):
    (tmp_path / "fault").write_text("crash")
    result = cli("sweep", configure(sweep={"max_errors": 2, "concurrency": 1}))
    assert (result.status, len(rows(store))) == (1, 2)
    assert "2 errored, such as s/t1: RuntimeError: the floor gave way" in result.err


def test_draws_that_always_error_do_not_keep_a_sweep_from_the_others(store, configure, tmp_path):
    (tmp_path / "fault").write_text("crash")
    config = configure(sweep={"max_errors": 2, "concurrency": 1})
    assert list(run_sweep(store, config).errors) == ["s/t0", "s/t1"]
    assert list(run_sweep(store, config).errors) == ["s/t2", "s/t0~2"]


def test_a_context_overflow_is_the_agents_failure(store, configure):
    run_sweep(store, configure(models__agent={"context": 4}))
    outcome = kinds(store, "s/t0", "outcome")[0]
    assert (outcome["score"], outcome["status"]) == (0, "context_overflow")


def test_a_reply_without_logprobs_warns_once_and_keeps_the_run(store, configure):
    with pytest.warns(TracestoreWarning, match="without log-probabilities") as caught:
        run_sweep(store, configure(sweep={"concurrency": 1}, models__agent={"logprobs": False}))
    assert len(caught) == 1
    assert [row["score"] for row in rows(store)] == [1, 1, 1]
    assert kinds(store, "s/t0", "annotation")[0]["signals"] == {"verbal": pytest.approx(0.3)}


def test_self_evaluation_is_an_annotation_with_its_own_cost(store, configure):
    run_sweep(store, configure())
    notes = kinds(store, "s/t0", "annotation")
    assert [note["step"] for note in notes] == [1, 2, 3, 4]
    assert notes[0]["signals"] == pytest.approx({"p_true": 0.223144, "verbal": 0.3}, abs=1e-6)
    assert notes[0]["usage"] == {"input_tokens": 100, "output_tokens": 2}


def test_a_refused_key_stops_the_sweep_and_records_nothing(store, configure):
    with pytest.raises(SetupError, match="refused"):
        run_sweep(store, configure(models__agent={"refuse": True}))
    assert rows(store) == []


def test_a_model_that_cannot_be_built_stops_the_sweep(store, configure):
    with pytest.raises(SetupError, match=r"\[models.agent\].*lacks identity, complete"):
        run_sweep(store, configure(models__agent={"use": "toys.py:Notebook"}))
    assert rows(store) == []


def test_an_interrupted_sweep_keeps_every_answer(store, configure, receipts):
    def interrupt(phase):
        if phase.name == "continuations" and phase.scored and not pressed:
            pressed.append(True)
            raise KeyboardInterrupt

    pressed, config = [], configure(continuations=REWIND)
    assert run_sweep(store, config, progress=interrupt).stopped == "interrupted"
    assert store.sot().num_rows < 9
    assert run_sweep(store, config).complete
    assert len(receipts()) == len(set(receipts())) == 3 * (12 + 6)


def test_draws_may_differ_by_arm(store, configure):
    run_sweep(
        store,
        configure(continuations={"arms": ["rewind", "critic"]}, continuations__draws={"rewind": 2}),
    )
    draws = {(row["arm"], row["draws"]) for row in store.sot().to_pylist()}
    assert draws == {("rewind", 2), ("critic", 1)}


def test_a_budget_needs_a_model_that_reports_usage(store, configure):
    with pytest.raises(SetupError, match="reports no usage"):
        run_sweep(store, configure(sweep={"budget": 9}, models__agent={"use": "toys.py:Writer"}))


def test_a_dry_run_asks_nothing_and_creates_nothing(cli, store, configure, receipts, tmp_path):
    planned = cli("sweep", configure(continuations=REWIND), "--dry-run", "--json").json
    assert [(row["phase"], row["missing"]) for row in planned] == [
        ("runs", 3),
        ("continuations", 12),
    ]
    assert not receipts()
    assert not list(tmp_path.glob("store.db*"))

    run_sweep(store, configure())
    phase = estimate_sweep(store, configure(continuations=REWIND))[1]
    paid = run_sweep(store, configure(continuations=REWIND)).tokens
    assert phase.missing == 9
    assert phase.estimated_tokens == pytest.approx(paid, rel=0.3)


def test_one_study_never_mixes_two_protocols(store, configure):
    run_sweep(store, configure())
    with pytest.raises(InputError, match=r"line 2: .*new name"):
        run_sweep(store, configure(models__agent={"slips": 0.5}))
    assert run_sweep(store, configure(environment={"count": 4})).phases[0].scored == 1


def test_task_names_may_hold_anything(store, configure):
    tasks = ["a@1", "a%401", "a~2", "a", "a#1", "b\nc"]
    config = configure(runs={"tasks": tasks, "draws": 2, "signals": "none"}, continuations=REWIND)
    assert run_sweep(store, config).complete
    assert sorted(row["task"] for row in rows(store, "parent IS NULL")) == sorted(tasks * 2)
    assert [phase.missing for phase in estimate_sweep(store, config)] == [0, 0]


def test_arm_names_may_hold_anything(store, configure):
    arms = {'mechanisms."a@1"': {"use": "rewind"}, "continuations": {"arms": ["a@1"]}}
    assert run_sweep(store, configure(**arms)).complete
    assert set(store.sot().column("arm").to_pylist()) == {"a@1", "rewind"}


@pytest.mark.parametrize(("constrain", "show"), [(True, False), (False, True)])
def test_the_agent_offers_the_valid_commands_as_configured(
    store, configure, monkeypatch, constrain, show
):
    sent = []
    monkeypatch.setattr(Models, "ask", lambda *given: sent.append(given[2]) or Reply("left"))
    agent = {"constrain": constrain, "show_choices": show, "never": ["ri"]}
    run_sweep(store, configure(agent=agent, runs={"max_steps": 1, "signals": "none"}))
    assert list(sent[0].choices) == ["left"] * constrain
    assert (sent[0].messages[-1]["content"] == "Valid commands: left") == show


def test_requests_run_concurrently_and_equal_ones_are_paid_once(store):
    barrier, asked = threading.Barrier(2, timeout=20), []

    class Meeting:
        identity = {}  # noqa: RUF012

        def complete(self, request):
            asked.append(request.messages)
            barrier.wait()
            return Reply("met")

    models = Models({"agent": Meeting}, Replies(store.eventlog.database, "s"))
    threads = [
        threading.Thread(target=models.ask, args=("agent", Request([{"n": n}]), "stream"))
        for n in (0, 0, 0, 1)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(asked) == 2
    assert not barrier.broken


@pytest.mark.parametrize(
    ("tables", "line", "words"),
    [
        ({"runs": {"max_step": 3}}, 12, "no key 'max_step'. Its keys: tasks"),
        ({"runs": {"draws": 0}}, 12, "greater than 0"),
        ({"run": {"draws": 1}}, 12, "'run' is not a table of this study"),
        ({"environment": {"use": "textwrld"}}, 5, "Use one of: textworld, alfworld"),
        ({"environment": {"cont": 2}}, 7, "no option 'cont'. Its options: count, fault"),
        ({"environment": {"count": "many"}}, 7, "cannot take 'count'"),
        ({"environment": {"use": "toys.py:Writer"}}, 5, "lacks tasks, reset, step, score"),
        ({"environment": {"count": 0}}, 11, "at least one task"),
        ({"runs": {"tasks": []}}, 12, "at least one task"),
        ({"mechanisms.h": {"use": "toys.py:hint", "wrd": "Go"}}, 14, "Its options: word."),
        ({"continuations": {"arms": ["critik"]}}, 13, "unknown mechanism 'critik'"),
        ({"continuations": {"arms": ["stronger"]}}, 13, "needs a [models.stronger] table"),
        ({"continuations": {"arms": ["memory"]}}, 10, "practice = 10"),
        ({"runs": {"tasks": ["t0"], "practice": ["t0"]}}, 13, "both evaluated and used"),
        ({"models.agent": {"use": "openai", "model": "m", "api_key": "sk-1"}}, 10, "api_key_env"),
        ({"sweep": {"ray": "auto"}}, 4, "need PostgreSQL"),
    ],
)
def test_a_mistake_names_its_line_before_anything_is_paid(
    cli, configure, receipts, tmp_path, tables, line, words
):
    result = cli("sweep", configure(**tables))
    assert (result.status, receipts()) == (1, [])
    assert f"study.toml, line {line}: " in result.err
    assert words in result.err
    assert "sk-1" not in result.err
    assert not list(tmp_path.glob("store.db*"))


@pytest.mark.both_databases
def test_a_clusters_worker_finds_the_store_and_the_cache(store, configure):
    """The actor is a plain class, so this needs no Ray."""
    from tracestore.live.config import Config
    from tracestore.live.jobs import Job
    from tracestore.live.sweep.cluster import _Actor, _location

    run_sweep(store, configure())
    actor = _Actor(
        Config.read(configure()), partial(Store, _location(store.eventlog.database)), None
    )
    assert actor.run(Job("s/t0", {"kind": "run", "task": "t0"}), "again").status == "scored"
    assert [action["usage"]["replayed"] for action in kinds(store, "again", "action")] == [True] * 4
