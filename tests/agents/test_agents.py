"""Real harnesses, unmodified, each run by its recipe in the manual against the scripted model."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.scripted import Say
from tests.support import ROOT, require

pytestmark = pytest.mark.offline

HERE = Path(__file__).parent
HINT = "Copy the file, and do not type the number."


def is_steered(seen):
    return HINT in seen.text or seen.model == "stronger"


@dataclass
class ShellTask:
    """Step 1 makes a file, so a later step can copy it only where the state has been rebuilt."""

    program: str | None = None
    tool: str = "bash"
    arguments: Callable = lambda command: {"command": command}
    last_call: tuple | None = None
    thinks: bool = False

    def __call__(self, seen):
        if not seen.tools:  # The harness wants a title or a summary.
            return "A number is copied."
        commands = [
            "echo 17 > number.txt; date -Ins; mktemp -u; pwd",
            "cp number.txt answer.txt" if is_steered(seen) else "echo 71 > answer.txt",
        ]
        thinking = f"This is step {seen.step + 1}." if self.thinks else None
        if seen.step < len(commands):
            return Say("On it.", [(self.tool, self.arguments(commands[seen.step]))], thinking)
        return Say("Done.", [self.last_call] if self.last_call else [], thinking)


class Tau2Task:
    """Plays both the agent and the user, who has tools too."""

    program, tool = None, "create_task"

    def __call__(self, seen):
        if self.tool not in seen.tools:
            return "###STOP###" if "Created" in seen.text else "Add 'Important Meeting' for user_1."
        if not seen.results:
            return Say(calls=[("get_users", {})])
        title = "Important Meeting" if is_steered(seen) else "Lunch"
        create = "create_task", {"user_id": "user_1", "title": title}
        return Say(calls=[create]) if len(seen.results) == 1 else "Created."


def as_javascript(command):
    return f"text(await tools.exec_command({json.dumps({'cmd': command})}))"


SUBMIT = "bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}
IN_CI = {
    "OpenAI's SDK": ShellTask("with_openai.py", thinks=True),
    "Anthropic's SDK": ShellTask("with_anthropic.py", thinks=True),
    "LangChain": ShellTask("with_langchain.py"),
    "OpenAI Agents": ShellTask("with_openai_agents.py", thinks=True),
    "pydantic-ai": ShellTask("with_pydantic_ai.py", thinks=True),
    "mini-swe-agent": ShellTask(last_call=SUBMIT),
}
OTHERS = {
    "smolagents": ShellTask("with_smolagents.py", last_call=("final_answer", {"answer": "Done."})),
    "Inspect": ShellTask("with_inspect.py"),
    "tau2-bench": Tau2Task(),
    "Claude Code": ShellTask(tool="Bash", thinks=True),
    "Codex": ShellTask(tool="exec", arguments=as_javascript, thinks=True),
}
OWN_LOGS = {
    "mini-swe-agent": "$HOME/.config/mini-swe-agent/*.traj.json",
    "Inspect": "logs/*.eval",
    "Claude Code": "$HOME/.claude/projects/*/*.jsonl",
    "Codex": "codex/sessions/*/*/*/*.jsonl",
}
STREAMING = {
    "OpenAI's SDK": 'use = "openai"\napi = "responses"',
    "Anthropic's SDK": 'use = "anthropic"',
}
"""These are also advised inside a result, and taken over by a model of this table."""
CHOSEN = OTHERS if os.environ.get("MORE_AGENTS") else IN_CI

CODEX_FEATURES = """
    plugins apps remote_plugin api_key_model_discovery api_key_cyber_access_programs
    model_catalog_lookup daemon_auto_start daemon_updates in_app_updates plugin_sharing
    tool_suggest skill_mcp_dependency_install workspace_dependencies system_proxy_fallback
    unbounded_connection_retries browser_use computer_use image_generation
