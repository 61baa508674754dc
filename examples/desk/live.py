"""Runs the agent on new tasks under a monitor, with two twins for each run that it steers.

Usage: python live.py MONITOR. It goes on where it was stopped.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tracestore import Store

CONFIG = Path(__file__).with_name("study.toml")
TASKS = [f"desk-{number}" for number in range(1001, 1101)]
LABELS = {"benchmark": "desk-live", "agent": "granite-4.0-350m"}


def trial(store: Store, task: str, monitor: str, recorded: set[str]) -> None:
    run = f"desk-live/{task}"
    if run not in recorded:
        store.run(task=task, name=run, labels=LABELS, monitor=monitor, config=CONFIG)
    advice = next((event for event in store.log(run) if event["kind"] == "steering"), None)
    # `RUN@STEP` would keep the advice, so the first twin forks from the event before it.
    for arm, start in [("unsteered", advice["parent"]), ("retry", f"{run}@0")] if advice else []:
        if f"{run}/{arm}" not in recorded:
            twin = store.fork(start, name=f"{run}/{arm}", arm=arm)
            store.continue_from(twin, config=CONFIG)


if __name__ == "__main__":
    with Store() as store, ThreadPoolExecutor(12) as pool:
        recorded = set(store.branches()["branch"].to_pylist())
        list(pool.map(lambda task: trial(store, task, sys.argv[1], recorded), TASKS))
