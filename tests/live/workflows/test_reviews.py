"""Scopes, views, schedules and frozen replays."""

import io

import pytest

from tests.live.workflows.support import HERE, scripted
from tracestore.errors import InputError
from tracestore.live.workflows import Decision
from tracestore.live.workflows.scopes import InvalidReviewError, parse

BLOCK = "x = get('a')\nget('b')\nput('answer', 'wrong')\n"
PERSON = '[arms.FULL]\n[reviewer]\nuse = "person"\n[sweep]\nconcurrency = 1'
RIGHT = {"name": "answer", "text": "right"}


def arm(scope, more=""):
    return f'[arms.X]\nscope = "{scope}"\n{more}\n'


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        ("KEEP", Decision()),
        ("It looks fine.\n\n**Decision: KEEP**", Decision()),
        ('ARG\n```json\n{"a": [1]}\n```\nbecause', Decision("ARG", {"a": [1]})),
        ('ARG {"a": "FULL"}', Decision("ARG", {"a": "FULL"})),
        ('ARG: "go east"', Decision("ARG", "go east")),
        ("FULL\r\n```python\nKEEP\n```", Decision("FULL", workflow="KEEP\n")),
        ("FULL\n````py\ns = '''\n```\n'''\n````", Decision("FULL", workflow="s = '''\n```\n'''\n")),
    ],
)
def test_a_decision_is_read_from_text(text, decision):
    assert parse(text) == decision


@pytest.mark.parametrize("text", ["", "KEEP lets it run", "KEEP\nFULL", "ARG\n{'a': 1}", "ARG"])
def test_an_unclear_text_is_no_decision(text):
    with pytest.raises(InvalidReviewError):
        parse(text)


@pytest.mark.parametrize(
    ("scope", "answer", "problem"),
    [
        ("ARG", "I am not sure.", "no decision"),
        ("ARG", 7, "not a int"),
        ("ARG", Decision("FULL", workflow="pass"), "FULL is out of scope"),
        ("ARG", Decision("ARG", {"name": "a"}, workflow="pass"), "cannot change the program"),
        ("ARG", Decision("ARG", {"name": "a", "tool": "put"}), "no argument 'tool'"),
        ("ARG", Decision("ARG", {}), "needs the argument 'name'"),
        ("ARG", 'ARG {"name": NaN}', "not JSON"),
        ("FULL", Decision("FULL", workflow="def"), "not valid Python"),
        ("FULL", "FULL\n```python\nget('a'", "without a Python block"),
        ("PARAMS", Decision("PARAMS", workflow=BLOCK + "get('c')"), "changes the structure"),
        ("PARAMS", Decision("PARAMS", workflow=BLOCK.replace("'wrong'", "x")), "the structure"),
        ("PARAMS", Decision("PARAMS", workflow=BLOCK.replace("'a'", "'c'")), "already made"),
    ],
)
def test_an_invalid_review_falls_back_to_keep(study, scope, answer, problem):
    study.run([BLOCK], {"c2": answer}, arm(scope, 'schedule = "local"'))
    (review,) = study.own("s/t/c2/X", "review")
    assert (review["granted"], review["realized"], review["status"]) == (scope, "KEEP", "malformed")
    assert problem in review["meta"]["problem"]
    assert study.made("s/t/c2/X") == study.made("s/t")


def test_a_reviewer_that_fails_or_tampers_changes_nothing(study):
    def tamper(pause):
        pause.call.args.update(RIGHT)
        raise RuntimeError("out of ideas")

    reviews = study.run([BLOCK], tamper, arm("FULL")).own("s/t/c2/X", "review")
    assert [(each["status"], each["realized"]) for each in reviews] == [("error", "KEEP")] * 2
    assert study.made("s/t/c2/X") == study.made("s/t")


def test_revisions_counts_fallbacks_apart_from_chosen_keeps(study):
    def review(pause):
        return {"c1": "KEEP", "c2": "Hm."}[pause.call.call_id]

    (row,) = study.run([BLOCK], review, arm("ARG", "at = 1")).store.revisions().to_pylist()
    assert (row["kept"], row["fallbacks"], row["valid_rate"]) == (1, 2, pytest.approx(1 / 3))


