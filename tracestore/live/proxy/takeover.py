"""Has another model answer one request of the agent's, in the API that the agent speaks."""

from dataclasses import dataclass

from tracestore.live.models.relayed import VERBATIM, Relayed
from tracestore.live.protocols import Reply, State
from tracestore.live.proxy.prompts import Prompt
from tracestore.live.session import Session
from tracestore.live.world import fingerprint
from tracestore.messages.fields import event, present
from tracestore.schema.kinds import TAKEOVER, Json


@dataclass(frozen=True)
class Substitute:
    """The reply that the agent gets in place of its own model's."""

    reply: Json
    usage: Json | None
    about: Json
    """The action's `meta.takeover`."""

    @classmethod
    def ask(cls, session: Session, prompt: Prompt, state: State, about: Json) -> "Substitute":
        request = Relayed.of(prompt.wire.NAME, prompt.body, state.messages, state.tools)
        answer = session.ask(request, about["model"])
        stem = fingerprint(f"{session.branch}@{state.step}")[:16]
        reply = answer.meta.get(VERBATIM) or _written(prompt, answer, about["model"], stem)
        return cls(reply, session.bill(), about)

    def marked(self, action: Json) -> Json:
        """The reply's action, with what it cost at its own model's prices."""
        meta = action.get("meta", {}) | {TAKEOVER: self.about}
        return present(action | {"usage": self.usage, "meta": meta})


def _written(prompt: Prompt, answer: Reply, model: str, stem: str) -> Json:
    """The calls get new IDs, since one API may refuse another's."""
    action = event("action", id=stem, content=answer.content, usage=answer.usage)
    calls = [
        event("call", call_id=f"call_{stem}{number}", tool=call.tool, args=call.args)
        for number, call in enumerate(answer.calls)
    ]
    return prompt.wire.write_reply(action, calls, answer.model or model)
