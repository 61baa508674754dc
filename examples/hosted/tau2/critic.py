"""A critic for tau2-bench's retail domain, which checks a conversation against the shop's records.

tau2 keeps the shop in its own process, so the critic reads the database that every episode starts
from, and puts in what the agent's tools have returned since. It never reads the task.
"""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from tracestore.live import Request, SetupError

QUESTION = """\
You are now a critic. These are the shop's records of this customer:
{records}
Check the conversation against them and against the policy. In three sentences at most, say what
has gone wrong, if anything, and what remains to be done."""


@cache
def shop():
    file = Path(os.environ.get("TAU2_DATA_DIR", ""), "tau2/domains/retail/db.json")
    if not file.is_file():
        raise SetupError("the critic needs TAU2_DATA_DIR to name the data folder of tau2-bench.")
    return json.loads(file.read_text(encoding="utf-8"))


def records(messages):
    """Each customer whom a tool has named, and all their orders, by ID."""
    results = [str(message["content"]) for message in messages if message["role"] == "tool"]
    found = {}
    for name, customer in shop()["users"].items():
        if any(name in result for result in results):
            found[name] = customer
            found |= {order: shop()["orders"][order] for order in customer["orders"]}
    for result in results:
        with suppress(ValueError):
            match json.loads(result):
                case {"order_id": name} | {"user_id": name} as record:
                    found[name] = record
    return found


def review(state):
    known = records(state.messages)
    listed = json.dumps(known) if known else "None, since the customer is not identified yet."
    question = {"role": "user", "content": QUESTION.format(records=listed)}
    advice = state.ask(Request([*state.messages, question], max_tokens=400)).content.strip()
    if not advice:
        raise RuntimeError("the critic said nothing")  # The draw is errored, and tried again.
    return f"A critic says: {advice}"
