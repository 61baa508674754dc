"""How events and branches are named."""

import re
from typing import NamedTuple

from tracestore.errors import BadReferenceError, InputError

MAX_NAME = 500
ASIDE = "/aside-"
"""Stands between a branch's name and a number, in the name of one of its linked runs."""

_PLACE = re.compile(r"([ce]?)([0-9]{1,15})")
_ID = re.compile(r"[0-9a-fA-F]{6,64}")
_NOT_IN_NAMES = re.compile("[@\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Place(NamedTuple):
    """`BRANCH@3`, `BRANCH@c7` or `BRANCH@e12`."""

    branch: str
    unit: str
    """Empty for a step, `c` for a call, `e` for an event."""
    number: int


def parse_place(reference: str) -> Place | None:
    """The place that an `@` form names; None for an ID or a bare branch."""
    branch, at, place = reference.partition("@")
    if not at:
        return None
    match = _PLACE.fullmatch(place)
    if not branch or not match:
        raise BadReferenceError(
            f"{reference!r} is not a reference. Write BRANCH@3 for a step, BRANCH@c7 for a call, "
            "BRANCH@e12 for an event, or give an event ID."
        )
    return Place(branch, match[1], int(match[2]))


def looks_like_id(reference: str) -> bool:
    return bool(_ID.fullmatch(reference))


def is_name(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME and not _NOT_IN_NAMES.search(name)


def check_name(name: str) -> None:
    if not is_name(name):
        raise InputError(
            f"{name!r:.80} cannot name a branch. Use 1 to {MAX_NAME} characters, "
            "with no @ and no control character."
        )


def as_name(text: str) -> str:
    """Text made fit to be part of a branch name."""
    return _NOT_IN_NAMES.sub("_", text)


def aside_name(branch: str, number: int) -> str:
    return f"{branch}{ASIDE}{number}"


def owner_of(name: str) -> str:
    """The branch in whose episode a linked run was recorded. Any other branch owns itself."""
    return name.rsplit(ASIDE, 1)[0]
