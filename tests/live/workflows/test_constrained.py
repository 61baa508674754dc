"""A model's reviews, held to the schema of their scope where the endpoint allows it."""

import json
import warnings

import pytest
from jsonschema import Draft202012Validator

from tests.live.workflows.support import scripted as stand_in
from tests.scripted import Raw, Refused, schemas
from tracestore.errors import TracestoreWarning
from tracestore.live import Call
from tracestore.live.workflows import Decision, Pause, forms, jobs, roles
from tracestore.live.workflows.scopes import SCOPES, InvalidReviewError
from tracestore.live.workflows.tools import Tool, tools_of

BLOCK = "get('a')\nput('answer', 'wrong')\nget('b')\n"
RIGHT = {"name": "answer", "text": "right"}
TEXT, NUMBER = {"type": "string"}, {"type": "integer", "minimum": 1}
EDIT = {"type": "object", "properties": {"old": TEXT, "all": {"type": "boolean"}}}


def said(scope, **edit):
    return json.dumps({"reason": "So.", "decision": {"scope": scope, **edit}})


def pause_at(tool, scope="FULL"):
    offered = SCOPES[: SCOPES.index(scope) + 1]
    call = Call(tool.name, {})
    return Pause("t", "", {tool.name: tool}, call, [], 9, offered, "", 1, [], [], None)


def taking(required=(), defs=None, **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return Tool("f", "", schema | ({"$defs": defs} if defs else {}))


def admits(pause, text):
    return Draft202012Validator(forms.schema_at(pause)).is_valid(json.loads(text))


@pytest.mark.parametrize("granted", SCOPES[1:])
def test_the_schema_admits_the_granted_scopes_and_nothing_else(granted):
    pause = pause_at(taking(["path"], path=TEXT), granted)
    edits = [{}, {"args": {"path": "a"}}, {}, {}]
    for scope, own in zip(SCOPES, edits, strict=True):
        for edit in [
            *edits,
            {"python": ""},
            {"args": {}},
            {"args": {"path": "a", "x": 1}},
            {"args": {"path": 1}},
        ]:
            assert admits(pause, said(scope, **edit)) == (scope in pause.offered and edit == own)
        assert (scope in forms.menu(pause)) == (scope in pause.offered)


@pytest.mark.parametrize(
    ("tool", "written", "meant"),
    [
        (tools_of([])[0], "go east", "go east"),
        (taking(), {}, {}),
        (taking(["a"], a=TEXT, n=NUMBER), {"a": "x", "n": None}, {"a": "x"}),
        (taking(["a"], a={"type": ["string", "null"]}), {"a": None}, {"a": None}),
        (taking(a={"oneOf": [TEXT, NUMBER | {"multipleOf": 2}]}), {"a": 2}, {"a": 2}),
        (taking(a={"enum": ["x", "y"]}, b={"enum": ['"']}), {"a": "x", "b": '"'}, None),
        (
            taking(defs={"E": EDIT}, edits={"type": "array", "items": {"$ref": "#/$defs/E"}}),
            {"edits": [{"old": "x", "all": None}]},
            {"edits": [{"old": "x"}]},
        ),
        # What no strict schema can say is written as JSON inside a string.
        (Tool("f", "", {}), '{"any": null}', {"any": None}),
        (taking(env={"type": "object"}), '{"env": {"A": "1"}}', {"env": {"A": "1"}}),
        (taking(a={"type": "array"}, b={}, c={"type": "text"}), "{}", {}),
        (taking(a={"anyOf": [EDIT, EDIT | {"required": ["all"]}]}), "{}", {}),
        (taking(child={"$ref": "#"}), "{}", {}),
        (taking(**{f"p{n}": TEXT for n in range(16)}), '{"p3": "x"}', {"p3": "x"}),
    ],
)
def test_any_tool_gets_a_schema_that_every_provider_takes(tool, written, meant):
    pause, text = pause_at(tool), said("ARG", args=written)
    schema = forms.schema_at(pause)
    asked = {"format": {"name": "answer", "strict": True, "schema": schema}}
    schemas.check("openai-responses", {"text": asked})
    schemas.check("anthropic", {"output_config": asked})
    assert not schemas.xgrammar_objection(schema)
    assert not schemas.llama_cpp_objection(schema)
    assert admits(pause, text)
    assert forms.read(forms.Answer(text), pause) == Decision(
        "ARG", written if meant is None else meant
    )


@pytest.mark.parametrize("api", ["openai-responses", "anthropic"])
def test_the_providers_would_refuse_a_tool_s_own_schema(api):
    asked = {"format": {"name": "answer", "strict": True, "schema": taking(n=NUMBER).schema}}
    with pytest.raises(Refused, match="additionalProperties"):
        schemas.check(api, {"text": asked})


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        (f"```json\n{said('keep')}\n```", Decision()),
        ('{"decision": "KEEP"}', Decision()),
        ('{"scope": "ARG", "args": {"a": null}}', Decision("ARG", {})),
        ('ARG\n{"a": "x"}', Decision("ARG", {"a": "x"})),
    ],
)
def test_an_answer_that_nothing_held_is_still_read(text, decision):
    pause = pause_at(taking(a=TEXT))
    assert forms.read(forms.Answer(text), pause) == decision
    assert not forms.has_form(text, pause)


