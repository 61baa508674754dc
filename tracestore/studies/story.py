"""The run of the order desk study that the tour and the README's picture show."""

from typing import TYPE_CHECKING, NamedTuple

from tracestore.query.bisection import Bisection, bisection_of

if TYPE_CHECKING:
    from tracestore import Store

DESK = "benchmark = 'desk'"
ADVICE = ("critic", "critic-result", "reflection", "oracle")
"""The arms that give advice. The protocol's main one is first, and the upper bound last."""


class Story(NamedTuple):
    run: str
    bisection: Bisection
    branch: str
    """The cell that saved the run."""
    arm: str
    step: int
    """The cell went on after this step."""


def story(store: "Store") -> Story:
    """A bisected run that advice saved. It is chosen by its outcome, so it is an anecdote.

    It prefers advice given just before the step that `bisect` blames, then the earliest arm in
    `ADVICE`, then a search that reached its confidence, and then the lowest task number.
    """
    bisected = store.branches(f"{DESK} AND parent IS NULL", labels={"bisect": None}).to_pylist()
    searches = {row["branch"]: bisection_of(store.events(row["branch"])) for row in bisected}
    stories = [
        Story(cell["run"], found, cell["branch"], cell["arm"], cell["step"])
        for cell in store.ledger(f"{DESK} AND branch LIKE '%/step%' AND delta > 0").to_pylist()
        if cell["arm"] in ADVICE and (found := searches.get(cell["run"]))
    ]
    return min(stories, key=_rank)


def _rank(story: Story) -> tuple[int, ...]:
    return (
        story.step != story.bisection.step - 1,
        ADVICE.index(story.arm),
        story.bisection.finding != "found",
        int(story.run.rpartition("-")[2]),
        -story.step,
    )
