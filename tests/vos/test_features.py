import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from tracestore.vos.arrays import midranks
from tracestore.vos.features import feature_names, features

NAN = np.nan
value = st.one_of(st.just(NAN), st.integers(-20, 20).map(lambda n: n / 4))
runs = st.lists(st.lists(value, min_size=1, max_size=20), min_size=1, max_size=4)


def of(run, mode, fallback=9.0):
    rows = features(np.array(run, float)[:, None], np.array([len(run)]), mode, np.array([fallback]))
    return dict(zip(feature_names(["u"], mode), rows.T.tolist(), strict=True))


def test_offline_features_by_hand():
    sd = np.sqrt(2)
    expected = {
        "f_u_value": [1, 3, 5, 3],
        "f_u_change": [0, 2, 2, -2],
        "f_u_rank": [0.125, 0.5, 0.875, 0.5],
        "f_u_z": [-2 / sd, 0, 2 / sd, 0],
        "f_u_mean": [3] * 4,
        "f_u_sd": [sd] * 4,
        "f_u_min": [1] * 4,
        "f_u_max": [5] * 4,
        "f_step": [1, 2, 3, 4],
        "f_length": [4] * 4,
        "f_progress": [0.25, 0.5, 0.75, 1],
    }
    assert of([1, NAN, 5, 3], "offline") == {k: pytest.approx(v) for k, v in expected.items()}


def test_online_gaps_take_the_mean_of_earlier_observations():
    assert of([NAN, 1, 3, NAN, 8, NAN], "online")["f_u_value"] == [9, 1, 3, 2, 8, 4]


@pytest.mark.parametrize("mode", ["offline", "online"])
def test_a_constant_signal_has_no_deviation(mode):
    found = of([0.1, 0.1, 0.1, NAN, 0.1, 0.1, 0.1], mode)
    assert found["f_u_z"] == found["f_u_sd"] == [0] * 7
    assert found["f_u_rank"] == [0.5] * 7


@pytest.mark.parametrize("mode", ["offline", "online"])
def test_a_run_without_the_signal_takes_the_fallback_or_stays_unknown(mode):
    assert of([NAN, NAN], mode)["f_u_mean"] == [9, 9]
    unknown = of([NAN, NAN], mode, NAN)
    assert np.isnan([column for name, column in unknown.items() if "_u_" in name]).all()


@settings(max_examples=40)
@given(st.lists(value, min_size=1, max_size=20), st.lists(value, min_size=1, max_size=20))
def test_later_steps_leave_an_online_row_identical(start, rest):
    longer = of(start + rest, "online")
    assert of(start, "online") == {name: column[: len(start)] for name, column in longer.items()}


@settings(max_examples=30)
@given(st.lists(st.integers(-8, 8), min_size=1, max_size=20))
def test_an_online_row_is_the_last_offline_row_of_its_prefix(run):
    offline = of(run, "offline")
    for name, column in of(run, "online").items():
        assert column[-1] == pytest.approx(offline[name][-1], abs=1e-9)


@pytest.mark.parametrize("mode", ["offline", "online"])
@settings(max_examples=25)
@given(runs)
def test_runs_do_not_affect_each_other(mode, runs):
    lengths = np.array([0, *map(len, runs)])
    together = features(np.concatenate(runs)[:, None], lengths, mode, np.array([9.0]))
    apart = np.vstack([np.array(list(of(run, mode).values())).T for run in runs])
    np.testing.assert_array_equal(together, apart)


def test_midranks_agree_with_scipy():
    random = np.random.RandomState(0)
    values, group = random.randint(0, 5, 60).astype(float), random.randint(0, 4, 60)
    for each in range(4):
        assert (midranks(values, group)[group == each] == rankdata(values[group == each])).all()
