"""Replays the study's branches through the agent with no model, and checks their scores.

Usage: python replay.py [CONDITION], where the condition on `branches` picks some of them.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tracestore import Store

CONFIG = Path(__file__).with_name("study.toml")


def check(store: Store, row: dict[str, Any]) -> None:
    replayed = store.rerun(row["branch"], config=CONFIG)
    if (replayed.steps, replayed.score, replayed.noisy) != (row["steps"], row["score"], 0):
        sys.exit(f"{row['branch']} scored {row['score']} in {row['steps']} steps, not {replayed}.")


if __name__ == "__main__":
    with Store() as store, ThreadPoolExecutor(os.cpu_count()) as pool:
        conditions = ["benchmark IN ('desk', 'desk-live')", "score IS NOT NULL", *sys.argv[1:]]
        rows = store.branches(" AND ".join(f"({each})" for each in conditions)).to_pylist()
        list(pool.map(lambda row: check(store, row), rows))
    print(f"Replayed {len(rows)} branches. All were equal to the log.")
