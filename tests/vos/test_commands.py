import os
import shlex
import subprocess
import sys
from dataclasses import fields, replace

import fastparquet
import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.support import on, run_of
from tests.vos.simulated import assemble, events, simulate
from tracestore import Store
from tracestore.errors import InputError, TracestoreWarning
from tracestore.vos import Monitor
from tracestore.vos.trajectory import Trajectory

STUDY = simulate(24, seed=3, arms={"memory": (0.8, 0.25), "rewind": (0.1, 0.08)}, runs_per_task=2)
LOG = events(STUDY)
RUNS = [event for event in LOG if "/" not in event["branch"]]


@pytest.fixture
def filled(store):
    store.append(LOG)
    return store


def cells_of(table):
    names = {f"{row['run']}/{row['step']}-{row['arm']}" for row in table}
    return [event for event in LOG if event["branch"] in names]


@pytest.mark.both_databases
def test_a_log_reads_back_as_its_study(filled):
    (study,) = filled.studies()
    assert (study.signals, study.arms) == (STUDY.signals, STUDY.arms)
    for part in ("runs", "steps", "cells"):
        for field in fields(getattr(study, part)):
            found, expected = (getattr(getattr(s, part), field.name) for s in (study, STUDY))
            np.testing.assert_array_equal(found, expected, field.name)


def test_draws_are_averaged_and_errors_and_the_ends_are_no_cells(store):
    store.append(run_of("r", 3, 0.25))
    for step, score in [(1, 1.0), (1, 0.5), (1, None), (2, None), (0, 1.0), (3, 1.0)]:
        branch = store.fork(f"r@{step}", arm="critic", steer="Look again.")
        store.append(on(branch, {"kind": "outcome", "score": score}))
    cells = store.studies()[0].cells
    np.testing.assert_array_equal(cells.delta[:, 0], [0.5, np.nan, np.nan])
    assert (cells.draws[0, 0], cells.solved[0, 0]) == (2, 0.5)
    assert np.isnan(cells.tokens).all()


@pytest.mark.both_databases
def test_a_fork_that_the_table_leaves_out_counts_in_no_cell(store):
    store.append(run_of("r", 3, 0.0))
    forks = [("r@1", False, 0, 10), ("r@c1", False, 1, 500), ("r@1", True, 1, 500)]
    forks += [("r@2", True, 1, 30)]
    for draw, (start, inferred, score, tokens) in enumerate(forks):
        opening = {"from": start, "arm": "critic", "draw": draw, "inferred": inferred}
        steering = [{"kind": "steering", "content": "Look again."}] * (start == "r@2")
        action = {"kind": "action", "usage": {"input_tokens": tokens, "output_tokens": 0}}
        rest = [*steering, action, {"kind": "outcome", "score": score}]
        store.append(on(f"f{draw}", {"kind": "continuation", **opening}, *rest))
    assert store.sot()["draws"].to_pylist() == [1, 1]
    cells = store.studies()[0].cells
    assert cells.solved[:2, 0].tolist() == [0, 1]
    assert np.diff(cells.tokens[:2, 0]) == 20


def test_half_an_emoji_in_a_signal_s_name_gets_a_substitute(store, tmp_path):
    store.append(events(replace(STUDY, signals=("a", "b", "x\ud83d"))))
    assert "f_x\ufffd_value" in store.dataset().column_names
    store.vos_train("online").save(tmp_path / "m.json")
    assert store.vos_suggest("run-0000", tmp_path / "m.json").value is not None


def test_a_threshold_that_everything_passes_is_put_in_words(store, cli, tmp_path):
    length, solved = [2] + [5] * 9, [[1.0]] * 47
    study = assemble(length, [1] + [0] * 9, np.arange(47)[:, None], solved, ["critic"], ["p_true"])
    store.append(events(study))
    result = cli("vos", "train", "--mode", "online", "-o", tmp_path / "m.json")
    assert "budget 0.05, at any predicted gain\n" in result.out
    assert "steers every run that it may" in result.err


def test_signals_join_from_logprobs_and_annotations(store):
    token = {"logprob": -0.5, "top_logprobs": [{"logprob": -0.5}, {"logprob": -1.5}]}
    log = run_of("r", 2, 1.0)
    log[2]["logprobs"] = [token]
    note = {"kind": "annotation", "target": "r@2", "signals": {"mine": 3, "p_true": 1}}
    note |= {"usage": {"input_tokens": 8, "output_tokens": 2}, "labels": {"correct": False}}
    store.append([*log, *on("r", note)])
    fork = store.fork("r@1", arm="rewind")
    first, second = Trajectory.of_branch(store, "r").signals
    assert (first["mean_nll"], "renyi@2" in first) == (0.5, True)
    assert second == {"mine": 3, "p_true": 1}
    assert Trajectory.of_branch(store, fork).signals == [first]
    with pytest.warns(TracestoreWarning, match="about a whole run: mine"):
        (study,) = store.studies(signals=["mine", "renyi"])
    assert study.signals == ("mine", "renyi@2")
    assert (study.steps.signal_tokens[1, 0], study.steps.wrong[1]) == (5, 1)
    with pytest.raises(InputError, match="no signal or family is named 'nope'"):
        store.studies(signals=["nope"])


