"""Tells whether the model, the agent or the environment is still the one that made a run.

An opening's `meta.parts` holds a digest of each: of its options, and of its code if it is the
user's own. They are digests because options might hold a secret.
"""

import ast
import importlib.util
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tracestore.errors import warn
from tracestore.live.config import Config
from tracestore.live.protocols import SetupError
from tracestore.live.world import fingerprint
from tracestore.messages import reasoning
from tracestore.messages.fields import mapping
from tracestore.schema.kinds import Json, takeover_of

OPERATIONAL = {"base_url", "api_key_env", "timeout", "retries", "price", "device"}
OPERATIONAL |= {"prefix_cache_mb"}
"""Options that change no result."""

_GAMES = ("textworld", "alfworld")  # A task's name says all about it, so options only list tasks.


def agent_tables(config: Config) -> dict[str, str]:
    """By part, the table that describes it."""
    role = "planner" if "workflows" in config.data else "agent"
    named = config.section(role).get("model", "agent") if role == "planner" else "agent"
    return {"model": f"models.{named}", "agent": role, "environment": "environment"}


def parts_of(config: Config, tables: Mapping[str, str]) -> dict[str, str]:
    return {part: _digest(config, config.section(table)) for part, table in tables.items()}


def listing_of(config: Config, tasks: Iterable[str]) -> Json:
    """For `meta.listing`, which tells an option that adds tasks from one that alters them."""
    options = _shaping(config.section("environment"))
    code = _code(str(options.get("use")), config.folder)
    digests = {key: _short(value) for key, value in options.items()}
    return {"code": _short(code), "tasks": _short(list(tasks)), "options": digests}


def changed_parts(config: Config, logged: Json, now: Json) -> list[str]:
    """The parts in which the `meta` of two openings differ, less those that the user has waived."""
    before, after = mapping(logged.get("parts")), now.get("parts", {})
    differing = [
        part
        for part, digest in after.items()
        if before.get(part, digest) != digest and digest not in config.settings.unchanged
    ]
    option = _listing_option(mapping(logged.get("listing")), now.get("listing", {}))
    if option and "environment" in differing:
        differing.remove("environment")
        warn(
            f"`{option}` in [environment] has changed, and is taken only to choose the tasks. "
            "If it also alters them, give the study a new name. "
            + how_to_waive(config, [after["environment"]])
        )
    return differing


def how_to_waive(config: Config, digests: Iterable[str]) -> str:
    listed = json.dumps([*config.settings.unchanged, *digests], ensure_ascii=False)
    return f"If the change alters no result, put this line under [sweep]: unchanged = {listed}"


def _listing_option(was: Json, now: Json) -> str | None:
    """The option that changed with the list of tasks. Of several, any might alter a task."""
    if not (was and now) or was.get("code") != now["code"] or was.get("tasks") == now["tasks"]:
        return None
    old, new = mapping(was.get("options")), now["options"]
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    return changed[0] if len(changed) == 1 and changed != ["use"] else None


def models_of(events: Iterable[Json]) -> list[str]:
    """The names under which the agent's own actions were answered."""
    actions = (e for e in events if e["kind"] == "action" and not takeover_of(e))
    return list(dict.fromkeys(each["model"] for each in actions if "model" in each))


def check_served(name: str | None, known: Sequence[str], config: Config) -> None:
    """An alias may move to a new snapshot, and a local server may be given other weights."""
    if not name or not known or name in config.settings.unchanged:
        return
    if not any(reasoning.same_model(name, each) for each in known):
        raise SetupError(
            f"the run was made by {known[-1]}, but {name} answers now, so a continuation would "
            "measure the change of model. Ask for the old one by name. "
            + how_to_waive(config, [name])
        )


def _digest(config: Config, options: Json) -> str:
    use = options.get("use")
    shaping = {"use": use} if use in _GAMES else _shaping(options)
    return _short([shaping, _code(str(use), config.folder)])


def _shaping(options: Json) -> Json:
    return {k: v for k, v in options.items() if k not in OPERATIONAL and k != "sandbox"}


def _short(value: object) -> str:
    return fingerprint(json.dumps(value, sort_keys=True, default=str))[:12]


def _code(use: str, folder: Path) -> list[str]:
    """The named definition and all in its file that it leads to, without comments or layout."""
    source, _, name = use.rpartition(":")
    if source.startswith("tracestore.") and not source.endswith(".py"):
        return []  # An upgrade must not stop a study.
    try:
        spec = None if source.endswith(".py") else importlib.util.find_spec(source)
        path = Path(spec.origin or "") if spec else folder / source
        statements = ast.parse(path.read_bytes()).body
    except (ImportError, OSError, SyntaxError, ValueError):  # It is built in, or has no source.
        return []
    wanted, reached = {name}, set[int]()
    bound = list(map(_bound_by, statements))
    while new := [n for n, names in enumerate(bound) if n not in reached and names & wanted]:
        reached.update(new)
        wanted |= {e.id for n in new for e in ast.walk(statements[n]) if isinstance(e, ast.Name)}
    return [ast.unparse(statements[n]) for n in sorted(reached)]


def _bound_by(statement: Any) -> set[str]:
    if isinstance(statement, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return {statement.name}
    names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}
