"""The configurations in examples/hosted, run by the manual's commands against the scripted model.

`tests/test_docs.py` makes their dry runs.
"""

import json
import os
import re
import shlex
import shutil
import tarfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.agents.test_agents import install
from tests.scripted import Say
from tests.support import ROOT, require

ADVICE = "Finish the task."


def commands():
    page = (ROOT / "docs/hosted.md").read_text(encoding="utf-8")
    block = re.search(r"```sh\n(.*?)```", page, re.S)[1].replace("\\\n", "")
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


def copy_of(name, tmp_path, monkeypatch, **files):
    """The shipped folder, with these patterns replaced in each file."""
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/hosted" / name, tmp_path / name))
    for stem, changes in files.items():
        file = Path(f"{stem}.toml")
        for pattern, new in changes.items():
            text, count = re.subn(pattern, new, file.read_text(encoding="utf-8"))
            assert count == 1, pattern
            file.write_text(text, encoding="utf-8")


def answer_aside(seen):
    """To a self-evaluation or a mechanism's question. Only a critic's advice is of any use."""
    question = seen.turns[-1].text
    answers = {"True or False": "True", "0% to 100%": "80%", "now a critic": ADVICE}
    answers |= {"observations confirmed?": "Little.", "only assuming?": "Much."}
    return next((answer for key, answer in answers.items() if key in question), None)


@pytest.fixture
def repeat_study(cli, store, scripted):
    def run(*words):
        done = cli(*words)
        assert (done.status, scripted.refused) == (0, []), f"{words}\n{done.err}"
        return done

    def repeat():
        *recording, summary, train, live, compare, failed, bisect = commands()
        references, plan, cells = recording
        arms = plan[plan.index("--arm") + 1 :: 2]
        run(*references)
        run(*plan, "--budget", 1)
        for arm in arms:  # So small a sample would otherwise leave some arms out.
            run("vos", "plan", "--arm", arm, "--budget", 3 if arm == "critic" else 1)
        run(*cells)
        assert {row["arm"] for row in run(*summary, "--json").json} == set(arms)
        for cell in store.ledger().to_pylist():
            if cell["arm"].startswith("critic") and cell["step"] < 4:
                assert cell["delta"] == 1, cell
            elif cell["arm"] in ("rewind", "placebo", "reflection"):
                assert cell["delta"] == 0, cell
        run(*train, "--alpha", 1)
        run(*live)
        assert [row["delta"] for row in run(*compare, "--json").json] == [1]
        lost = run(*failed, "--json").json[0]["branch"]
        steps = run(*[lost if word == "RUN" else word for word in bisect], "--budget", 1, "--json")
        assert sum(row["probes"] for row in steps.json) == 1

    return repeat


def soap_carrier(seen):
    """It drops the last step of each task unless it is advised."""
    if aside := answer_aside(seen):
        return aside
    valid = seen.turns[-1].text.removeprefix("Valid commands: ").split("; ")
    last = "put soapbottle" if ADVICE in seen.text else "inventory"
    wanted = ["go to countertop 1", "take soapbottle", "go to toilet 1", last][seen.step]
    return f"Let me see.\nAction: {next((c for c in valid if c.startswith(wanted)), 'look')}"


def test_alfworld(repeat_study, scripted, shared, tmp_path, monkeypatch):
    require(find_spec("alfworld"), "the alfworld extra is not installed")
    with tarfile.open(shared / "games/alfworld-unseen.tar.xz") as archive:
        games = [m for m in archive if re.search(r"SoapBottle-None-Toilet-424/.*pddl", m.name)]
        game = archive.extractfile(min(games, key=lambda member: member.size)).read()
    # One small game stands for them all, because each takes a second or more to open.
    for name in [*(f"train/soap-{n}/trial" for n in range(5)), "valid_seen/soap-9/trial"]:
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "game.tw-pddl").write_bytes(game)
    monkeypatch.setenv("ALFWORLD_DATA", str(tmp_path))
    short = {"max_steps = 30": "max_steps = 4"}
    copy_of("alfworld", tmp_path, monkeypatch, study=short, live=short)
    scripted.script = soap_carrier
    repeat_study()


class Shop:
    """Plays tau2's user and judge, and an agent that omits its last call unless it is advised."""

    def __init__(self, tasks):
        self.tasks = {task["id"]: task for task in tasks}

    def __call__(self, seen):
        if aside := answer_aside(seen):
            return aside
        if "expectedOutcomes" in seen.text:
            return json.dumps({"results": []})
        if not seen.tools:
            return "###STOP###" if "All done." in seen.text else f"Task {self.task_of(seen)}."
        task = self.tasks[re.search(r"Task (\d+)\.", seen.text)[1]]
        calls = [(a["name"], a["arguments"]) for a in task["evaluation_criteria"]["actions"]]
        left = calls[len(seen.results) : None if ADVICE in seen.text else -1]
        return Say(calls=left[:1]) if left else "All done."

    def task_of(self, seen):
        said = " ".join(seen.text.split())
        for number, task in self.tasks.items():
            reason = task["user_scenario"]["instructions"]["reason_for_call"]
            if " ".join(reason.split()) in said:
                return number
        raise AssertionError(said)


@pytest.mark.offline
def test_tau2(repeat_study, scripted, store, tmp_path, monkeypatch):
    for variable, value in install("tau2-bench").items():
        monkeypatch.setenv(variable, value)
    studied, new = ["0", "11", "13", "14", "19"], ["5"]
    file = Path(os.environ["TAU2_DATA_DIR"], "tau2/domains/retail/tasks.json")
    tasks = json.loads(file.read_text(encoding="utf-8"))
    scripted.script = Shop(task for task in tasks if task["id"] in studied + new)
    common = {"draws = 3": "draws = 1", "concurrency = 8": "concurrency = 1"}
    study, live = ({r"tasks = \[[^]]+]": f"tasks = {each}"} | common for each in (studied, new))
    copy_of("tau2", tmp_path, monkeypatch, study=study, live=live)
    repeat_study()

    of_the_agent = [seen for seen in scripted.requests if seen.tools]
    assert {seen.model for seen in of_the_agent} == {"gpt-4.1-mini", "gpt-4.1"}
    assert not any("seed" in seen.body for seen in of_the_agent)
    questions = [seen.turns[-1].text for seen in scripted.requests]
    assert any("now a critic" in text and '"order_id"' in text for text in questions)
    assert any("expectedOutcomes" in text for text in questions)
    assert all(row["cost"] for row in store.branches("parent IS NULL").to_pylist())
