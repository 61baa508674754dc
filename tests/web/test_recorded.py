"""The viewer on what the proxy and `bisect` really store, whose form and wording it relies on."""

import html
import re

import pytest
from starlette.testclient import TestClient

from tests.live.conftest import write_config
from tests.live.proxy.helpers import HINT, agent, bash, plan, program
from tests.scripted import Say
from tests.web.reading import link_to, offered, rows, words
from tracestore.live import InfrastructureError, run_sweep
from tracestore.web.pages.visit import Site
from tracestore.web.server import application


def viewer(store):
    return TestClient(application(Site(store)), base_url="http://localhost")


def visit(store, path, **query):
    return viewer(store).get(path, params=query or None)


def continuing(store, ref):
    (found,) = (each for each in offered(viewer(store), ref).items() if "continue" in each[1])
    return found


def two_texts(markup):
    """With their spaces, which `words` would lose."""
    found = re.findall(r"<dt>the (?:log|replay)</dt><dd>(.*?)</dd>", markup, re.S)
    return [html.unescape(re.sub(r"<[^>]+>", "", each)).strip("\n") for each in found]


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "template").mkdir()
    (folder / "notes.txt").write_text("it's <a> b")
    return folder


@pytest.fixture
def drifted(store, scripted, workspace):
    """Continues a recorded run in a changed setting, and gives the errored draw's name."""
    scripted.script = plan("cat notes.txt", "echo two")
    store.run(agent(), name="run", workspace=workspace)

    def drift(command):
        with pytest.raises(InfrastructureError):
            store.continue_from("run@1", command, workspace=workspace)
        return store.ledger()["branch"][0].as_py()

    return drift


def test_a_result_that_drifted_in_its_spaces_leads_the_comparison(store, drifted, workspace):
    (workspace / "notes.txt").write_text("it's <a>    b")
    draw, texts = drifted(agent()), ["it's <a> b", "it's <a>    b"]
    assert two_texts(visit(store, "/branch", name=draw).text) == texts
    above, _, sides = visit(store, "/diff", a="run", b=draw).text.partition('class="sides"')
    assert ("Why B has no score" in above, two_texts(above)) == (True, texts)
    assert "first differ" not in sides


def test_texts_too_long_for_the_message_are_shown_whole(store, scripted, workspace):
    scripted.script = plan("cat notes.txt", "echo two")
    texts = [start + "\u200b" * 150 for start in "ab"]
    (workspace / "notes.txt").write_text(texts[0])
    store.run(agent(), name="run", workspace=workspace)
    (workspace / "notes.txt").write_text(texts[1])
    with pytest.raises(InfrastructureError):
        store.continue_from("run@1", agent(), workspace=workspace)
    draw = store.ledger()["branch"][0].as_py()
    differs = store.events(draw)[-1]["meta"]["differs"]
    assert differs == {"logged": texts[0], "replayed": texts[1]}
    assert [text[0] for text in two_texts(visit(store, "/branch", name=draw).text)] == ["a", "b"]


def test_a_request_that_the_log_lacks_shows_its_two_texts(store, drifted):
    draw = drifted(
        program("""
            each = Agent("Do the task.")
            each.items.append({"role": "assistant", "content": "Mine."})
            each.ask()
        """)
    )
    logged, replayed = two_texts(visit(store, "/branch", name=draw).text)
    assert ("Mine." in logged, "Mine." in replayed) == (False, True)


def test_another_model_shows_both_names(store, drifted):
    draw = drifted(program("finish(Agent('Do the task.', model='other').play())"))
    assert two_texts(visit(store, "/branch", name=draw).text) == ["m", "other"]


def test_a_bisection_is_drawn_as_the_command_found_it(store, scripted):
    def script(seen):
        if seen.step < 3:
            slips = seen.step == 1 and HINT not in seen.text
            return bash("echo slipped" if slips else "echo fine")
        return Say("wrong" if "slipped" in seen.text else "right")

    scripted.script = script
    store.run(agent(), name="run")
    found = store.bisect("run", agent(), steer=HINT).to_pylist()
    page = visit(store, "/branch", name="run")
    assert "Bisection found that step 2 lost the run" in words(page.text)
    ran = f"It ran {sum(row['probes'] for row in found)} probes, each with the advice “{HINT}”."
    assert ran in words(page.text)
    by_step = sorted(found, key=lambda row: row["step"])
    cells = [f"{row['saved']}/{row['probes']}" if row["probes"] else "no probe" for row in by_step]
    assert " ".join(["Probes saved", *cells]) in rows(page)
    named = re.findall(r'title="run/bisect1/[^"]*">(probe \d+)', page.text)
    assert sorted(named) == sorted(f"probe {n + 1}" for n in range(sum(r["probes"] for r in found)))
    saved = visit(store, link_to(page, cells[1]))
    assert re.search(r"<h1>Bisection's probe \d+, after step 1</h1>", saved.text)
    assert len(re.findall(r">probe \d+: ", saved.text)) == by_step[1]["probes"]


def test_a_recorded_run_is_continued_by_the_offered_command(store, scripted, cli):
    scripted.script = plan("echo one", "echo two")
    store.run(agent(), name="run")
    for ref, step in ("run@c1", 1), ("run", 2):
        label, words = continuing(store, ref)
        assert (label, words[-3:]) == (
            f"Run the agent on after step {step}: put its own command here",
            ["--", "python", "agent.py"],
        )
        done = cli(*words[1:-3], "--score", "echo 1", "--", *agent())
        assert store.events(done.out.strip())[0]["parent"] == store.resolve(f"run@{step}")


def test_a_swept_run_is_continued_by_the_offered_command(store, cli, tmp_path):
    config = write_config(tmp_path, continuations={"arms": ["rewind"]})
    run_sweep(store, config)
    run = store.branches("parent IS NULL").to_pylist()[0]
    label, words = continuing(store, f"{run['branch']}@e0")
    assert (label, words[-2:]) == (
        "Run the agent on from its prompt: name its study's file here",
        ["--config", "study.toml"],
    )
    for step, given in (0, words), (run["steps"] - 1, continuing(store, run["branch"])[1]):
        opening, *_, outcome = store.events(cli(*given[1:-1], config).out.strip())
        assert (opening["step"], outcome["score"]) == (step, run["score"])
