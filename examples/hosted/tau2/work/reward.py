"""Prints the reward that tau2-bench gave to the episode."""

import json
from pathlib import Path

(simulation,) = json.loads(Path(".out/results.json").read_text(encoding="utf-8"))["simulations"]
if not simulation["reward_info"]:
    raise SystemExit(f"tau2 gave no reward: {simulation['termination_reason']}")
print(simulation["reward_info"]["reward"])
