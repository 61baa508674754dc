"""Value of Steering: whether, where and how to steer an agent.

Applying a monitor needs only NumPy. Training one is in `tracestore.vos.estimators`.
"""

from tracestore.vos.monitor import Decision, Monitor
from tracestore.vos.monitors import Monitors

__all__ = ["Decision", "Monitor", "Monitors"]