def test_the_dataset_stands_alone(filled, cli, tmp_path):
    path = tmp_path / "set.parquet"
    assert cli("dataset", "--mode", "online", "-o", path).status == 0
    frame = fastparquet.ParquetFile(str(path)).to_pandas()
    first = ["run", "task", "benchmark", "agent", "step", "arm", "delta", "weight"]
    assert list(frame.columns[:9]) == [*first, "f_mean_entropy_value"]
    assert frame["delta"].tolist() == pq.read_table(path)["delta"].to_pylist()
    assert frame["delta"].tolist() == STUDY.cells.delta[STUDY.measured].tolist()
    assert "f_length" not in frame
    assert frame.groupby("arm")["weight"].mean().tolist() == pytest.approx([1, 1])
    assert frame.groupby(["run", "arm"])["weight"].sum().std() == pytest.approx(0)
    assert (frame.groupby("task")[["fold", "split_0", "split_9"]].nunique() == 1).all(axis=None)
    rewinds = frame[frame["arm"] == "rewind"]
    assert (rewinds["label_continuing"] == 1 - rewinds["reference_score"] - rewinds["delta"]).all()
    assert frame["label_wrong"].isna().all()


def test_later_steps_leave_the_online_dataset_identical(store):
    def early_rows():
        return store.dataset("online", where="step <= 3").to_pylist()

    values = STUDY.steps.values.copy()
    values[(STUDY.step == 1) & (STUDY.run == 0)] = np.nan
    store.append(events(replace(STUDY, steps=replace(STUDY.steps, values=values))))
    before, offline = early_rows(), store.dataset("offline")
    note = {"kind": "annotation", "signals": {"p_true": 50, "mean_nll": None}}
    store.append({"branch": run, "target": f"{run}@4", **note} for run in STUDY.runs.name)
    assert before[0]["f_p_true_value"] is None
    assert early_rows() == before
    assert store.dataset("offline") != offline


@pytest.mark.both_databases
def test_where_picks_runs_or_else_cells(filled):
    assert len(filled.studies("task < 'task-0003'")[0]) == 6
    assert not filled.studies("score < 1")[0].runs.success.any()
    assert filled.studies("arm = 'memory'")[0].arms == ("memory",)
    with pytest.raises(InputError, match="no scored run matches"):
        filled.studies("task = 'none'")


