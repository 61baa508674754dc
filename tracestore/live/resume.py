"""Goes back to one event of the log: rebuilds its environment, or runs the agent on from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tracestore.errors import InputError, TracestoreError
from tracestore.live.config import Config
from tracestore.live.jobs import Job, Spec
from tracestore.live.noise import Noise
from tracestore.live.plugins import conforming, factory
from tracestore.live.protocols import Environment, InfrastructureError
from tracestore.live.rewinds import arm_for, changes_since
from tracestore.live.session import describe
from tracestore.live.steering.arms import arm_label, check_delivery
from tracestore.live.sweep.worker import Worker
from tracestore.live.world import World, open_world

if TYPE_CHECKING:
    from tracestore.live.store import Store


@contextmanager
def restore(
    store: "Store",
    ref: str,
    environment: str | Path | Callable[[], Environment],
    workspace: Path | None = None,
    *,
    ignore: Sequence[str] = (),
) -> Iterator[Environment]:
    """The environment as it was at an event, or a `MismatchError` at the first that differs.

    `environment` is a built-in name, `FILE.py:NAME`, a sweep's TOML file, or a function that
    makes one. A `workspace` must be empty, and is kept; otherwise a temporary one is used.
    Results may differ by noise, such as times, and by what the patterns in `ignore` match.
    """
    with restore_world(store, ref, environment, workspace, ignore) as world:
        yield world.environment


@contextmanager
def restore_world(
    store: "Store",
    ref: str,
    environment: str | Path | Callable[[], Environment],
    workspace: Path | None = None,
    ignore: Sequence[str] = (),
) -> Iterator[World]:
    events, patterns = store.log(ref), [ignore] if isinstance(ignore, str) else list(ignore)
    if callable(environment):
        build = environment
    elif str(environment).endswith(".toml"):
        config = Config.read(environment)
        build = config.factory("environment", "environment")
        patterns += config.settings.ignore
    else:
        build = factory("environment", {"use": str(environment)}, Path.cwd())
    noise = Noise(patterns)
    if workspace:
        workspace.mkdir(parents=True, exist_ok=True)
        if any(workspace.iterdir()):
            raise InputError("the workspace is not empty. Name a new folder.", str(workspace))
    with ExitStack() as stack:
        try:
            opened = open_world(
                lambda: conforming("environment", build()), events[0]["task"], workspace
            )
            world = stack.enter_context(opened)
            world.follow(events, noise)
        except TracestoreError:
            raise
        except Exception as error:
            raise InfrastructureError(f"the environment crashed: {describe(error)}") from error
        yield world


def continue_from(
    store: "Store",
    ref: str,
    config: Config | str | Path,
    *,
    arm: str | None = None,
    steer: str | None = None,
    deliver: str | None = None,
) -> str:
    """Runs the configuration's agent on from an event to its outcome, and returns the branch.

    It is steered by the text `steer`, or else by the mechanism that `arm` names. With
    `deliver="result"` the advice ends the last tool result. A fork that has no outcome yet goes on
    under its own name, so a call that was interrupted can be taken up.
    Under another model, agent or environment than its run's, its arm says so and is not `rewind`.
    """
    config = config if isinstance(config, Config) else Config.read(config)
    check_delivery(deliver, steer, arm)
    if deliver == "result" and "workflows" in config.data:
        raise InputError("a planner sees no tool results, so it is steered by a user's message.")
    head = store.show(ref)
    own = store.events(head["branch"])
    outcome = next((event for event in reversed(own) if event["kind"] == "outcome"), None)
    is_open = ref == head["branch"] and own[0]["kind"] == "continuation" and outcome is None
    in_place = is_open and arm is None and steer is None
    spec: Spec = {} if deliver is None else {"deliver": deliver}
    if steer is not None:
        spec["steer"] = steer
    elif arm is not None:
        spec["mechanism"] = arm
    elif in_place and len(own) == 1:
        spec["arm"] = own[0].get("arm")
    if outcome and outcome["parent"] == head["id"] and outcome.get("status") == "done":
        raise InputError(f"{ref} is where its episode ended. Continue from BRANCH@STEP.")
    with closing(Worker(config, store)) as worker:
        worker.study.check(store.log(ref), spec)
        label = arm_label(config, arm, steer, deliver) or (None if steer is None else "manual")
        label = own[0].get("arm") if in_place else label
        changes = changes_since(store, config, store.log(ref)[0], worker.models)
        label = arm_for(config, label, changes, in_place)
        branch = ref if in_place else store.fork(ref, arm=label)
        result = worker.run(Job(branch, {}, spec), branch)
    if result.status == "stopped":
        raise InfrastructureError(
            f"{branch} has used up the budget. Raise it, and continue {branch}"
        )
    if result.status == "errored":
        raise InfrastructureError(f"{branch} is an errored draw: {result.reason}")
    return branch
