"""Asks a study's environment for its tasks."""

from collections.abc import Iterator
from contextlib import contextmanager

from tracestore.errors import TracestoreError
from tracestore.live.protocols import Environment
from tracestore.live.session import describe
from tracestore.live.sweep.config import Config
from tracestore.live.world import close


@contextmanager
def listing(config: Config) -> Iterator[Environment]:
    """An environment that runs no task. If it crashes, its table is blamed."""
    environment = config.build("environment", "environment")
    try:
        yield environment
    except TracestoreError:
        raise
    except Exception as error:
        problem = f"the environment cannot list its tasks: {describe(error)}"
        raise config.error(problem, "environment", "use") from error
    finally:
        close(environment)


def groups_of(environment: Environment, tasks: list[str]) -> dict[str, str | None]:
    group = getattr(environment, "group", lambda task: None)
    return {task: group(task) for task in tasks}
