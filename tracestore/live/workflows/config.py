"""A workflow study's configuration: its tables, and the defaults of each `[arms.NAME]`."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from tracestore.live.config import Config, Table
from tracestore.live.workflows.sandbox import Sandbox
from tracestore.live.workflows.scopes import SCOPES
from tracestore.schema.events import Scope

View = Literal["code-and-history", "feedback"]
Schedule = Literal["local", "sustained", "retain-first", "candidate-only"]


def _fork_points(value: Any) -> Any:
    numbers = value if isinstance(value, list) else [value]
    if value in ("midpoint", "every"):
        return value
    if numbers and all(type(number) is int and number > 0 for number in numbers):
        return sorted(set(numbers))
    raise ValueError('give "midpoint", "every", a call\'s number from 1, or a list of numbers')


ForkPoints = Annotated[Literal["midpoint", "every"] | list[int], BeforeValidator(_fork_points)]


class Limits(Table):
    """What a run may use. Time, memory and output are for each block."""

    calls: PositiveInt = 100
    turns: PositiveInt = 100
    seconds: float = Field(default=30, gt=0, le=3600)
    memory_mb: int = Field(default=512, ge=64)
    output_bytes: PositiveInt = 16_000
    sandbox: Sandbox = "bubblewrap"


class Workflow(Limits):
    """The `[workflows]` table."""

    tasks: list[str] | None = None
    sources: PositiveInt = 1
    draws: PositiveInt = 1
    at: ForkPoints = "midpoint"
    benchmark: str | None = None
    agent: str | None = None


class Arm(Table):
    """An `[arms.NAME]` table: a revision policy."""

    scope: Scope | None = None
    schedule: Schedule | None = None
    at: ForkPoints | None = None
    protect: PositiveInt = 1
    """Never 0, or a reviewer could replace its own replacement for ever without a call."""
    view: View = "code-and-history"
    frozen: str | None = None
    edits: PositiveInt = 1
    params: bool = True
    """Whether FULL also offers PARAMS."""


def read_arms(config: Config, at: ForkPoints) -> dict[str, Arm]:
    """Without any such table, a study compares KEEP, ARG and FULL."""
    names = list(config.section("arms")) if "arms" in config.data else ["KEEP", "ARG", "FULL"]
    arms = {name: config.table(f"arms.{name}", Arm) for name in names}
    for name, arm in arms.items():
        scope = arm.scope or (name if name in SCOPES else None)
        schedule = arm.schedule or ("candidate-only" if arm.frozen else "sustained")
        arms[name] = arm.model_copy(update={"scope": scope, "schedule": schedule})
        if objection := _objection(name, arms):
            raise config.error(f"[arms.{name}] {objection[1]}", f"arms.{name}", objection[0])
    return {
        name: arm.model_copy(update={"at": arms[arm.frozen or name].at or at})
        for name, arm in arms.items()
    }


def _objection(name: str, arms: dict[str, Arm]) -> tuple[str, str] | None:
    """The key at fault, and why."""
    arm = arms[name]
    if not name or re.search(r"[@~/\x00-\x1f]", name):
        return "", "cannot be part of a branch's name. Leave out @, ~ and /."
    if arm.scope is None and (not arm.frozen or arm.schedule == "sustained"):
        return "", f"needs a scope: one of {', '.join(SCOPES)}."
    if arm.scope == "PARAMS" and arm.view == "feedback":
        return "view", "edits the program's data, so its reviewer needs the code-and-history view."
    if not arm.params and arm.scope != "FULL":
        return "params", "can leave PARAMS out only of what FULL offers."
    if "protect" in arm.model_fields_set and (
        arm.schedule != "sustained" or arm.scope in ("KEEP", "ARG")
    ):
        return "protect", "has nothing to protect: that takes PARAMS or FULL, sustained."
    if arm.frozen is None:
        if "edits" in arm.model_fields_set:
            return "edits", 'counts the edits of another arm. Name it: frozen = "ARM".'
        if arm.schedule in ("retain-first", "candidate-only") and arm.scope in ("KEEP", "ARG"):
            return "schedule", f"makes no replacement under {arm.scope}. Grant PARAMS or FULL."
        return None
    if arm.frozen not in (sources := [other for other in arms if not arms[other].frozen]):
        return "frozen", f"can freeze only an arm that reviews: {', '.join(sources)}."
    if arm.at is not None:
        return "at", f"starts where {arm.frozen} does. Remove `at`."
    return None
