"""The pages of agents, labels, tasks and studies show the library's figures, and link to runs."""

import html
import re
import threading

import pytest

from tests.support import on, run_of
from tests.web import samples
from tests.web.reading import link_to, links, listed, names, rows, words
from tests.web.samples import STUDY, continuation
from tracestore import web
from tracestore.web.pages import patience


@pytest.fixture(autouse=True)
def rivals(filled):
    filled.append(samples.rivals())


def behind(client, page, row):
    """The runs that each link in a row lists, by what the link says."""
    markup = next(each for each in re.findall("<tr.*?</tr>", page.text, re.S) if row in words(each))
    found = re.findall(r'<a href="(/\?[^"]*)">(.*?)</a>', markup)
    return [(says, sorted(names(client.get(html.unescape(address))))) for address, says in found]


@pytest.mark.both_databases
@pytest.mark.filterwarnings("ignore:too few tasks")
def test_agents_are_summarised_and_compared(client, filled):
    page, new = client.get("/agents"), [f"new-{n}" for n in range(5)]
    (row,) = filled.summary("agent = 'new'").to_pylist()
    interval = f"{100 * row['ci_low']:.1f} to {100 * row['ci_high']:.1f}"
    assert any(
        each.startswith(f"quiz new quiz 80% 95% interval {interval} 5 0 5 0.8 3")
        for each in rows(page)
    )
    assert behind(client, page, "quiz new")[:3] == [
        ("new", new),
        ("80%", [*new[:3], new[4]]),
        ("5", new),
    ]
    wins, losses, ties = behind(client, page, "quiz 0.8 against 0.4 0.8 0.4 +0.400")[-3:]
    assert (wins[0], len(wins[1]), losses, ties) == (
        "3",
        6,
        ("1", ["new-3", "old-3"]),
        ("1", ["new-4", "old-4"]),
    )
    assert "old against new" in client.get("/agents?a=old&b=new").text
    assert "both sides are" in client.get("/agents?a=old&b=old").text
    assert behind(client, client.get("/agents?by=label.cause"), "quiz typo")[0] == (
        "typo",
        ["old-0"],
    )


@pytest.mark.both_databases
def test_a_task_sets_its_runs_side_by_side_and_shows_where_they_part(client):
    page = client.get(link_to(client.get("/branch?name=old-0"), "t0"))
    assert words(page.text).count("1 read 1 2 read") == 2
    assert "2 read 77 parts" in words(page.text)
    assert re.search('lost old-0 step 2 read {"page": ?77} won new-0 step 2', words(page.text))
    compared = client.get(link_to(page, "Compare")).text
    assert "77" in compared.partition('id="parting"')[2][:1500]


@pytest.mark.both_databases
def test_a_task_needs_no_benchmark_and_links_to_its_namesakes(client, filled):
    assert "Runs 2 Agents 2" in words(client.get("/task?name=t0").text)
    filled.append(run_of("bare", 1, 1, task="t0"))
    page = client.get("/task?name=t0")
    assert "Runs 1 Agents 1" in words(page.text)
    assert "Runs 2 Agents 2" in words(client.get(link_to(page, "quiz")).text)
    wrong = client.get("/task?name=t0&benchmark=books")
    assert (wrong.status_code, "but in quiz" in wrong.text) == (404, True)
    assert client.get("/task?name=t9").status_code == 404


@pytest.mark.both_databases
def test_labels_are_counted_and_filtered_and_a_scans_cite_its_events(client, filled):
    cited = filled.resolve("old-4@2")
    scan = {"model": "judge", "reason": "It misread <page 2>.", "cites": [cited]}
    note = {"kind": "annotation", "labels": {"cause": "slip"}}
    filled.append(on("old-4", note | {"target": "old-4@e0", "meta": {"scan": scan}}))
    filled.append(on("new-0", note | {"target": "new-0@1"}))
    page = client.get("/labels")
    assert [row.split()[:4] for row in rows(page)[1:]] == [
        ["slip", "5", "1", "4"],
        ["typo", "1", "0", "1"],
    ]
    assert "by judge It misread <page 2>. It cites" in words(page.text)
    assert link_to(page, cited[:7]).endswith(f"#e-{cited[:12]}")
    assert link_to(client.get("/branch?name=old-4"), "the result of step 2").endswith(cited[:12])
    assert listed(client, label="cause=typo") == ["old-0"]
    assert len(listed(client, label="cause")) == 5
    assert "1 read 1 cause: slip" in words(client.get("/branch?name=new-0").text)


