"""What a dry run says before a study has its data, plan or monitor, and once it has runs."""

import pytest

from tests.agents.counter import write_study
from tracestore import InputError, TracestoreError, TracestoreWarning
from tracestore.live import estimate_sweep, run_sweep

QUIET = {"signals": "none"}
SAMPLE = {"arms": ["rewind"], "cells": "plan"}
GUESSES = {"steps": 5, "input_tokens": 900, "cached_tokens": 500, "output_tokens": 100}
PRICES = """
[harness.prices]
small = { input = 1, cached = 0, output = 6 }
large = { input = 100, output = 100 }
"""


def counts(store, config):
    return [(phase.missing, phase.estimated_tokens) for phase in estimate_sweep(store, config)]


def priced_study(folder, **tables):
    config = write_study(folder, runs=QUIET | {"tasks": ["a", "b"], "agent": "small"}, **tables)
    config.write_text(config.read_text() + PRICES)
    return config


def test_guesses_are_priced_by_who_is_asked(store, tmp_path):
    cells = {"arms": ["critic", "mute"], "steps": [1]}
    config = priced_study(
        tmp_path,
        estimate=GUESSES | {"linked_tokens": 10},
        continuations=cells,
        mechanisms__mute={"use": "placebo"},
    )
    runs, continuations = estimate_sweep(store, config)
    # A step costs 1,000 millionths, and so does its linked run. A critic misses the cache: 1,500.
    assert (runs.estimated_tokens, runs.estimated_cost) == (2 * 5 * 1010, 0.02)
    assert continuations.estimated_cost == pytest.approx((4 * 5 * 2000 + 2 * 1500) / 1e6)


def test_a_simulated_user_is_counted_as_it_was_measured(store, tmp_path):
    def run(name, cost, *more):
        usage = {"input_tokens": 100, "cost": cost}
        events = [{"kind": "run", "task": "a"}, {"kind": "action", "usage": usage}, *more]
        store.append({"branch": name, **event} for event in events)

    run("s/mine", 1, {"kind": "outcome", "score": 0})
    run("s/mine/aside-1", 7)
    run("other/aside-1", 1000)
    config = write_study(
        tmp_path,
        runs={"where": "branch = 's/mine'"},
        continuations={"arms": ["rewind"], "steps": [0]},
    )
    config.write_text(config.read_text() + PRICES.replace("100", "1e4"))
    (cell,) = estimate_sweep(store, config)
    assert (cell.estimated_tokens, cell.estimated_cost) == (200, 8)


def test_a_sample_is_counted_once_before_and_after_it_is_planned(store, configure):
    config = configure(continuations=SAMPLE, runs=QUIET, estimate={"cells": 6})
    assert counts(store, config)[1][0] == 6
    with pytest.warns(TracestoreWarning, match="no cell"):
        run_sweep(store, config)
    assert counts(store, config)[1][0] == 6
    store.vos_plan(4, arms=["rewind"])
    assert counts(store, config)[1][0] == 6
    run_sweep(store, config)
    assert counts(store, config)[1][0] == 2


def test_a_plan_for_every_cell_still_counts_once_each_has_a_draw(store, configure):
    run_sweep(store, configure(runs=QUIET))
    store.vos_plan(9, arms=["rewind"])
    run_sweep(store, configure(continuations=SAMPLE, runs=QUIET))
    assert store.vos_planned()["measured"].to_pylist() == [True] * 9
    cells = estimate_sweep(store, configure(continuations=SAMPLE | {"draws": 2}, runs=QUIET))[1]
    assert (cells.done, cells.missing) == (9, 9)


def test_only_a_dry_run_does_without_the_games_and_the_monitor(store, configure, tmp_path):
    tables = {"runs": {"max_steps": 4}, "policies__later": {"monitor": "monitor.json"}}
    games = {"use": "alfworld", "data": "nowhere"}
    config = configure(**tables, environment=games, estimate={"tasks": 7})
    with pytest.warns(TracestoreWarning) as caught:
        assert counts(store, config) == [(7, 7 * 12_000), (7, 7 * 7000)]
    assert ["[estimate]" in str(each.message) for each in caught] == [True, False]
    with pytest.raises(TracestoreError, match=r"no ALFWorld games|tracestore\[alfworld\]"):
        run_sweep(store, config)
    with pytest.raises(InputError, match="cannot read the monitor"):
        run_sweep(store, configure(**tables))


def test_impossible_guesses_are_refused_at_their_line(store, configure):
    with pytest.raises(InputError, match=r"line \d+: cached_tokens"):
        estimate_sweep(store, configure(estimate={"cached_tokens": 5000}))
