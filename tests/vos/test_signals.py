import math
import subprocess
import sys

import numpy as np
import pytest

from tracestore.errors import InputError
from tracestore.vos import signals

P = np.array([[0.7, 0.15, 0.1, 0.05], [0.4, 0.3, 0.2, 0.1], [0.994, 0.003, 0.002, 0.001]])
SAMPLED = [0, 1, 0]
ALONE = np.log([0.2, 0.25, 0.5])
WORKED = {
    "seq_nll": 1.566666,
    "mean_nll": 0.522222,
    "max_nll": 1.203973,
    "margin": 0.453,
    "mean_entropy": 0.745629,
    "max_entropy": 1.279854,
    "varentropy": 0.392411,
    "renyi": -0.206554,
    "fisher_rao": -0.229054,
    "self_certainty": -1.323866,
    "pmi": -0.170925,
    "cpmi": -1.140869,
    "p_true": 0.223144,
    "verbal": 0.25,
}


def openai(k):
    return [
        {"logprob": row[i], "top_logprobs": [{"logprob": v} for v in row[:k]]}
        for row, i in zip(np.log(P).tolist(), SAMPLED, strict=True)
    ]


@pytest.mark.parametrize("shift", [0, 700])
def test_all_fourteen_give_the_worked_example(shift):
    values = signals.from_distributions(np.log(P) + shift, SAMPLED, ALONE)
    values |= signals.from_self_evaluation(0.8, 0.75)
    assert values == pytest.approx(WORKED, abs=1e-6)
    assert set(values) == set(signals.ESTIMATORS)


def test_top_k_signals_are_named_apart():
    values = signals.from_logprobs(openai(2))
    assert values["mean_entropy@2"] == pytest.approx(0.649515, abs=1e-6)
    assert values["renyi@2"] == pytest.approx(-0.120770, abs=1e-6)
    assert values["margin"] == pytest.approx(0.453)
    assert {signals.fidelity(name) for name in values} == {None, "top-2"}
    assert signals.from_logprobs(openai(4), top_k=2) == values


def test_a_complete_list_equals_the_full_distribution():
    values = signals.from_logprobs(openai(4), ALONE)
    assert len(values) == 12
    for name, value in values.items():
        assert value == pytest.approx(WORKED[signals.estimator(name)], abs=1e-6)


def test_an_appended_sampled_token_does_not_change_k():
    tokens = openai(2)
    tokens[0]["logprob"] = math.log(0.05)
    tokens[0]["top_logprobs"].append({"logprob": math.log(0.05)})
    assert signals.from_logprobs(tokens)["renyi@2"] == pytest.approx(-0.120770, abs=1e-6)


@pytest.mark.parametrize(
    ("top", "bound"), [([0.7, 0.25], 0.05), ([0.4, 0.2], 0.2), ([0.5] * 2, 0.5)]
)
def test_a_censored_token_counts_at_its_upper_bound(top, bound):
    listed = [{"logprob": math.log(p)} for p in top] + [{"logprob": -9999.0}]
    tokens = [{"logprob": -9999.0, "top_logprobs": listed}]
    assert signals.from_logprobs(tokens)["max_nll"] == pytest.approx(-math.log(bound))
    assert signals.censored_tokens(tokens) == 1


def test_what_cannot_be_computed_is_absent():
    assert signals.from_logprobs([]) == signals.from_distributions([], []) == {}
    assert signals.from_logprobs([{"logprob": -1.0}, {"logprob": -9999.0}]) == {}
    assert set(signals.from_logprobs(openai(0))) == {"seq_nll", "mean_nll", "max_nll"}
    masked = signals.from_distributions([[0.0, 0.0, -np.inf]], [0])
    assert masked["mean_entropy"] == pytest.approx(math.log(2))
    assert "self_certainty" not in masked


@pytest.mark.parametrize(
    "text", ["0.8", " 80% ", "Step 3 is fine. Confidence: 8/10.", "<confidence>.8</confidence>"]
)
def test_stated_confidence(text):
    assert signals.from_self_evaluation(confidence=text) == pytest.approx({"verbal": 0.2})


@pytest.mark.parametrize("text", ["sure", "80", "take 1 apple", "confidence: -0.5", "1/0"])
def test_unparseable_confidence_is_missing(text):
    assert signals.from_self_evaluation(confidence=text) == {}


def test_recorded_signals_win_and_keep_one_fidelity():
    action = {"logprobs": openai(2), "signals": {"mean_entropy": 0.7, "mine": 1, "verbal": 0.1}}
    values = signals.of_step([action, {"signals": {"mine": 2, "verbal": None}}])
    assert set(values) == {*signals.FAMILIES["probability"], "mean_entropy", "mine"}
    assert values["mine"] == 2
    assert {signals.fidelity(n) for n in signals.of_step([action], top_k=2)} == {None, "top-2"}


def test_mismatched_shapes_are_refused():
    with pytest.raises(InputError, match="one row of logits"):
        signals.from_distributions(np.log(P), [0])
    with pytest.raises(InputError, match="2 values for 3 tokens"):
        signals.from_distributions(np.log(P), SAMPLED, [0, 0])


@pytest.mark.parametrize("top_k", [0, -1])
def test_top_k_is_at_least_one(top_k):
    with pytest.raises(InputError, match="1 or more"):
        signals.from_logprobs(openai(2), top_k=top_k)


def test_importing_loads_no_scikit_learn():
    code = "import sys, tracestore.vos.signals; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
