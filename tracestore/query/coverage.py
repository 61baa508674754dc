"""How many cells each arm has in each state: the view `coverage`, counted from columns."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from tracestore.query.frame import Frame
from tracestore.query.trials import Trials

_ARM = ("benchmark", "agent", "arm")
_STATES = ("measured", "errored", "missing")


def count_states(chosen: Trials, whole: Trials) -> dict[tuple[Any, ...], Counter[str]]:
    """By benchmark, agent and arm. The `whole` store tells which arms the chosen runs lack."""
    tried, draws = defaultdict(set), whole.draws
    for benchmark, agent, arm in draws.take(draws.groups(*_ARM)[0]).values(*_ARM):
        tried[benchmark or "", agent or ""].add(arm)
    found = {
        (benchmark, agent, arm): Counter(missing=int(np.fmax(runs["steps"] - 1, 0).sum()))
        for (benchmark, agent), runs in chosen.runs.split("benchmark", "agent")
        for arm in tried[benchmark or "", agent or ""]
    }
    for key, cells in _begun_cells(chosen.draws).split(*_ARM):
        found[key]["missing"] -= int(((cells["step"] > 0) & (cells["step"] < cells["steps"])).sum())
        found[key].update({state: int(cells[state].sum()) for state in _STATES})
    return {key: +counts for key, counts in found.items() if counts.total()}


def _begun_cells(draws: Frame) -> Frame:
    firsts, cell = draws.groups("run", "step", "arm")
    scored, ended = (
        np.bincount(cell[flags], minlength=len(firsts)) > 0
        for flags in (~np.isnan(draws["score"]), draws["has_ended"])
    )
    return draws.take(firsts).with_columns(measured=scored, errored=ended & ~scored, missing=~ended)