def test_an_edit_that_changes_nothing_counts_as_keep(study):
    answers = {"c2": Decision("ARG", {"name": "b"}), "c3": Decision("PARAMS", workflow=BLOCK)}
    reviews = study.run([BLOCK], answers, arm("FULL")).own("s/t/c2/X", "review")
    assert [(each["realized"], each.get("status", "ok")) for each in reviews] == [
        ("KEEP", "ok")
    ] * 2


def test_arg_changes_one_call_of_a_loop(study):
    study.run(["for _ in 'abc': get('a')"], {"c2": Decision("ARG", {"name": "b"})}, arm("ARG"))
    assert [result for _, _, result in study.made("s/t/c2/X")] == ["1", "2", "1"]


def test_params_reaches_data_that_was_already_evaluated_and_repeats_no_call(study):
    block = "for name in ['a', 'x', 'y']:\n    put(name, seen + name)\n"
    edited = Decision("PARAMS", workflow=block.replace("'x', 'y'", "'p', 'q', 'r'"))
    study.run(["seen = get('c')", block], {"c3": edited}, arm("PARAMS"))
    texts = [args.get("text") for _, args, _ in study.made("s/t/c3/X")]
    assert texts == [None, "3a", "3p", "3q", "3r"]


def test_params_cannot_edit_code_that_is_held_in_a_string(study):
    block = "get('a')\nexec('pass')"
    study.run(
        [block], {"c1": Decision("PARAMS", workflow=block.replace("pass", "1"))}, arm("PARAMS")
    )
    assert study.own("s/t/c1/X", "review")[0]["status"] == "malformed"


def test_full_keeps_the_variables_and_runs_none_of_the_remainder(study):
    block = (
        "def work(word):\n    try:\n        put('answer', 'wrong')\n"
        "    finally:\n        put('answer', 'worse')\nwork('right')"
    )
    study.run(
        [block], {"c1": Decision("FULL", workflow="put('answer', word)")}, arm("FULL", "at=1")
    )
    assert study.made("s/t/c1/X") == [("put", RIGHT, "stored")]
    assert "A reviewer replaced the rest of the block" in study.reports("s/t/c1/X")[0]


@pytest.mark.filterwarnings("ignore:.*not held to the JSON schema")
@pytest.mark.parametrize("view", ["code-and-history", "feedback"])
def test_a_model_is_shown_its_view_and_offered_its_scope(study, view):
    prompts = []

    def model(request):
        prompts.append(request.messages[-1]["content"])
        return 'ARG\n{"name": "answer", "text": "right"}'

    arms = arm("ARG", f'at = 3\nview = "{view}"') + scripted("models.agent", model)
    study.run(["secret = 1 / 0", "secret = = 2", BLOCK], arms=arms)
    (prompt,) = prompts
    for part in ("Put `right`", "ZeroDivisionError", '2. get {"name": "b"}\nresult: 2', "98 left"):
        assert part in prompt
    assert "SyntaxError" in prompt
    assert ("x = get('a')" in prompt) == ("secret" in prompt) == (view == "code-and-history")
    assert "ARG" in prompt
    assert "FULL" not in prompt
    assert study.own("s/t/c3/X", "review")[0]["usage"]["output_tokens"] == 10
    assert study.outcome("s/t/c3/X")["score"] == 1


def test_a_constrained_model_picks_a_scope_and_then_writes_the_edit(study):
    def model(request):
        return request.choices[-1] if request.choices else "put('answer', 'right')\n```"

    arms = arm("FULL", "[reviewer]\nconstrain = true") + scripted("models.agent", model)
    study.run([BLOCK], arms=arms)
    assert study.own("s/t/c2/X", "review")[0]["usage"]["output_tokens"] == 20
    assert study.outcome("s/t/c2/X")["score"] == 1


def test_a_person_is_asked_again_after_a_slip(study, monkeypatch, capsys):
    typed = "what\narg\n{broken\nfull\nget('c')\nput('answer', 'right')\n.\n\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    study.run(["# \x1b[2J\n" + BLOCK], arms=PERSON)
    shown = capsys.readouterr().err
    assert shown.count("Not accepted") == 2
    assert "\x1b" not in shown
    assert [each["realized"] for each in study.own("s/t/c2/FULL", "review")] == ["FULL", "KEEP"]
    assert study.outcome("s/t/c2/FULL")["score"] == 1