def test_a_label_with_one_value_follows_those_that_group_runs(client, filled):
    for n in range(5):
        labels = {"batch": "first", "parity": n % 2}
        filled.append(
            on(f"new-{n}", {"kind": "annotation", "target": f"new-{n}@e0", "labels": labels})
        )
    assert re.search("cause parity .*batch", words(client.get("/labels").text))


def test_several_studies_are_listed_above_the_first(client):
    page = client.get("/study")
    section = page.text.partition(f'id="{link_to(page, "files")[1:]}"')[2]
    assert words(section).startswith("> files Runs 1")


def test_a_study_says_what_each_row_rests_on_and_links_to_its_runs(client, filled):
    filled.append(continuation("lost", 3, "memory", 1) + continuation("lost", 1, "memory", 1))
    page = client.get("/study")
    remarks = [row for row in rows(page) if "unpaired," in row]
    assert [row.partition(":")[0] for row in remarks] == ["memory"]
    assert names(client.get(link_to(page, "memory"))) == ["lost"]
    assert re.search(r'<td class="thin">[^<]*<span class="range">n = 1<', page.text)


def test_each_table_keeps_its_own_choice_of_arm(client):
    page = client.get("/study")
    for arm in "critic", "FULL":
        tab = re.search(f'href="([^"]*)" aria-label="Against {arm}"', page.text)
        page = client.get(html.unescape(tab[1]))
    assert re.findall("Each arm against (\\w+)", page.text) == ["critic", "FULL"]


def test_the_report_holds_agents_labels_and_bisections(filled, tmp_path):
    filled.append(samples.bisected("lost", 4, 2) + samples.coding())
    for name in "won", *(f"new-{n}" for n in range(5)):
        note = {"kind": "annotation", "target": f"{name}@e0", "labels": {"remark": f"on {name}"}}
        filled.append(on(name, note))
    web.report(filled, tmp_path / "r.html", runs=20)
    text = (tmp_path / "r.html").read_text()
    assert re.findall('"The values of (remark|cause)"', text) == ["cause"]
    for part in (
        "quiz new quiz 80%",
        "new against old",
        "slip 3 3 3 0%",
        "step 2 lost the run",
        "Sub-agent helper",
    ):
        assert part in words(text)
    assert set(re.findall('href="#([^"]*)"', text)) <= set(re.findall(' id="([^"]*)"', text))
    assert 'href="/' not in text


def test_every_link_of_the_new_pages_leads_to_a_page(client, filled):
    odd = samples.MARKUP + samples.ODD
    filled.append(run_of("odd", 1, 1, **STUDY | {"agent": odd, "task": "hard"}))
    for address in "/agents", "/labels", "/task?name=hard&benchmark=books", "/study":
        for link in set(links(client.get(address))):
            assert client.get(link).status_code == 200, link


def test_a_browser_is_told_at_once_that_a_page_is_slow(client, filled, monkeypatch):
    release, summary, calls = threading.Event(), filled.summary, []
    monkeypatch.setattr(patience, "_SECONDS", 0)
    monkeypatch.setattr(
        filled, "summary", lambda *a, **k: calls.append(release.wait(60)) or summary(*a, **k)
    )
    browser = {"accept": "text/html"}
    assert [client.get("/agents", headers=browser).status_code for _ in "12"] == [202, 202]
    release.set()
    monkeypatch.setattr(patience, "_SECONDS", 60)
    assert "new against old" in client.get("/agents", headers=browser).text
    assert calls == [True]
    assert client.get("/agents?by=x", headers=browser).status_code == 400


def test_a_warning_stands_only_under_the_study_or_names_the_row_that_it_is_about(client, filled):
    for n in range(40):
        filled.append(run_of(f"big-{n}", 2, n % 2, task=f"big-{n}", benchmark="big"))
        filled.append(continuation(f"big-{n}", 1, "critic", n // 2 % 2))
    sections = client.get("/study").text.split("<h2>")
    big, books = (next(s for s in sections if s.startswith(name)) for name in ("big", "books"))
    assert ("Too few tasks" in big, "Too few tasks" in books) == (False, True)
    assert re.search("Too few tasks for .*books reader, .*quiz new", client.get("/agents").text)
