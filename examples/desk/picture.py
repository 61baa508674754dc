"""Draws the README's picture from the store $TRACESTORE_URL. Usage: python picture.py FILE."""

import sys
import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mistakes import calls_of, generate

from tracestore import Store
from tracestore.studies.story import DESK, story

RED, BLUE, GREY = "#b3382c", "#1f66ad", "#5b6470"
ARMS = {
    "rewind": "no advice",
    "placebo": "a placebo",
    "reflection": "its own reflection",
    "takeover": "a 3B model's step",
    "critic": "a critic",
    "critic-result": "the critic, in a result",
    "oracle": "the answer, as a bound",
}


def steps(events: list[dict[str, Any]]) -> dict[int, str]:
    """Each step's call, with an order's item beside its ID, or the word for its reply."""
    done = {event["step"]: "final reply" for event in events if event["kind"] == "action"}
    orders = generate(events[0]["task"]).records["orders"]
    for step, tool, args in calls_of(events):
        values = (f"{x} ({orders[x]['item']})" if x in orders else str(x) for x in args.values())
        done[step] = " ".join([tool, *values])
    return done


def box(axes: Axes, x: float, y: float, text: str, colour: str = GREY, **style: Any) -> None:
    frame = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": colour}
    axes.text(x, y, text, color=colour, va="center", bbox=frame, **style)


def one_run(axes: Axes, store: Store) -> None:
    told = story(store)
    lost, saved = store.log(told.run), store.log(told.branch)
    request = next(event["content"] for event in lost if event.get("role") == "user")
    advice = next(event["content"] for event in saved if event["kind"] == "steering")
    blamed, chances = told.bisection.step, told.bisection.probability
    axes.text(-0.02, -0.15, textwrap.fill(f"“{request}”", 50), style="italic", va="center")
    for x, events, colour in (0, lost, RED), (0.62, saved, BLUE):
        own = {step: text for step, text in steps(events).items() if not x or step > told.step}
        end = max(own) + 1
        axes.plot([x + 0.02] * 2, [told.step if x else 1, end], color=colour)
        for step, text in own.items():
            box(axes, x, step, f"{step}  {text}", RED if not x and step == blamed else GREY)
        box(axes, x, end, "saved" if x else "failed", colour, weight="bold")
    axes.text(
        0.385, blamed, f"◀ bisect: {chances[blamed]:.0%}", color=RED, va="center", weight="bold"
    )
    axes.plot([0.02, 0.62], [told.step] * 2, color=BLUE)
    box(axes, 0.62, told.step - 0.15, textwrap.fill(f"{told.arm}: {advice}", 39), BLUE, size=8.5)
    axes.set(xlim=(-0.02, 1), ylim=(max(steps(lost) | steps(saved)) + 1.5, -0.6))
    axes.set_title("A run fails, bisect finds the step, and advice saves it", loc="left")
    axes.set_axis_off()


def all_runs(axes: Axes, store: Store) -> None:
    summary = {row["arm"]: row for row in store.sot_summary(DESK).to_pylist()}
    rates = ("recovery", "saves a failed run", BLUE, -0.14), ("harm", "loses a won run", RED, 0.14)
    for rate, label, colour, shift in rates:
        places = [place + shift for place in range(len(ARMS))]
        mean, low, high = (
            [summary[arm][rate + end] for arm in ARMS] for end in ("", "_low", "_high")
        )
        axes.hlines(places, low, high, color=colour, alpha=0.5)
        axes.plot(mean, places, "o", color=colour, label=label, clip_on=False)
    cells = (summary[arm]["failed_cells"] + summary[arm]["successful_cells"] for arm in ARMS)
    axes.set_yticks(range(len(ARMS)), map("{} (n = {})".format, ARMS.values(), cells))
    axes.set(xlim=(0, 1), ylim=(len(ARMS) - 0.5, -0.5), xlabel="Over all steps, with 95% intervals")
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right", handletextpad=0)
    axes.set_title("How often that works", loc="left")


if __name__ == "__main__":
    figure = Figure((12, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 1.05])
    with Store() as store:
        one_run(left, store)
        all_runs(right, store)
    figure.savefig(sys.argv[1], dpi=130)
