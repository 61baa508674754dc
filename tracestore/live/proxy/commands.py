"""`run`, `replay` and `continue` for an unmodified agent: one episode each, stored when it ends."""

import os
import re
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracestore.errors import InputError, TracestoreError
from tracestore.files import expanded
from tracestore.ingest.labels import checked_labels
from tracestore.live.cache import Replies
from tracestore.live.config import Config
from tracestore.live.jobs import exists, progress_of
from tracestore.live.plugins import BUILT_IN
from tracestore.live.protocols import InfrastructureError
from tracestore.live.proxy.episode import Replayed, Step, replay_episode, run_episode
from tracestore.live.proxy.harness import Harness
from tracestore.live.proxy.rescue import INTERRUPTED, Rescuer
from tracestore.live.proxy.script import read_script
from tracestore.live.session import Models, Session, Stopped, describe, fault_meta
from tracestore.live.steering.arms import Arm, arm_label, check_delivery
from tracestore.live.steering.mechanisms import Memory
from tracestore.live.steering.practice import read_notes
from tracestore.schema.references import check_name
from tracestore.text import nearest

if TYPE_CHECKING:
    from tracestore.live.store import Store

StrPath = str | os.PathLike[str]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or a signal ended an episode. `branch` holds what it had done, if anything."""

    def __init__(self, branch: str | None) -> None:
        super().__init__(branch)
        self.branch = branch


def configure(config: Config | StrPath | None, **options: Any) -> tuple[Harness, Config | None]:
    """The harness that a file's `[harness]` table and these options describe, checked."""
    if config is not None and not isinstance(config, Config):
        config = Config.read(expanded(config))
    harness = Harness.configured(config, **options)
    harness.check()
    return harness, config


def record(
    store: "Store",
    harness: Harness,
    *,
    task: str | None = None,
    name: str | None = None,
    labels: Mapping[str, str | int] | None = None,
    config: Config | None = None,
    watch: Callable[[Step], None] | None = None,
) -> str:
    fields = checked_labels({**(labels or {}), **({} if task is None else {"task": task})})
    task = str(fields.setdefault("task", name or _script_name(harness)))
    if "\0" in task:
        raise InputError("a task's name cannot hold a null character.")
    if name is None:
        stem = re.sub(r"[^\w.]+", "-", task)[:40].strip("-") or "run"
        name = f"{stem}-{secrets.token_hex(4)}"
    check_name(name)
    with open_models(store, config) as models:
        if exists(store, name):
            raise InputError(f"the name {name!r} is taken. Choose another, or give none.")
        session = Session(store, models, name, name)
        session.record("run", **fields, at=time.time())
        _run_and_store(harness, session, watch=watch, need_score=False)
    return name


def replay(store: "Store", ref: str, harness: Harness, *, keep: StrPath | None = None) -> Replayed:
    folder = None if keep is None else expanded(keep)
    if folder and harness.workspace is None:
        raise InputError("--keep needs --workspace: without it there is no copy to keep.")
    if folder and folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError("it is not an empty folder. Name a new one to keep.", str(folder))
    script = read_script(store, ref)
    script.halt_early()
    with _signals_interrupt():
        return replay_episode(harness, store, script, folder)


