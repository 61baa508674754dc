"""Reads a sweep's TOML file. Each kind of study checks its own tables with `Config.table`."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tracestore.errors import InputError, TracestoreError
from tracestore.live.noise import Noise
from tracestore.live.plugins import conforming, factory
from tracestore.live.protocols import Model
from tracestore.schema.kinds import Json


class Table(BaseModel):
    """A table of the configuration. An unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


T = TypeVar("T", bound=Table)


class Settings(Table):
    """The `[sweep]` table, which every kind of study shares."""

    name: str | None = Field(None, pattern=r"^[^@~\x00-\x1f]+$")
    concurrency: int = Field(4, ge=1, le=1024)
    budget: int | None = Field(None, ge=0)
    max_errors: int = Field(25, ge=1)
    ray: str | None = None
    ray_options: dict[str, Any] = {}
    ignore: list[str] = []
    """Regular expressions for what may differ between a logged result and its replay."""
    unchanged: list[str] = []
    """The digests and model names whose change the user has declared to alter no result."""


@dataclass(frozen=True)
class Config:
    """A parsed configuration. It is plain data, because it may travel to another machine."""

    path: Path
    text: str
    data: Json
    dry_run: bool = False
    """Nothing is going to run, so what only a run needs may be missing."""

    @classmethod
    def read(cls, path: str | Path) -> "Config":
        path = Path(path)
        try:
            raw = path.read_bytes()
            text = raw.decode(json.detect_encoding(raw))
            return cls(path.absolute(), text, tomllib.loads(text))
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}.", str(path)) from None
        except ValueError as error:
            raise InputError(f"it is not valid TOML: {error}.", str(path)) from None

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self.path.parent

    @cached_property
    def settings(self) -> Settings:
        return self.table("sweep", Settings)

    @cached_property
    def noise(self) -> Noise:
        try:
            return Noise(self.settings.ignore)
        except InputError as error:
            raise self.error(error.problem, "sweep", "ignore") from None

    @property
    def name(self) -> str:
        """The start of every branch name."""
        return self.settings.name or re.sub(r"[@~\x00-\x1f]", "-", self.path.stem)

    def changed(self, table: str, **values: Any) -> "Config":
        """A copy with these keys set. A value of None changes nothing."""
        given = {key: value for key, value in values.items() if value is not None}
        data = self.data | {table: self.section(table) | given}
        return replace(self, data=data) if given else self

    def section(self, name: str) -> Json:
        """The table of this dotted name, unchecked, or an empty one."""
        found: Any = self.data
        for part in name.split(".", 1):
            found = found.get(part, {})
            if not isinstance(found, dict):
                raise self.error(f"{name!r} must be a table: write [{name}].", "", part)
        return dict(found)

    def table(self, name: str, model: type[T]) -> T:
        """The table of this name, checked."""
        try:
            return model.model_validate(self.section(name))
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0]) if first["loc"] else ""
            problem = f"[{name}] {key}: {first['msg']}."
            if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
                problem = f"[{name}] has no key {key!r}. Its keys: {', '.join(model.model_fields)}."
            raise self.error(problem, name, key) from None

    def factory(self, what: str, name: str, default: str | None = None) -> Callable[[], Any]:
        """What the table of this name describes, with `use` and its options checked."""
        with self.blame(name):
            return factory(what, self.section(name), self.folder, default)

    def build(self, what: str, name: str, default: str | None = None) -> Any:
        """Builds it at once, so that a constructor that fails is blamed on its table."""
        make = self.factory(what, name, default)
        with self.blame(name):
            try:
                built = make()
            except TracestoreError:
                raise
            except Exception as error:
                problem = f"cannot build the {what}: {type(error).__name__}: {error}"
                raise InputError(problem) from error
            return conforming(what, built)

    def models(self) -> dict[str, Callable[[], Model]]:
        """One factory for each `[models.NAME]` table."""
        return {name: self.factory("model", f"models.{name}") for name in self.section("models")}

    def need_model(self, name: str, table: str, key: str = "") -> None:
        """Refuses a model that has no table, at the key that asks for it."""
        if name not in self.section("models"):
            problem = f'the study needs a [models.{name}] table, with use = "openai" for example.'
            raise self.error(problem, table, key)

    def label(self, table: str) -> str:
        """A short name for the environment or the model that this table describes."""
        options = self.section(table)
        named = options.get("model") if table.startswith("models.") else None
        return str(named or options["use"].rpartition(":")[2])

    def allow(self, *tables: str) -> None:
        """Refuses every table but these, `sweep` and `models`."""
        known = ["sweep", "models", *tables]
        for name in self.data:
            if name not in known:
                problem = f"{name!r} is not a table of this study. Use: {', '.join(known)}."
                raise self.error(problem, name if isinstance(self.data[name], dict) else "", name)

    @contextmanager
    def blame(self, table: str) -> Iterator[None]:
        """Gives an `InputError` that names no file the place of this table."""
        try:
            yield
        except InputError as error:
            if error.file:
                raise
            quoted = [k for k in self.section(table) if repr(k) in error.problem]
            raise self.error(error.problem, table, quoted[0] if quoted else "use") from None

    def error(self, problem: str, table: str = "", key: str = "") -> InputError:
        """An error at the line of a key, or else of its table."""
        current, line = "", None
        for number, text in enumerate(self.text.splitlines(), 1):
            if header := re.match(r"\s*\[+\s*([^\]=,]+?)\s*\]+\s*(#.*)?$", text):
                current = header[1]
                line = line or (number if f"{current}.".startswith(f"{table}.") else None)
            elif current == table and key and re.match(rf"\s*{re.escape(key)}\s*[=.]", text):
                return InputError(problem, str(self.path), number)
        return InputError(problem, str(self.path), line)
