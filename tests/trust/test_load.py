"""Work stays in proportion to what is asked, and a store stays readable when things run out."""

import json
import shutil
import sqlite3
import time
import tracemalloc

import pytest

from tests.query.building import call, result
from tests.support import on, run_of, write_lines
from tests.trust.harness import say, spawn
from tests.trust.releases import FOLDER, facts
from tracestore import Store, StoreError
from tracestore.db import sqlite
from tracestore.log import digest, reader, rebuild, transcripts
from tracestore.query import dialects
from tracestore.query.alignment import align

both = pytest.mark.both_databases


@both
def test_a_scan_holds_few_large_payloads_at_once(store, monkeypatch):
    monkeypatch.setattr(reader, "_PORTION_BYTES", 25_000)
    store.append(run_of("a") + on("a", *(say(f"{n % 15}" + "x" * 10_000) for n in range(30))))
    with store.eventlog.reader() as snapshot:
        batches = list(snapshot.scan())
    assert [row.position for batch in batches for row in batch] == list(range(1, 39))
    assert [len(batch) for batch in batches] == [8 + 3, *[3] * 9]
    assert len(list(store.export("a"))) == store.verify().events == 38


@both
def test_verify_and_rebuild_agree_when_they_work_in_parts(store, monkeypatch):
    store.append(run_of("a", score=0) + run_of("b", score=1))
    store.fork(store.fork("a@1", name="child"), name="grandchild", steer="Again.")
    store.retract("a")
    whole = store.verify()
    monkeypatch.setattr(rebuild, "_ROWS_AT_ONCE", 1)
    monkeypatch.setattr(digest, "_IDS_IN_MEMORY", 4)
    assert (store.verify(), store.rebuild(), store.verify()) == (whole, 4, whole)
    assert whole
    assert store.branches()["branch"].to_pylist() == ["b"]


def test_the_letters_nan_cost_no_memory():
    text = "0.25,NaN,alpha\n" * 50_000
    document = json.dumps({"content": text, "x": [float("nan")]}, separators=(",", ":"))
    tracemalloc.start()
    cleaned = dialects._clean(document)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert json.loads(cleaned) == {"content": text, "x": [None]}
    assert peak < 4 * len(document)


def test_looping_agents_are_aligned_on_all_that_they_share(store):
    for name, commands in ("a", ["test"] * 6), ("b", ["edit", "test"] * 3):
        steps = [({"kind": "action"}, call("c", cmd=each), result("c")) for each in commands]
        store.append(run_of(name, 0) + on(name, *(event for step in steps for event in step)))
    calls = [row for row in store.diff("a", "b").to_pylist() if row["kind"] == "call"]
    assert sum(row["change"] == "same" for row in calls) == 3
    # Cubic work would take hours here.
    assert sum(each.is_shared for each in align("t" * 8000, "et" * 4000)) == 4000


@pytest.mark.filterwarnings("ignore::tracestore.TracestoreWarning")
def test_inferring_forks_reads_each_branch_back_once(store, new_location, tmp_path, monkeypatch):
    def chat(number):
        said = ["start", f"half {number % 2}", f"end {number}"]
        messages = [{"role": "assistant", "content": text} for text in said]
        return {"id": f"r{number}", "task": "t", "messages": messages}

    files = [write_lines(tmp_path / f"{n:02}.jsonl", [chat(n)]) for n in range(20)]
    read, digests = [], transcripts._prefix_digests
    monkeypatch.setattr(transcripts, "_prefix_digests", lambda x: read.append(1) or digests(x))
    store.ingest(*files[:19], infer_forks=True)
    assert len(read) < 2 * 20
    with Store(new_location()) as at_once, Store(store.eventlog.database.path) as other:
        at_once.ingest(write_lines(tmp_path / "all", map(chat, range(19))), infer_forks=True)
        assert at_once.digest() == store.digest()
        other.retract("r1")
    store.ingest(files[19], infer_forks=True)
    assert store.branches("branch = 'r19'")["parent"].to_pylist() == ["r0"]


def test_a_store_on_a_full_disk_can_be_read(store, monkeypatch):
    store.append(run_of("a"))
    before = store.verify()
    store.close()
    opening = sqlite.Sqlite._open

    def without_room(self, mode, *stamp):
        if mode == "rwc":
            error = sqlite3.OperationalError("disk I/O error")
            error.sqlite_errorcode = sqlite3.SQLITE_IOERR_SHMSIZE
            raise error
        return opening(self, mode, *stamp)

    with monkeypatch.context() as patch:
        patch.setattr(sqlite.Sqlite, "_open", without_room)
        assert (store.verify(), store.branches().num_rows) == (before, 1)
        with pytest.raises(StoreError, match="disk is full"):
            store.append(run_of("b"))
    assert store.append(run_of("b"))


def test_a_released_store_that_cannot_be_upgraded_is_read_as_it_is(location, monkeypatch):
    shutil.copy(FOLDER / "format-1.sqlite", location)
    known = json.loads((FOLDER / "format-1.json").read_text())
    with Store(location) as store:
        with monkeypatch.context() as patch:
            patch.setattr(sqlite, "is_writable", lambda path: False)
            assert (facts(store), store.verify().problems) == (known, [])
            with pytest.raises(StoreError, match="needs an upgrade"):
                store.append(run_of("new"))
            assert store.sql("SELECT * FROM calls").num_rows
        store.append(on("new", {"kind": "run", "task": "t"}))
    with Store(location) as reopened:
        assert reopened.verify()


def test_a_query_ends_with_its_client(postgres_server):
    def running():
        query = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query ~ '^FETCH'"
        return postgres_server.execute(query) != [(0,)]

    def wait_until(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with Store(postgres_server.new_location()) as store:
        store.append(run_of("a"))
        endless = "SELECT count(*) FROM generate_series(1, 1e6) a, generate_series(1, 1e6) b"
        client = spawn(store.sql, endless)
        try:
            wait_until(running)
        finally:
            client.kill()
        wait_until(lambda: not running())
