"""Spikes, neurons and networks as plain data: what they keep, and what they refuse."""

import pickle

import numpy as np
import pytest
from cases import one_layer
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import eventsim as es
from eventsim._base.timing import step_of, steps_in
from eventsim.backends.clocked.inputs import binned

SAMPLES = [([3.0, 1.0], [0, 1]), ([], []), ([5.0], [2])]


@pytest.fixture
def spikes():
    return es.Spikes.from_samples(SAMPLES, 4, [10.0, 20.0, 30.0], ["a", "b", "c"], amplitudes=[[1, 2], [], [3]])


def test_disorder_is_sorted_with_its_units_and_amplitudes(spikes):
    assert (spikes.times.tolist(), spikes.units.tolist(), spikes.amplitudes.tolist()) == (
        [1, 3, 5],
        [1, 0, 2],
        [2, 1, 3],
    )


@pytest.mark.parametrize(
    ("key", "labels"),
    [
        (0, "a"),
        (-1, "c"),
        (slice(1, None), "bc"),
        (slice(None, None, -1), "cba"),
        ([2, 0, 0], "caa"),
        ([], ""),
        (np.array([True, False, True]), "ac"),
        ((np.array([1]), ...), "b"),
    ],
)
def test_indexing(spikes, key, labels):
    chosen = spikes[key]
    assert "".join(chosen.labels) == labels
    assert [sample.times.tolist() for sample in chosen] == [sorted(SAMPLES["abc".index(x)][0]) for x in labels]


def test_samples_join_again(spikes):
    assert es.Spikes.concatenate(spikes) == spikes == pickle.loads(pickle.dumps(spikes))


def test_a_sample_ends_one_tick_after_its_last_event():
    assert es.Spikes.from_samples(SAMPLES, resolution=0.5).durations.tolist() == [3.5, 0.5, 5.5]


@pytest.mark.parametrize(
    ("times", "units", "options", "message"),
    [
        ([np.nan], [0], {}, "time nan"),
        ([-1.0], [0], {}, "time -1"),
        ([np.inf], [0], {"duration": None}, "time inf"),
        ([10.0], [0], {}, r"covers \[0, 10\)"),
        ([1.0], [4], {}, "unit 4 is out of range"),
        ([1.0], [-1], {}, "unit -1 is out of range"),
        ([1.0], [2**32], {}, "out of range"),
        ([1.0], [0.5], {}, "whole numbers"),
        ([1.0, 2.0], [0], {}, "one unit per time"),
        ([1.0], [0], {"labels": [1, 2]}, "per sample"),
        ([1.0], [0], {"amplitudes": [[np.nan]]}, "amplitudes"),
        ([1.0], [0], {"unit_shape": (3, 2)}, "does not hold 4 units"),
        ([1.0], [0], {"n_units": 10**12}, "n_units must be"),
        ([1.6e12], [0], {"duration": None}, "milliseconds from the start"),
    ],
)
def test_bad_spikes_are_refused(times, units, options, message):
    with pytest.raises(es.EventsimError, match=message):
        es.Spikes.from_samples([(times, units)], **({"n_units": 4, "duration": 10.0} | options))


@given(st.integers(0, 10**8 - 1), st.sampled_from([0.001, 0.1, 0.3, 1 / 3, 0.7, 10.0]))
def test_a_time_on_the_grid_opens_its_step(step, dt):
    for time in (step * dt, float(f"{step * dt:.16g}")):
        assert step_of(time, dt) == step == steps_in(time, dt)
    assert step_of((step + 0.999) * dt, dt) == step


@given(st.integers(0, 2**32), st.sampled_from([0.05, 1.0, 7.0]))
def test_binning_counts_every_event(seed, dt):
    spikes = es.generate.poisson(5, 7, 800.0, 30.0, seed)
    np.testing.assert_array_equal(binned(spikes, dt).raster(), es.to_dense(spikes, dt, time_first=True))
    assert binned(spikes, dt).raster().sum() == spikes.n_events


