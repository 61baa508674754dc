"""Appending and forking."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from tracestore.api.base import StoreBase, warn_of_ties
from tracestore.errors import InputError, TracestoreWarning


class Writing(StoreBase):
    def append(
        self,
        events: Iterable[Mapping[str, Any]],
        *,
        expected_head: str | Mapping[str, str] | None = None,
    ) -> list[str]:
        """Continue each branch from its head, all or nothing, and return the events' IDs.

        `expected_head` is the ID that the first event's branch must be at, or an ID for each of
        several branches. Otherwise the append raises `ConflictError`, unless it is a retry of one
        that went through, which adds nothing and returns the same IDs.
        """
        from tracestore.store.placing import Placer, append
        from tracestore.store.writing import ENDS, Writer

        listed = [events] if isinstance(events, Mapping) else list(events)
        if isinstance(expected_head, str):
            first = [event for event in listed[:1] if isinstance(event, Mapping)]
            expected_head = {str(event.get("branch")): expected_head for event in first}
        with self._database.writing(asking=[ENDS]) as transaction:
            placer = Placer(Writer(transaction))
            rows = append(placer, listed, expected_head or {})
        warn_of_ties(placer.ties)
        return [row.id.hex() for row in rows]

    def fork(
        self,
        ref: str,
        *,
        arm: str | None = None,
        steer: str | list[Any] | None = None,
        patch: str | Mapping[str, Any] | None = None,
        replace: str | None = None,
        draw: int | None = None,
        name: str | None = None,
    ) -> str:
        """Open a continuation after an event, and return its name. Nothing is copied.

        It starts with at most one of: a message to `steer` with, a `patch` of the arguments of
        the call that `ref` names, or a workflow to `replace` the rest with. It gets the next free
        draw and a unique name unless you give them.
        """
        from tracestore.schema.drafts import draft
        from tracestore.store import forking
        from tracestore.store.placing import Placer
        from tracestore.store.writing import ENDS, Writer

        if sum(change is not None for change in (steer, patch, replace)) > 1:
            raise InputError("give only one of steer, patch and replace.")
        if arm == "":
            raise InputError("the arm's name is empty. Name the condition under test.")
        with self._database.writing(create=False, asking=[ENDS]) as transaction:
            writer = Writer(transaction)
            fork = forking.fork_point(writer, ref)
            if name is not None and writer.line(name):
                raise InputError(f"the name {name!r} is taken. Choose another, or give none.")
            branch = forking.unique_name(writer, fork, arm) if name is None else name
            draw = forking.next_draw(writer, fork, arm) if draw is None else draw
            events = [{"kind": "continuation", "from": fork.id.hex(), "draw": draw}]
            if arm is not None:
                events[0]["arm"] = arm
            if steer is not None:
                events.append({"kind": "steering", "content": steer})
            elif patch is not None or replace is not None:
                events.append(forking.edit(writer, ref, fork, patch, replace))
            placer = Placer(writer)
            for event in events:
                placer.place(draft({"branch": branch, **event}))
            writer.flush()
        if writer.lines[branch].state.hidden:
            warning = f"{ref} is on a retracted branch, so {branch} is hidden until that is undone."
            warnings.warn(warning, TracestoreWarning, stacklevel=2)
        return branch
