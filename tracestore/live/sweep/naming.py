"""A sweep knows its finished work by name, so one name must always stand for one protocol."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tracestore.live.protocols import Json
from tracestore.live.sweep.config import Config
from tracestore.live.sweep.study import Done, Job
from tracestore.live.world import fingerprint

if TYPE_CHECKING:
    from tracestore import Store

_OPERATIONAL = {"base_url", "api_key_env", "timeout", "retries", "price", "device"}
_OPERATIONAL |= {"prefix_cache_mb"}


def escaped(name: str) -> str:
    """A task's name as part of a branch's."""
    return re.sub(r"[%@~#\x00-\x1f]", lambda match: f"%{ord(match[0]):02X}", name)


def progress_of(store: "Store") -> tuple[dict[str, Json], Counter[str]]:
    """By job name: the scored attempt's row, and the number of the last attempt."""
    done: dict[str, Json] = {}
    attempts: Counter[str] = Counter()
    for row in store.branches().to_pylist():
        name, mark, number = row["branch"].rpartition("~")
        if not mark or not number.isdecimal():
            name, number = row["branch"], "1"
        attempts[name] = max(attempts[name], int(number))
        if row["score"] is not None:
            done.setdefault(name, row)
    return done, attempts


def setup_digest(config: Config, *tables: str, **more: Any) -> str:
    """For an opening's `meta.setup`. A digest, since a user's own options might hold a secret."""
    options = [config.section(table).items() for table in tables]
    shaping = [{k: v for k, v in each if k not in _OPERATIONAL} for each in options]
    return fingerprint(json.dumps([shaping, more], sort_keys=True, default=str))


def check_unchanged(
    config: Config, store: "Store", jobs: Iterable[Job], done: Done, what: str
) -> None:
    """Refuses to mix two protocols in one table. One finished job of each arm tells."""
    finished = {job.opening.get("arm"): job for job in jobs if job.name in done}
    for job in finished.values():
        branch = done[job.name]["branch"]
        logged = next(iter(store.events(branch))).get("meta", {}).get("setup")
        if logged != job.opening["meta"]["setup"]:
            raise config.error(
                f"{branch!r} was recorded with another {what}. "
                "Undo the change, or give the arm or the study a new name.",
                "sweep",
                "name",
            )
