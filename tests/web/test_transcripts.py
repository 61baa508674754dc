"""How a transcript reads, and how a search leads into it."""

import base64
import html
import json
import re

import pytest

from tests.support import on, run_of
from tests.web import samples
from tests.web.reading import link_to, links, listed, rows, transcript, words
from tests.web.samples import call, result
from tracestore.live.world import MismatchError
from tracestore.web import display


@pytest.fixture
def shown(client, filled):
    """The page of a run of one step with these events."""

    def show(*events):
        filled.append([*run_of("one", 0), *on("one", {"kind": "action"}, *events)])
        return client.get("/branch?name=one")

    return show


def lines(page):
    found = re.findall(r'<span class="line (\w+)[^>]*>(.*?)\n</span>', page.text)
    return [(tone, re.sub("</?mark>", "", text)) for tone, text in found]


@pytest.mark.both_databases
def test_each_result_and_sub_agent_stands_with_its_call(client, filled):
    filled.append(samples.coding())
    page = client.get("/branch?name=coder")
    order = (
        "Task",
        "Sub-agent helper, 1 step",
        "page 1",
        "surveyed",
        "Edit",
        "edited",
        "make failed",
    )
    assert re.search(".*".join(order), words(transcript(page)))
    inner = client.get(link_to(page, "Open the sub-agent"))
    started = filled.log("coder")[3]["id"]
    assert link_to(inner, "Back to the call that started it").endswith(f"#e-{started[:12]}")
    assert "result of Bash make error" in words(client.get("/diff?a=coder&b=won").text)
    assert "helper" not in listed(client)
    assert listed(client, subagents=1) == ["helper"]


@pytest.mark.filterwarnings("ignore:too few tasks")
def test_a_sub_agent_that_a_label_names_is_linked_only_if_it_is_stored(client, filled, shown):
    note = {"kind": "annotation", "target": "one@1", "labels": {"subagent": "one.agent"}}
    page = shown(call("a", "Agent"), result("a", "ok"), note, {"kind": "action"})
    assert "one.agent, whose log is not in this store" in words(page.text)
    assert not [address for address in links(page) if "one.agent" in address]
    before = filled.summary(by=None)["runs"]
    filled.append(run_of("one.agent", 1, meta={"parent_run": "one"}))
    assert "Sub-agent one.agent" in words(client.get("/branch?name=one").text)
    back = link_to(client.get("/branch?name=one.agent"), "Back to the call that started it")
    assert back.endswith(filled.log("one")[3]["id"][:12])
    assert filled.summary(by=None)["runs"] == before


SWAP = [("removed", "n = 1"), ("added", "n = 2"), ("kept", "end")]
PATCH = "*** Begin Patch\n-n = 1\n+n = 2"
AS_LOGGED = [("heading", "*** Begin Patch"), ("removed", "-n = 1"), ("added", "+n = 2")]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"old_string": "n = 1\nend", "new_string": "n = 2\nend"}, SWAP),
        ('{"old_str": "n = 1\\nend", "new_str": "n = 2\\nend"}', SWAP),
        ({"edits": [{"oldText": "n = 1\nend", "newText": "n = 2\nend"}] * 2}, SWAP * 2),
        ({"old_string": "<b>", "new_string": ""}, [("removed", "&lt;b&gt;")]),
        (PATCH, AS_LOGGED),
        ({"command": ["apply_patch", PATCH]}, [("kept", "apply_patch"), *AS_LOGGED]),
    ],
)
def test_an_edit_is_a_diff(shown, args, expected):
    assert lines(shown(call("a", "edit") | {"args": args})) == expected


def test_json_is_coloured_and_keeps_every_character(shown):
    seats, found = [{"seat": "1A" * 50}, {"seat": "2B"}], '[{"price":5, "to": "<b>"}]'
    page = shown(call("a", "book", seats=seats), result("a", found))
    texts = re.findall('<div class="text code">(.*?)</div>', page.text, re.S)
    assert ['class="tk"' in text for text in texts] == [True, True]
    argument, output = (html.unescape(re.sub("<.*?>", "", text)) for text in texts)
    assert (json.loads(f"[{argument}]"), output) == (seats, found)


def test_long_output_can_be_read_to_its_end(client, shown):
    output = [f"line {number}" for number in range(30_000)]
    page = shown(call("a", "make"), result("a", "\n".join(output)))
    assert "line 29999" in page.text
    assert "line 15000" not in page.text
    read, address = [], link_to(page, "Read the whole text")
    while address:
        part = client.get(address).text
        read += re.findall(r"line \d+", part)
        following = re.search(r'href="([^"]*)"[^>]* rel="next"', part)
        address = following and following[1]
    assert read == output


@pytest.mark.parametrize(
    "event",
    [
        result("a", "filler\n" * 9000 + "a \x1b[1mrare\x1b[0m\nbird" + "\nfiller" * 9000),
        {"kind": "action", "reasoning": "filler\n" * 30 + "a rare bird"},
        call("b", "sh", command="filler\n" * 30 + "echo rare bird"),
        call("b", "edit", old_string="x\n" * 50 + "rare\nbird", new_string="x\n" * 50),
        {"kind": "annotation", "target": "long@200", "labels": {"why": "x\n" * 99 + "rare bird"}},
    ],
)
def test_a_hit_opens_on_its_match(client, filled, event):
    filled.append([*run_of("long", 200), *on("long", call("a", "x"), event)])
    address = link_to(client.get("/search", params={"q": "RARE bird "}), "long")
    page = client.get(address).text
    assert address.endswith("#match")
    marks = re.findall(r'<mark[^>]*class="hit[^>]*>(.*?)</mark>', page, re.S)
    assert (" ".join(marks).split(), page.count('id="match"')) == (["rare", "bird"], 1)
    assert re.search(r'<details class="more"( open)', page.partition('id="match"')[2])
    assert '<details class="reasoning">' not in page


