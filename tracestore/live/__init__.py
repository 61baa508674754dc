"""Runs agents in environments, from the start or from any event of the log."""

from typing import TYPE_CHECKING

from tracestore.live.protocols import (
    Agent,
    Call,
    ContextOverflowError,
    Environment,
    InfrastructureError,
    Mechanism,
    Model,
    Observation,
    Reply,
    Request,
    SetupError,
    State,
    Takeover,
)
from tracestore.live.resume import continue_from, restore
from tracestore.live.sweep.runner import Phase, SweepReport, estimate_sweep, run_sweep
from tracestore.live.world import MismatchError

if TYPE_CHECKING:
    from tracestore.live.scan.runs import ScanReport, run_scan

__all__ = [
    "Agent",
    "Call",
    "ContextOverflowError",
    "Environment",
    "InfrastructureError",
    "Mechanism",
    "MismatchError",
    "Model",
    "Observation",
    "Phase",
    "Reply",
    "Request",
    "ScanReport",
    "SetupError",
    "State",
    "SweepReport",
    "Takeover",
    "continue_from",
    "estimate_sweep",
    "restore",
    "run_scan",
    "run_sweep",
]


def __getattr__(name: str) -> object:
    # A scan loads Arrow, which a user's environment or model has no need of.
    if name in ("ScanReport", "run_scan"):
        from tracestore.live.scan import runs

        return getattr(runs, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
