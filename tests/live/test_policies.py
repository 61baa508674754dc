"""From a sweep to a monitor, and from the monitor back into fresh runs."""

import pytest

from tracestore.errors import InputError, TracestoreWarning
from tracestore.live import run_sweep

STUDY = {
    "models__agent": {"use": "toys.py:Scripted", "slips": 0.25},
    "mechanisms__hint": {"use": "toys.py:hint"},
    "runs": {"max_steps": 8, "signals": "tokens"},
}
FRESH = STUDY | {"sweep": {"name": "fresh"}}
FRESH["runs"] = STUDY["runs"] | {"tasks": [f"new{n}" for n in range(30)]}


@pytest.fixture(scope="module")
def monitors(tmp_path_factory):
    from tests.live.conftest import write_config
    from tracestore import Store

    folder = tmp_path_factory.mktemp("training")
    config = write_config(
        folder, **STUDY, environment={"count": 50}, continuations={"arms": ["hint"]}
    )
    with Store(folder / "store.db") as store:
        assert run_sweep(store, config).complete
        for mode in "online", "offline":
            store.vos_train(mode, arm="hint", alpha=0.3).save(folder / f"{mode}.json")
    return folder


def runs(store, arm):
    return {row["task"]: row for row in store.branches(f"arm = '{arm}'").to_pylist()}


def steerings(store, row):
    return [event for event in store.events(row["branch"]) if event["kind"] == "steering"]


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_monitor_steers_fresh_runs_where_it_says_it_would(store, configure, monitors, mode):
    monitor = monitors / f"{mode}.json"
    assert run_sweep(store, configure(**FRESH, policies__vos={"monitor": str(monitor)})).complete
    plain, steered = runs(store, "none"), runs(store, "vos")
    assert sum(r["score"] for r in steered.values()) > sum(r["score"] for r in plain.values())
    for task, row in steered.items():
        advice = store.vos_suggest(plain[task]["branch"], monitor)
        assert [e["step"] for e in steerings(store, row)] == [advice.step] * advice.steer
        own = [event for event in store.events(row["branch"]) if event["kind"] == "action"]
        shared = advice.step if advice.steer else len(own)
        assert [e["usage"].get("replayed", False) for e in own] == [
            step < shared for step in range(len(own))
        ]


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_monitor_delivers_and_hands_over_as_its_arms_table_says(store, configure, monitors, mode):
    study = FRESH | {"models__stronger": {"use": "toys.py:Scripted"}}
    study["runs"] = FRESH["runs"] | {"tasks": FRESH["runs"]["tasks"][:8]}
    policy = {"monitor": str(monitors / f"{mode}.json")}
    inside = {"mechanisms__hint": {"use": "toys.py:hint", "deliver": "result"}}
    run_sweep(store, configure(**study | inside, policies__inside=policy))
    taking = {"mechanisms__hint": {"use": "takeover"}}
    run_sweep(store, configure(**study | taking, policies__taken=policy))
    advised, taken = [], []
    for task, row in runs(store, "inside").items():
        advised += [(task, e["step"], e["meta"]["deliver"]) for e in steerings(store, row)]
        for event in store.events(runs(store, "taken")[task]["branch"]):
            if "takeover" in event.get("meta", {}):
                taken.append((task, event["step"] - 1, event["content"]))
    assert advised
    assert [(task, step, "right") for task, step, how in advised if how == "result"] == taken


def test_a_rollback_is_charged_for_the_steps_it_undid(store, configure, monitors):
    run_sweep(store, configure(**FRESH, policies__vos={"monitor": str(monitors / "offline.json")}))
    plain = runs(store, "none")
    undone = [
        (event["usage"]["output_tokens"], plain[task]["steps"] - event["step"])
        for task, row in runs(store, "vos").items()
        for event in steerings(store, row)
    ]
    assert undone
    assert all(billed == steps for billed, steps in undone)


@pytest.mark.parametrize("mode", ["online", "rollback"])
def test_a_monitor_steers_up_to_k_times(store, configure, monitors, mode):
    policy = {"monitor": str(monitors / "online.json"), "times": 2, "mode": mode}
    futile = FRESH | {"mechanisms__hint": {"use": "toys.py:hint", "word": "Hurry"}}
    assert run_sweep(store, configure(**futile, policies__vos=policy)).complete
    rows = runs(store, "vos").values()
    attempts = [event["meta"]["number"] for row in rows for event in steerings(store, row)]
    assert max(attempts) == 2


def test_a_monitor_that_cannot_serve_is_refused_or_flagged(store, configure, monitors):
    offline = {"monitor": str(monitors / "offline.json")}
    with pytest.raises(InputError, match="needs the whole run"):
        run_sweep(store, configure(**FRESH, policies__vos=offline | {"mode": "online"}))
    with pytest.warns(TracestoreWarning, match="trained on 3 of the tasks"):
        run_sweep(store, configure(**STUDY, policies__vos=offline))


def test_a_policy_cannot_change_its_mechanism_under_one_name(store, configure, monitors):
    tables = FRESH | {"policies__vos": {"monitor": str(monitors / "online.json")}}
    run_sweep(store, configure(**tables))
    tables["mechanisms__hint"] = {"use": "toys.py:hint", "word": "Hurry"}
    with pytest.raises(InputError, match="new name"):
        run_sweep(store, configure(**tables))


def test_a_sweep_runs_exactly_the_planned_cells(cli, store, configure):
    run_sweep(store, configure(**STUDY, environment={"count": 10}))
    planned = store.vos_plan(12, arms=["hint", "rewind"]).select(["run", "step", "arm"]).to_pylist()
    tables = STUDY | {"environment": {"count": 10}}
    refused = cli("sweep", configure(**tables, continuations={"arms": ["hint"]}), "--plan")
    assert "the plan has cells for rewind" in refused.err

    config = configure(**tables, continuations={"arms": ["hint", "rewind"]})
    assert cli("sweep", config, "--plan").status == 0
    measured = store.sot().select(["run", "step", "arm"]).to_pylist()
    assert sorted(map(str, measured)) == sorted(map(str, planned))
