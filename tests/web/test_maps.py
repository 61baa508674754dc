"""A run's heat maps, and the ranking of runs by them."""

import re
from types import SimpleNamespace

import pytest

from tests.support import on, run_of
from tests.web import samples
from tests.web.reading import link_to, links, listed, rows, words
from tests.web.samples import STUDY, continuation
from tracestore import web
from tracestore.vos.trigger import Trigger
from tracestore.web import heatmap, report_file


@pytest.fixture
def late(filled):
    """130 steps, of which only the 111th can be helped."""
    filled.append(run_of("late", 130, 0))
    for step in *range(1, 8), 111:
        filled.append(continuation("late", step, "critic", int(step == 111)))


@pytest.mark.both_databases
def test_runs_are_ranked_net_of_the_control_and_forks_at_a_call_count(client, filled):
    for name, rewind in ("helped", 0), ("lucky", 1):
        filled.append(run_of(name, 2, 0, benchmark="rank"))
        filled.append(
            continuation(name, 1, "critic", 0.75) + continuation(name, 1, "rewind", rewind)
        )
    assert listed(client, benchmark="rank", sort="-best") == ["helped", "lucky"]
    assert set(listed(client, where="best = 1 AND forks > 2")) == {"program"}
    page = client.get("/branch?name=program")
    assert rows(page)[:4] == ["At call 1", "KEEP 0", "ARG +1", "FULL +1"]
    assert "<h1>ARG at call 1" in client.get(link_to(page, "+1")).text


@pytest.mark.usefixtures("late")
def test_every_step_of_a_long_run_is_within_reach(client):
    assert '<path class="up4"' in client.get("/?q=late").text
    page = client.get("/branch?name=late")
    assert "/diff?a=late&b=late%2F111-critic-0" in links(page)
    assert "from=81" in re.search('data-address="(.*?)"', page.text)[1]
    assert rows(client.get(link_to(page, "121\N{EN DASH}130")))[0].endswith("129 130")
    assert page.text.count("data-step=") == 130


@pytest.mark.usefixtures("late")
def test_a_report_keeps_the_cells_that_matter(filled, tmp_path, monkeypatch):
    monkeypatch.setattr(report_file, "_CONTINUATIONS", 2)
    monkeypatch.setattr(report_file, "_COLUMNS", 3)
    reads, log = [], filled.log
    monkeypatch.setattr(filled, "log", lambda ref: reads.append(ref) or log(ref))
    web.report(filled, tmp_path / "r.html", where="branch = 'late'")
    page = SimpleNamespace(text=(tmp_path / "r.html").read_text())
    assert "After step 1 2 111" in rows(page)
    assert "<h1>critic after step 111" in page.text
    assert reads == ["late"] * 2  # Reading the prefix for each continuation made long runs slow.


def test_an_arm_that_a_run_lacks_is_hatched(client, filled):
    filled.append(run_of("part", 2, 0, **STUDY) + continuation("part", 1, "rewind", 1))
    assert "critic not measured the run has ended" in rows(client.get("/branch?name=part"))


def test_an_unscored_run_shows_its_continuations_scores_and_keeps_its_outline(client, filled):
    filled.append(run_of("open", 3))
    filled.fork("open@1", arm="manual", steer="Look again.")
    page = client.get("/branch?name=open")
    assert (rows(page), page.text.count("data-step=")) == ([], 3)
    filled.append(continuation("open", 2, "critic", 0.5))
    page = client.get("/branch?name=open")
    assert "critic not measured .5 the run has ended" in rows(page)
    assert page.text.count("data-step=") == 3


@pytest.mark.parametrize(
    ("mode", "rule"),
    [
        ("online", "the first step whose best prediction reaches its threshold of +0.200"),
        ("offline", "the highest prediction of the run if that reaches its threshold of +0.200"),
    ],
)
def test_the_monitors_rule_names_its_threshold(mode, rule):
    monitor = SimpleNamespace(mode=mode, trigger=Trigger("paper", 0.1, 0.2, 30))
    assert rule in heatmap._rule(monitor)


def test_a_bisection_is_drawn_along_the_steps(client, filled):
    filled.append(run_of("sunk", 4, 0) + samples.bisected("sunk", 4, 3))
    page = client.get("/branch?name=sunk")
    assert "step 3 lost the run, with a probability of 94%. It ran 8 probes." in words(page.text)
    assert "Probes saved no probe no probe 3/4 0/4 no probe" in rows(page)
    assert "Step 3 the step that lost the run" in words(page.text)
    bad = {"labels": {"bisect": "found"}, "meta": {"bisect": {"probability": "x"}}}
    filled.append(on("won", {"kind": "annotation", "target": "won@2"} | bad))
    assert "Bisection" not in client.get("/branch?name=won").text


@pytest.mark.parametrize(
    ("step", "answer"),
    [
        (0, "the run fails from every start"),
        (2, "step 2 lost the run"),
        (4, "the run can be saved from every step"),
    ],
)
def test_an_unsure_bisection_words_its_likeliest_answer(client, filled, step, answer):
    (note,) = samples.bisected("lost", 4, step)
    filled.append([note | {"labels": {"bisect": "unsure"}}])
    said = f"is unsure. Its likeliest answer is that {answer}, with a probability of 94%. It ran"
    assert said in words(client.get("/branch?name=lost").text)


@pytest.mark.parametrize(("asked", "said"), [("arm", "under the arm"), ("steer", "the advice")])
def test_a_bisection_says_what_help_its_probes_had(client, filled, asked, said):
    (note,) = samples.bisected("lost", 4, 2)
    note["meta"]["bisect"][asked] = "<hint>"
    filled.append([note])
    assert re.search(f"8 probes, .*{said} .?<hint>", words(client.get("/branch?name=lost").text))


def test_the_tree_marks_a_draw_with_no_score(client):
    assert "step 3 rewind no score" in words(client.get("/branch?name=lost").text)


def test_every_run_that_says_anything_has_a_prompt(client, filled):
    greeting = {"kind": "action", "content": "How can I help?"}
    asked = {"kind": "message", "role": "user", "content": "A refund."}
    filled.append(on("chat-1", {"kind": "run", "task": "t"}, greeting, asked))
    filled.append(on("chat-2", {"kind": "run", "task": "t"}, greeting))
    prompts = re.findall('class="prompt">(.*?)<', client.get("/?q=chat").text)
    assert prompts == ["How can I help?", "A refund."]
