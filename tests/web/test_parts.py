"""On a large store a page arrives with what is ready, and its slow parts follow."""

import html
import math
import re
import threading

import pytest

from tests.support import on, run_of
from tests.web import samples
from tests.web.browsing import visiting
from tests.web.reading import names, rows, words
from tracestore.errors import StoreError
from tracestore.query.search_index import indexed_to
from tracestore.web import cache, searches, summary
from tracestore.web.listener import address_of, listen, server_for
from tracestore.web.pages import patience, visit
from tracestore.web.server import application

BROWSER = {"accept": "text/html"}
PARTIAL = 'data-partial="true"'


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(visit, "_PART_SECONDS", 0.02)
    monkeypatch.setattr(patience, "_SECONDS", 60)


@pytest.fixture
def hold(monkeypatch):
    """Makes a function wait until the event that it gives is set."""
    gates = []

    def held(module, name):
        gates.append(gate := threading.Event())
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a: gate.wait(60) and function(*a))
        return gate

    yield held
    for gate in gates:
        gate.set()


def until(client, address, text):
    return next(p for _ in range(3000) if text in (p := client.get(address, headers=BROWSER)).text)


def whole(client, address):
    return until(client, address, 'data-partial="false"')


@pytest.fixture
def address(filled):
    """Of a viewer in this process, whose work a test can hold up."""
    server = server_for(application(visit.Site(filled)))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield address_of("127.0.0.1", listener) + "/"
        server.should_exit = True
        thread.join()


@pytest.mark.both_databases
def test_a_study_arrives_part_by_part(client, hold):
    gates = [hold(summary, name) for name in ("read_trials", "summarize_cells", "compared")]
    first = client.get("/study?against=critic", headers=BROWSER)
    assert "books · reader Runs 2 Tasks 2 Runs that succeed 50%" in words(first.text)
    assert PARTIAL in first.text
    gates[0].set()
    counted = until(client, "/study?against=critic", "Coverage, recovery")
    assert "critic 75% 3 0 1" + " being worked out" * 4 in rows(counted)
    assert "Each arm against critic" in counted.text
    gates[1].set()
    assert PARTIAL in until(client, "/study", "+100.0").text
    gates[2].set()
    assert whole(client, "/study").text == client.get("/study").text
    assert "being worked out" not in client.get("/study").text


def test_a_chosen_comparison_catches_up_with_a_study_that_lagged(client, filled, monkeypatch):
    client.get("/study")
    filled.append(samples.continuation("lost", 3, "critic", 1))
    with monkeypatch.context() as slow:
        slow.setattr(cache, "_QUICK_SECONDS", -1)
        slow.setattr(cache, "_REST", math.inf)
        assert "rewind: left out 1 unpaired" not in client.get("/study?against=critic").text
    assert "rewind: left out 1 unpaired" in client.get("/study?against=critic").text


def test_a_part_that_fails_is_reported(client, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is gone.")

    monkeypatch.setattr(summary, "compared", fail)
    monkeypatch.setattr(visit, "_PART_SECONDS", 60)
    assert client.get("/study", headers=BROWSER).status_code == 503


def test_parts_fill_their_places_without_moving_the_others(browser, address, hold):
    gate = hold(summary, "summarize_cells")
    with visiting(browser, address) as page:
        page.goto("study")
        card = page.locator("[id^=steps-]", has_text="critic")
        card.evaluate("(each) => each.scrollIntoView({ block: 'center' })")
        card.locator("td").first.hover()
        gains = page.locator("[id^=gains-]", has_text="critic")
        before = round(card.bounding_box()["y"]), gains.bounding_box()["height"]
        gate.set()
        page.locator("body[data-partial=false]").wait_for()
        after = card.bounding_box()["y"], gains.bounding_box()["height"]
        assert after == pytest.approx(before, abs=1)
        assert not page.locator(".coming").count()


def test_without_scripts_the_whole_page_follows(browser, address, hold):
    gate = hold(summary, "compared")
    with visiting(browser, address, java_script_enabled=False) as page:
        page.on("request", lambda request: "whole=1" in request.url and gate.set())
        page.goto("study", wait_until="commit")
        page.wait_for_url("**/study?whole=1")
        assert "Each arm against rewind" in page.content()
        assert "being worked out" not in page.content()


@pytest.mark.both_databases
def test_a_large_store_shows_its_latest_runs_before_it_has_read_them_all(client, hold, monkeypatch):
    monkeypatch.setattr(visit, "LARGE", 0)
    gate = hold(visit, "catalog")
    first = client.get("/", headers=BROWSER)
    assert ("<h1>The latest 4 runs" in first.text, PARTIAL in first.text) == (True, True)
    gate.set()
    last = whole(client, "/")
    assert "<h1>4 runs" in last.text
    assert (names(first), rows(first)[1:]) == (names(last), rows(last)[1:])


@pytest.fixture
def haystack(filled):
    """Needles lie at both ends of more events than a search reads at once."""
    needle = {"kind": "action", "content": "a needle"}
    filled.append([*run_of("early", 0), *on("early", needle)])
    filled.append([*run_of("hay", 800), *run_of("late", 0), *on("late", needle)])
    return filled


def hits(page):
    return re.findall(r'<li id="h-\w+"><div class="head"><a [^>]*>(\w+)', page.text)


@pytest.mark.both_databases
def test_the_first_search_gives_hits_while_the_index_is_built(client, haystack, hold):
    gate = hold(searches, "catch_up")
    first = client.get("/search?q=needle", headers=BROWSER)
    assert hits(first) == ["early"]
    assert re.search(r"More hits may come. [1-9]\d% of the log", words(first.text))
    refresh = html.unescape(re.search('refresh" content="0; url=([^"]*)', first.text)[1])
    assert "No event holds" not in client.get("/search?q=absent", headers=BROWSER).text
    assert not hits(client.get("/search?q=needle&page=2", headers=BROWSER))
    haystack.retract("early")
    assert not hits(client.get("/search?q=needle", headers=BROWSER))
    haystack.retract("early", undo=True)
    gate.set()
    assert hits(client.get(refresh, headers=BROWSER)) == ["early", "late"]
    with haystack.eventlog.reader() as reader:
        assert indexed_to(reader.transaction)
    haystack.append(on("late", {"kind": "action", "content": "one more needle"}))
    assert hits(whole(client, "/search?q=needle")) == ["early", "late", "late"]


def test_a_store_that_cannot_be_indexed_is_searched_to_its_end(client, haystack, monkeypatch):
    monkeypatch.setattr(searches, "catch_up", lambda log: None)
    monkeypatch.setattr(visit, "_PART_SECONDS", 0.2)
    assert hits(whole(client, "/search?q=needle")) == ["early", "late"]


def test_hits_arrive_in_the_browser(browser, address, haystack, hold):
    gate = hold(searches, "catch_up")
    with visiting(browser, address) as page:
        page.goto("search?q=needle")
        page.get_by_text("More hits may come").wait_for()
        assert page.get_by_role("searchbox").count() == 1
        gate.set()
        page.get_by_role("link", name="late", exact=True).wait_for()
        page.locator("#coming").wait_for(state="detached")
