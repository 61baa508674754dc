"""The real TextWorld and ALFWorld."""

import os
import signal
import subprocess
import sys
import tarfile
from importlib.util import find_spec

import pytest

from tests.support import ROOT, require
from tracestore.errors import InputError, MissingExtraError
from tracestore.live import Call, run_sweep
from tracestore.live.agent import read_command
from tracestore.live.environments.alfworld import AlfWorld
from tracestore.live.resume import restore_world


@pytest.fixture
def games(tmp_path_factory, monkeypatch):
    require(find_spec("textworld"), "the textworld extra is not installed")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "games"))
    return {"use": "textworld", "games": 2}


def test_a_killed_sweep_resumes_without_repeating_or_paying_again(
    store, location, configure, receipts, games
):
    player = {"use": "toys.py:RandomPlayer", "receipts": "receipts", "kill_after": 40}
    config = configure(
        sweep={"concurrency": 1},
        environment=games,
        models__agent=player,
        runs={"max_steps": 4},
        continuations={"arms": ["rewind", "critic"], "baselines": False},
    )
    command = [sys.executable, "-m", "tracestore", "--store", location, "sweep", config]
    killed = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=False)
    assert killed.returncode == -signal.SIGKILL
    before = {row["branch"]: row["head"] for row in store.branches().to_pylist()}
    assert 2 < len(before) < 14

    report = run_sweep(store, config)
    after = {row["branch"]: row["head"] for row in store.branches().to_pylist()}
    assert report.complete
    assert (len(after), store.sot().num_rows) == (14, 12)
    assert before.items() <= after.items()
    assert len(receipts()) == len(set(receipts()))
    ledger = [event for branch in after for event in store.events(branch)]
    assert any(event.get("usage", {}).get("replayed") for event in ledger)


def test_textworld_is_won_by_its_walkthrough_and_ignores_the_interpreter(games, tmp_path):
    from tracestore.live.environments.textworld import TextWorld

    game = TextWorld()
    opening = game.reset("rooms2-objects4-quest3-seed1", tmp_path)
    assert opening.content.startswith("Welcome to TextWorld! Here is your task")
    assert "go south" in opening.choices
    for command in "save", "look. restart", "", "x" * 500, "caf\u00e9", "a\x00b", "\\help":
        assert game.step(Call("command", command)).error
    for command in "go south", "open box", "take desktop computer from box":
        assert game.score() == 0
        last = game.step(Call("command", command))
    assert (last.done, game.score()) == (True, 1)
    with pytest.raises(InputError, match="not a TextWorld task"):
        game.reset("../game", tmp_path)


def test_every_prefix_of_an_alfworld_episode_rebuilds(
    shared, store, configure, tmp_path, monkeypatch
):
    require(find_spec("alfworld"), "the alfworld extra is not installed")
    task = "valid_unseen/look_at_obj_in_light-Book-None-DeskLamp-308/trial_T20190908_020029_636862"
    with tarfile.open(shared / "games" / "alfworld-unseen.tar.xz") as archive:
        archive.extract(f"{task}/game.tw-pddl", tmp_path / "json_2.1.1", filter="data")
    monkeypatch.setenv("ALFWORLD_DATA", str(tmp_path))
    commands = ["go to bed 1", "take book 1 from bed 1", "go to desk 1", "use desklamp 1"]
    (tmp_path / "plan.py").write_text(
        "from tracestore.live import Reply\n"
        "class Plan:\n"
        "    identity = {}\n"
        "    def complete(self, request):\n"
        f"        return Reply({commands}[len(request.messages) // 2 - 1])\n"
    )
    tables = {"environment": {"use": "alfworld"}, "models__agent": {"use": "plan.py:Plan"}}
    assert run_sweep(store, configure(**tables, runs={"signals": "none"})).complete
    (row,) = store.branches().to_pylist()
    assert (row["task"], row["steps"], row["score"]) == (task, 4, 1)
    assert store.log(row["branch"])[0]["group"] == "scene-308"
    for step in 2, 4:  # the last checks every observation before it
        with restore_world(store, f"{row['branch']}@{step}", "alfworld") as world:
            assert (len(world.calls), world.score()) == (step, step == 4)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("go east", "go east"),
        ("The key is east.\n\n> go east\nThat should do.", "go east"),
        ("Thought: hm.\nAction 3: `take key`.", "take key"),
        ("**Command:** open box", "open box"),
        ("```\nopen box\n```", "open box"),
        ("", ""),
    ],
)
def test_a_command_is_read_from_free_text(text, command):
    assert read_command(text) == command


def test_alfworld_names_its_extra_before_it_asks_for_games(monkeypatch, tmp_path):
    for module in "alfworld", "textworld":
        monkeypatch.setitem(sys.modules, module, None)
    games = AlfWorld(tmp_path)
    for use in games.tasks, lambda: games.reset("a/game", tmp_path):
        with pytest.raises(MissingExtraError, match=r"tracestore\[alfworld\]"):
            use()


def test_a_sample_of_alfworld_holds_every_smaller_one(tmp_path):
    for number in range(20):
        (tmp_path / f"train/kind-{number:02}/trial").mkdir(parents=True)
        (tmp_path / f"train/kind-{number:02}/trial/game.tw-pddl").touch()
    few, more, whole = (AlfWorld(tmp_path, "train", games).tasks() for games in (3, 9, None))
    assert (len(few), len(more), whole) == (3, 9, sorted(whole))
    assert set(few) < set(more) < set(whole)
    assert few != whole[:3]
