import json
import os
import subprocess
import sys
from typing import get_args

import pyarrow.parquet as pq
import pytest

from tests.support import ROOT, on, run_of
from tracestore.schema.events import Event
from tracestore.schema.kinds import KINDS, NOTES

HOSTILE = "\x1b[2J\x9b1m\r\x07\u202e\ud83d [bold]"


@pytest.fixture
def forked(store):
    store.append(run_of("a", steps=3, score=0))
    store.fork("a@2", arm="late", name="c")
    store.fork("a@1", arm="critic", steer="Look again.", name="b")
    store.fork("b", arm="deep", name="d")
    store.append(on("b", {"kind": "outcome", "score": 1}))
    return store


def test_the_tree_orders_forks_by_step(forked, cli):
    assert [line[13:] for line in cli("tree", "d").out.splitlines()] == [
        "3 steps        0       a  read",
        "├ @1 critic    1    +1 b",
        "│ └ @1 deep    -       d",
        "└ @2 late      -       c",
    ]
    assert [row["level"] for row in cli("tree", "--json").json] == [0, 1, 2, 1]


@pytest.mark.both_databases
def test_a_sub_agent_hangs_from_the_branch_that_started_it(forked, cli):
    forked.append(run_of("other", 1) + run_of("helper", 2, 1, spawned_by="a@c2", task="find"))
    forked.append(run_of("inner", 1, spawned_by="helper@c1"))
    forked.fork("helper@1", arm="retry", name="again")

    def levels(branch=None):
        return [f"{row['level']} {row['branch']}" for row in forked.tree(branch).to_pylist()]

    assert [" ".join(line[13:].split()) for line in cli("tree", "a").out.splitlines()] == [
        "3 steps 0 a read",
        "├ @1 critic 1 +1 b",
        "│ └ @1 deep - d",
        "├ @2 (sub-agent) 1 helper",
        "│ ├ @1 (sub-agent) - inner",
        "│ └ @1 retry - again",
        "└ @2 late - c",
    ]
    assert levels() == [*levels("a"), "0 other"]
    assert levels("again") == ["0 helper", "1 inner", "1 again"]
    helper = cli("tree", "--json").json[3]
    assert (helper["parent"], helper["delta"], helper["task"]) == (None, None, "find")
    assert forked.show(helper["spawned_by"])["call_id"] == "c2"
    forked.retract("a")
    assert levels("a") == []
    assert levels() == ["0 other", *levels("helper")]


def test_log_and_show_as_json_and_parquet(forked, cli, tmp_path):
    events = cli("log", "b", "--json").json
    assert events == forked.log("b")
    assert cli("show", events[-1]["id"][:8], "--json").json == events[-1:]
    assert cli("log", "b", "-o", tmp_path / "log.parquet").status == 0
    rows = pq.read_table(tmp_path / "log.parquet").to_pylist()
    assert [row["id"] for row in rows] == [event["id"] for event in events]
    assert json.loads(rows[3]["args"]) == events[3]["args"]


def test_json_files_hold_the_events_as_they_are(store, cli, tmp_path):
    store.append(
        run_of("a") + on("a", {"kind": "action", "content": HOSTILE, "meta": {"n": 2**70}})
    )
    for name in "log.jsonl", "log.json":
        assert cli("log", "a", "-o", tmp_path / name).status == 0
    lines = (tmp_path / "log.jsonl").read_bytes().splitlines()
    assert list(map(json.loads, lines)) == store.log("a")
    assert json.loads((tmp_path / "log.json").read_bytes()) == store.log("a")


@pytest.mark.parametrize("engine", ["pyarrow", "fastparquet"])
def test_a_log_has_a_column_for_every_field_of_a_path(forked, cli, tmp_path, engine):
    assert cli("log", "b", "-o", tmp_path / "log.parquet", "--engine", engine).status == 0
    written = pq.ParquetFile(tmp_path / "log.parquet")
    assert ("fastparquet" in written.metadata.created_by) == (engine == "fastparquet")
    models = zip(KINDS, get_args(get_args(Event)[0]), strict=True)
    fields = {name for kind, model in models if kind not in NOTES for name in model.__annotations__}
    assert set(written.schema.names) == fields | {"step"}
    assert set(written.read()["error"].to_pylist()) == {None}


