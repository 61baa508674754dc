"""ALFWorld's text games, through its own package."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tracestore.errors import InputError
from tracestore.live.environments._engine import ENGINE, Game
from tracestore.live.messages import argument_text
from tracestore.live.plugins import import_extra
from tracestore.live.protocols import Call, Observation, SetupError
from tracestore.live.world import fingerprint

_FILE = "game.tw-pddl"


class AlfWorld(Game):
    """A task is a game's folder, such as `valid_unseen/TYPE-...-SCENE/TRIAL`.

    `data` holds the splits, or `json_2.1.1` with them. By default it is `$ALFWORLD_DATA`.
    `games` takes a fixed sample of the split, and a larger sample holds every smaller one.
    """

    def __init__(
        self,
        data: Path | None = None,
        split: str = "valid_unseen",
        games: Annotated[int, Field(ge=1)] | None = None,
    ) -> None:
        root = data or Path(os.environ.get("ALFWORLD_DATA") or Path.home() / ".cache" / "alfworld")
        self._root = root / "json_2.1.1" if (root / "json_2.1.1").is_dir() else root
        self._split, self._count = split, games

    def tasks(self) -> Iterable[str]:
        games = sorted((self._root / self._split).rglob(_FILE))
        if not games:
            import_extra("alfworld", "ALFWorld", "alfworld")  # It brings the command named below.
            raise SetupError(
                f"there are no ALFWorld games in {self._root / self._split}. Run "
                "alfworld-download, then set $ALFWORLD_DATA or the option `data`."
            )
        tasks = [game.parent.relative_to(self._root).as_posix() for game in games]
        sample = set(sorted(tasks, key=fingerprint)[: self._count])
        return [task for task in tasks if task in sample]

    def group(self, task: str) -> str:
        """Games of one scene are not independent."""
        return f"scene-{Path(task).parent.name.rpartition('-')[2]}"

    def reset(self, task: str, workspace: Path) -> Observation:
        textworld = import_extra("textworld", "ALFWorld", "alfworld")
        games = import_extra("alfworld.agents.environment.alfred_tw_env", "ALFWorld", "alfworld")
        file = self._root / task / _FILE
        if Path(task).is_absolute() or ".." in Path(task).parts or not file.is_file():
            raise InputError(f"{task!r} is not a game in {self._root}. Check $ALFWORLD_DATA.")
        wanted = textworld.EnvInfos(admissible_commands=True, won=True)
        with ENGINE:
            self.close()
            self._game = textworld.start(str(file), wanted, wrappers=[games.AlfredDemangler()])
            self._state = self._game.reset()
        return self._observation(False)

    def step(self, call: Call) -> Observation:
        with ENGINE:
            self._state, _, done = self._game.step(argument_text(call))
        return self._observation(done)

    def _observation(self, done: bool) -> Observation:
        text = self._state.feedback.replace("-= Welcome to TextWorld, ALFRED! =-", "").strip()
        return Observation(text, done, choices=list(self._state["admissible_commands"]))
