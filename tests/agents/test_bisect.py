import itertools

import pytest

from tests.agents.counter import ADVICE, Counter
from tracestore.errors import InputError
from tracestore.live import InfrastructureError, SetupError


@pytest.fixture
def failed(store, study, scripted):
    """A run of five steps whose third is fatal. A fresh attempt repeats it one time in four."""
    slips = itertools.cycle([True, False, False, False])
    scripted.script, config = Counter(5, 3, lambda: next(slips)), study()
    store.run(name="lost", config=config)
    return config


def result(store):
    return [event for event in store.events("lost") if "bisect" in event.get("labels", {})][-1]


def test_it_names_the_fatal_step_and_keeps_the_answer(store, cli, failed):
    done = cli("bisect", "lost", "--config", failed, "--json")
    rows = done.json
    assert (rows[0]["step"], rows[0]["action"]) == (3, 'note({"number": 13})')
    assert rows[0]["probability"] >= 0.9
    assert sum(row["probability"] for row in rows) == pytest.approx(1)
    assert "Step 3 lost the run" in done.err
    assert "continue lost@2" in done.err

    kept, by_step = result(store), sorted(rows, key=lambda row: row["step"])
    assert kept["labels"] == {"bisect": "found", "fatal_step": 3}
    for column in "probability", "probes", "saved":
        expected = [row[column] for row in by_step]
        assert kept["meta"]["bisect"][column] == pytest.approx(expected, abs=1e-6)
    assert len(store.ledger()) == sum(row["probes"] for row in rows)
    assert store.verify()

    again = cli("bisect", "lost", "--json")
    assert again.json == [pytest.approx(row, abs=1e-6) for row in rows]
    assert again.err.splitlines()[-1] == done.err.splitlines()[-1]
    assert "the last search, with bare rewinds" in again.err
    assert result(store) == kept
    for option in ["--steer", "Count."], ["--budget", 60], ["--fresh"], ["--score", "true"]:
        assert "no command to run" in cli("bisect", "lost", *option).err


def test_without_the_agent_it_needs_a_search_that_fits_the_run(store, cli, failed):
    assert "lost has not been bisected" in cli("bisect", "lost").err
    detail = {"probability": [0] * 9 + [1], "probes": [0] * 10, "saved": [0] * 10}
    note = {"branch": "lost", "kind": "annotation", "labels": {"bisect": "found"}}
    store.append([note | {"target": store.resolve("lost"), "meta": {"bisect": detail}}])
    assert "lost has not been bisected" in cli("bisect", "lost").err


def test_probes_enter_no_table_or_export_even_with_an_arm(store, failed, scripted):
    for arm in "rewind", "hint":
        store.continue_from("lost@2", arm=arm, config=failed)

    def tables():
        cells = store.studies()[0].cells
        listed = store.sot(), store.sot_coverage(), store.compare("hint", "rewind"), store.summary()
        exports = (
            list(store.preferences()),
            [record["branch"] for record in store.sft(where="success")],
        )
        return [table.to_pylist() for table in listed], str(cells.draws), str(cells.solved), exports

    with pytest.warns(match="cluster|task"):
        before = tables()
    store.bisect("lost", arm="hint", deliver="result", budget=3, config=failed)
    assert any(ADVICE in seen.results[-1] for seen in scripted.requests if seen.results)
    store.bisect("lost", arm="rewind", budget=2, config=failed)
    assert len(store.ledger()) == 7
    with pytest.warns(match="cluster|task"):
        assert tables() == before


def test_it_stops_at_its_budget_and_resumes(store, cli, failed, scripted):
    assert "Raise --budget" in cli("bisect", "lost", "-c", failed, "--budget", 2).err
    assert result(store)["labels"] == {"bisect": "unsure"}
    assert sum(store.bisect("lost", budget=3, config=failed)["probes"].to_pylist()) == 3
    assert len(store.ledger()) == 3
    store.bisect("lost", budget=1, fresh=True, config=failed)
    store.bisect("lost", budget=1, steer=ADVICE, config=failed)
    assert (len(store.ledger()), result(store)["meta"]["bisect"]["search"]) == (5, 3)


def test_it_says_when_no_start_succeeds(store, cli, study):
    config = study()
    store.run(name="lost", config=config)
    done = cli("bisect", "lost", "-c", config, "--confidence", 0.6)
    assert "It fails from every start" in done.err
    assert result(store)["labels"] == {"bisect": "never"}
    assert "It fails from every start" in cli("bisect", "lost").err


def test_it_says_when_every_step_succeeds(store, cli, study, scripted):
    scripted.script, config = Counter(slips=lambda: False), study()
    store.run(name="lost", config=config)
    with pytest.raises(InputError, match="has not failed"):
        store.bisect("lost", config=config)
    store.append([{"branch": "lost", "kind": "outcome", "score": 0.5}])
    assert "It succeeds from every step" in cli("bisect", "lost", "-c", config).err
    with pytest.raises(InputError, match="has not failed"):
        store.bisect("lost", target=0.5, config=config)


def test_a_prefix_that_does_not_rebuild_is_no_evidence(store, failed):
    (failed.parent / "work/greeting.txt").write_text("Written")
    with pytest.raises(InfrastructureError, match=r"keep erroring.*Noted.*Written"):
        store.bisect("lost", config=failed)
    assert store.ledger()["score"].to_pylist() == [None] * 3
    assert not [event for event in store.events("lost") if event["kind"] == "annotation"]


def test_a_refused_key_ends_it_at_once(store, failed, scripted):
    scripted.key = "another"
    scripted.requests.clear()
    with pytest.raises(SetupError, match="key"):
        store.bisect("lost", config=failed)
    assert len(scripted.requests) == 1


def test_a_mistake_starts_no_probe(store, cli, failed):
    for arguments, words in (
        (["lost@2"], "no branch"),
        (["lost", "--steer", "a", "--arm", "hint"], "only one"),
        (["lost", "--arm", "nobody"], "nobody"),
        (["lost", "--arm", "memory"], "has no notes"),
        (["lost", "--confidence", "90"], "below 1"),
        (["lost", "--", "no-such-program"], "no-such-program"),
    ):
        done = cli("bisect", "-c", failed, *arguments)
        assert (done.status, len(store.ledger())) == (1, 0)
        assert words in done.err