@pytest.mark.parametrize("text", ['{"a": 1}', said("STOP"), said(["KEEP"]), '{"reason": "KEEP'])
def test_json_without_a_scope_is_no_decision(text):
    with pytest.raises(InvalidReviewError, match="no decision"):
        forms.read(forms.Answer(text), pause_at(taking()))


def reviewed(study, server, model='use = "openai"\nmodel = "m"', reviewer="", answer=said):
    """Reviews two calls. Gives what the log says of each, and the warnings."""
    server.script = lambda seen: (
        answer("ARG", args=RIGHT) if "budget)\nput" in seen.text else answer("KEEP")
    )
    tables = f"[arms.ARG]\n[reviewer]\n{reviewer}\n[models.agent]\n{model}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TracestoreWarning)
        study.run([BLOCK], arms=tables)
    assert study.outcome("s/t/c2/ARG")["score"] == 1
    marks = [review["meta"]["constrained"] for review in study.own("s/t/c2/ARG", "review")]
    assert study.store.sql("SELECT constrained FROM reviews")["constrained"].to_pylist() == marks
    assert study.store.revisions()["constrained"].to_pylist() == [sum(marks)]
    return marks, [str(each.message) for each in caught if each.category is TracestoreWarning]


@pytest.mark.parametrize(
    "model",
    [
        'use = "openai"\nmodel = "m"',
        'use = "openai"\nmodel = "gpt-4.1"\napi = "responses"',
        'use = "anthropic"\nmodel = "claude-opus-5-5"',
    ],
    ids=["chat", "responses", "anthropic"],
)
def test_each_api_gets_the_schema(study, scripted, model):
    assert reviewed(study, scripted, model) == ([True, True], [])
    assert not scripted.refused
    first = scripted.requests[0]
    validator = Draft202012Validator(schemas.wanted(first.body)["schema"])
    assert validator.is_valid(json.loads(said("ARG", args=RIGHT)))
    assert not validator.is_valid(json.loads(said("FULL")))
    assert "additionalProperties" not in first.text  # The menu says it in fewer tokens.