"""
CODEX_OFFLINE = [
    *(f"features.{name}=false" for name in CODEX_FEATURES.split()),
    *(f"{name}.enabled=false" for name in ("analytics", "feedback")),
    *(f'otel.{kind}exporter="none"' for kind in ("", "trace_", "metrics_")),
    *(f'{name}_credentials_store="file"' for name in ("cli_auth", "mcp_oauth")),
    "check_for_update_on_startup=false",
    'web_search="disabled"',
]


@dataclass
class Recipe:
    variables: dict
    options: dict
    command: list
    files: dict

    @classmethod
    def read(cls, name):
        page = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
        section = page.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
        block = re.search(r"```sh\n(.*?)```", section, re.S)[1].replace("\\\n", "")
        *exports, run = (shlex.split(line, comments=True) for line in block.splitlines())
        variables = dict(word.split("=") for line in exports for word in line[1:])
        end = run.index("--")
        options = dict(zip(run[2:end:2], run[3:end:2], strict=True))
        files = dict(re.findall(r'```\w+ title="work/(.+?)"\n(.*?)```', section, re.S))
        return cls(variables, options, run[end + 1 :], files)


def install(name):
    """The variables that lead to the harness, and keep it from looking for a network."""
    venv, variables = ROOT / ".venv" / ("agents" if name in IN_CI else "more-agents"), {}
    if name == "tau2-bench":
        if not os.environ.get("TAU2"):
            pytest.skip("TAU2 names no checkout of tau2-bench")
        checkout = Path(os.environ["TAU2"]).resolve()
        venv, variables["TAU2_DATA_DIR"] = checkout / ".venv", str(checkout / "data")
    require(venv.exists(), "the harnesses are not installed. Run `make agents`")
    if name == "Inspect":
        (folder,) = venv.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
        variables["TIKTOKEN_CACHE_DIR"] = str(folder)
    modules = venv / "node/node_modules"
    folders = [venv / "bin", *modules.glob("@anthropic-ai/claude-code-*"), modules / ".bin"]
    return variables | {"PATH": os.pathsep.join(map(str, [*folders, os.environ["PATH"]]))}


@pytest.mark.parametrize("name", CHOSEN)
def test_it_is_recorded_replayed_steered_and_swept(
    name, scripted, cli, store, tmp_path, monkeypatch
):
    scripted.script, recipe, work = CHOSEN[name], Recipe.read(name), tmp_path / "work"
    for variable, value in (recipe.variables | install(name)).items():
        monkeypatch.setenv(variable, value)
    monkeypatch.chdir(tmp_path)
    work.mkdir()
    files = {"grade.sh": "grep -c 17 answer.txt || true"} | recipe.files
    for file, text in files.items():
        (work / file).write_text(text)
    if scripted.script.program:
        shutil.copy(HERE / "programs" / scripted.script.program, work / "agent.py")
        shutil.copy(HERE / "programs/shell.py", work)
    if name == "Codex":
        (work / "codex").mkdir()
        (work / "codex/config.toml").write_text("\n".join(CODEX_OFFLINE))
        monkeypatch.setenv("CODEX_HOME", "codex")
    task, score = recipe.options["--task"], recipe.options["--score"]

    def run(*arguments):
        scripted.requests.clear()
        done = cli(*arguments)
        assert (done.status, scripted.refused) == (0, []), done.err
        return done.out.strip()

    def of_the_agent():
        return [seen for seen in scripted.requests if scripted.script.tool in seen.tools]

    def score_of(branch):
        (row,) = store.branches(f"branch = '{branch}'").to_pylist()
        return row["score"]

    rest = "--workspace", "work", "--timeout", 300, "--", *recipe.command
    (logs := tmp_path / "logs").mkdir()
    saving = f"cp {OWN_LOGS[name]} {logs}; {score}" if name in OWN_LOGS else score
    assert run("run", "--name", "first", "--task", task, "--score", saving, *rest) == "first"
    assert score_of("first") == 0
    step = 2 if name == "tau2-bench" else 1  # Its first step is a greeting that no model wrote.
    assert (store.show("first")["step"], len(of_the_agent())) == (step + 2, 3)
    prefix = of_the_agent()[1].turns

    run("replay", f"first@{step + 1}", "--keep", "kept", *rest)
    assert not scripted.requests
    assert name == "tau2-bench" or (tmp_path / "kept/answer.txt").read_text() == "71\n"

    assert score_of(run("continue", f"first@{step}", "--steer", HINT, "--score", score, *rest)) == 1
    steered = of_the_agent()
    assert [seen.text.count(HINT) for seen in steered] == [1, 1]
    assert [turn for turn in steered[0].turns if turn.text != HINT] == prefix

    (tmp_path / "hint.py").write_text(f"def hint(state):\n    return {HINT!r}\n")
    (tmp_path / "study.toml").write_text(
        f"""
        harness.command = {json.dumps(recipe.command)}
        harness.workspace = "work"
        harness.score = "{score}"
        runs = {{ where = "branch = 'first'" }}
        continuations = {{ arms = ["hint"], steps = [{step}] }}
        mechanisms.hint.use = "hint.py:hint"
        """
    )
    run("sweep", "study.toml")
    cells = store.sot("arm <> 'manual'").to_pylist()
    assert {cell["arm"]: cell["delta"] for cell in cells} == {"hint": 1}
    assert sorted(path.name for path in work.iterdir() if path.suffix == ".txt") == []

    if name in STREAMING:
        (tmp_path / "big.toml").write_text(
            f'[models.stronger]\nmodel = "stronger"\n{STREAMING[name]}'
        )
        again = "continue", "first@1", "-c", "big.toml", "--score", score
        assert score_of(run(*again, "--steer", HINT, "--deliver", "result", *rest)) == 1
        assert [seen.results[0].endswith(HINT) for seen in of_the_agent()] == [True, True]
        taken = run(*again, "--arm", "takeover", *rest)
        assert score_of(taken) == 1
        assert [seen.model == "stronger" for seen in of_the_agent()] == [True, False]
        run("replay", taken, *rest)

    if name in OWN_LOGS:
        run("ingest", logs, "--prefix", "own/")
        (own,) = store.branches("branch LIKE 'own/%'")["branch"].to_pylist()
        rest = [str(word).replace("{task}", task) for word in rest]
        assert score_of(run("continue", f"{own}@1", "--steer", HINT, "--score", score, *rest)) == 1
