"""Prints the study's tables, as docs/figures.md has them, from the store $TRACESTORE_URL."""

from collections.abc import Iterable, Sequence
from typing import Any

from mistakes import calls_of, first_fatal, first_wrong, generate

from tracestore import Store

ARMS = ["placebo", "reflection", "critic", "critic-result", "takeover", "oracle"]
Row = dict[str, Any]


def runs(store: Store) -> str:
    rows = store.branches("benchmark = 'desk' AND parent IS NULL").to_pylist()
    scores: dict[int, list[float]] = {}
    for row in rows:
        scores.setdefault(len(generate(row["task"]).calls) + 1, []).append(row["score"])
    groups = {**dict(sorted(scores.items())), "All": [row["score"] for row in rows]}
    solved = [f"{sum(each):.0f} of {len(each)}" for each in groups.values()]
    return table(["Steps of the right way", *groups], [["Solved", *solved]])


def arms(store: Store) -> str:
    summary = {row["arm"]: row for row in store.sot_summary("benchmark = 'desk'").to_pylist()}
    rows = []
    for arm in ["rewind", *ARMS]:
        cells = summary[arm]
        count = cells["failed_cells"] + cells["successful_cells"]
        rows.append([f"`{arm}`", count, rate(cells, "recovery"), rate(cells, "harm"), "", ""])
        if arm != "rewind":
            (pair,) = store.compare(arm, "rewind", where="benchmark = 'desk'").to_pylist()
            rows[-1][-2:] = difference(pair), f"{cells['p_adjusted']:.2g}"
    header = "Arm", "Cells", "Saves a failed run", "Loses a won run", "Against `rewind`", "Holm's p"
    return table(header, rows)


def steps(store: Store) -> str:
    places = {"1": "= 1", "2": "= 2", "3 or later": ">= 3"}
    conditions = (f"benchmark = 'desk' AND fork_step {place}" for place in places.values())
    pairs = [store.compare("critic", "rewind", where=each).to_pylist()[0] for each in conditions]
    return table(["After step", *places], [["`critic` against `rewind`", *map(difference, pairs)]])


def live(store: Store) -> str:
    branches = {r["branch"]: r for r in store.branches("benchmark = 'desk-live'").to_pylist()}
    monitored = [row for row in branches.values() if row["parent"] is None]
    arms = {"monitor": monitored} | {
        arm: [branches.get(f"{row['branch']}/{arm}", row) for row in monitored]
        for arm in ("unsteered", "retry")
    }
    rows = []
    with Store(":memory:") as trials:
        # Each arm's result becomes a run of its own, which `compare` pairs by task.
        for arm, results in arms.items():
            for row in results:
                run = {"branch": f"{arm}/{row['task']}", "kind": "run", "task": row["task"]}
                outcome = {"branch": run["branch"], "kind": "outcome", "score": row["score"]}
                trials.append([run | {"arm": arm}, outcome])
        for arm, other in ("monitor", "unsteered"), ("retry", "unsteered"), ("monitor", "retry"):
            (pair,) = trials.compare(arm, other).to_pylist()
            solved = f"{pair['score_a']:.2f}, {pair['score_b']:.2f}"
            spent = (sum(tokens(store, row) for row in arms[each]) for each in (arm, other))
            mean = ", ".join(f"{total / len(monitored):.0f}" for total in spent)
            counts = pair["wins"], pair["losses"]
            rows.append([f"{arm}, {other}", solved, difference(pair), *counts, mean])
    steered = [row for row in arms["unsteered"] if row["parent"]]
    won = [sum(row["score"] for row in each) for each in (steered, arms["unsteered"])]
    return (
        f"The monitor steered {len(steered)} of {len(monitored)} runs, among them {won[0]:.0f} of "
        f"the {won[1]:.0f} that succeed unsteered.\n\n"
    ) + table(["Arms", "Solved", "Difference", "Wins", "Losses", "Tokens a task"], rows)


def tokens(store: Store, row: Row) -> int:
    """Input and output on the branch's path. A retry also pays for the steps that it gives up."""
    events = store.log(row["branch"])
    if row["arm"] == "retry":
        given_up = store.log(row["parent"])
        events += given_up[: [event["kind"] for event in given_up].index("steering")]
    usages = [event["usage"] for event in events if event.get("usage")]
    return sum(usage["input_tokens"] + usage["output_tokens"] for usage in usages)


def bisections(store: Store) -> str:
    answers: dict[str, list[Row]] = {}
    for run in store.branches("benchmark = 'desk' AND parent IS NULL AND score = 0").to_pylist():
        events = store.log(run["branch"])
        for note in [e for e in store.events(run["branch"]) if "bisect" in e.get("labels", {})]:
            found, calls = note["meta"]["bisect"], calls_of(events)
            step = found["probability"].index(max(found["probability"]))
            answers.setdefault(note["labels"]["bisect"], []).append(
                {
                    "wrong": step == (first_wrong(run["task"], calls) or run["steps"]),
                    "fatal": step == (first_fatal(run["task"], calls) or run["steps"]),
                    "probes": sum(found["probes"]),
                    "saved": sum(found["saved"]) > 0,
                }
            )
    groups = {f"`{label}`": each for label, each in sorted(answers.items())}
    groups["All"] = [answer for each in answers.values() for answer in each]
    rows = []
    for label, each in groups.items():
        *counts, probes = (
            sum(a[key] for a in each) for key in ("saved", "wrong", "fatal", "probes")
        )
        rows.append([label, len(each), *counts, f"{probes / len(each):.1f}"])
    header = "Answer", "Runs", "Saved by a probe", "At the first wrong step", "At the fatal step"
    return table([*header, "Probes a run"], rows)


def rate(row: Row, name: str) -> str:
    return f"{row[name]:.0%} ({row[f'{name}_low']:.0%} to {row[f'{name}_high']:.0%})"


def difference(pair: Row) -> str:
    text = f"{pair['delta']:+.3f} ({pair['ci_low']:.3f} to {pair['ci_high']:.3f})"
    return text.replace("-", "\N{MINUS SIGN}")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


if __name__ == "__main__":
    with Store() as store:
        print("\n\n".join(part(store) for part in (runs, arms, steps, live, bisections)))
