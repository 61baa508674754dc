import html
import json
import re
import shlex
import threading
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests.support import on, run_of
from tests.web.reading import link_to, links, listed, names, rows, words
from tests.web.samples import ODD_NAME, coding, continuation, png
from tracestore.errors import InputError
from tracestore.query.trials import Trials
from tracestore.vos import Monitors
from tracestore.web import cache
from tracestore.web.heatmap import Grid


def test_every_link_leads_to_a_page_and_none_changes_the_log(client, filled):
    digest, waiting, seen = filled.digest(), ["/", "/search?q=script"], set()
    while waiting:
        address = waiting.pop()
        # Each combination of a page's options would be a page of its own.
        kind = (
            address if address.startswith(("/branch", "/diff")) else re.sub("=[^&]*", "", address)
        )
        if (kind := re.sub("&(at|step)=.*", "", kind)) not in seen:
            seen.add(kind)
            page = client.get(address)
            assert page.status_code == 200, address
            if "html" in page.headers["content-type"] and "&repair" not in address:
                assert "<script>" not in page.text
                assert not re.search("[\x00\u202e]", page.text), address
                waiting += links(page)
    assert len(seen) > 100
    assert filled.digest() == digest


@pytest.mark.both_databases
def test_the_heat_map_tells_zero_from_unmeasured_and_errored(client):
    page = client.get("/branch?name=lost")
    assert "critic 0 +.5 not measured the run has ended" in rows(page)
    assert "rewind +1 0 ? the run has ended" in rows(page)
    assert "p_true 0.1 0.9 0.5 0.1" in rows(page)
    # Of the cell's two draws, the link leads to the one that explains its colour.
    assert "/diff?a=lost&b=lost%2F2-critic-1" in links(page)
    net = rows(client.get("/branch?name=lost&net=1"))
    assert "critic \N{MINUS SIGN}1 +.5 not measured the run has ended" in net


@pytest.mark.both_databases
def test_runs_are_filtered_sorted_and_paged(client, filled):
    assert listed(client) == [ODD_NAME, "program", "won", "lost"]
    assert listed(client, benchmark="books", sort="-steps") == ["lost", "won"]
    assert listed(client, result="succeeded") == listed(client, q="EASY") == ["won"]
    assert listed(client, where="steps > 3") == ["lost"]
    assert listed(client, sort="worst")[0] == "won"
    filled.append(event for n in range(31) for event in run_of(f"new-{n:02}", 0))
    assert listed(client, q="new", sort="branch", page=2) == ["new-30"]


@pytest.mark.both_databases
def test_the_study_shows_the_figures_of_the_library(client):
    found = rows(client.get("/study"))
    minus = "\N{MINUS SIGN}"
    means = f"critic 75% 3 0 1 25% {minus}25.0 100% +100.0"
    assert means in found
    (gain,) = [
        row for row in found if row.endswith(f"{minus}0.167 95% interval {minus}8.108 to 7.775")
    ]
    assert gain.startswith(f"critic {minus}0.500 95% interval")
    (paired,) = [row for row in found if row.startswith(f"critic {minus}0.500 {minus}")]
    assert paired.endswith(f"{minus}1.000 {minus}0.250 0.500 0.500 3 1 2 0 0")
    assert any("Recovery Net recovery Harm Net harm" in row for row in found)
    assert "ARG ARG 100% 1 1 0 1 0" in " ".join(found)
    assert "Each arm against critic" in client.get("/study?against=critic").text


def test_only_a_steered_run_is_tagged_with_its_arm(client, filled):
    filled.append([*run_of("plain", 1, arm="none"), *run_of("steered", 1, arm="vos")])
    assert re.findall(r'class="tag">(.*?)<', client.get("/").text) == ["vos"]


def test_a_long_list_of_absent_signals_is_cut(filled):
    monitor = SimpleNamespace(signals=list("abcde"))
    grid = Grid("won", 2)
    with patch.object(filled, "vos_values", side_effect=InputError("absent")):
        grid.add_signals(filled, Monitors([monitor]))
    assert grid.caveats == ["the monitor needs signals that are absent: a, b, c and 2 more."]


