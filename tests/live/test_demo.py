"""The bundled studies, and the tour of them."""

import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import require
from tracestore import Store, studies
from tracestore.live import estimate_sweep
from tracestore.live.resume import restore_world
from tracestore.vos import Monitor
from tracestore.vos.signals import ESTIMATORS, of_step

CONFIG = Path(studies.__file__).with_name("textworld.toml")


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("bundled") / "store.db") as store:
        store.ingest(CONFIG.with_suffix(".jsonl.zst"))
        yield store


def references(store):
    return store.branches("benchmark = 'textworld' AND parent IS NULL").column("branch").to_pylist()


def test_the_tour_tells_one_story_and_loads_the_other_studies(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("demo")
    assert result.status == 0, result.err
    shown = [line.split()[2] for line in result.out.splitlines() if line.startswith("$ ")]
    assert shown == ["log", "bisect", "diff", "sot", "compare"]
    assert "Step 2 lost the run" in result.out + result.err
    assert "0 → 1" in result.out
    offered = [line for line in result.out.splitlines() if line.startswith("tracestore ")]
    assert offered[0] == "tracestore --store demo.db serve"
    assert [cli(*shlex.split(line)[1:]).status for line in offered[1:]] == [0, 0, 0]
    with Store("demo.db") as store:
        loaded = set(store.branches()["benchmark"].to_pylist())
    assert loaded >= {"desk", "desk-live", "textworld", "file-suite"}
    assert {file.name for file in tmp_path.iterdir()} == {"demo.db", "demo-monitor.json"}
    assert len(Monitor.load("demo-monitor.json").signals) == 14


def test_every_step_of_the_reference_runs_has_all_fourteen_signals(bundled):
    for run in references(bundled):
        events = bundled.events(run)
        for step in range(1, bundled.show(run)["step"] + 1):
            assert set(of_step(e for e in events if e["step"] == step)) == set(ESTIMATORS)


def test_the_study_is_what_its_configuration_describes(bundled):
    require(find_spec("textworld"), "the textworld extra is not installed")
    practice, runs, continuations = estimate_sweep(bundled, CONFIG)
    assert (practice.missing, runs.missing, runs.done) == (0, 0, 60)
    assert continuations.done == bundled.ledger().num_rows >= 1500
    arms = {"rewind", "reflection", "critic", "stronger", "memory"}
    assert set(bundled.sot().column("arm").to_pylist()) == arms


def test_reference_runs_rebuild_in_games_generated_here(bundled, tmp_path, monkeypatch):
    """A few only, since each game takes a second or two to compile."""
    require(find_spec("textworld"), "the textworld extra is not installed")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for run in references(bundled)[:2]:
        with restore_world(bundled, run, "textworld") as world:
            row = bundled.branches(f"branch = '{run}'").to_pylist()[0]
            assert (len(world.calls), world.score()) == (row["calls"], row["score"])
