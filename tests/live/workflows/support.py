"""Small studies for the tests, with scripts in place of models."""

import importlib.util
import shutil
from pathlib import Path

from tests.support import require
from tracestore import Store
from tracestore.live import Observation, Reply, run_sweep

HERE = "tests.live.workflows.support"
NOTES = f'use = "{HERE}:Notes"'
SCRIPTS = {}


def need_sandbox():
    require(bool(shutil.which("bwrap")), "bubblewrap is not installed")


def need_server():
    need_sandbox()
    require(bool(importlib.util.find_spec("mcp")), "the mcp package is not installed")
    require(bool(shutil.which("mcp-server-filesystem")), "the filesystem server is not installed")


def _tool(name, *parameters):
    properties = {parameter: {"type": "string"} for parameter in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


class Notes:
    """Files without a server, for speed. The task is to put `right` into `answer`."""

    tools = (_tool("get", "name"), _tool("put", "name", "text"))

    def __init__(self, unread=""):
        self.start = {"a": "1", "b": "2", "c": "3", "unread": unread}

    def tasks(self):
        return ["t"]

    def reset(self, task, workspace):
        self.workspace = workspace
        for name, text in self.start.items():
            (workspace / name).write_text(text)
        return Observation("Put `right` into `answer`.")

    def step(self, call):
        path = self.workspace / Path(call.args["name"]).name
        if call.tool == "put":
            path.write_text(call.args["text"])
            return Observation("stored")
        return Observation(path.read_text()) if path.exists() else Observation("no", error=True)

    def score(self):
        answer = self.workspace / "answer"
        return float(answer.exists() and answer.read_text() == "right")


class Corridor:
    """A text game that two steps east win."""

    def tasks(self):
        return ["t"]

    def reset(self, task, workspace):
        self.place = 0
        return Observation("Walk east.", choices=["east", "west"])

    def step(self, call):
        self.place += {"east": 1, "west": -1}[call.args]
        return Observation(f"at {self.place}", done=self.place == 2, choices=["east", "west"])

    def score(self):
        return float(self.place == 2)


class Script:
    """Stands for a function of the test, so that a configuration can name it."""

    identity = {"model": "stand-in"}  # noqa: RUF012

    def __init__(self, key):
        self.function = SCRIPTS[key]

    def __call__(self, seen):
        return self.function(seen)

    def complete(self, request):
        return Reply(self.function(request), usage={"input_tokens": 100, "output_tokens": 10})


def scripted(table, function):
    SCRIPTS[table] = function
    return f'[{table}]\nuse = "{HERE}:Script"\nkey = "{table}"\n'


class Study:
    """`blocks` are the planner's turns, and `reviews` the reviewer's answers by call ID."""

    def __init__(self, folder):
        self.folder, self.store = folder, Store(folder / "study.db")

    def configure(self, blocks, reviews=None, arms="[arms]", settings="", environment=NOTES):
        def plan(state):
            return blocks[state.step] if state.step < len(blocks) else None

        text = f"[workflows]\n{settings}\n[environment]\n{environment}\n{arms}\n"
        if blocks is not None:
            text += scripted("planner", blocks if callable(blocks) else plan)
        if isinstance(reviews, dict):
            text += scripted("reviewer", lambda pause: reviews.get(pause.call.call_id))
        elif reviews:
            text += scripted("reviewer", reviews)
        (self.folder / "s.toml").write_text(text)
        return self.folder / "s.toml"

    def run(self, *args, errors=0, **options):
        self.report = run_sweep(self.store, self.configure(*args, **options))
        assert len(self.report.errors) == errors, self.report.errors
        return self

    def own(self, branch, kind):
        return [event for event in self.store.events(branch) if event["kind"] == kind]

    def outcome(self, branch):
        return self.own(branch, "outcome")[-1]

    def reports(self, branch):
        return [e["content"] for e in self.own(branch, "observation") if "call_id" not in e]

    def made(self, branch):
        """The calls that ran along the whole path, as patched, each with its result."""
        calls, made = {}, []
        for event in self.store.log(branch):
            if event["kind"] == "call":
                calls[event["call_id"]] = (event["tool"], event["args"])
            elif event["kind"] == "patch":
                calls[event["call_id"]] = (calls[event["call_id"]][0], event["args"])
            elif event["kind"] == "observation" and "call_id" in event:
                made.append((*calls[event["call_id"]], event["content"]))
        return made

    def branches(self):
        return self.store.branches().column("branch").to_pylist()
