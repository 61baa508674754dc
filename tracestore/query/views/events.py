"""Views of what happened on a branch, either in its own events or along its whole path."""

from tracestore.query.dialects import Dialect
from tracestore.query.views.view import View, taken
from tracestore.schema.kinds import CODES, KINDS
from tracestore.schema.timeouts import TIMED_OUT

# A path is a few stretches: the events of an `owner` up to the depth `last`.
_OWN = """SELECT n.name, b.run, b.steps, b.branch, b.branch AS owner, b.depth AS last
    FROM the_branches b JOIN names n ON n.branch = b.branch WHERE NOT b.hidden"""
_WHOLE = f"""WITH RECURSIVE stretch AS (
        {_OWN} UNION ALL
        SELECT s.name, s.run, s.steps, s.branch, o.parent, o.start - 1
        FROM stretch s JOIN the_branches o ON o.branch = s.owner WHERE o.parent IS NOT NULL
    ) SELECT * FROM stretch"""
_ABOUT_STEPS = "a row per step that the branch itself began"
_ABOUT_CALLS = "a row per {}; status is ok, error, cancelled, lost or pending"
_OWN_CALL = "call that the branch itself made"
_KIND = (
    f"CASE e.kind {' '.join(f'WHEN {code} THEN {kind!r}' for code, kind in enumerate(KINDS))} END"
)


def _is(kind: str, row: str = "e") -> str:
    return f"{row}.kind = {CODES[kind]}"


def _last(kind: str, column: str = "position") -> str:
    return f"max(CASE WHEN {_is(kind)} THEN e.{column} END)"


def _name(branch: str) -> str:
    return f"(SELECT name FROM names WHERE branch = {branch})"


def _whose(*, whole: bool) -> dict[str, str]:
    columns = {"branch": "s.name", "run": _name("s.run")}
    return (
        columns | {"owner": _name("e.branch"), "inherited": "e.branch <> s.branch"}
        if whole
        else columns
    )


def event_views(d: Dialect, *, past: bool) -> dict[str, View]:
    """The projections hold the present, so the `past` is worked out from the log."""
    own = f"({_OWN}) s JOIN the_log e ON e.branch = s.owner"
    return {
        "events": View(
            "a row per event, under the branch that holds it",
            _whose(whole=False) | _event(d),
            own,
        ),
        "path_events": View(
            "a row per branch and event on its path, inherited or its own",
            _whose(whole=True) | _event(d),
            f"({_WHOLE}) s JOIN the_log e ON e.branch = s.owner AND e.depth <= s.last",
        ),
        "steps": _steps_from_log(d) if past else _steps(d),
        "calls": _calls_from_log(d, whole=False) if past else _calls(d),
        "path_calls": _calls_from_log(d, whole=True),
        "reviews": View(
            "a row per review; status is ok, malformed or error",
            _whose(whole=False) | _review(d),
            f"{own} WHERE {_is('review')}",
        ),
        "signals": View(
            "a row per signal that an action or an annotation records",
            _whose(whole=False)
            | {"step": "e.step", "signal": "x.key", "value": "CAST(x.value AS DOUBLE PRECISION)"}
            | {"id": d.hex("e.id")},
            f"""the_log e JOIN log t
            ON t.position = CASE WHEN e.depth IS NULL THEN e.parent ELSE e.position END
            JOIN ({_OWN}) s ON s.branch = t.branch
            CROSS JOIN {d.numbers(d.fields("e"), "signals")} x
            WHERE ({_is("action")} OR {_is("annotation")}) AND e.fields LIKE '%"signals"%'""",
        ),
    }


def _usage(d: Dialect) -> dict[str, str]:
    fields = d.fields("e")
    return {
        "input_tokens": d.integer(fields, "usage", "input_tokens"),
        "output_tokens": d.integer(fields, "usage", "output_tokens"),
        "cost": d.real(fields, "usage", "cost"),
    }