def test_train_then_suggest_then_fork(filled, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained = cli("vos", "train", "--mode", "online", "--alpha", "0.3")
    assert "no guarantee on new runs" in trained.out
    monitor = Monitor.load("monitor.json")
    assert (monitor.digest, monitor.arms) == (filled.digest(), ("memory",))
    assert "scikit-learn" in monitor.versions
    steer = {filled.vos_suggest(run, monitor).steer: run for run in STUDY.runs.name}
    assert cli("vos", "suggest", steer[False]).out.startswith("Do not steer")
    (advice,) = cli("vos", "suggest", steer[True], "--json").json
    steps = cli("vos", "suggest", steer[True], "--steps", "--json").json
    assert [(r["step"], r["value"]) for r in steps if r["picked"]] == [
        (advice["step"], advice["expected_gain"])
    ]
    command = cli("vos", "suggest", steer[True]).out.splitlines()[-1]
    branch = cli(*shlex.split(command)[1:]).out.strip()
    assert filled.log(branch)[-1]["parent"] == filled.resolve(advice["reference"])

    filled.append(run_of("bare", 5))
    refused = cli("vos", "suggest", "bare")
    assert refused.status == 1
    assert "absent here: mean_entropy, mean_nll, p_true" in refused.err
    assert "'bare' has no benchmark or agent. Its values" in refused.err
    assert "may not carry over" in cli("vos", "suggest", "bare", "--steps", "--allow-missing").err


def test_evaluate_and_diagnose_print_rows(filled, cli):
    result = cli("vos", "evaluate", "--mode", "online", "--splits", "2", "--net", "--json")
    contract = "benchmark agent policy arm score gain gain_sd false_trigger_rate"
    assert list(result.json[0])[:8] == contract.split()
    assert {row["net_gain"] for row in result.json if row["arm"] == "rewind"} == {0, None}
    assert "auq: Not run" in result.err
    assert "oracle" in cli("vos", "evaluate", "--mode", "online", "--splits", "1").out
    tables = {row["table"] for row in cli("vos", "diagnose", "--json").json}
    assert tables == {"whether", "where", "which"}
    assert "p_true" in cli("vos", "diagnose", "--table", "where").out


@pytest.mark.both_databases
def test_a_plan_is_logged_run_and_evaluated(store, cli, tmp_path):
    store.append(RUNS)
    first = cli("vos", "plan", "--budget", 120, "--arm", "memory", "--json").json
    assert len(first) == 120
    assert cli("vos", "plan", "--json").json == first
    store.append(cells_of(first))
    second = store.vos_plan(40).to_pylist()
    assert [row for row in store.vos_planned().to_pylist() if not row["measured"]] == second
    store.append(cells_of(second))
    rows = store.dataset().to_pylist()
    assert len(rows) == 160
    assert all(0 < row["probability"] <= 1 for row in rows)
    with pytest.warns(TracestoreWarning, match="is a sample, and a condition on cells"):
        store.studies("arm = 'memory'")
    table = store.vos_evaluate("online", splits=2)
    assert table["sampling_se"][1].as_py() > 0

    (tmp_path / "log.jsonl").write_bytes(b"".join(store.export()))
    with Store(tmp_path / "copy.db") as copy:
        copy.ingest(tmp_path / "log.jsonl")
        assert copy.vos_evaluate("online", splits=2) == table

    run = {event["branch"] for event in cells_of(first + second)}
    rest = [e for e in LOG if e["branch"].endswith("memory") and e["branch"] not in run]
    store.append(rest[:4])
    with pytest.warns(TracestoreWarning, match="outside its plan"):
        assert len(store.dataset()) == 160
    store.append(rest[4:])
    assert set(store.dataset()["probability"].to_pylist()) == {None}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (run_of("big", 2, 7.0), "'big' has the score 7"),
        (
            on(
                "low",
                {"kind": "continuation", "from": "run-0000@1", "arm": "memory", "draw": 1},
                {"kind": "outcome", "score": -0.5},
            ),
            "'low' has the score -0.5",
        ),
        (
            on(
                "run-0000",
                {"kind": "annotation", "target": "run-0000@1", "signals": {"renyi@5": 1}},
            ),
            "mixes fidelities",
        ),
        (
            on(
                "run-0000",
                {"kind": "annotation", "target": "run-0000@1", "labels": {"vos_plan": 1}},
            ),
            "bad vos_plan",
        ),
    ],
)
def test_bad_input_gets_a_message_and_no_file(filled, cli, tmp_path, extra, message):
    filled.append(extra)
    result = cli("vos", "train", "-o", tmp_path / "m.json")
    assert (result.status, result.out) == (1, "")
    assert message in result.err
    assert not (tmp_path / "m.json").exists()


def test_a_monitor_is_never_written_over_the_store(filled, cli, location):
    assert "over a store" in cli("vos", "train", "--mode", "online", "-o", location).err
    assert len(filled.studies()[0]) == len(STUDY)


@pytest.mark.skipif(os.name != "posix", reason="only POSIX locks go with any closed handle")
def test_refusing_to_write_over_the_store_keeps_its_locks(filled, location):
    def locked():
        code = "import os, sys; os.lockf(os.open(sys.argv[1], os.O_RDWR), os.F_TLOCK, 0)"
        tried = subprocess.run([sys.executable, "-c", code, location], capture_output=True)
        return b"BlockingIOError" in tried.stderr

    monitors = filled.vos_train("online")
    assert locked()
    with pytest.raises(InputError, match="over a store"):
        monitors.save(location)
    assert locked()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate --splits 3", "is fixed"),
        ("evaluate --jobs 2", "is fixed"),
        ("evaluate --mode offline", "trained online, not offline"),
        ("plan --top-k 2", "its own signals"),
        ("plan --signal p_true", "its own signals"),
    ],
)
def test_an_option_that_a_saved_monitor_would_ignore_is_refused(
    filled, cli, tmp_path, command, message
):
    filled.vos_train("online", where="task < 'task-0008'").save(path := tmp_path / "m.json")
    assert cli("vos", "evaluate", "--mode", "online", "--monitor", path).status == 0
    result = cli("vos", *command.split(), "--monitor", path)
    assert (result.status, message in result.err) == (1, True)


@pytest.mark.parametrize(("null", "low", "high"), [(False, 0.14, 0.3), (True, -0.03, 0.03)])
def test_the_planted_study_gains_and_the_null_one_does_not(store, null, low, high):
    store.append(events(simulate(300, seed=1, arms={"memory": (0.8, 0.25)}, null=null)))
    (row,) = (r for r in store.vos_evaluate("online").to_pylist() if r["policy"] == "vos")
    assert low <= row["gain"] <= high