def test_a_person_who_leaves_has_decided_nothing(study, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    study.run([BLOCK], arms=PERSON)
    assert (study.report.stopped, study.branches()) == ("interrupted", ["s/t"])


@pytest.mark.parametrize(
    ("policy", "reviewed", "status"),
    [
        ('schedule = "local"', [3], "finished"),
        ('schedule = "sustained"', [3, 4, 6, 7, 8, 9, 10], "finished"),
        ("protect = 3", [3, 4, 8, 9, 10], "finished"),
        ("protect = 50", [3, 4, 9, 10], "finished"),
        ('schedule = "retain-first"', [3, 4], "finished"),
        ('schedule = "candidate-only"', [3, 4], "candidate_ended"),
    ],
)
def test_a_schedule_decides_which_calls_are_reviewed(study, policy, reviewed, status):
    # Call 4 gives way to calls 5 to 8, and the planner's second block makes 9 and 10.
    blocks = ["for _ in range(3): get('a')\nget('b')", "get('c'); get('c')"]
    replacement = Decision("FULL", workflow="for _ in range(4): get('b')")
    study.run(blocks, {"c4": replacement}, arm("FULL", f"at = 3\n{policy}"))
    assert [int(each["call_id"][1:]) for each in study.own("s/t/c3/X", "review")] == reviewed
    assert study.outcome("s/t/c3/X")["status"] == status


def test_a_reviewer_that_always_replaces_still_runs_out_of_calls(study):
    study.run([BLOCK], lambda _: Decision("FULL", workflow="get('a'); get('b')"), arm("FULL"))
    assert (len(study.made("s/t/c2/X")), study.outcome("s/t/c2/X")["status"]) == (
        100,
        "call_budget",
    )


def test_a_frozen_replay_asks_nobody_and_stays_within_its_scope(study):
    blocks = ["get('a')", BLOCK, "put('answer', 'spoilt')"]
    answers = {"c4": Decision("FULL", workflow="put('answer', 'right')")}
    study.run(blocks, answers, arm("FULL", "at = 1"))
    frozen = '[arms.F]\nfrozen = "X"\n[arms.narrow]\nfrozen = "X"\nscope = "ARG"'
    asked = []
    study.run(asked.append, asked.append, arm("FULL", "at = 1") + frozen)
    assert asked == []
    assert [study.outcome(f"s/t/c1/{name}")["score"] for name in "XF"] == [0, 1]
    assert "s/t/c1/narrow" not in study.branches()


@pytest.mark.parametrize(
    ("arms", "line", "problem"),
    [
        ("[arms.bold]", 5, "needs a scope"),
        ("[arms.ARG]\nprotect = 5", 6, "nothing to protect"),
        ('[arms.ARG]\nschedule = "retain-first"', 6, "makes no replacement"),
        ('[arms.PARAMS]\nview = "feedback"', 6, "needs the code-and-history view"),
        ('[arms.KEEP]\n[arms.F]\nfrozen = "FULL"', 7, "an arm that reviews: KEEP"),
        ("[arms.ARG]\nparams = false", 6, "only of what FULL offers"),
        ("[arms.FULL]\nat = 0", 6, '"midpoint", "every"'),
        ('[arms.FULL]\n[reviewer]\nuse = "oracle"', 7, "model, person, FILE.py:NAME"),
        ('[arms.FULL]\n[reviewer]\nmodel = "big"', 7, r"needs a \[models.big\] table"),
        (f'[arms.FULL]\n[reviewer]\nuse = "{HERE}:Script"\nkey = "?"', 7, "cannot build.*KeyError"),
        (f'[arms.FULL]\n[reviewer]\nuse = "{HERE}:need_sandbox"', 7, "takes no argument"),
    ],
)
def test_a_mistake_in_the_configuration_names_its_line(study, arms, line, problem):
    with pytest.raises(InputError, match=problem) as raised:
        study.run([BLOCK], arms=arms)
    assert raised.value.line == line


def test_an_arm_cannot_change_its_policy_under_one_name(study):
    study.run([BLOCK], {}, arm("FULL"))
    with pytest.raises(InputError, match="give the arm or the study a new name"):
        study.run([BLOCK], {}, arm("FULL", "protect = 5"))