def _event(d: Dialect) -> dict[str, str]:
    fields, body = d.fields("e"), d.payload("e.body")
    return {
        "id": d.hex("e.id"),
        "parent": f"(SELECT {d.hex('id')} FROM log WHERE position = e.parent)",
        "kind": _KIND,
        **taken("e", "step depth"),
        "call": "nullif(e.call, 0)",
        "at": d.text(fields, "at"),
        "role": f"coalesce({d.text(fields, 'role')}, CASE WHEN {_is('steering')} THEN 'user' END)",
        "content": d.prose(body, "content"),
        "tool": f"CASE WHEN {_is('call')} THEN {d.text(fields, 'tool')} END",
        "args": f"CASE WHEN {_is('call')} OR {_is('patch')} THEN {d.text(body, 'args')} END",
        **_usage(d),
        "fields": fields,
        "body": body,
        "meta": d.payload("e.meta"),
        "position": "e.position",
    }


def _review(d: Dialect) -> dict[str, str]:
    fields = d.fields("e")
    return {
        **taken("e", "step call"),
        "granted": d.text(fields, "granted"),
        "realized": d.text(fields, "realized"),
        "status": f"coalesce({d.text(fields, 'status')}, 'ok')",
        "content": d.prose(d.payload("e.body"), "content"),
        **_usage(d),
        "id": d.hex("e.id"),
        "constrained": was_constrained(d),
    }


def was_constrained(d: Dialect) -> str:
    """Of the review `e`. Null unless a model answered it. SQLite reads `true` as 1."""
    return f"(CAST({d.text(d.payload('e.meta'), 'constrained')} AS TEXT) IN ('1', 'true'))"


def _at(position: str, what: str) -> str:
    """Something of the event `x` at a position. It is looked up only if a query asks for it."""
    return f"(SELECT {what} FROM log x WHERE x.position = {position})"


def _body_at(d: Dialect, position: str) -> str:
    return _at(position, d.payload("x.body"))


def _error(d: Dialect, owner: str, answer: str) -> str:
    return f"""(SELECT CASE WHEN f.timed_out THEN '{TIMED_OUT}'
        ELSE {d.text(_body_at(d, "f.position"), "error")} END
        FROM failed_results f WHERE f.branch = {owner} AND f.position = {answer})"""


def error_of_event(d: Dialect) -> str:
    """For a row of the view `events`."""
    return _error(d, "e.branch", "e.position")


def _projected(table: str) -> str:
    return f"""the_branches s JOIN names n ON n.branch = s.branch
        JOIN {table} p ON p.branch = s.branch WHERE NOT s.hidden"""


def _steps(d: Dialect) -> View:
    body = _body_at(d, "p.action")
    columns = {
        "branch": "n.name",
        "run": _name("s.run"),
        **taken("p", "step model"),
        "action": d.prose(body, "content"),
        "reasoning": d.prose(body, "reasoning"),
        "workflow": d.text(body, "workflow"),
        "tool": "p.tool",
        "step_calls": "CAST(p.calls AS BIGINT)",
        "failed_calls": "CAST(p.failed AS BIGINT)",
        "observation": d.prose(_body_at(d, "p.observation"), "content"),
        **taken("p", "input_tokens output_tokens cost"),
        "id": _at("p.action", d.hex("x.id")),
    }
    return View(_ABOUT_STEPS, columns, _projected("step_state"))


def _calls(d: Dialect) -> View:
    columns = {
        "branch": "n.name",
        "run": _name("s.run"),
        **taken("p", "step call tool"),
        "args": d.text(_body_at(d, "p.made"), "args"),
        "patched_args": d.text(_body_at(d, "p.patch"), "args"),
        "status": "p.status",
        "result": d.prose(_body_at(d, "p.answer"), "content"),
        "error": _error(d, "p.branch", "p.answer"),
        "caller": "p.caller",
        "call_id": _at("p.made", d.text(d.fields("x"), "call_id")),
        "id": _at("p.made", d.hex("x.id")),
    }
    return View(_ABOUT_CALLS.format(_OWN_CALL), columns, _projected("call_state"))


