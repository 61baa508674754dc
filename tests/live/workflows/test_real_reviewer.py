"""The figures of the real reviewer's study, worked out again from its export."""

import json
from collections import Counter
from pathlib import Path

import pytest

from tests.live.workflows.support import need_server
from tests.support import ROOT
from tracestore import studies
from tracestore.live import estimate_sweep

CONFIG = Path(studies.__file__).with_name("reviewer.toml")
FIGURES = " ".join((ROOT / "docs/figures.md").read_text(encoding="utf-8").split())
ARMS = "KEEP", "ARG", "FULL"


@pytest.fixture
def recorded(store):
    store.ingest(CONFIG.with_suffix(".jsonl.zst"))
    return store


def rows(store, query):
    return store.sql(query).to_pylist()


def assert_documented(label, keep, arg, full):
    assert f"| {label} | {keep} | {arg} | {full} |".replace("|  |", "| |") in FIGURES


def test_the_export_is_what_the_protocol_describes(recorded):
    need_server()
    sources, reviews = estimate_sweep(recorded, CONFIG)
    assert (sources.done, sources.missing, reviews.done, reviews.missing) == (24, 0, 71, 1)
    assert not [name for name in recorded.branches()["branch"].to_pylist() if "~" in name]


@pytest.mark.both_databases
def test_validity_choices_and_tokens(recorded):
    by_arm = {row["arm"]: row for row in recorded.revisions().to_pylist()}
    asked = [by_arm["ARG"], by_arm["FULL"]]
    valid = [row["reviews"] - row["fallbacks"] for row in asked]
    assert [row["constrained"] for row in asked] == valid
    assert_documented("Valid reviews", "", *(f"{n} of 24" for n in valid))
    assert f"**{sum(valid)} of 48 reviews were valid ({sum(valid) / 48:.0%})" in FIGURES
    assert_documented("Tasks solved", *(by_arm[arm]["successes"] for arm in ARMS))

    reviews = rows(recorded, "SELECT * FROM reviews WHERE granted <> 'KEEP'")
    chosen = Counter(
        (each["granted"], json.JSONDecoder().raw_decode(each["content"])[0]["decision"]["scope"])
        for each in reviews
    )
    counts = (", ".join(str(chosen[arm, scope]) for scope in ARMS) for arm in ARMS[1:])
    assert_documented("Chose KEEP, ARG, FULL", "", *counts)
    edits = (row["patches"] + row["replacements"] for row in asked)
    assert_documented("Edits made", "", *edits)
    for label, column in ("Input tokens", "input_tokens"), ("Output tokens", "output_tokens"):
        sums = (sum(r[column] for r in reviews if r["granted"] == arm) for arm in ARMS[1:])
        assert_documented(label, "", *(f"{total:,}" for total in sums))

    copies = 0
    for review in (each for each in reviews if each["realized"] == "FULL"):
        *_, old, new = (e["workflow"] for e in recorded.log(review["branch"]) if "workflow" in e)
        copies += old.strip() == new.strip()
    assert f"{copies} of the {by_arm['FULL']['replacements']} replacements" in FIGURES


@pytest.mark.filterwarnings("ignore:too few tasks")
def test_the_comparisons_with_keep(recorded):
    (errored,) = rows(recorded, "SELECT branch FROM branches WHERE score IS NULL")
    kept = recorded.events(errored["branch"].replace("FULL", "KEEP"))[-1]
    recorded.append([{"branch": errored["branch"], "kind": "outcome", "score": kept["score"]}])
    found = [recorded.compare(arm, "KEEP").to_pylist()[0] for arm in ARMS[1:]]
    assert_documented("Wins, losses, ties", "", *map("{wins}, {losses}, {ties}".format_map, found))
    interval = "{delta:.2f} ({ci_low:.2f} to {ci_high:.2f})".format_map
    assert_documented("Difference in success (95% interval)", "", *map(interval, found))


def test_the_scripted_reviewer_with_the_same_single_review(store):
    store.ingest(CONFIG.with_name("scopes.jsonl.zst"))
    (row,) = store.revisions("arm = 'FULL-once'").to_pylist()
    assert f"solves {row['successes']} with the same single review" in FIGURES
