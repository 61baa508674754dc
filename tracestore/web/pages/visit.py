"""One request, and what its page may draw on."""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import HTMLResponse

from tracestore.api import Store
from tracestore.errors import InputError
from tracestore.vos.monitor import Monitors
from tracestore.web.cache import Cache
from tracestore.web.catalog import Catalog, catalog, latest
from tracestore.web.heatmap import arms_by_study
from tracestore.web.labels import Labels, all_labels
from tracestore.web.links import Links
from tracestore.web.render import render
from tracestore.web.searches import Searches
from tracestore.web.subagents import Family, family_of, is_stored
from tracestore.web.summary import Key, Summary, in_stages

_Value = TypeVar("_Value")

RUNS_A_PAGE = 30
LARGE = 20_000
"""In events."""
_PART_SECONDS = 0.8
"""How long a browser waits for the slow parts of a page, before it gets the others."""


@dataclass
class Site:
    store: Store
    monitors: Monitors | None = None
    figures: Cache = field(default_factory=Cache)
    answers: Cache = field(default_factory=Cache)
    """Kept apart, so that many searches do not push out what took long."""

    def __post_init__(self) -> None:
        self.searches = Searches(self.store)

    def position(self) -> int:
        """Where the log ends. It only grows, so this tells whether anything has changed."""
        with self.store.eventlog.reader() as reader:
            return reader.transaction.one("SELECT max(position) FROM log")[0] or 0

    def catalog(self, position: int) -> tuple[Catalog, int]:
        return self.figures.get("catalog", position, lambda: catalog(self.store))

    def front_page(
        self, position: int, deadline: float | None = None
    ) -> tuple[Catalog, int | None]:
        """The catalog, or on a large store at the deadline, its latest runs."""

        def stages() -> Iterator[Catalog]:
            if position > LARGE:
                yield latest(self.store, RUNS_A_PAGE)
            yield catalog(self.store)

        return self.figures.in_stages("catalog", position, stages, deadline)

    def studies(
        self, position: int, deadline: float | None = None
    ) -> tuple[list[Summary], int | None]:
        return self.figures.in_stages("studies", position, partial(in_stages, self.store), deadline)

    def labels(self, position: int) -> tuple[Labels, int]:
        return self.figures.get("labels", position, lambda: all_labels(self.store))

    def prepare(self, position: int) -> None:
        """Work out what the pages about the whole store need, in the order of a usual visit."""
        for figure in self.front_page, self.labels, self.family, self.arms, self.studies:
            self.figures.wait()  # What a reader has asked for goes first.
            figure(position)

    def family(self, position: int) -> Family:
        return self.figures.get("family", position, lambda: family_of(self.store))[0]

    def arms(self, position: int) -> dict[Key, list[str]]:
        return self.figures.get("arms", position, lambda: arms_by_study(self.store))[0]


class Visit:
    def __init__(self, site: Site, request: Request) -> None:
        self.site, self.store, self.request = site, site.store, request
        self.links = Links()
        self.position = 0
        """Where the log ended when the request came."""
        self.shown = 0
        """How much of the log the page shows. The browser asks again while there is more."""
        self.pinned: dict[str, object] = {}
        """What the page chose by itself. Updates ask for the same, so that it stays put."""
        self.is_partial = False
        """Whether parts of the page are still to come. The browser then asks again at once."""
        # Programs and live updates do not ask for HTML by name, and wait for the whole page.
        is_browser = "text/html" in request.headers.get("accept", "") and not self.text("whole")
        self.deadline = time.monotonic() + _PART_SECONDS if is_browser else None

    def text(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def required(self, name: str) -> str:
        if not self.text(name):
            raise InputError(f"this address lacks `{name}`. Start again from the list of runs.")
        return self.text(name)

    def reference(self, name: str) -> str:
        """Without the spaces that pasting brings, unless a branch's name has them."""
        given = self.required(name)
        if given == given.strip() or (
            is_stored(self.store, given.partition("@")[0]) and "@" not in given
        ):
            return given
        return given.strip()

    def whole(self, name: str, default: int = 1) -> int:
        try:
            return int(self.text(name) or default)
        except ValueError:
            raise InputError(f"`{name}` is a whole number, not {self.text(name)!r:.40}.") from None

    def answer(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        return self.site.answers.get(key, self.position, compute, fresh=True)[0]

    def figure(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """Like `answer`, but if that is slow an earlier one will do until the next update."""
        return self.part(self.site.answers.get(key, self.position, compute))

    def labels(self) -> Labels:
        return self.part(self.site.labels(self.position))

    def part(self, found: tuple[_Value, int | None]) -> _Value:
        """A value of the site's, with what its position says about the page."""
        value, position = found
        self.is_partial |= position is None
        self.shown = min(self.shown, position or 0)
        return value

    def is_retracted(self, name: str) -> bool:
        with self.store.eventlog.reader() as reader:
            return bool((branch := reader.branch(name)) and branch.state.hidden)

    def changed(self, **changes: object) -> str:
        """This page's address with some of its query changed."""
        return self.links.to(self.request.url.path, **{**self.request.query_params, **changes})

    def page(self, template: str, status: int = 200, **context: Any) -> HTMLResponse:
        name = self.store.eventlog.database.name
        html = render(template, visit=self, links=self.links, store_name=name, **context)
        return HTMLResponse(html, status)