@pytest.mark.parametrize(
    ("use", "refusal"),
    [
        ("openai", "This response_format type is unavailable now"),
        ("openai", "Failed to initialize samplers: failed to parse grammar"),
        ("openai", schemas.xgrammar_objection({"multipleOf": 2})),
        ("openai", schemas.llama_cpp_objection({"type": "text"})),
        ("anthropic", "The compiled grammar is too large, which would cause performance issues."),
    ],
)
def test_a_refused_schema_is_said_once_and_on_each_review(study, scripted, use, refusal):
    error = Raw(400, {"error": {"message": refusal}})
    scripted.rules.append(lambda seen: schemas.wanted(seen.body) and error)
    marks, (warning,) = reviewed(study, scripted, f'use = "{use}"\nmodel = "m"')
    assert marks == [False, False]
    assert "m cannot be held to a JSON schema" in warning
    assert len(scripted.requests) == 3


@pytest.mark.parametrize("scope", ["PARAMS", "FULL"])
def test_code_is_asked_for_after_the_decision(study, scripted, scope):
    code = f"```python\n{BLOCK.replace('wrong', 'right')}```"
    scripted.queue = [said(scope), code]
    model = '[models.agent]\nuse = "anthropic"\nmodel = "claude-opus-5-5"'
    study.run([BLOCK], arms=f'[arms.FULL]\nschedule = "local"\n{model}')
    (review,) = study.own("s/t/c2/FULL", "review")
    assert (review["realized"], review["meta"]) == (scope, {"constrained": True})
    assert review["content"] == f"{said(scope)}\n{code}"
    assert [bool(schemas.wanted(seen.body)) for seen in scripted.requests] == [True, False]
    assert study.outcome("s/t/c2/FULL")["score"] == 1


@pytest.mark.filterwarnings("ignore:.*not held to the JSON schema")
def test_full_can_be_offered_without_params(study, scripted):
    scripted.queue = [said("PARAMS")]
    model = '[models.agent]\nuse = "openai"\nmodel = "m"'
    study.run([BLOCK], arms=f'[arms.FULL]\nschedule = "local"\nparams = false\n{model}')
    (review,) = study.own("s/t/c2/FULL", "review")
    assert review["meta"]["problem"] == "PARAMS is out of scope: the offer was KEEP, ARG, FULL"
    (seen,) = scripted.requests
    assert "PARAMS" not in json.dumps(seen.body)


def in_words(scope, args=None):
    return f"{scope}\n{json.dumps(args) if args else ''}"


def test_an_ignored_schema_is_said_once_and_on_each_review(study, scripted):
    marks, (warning,) = reviewed(study, scripted, answer=in_words)
    assert marks == [False, False]
    assert "[models.agent] is not held to the JSON schema" in warning


def test_a_model_of_one_s_own_is_not_taken_to_be_constrained(study):
    model = stand_in("models.agent", lambda request: said("KEEP"))
    with pytest.warns(TracestoreWarning, match="not held"):
        study.run([BLOCK], arms=f"[arms.ARG]\n{model}")
    (row,) = study.store.revisions().to_pylist()
    assert (row["kept"], row["constrained"]) == (2, 0)


def test_the_schema_can_be_turned_off(study, scripted):
    found = reviewed(study, scripted, reviewer="schema = false", answer=in_words)
    assert found == ([False, False], [])
    assert not any(schemas.wanted(seen.body) or "JSON:" in seen.text for seen in scripted.requests)


def test_a_study_that_began_in_words_goes_on_in_words(study, monkeypatch):
    asked = []
    model = stand_in("models.agent", lambda request: asked.append(request.schema) or "KEEP")
    with monkeypatch.context() as released:
        released.setattr(jobs, "configured", _as_released)
        study.run([BLOCK], arms=f"[arms.ARG]\n{model}")
    for arms in "[arms.ARG]\n[arms.FULL]", "[arms.PARAMS]\n[arms.FULL]":
        with pytest.warns(TracestoreWarning, match="asked for in words, and stay so"):
            study.run([BLOCK], arms=f"{arms}\n{model}")
    assert asked == [None] * 6


def _as_released(config, role):
    found = roles.configured(config, role)
    return found.in_words() if role == "reviewer" else found
