"""Every command that an event's page offers is run, and must do what its label says."""

import re

import pytest

from tests.support import on
from tests.web import samples
from tests.web.reading import offered
from tests.web.samples import ODD_NAME, call, result


def arguments_at(path, number):
    """Of the call with this number, after any patches on the path."""
    made = [event for event in path if event["kind"] == "call"][number - 1]
    edits = [e for e in path[path.index(made) :] if e.get("call_id") == made["call_id"]]
    return made, [event["args"] for event in edits if "args" in event][-1]


@pytest.mark.parametrize(
    "branch", ["coder", "program/KEEP", "program/ARG", "program/FULL", ODD_NAME]
)
def test_every_offered_command_does_what_it_says(client, filled, cli, branch):
    filled.append(samples.coding())
    for event in filled.events(branch):
        commands, path = offered(client, event["id"]), filled.log(event["id"])
        assert any(label.startswith("Fork") for label in commands), event
        for label, words in commands.items():
            done = cli(*words[1:])
            assert done.status == 0, (label, done.err)
            if label == "Replay":
                assert done.out.startswith("[")
                continue
            *_, opening, change = filled.log(done.out.strip())
            if number := re.match(r"Fork at call (\d+)", label):
                made, args = arguments_at(path, int(number[1]))
                assert made["call_id"] == path[-1].get("call_id", made["call_id"])
                assert (change["call_id"], change["args"]) == (made["call_id"], args)
            else:
                end = (
                    path[-1]["id"]
                    if "here" in label
                    else filled.resolve(f"{branch}@{event['step']}")
                )
                assert (change["kind"], opening["parent"]) == ("steering", end)


@pytest.mark.both_databases
def test_the_fork_of_a_failed_call_keeps_the_calls_beside_it(client, filled, cli):
    filled.append(samples.coding())
    survey = filled.log("coder")[3]
    words = offered(client, survey["id"])["Fork at call 1 (Task): edit its arguments here"]
    assert words[-1] == '{"description": "it\\u0027s the survey"}'
    path = filled.log(cli(*words[1:]).out.strip())
    assert [event["call_id"] for event in path if event["kind"] == "call"] == ["a", "b", "c"]


def test_no_patch_is_offered_that_would_go_to_another_call(client, filled):
    twins = call("x", "first"), call("x", "second")
    filled.append(on("twins", {"kind": "run", "task": "t"}, {"kind": "action"}, *twins))
    assert list(offered(client, filled.resolve("twins"))) == ["Replay"]
    filled.append(on("twins", result("x", "1"), result("x", "2")))
    assert "Fork at call 2 (second): edit its arguments here" in offered(
        client, filled.resolve("twins")
    )
