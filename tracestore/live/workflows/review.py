"""One review: show the pause, check the answer, and apply it or fall back to KEEP."""

import copy
import json
import re

from tracestore.live.messages import text_of
from tracestore.live.session import Session
from tracestore.live.workflows import forms
from tracestore.live.workflows.blocks import without_code
from tracestore.live.workflows.config import Arm
from tracestore.live.workflows.execution import Execution
from tracestore.live.workflows.pause import Pause, check_at
from tracestore.live.workflows.roles import Reviewer, own_fault
from tracestore.live.workflows.scopes import SCOPES, Decision, InvalidReviewError, parse
from tracestore.live.workflows.worker import Paused
from tracestore.schema.kinds import Json

# A frame of a traceback, or the line and carets that a syntax error shows.
_QUOTED_LINES = re.compile(r'(?m)^  line \d+: .*\n|^  File ".*", line \d+\n(?:    .*\n)*')


def review(
    run: Execution, session: Session, task: str, arm: Arm, reviewer: Reviewer | None
) -> None:
    pause = _pause(run, session, task, arm)
    decision, status, problem = Decision(), "ok", None
    try:
        answer = reviewer(pause) if reviewer and arm.scope != "KEEP" else None
    except Exception as error:
        answer, status, problem = None, "error", own_fault(error, session)
    assert run.pending is not None
    twin = None
    try:
        decision = _understood(answer, pause)
        check_at(pause, decision)
        if decision.args == run.pending.args or (
            decision.scope == "PARAMS"
            and str(decision.workflow).strip() == str(pause.program).strip()
        ):
            decision = Decision()  # an edit that changes nothing is no revision
        elif decision.scope == "PARAMS":
            twin = run.program.with_data_of(str(decision.workflow))
    except InvalidReviewError as error:
        decision, status, problem = Decision(), "malformed", str(error)
    meta: Json = {"problem": problem} if problem else {}
    content = answer.reason if isinstance(answer, Decision) else answer
    if isinstance(answer, forms.Answer):
        content = "\n".join(filter(None, (answer.text, answer.code)))
        meta["constrained"] = answer.constrained
    run.emit(
        "review",
        call_id=run.pending.call_id,
        granted=arm.scope,
        realized=decision.scope,
        status=status,
        content=None if content is None else str(content),
        usage=session.bill(),
        meta=meta or None,
    )
    if twin is not None:
        run.resume_as(twin)
    elif decision.workflow is not None:
        run.replace(decision.workflow)
    elif decision.args is not None:
        run.patch(json.loads(json.dumps(decision.args)))  # as a replay will read it from the log


def _understood(answer: object, pause: Pause) -> Decision:
    if answer is None or isinstance(answer, Decision):
        return answer or Decision()
    if isinstance(answer, forms.Answer):
        return forms.read(answer, pause)
    if isinstance(answer, str):
        return parse(answer)
    raise InvalidReviewError(f"a reviewer returns a Decision, not a {type(answer).__name__}")


def _pause(run: Execution, session: Session, task: str, arm: Arm) -> Pause:
    assert run.pending is not None
    assert isinstance(run.program.state, Paused)
    sees_code = arm.view == "code-and-history"
    granted = SCOPES[: SCOPES.index(arm.scope or "KEEP") + 1]
    blocks = [event["workflow"] for event in run.path if "workflow" in event]
    reports = [e for e in run.path if e["kind"] == "observation" and "call_id" not in e]
    return Pause(
        task=task,
        instruction="\n".join(text_of(e["content"]) for e in run.path if e.get("role") == "user"),
        tools=run.tools,
        # Copies, so that a script cannot edit a call by changing what it was shown.
        call=copy.deepcopy(run.pending),
        history=copy.deepcopy(run.history),
        calls_left=run.calls_left,
        offered=tuple(
            scope for scope in granted if scope != "PARAMS" or (sees_code and arm.params)
        ),
        program=blocks[-1] if sees_code else None,
        line=run.program.state.line if sees_code else None,
        earlier=blocks[:-1] if sees_code else (),
        reports=[
            text if sees_code else _codeless(text) for text in (e["content"] for e in reports)
        ],
        ask=session.ask,
    )


def _codeless(report: str) -> str:
    """Without the replacements and the lines of a traceback that a report quotes."""
    return _QUOTED_LINES.sub("", without_code(report, keep_place=False))