def test_the_kernel_peaks_at_one():
    assert es.LIF(15.0, 3.75).peak_time == pytest.approx(6.931471806)
    assert es.LIF(15.0, 3.75).kernel(5.0) == pytest.approx(2.116534736 * (np.exp(-5 / 15) - np.exp(-5 / 3.75)))
    for tau_s in (1e-3, 8.0, 8.0 + 1e-12, 30.0):
        cell = es.LIF(8.0, tau_s)
        assert cell.kernel(cell.peak_time) == pytest.approx(1, abs=1e-12)
        assert (cell.kernel(cell.peak_time * np.array([0.999, 1.001])) < 1).all()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tau_m": 0}, "tau_m must be positive"),
        ({"tau_m": 1e15}, "tau_m=inf for no leak"),
        ({"tau_s": np.nan}, "finite"),
        ({"reset": 1.0}, "at or over threshold"),
        ({"reset": "zero"}, "'subtract', 'shunt' or a voltage"),
        ({"rest": 1.0}, "rest below threshold"),
        ({"tau_m": [1, 2], "tau_s": [1, 2, 3]}, "lengths differ"),
    ],
)
def test_bad_neurons_are_refused(fields, message):
    with pytest.raises(es.EventsimError, match=message):
        es.LIF(**fields)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([("input", "a", np.ones((2, 3)))], r"shape \(2, 3\), but \[source, target\] is \(3, 2\)"),
        ([("input", "c", np.ones((3, 2)))], "unknown population"),
        ([("input", "a", np.full((3, 2), np.nan))], "NaN"),
        ([("input", "a", np.ones((3, 2)), -1.0)], "not negative"),
        ([("input", "a", np.ones((3, 2)), np.ones(2))], "delay of input -> a has shape"),
        ([("input", "a", sparse.csr_array(([1.0], [7], [0, 1, 1, 1]), (3, 2)))], "malformed"),
        ([("a", "a", np.ones((2, 2)))], "cycle a -> a has zero delay"),
        ([("a", "b", np.ones((2, 2))), ("b", "a", np.ones((2, 2)), np.eye(2))], "zero delay"),
        ([("bias", "a", np.ones((1, 2)))], "needs the network's grid"),
    ],
)
def test_bad_networks_are_refused(links, message):
    with pytest.raises(es.EventsimError, match=message):
        es.Network(3, {"a": es.Population(2), "b": es.Population(2)}, [es.Connection(*link) for link in links])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_delays_follow_their_weights(kind):
    weights, delays = np.array([[0, 2.0], [3, 4]]), np.array([[0, 5.0], [0, 7]])
    for delay in (delays, kind(delays)):
        connection = es.Connection("input", "a", kind(weights), delay)
        assert (connection.values.tolist(), connection.delay.tolist()) == ([2, 3, 4], [5, 0, 7])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "exact"}, "'event' or 'clocked'"),
        ({"dt": 1.0}, "for the clocked backend"),
        ({"backend": "clocked"}, "needs a time step"),
        ({"backend": "clocked", "dt": 0}, "dt must be a positive"),
        ({"backend": "clocked", "dt": 1e-9}, "past the limit"),
        ({"backend": "clocked", "dt": 1, "dtype": "float16"}, "dtype must be"),
        ({"backend": "clocked", "dt": 1, "device": "cuda:99"}, "no such CUDA GPU"),
        ({"record": {"out": [2]}, "record_times": [1.0]}, "from 0 to 1"),
        ({"record": ["out"]}, "record_times"),
        ({"keep": ["hidden"]}, "no population 'hidden'"),
    ],
)
def test_bad_settings_are_refused(spikes, options, message):
    with pytest.raises(es.EventsimError, match=message):
        es.simulate(one_layer(np.ones((4, 2)), es.LIF()), spikes, **options)


def test_data_that_does_not_fit_is_refused(spikes):
    with pytest.raises(es.EventsimError, match="4 units but the model takes 3"):
        es.simulate(one_layer(np.ones((3, 2)), es.LIF()), spikes)
    tempotron = es.Tempotron(max_epochs=1).fit(spikes.replace(unit_ids=[3, 7, 9, 42]))
    with pytest.raises(es.EventsimError, match="unit 8 where the model was trained on 7"):
        tempotron.predict(spikes.replace(unit_ids=[3, 8, 9, 42]))


def test_a_delay_of_too_many_steps_is_refused(spikes):
    with pytest.raises(es.EventsimError, match="too many to hold"):
        es.simulate(one_layer(np.ones((4, 1000)), es.LIF(), delay=1e7), spikes, "clocked", dt=0.1)


def test_checked_indices_cannot_be_changed_afterwards():
    units = np.zeros(1, np.uint32)
    spikes = es.Spikes([1.0], units, [0, 1], n_units=1)
    units[0] = 99
    assert spikes.units.tolist() == [0]


def test_a_rounding_is_reported(spikes):
    network = one_layer(np.ones((4, 2)), es.LIF(refractory=2.0), delay=0.25)
    with pytest.warns(es.RoundingWarning, match="^the delay of input -> out was rounded from 0.25 to 0.3 ms$"):
        assert len(es.simulate(network, spikes, "clocked", dt=0.1).settings["roundings"]) == 1


def test_generators_are_seeded_and_keep_their_promises():
    patterns = es.generate.latency_patterns(5, 30, seed=1)
    assert patterns == es.generate.latency_patterns(5, 30, seed=1) != es.generate.latency_patterns(5, 30, seed=2)
    assert (es.generate.jitter(patterns, 400.0, seed=0).unit_counts() == 1).all()
    np.testing.assert_allclose(es.generate.poisson(1, 2, [10, 50], 1e6, seed=0).unit_counts(), [[1e4, 5e4]], rtol=0.03)
    task = es.generate.embedded_features(4, [2, 0, 1], n_units=50, rate=20.0, seed=0)
    for trial, occurrences in zip(task.spikes, task.occurrences, strict=True):
        assert trial.labels[0] == sum([2, 0, 1][feature] for _, feature in occurrences)
        for onset, feature in occurrences:
            inside = (trial.times >= onset) & (trial.times < onset + 50)
            assert trial.units[inside].tolist() == task.features[feature].units.tolist()


def test_encoders():
    image = np.array([[[0, 255], [51, 0]]], np.uint8)
    latency, direct = es.encode.latency(image, [7]), es.encode.direct(image, steps=2)
    assert (latency.units.tolist(), latency.unit_shape, latency.labels.tolist()) == ([1, 2], (2, 2), [7])
    np.testing.assert_allclose(latency.times, [0, 80], atol=1e-5)
    np.testing.assert_allclose(
        [direct.times, direct.units, direct.amplitudes], [[0, 0, 10, 10], [1, 2] * 2, [1, 0.2] * 2]
    )
    np.testing.assert_allclose(es.encode.rate(image, duration=1e6, seed=0).unit_counts(), [[0, 1e5, 2e4, 0]], rtol=0.03)