def test_a_hit_in_the_logs_own_spelling_is_marked_too(client):
    page = client.get(link_to(client.get("/search", params={"q": "read {"}), "lost"))
    assert '<mark id="match" class="hit match">read {</mark>' in page.text


def test_bookkeeping_is_folded_and_labels_are_tags(shown):
    plan = {"vos_plan": {"arms": {}}}
    notes = [
        ("one@e0", plan),
        ("one@e0", {"vos_plan": {"arms": {}, "batch": 2}}),
        ("one@1", {"cause": "slip"}),
    ]
    page = shown(*({"kind": "annotation", "target": at, "labels": each} for at, each in notes))
    assert page.text.count('<details class="reasoning"><summary>The plan by which') == 1
    assert page.text.count("<dt>vos_plan</dt>") == 2
    assert link_to(page, "cause: slip") == "/labels?name=cause&value=slip"


def test_an_errored_draw_shows_the_two_texts(filled, shown):
    logged, given = "it's 3 files\nin <all>", "it's 4 files\nin <all>"
    event = filled.show("won")
    fault = MismatchError(event, f"the log has {logged!r} and the environment gave {given!r}")
    page = shown({"kind": "outcome", "score": None, "meta": {"error": str(fault)}})
    assert "the log it's 3 files in <all> the replay it's 4 files in <all>" in words(page.text)
    assert re.findall("<mark>(.*?)</mark>", page.text) == ["3", "4"]


def test_a_comparison_tells_pictures_apart_and_says_what_is_retracted(client, filled):
    for name in "a", "b":
        url = f"data:image/png;base64,{base64.b64encode(samples.png() + name.encode()).decode()}"
        shot = result("x", [{"type": "image_url", "image_url": {"url": url}}])
        filled.append([*run_of(name, 0), *on(name, {"kind": "action"}, call("x", "look"), shot)])
    page = client.get("/diff", params={"a": "a", "b": "b "})
    assert re.findall(r'class="pair (same|changed)', page.text)[-2:] == ["same", "changed"]
    assert "is retracted" not in page.text
    filled.retract("b")
    for address in "/diff?a=a&b=b", "/diff?a=b@1&b=a", "/event/b@1":
        assert "b, or a branch that it continues, is retracted" in client.get(address).text


def test_no_number_is_rounded_across_a_line(client, filled):
    filled.append([*run_of("near", 2, 0.9996), *samples.continuation("near", 1, "critic", 0.9956)])
    page = client.get("/branch?name=near")
    assert "failed, score 0.9996" in words(page.text)
    assert any(row.startswith("critic \N{MINUS SIGN}.004") for row in rows(page))
    shown = display.percent(0.9996), display.signed(0.001), display.brief(0.999)
    assert shown == ("99.96%", "+0.001", "+.99")
    assert (display.p_value(0.04996), display.number(999.7)) == ("0.04996", "1,000")


def test_advice_says_how_it_was_delivered_and_a_takeover_who_chose_it(shown):
    advice, chosen = {"kind": "steering", "content": "Slower."}, {"mechanism": "big", "value": 0.25}
    page = shown(
        {"kind": "action"},
        call("x", "look", path="a.txt"),
        result("x", "Seen."),
        advice | {"meta": {"deliver": "result", "saw": "workspace"}},
        {"kind": "action", "model": "large", "meta": {"takeover": {"model": "stronger"} | chosen}},
        advice | {"meta": {"deliver": "user", "asked": "result"}},
    )
    text = words(transcript(page))
    assert "steering appended to the result of look a.txt it saw the workspace" in text
    assert "acted for the agent the monitor chose big, predicting +0.250 large" in text
    assert "as user, since there was no result" in text
    assert re.findall('<i class="mark">(.*?)<', page.text) == ["steered", "takeover"]


def test_a_line_of_many_pages_is_one_line(client, filled):
    text = "first\n" + "x" * 300_000 + "\nlast"
    filled.append([*run_of("wide", 0), *on("wide", {"kind": "action", "content": text})])
    pages = (client.get("/event/wide/text", params={"page": n}).text for n in (1, 2, 3))
    places = [re.search("<span>(Line.*?)</span>", page)[1] for page in pages]
    assert places == ["Lines 1 to 2 of 3", "Line 2 of 3", "Lines 2 to 3 of 3"]


def test_a_takeover_that_does_the_same_differs_and_an_errored_draw_has_no_empty_map(client, filled):
    filled.append(run := run_of("plain", 2, 0))
    taken = [e for e in run if e["kind"] == "action"][1] | {"meta": {"takeover": {"model": "big"}}}
    opening = {"kind": "continuation", "from": "plain@1", "arm": "takeover"}
    filled.append(
        on("taken", opening, taken | {"branch": "taken"}, {"kind": "outcome", "score": None})
    )
    page = client.get("/diff?a=plain&b=taken").text
    assert re.findall(r'class="pair (\w+) starts', page) == ["changed"]
    assert 'class="grid' not in page
