"""Time each page of the viewer on two stores, and a 5,000-event branch in Chromium.

    python -m benchmarks.viewer SMALL.db LARGE.db [--repeats 15] [--search] [--no-browser]

The large store should hold the same steering study as the small one, with ten times its runs, so
that a page shows the same things on both. Pages are requested in this process. A first visit is to
a viewer that has worked nothing out yet, on the large store. A page may arrive before its slow
parts, so the last of those is timed too. Modules and templates have been loaded by then. Two
pages are also asked of a new `serve` process, as it starts. `--search` builds the large store's
search index anew for each of two searches: one with many hits, and one that finds none.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import httpx2
from starlette.testclient import TestClient

from benchmarks.study import Study
from benchmarks.timing import Cost, interleave, time_each
from tracestore import Store
from tracestore.web import report
from tracestore.web.pages.visit import Site
from tracestore.web.server import application

LONG_STEPS, REPORT_STEPS = 1666, 1000
PARTIAL = 'data-partial="true"'
QUIET = "--disable-quic --no-first-run --disable-background-networking --disable-component-update"
WATCH_STALLS = """
    window.stalls = [];
    new PerformanceObserver((list) => stalls.push(...list.getEntries().map((e) => e.duration)))
        .observe({ type: "longtask", buffered: true });
"""


def pages(store: Store, search: bool) -> dict[str, Callable[[int], str]]:
    """Each page's address, by round. A query that changes with the round is never cached."""
    fork = store.ledger("step = 3", limit=1).to_pylist()[0]
    run, branch, id = fork["run"], fork["branch"], store.resolve(fork["branch"])
    found: dict[str, Callable[[int], str]] = {
        "runs": lambda n: "/",
        "runs, newly filtered and sorted": lambda n: f"/?sort=-best&result=failed&q={'+' * n}",
        "run": lambda n: f"/branch?{urlencode({'name': run})}",
        "branch": lambda n: f"/branch?{urlencode({'name': branch})}",
        "comparison": lambda n: f"/diff?{urlencode({'a': run, 'b': branch})}",
        "event": lambda n: f"/event/{id}",
        "task": lambda n: (
            f"/task?{urlencode({'name': fork['task'], 'benchmark': fork['benchmark']})}"
        ),
        "agents": lambda n: "/agents",
        "labels": lambda n: "/labels",
        "study": lambda n: "/study",
        "unknown ID": lambda n: f"/event/{'0' * 16}",
    }
    if search:
        words = list(dict.fromkeys(store.log(run)[1]["content"].split()))
        found["search for a word"] = lambda n: f"/search?{urlencode({'q': f' {words[n]} '})}"
        found["search in vain"] = lambda n: f"/search?q=nowhere{n}"
    return found


def viewer(store: Store) -> TestClient:
    return TestClient(application(Site(store)), base_url="http://localhost")


def visit(client: httpx2.Client, address: str) -> tuple[Cost, Cost]:
    """Until a browser has a page, and until it has that page's last part.

    A notice to wait is no page. Like the viewer's script, it asks again at once for what it lacks.
    """

    def ask_until(is_enough: Callable[[str], bool], text: str = "data-waiting") -> str:
        while "data-waiting" in text or not is_enough(text):
            text = client.get(address, headers={"accept": "text/html"}).text
        return text

    first, (text,) = time_each(ask_until, [bool])
    rest, _ = time_each(partial(ask_until, lambda text: PARTIAL not in text), [text])
    return first, Cost(first.wall + rest.wall, first.cpu + rest.cpu)


def first_visit(store: Store, address: str) -> tuple[Cost, Cost]:
    costs = visit(viewer(store), address)
    for thread in threading.enumerate():  # What it left running would slow the next visit.
        if thread is not threading.current_thread() and not isinstance(thread, threading.Timer):
            thread.join()
    return costs


def drop_search_index(store: Store) -> None:
    with store.eventlog.locked() as transaction:
        transaction.execute("DROP TABLE IF EXISTS search_segments")


