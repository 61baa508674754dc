"""Measures each live step of a harness, and steers it where a monitor says so."""

from collections.abc import Callable

from tracestore.live.protocols import State
from tracestore.live.proxy.episode import Step
from tracestore.live.steering.episode import Signals
from tracestore.live.steering.policy import Steerer
from tracestore.live.steering.self_evaluation import Lacking, self_evaluate
from tracestore.schema.kinds import takeover_of
from tracestore.vos.signals import of_step


class Watcher:
    """Follows one episode. `state` is as it stood after the latest step."""

    def __init__(
        self,
        signals: Signals,
        lacking: Lacking,
        policy: Steerer | None = None,
        on_steer: Callable[[], None] = lambda: None,
    ) -> None:
        self._signals, self._lacking, self._policy = signals, lacking, policy
        self._watch = policy.monitor.watch(allow_missing=True) if policy else None
        self._on_steer, self._times = on_steer, 0
        self.state: State | None = None

    def __call__(self, step: Step) -> None:
        self.state, measured = step.state, [step.action]
        is_own = not takeover_of(step.action)
        if self._signals != "none" and is_own and not step.action.get("logprobs"):
            self._lacking.note_logprobs()
        if self._signals == "all":
            measured.append(step.annotate(signals=self_evaluate(step.state, self._lacking)))
        policy = self._policy
        if step.last or not (policy and self._watch and self._times < policy.times):
            return
        decision = self._watch.step(of_step(measured, top_k=policy.monitor.top_k))
        if decision.steer:
            self._times += 1
            self._on_steer()
            meta = {"mechanism": decision.arm, "value": decision.value, "number": self._times}
            step.steer(policy.mechanisms[str(decision.arm)], meta)
