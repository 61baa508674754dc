"""Facts about event kinds that readers need without the cost of loading the models."""

from typing import Any

Json = dict[str, Any]

# A store keeps a kind as its place here, so new kinds go last.
KINDS = (
    "run",
    "continuation",
    "message",
    "action",
    "call",
    "observation",
    "review",
    "patch",
    "replacement",
    "steering",
    "compaction",
    "outcome",
    "annotation",
    "retraction",
    "erasure",
)
CODES = {kind: code for code, kind in enumerate(KINDS)}

OPENINGS = frozenset({"run", "continuation"})
NOTES = frozenset({"outcome", "annotation", "retraction", "erasure"})
"""These describe other events. They never enter a prefix or move a head."""

LINKS = {"continuation": "from", "annotation": "target", "erasure": "target"}
"""The field that names an event's parent, for kinds that choose their own."""

CORRECTABLE = ("task", "benchmark", "agent")
"""The fields of a run that an annotation on its opening event may replace."""

SCOPES = ("KEEP", "ARG", "PARAMS", "FULL")
"""From narrowest to widest. Each includes those before it."""

BODY_FIELDS: dict[str, tuple[str, ...]] = dict.fromkeys(KINDS, ()) | {
    "run": ("tools",),
    "message": ("content",),
    "action": ("content", "logprobs", "reasoning", "workflow"),
    "call": ("args",),
    "observation": ("content", "error"),
    "review": ("content",),
    "patch": ("args",),
    "replacement": ("workflow",),
    "steering": ("content",),
    "compaction": ("content",),
    "annotation": ("labels",),
}
"""The fields that make up an event's body, a payload that can be erased."""

ORDERED_BODIES = frozenset({"run", "call", "patch"})
"""Their bodies, `tools` and `args`, keep the order of keys that the model saw."""

DEFAULTS: dict[str, Json] = {kind: {} for kind in KINDS} | {
    "run": {"draw": 0},
    "continuation": {"draw": 0, "inferred": False},
    "call": {"by": "model"},
    "observation": {"error": False},
    "review": {"status": "ok"},
    "steering": {"role": "user"},
    "outcome": {"revision": 0},
    "retraction": {"revision": 0, "undo": False},
}

TAKEOVER = "takeover"
"""The key in the `meta` of an action that another model took in the agent's place."""


def takeover_of(event: Json) -> Json | None:
    """Which `model` took this action over, and for a monitor its decision."""
    found = (event.get("meta") or {}).get(TAKEOVER) if event["kind"] == "action" else None
    return found if isinstance(found, dict) else None


def succeeded(outcome: Json) -> bool | None:
    """An outcome's `success`, which defaults to a score of at least 1."""
    score = outcome.get("score")
    success: bool | None = outcome.get("success", None if score is None else score >= 1)
    return success
