"""Run the examples in the manual.

Each page runs top to bottom in an empty folder that holds copies of `examples/`, `ingest/` and
`query/`.

- A `console` block runs its `$ ` lines in bash. Lines under a command must appear in its output,
  in order; `...` stands for any text.
- A `python` block runs after the page's earlier ones, in one namespace.
- A block with `title="name"` after its language is saved under that name instead.
- Other blocks, and one that follows `<!-- not run: reason -->`, are not run.
- A page with `<!-- needs: PROGRAM python:MODULE -->` is skipped unless those are installed.
- A page with `<!-- with the stand-in model -->` runs offline, against `examples/stand_in.py`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

import pytest

from examples.stand_in import serving
from tests.support import ROOT, require

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
STAND_IN = "<!-- with the stand-in model -->"
BLOCK = re.compile(
    r'(<!-- not run: [^\n]+ -->\s*)?^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.M | re.S
)


def blocks(page):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [
        (language, title, text)
        for skipped, language, title, text in found
        if not skipped and (title or language in ("console", "python"))
    ]


def run_console(text):
    define = f'tracestore() {{ {shlex.quote(sys.executable)} -m tracestore "$@"; }}'
    for example in re.split(r"^\$ ", text, flags=re.M)[1:]:
        command, *shown = re.split(r"(?<!\\)\n", example.rstrip("\n"))
        script = f"set -o pipefail; {define}; {command}"
        done = subprocess.run(
            ["bash", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        fails = any(line.startswith("error:") for line in shown)
        assert bool(done.returncode) == fails, f"{command}\n{done.stdout}"
        printed = iter(" ".join(line.split()) for line in done.stdout.splitlines())
        for line in filter(None, (" ".join(line.split()) for line in shown)):
            pattern = ".*".join(map(re.escape, line.split("...")))
            if line != "...":
                assert any(re.fullmatch(pattern, each) for each in printed), (
                    f"{command} did not print\n{line}\nbut\n{done.stdout}"
                )


def case(page):
    offline = [pytest.mark.offline] * (STAND_IN in page.read_text("utf-8"))
    return pytest.param(page, id=page.stem, marks=offline)


@pytest.fixture
def stand_in(page, monkeypatch):
    with serving() if STAND_IN in page.read_text("utf-8") else nullcontext({}) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield


@pytest.mark.parametrize("page", list(map(case, filter(blocks, PAGES))))
def test_examples_run(page, stand_in, tmp_path, monkeypatch):
    for name in " ".join(re.findall(r"<!-- needs: (.+) -->", page.read_text("utf-8"))).split():
        module = name.partition("python:")[2]
        require(find_spec(module) if module else shutil.which(name), f"{name} is not installed")
    for folder in "examples", "ingest", "query":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRACESTORE_URL", raising=False)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for language, title, text in blocks(page):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, str(page), "exec"), namespace)
        else:
            run_console(text)


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    if not (anchor and target.is_file()):
        return target.exists()
    headings = re.findall(r"^#+ (.+)$", target.read_text(encoding="utf-8"), re.M)
    return anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_links_lead_somewhere():
    folders = ["ingest", "query", "cli", "schema", "benchmarks"]
    pages = PAGES + [page for folder in folders for page in ROOT.glob(f"{folder}/**/*.md")]
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in pages
        for link in re.findall(r"\]\(([^):]+)\)", page.read_text(encoding="utf-8"))
        if not leads_somewhere(page, link)
    ]
    assert not broken


def package_map():
    """Each package or module on the contributors' map, with the files that its row names."""
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
    section = page.partition("## A map of the package")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `([^`]+)` \|.*\|(.*)\|$", section, re.M)
    return {ROOT / "tracestore" / name: re.findall(r"`([^`]+)`", files) for name, files in rows}


def test_what_the_map_names_exists():
    named = [place / file for place, files in package_map().items() for file in ["", *files]]
    assert named
    assert [path for path in named if not path.exists()] == []


def test_every_package_is_on_the_map():
    top = ROOT / "tracestore"
    packages = {path.parent for path in top.glob("*/**/__init__.py")}
    assert (packages | set(top.glob("[!_]*.py"))) - package_map().keys() == set()


def test_the_files_that_contributors_are_sent_to_exist():
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
    recipes = page.partition("## Run the tests")[2]
    paths = re.findall(r"`(\.?\w+/[\w./-]*)`", recipes)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