def compare(paths: list[Path], repeats: int, search: bool) -> None:
    stores = [Store(path) for path in paths]
    clients = [viewer(store) for store in stores]
    print(
        "| Page | Small, ms | Large, ms | Ratio | CPU ratio "
        "| First visit: the page, s (CPU) | Its last part, s (CPU) |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, address in pages(stores[0], search).items():

        def measure(side: int, number: int, address: Callable[[int], str] = address) -> Cost:
            cost, (page,) = time_each(clients[side].get, [address(number)])
            if page.status_code != (404 if "0" * 16 in address(number) else 200):
                sys.exit(f"{address(number)} gave {page.status_code} on {paths[side]}")
            return cost

        measure(0, repeats)  # It loads the page's modules and templates.
        if name.startswith("search"):
            drop_search_index(stores[1])
        costs = first_visit(stores[1], address(repeats))
        first = " | ".join(f"{cost.wall:.2f} ({cost.cpu:.2f})" for cost in costs)
        measure(1, repeats)
        samples = interleave((0, 1), repeats, measure)
        small, large = samples[0].median, samples[1].median
        ratio = large.over(small)
        print(
            f"| {name} | {1000 * small.wall:.1f} | {1000 * large.wall:.1f} | {ratio.wall:.2f} "
            f"| {ratio.cpu:.2f} | {first} |",
            flush=True,
        )


@contextmanager
def serving(path: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "tracestore", "--store", str(path), "serve", "--port", "0"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        assert server.stdout
        yield server.stdout.readline().strip()
    finally:
        server.terminate()
        server.wait()


def visit_new_servers(path: Path) -> None:
    """A page that is asked for as soon as the address is printed competes with the start-up."""
    print("\nA new `serve`, and a visit from the moment that it prints its address:")
    client = httpx2.Client(timeout=None, trust_env=False)
    for page in "", "study":
        started = time.monotonic()
        with serving(path) as address:
            ready = time.monotonic() - started
            first, last = visit(client, address + page)
        print(
            f"- it starts in {ready:.2f} s, /{page} comes {first.wall:.2f} s later, "
            f"and its last part {last.wall:.2f} s into the visit"
        )


def open_long_branch(folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    with Store(path := folder / "long.db") as store:
        events = len(store.append(Study().run("long", LONG_STEPS)))
    with serving(path) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )
        page = browser.new_page()
        page.set_default_timeout(300_000)
        page.add_init_script(WATCH_STALLS)
        page.goto(address)
        print(f"\nA branch of {events:,} events, in Chromium:")
        for view in "branch?name=long", "branch?name=long&step=1600", "event/long":
            page.goto(address + view)
            loaded = page.evaluate("performance.getEntriesByType('navigation')[0].duration")
            page.wait_for_timeout(500)
            stall = page.evaluate("Math.max(50, ...stalls)")
            print(f"- /{view}: loaded in {loaded:.0f} ms; no task took over {stall:.0f} ms")


def write_long_report(folder: Path) -> None:
    """A run of 1,000 steps, with a continuation of one step after each."""
    run = list(Study().run("long", REPORT_STEPS))
    with Store(folder / "forked.db") as store:
        store.append(run)
        for step in range(1, REPORT_STEPS):
            opening = {"kind": "continuation", "from": f"long@{step}", "arm": "critic"}
            events = (
                opening,
                *run[3 + 3 * step : 6 + 3 * step],
                {"kind": "outcome", "score": step % 2},
            )
            store.append([event | {"branch": f"long/{step}"} for event in events])
        cost, _ = time_each(partial(report, store), [folder / "report.html"])
    print(
        f"\nA report of a run forked at each of {REPORT_STEPS:,} steps: "
        f"{cost.wall:.1f} s ({cost.cpu:.1f} CPU)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs=2, type=Path)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--search", action="store_true")
    parser.add_argument("--no-browser", action="store_true")
    options = parser.parse_args()
    compare(options.stores, options.repeats, options.search)
    visit_new_servers(options.stores[1])
    with tempfile.TemporaryDirectory() as folder:
        write_long_report(Path(folder))
        if not options.no_browser:
            open_long_branch(Path(folder))


if __name__ == "__main__":
    main()
