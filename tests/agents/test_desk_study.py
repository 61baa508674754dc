"""The order desk study: its tasks, its unmodified agent, and the figures of its export."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, require
from tracestore import Store, studies
from tracestore.live import estimate_sweep

DESK = ROOT / "examples/desk"
MISTAKES = runpy.run_path(str(DESK / "mistakes.py"))
generate = MISTAKES["generate"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("desk") / "desk.db"
    with Store(path) as store:
        store.ingest(Path(studies.__file__).with_name("desk.jsonl.zst"))
    return path


def script(name, store, *arguments, **variables):
    variables |= {"TRACESTORE_URL": str(store), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, DESK / name, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_right_way_solves_each_task_in_four_to_eight_steps(tmp_path):
    lengths = set()
    for number in range(1, 151):
        task = generate(f"desk-{number}")
        shop = MISTAKES["Shop"](task.records, tmp_path / "shop.json")
        for tool, args in task.calls:
            assert json.loads((tmp_path / "shop.json").read_text())["orders"] != task.wanted
            assert "error" not in getattr(shop, tool)(**args)
        assert json.loads((tmp_path / "shop.json").read_text())["orders"] == task.wanted
        lengths.add(len(task.calls) + 1)
    assert lengths == {4, 5, 6, 7, 8}


def test_a_wrong_call_is_fatal_only_if_it_changes_an_order():
    task = generate("desk-1")
    spare = next(key for key, order in task.wanted.items() if order["status"] == "open")
    right = [(step, *call) for step, call in enumerate(task.calls, 1)]
    wrong = [(2, "get_price", {"order_id": spare}), (3, "cancel_order", {"order_id": spare})]
    for calls, steps in (right, (None, None)), ([right[0], *wrong], (2, 3)):
        assert tuple(MISTAKES[f]("desk-1", calls) for f in ("first_wrong", "first_fatal")) == steps


def test_the_configuration_is_the_one_that_was_recorded(recorded):
    with Store(recorded) as store:
        runs, cells = estimate_sweep(store, DESK / "study.toml")
    assert (runs.done, runs.missing, cells.missing) == (150, 0, 0)
    assert cells.done >= 1500


def test_the_manual_has_the_figures_of_the_export(recorded):
    figures = (ROOT / "docs/figures.md").read_text(encoding="utf-8")
    parts = script("results.py", recorded).strip().split("\n\n")
    assert len(parts) == 6
    assert [part for part in parts if part not in figures] == []


def test_only_the_monitored_run_of_each_live_task_is_advised(recorded):
    with Store(recorded) as store:
        rows = store.branches("benchmark = 'desk-live'").to_pylist()
        advised = {
            row["branch"]
            for row in rows
            if any(event["kind"] == "steering" for event in store.log(row["branch"]))
        }
    twins = {row["branch"] for row in rows if row["parent"]}
    assert twins == {f"{run}/{arm}" for run in advised for arm in ("unsteered", "retry")}
    assert advised
    assert len(rows) - len(twins) == 100


@pytest.mark.offline
def test_recorded_branches_replay_through_the_agent_with_no_model(recorded):
    agents = ROOT / ".venv/agents/bin"
    require(agents.exists(), "the harnesses are not installed. Run `make agents`")
    arms = "'none', 'critic', 'critic-result', 'takeover', 'monitor'"
    one_of_each = f"branch IN (SELECT min(branch) FROM branches WHERE arm IN ({arms}) GROUP BY arm)"
    path = os.pathsep.join([str(agents), os.environ["PATH"]])
    said = script("replay.py", recorded, one_of_each, PATH=path, PYDANTIC_AI_NO_VERSION_CHECK="1")
    assert said == "Replayed 5 branches. All were equal to the log.\n"
