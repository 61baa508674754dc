"""A large native log gives the same store and the same errors, with a second process or without."""

import os
import sys

import pytest

from benchmarks.study import write_study
from tracestore import InputError, Store
from tracestore.ingest import assistant
from tracestore.store import loading

ODD = [
    b"",
    b'{"branch": "odd", "kind": "run", "task": 7, "at": 1e9, "meta": {"n": 18446744073709551617}}',
    b'{"branch": "odd", "kind": "message", "role": "user", "content": "half \\ud800"}',
    b'{"branch": "odd", "kind": "action", "content": "%b"}' % (b"long " * 300_000),
    b'{"branch": "odd", "kind": "call", "call_id": "c", "tool": "t", "args": {"b": 1.0, "a": NaN}}',
    b'{"branch": "odd", "kind": "outcome", "score": null}',
]


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    write_study(path := tmp_path_factory.mktemp("study") / "log", runs=3)
    study = path.read_bytes().splitlines()
    return [*study[:1500], *ODD, *study[1500:]]


@pytest.fixture
def ingest(tmp_path, monkeypatch):
    """Ingests with or without help, and counts the events that the store drafted itself."""
    draft, started = loading.draft, []
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(assistant, "_BATCHES_WHILE_STARTING", 0)
    popen = assistant.subprocess.Popen
    monkeypatch.setattr(
        assistant.subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
    )

    def run(lines, *, helped):
        own = []
        monkeypatch.setattr(loading, "draft", lambda event: own.append(1) or draft(event))
        monkeypatch.setattr(assistant, "_WORTH_A_PROCESS", 0 if helped else 2**40)
        (log := tmp_path / "log.jsonl").write_bytes(b"\n".join(lines) + b"\n")
        with Store(tmp_path / f"{helped}.db") as store:
            try:
                store.ingest(log)
            except InputError as error:
                return str(error), len(own)
            return list(store.export()), len(own)

    yield run
    assert all(process.returncode is not None for process in started)


def test_the_assistant_drafts_all_but_the_odd_lines(ingest, lines):
    alone, all_events = ingest(lines, helped=False)
    assert all_events == len(alone) == len(lines) - 1
    assert ingest(lines, helped=True) == (alone, 2)


@pytest.mark.parametrize(
    "bad",
    [
        b"{broken",
        b'{"branch": "odd", "kind": "what"}',
        b'{"branch": "odd", "kind": "run", "task": "another"}',
    ],
)
def test_the_first_fault_is_reported_at_its_line(ingest, lines, bad):
    spoilt = [*lines[:2000], bad, *lines[2000:2900], b"{broken too", *lines[2900:]]
    error, _ = ingest(spoilt, helped=True)
    assert "line 2001" in error
    assert error == ingest(spoilt, helped=False)[0]


@pytest.mark.parametrize(
    "script",
    [None, "exit 1", "head -c 400000 >/dev/null", f'echo Welcome here; exec {sys.executable} "$@"'],
    ids=["missing", "ends at once", "ends later", "prints"],
)
def test_a_failing_assistant_changes_nothing(ingest, lines, script, tmp_path, monkeypatch):
    alone = ingest(lines, helped=False)
    monkeypatch.setattr(sys, "executable", str(python := tmp_path / "python"))
    if script:
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o755)
    assert ingest(lines, helped=True) == alone
