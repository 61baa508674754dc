"""The package as it is built, away from the checkout."""

import ast
import importlib.util
import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile

from tests.support import ROOT, require


def test_the_wheel_is_complete_and_does_the_main_job(tmp_path):
    require(importlib.util.find_spec("hatchling"), "hatchling is not installed")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (built,) = tmp_path.glob("*.whl")
    assert built.stat().st_size < 10_000_000
    with zipfile.ZipFile(built) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    files = [path for path in ROOT.glob("tracestore/**/*") if path.is_file()]
    assert {path.relative_to(ROOT).as_posix() for path in files if path.suffix != ".pyc"} <= packed

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "TRACESTORE_URL": "x.db"}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert str(tmp_path) in run("-c", "import tracestore; print(tracestore.__file__)")
    run("-m", "tracestore", "ingest", ROOT / "ingest" / "native" / "sample.jsonl")
    messages = json.loads(run("-m", "tracestore", "replay", "trip-1@1"))
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool"]


def imported_distributions():
    """Those that the package names in an `import` or gives to `import_extra`."""
    modules = set()
    for path in ROOT.glob("tracestore/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names):
                    modules |= {each.name for each in names}
                case ast.ImportFrom(module, _, 0) | ast.Call(
                    ast.Name("import_extra"), [ast.Constant(module), *_]
                ):
                    modules.add(module)
    tops = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    named = {
        "sklearn": "scikit-learn",
        "google": "protobuf",
        "opentelemetry": "opentelemetry-proto",
    }
    return {named.get(top, top.replace("_", "-")) for top in tops}


def test_the_declared_dependencies_are_those_that_the_package_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = list(project["dependencies"])
    for extra, needs in project["optional-dependencies"].items():
        if extra not in ("bench", "test", "dev"):
            declared += needs
    names = {re.match(r"[\w-]+", need)[0] for need in declared}
    assert imported_distributions() - {"tracestore"} == names
