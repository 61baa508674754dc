"""Advice that knows the answer. It is an upper bound, and no method that anyone could deploy."""

import json
import runpy
from pathlib import Path

from tracestore.live import State

generate = runpy.run_path(str(Path(__file__).parent / "work" / "tasks.py"))["generate"]


def oracle(state: State) -> str:
    made = [(call.tool, json.loads(call.args)) for call in state.calls]
    left = [call for call in generate(state.task).calls if call not in made]
    if not left:
        return "Nothing is left to do."
    return "Now call " + ", then ".join(f"{tool} with {json.dumps(args)}" for tool, args in left)
