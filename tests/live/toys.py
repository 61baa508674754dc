"""A corridor, a notebook and scripted models, which configurations name as `toys.py:NAME`."""

import hashlib
import json
import math
import os
import random
import signal
from pathlib import Path

from tracestore.live import Call, ContextOverflowError, Observation, Reply, SetupError

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


class Corridor:
    """The door is four steps to the right. While the file `fault` exists, it says what breaks."""

    probes = (Call("command", "right"), Call("command", "look"))

    def __init__(self, count: int = 3, fault: Path | None = None):
        self.count, self.fault = count, fault

    def tasks(self):
        return [f"t{number}" for number in range(self.count)]

    def reset(self, task, workspace):
        assert not any(workspace.iterdir())
        self.place = 0
        return Observation(f"Corridor {task}: reach the door.", choices=["left", "right"])

    def step(self, call):
        fault = self.fault.read_text() if self.fault and self.fault.exists() else None
        if fault == "exit":
            raise SystemExit(0)
        if fault == "crash":
            raise RuntimeError("the floor gave way")
        self.place += {"left": -1, "right": 1}.get(call.args, 0)
        shown = self.place + 100 * (fault == "drift" and self.place == 2)
        return Observation(f"You are at {shown}.", self.place == 4, choices=["left", "right"])

    def score(self):
        return float(self.place == 4)


class Scripted:
    """Writes a line to `receipts` for each answer. It can kill its own process, once."""

    def __init__(
        self,
        slips: float = 0.0,
        receipts: Path | None = None,
        kill_after: int | None = None,
        context: int = 1000,
        logprobs: bool = True,
        refuse: bool = False,
    ):
        self.slips, self.receipts, self.kill_after = slips, receipts, kill_after
        self.context, self.logprobs, self.refuse = context, logprobs, refuse
        self.identity = {"model": "scripted", "slips": slips}

    def complete(self, request):
        if self.refuse:
            raise SetupError("the key is refused.")
        if len(request.messages) > self.context:
            raise ContextOverflowError("too long")
        if self.receipts:
            self._pay(request)
        text, likelihood = self.answer(request, random.Random(request.seed))
        logprobs = [{"token": text, "logprob": math.log(likelihood)}]
        return Reply(
            text,
            usage={"input_tokens": 10 * len(request.messages), "output_tokens": 1},
            logprobs=logprobs if request.logprobs and self.logprobs else None,
        )

    def answer(self, request, chance):
        if "True" in request.choices:
            return "True", 0.8
        if "50%" in request.choices:
            return "70%", 1
        if not request.choices:
            return f"{request.prefill} go right ({request.messages[-1]['content']!r})", 1
        advised = any("go right" in message["content"] for message in request.messages)
        if not advised and chance.random() < self.slips:
            return "left", 0.2
        return "right", 0.9

    def _pay(self, request):
        killed = self.receipts.with_suffix(".killed")
        paid = len(self.receipts.read_text().split()) if self.receipts.exists() else 0
        if self.kill_after is not None and paid >= self.kill_after and not killed.exists():
            killed.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        with self.receipts.open("a") as file:
            file.write(hashlib.sha256(repr(request).encode()).hexdigest() + "\n")


class RandomPlayer(Scripted):
    def answer(self, request, chance):
        return chance.choice(request.choices or ["Look around."]), 0.5


class Notebook:
    """Has a tool, and keeps its state in the workspace."""

    tools = ({"type": "function", "function": {"name": "write", "parameters": TEXT}},)

    def tasks(self):
        return ["note"]

    def reset(self, task, workspace):
        self.file = workspace / "note.txt"
        self.file.touch()
        return Observation("Write ab.")

    def step(self, call):
        self.file.write_text(self.file.read_text() + call.args["text"])
        return Observation(f"The note reads {self.file.read_text()}.")

    def score(self):
        return float(self.file.read_text() == "ab")


class ProbedNotebook(Notebook):
    probes = (Call("peek", {"text": ""}),)


class Writer:
    """Makes two malformed calls, then two good ones at once, then answers."""

    def __init__(self, probe='{"text": "!"}'):
        self.identity, self.probe = {"model": "writer"}, probe

    def complete(self, request):
        if "now a critic" in str(request.messages[-1]["content"]):
            calls = [Call("write", self.probe)] if request.tools else []
            return Reply("" if calls else request.messages[-1]["content"].split("\n")[1], calls)
        turns = [
            [Call("write", '{"text": '), Call("erase", "{}")],
            [Call("write", json.dumps({"text": letter})) for letter in "ab"],
        ]
        taken = sum(message["role"] == "assistant" for message in request.messages)
        return Reply(calls=turns[taken]) if taken < len(turns) else Reply("Done.")


def hint(state, word="go right"):
    return f"{word}, now that {state.step} steps are done"
