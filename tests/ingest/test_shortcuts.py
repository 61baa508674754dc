"""Skipping unchanged files and reading ahead in workers change nothing but the time."""

import os
import shutil
import subprocess
import sys
import warnings

import pytest

from tests.support import ROOT, on, run_of, write_lines
from tracestore import InputError, Store
from tracestore.ingest import IngestError, pipeline, pool, registry, unchanged


@pytest.fixture
def opened(monkeypatch):
    """The files that were opened to be read."""
    paths, open_log = [], pipeline.open_log
    monkeypatch.setattr(
        pipeline, "open_log", lambda x, *a, **k: paths.append(x) or open_log(x, *a, **k)
    )
    return paths


@pytest.mark.both_databases
def test_an_unchanged_file_is_not_read_and_an_edit_is_not_missed(store, tmp_path, opened):
    log = write_lines(tmp_path / "log.jsonl", run_of("a"))
    store.ingest(log)
    assert (store.ingest(log).present, len(opened)) == (8, 1)
    before = log.stat()
    write_lines(log, run_of("b"))
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (log.stat().st_size, store.ingest(log).added) == (before.st_size, 8)


def test_all_that_may_change_a_reading_has_the_file_read_again(
    store, tmp_path, opened, monkeypatch
):
    log = write_lines(tmp_path / "log.jsonl", run_of("a", score=1))
    store.ingest(log)
    assert store.ingest(log, prefix="p/").added == 9
    with pytest.raises(InputError, match="taken"):
        store.ingest(log, labels={"agent": "x"})
    store.append(on("a", {"kind": "outcome", "score": 0}))
    assert store.ingest(log, rescore=True).added == 1
    for change in (
        lambda: store.retract("p/a"),
        lambda: monkeypatch.setattr(unchanged, "_importers", lambda: b"next release"),
    ):
        opened.clear()
        change()
        assert (store.ingest(log).present, store.ingest(log).present, len(opened)) == (9, 9, 1)


def test_a_file_that_was_warned_of_is_warned_of_again(cli, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", run_of("a"))
    log.write_text(log.read_text() + '{"branch": "a", "ki')
    assert ["incomplete" in cli("ingest", log).err for _ in range(2)] == [True, True]


def test_a_file_is_remembered_by_the_name_that_it_was_given(store, tmp_path, opened):
    log = write_lines(tmp_path / "log.jsonl", run_of("a"))
    (link := tmp_path / "link.jsonl").symlink_to(log)
    for path in log, link, link:
        store.ingest(path)
    assert opened == [str(log), str(link)]


def test_the_formats_that_detection_may_skip_could_not_have_won(monkeypatch):
    scores, score = [], registry._score
    monkeypatch.setattr(registry, "_score", lambda *x: scores.append(score(*x)) or scores[-1])
    for name in registry._WEAKER:
        for sample in (ROOT / "ingest" / name).glob("sample.*"):
            with pipeline.open_log(sample) as log:
                assert log.format.name == name
    assert max(scores) == registry._BEST_OF_WEAKER


def test_a_worker_loads_no_database_library():
    script = (
        "import sys; from tracestore.ingest import registry, worker\n"
        "registry.known_formats(); sys.exit('sqlalchemy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def outcome(location, folder, **options):
    with Store(location) as store, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            report = store.ingest(folder, **options)
        except IngestError as error:
            report = error.report
        said = [str(each.message) for each in caught]
        return (
            list(store.export()),
            report.files,
            report.skipped,
            list(map(str, report.errors)),
            said,
        )


@pytest.mark.parametrize(
    "options", [{}, {"prefix": "p/", "redact": True, "labels": {"agent": "x"}, "infer_forks": True}]
)
def test_the_pool_gives_the_same_store_for_every_format(
    new_location, tmp_path, monkeypatch, options
):
    folder = tmp_path / "logs"
    for sample in (ROOT / "ingest").glob("*/sample.*"):
        if sample.is_file():
            (folder / sample.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(sample, folder / sample.parent.name)
    write_lines(folder / "0-early.jsonl", on("c", {"kind": "continuation", "from": "r@1"}))
    write_lines(folder / "1.jsonl", run_of("r", task="sk-proj-" + "Ab3" * 12))
    write_lines(folder / "2-taken.jsonl", run_of("r", task="other"))
    write_lines(folder / "3-broken.jsonl", [*run_of("s"), {"branch": "s", "kind": "call"}])
    alone = outcome(new_location(), folder, **options)
    stored, store = [], pipeline.Batch._import_prepared

    def watched(batch, file):
        if done := store(batch, file):
            stored.append(batch.report.files[-1])
        return done

    monkeypatch.setattr(pool, "WORTHWHILE_BYTES", 0)
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.setattr(pipeline.Batch, "_import_prepared", watched)
    assert outcome(new_location(), folder, **options) == alone
    assert len({each.format for each in stored}) >= 12


def test_a_script_without_a_main_guard_runs_once_and_nothing_else_runs(tmp_path, location):
    for name in "abc":
        write_lines(tmp_path / f"{name}.jsonl", run_of(name))
    (script := tmp_path / "script.py").write_text(
        "import sys, tracestore, tracestore.ingest.pool as pool\n"
        "pool.WORTHWHILE_BYTES = 0\n"
        "print('started')\n"
        "print(tracestore.Store(sys.argv[1]).ingest(*sys.argv[2:]).runs)\n"
    )
    command = [sys.executable, script, location, *tmp_path.glob("*.jsonl")]
    (folder := tmp_path / "workspace").mkdir()
    (folder / "random.py").write_text("print('a file in the working folder ran')")
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=folder)
    assert (done.stdout, done.stderr) == ("started\n3\n", "")


def test_workers_end_when_their_parent_is_killed(tmp_path, location):
    for name in "abc":
        write_lines(tmp_path / f"{name}.jsonl", run_of(name))
    script = (
        "import os, sys, loky, tracestore, tracestore.ingest.pool as pool\n"
        "pool.WORTHWHILE_BYTES, loky.cpu_count = 0, lambda: 2\n"
        "take = pool.Pool.take\n"
        "pool.Pool.take = lambda *given: take(*given) and os.kill(os.getpid(), 9)\n"
        "tracestore.Store(sys.argv[1]).ingest(*sys.argv[2:])\n"
    )
    command = [sys.executable, "-c", script, location, *tmp_path.glob("*.jsonl")]
    # The workers share its pipes, so this returns only when they have ended too.
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == -9
