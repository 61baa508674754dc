"""What keeps `ray = "local"` on this machine. No test here imports the real Ray, or starts it."""

import ast
import importlib.util
import os
import sys
from importlib import metadata

import pytest

from tests.support import require
from tracestore.live import SetupError, run_sweep

STAND_IN = """
import os
from pathlib import Path
from types import SimpleNamespace

# As Ray does on Linux, it reads this once, on import.
_open = os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1") == "1"
_private = SimpleNamespace(ray_constants=SimpleNamespace(ENABLE_RAY_CLUSTER=_open))
starts = []

def is_initialized():
    return False

def init(address, **options):
    file = Path("~/ray_bootstrap_config.yaml").expanduser()
    starts.append((address, options, dict(os.environ), file.exists() and file.read_text()))
    raise RuntimeError("the stand-in goes no further")

def shutdown():
    pass
"""


@pytest.fixture
def sweep_locally(store, configure, tmp_path, monkeypatch):
    """Sweeps with a stand-in for Ray, for a user whose own settings are the opposite of ours."""
    (tmp_path / "ray.py").write_text(STAND_IN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ray", raising=False)
    assert importlib.util.find_spec("ray").origin == str(tmp_path / "ray.py")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")

    def sweep(error):
        before = dict(os.environ)
        with pytest.raises(SetupError, match=error):
            run_sweep(store, configure(sweep={"ray": "local"}))
        assert dict(os.environ) == before
        return sys.modules["ray"].starts

    yield sweep
    sys.modules.pop("ray", None)


def test_a_local_cluster_starts_on_loopback_with_no_reports_and_no_look_up(sweep_locally):
    ((address, options, environment, description),) = sweep_locally("goes no further")
    assert (address, options["include_dashboard"]) == ("local", False)
    assert environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert description == "provider: {type: local}\n"


def test_a_ray_that_was_imported_without_the_settings_is_not_started(sweep_locally):
    importlib.import_module("ray")
    assert sweep_locally("imported before the sweep") == []


def test_a_ray_that_has_lost_the_switch_is_not_started(sweep_locally, tmp_path):
    (tmp_path / "ray.py").write_text(STAND_IN + "del _private.ray_constants.ENABLE_RAY_CLUSTER")
    assert sweep_locally("cannot be held to loopback") == []


@pytest.fixture(scope="module")
def sources():
    """The text of the installed Ray's core, by path."""
    ray = next(metadata.distributions(name="ray"), None)
    require(ray, "the ray extra is not installed")
    root = ray.locate_file("ray")
    folders = "_common", "_private", "dashboard"
    files = [file for folder in folders for file in (root / folder).rglob("*.py")]
    return {file.relative_to(root).as_posix(): file.read_text("utf-8") for file in files}


def function(source, name):
    return next(node for node in ast.walk(ast.parse(source)) if getattr(node, "name", "") == name)


def test_the_installed_ray_still_obeys_the_variables(sources):
    constants = ast.unparse(ast.parse(sources["_private/ray_constants.py"]))
    assert "ENABLE_RAY_CLUSTERS_ENV_VAR = 'RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER'" in constants
    assert "ENABLE_RAY_CLUSTER = env_bool(ENABLE_RAY_CLUSTERS_ENV_VAR," in constants
    *_, switch, probe = function(sources["_private/services.py"], "get_node_ip_address").body
    assert ast.unparse(switch).split() == [
        *("if", "not", "ray_constants.ENABLE_RAY_CLUSTER:", "return", "get_localhost_ip()")
    ]
    assert "node_ip_address_from_perspective" in ast.unparse(probe)
    usage = sources["_common/usage/usage_constants.py"]
    assert 'USAGE_STATS_ENABLED_ENV_VAR = "RAY_USAGE_STATS_ENABLED"' in usage


def test_the_installed_ray_asks_no_cloud_when_the_home_describes_a_cluster(sources):
    look_up, reader = "get_cloud_from_metadata_requests", "get_cluster_config_to_report"
    library = "_common/usage/usage_lib.py"
    head = "dashboard/modules/usage_stats/usage_stats_head.py"
    assert {path for path, text in sources.items() if f"{look_up}(" in text} == {library}
    assert {path for path, text in sources.items() if f"{reader}(" in text} == {library, head}
    call = f"{reader}(os.path.expanduser('~/ray_bootstrap_config.yaml'))"
    assert ast.unparse(ast.parse(sources[head])).count(call) == sources[head].count(reader) == 1
    (without_the_file,) = (
        ast.unparse(node)
        for node in ast.walk(function(sources[library], reader))
        if isinstance(node, ast.ExceptHandler) and ast.unparse(node.type) == "FileNotFoundError"
    )
    calls = sources[library].count(f"{look_up}(") - 1  # less its definition
    assert without_the_file.count(f"{look_up}(") == calls > 0
