"""The viewer and the report in Chromium. Any console error or stray request fails a test."""

import json
from urllib.parse import urlencode

import pytest

from tests.support import on, run_of
from tests.web import samples
from tests.web.browsing import LAPTOP, open_page, serving, visiting
from tests.web.samples import MARKUP, ODD_NAME
from tracestore import Store, web

PHONE = {"width": 360, "height": 740}
PAGES = [
    "",
    "study",
    "agents",
    "labels",
    "task?name=t0&benchmark=quiz",
    "branch?name=coder",
    "branch?name=old-1",
    "event/coder@c2/text",
    "search?q=index",
    "branch?name=lost",
    "branch?name=program/ARG",
    "diff?a=lost&b=lost/2-critic-1",
    "event/lost@c2",
    f"branch?{urlencode({'name': ODD_NAME})}",
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The store, and the address that `tracestore serve` printed for it."""
    path = tmp_path_factory.mktemp("viewer") / "store.db"
    with Store(path) as store:
        store.append([*samples.coding(), *samples.rivals(), *samples.everything()])
        store.append(samples.bisected("old-1", 3, 2))
        with serving(path) as address:
            yield store, address


@pytest.fixture
def page(browser, served):
    with visiting(browser, served[1]) as page:
        yield page


def violations(page):
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    return [(each["id"], [node["html"][:150] for node in each["nodes"][:3]]) for each in found]


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText")


def tab_to(page, start):
    for _ in range(60):
        page.keyboard.press("Tab")
        if focused(page).startswith(start):
            return
    pytest.fail(f"the Tab key never reaches {start!r}")


def enter(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_from_the_runs_to_a_cell_to_the_comparison_to_the_prefix(page, served):
    page.goto("")
    page.get_by_role("link", name="lost", exact=True).click()
    page.get_by_role("link", name="critic after step 2: +0.50").click()
    page.get_by_text("Try the index, says the critic.").wait_for()
    page.get_by_role("link", name="Replay the shared prefix").click()
    with page.expect_navigation():
        page.get_by_role("link", name="Anthropic").click()
    expected = served[0].replay("lost@2").messages("anthropic")
    assert json.loads(page.locator("#prefix").inner_text()) == expected
    page.get_by_role("button", name="Copy: Replay").click()
    page.get_by_role("button").get_by_text("Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.endswith(f"replay {served[0].resolve('lost@2')[:16]} --as anthropic")


def test_the_same_way_by_keyboard_alone(page):
    open_page(page, "?benchmark=books")
    tab_to(page, "lost")
    enter(page)
    tab_to(page, "critic after step 1")
    for key, cell in ("ArrowDown", "rewind after step 1"), ("ArrowRight", "rewind after step 2"):
        page.keyboard.press(key)
        assert focused(page).startswith(cell)
    page.keyboard.press("ArrowUp")
    enter(page)
    assert page.locator("h1").inner_text() == "critic after step 2"
    tab_to(page, "Replay the shared prefix")
    enter(page)
    assert "page 2" in page.locator("#prefix").inner_text()
    page.keyboard.type("/index")
    enter(page)
    page.locator(".hits").wait_for()
    assert page.locator(".hits li").count() == 4


@pytest.mark.parametrize(("scheme", "size"), [("light", LAPTOP), ("dark", PHONE)])
def test_pages_are_accessible_and_fit_the_screen(page, scheme, size):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    found = {}
    for address in PAGES:
        open_page(page, address)
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        too_wide = page.evaluate("document.documentElement.scrollWidth") > size["width"]
        plots = [each.bounding_box() for each in page.locator("svg.interval").all()]
        is_cut = any(box["x"] + box["width"] > size["width"] - 20 for box in plots)
        found[address] = violations(page) + ["too wide"] * too_wide + ["a plot is cut"] * is_cut
    assert found == dict.fromkeys(PAGES, [])  # noqa: RUF024 (nothing changes the list)


def test_markup_in_a_log_stays_text(page):
    fork = f"{ODD_NAME}/fork"
    for path, query in [
        ("branch", {"name": fork}),
        ("diff", {"a": ODD_NAME, "b": fork}),
        ("go", {"ref": f"{ODD_NAME}@1"}),
        ("branch", {"name": ODD_NAME}),
    ]:
        page.goto(f"{path}?{urlencode(query)}")
        assert f"{MARKUP}nul\\u0000 half\\ud83d reversed\\u202e" in page.inner_text("main")
        assert page.evaluate("[window.ran, document.scripts.length]") == [None, 1]
    picture = page.locator("main img")
    assert picture.evaluate("async (each) => (await each.decode(), each.naturalWidth)") == 3


def test_long_results_fold(page):
    page.goto(f"branch?{urlencode({'name': ODD_NAME})}")
    result = page.locator(".observation .text").first
    folded = result.bounding_box()["height"]
    page.get_by_text("Show all 30 lines").first.click()
    assert result.bounding_box()["height"] > 3 * folded


def in_sight(locator):
    box = locator.bounding_box()
    return -1 <= box["y"] < LAPTOP["height"] - 10


def test_keys_move_by_step_and_to_errors_across_the_pages_of_a_long_run(page, served):
    events = run_of("thousand", 1000)
    for step in 2, 900:
        events[1 + 3 * step]["error"] = True
    served[0].append(events)
    page.goto("branch?name=thousand")
    here = page.locator("#outline [aria-current] b")
    for key, step in zip("jjjkeeEjeEk", [1, 2, 3, 2, 2, 900, 2, 3, 900, 2, 1], strict=True):
        page.keyboard.press(key)
        here.get_by_text(str(step), exact=True).wait_for()
        assert in_sight(page.locator(".observation:target" if key in "eE" else f"#step-{step}"))
        # Firefox does this by itself.
        page.evaluate("new Promise(requestAnimationFrame).then(() => scrollBy(0, 1))")
    page.get_by_label("Go to", exact=True).fill("999")
    enter(page)
    for step in 999, 1000:
        here.get_by_text(str(step), exact=True).wait_for()
        assert in_sight(page.locator(f"#step-{step}"))
        page.keyboard.press("j")


def test_text_copied_from_the_page_is_found_and_opens_on_its_match(page, served):
    output = "filler\n" * 200 + "\x1b[31mlinker\x1b[0m gave up \r\n  on libfoo"
    served[0].append([*run_of("built", 1)[:-1], *on("built", samples.result("c1", output))])
    page.goto("branch?name=built")
    copied = page.locator(".observation .text").text_content().partition("filler\nlinker")
    page.locator("#search").focus()
    page.keyboard.insert_text(f"linker{copied[2]} ")
    enter(page)
    page.get_by_role("link", name="built").click()
    assert page.locator("#match").inner_text().endswith("on libfoo")
    page.wait_for_load_state()
    assert in_sight(page.locator("#match"))


@pytest.mark.parametrize("line", ["שלום Python עולם", "Python שלום עולם", "مرحبا Python عالم"])
def test_right_to_left_text_reads_from_the_right(page, served, line):
    name = f"rtl-{line.replace(' ', '-')}"
    served[0].append([*run_of(name, 0), *on(name, {"kind": "action", "content": line})])
    page.goto(f"branch?{urlencode({'name': name})}")
    lefts = page.locator(".action .text").evaluate(
        """(text) => [...text.lastChild.data.matchAll(/\\S+/g)].map(({ index }) => {
            const letter = new Range();
            letter.setStart(text.lastChild, index);
            letter.setEnd(text.lastChild, index + 1);
            return letter.getBoundingClientRect().left;
        })"""
    )
    assert (len(lefts), lefts) == (3, sorted(lefts, reverse=True))


@pytest.mark.parametrize("width", [1366, 390])
def test_a_tasks_runs_stand_side_by_side_at_their_full_length(page, served, width):
    for name in "ab":
        served[0].append(run_of(f"abreast-{width}-{name}", 30, task=f"abreast-{width}"))
    page.set_viewport_size({"width": width, "height": 800})
    open_page(page, f"task?name=abreast-{width}")
    first, second = (card.bounding_box() for card in page.locator(".attempts .card").all())
    assert (first["y"], first["height"]) == (second["y"], second["height"])


def test_new_events_appear_and_the_reader_keeps_their_place(page, served):
    store = served[0]
    store.append(run_of("growing", 3, **samples.STUDY))
    store.append(samples.continuation("growing", 1, "rewind", 0))
    page.goto("branch?name=growing")
    page.get_by_text("Its tree").click()
    store.append([{"branch": "growing", "kind": "outcome", "score": 0}])
    store.append(samples.continuation("growing", 2, "rewind", 1))
    page.get_by_role("link", name="rewind after step 2: +1.00").wait_for()
    assert page.locator(".entry.outcome").is_visible()
    assert page.locator(".tree").is_visible()
    assert focused(page) == "Its tree: 2 continuations"


def test_the_report_works_from_one_file(page, served, tmp_path):
    web.report(served[0], tmp_path / "study.html", where="task <> 'read' AND task NOT LIKE 't_'")
    page.goto((tmp_path / "study.html").as_uri())
    assert not violations(page)
    page.get_by_role("link", name="lost", exact=True).click()
    assert not page.get_by_role("heading", name="books · reader").is_visible()
    page.get_by_role("link", name="critic after step 2: +0.50").click()
    assert "Try the index, says the critic." in page.inner_text("main")
    assert not violations(page)
    page.get_by_role("banner").get_by_role("link", name="Runs").click()
    page.get_by_role("link", name=ODD_NAME, exact=True).click()
    assert MARKUP in page.inner_text("main")
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 0]