def test_a_branch_folds_its_prefix_and_marks_its_edits(client):
    page = client.get("/branch?name=program/ARG").text
    assert '<details class="card inherited"><summary>3 events inherited from program' in page
    assert "granted ARG, realized ARG" in page
    assert "was path 1.csv limit 5 now path fixed.txt limit 5" in words(page)
    assert "read by the workflow cancelled" in words(client.get("/branch?name=program/FULL").text)


@pytest.mark.both_databases
def test_a_comparison_starts_where_they_part_and_marks_changed_arguments(client):
    page = client.get("/diff?a=lost&b=lost/2-critic-1")
    assert "Score 0 1 +1.00" in rows(page)
    sides = page.text.partition('class="sides"')[2]
    assert "thought 2" not in sides
    assert re.findall(r'changed">(\d+)<', sides) == ["3", "99"]


@pytest.mark.parametrize("format", ["openai", "anthropic", "responses", "atif"])
def test_the_prefix_and_the_command_give_exactly_the_replay(client, filled, cli, format):
    id = filled.resolve(f"{ODD_NAME}@2")
    expected = filled.replay(id).messages(format)
    page = client.get(f"/event/{id}?as={format}").text
    shown = re.search(r'<pre id="prefix".*?>(.*?)</pre>', page, re.S)[1]
    assert json.loads(html.unescape(re.sub(r"<[^>]+>", "", shown))) == expected
    assert client.get(f"/event/{id}/prefix.json?as={format}").json() == expected
    command = html.unescape(re.search(r'id="command-1">(.*?)<', page)[1])
    assert cli(*shlex.split(command)[1:]).json == expected


def test_a_gap_in_the_prefix_is_shown_with_its_repair(client):
    assert "The prefix ends before the result of call" in client.get("/event/lost@c2").text
    assert 'class="notice"' not in client.get("/event/lost@c2?repair=1").text


def test_only_pictures_that_the_log_holds_are_shown(client):
    page = client.get("/branch", params={"name": ODD_NAME})
    (picture,) = [address for address in links(page) if "/picture/" in address]
    assert client.get(picture).content == png()
    assert "[image: http://localhost/fetched]" in page.text
    assert client.get(picture[:-1] + "1").status_code == 404


@pytest.mark.both_databases
def test_search_finds_text_and_references(client, filled):
    page = client.get("/search?q=THE+INDEX&kind=steering")
    assert page.text.count(">the index</mark>") == 4
    assert "This names a place" in client.get(f"/search?q={filled.resolve('won')[:8]}").text
    assert "No event holds this text" in client.get("/search?q=absent").text


@pytest.mark.both_databases
def test_mistakes_get_a_page_that_helps(client, filled):
    near = filled.resolve("won")
    wrong = near[:11] + ("0" if near[11] != "0" else "1")
    for address, status, help in [
        (f"/event/{wrong}", 404, near),
        ("/branch?name=lots", 404, "Did you mean lost?"),
        ("/branch?name=%00", 404, "no branch"),
        ("/diff?a=lost&b=lost@9", 404, "lost@0 to lost@4"),
        ("/nowhere", 404, "list of runs"),
        ("/diff?a=lost", 400, "lacks b ."),
        ("/event/lost@1?as=yaml", 400, "openai, anthropic"),
        ("/?page=two", 400, "whole number"),
        ("/?sort=scor", 400, "Did you mean score?"),
        ("/?where=stepz>1", 400, "Did you mean steps?"),
        ("/search?q=a&kind=cal", 400, "Did you mean call?"),
    ]:
        page = client.get(address)
        assert (page.status_code, help in words(page.text)) == (status, True), address


