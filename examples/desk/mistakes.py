"""Where a run went wrong, by the task's answer."""

import json
import runpy
import tempfile
from pathlib import Path
from typing import Any

WORK = Path(__file__).with_name("work")
generate = runpy.run_path(str(WORK / "tasks.py"))["generate"]
Shop = runpy.run_path(str(WORK / "shop.py"))["Shop"]

Step = tuple[int, str, dict[str, Any]]


def calls_of(events: list[dict[str, Any]]) -> list[Step]:
    return [(e["step"], e["tool"], json.loads(e["args"])) for e in events if e["kind"] == "call"]


def first_wrong(task: str, calls: list[Step]) -> int | None:
    """The first call that the right way lacks. None if the run only stopped too early."""
    right = generate(task).calls
    return next((step for step, tool, args in calls if (tool, args) not in right), None)


def first_fatal(task: str, calls: list[Step]) -> int | None:
    """The first call that changes an order wrongly. None if the task could be solved to the end."""
    start = generate(task)
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(start.records, Path(folder, "shop.json"))
        for step, tool, args in calls:
            getattr(shop, tool)(**args)
            orders = start.records["orders"].items()
            if any(now["status"] != "open" and now != start.wanted[key] for key, now in orders):
                return step
    return None
