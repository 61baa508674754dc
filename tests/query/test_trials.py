"""What is worked out from columns equals the views that define it."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from tests.query.building import continued, rows
from tests.support import run_of
from tracestore.query.coverage import count_states
from tracestore.query.frame import Frame, means
from tracestore.query.snapshot import open_snapshot
from tracestore.query.trials import Trials


@pytest.fixture
def untidy(store):
    """Draws that are missing, errored, unfinished, at a call, nested and retracted."""
    chance, runs, forks = random.Random(0), [], []
    for number in range(14):
        name, steps = f"r{number}", chance.randint(1, 4)
        labels = chance.choice([{}, {"benchmark": "b"}, {"benchmark": "b", "agent": "a"}])
        runs += run_of(name, steps, chance.choice([0, 1, 0.3, None]), **labels)
        for draw in range(6 * steps):
            ref = f"{name}@{chance.choice(['', '', '', 'c'])}{chance.randint(1, steps)}"
            arm = chance.choice(["rewind", "critic", "rare" if number == 3 else "critic"])
            score = chance.choice([0, 1, chance.random(), None, ...])
            ref = f"{name}@0" if draw == 5 else ref
            forks.append(continued(f"{name}/{draw}", ref, arm, score, draw=draw))
    chance.shuffle(forks)
    store.append(runs + [event for fork in forks for event in fork])
    store.append(continued("nested", "r1/0@e0", "critic", 1, draw=99))
    store.retract("r2", "r4/1")
    return store


@pytest.mark.both_databases
@pytest.mark.parametrize("back", [0, 200])
def test_cells_and_coverage_are_those_of_the_views(untidy, back):
    as_of = untidy.stats()["position"][0].as_py() - back
    with open_snapshot(untidy.eventlog, as_of) as snapshot:
        trials = Trials.read(snapshot)
        cells = snapshot.records(snapshot.select("cells"))
    assert trials.cells.values("run", "step", "arm") == [
        (cell["run"], cell["step"], cell["arm"]) for cell in cells
    ]
    for name in "delta", "success_rate":
        wanted = np.array([cell[name] for cell in cells], float)
        assert trials.cells[name] == pytest.approx(wanted, nan_ok=True)
    states = rows(untidy.sot_coverage(as_of=as_of), "run benchmark agent arm state")
    assert {state for *_, state in states} == {"measured", "errored", "missing"}
    for names in trials.runs["run"].tolist(), ["r0", "r5"]:
        found = count_states(trials.of_runs(names), trials)
        counts = {(*key, state): n for key, each in found.items() for state, n in each.items()}
        assert counts == Counter(row[1:] for row in states if row[0] in names)


def test_means_do_not_depend_on_the_order_of_rows():
    values, group = np.array([1e16, 0.1, -1e16, np.nan, np.nan]), np.array([0, 0, 0, 0, 1])
    found = means(values, group, 3)
    assert (found[0], math.isnan(found[1]), math.isnan(found[2])) == (0.1 / 3, True, True)


def test_groups_are_in_order_with_none_last_however_many_columns_there_are():
    records = [
        dict.fromkeys("abcdefghijklmnopqrstuvwxyz", each) for each in (None, *range(9, 0, -1))
    ]
    frame = Frame.of(records, " ".join(records[0]))
    assert [key[0] for key, _ in frame.split(*records[0])] == [*range(1, 10), None]
