"""`bisect` on a run of tracestore's own loop."""

import pytest

from tracestore import TracestoreWarning
from tracestore.live import continue_from, run_sweep

BRIDGE = """
from tracestore.live import Observation, Reply

class Bridge:
    def tasks(self):
        return ["cross"]
    def reset(self, task, workspace):
        self.said = []
        return Observation("Take five steps.")
    def step(self, call):
        self.said.append(call.args)
        return Observation("On you go.", done=len(self.said) == 5)
    def score(self):
        return float("slip" not in self.said)

class Walker:
    identity = {}
    def complete(self, request):
        texts = [message["content"] for message in request.messages]
        slips = texts.count("On you go.") == 2 and "Mind the gap." not in texts
        return Reply("slip" if slips else "walk", usage={"output_tokens": 1})
"""


@pytest.fixture
def study(store, configure, tmp_path):
    (tmp_path / "bridge.py").write_text(BRIDGE)

    def write(**tables):
        parts = {"environment": {"use": "bridge.py:Bridge"}, "runs": {"signals": "none"}}
        return configure(**parts, models__agent={"use": "bridge.py:Walker"}, **tables)

    assert run_sweep(store, write()).complete
    return write


def test_the_fatal_step_is_found_and_no_table_counts_the_probes(store, study):
    steps = store.bisect("s/cross", config=study(), steer="Mind the gap.").to_pylist()
    assert (steps[0]["step"], steps[0]["action"]) == (3, "slip")
    assert store.ledger().num_rows == sum(row["probes"] for row in steps) > 0
    assert store.sot().num_rows == 0
    assert store.bisect("s/cross", config=study(), steer="Mind the gap.").to_pylist() == steps
    assert store.bisect("s/cross", config=study())["step"][0].as_py() == 0


def test_a_stored_search_says_what_it_asked(cli, store, study):
    store.bisect("s/cross", config=study(), arm="placebo", deliver="result", target=0.5, budget=1)
    assert "placebo inside a tool result, for a score of 0.5." in cli("bisect", "s/cross").err


def test_the_search_of_a_continuation_takes_up_probes_that_fork_from_its_run(store, study):
    branch = continue_from(store, "s/cross@4", study())
    for budget in 2, 3:
        store.bisect(branch, config=study(), budget=budget)
    assert store.ledger()["parent"].to_pylist() == ["s/cross"] * (1 + 3)


def test_what_cannot_work_is_refused_before_any_probe(cli, store, study):
    for tables, options, problem in [
        ({}, ["--score", "true"], "need a command"),
        ({}, ["--arm", "critc"], "unknown mechanism"),
        ({}, ["--target", "nan"], "that a run can reach"),
        ({}, ["--arm", "rewind", "--deliver", "result"], "no advice to deliver"),
        ({"sweep": {"budget": 1}}, [], "budget is spent"),
        ({"workflows": {}}, [], "workflow study"),
    ]:
        assert problem in cli("bisect", "s/cross", "-c", study(**tables), *options).err
    assert store.ledger().num_rows == 0


def test_another_agent_is_warned_of(store, study):
    with pytest.warns(TracestoreWarning, match="another agent"):
        store.bisect("s/cross", config=study(agent={"system": "Walk."}), budget=1)