def test_a_long_branch_comes_in_pages_and_a_huge_result_in_part(client, filled):
    filled.append(run_of("long", 300))
    filled.append(on("long", {"kind": "observation", "content": "x" * 3_000_000}))
    assert client.get("/branch?name=long").text.count('class="entry call') == 74
    assert 'id="step-150"' in client.get("/branch?name=long&step=150").text
    last = client.get(f"/branch?name=long&at={filled.resolve('long')}")
    assert "2,980,000 characters left out" in last.text
    assert len(last.text) < 100_000
    assert len(client.get("/event/long/fields.json").json()["content"]) == 3_000_000


def test_what_is_erased_or_retracted_leaves_the_pages(client, filled):
    assert "thought 4</mark>" in client.get("/search?q=thought 4&kind=action").text
    filled.erase(filled.log("lost")[-3]["id"])
    filled.retract("lost/3-rewind-0")
    assert "thought 4</mark>" not in client.get("/search?q=thought 4&kind=action").text
    assert "thought 4" not in client.get("/branch?name=lost").text
    assert "is retracted" in client.get("/branch?name=lost/3-rewind-0").text


def test_study_wide_figures_are_computed_once_for_each_position(client, filled, monkeypatch):
    calls, read = [], Trials.read
    monkeypatch.setattr(Trials, "read", lambda *a: calls.append(a) or read(*a))
    assert client.get("/study").text == client.get("/study").text
    assert "Each arm against critic" in client.get("/study?against=critic").text
    assert len(calls) == 1
    filled.append(continuation("lost", 3, "critic", 1))
    assert "critic 100% 4 0 0" in words(client.get("/study").text)


def test_slow_figures_are_redone_behind_the_page(monkeypatch):
    monkeypatch.setattr(cache, "_QUICK_SECONDS", -1)
    monkeypatch.setattr(cache, "_REST", 0)
    figures, started, release = cache.Cache(), threading.Event(), threading.Event()

    def slow():
        started.set()
        release.wait(60)
        return "new"

    figures.get("study", 1, lambda: "old")
    assert figures.get("study", 2, slow) == ("old", 1)
    assert started.wait(60)
    assert figures.get("study", 2, slow) == ("old", 1)
    release.set()
    assert figures.get("study", 2, lambda: "again", fresh=True) == ("new", 2)


def test_long_texts_make_shorter_pages_and_no_event_is_lost(client, filled):
    def wordy(events, letter):
        return [e | {"content": letter * 19_000} if "content" in e else e for e in events]

    filled.append(wordy(run_of("wordy", 30), "x"))
    filled.append(wordy(continuation("wordy", 29, "critic", 1), "y"))
    filled.append(wordy(run_of("other", 30), "z"))
    for address in "/branch?name=wordy/29-critic-0", "/diff?a=wordy&b=other":
        assert len(client.get(address).text) < 250_000
    pages = [client.get("/branch?name=wordy")]
    while following := re.search(r'href="([^"]*)"[^>]* rel="next"', pages[-1].text):
        pages.append(client.get(html.unescape(following[1])))
    assert max(len(page.text) for page in pages) < 150_000
    shown = [id for page in pages for id in re.findall(r'id="e-(\w+)"', page.text)]
    assert shown == [event["id"][:12] for event in filled.log("wordy")]
    assert 'id="step-17"' in client.get("/branch?name=wordy&step=17").text


def test_a_search_that_its_kind_empties_offers_every_kind(client):
    page = client.get("/search", params={"q": "book", "kind": "patch"})
    assert "No patch holds this text." in page.text
    assert 'class="hit"' in client.get(link_to(page, "Search every kind")).text


def test_the_list_has_a_benchmark_column_and_counts_sub_agents_apart(client, filled):
    filled.append(coding())
    page = client.get("/")
    assert rows(page)[0].startswith("Run Task Benchmark Agent")
    assert any("hard books reader" in row for row in rows(page))
    assert listed(client, sort="benchmark", where="benchmark < 'g'", q="o")[-2:] == [
        "coder",
        "program",
    ]
    assert "5 runs and 1 sub-agent" in words(page.text)
    assert names(client.get(link_to(page, "and 1 sub-agent"))) == ["helper"]
