"""`tracestore ingest` on files, folders and standard input."""

import io
import json
import os
import pickle
from importlib import metadata

import pytest

from tests.support import on, run_of, step, write_lines
from tracestore import InputError, Store, TracestoreWarning
from tracestore.ingest import Format, IngestError, registry


@pytest.fixture
def logs(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    return folder


def rows(store, *columns):
    return [tuple(row[name] for name in columns) for row in store.branches().to_pylist()]


def child_of(parent, name):
    return on(name, {"kind": "continuation", "from": f"{parent}@1", "arm": "rewind"}, *step(2))


def chat(*replies, **fields):
    messages = [{"role": "user", "content": "Count."}]
    for reply in replies:
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": "More."}]
    return {"messages": messages, **fields}


def test_the_summary_counts_what_was_added_and_what_was_there(cli, logs):
    write_lines(logs / "a.jsonl", run_of("a", score=1) + child_of("a", "b"))
    assert "1 file: 1 run, 2 branches, 13 events added, 0 already there" in cli("ingest", logs).out
    assert "0 events added, 13 already there" in cli("ingest", logs).out


def test_a_broken_log_does_not_stop_the_others(cli, store, logs):
    write_lines(logs / "1.jsonl", [*run_of("a"), {"branch": "a", "kind": "acton"}])
    write_lines(logs / "2.jsonl", run_of("b"))
    (logs / "notes.txt").write_text("Dear diary")
    (logs / "model.pkl").write_bytes(pickle.dumps({"weights": [0] * 9}))
    (logs / "empty.jsonl").touch()
    result = cli("ingest", logs, "--json")
    assert result.status == 1
    assert "1.jsonl, line 9" in result.err
    assert {row["path"].rpartition(os.sep)[2]: row["status"] for row in json.loads(result.out)} == {
        "1.jsonl": "failed",
        "2.jsonl": "stored",
        "notes.txt": "skipped",
        "model.pkl": "skipped",
        "empty.jsonl": "skipped",
    }
    assert rows(store, "branch") == [("b",)]


def test_the_library_raises_after_the_last_file_with_the_report(store, logs):
    write_lines(logs / "good.jsonl", run_of("a"))
    with pytest.raises(IngestError, match=r"absent\.jsonl: No such file") as caught:
        store.ingest(logs / "absent.jsonl", logs)
    assert pickle.loads(pickle.dumps(caught.value)).report.added == 8


def test_a_named_file_or_a_folder_without_logs_is_an_error(cli, logs, location):
    (logs / "notes.txt").write_text("Dear diary")
    for path, words in (logs / "notes.txt", "unknown format"), (logs, "no log was found"):
        result = cli("ingest", path)
        assert (result.status, words in result.err) == (1, True)
    assert not os.path.exists(location)  # noqa: PTH110


def test_a_walk_passes_over_loops_pipes_tools_and_the_store(logs):
    write_lines(logs / "a.jsonl", run_of("a"))
    (logs / "loop").symlink_to(logs)
    (logs / "dangling").symlink_to(logs / "nowhere")
    os.mkfifo(logs / "pipe")
    (logs / ".git").mkdir()
    write_lines(logs / ".git/b.jsonl", run_of("b"))
    with Store(logs / "store.db") as store:
        store.ingest(logs)
        report = store.ingest(logs, logs / "a.jsonl")
    assert len(report.files) == 1
    assert sorted(report.skipped) == [str(logs / name) for name in (".git", "dangling", "pipe")]


@pytest.mark.parametrize("skip_bad", [False, True])
def test_files_may_come_before_their_parents(store, logs, skip_bad):
    for place, number in enumerate([3, 1, 4, 2]):
        write_lines(logs / f"{place}.jsonl", child_of(f"b{number - 1}", f"b{number}"))
    write_lines(logs / "9.jsonl", run_of("b0"))
    write_lines(logs / "5.jsonl", on("b0", {"kind": "outcome", "score": 1}))
    report = store.ingest(logs, skip_bad=skip_bad)
    assert (report.branches, len(report.files), report.present) == (5, 6, 0)
    assert not any(file.bad_lines for file in report.files)


def test_a_parent_in_no_file_is_an_error(cli, logs):
    write_lines(logs / "a.jsonl", run_of("a"))
    write_lines(logs / "b.jsonl", child_of("nowhere", "b"))
    result = cli("ingest", logs)
    assert (result.status, "b.jsonl, line 1: there is no branch" in result.err) == (1, True)


def test_standard_input_may_wait_for_a_later_file(cli, logs, monkeypatch):
    data = write_lines(logs / "child", child_of("a", "b")).read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    found = cli("ingest", "-", write_lines(logs / "a", run_of("a")), "--json").json
    assert [(row["path"], row["added"]) for row in found][1] == ("standard input", 4)


def test_skip_bad_lists_each_line_that_it_leaves_out(cli, store, logs):
    events = run_of("a", score=1)
    path = write_lines(logs / "a.jsonl", [*events[:2], {"branch": "a", "kind": "oops"}, 7])
    path.write_text(path.read_text() + "{\n" + "".join(json.dumps(e) + "\n" for e in events[2:]))
    result = cli("ingest", path, "--skip-bad")
    assert (result.status, "3 bad records left out" in result.out) == (0, True)
    assert [f"line {line}:" in result.err for line in range(2, 7)] == [0, 1, 1, 1, 0]
    assert rows(store, "steps", "score") == [(2, 1.0)]


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize("dump", [json.dumps, lambda rs: "\n".join(map(json.dumps, rs))])
def test_skip_bad_passes_over_records_that_stop_the_importer(store, logs, independent, dump):
    def read(source):
        for record in source.records():
            yield {"branch": record["id"], "kind": "run", "task": "t"}
            yield {"branch": record["id"], "kind": "outcome", "score": record["score"]}

    records = [{"id": name, "score": 1} if name in "ad" else {"id": name} for name in "abcde"]
    (path := logs / "log").write_text(dump(records))
    format = Format("mine", lambda _: 0.0, read, independent=independent)
    [report] = store.ingest(path, format=format, skip_bad=True).files
    assert rows(store, "branch") == [("a",), ("d",)]
    assert len(report.bad_lines) == 3
    assert "'score' is missing" in report.bad_lines[0].problem


def test_skip_bad_keeps_the_start_of_a_cut_array_but_does_not_hide_a_total_loss(cli, store, logs):
    text = json.dumps([chat("1", id="a"), chat("2", id="b")], indent=1)
    (path := logs / "cut.json").write_text(text[:-30])
    assert [cli("ingest", path, *flag).status for flag in ([], ["--skip-bad"])] == [1, 0]
    assert rows(store, "branch") == [("a",)]
    path.write_text(text[:130])
    assert cli("ingest", path, "--skip-bad").status == 1


def test_a_taken_name_is_cured_by_a_prefix(cli, store, logs):
    cli("ingest", write_lines(logs / "1", run_of("a")))
    other = write_lines(logs / "2", run_of("a", task="other") + child_of("a", "b"))
    assert "--prefix" in cli("ingest", other).err
    assert cli("ingest", other, "--prefix", "v2/").status == 0
    assert rows(store, "branch", "parent") == [("a", None), ("v2/a", None), ("v2/b", "v2/a")]


def test_rescore_lets_a_correction_win_once(cli, store, logs):
    cli("ingest", write_lines(logs / "1", run_of("a", score=1)))
    corrected = write_lines(logs / "2", run_of("a", score=0.25))
    added = [cli("ingest", corrected, "--rescore", "--json").json[0]["added"] for _ in range(2)]
    assert (added, rows(store, "score")) == ([1, 0], [(0.25,)])


def test_infer_forks_joins_transcripts_that_start_alike(cli, store, logs):
    both = [chat("1", "2", id="a", task="t"), chat("1", "3", id="b", task="t")]
    cli("ingest", write_lines(logs / "1", both), "--infer-forks")
    assert rows(store, "branch", "parent", "fork_step") == [("a", None, None), ("b", "a", 1)]


def test_set_labels_runs_but_keeps_what_the_author_wrote(cli, store, logs):
    write_lines(logs / "1", run_of("a", agent="mine") + child_of("a", "b"))
    write_lines(logs / "2", [{"task_id": 7, "reward": 1, "traj": chat("1")["messages"]}])
    result = cli("ingest", logs, "--set", "benchmark=air", "--set", "agent=x", "--set", "arm=k")
    assert "its own agent ('mine')" in result.err
    assert rows(store, "benchmark", "agent", "arm") == [
        ("air", "mine", "k"),
        ("air", "mine", "rewind"),
        ("air", "x", "k"),
    ]


def test_set_relabels_an_export_and_its_references(store, logs):
    store.append(run_of("a", score=1) + child_of("a", "b"))
    (path := logs / "export").write_bytes(b"".join(store.export()))
    with Store(logs / "copy.db") as copy:
        copy.ingest(path, labels={"agent": "x"})
        assert rows(copy, "agent", "parent") == [("x", None), ("x", "a")]


@pytest.mark.parametrize("given", ["colour=red", "agent", "agent=", "draw=first"])
def test_a_wrong_label_is_wrong_usage(cli, logs, given):
    assert cli("ingest", logs, "--set", given).status == 2


def test_a_reader_of_your_own_may_open_the_file_itself(cli, store, logs, tmp_path):
    (reader := tmp_path / "mine.py").write_text(
        "def read(path):\n"
        "    for line in open(path):\n"
        "        name, score = line.split()\n"
        "        yield {'branch': name, 'kind': 'run', 'task': name}\n"
        "        yield {'branch': name, 'kind': 'outcome', 'score': float(score)}\n"
    )
    (logs / "scores.txt").write_text("a 1\nb 0\n")
    assert cli("ingest", logs, "--from", f"{reader}:read").status == 0
    assert rows(store, "branch", "score") == [("a", 1.0), ("b", 0.0)]
    (logs / "scores.txt").write_text("a one\n")
    assert "mine.py:5" in cli("ingest", logs / "scores.txt", "--from", f"{reader}:read").err
    assert "defines no function 'raed'" in cli("ingest", logs, "--from", f"{reader}:raed").err


def test_a_named_format_still_skips_a_folders_other_files(store, logs):
    write_lines(logs / "a.jsonl", [chat("1")])
    write_lines(logs / "config.json", [{"seed": 1}])
    (logs / "README").write_text("Results.\nSee inside.\n")
    report = store.ingest(logs, format="openai_chat", skip_bad=True)
    assert (len(report.files), len(report.skipped)) == (1, 2)
    with pytest.raises(InputError, match="Did you mean openai-chat"):
        store.ingest(logs, format="opnai-chat")


def test_a_package_adds_a_format_through_an_entry_point(cli, logs, tmp_path, monkeypatch, request):
    (tmp_path / "tally_format.py").write_text(
        "from tracestore.ingest import Format\n"
        "def read(source):\n"
        "    source.unknown('doodle')\n"
        "    return [{'branch': 'a', 'kind': 'run', 'task': source.text()}]\n"
        "FORMAT = Format('tally', lambda sample: sample.text.startswith('||||'), read)\n"
    )
    (info := tmp_path / "tally-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tally\nVersion: 1\n")
    entries = "[tracestore.formats]\ntally = tally_format:FORMAT\nbroken = not_installed:FORMAT\n"
    (info / "entry_points.txt").write_text(entries)
    monkeypatch.syspath_prepend(tmp_path)
    assert metadata.version("tally") == "1"
    registry.known_formats.cache_clear()
    request.addfinalizer(registry.known_formats.cache_clear)
    (logs / "marks").write_text("|||| ||")
    result = cli("ingest", logs)
    assert "+1  tally" in result.out
    assert "not understood: doodle (1)" in result.out
    assert "not_installed:FORMAT was left out" in result.err


def test_progress_rises_to_the_whole(store, logs):
    for name in "ab":
        long = {"branch": name, "kind": "message", "role": "user", "content": "word " * 200_000}
        write_lines(logs / name, [*run_of(name), long])
    shares = []
    store.ingest(logs, progress=lambda _, share: shares.append(share))
    assert (shares == sorted(shares), shares[-1]) == (True, 1)
    assert len(set(shares)) > 3


def test_names_from_disk_reach_the_terminal_as_text(cli, logs):
    write_lines(logs / "a\x1b[2J\n.jsonl", run_of("a"))
    (logs / "b\x1b[2J").write_text("\x1b]0;title\x07")
    result = cli("ingest", logs)
    assert "a\\x1b[2J↵.jsonl" in result.out
    assert "\x1b" not in result.out + result.err


def test_an_empty_file_is_only_worth_a_warning(store, logs):
    (logs / "new.jsonl").touch()
    with pytest.warns(TracestoreWarning, match="is empty"):
        assert store.ingest(logs / "new.jsonl").added == 0


@pytest.mark.parametrize("format", ["codex", "openhands", "swe-agent"])
def test_a_wrong_format_stores_no_empty_runs(store, logs, format):
    write_lines(path := logs / "settings.json", [{"id": "a", "theme": "dark"}])
    with pytest.raises(IngestError, match=f"nothing in it reads as {format}"):
        store.ingest(path, format=format)
    with pytest.raises(IngestError, match="no log was found"):
        store.ingest(logs, format=format)


def test_an_id_used_twice_in_a_file_is_told_from_one_in_the_store(store, logs):
    one, two = ({"id": "a", "messages": [{"role": "user", "content": text}]} for text in "xy")
    write_lines(path := logs / "log", [one, two])
    with pytest.raises(IngestError, match=r"line 2: the name 'a' is taken .* earlier in this file"):
        store.ingest(path)
    write_lines(path, [one])
    store.ingest(path)
    write_lines(path, [two])
    with pytest.raises(IngestError, match="the store has message"):
        store.ingest(path)


def test_a_reader_can_open_standard_input_as_a_path(store, tmp_path, monkeypatch):
    (reader := tmp_path / "mine.py").write_text(
        "def read(path):\n"
        "    with open(path) as file:\n"
        "        yield {'branch': 'b', 'kind': 'run', 'task': file.read()}\n"
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"piped")))
    store.ingest("-", format=f"{reader}:read")
    assert rows(store, "task") == [("piped",)]
