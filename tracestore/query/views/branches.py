"""Views with a row per branch, or per cell of the outcome table."""

from tracestore.query.dialects import Dialect
from tracestore.query.views.view import Meanings, View, taken
from tracestore.schema.kinds import CODES

_LABELS = taken("r", "task benchmark agent")
_BRANCHES = """the_branches b JOIN names n ON n.branch = b.branch
    JOIN the_branches r ON r.branch = b.run JOIN names rn ON rn.branch = b.run
    LEFT JOIN the_branches p ON p.branch = b.parent LEFT JOIN names pn ON pn.branch = b.parent
    WHERE NOT b.hidden"""
_OWN: Meanings = {
    "model": ("text", "the last model that acted"),
    "cost": ("real", "what the branch's own events cost, in the log's currency"),
}

# A draw of a cell continues a run after a whole step: the run's next event, if any, is an action.
IS_DRAW = """b.parent = b.run AND NOT b.hidden AND b.arm IS NOT NULL
    AND (b.steered OR NOT b.inferred)"""
AFTER_A_STEP = f"coalesce(next.kind, {CODES['action']}) = {CODES['action']}"
DRAWS = f"""the_branches b LEFT JOIN the_log next ON next.branch = b.run AND next.depth = b.start
    WHERE {IS_DRAW} AND {AFTER_A_STEP}"""
IS_RUN = "fork_step IS NULL"
"""On `branches`, it picks what `parent IS NULL` does, but before any names are joined."""
_RATE = "avg(CASE WHEN b.success THEN 1.0 ELSE 0.0 END)"


def branch_views(d: Dialect) -> dict[str, View]:
    def id_at(position: str) -> str:
        return f"(SELECT {d.hex('id')} FROM log WHERE position = {position})"

    names = {"branch": "n.name", "run": "rn.name", "parent": "pn.name"}
    branches = {
        **names,
        **taken("b", "fork_step arm draw"),
        **_LABELS,
        "head": id_at("b.head"),
        **taken("b", "steps calls score success input_tokens output_tokens inferred status"),
        "group": "r.cluster",
        "variant": "r.variant",
        "fork_event": id_at("b.fork"),
        "position": "b.branch",
        "model": "coalesce(b.model, p.model, r.model)",
        "cost": "b.cost",
    }
    ledger = {
        **names,
        **_LABELS,
        "step": "b.fork_step",
        **taken("b", "arm draw granted realized score"),
        "reference_score": "p.score",
        "delta": "b.score - p.score",
        "calls": "b.calls",
        "logical_tokens": "coalesce(b.input_tokens + b.output_tokens, b.input_tokens, "
        "b.output_tokens)",
        "actual_tokens": "b.actual_tokens",
        "position": "b.branch",
    }
    meta = f"(SELECT {d.payload('e.meta')} FROM log e WHERE e.position = b.branch)"
    promise = {
        "predicted_delta": f"CASE WHEN b.parent IS NULL THEN {d.text(meta, 'predicted_delta')} END"
    }
    return {
        "branches": View("a row per run or continuation", branches, _BRANCHES, "position", _OWN),
        "ledger": View(
            "a row per continuation, scored against its parent",
            ledger,
            f"{_BRANCHES} AND b.parent IS NOT NULL",
            "position",
        ),
        "trials": View(
            "`branches` and `ledger` in one", branches | ledger | promise, _BRANCHES, "branch"
        ),
        "sot": _outcome_table(with_success=False),
        "cells": _outcome_table(with_success=True),
        "coverage": _coverage(),
    }


def _outcome_table(*, with_success: bool) -> View:
    rate = f", {_RATE} AS rate" if with_success else ""
    rewind = "max(CASE WHEN c.arm = 'rewind' THEN c.score END) OVER (PARTITION BY c.run, c.step)"
    columns = {
        "run": "n.name",
        **_LABELS,
        **taken("c", "step arm draws score"),
        "reference_score": "r.score",
        "delta": "c.score - r.score",
        "net_delta": f"(c.score - r.score) - ({rewind} - r.score)",
        "stderr": "sqrt(abs(c.spread) / nullif(c.draws * (c.draws - 1), 0))",
    }
    if with_success:
        columns |= {"success_rate": "c.rate", "reference_success": "r.success"}
    # Squares of large scores would round away their differences, so each cell's scores are
    # shifted by the least of them. Equal scores then have a spread of exactly zero.
    source = f"""(
        SELECT run, step, arm, count(*) AS draws, avg(score) AS score,
        sum(shifted * shifted) - sum(shifted) * sum(shifted) / count(*) AS spread{rate}
        FROM (
            SELECT b.run, b.fork_step AS step, b.arm, b.score, b.success,
            b.score - min(b.score) OVER (PARTITION BY b.run, b.fork_step, b.arm) AS shifted
            FROM {DRAWS} AND b.score IS NOT NULL
        ) b GROUP BY run, step, arm
    ) c JOIN the_branches r ON r.branch = c.run JOIN names n ON n.branch = c.run"""
    about = "the stepwise outcome table: a row per run, step and arm that was measured"
    return View(about, columns, source, "run, step, arm")


def _coverage() -> View:
    columns = {
        "run": "n.name",
        **_LABELS,
        **taken("c", "step arm"),
        "state": """CASE WHEN c.draws > 0 THEN 'measured' WHEN c.errored > 0 THEN 'errored'
            ELSE 'missing' END""",
        **taken("c", "draws errored"),
    }
    source = f"""(
        WITH drawn AS (
            SELECT b.run, b.fork_step AS step, b.arm, b.score, b.outcome FROM {DRAWS}
        ), tried AS (
            SELECT DISTINCT coalesce(r.benchmark, '') AS benchmark, coalesce(r.agent, '') AS agent,
            drawn.arm FROM drawn JOIN the_branches r ON r.branch = drawn.run
        )
        SELECT run, step, arm, count(score) AS draws, count(outcome) - count(score) AS errored
        FROM (
            SELECT * FROM drawn UNION ALL
            SELECT r.branch, a.step, tried.arm, NULL, NULL FROM the_branches r
            JOIN tried ON tried.benchmark = coalesce(r.benchmark, '')
                AND tried.agent = coalesce(r.agent, '')
            JOIN the_log a ON a.branch = r.branch
            WHERE r.parent IS NULL AND NOT r.hidden
            AND a.kind = {CODES["action"]} AND a.step < r.steps
        ) wanted GROUP BY run, step, arm
    ) c JOIN the_branches r ON r.branch = c.run JOIN names n ON n.branch = c.run"""
    about = "a row per run, non-terminal step and arm, measured or not"
    return View(about, columns, source, "run, step, arm")