def continue_from(
    store: "Store",
    ref: str,
    harness: Harness,
    *,
    steer: str | None = None,
    arm: str | None = None,
    deliver: str | None = None,
    model: str | None = None,
    config: Config | None = None,
) -> str:
    """A fork that has no outcome yet goes on under its own name, as in a sweep's environment."""
    if steer is not None and not steer.strip():
        raise InputError("the steering message is empty. Leave it out for a bare rewind.")
    check_delivery(deliver, steer, arm)
    script = read_script(store, ref)
    script.check_continuable()
    own = store.events(script.prefix[-1]["branch"])
    outcomes = [each for each in own if each["kind"] == "outcome"]
    is_open = ref == own[0]["branch"] and own[0]["kind"] == "continuation"
    is_open = is_open and all(each.get("status") == "interrupted" for each in outcomes)
    # Linked runs are numbered from 1 in each branch, so one that has any steps gets a fork.
    is_open = is_open and not any(each["kind"] == "action" for each in own)
    in_place = is_open and arm is None and steer is None
    mechanism: Arm | None = None
    if steer is not None:
        mechanism = Arm.saying(steer)
    elif arm is not None:
        # With another model, an arm that names no mechanism is a label.
        is_label = model and not (deliver or _names(arm, config))
        mechanism = None if is_label else mechanism_named(arm, config, store)
    elif in_place and len(own) == 1 and _names(own[0].get("arm"), config):
        mechanism = mechanism_named(own[0]["arm"], config, store)
    if model and (own[0].get("arm") if in_place else arm) == "rewind":
        raise InputError("a rewind keeps the run's model. Give the arm another name.")
    default = "manual" if steer is not None else "changed-model" if model else "rewind"
    mechanism = mechanism and mechanism.delivering(deliver)
    label = arm_label(config, arm, steer, deliver) or default
    with open_models(store, config) as models:
        branch = ref if in_place else store.fork(ref, arm=label)
        _run_and_store(
            harness, Session(store, models, branch, branch), mechanism=mechanism, model=model
        )
    return branch


def mechanism_named(arm: str, config: Config | None, store: "Store") -> Arm:
    if not _names(arm, config):
        known = [*BUILT_IN["mechanism"], *(config.section("mechanisms") if config else ())]
        raise InputError(f"unknown mechanism {arm!r}. {nearest(arm, known)}")
    config = config or Config(Path.cwd() / "command", "", {})
    built = Arm.configured(config, arm)
    if isinstance(memory := built.mechanism, Memory):
        start = f"{config.name}/practice/"
        runs = [row for name, row in progress_of(store)[0].items() if name.startswith(start)]
        if not (notes := read_notes(store, runs, arm)):
            raise InputError(
                f"{arm} has no notes. It learns from the failed `practice` runs of a study: "
                "sweep one, and name it with --config."
            )
        memory.learn(notes)
    model = built.model or "agent"
    if model != "agent" and model not in config.section("models"):
        raise InputError(f"{arm} needs a [models.{model}] table in the file that --config names.")
    return built


@contextmanager
def open_models(store: "Store", config: Config | None) -> Iterator[Models]:
    """The models that mechanisms may ask, behind the store's request cache."""
    store.append([])  # creates the store, which the cache may lie beside or inside
    with closing(Replies(store.eventlog.database, config.name if config else "")) as cache:
        yield Models(config.models() if config else {}, cache)


def _run_and_store(harness: Harness, session: Session, **options: Any) -> None:
    store, branch = session.store, session.branch
    head = None if session.events else store.resolve(branch)
    with closing(Rescuer(store.eventlog.location, head)) as rescuer:
        try:
            with _signals_interrupt():
                run_episode(harness, session, cached=False, protect=rescuer.protect, **options)
        except (Exception, KeyboardInterrupt, Stopped) as error:
            is_kept = head is not None or len(session.events) > 1
            outcome = INTERRUPTED | {"branch": branch}
            if isinstance(error, Exception):
                outcome |= {"status": "error", "meta": fault_meta(error)}
            if is_kept:
                store.append([*session.events, outcome], expected_head=head)
            if not isinstance(error, Exception):
                raise Interrupted(branch if is_kept else None) from None
            if not is_kept and isinstance(error, TracestoreError):
                raise
            raise InfrastructureError(f"{branch} is an errored draw: {describe(error)}") from error
        store.append(session.events, expected_head=head)


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """Makes `kill` and a closed terminal end an episode as Ctrl-C does."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGTERM, signal.SIGHUP] if is_main else []
    numbers = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _names(arm: str | None, config: Config | None) -> bool:
    return arm in BUILT_IN["mechanism"] or bool(config and arm in config.section("mechanisms"))


def _script_name(harness: Harness) -> str:
    """`agent` for `python agent.py`, and otherwise the program's name."""
    scripts = [word for word in harness.command[:3] if re.fullmatch(r"\S+\.(py|[jt]s|sh)", word)]
    return Path((scripts or harness.command)[0]).stem or "run"