def _steps_from_log(d: Dialect) -> View:
    def over_step(what: str, condition: str = "TRUE") -> str:
        return f"""(SELECT {what} FROM log e
            WHERE e.branch = s.branch AND e.depth BETWEEN a.depth AND s.last AND {condition})"""

    body, usage = d.payload("a.body"), _usage(d)
    failed = """EXISTS (SELECT 1 FROM failed_results f
        WHERE f.branch = e.branch AND f.position = e.position)"""
    columns = {
        **_whose(whole=False),
        "step": "s.step",
        "model": d.text(d.fields("a"), "model"),
        "action": d.prose(body, "content"),
        "reasoning": d.prose(body, "reasoning"),
        "workflow": d.text(body, "workflow"),
        "tool": f"(SELECT {d.text(d.fields('e'), 'tool')} FROM log e WHERE position = s.called)",
        "step_calls": "s.calls",
        "failed_calls": over_step("count(*)", failed),
        "observation": f"""(SELECT {d.prose(d.payload("e.body"), "content")} FROM log e
            WHERE position = s.observed)""",
        "input_tokens": over_step(f"CAST(sum({usage['input_tokens']}) AS BIGINT)"),
        "output_tokens": over_step(f"CAST(sum({usage['output_tokens']}) AS BIGINT)"),
        "cost": over_step(f"sum({usage['cost']})"),
        "id": d.hex("a.id"),
    }
    source = f"""(
        SELECT s.name, s.run, s.branch, e.step, max(e.depth) AS last, {_last("action")} AS acted,
        min(CASE WHEN {_is("call")} THEN e.position END) AS called,
        count(CASE WHEN {_is("call")} THEN 1 END) AS calls, {_last("observation")} AS observed
        FROM ({_OWN}) s JOIN the_log e ON e.branch = s.owner AND e.depth <= s.last
        GROUP BY s.name, s.run, s.branch, e.step
    ) s JOIN log a ON a.position = s.acted"""
    return View(_ABOUT_STEPS, columns, source)


def _calls_from_log(d: Dialect, *, whole: bool) -> View:
    """What became of a call depends on the path: a continuation may patch or cancel it."""
    fields = d.fields("e")
    caller = f"coalesce({d.text(fields, 'by')}, 'model')"
    owner = _at("s.answer", "x.branch")
    failed = f"EXISTS (SELECT 1 FROM failed_results WHERE branch = {owner} AND position = s.answer)"
    columns = {
        **_whose(whole=whole),
        **taken("e", "step call"),
        "tool": d.text(fields, "tool"),
        "args": d.text(d.payload("e.body"), "args"),
        "patched_args": d.text(_body_at(d, "s.patch"), "args"),
        "status": f"""CASE WHEN s.answer IS NOT NULL
                THEN CASE WHEN {failed} THEN 'error' ELSE 'ok' END
            WHEN s.named IS NOT NULL OR (s.replaced > e.depth AND {caller} = 'workflow')
                THEN 'cancelled'
            WHEN e.step < s.steps THEN 'lost' ELSE 'pending' END""",
        "result": d.prose(_body_at(d, "s.answer"), "content"),
        "error": _error(d, owner, "s.answer"),
        "caller": caller,
        "call_id": d.text(fields, "call_id"),
        "id": d.hex("e.id"),
    }
    source = f"""(
        SELECT s.name, s.run, s.branch, s.steps, {_last("call")} AS made, {_last("patch")} AS patch,
        {_last("observation")} AS answer, {_last("replacement")} AS named,
        max({_last("replacement", "depth")}) OVER (PARTITION BY s.name, e.step) AS replaced
        FROM ({_WHOLE if whole else _OWN}) s
        JOIN the_log e ON e.branch = s.owner AND e.depth <= s.last
        WHERE e.call > 0 GROUP BY s.name, s.run, s.branch, s.steps, e.step, e.call
    ) s JOIN log e ON e.position = s.made"""
    about = _ABOUT_CALLS.format("branch and call on its path" if whole else _OWN_CALL)
    return View(about, columns, source)