def test_a_tree_has_its_columns_even_when_empty(forked, cli, tmp_path):
    path, rows = tmp_path / "tree.parquet", forked.tree().to_pylist()
    assert cli("tree", "-o", path).status == 0
    assert pq.read_table(path).to_pylist() == rows
    forked.retract("a")
    assert cli("tree", "a").out == "No rows.\n"
    assert cli("tree", "-o", path).status == 0
    assert pq.read_table(path).to_pydict() == {name: [] for name in rows[0]}


def test_an_arm_needs_a_name(forked, cli):
    assert cli("fork", "a@1", "--arm", "").status == 1


@pytest.mark.parametrize("command", ["log a", "log a --full", "log a --json", "show a", "tree"])
def test_text_from_a_log_cannot_drive_the_terminal(store, cli, command):
    message = {"kind": "message", "role": "user", "content": HOSTILE, "meta": {HOSTILE: HOSTILE}}
    store.append(on("a", {"kind": "run", "task": HOSTILE}, message))
    printed = cli(*command.split()).out
    assert "[bold]" in printed
    assert all(character.isprintable() for character in printed.replace("\n", ""))


def test_lines_fit_the_terminal_and_colour_is_optional(store, cli, monkeypatch):
    store.append(run_of("a") + on("a", {"kind": "action", "content": "長い\n" * 99}))
    monkeypatch.setenv("COLUMNS", "80")
    last = cli("log", "a").out.splitlines()[-1]
    assert len(last) + last.count("長") + last.count("い") == 80
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[33m" in cli("log", "a").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in cli("log", "a").out


def test_fork_prints_a_name_and_takes_edits(forked, cli, tmp_path):
    (tmp_path / "plan.py").write_bytes("read()\r\n".encode("utf-16"))
    patched = cli("fork", "a@c2", "--arm", "ARG", "--patch", '{"page": 9}').out.strip()
    replaced = cli("fork", "a@c2", "--arm", "FULL", "--replace", tmp_path / "plan.py").out.strip()
    assert forked.show(patched)["args"] == {"page": 9}
    assert forked.show(replaced)["workflow"] == "read()\n"


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("log nowhere", 1, "there is no branch 'nowhere'"),
        ("fork a@c1 --arm x --patch {oops", 1, "needs a JSON object"),
        ("fork a@c1 --arm x --replace gone.py", 1, "gone.py: No such file"),
        ("fork a --arm x --name b", 1, "is taken"),
        ("fork a --arm x --steer s --patch {}", 2, "only one"),
        ("retract --list --undo", 2, "no other option"),
        ("lgo a", 2, "Did you mean 'log'"),
    ],
)
def test_mistakes(forked, cli, command, status, message):
    result = cli(*command.split())
    assert (result.status, result.out) == (status, "")
    assert message in result.err


def run_python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *arguments], env=environment, **options)


@pytest.mark.parametrize("command", ["log a", "replay a", "export", "branches"])
def test_a_closed_pipe_is_no_error(forked, location, command):
    closed, pipe = os.pipe()
    os.close(closed)
    arguments = "-m", "tracestore", "--store", location, *command.split()
    done = run_python(*arguments, stdout=pipe, stderr=subprocess.PIPE)
    os.close(pipe)
    assert (done.returncode, done.stderr) == (0, b"")


def test_replay_loads_no_heavy_library(forked, location):
    arguments = "-X", "importtime", "-m", "tracestore", "--store", location, "replay", "b"
    done = run_python(*arguments, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "sqlalchemy" in loaded
    assert not loaded & {"alembic", "numpy", "psycopg", "pyarrow", "rich", "sklearn"}
