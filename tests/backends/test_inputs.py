"""Currents that rise, inputs that vary, and trials."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from cases import assert_same_spikes, fed, joined, one_layer, random_spikes
from scipy import stats
from scipy.integrate import quad
from scipy_reference import solve

import eventsim as es
from eventsim.model.kernels import response, rise_response

BACKENDS = pytest.mark.parametrize("backend", [{}, {"backend": "clocked", "dt": 0.5}], ids=["event", "clocked"])
SUMMING = es.LI(tau_m=np.inf, tau_s=0.0)
RISES = pytest.mark.parametrize(
    "taus", [(10, 4, 1), (10, 3, 3), (6, 6, 2), (6, 2, 6), (5, 5, 5), (5, 5 + 1e-7, 5 - 1e-7), (np.inf, 3, 1)], ids=str
)


def rising(tau_m, tau_s, tau_rise, **cell):
    weights = np.random.default_rng(1).normal(0.25, 0.4, (6, 3))
    link = es.Connection("input", "out", weights, 1.0, tau_s=tau_s, tau_rise=tau_rise)
    population = es.Population(3, es.LIF(tau_m=tau_m, reset=0.0, refractory=2.0, **cell))
    return es.Network(6, {"out": population}, [link]), random_spikes(np.random.default_rng(2), 6, 1, 25, 60.0, 0.5)


def solved(taus, arrivals, times, end=60.0, fires=True):
    """Spikes, and the voltage and its current. The scale that makes a weight the peak is found by integrating too."""

    def slopes(t, v, current, rise):
        return current - v / taus[0], rise - current / taus[1], -rise / taus[2]

    turns, _ = solve(slopes, [0, 0, 1], 150.0, lambda *state: -slopes(*state)[0] - 1e-15, max_step=5.0)
    peak = solve(slopes, [0, 0, 1], 150.0, times=[*turns, 149.0][:1], max_step=5.0)[1][0, 0]
    firing = (lambda t, v, *_: v - 1, lambda v, *rest: (0, *rest), 2.0, [0]) if fires else ()
    return solve(slopes, [0, 0, 0], end, *firing, arrivals=[(t, 2, w / peak) for t, w in arrivals], times=times)


def arrivals_at(j, network, spikes):
    return zip(spikes.times + 1, network.connections[0].values[spikes.units, j], strict=True)


@RISES
def test_rising_currents_match_the_reference_in_one_run_and_in_pieces(taus):
    (network, spikes), times = rising(*taus), np.arange(0.3, 60, 4.0)
    asked = {"record": {"out": ["v", "i"]}, "record_times": times}
    runs = [es.simulate(network, spikes, **asked)], fed(es.Stream(network, **asked), spikes, [7.2, 30.0, 30.6])
    for j in (0, 2):
        expected, values = solved(taus, arrivals_at(j, network, spikes), times)
        for fired, units, traces in (joined(logs, "out") for logs in runs):
            np.testing.assert_allclose(fired[units == j], expected, rtol=0, atol=1e-9)
            np.testing.assert_allclose(np.c_[traces["v"][:, j], traces["i"][:, j]], values[:, :2], rtol=0, atol=1e-9)
    assert runs[0][0]["out"].n_events > 3


@RISES
def test_readouts_and_a_clock_have_the_voltage_of_rising_currents(taus):
    (network, spikes), times = rising(*taus, threshold=100.0), np.append(np.arange(0.005, 60, 0.01), 60 - 1e-11)
    _, values = solved(taus, arrivals_at(2, network, spikes), [*times[::10], times[-1]], fires=False)
    v = es.simulate(network, spikes, record={"out": [2]}, record_times=times).voltages["out"].values[0, :, 0]
    np.testing.assert_allclose([*v[::10], v[-1]], values[:, 0], rtol=0, atol=1e-9)
    for rule, expected in {"mean": v[:-1].mean(), "last": v[-1], "peak": v.max()}.items():
        score = es.simulate(network.replace(readout=es.Readout("out", rule=rule)), spikes).scores[0, 2]
        assert score == pytest.approx(expected, abs=1e-6)
    asked = {"record": {"out": ["v", "i"]}, "record_times": np.arange(0.0, 60.0, 2.5)}
    exact, clocked = es.simulate(network, spikes, **asked), es.simulate(network, spikes, "clocked", dt=0.5, **asked)
    for name, trace in exact.traces["out"].items():
        np.testing.assert_allclose(clocked.traces["out"][name].values, trace.values, rtol=0, atol=1e-9)


def test_a_background_with_a_rise_acts_as_its_events_would_through_a_connection():
    def run(cell, *more, **options):
        population = es.Population(1, cell, background=es.Poisson(300.0, *more, **options))
        return es.Network(0, {"out": population})

    events = es.simulate(run(es.LIF(tau_s=0.0), 1.0), duration=60.0)["out"]
    network = run(es.LIF(tau_m=10.0, reset=0.0, refractory=2.0), 0.6, tau_s=3.0, tau_rise=3.0)
    expected, _ = solved((10, 3, 3), [(time, 0.6) for time in events.times], ())
    assert len(expected) > 2
    np.testing.assert_allclose(es.simulate(network, duration=60.0)["out"].times, expected, rtol=0, atol=1e-9)
    clocked = es.simulate(network, None, "clocked", dt=0.01, duration=60.0)
    np.testing.assert_allclose(clocked["out"].times, expected, rtol=0, atol=0.01 * len(expected))  # a step for each


@BACKENDS
def test_a_lif_records_its_current_and_its_threshold(backend):
    cell = es.LIF(rest=-65.0, threshold=-50.0, reset=-65.0, adaptation=es.Adaptation(30.0, threshold=2.0))
    links = [es.Connection("input", "out", [[w]], tau_s=tau_s) for w, tau_s in ((20.0, 0.0), (1.0, None), (-2.0, 9.0))]
    network, after = es.Network(1, {"out": es.Population(1, cell)}, links), np.array([1.0, 8.0, 20.0])
    asked = {"record": {"out": ["i", "threshold"]}, "record_times": 5 + after} | backend
    traces = es.simulate(network, es.Spikes.from_samples([([5.0], [0])], duration=30.0), **asked).traces["out"]
    currents = cell.current_gain * np.exp(-after / 5) - 2 * cell.with_synapse(9.0).current_gain * np.exp(-after / 9)
    np.testing.assert_allclose(traces["i"].values.ravel(), currents)
    np.testing.assert_allclose(traces["threshold"].values.ravel(), -50 + 2 * np.exp(-after / 30))


def sums(times, size=400, cell=SUMMING, background=None, stimulus=None, **options):
    """`[sample, time, neuron]`: the voltages of neurons that add up their input."""
    network = es.Network(0, {"out": es.Population(size, cell, background=background, stimulus=stimulus)})
    log = es.simulate(network, duration=times[-1] + 1, record=["out"], record_times=times, **options)
    return log.voltages["out"].values


def test_noise_is_gaussian_held_and_independent():
    sd = np.linspace(0.5, 2, 400)
    halves = np.diff(sums(np.arange(41.0), stimulus=es.Noise(sd, interval=2.0), trials=2), axis=1) / sd
    np.testing.assert_allclose(values := halves[:, ::2], halves[:, 1::2], atol=1e-12)
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.001
    for axis in range(3):
        along = np.moveaxis(values, axis, 0)
        assert abs(np.mean(along[1:] * along[:-1])) < 0.04
    twice = np.diff(sums(np.arange(21.0), stimulus=[es.Noise(1.0), es.Noise(1.0)]), axis=1)
    assert twice.var() == pytest.approx(2, rel=0.06)


def test_noise_with_a_tau_is_an_ornstein_uhlenbeck_process_from_the_start():
    values = np.diff(sums(np.arange(0, 20.5, 0.5), 3000, stimulus=es.Noise(3.0, 0.5, tau=4.0)), axis=1)[0] / 0.5
    np.testing.assert_allclose(values.std(axis=1), 3.0, rtol=0.05)
    for lag in (1, 8, 16):
        assert np.mean(values[lag:] * values[:-lag]) / 9 == pytest.approx(np.exp(-lag * 0.5 / 4), abs=0.04)


def test_each_rate_of_a_background_holds_until_the_next():
    rates = np.repeat([[200.0, 3000.0], [0.0, 0.0], [1500.0, 10.0]], 500, axis=1)
    counts = np.diff(sums([0, 10, 30, 45, 65.0], 1000, background=es.Poisson(rates, 1.0, times=[10, 30, 45])), axis=1)[
        0
    ]
    for own, means in zip(counts.reshape(8, 500), [0, 0, 4, 60, 0, 0, 30, 0.2], strict=True):
        assert own.mean() == pytest.approx(means, abs=4 * np.sqrt(means / 500))
        assert own.var() == pytest.approx(means, rel=0.35)


VARYING = {
    "stimulus": [es.Noise(0.1, 2.0), es.Noise(0.05, 1.0, tau=5.0), es.Steps([3.0, 20.0], [0.1, 0.02])],
    "background": es.Poisson([500.0, 0.0, 2000.0], 0.05, times=[2.0, 11.0, 25.0]),
}


@pytest.mark.parametrize("dt", [1.0, 0.125])
def test_every_step_gets_the_values_of_the_event_backend(dt, layout):
    times, clock = np.array([7.0, 24.0, 40.0]), {"backend": "clocked", "dt": dt, "trials": 2}
    stimulus, background = ({name: each} for name, each in VARYING.items())
    np.testing.assert_allclose(sums(times, 5, **stimulus, **clock), sums(times, 5, **stimulus, trials=2), atol=1e-12)
    np.testing.assert_allclose(sums(times - dt, 5, **background, **clock), sums(times, 5, **background, trials=2))


@BACKENDS
def test_a_sine_has_its_integral(backend):
    sine, times = es.Sine([0.5, 2.0], [40.0, 7.0], phase=[0.0, 1.0]), np.array([[3.0], [19.0], [55.0]])
    speed = 2e-3 * np.pi * sine.frequency
    expected = sine.amplitude * (np.cos(sine.phase) - np.cos(speed * times + sine.phase)) / speed
    found = sums(times.ravel(), 2, stimulus=sine, **backend)[0]
    np.testing.assert_allclose(found, expected, rtol=1e-3 if backend else 1e-11)


@pytest.mark.parametrize(
    "cell", [es.LIF(reset=0.0, refractory=2.0), es.neurons.conductance(i_ext=90.0)], ids=["LIF", "Neuron"]
)
def test_trials_differ_and_a_stream_gets_the_inputs_of_its_sample(cell):
    stimulus = [*VARYING["stimulus"], *[es.Sine(0.1, 30.0)] * isinstance(cell, es.Neuron)]
    network = es.Network(0, {"out": es.Population(11, cell, **VARYING | {"stimulus": stimulus})})
    asked = {"seed": 5, "tolerance": 1e-13}
    fired = es.simulate(network, duration=90.0, trials=3, **asked)["out"]
    assert len({tuple(each.times) for each in fired}) == 3
    assert fired[0] == es.simulate(network, duration=90.0, **asked)["out"]
    silence = es.Spikes.from_samples([([], [])], 1, 90.0)
    times, units, _ = joined(fed(es.Stream(network, sample=2, **asked), silence, [1.5, 11.0, 24.3, 60.0]), "out")
    assert len(times) > 11
    assert_same_spikes(fired[2], times, units, 1e-8)


def test_inputs_that_could_mislead_are_refused():
    network, spikes = rising(10, 4, 1)
    with pytest.raises(es.EventsimError, match="`trials` is for a run without input"):
        es.simulate(network, spikes, trials=2)
    with pytest.raises(es.EventsimError, match="needs a `tau_s` above 0"):
        network.replace(connections=[replace(network.connections[0], tau_s=0.0)])
    with pytest.raises(es.EventsimError, match="for each of the 2 `times`"):
        es.Poisson(100.0, 0.1, times=[0.0, 5.0])
    with pytest.raises(es.EventsimError, match=r"add `\+ drive`"):
        one_layer([[1.0]], es.Neuron("dv/dt = -v"), stimulus=es.Noise(1.0))


@pytest.mark.parametrize("interval", [0.1, 0.37, 2.5])
def test_a_clock_gives_each_step_the_mean_of_the_noise(interval):
    adder = es.Population(5, es.LI(tau_m=np.inf), stimulus=es.Noise(1.0, interval))
    asked = {"duration": 700.0, "record": ["out"], "record_times": np.arange(700.0)}
    exact, clocked = (
        es.simulate(es.Network(0, {"out": adder}), **asked, **more).voltages["out"].values
        for more in ({}, {"backend": "clocked", "dt": 1.0})
    )
    np.testing.assert_allclose(clocked, exact, rtol=0, atol=1e-9)


def test_a_waveform_that_neurons_share_is_not_spread_over_them():
    wave = es.Steps(np.arange(5000) * 0.1, np.sin(np.arange(5000) / 50) * 0.1)
    network = es.Network(0, {"out": es.Population(10_000, stimulus=wave)})
    es.simulate(network.replace(), duration=1.0)
    tracemalloc.start()
    es.simulate(network, duration=20.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # spread over them, it would take 400 MB


@BACKENDS
def test_a_sine_and_noise_act_from_their_start_to_their_stop(backend):
    sine, times = es.Sine(0.5, 10.0, start=4.0, stop=21.0), np.array([3.0, 4.0, 10.0, 21.0, 40.0])
    speed = 2e-3 * np.pi * sine.frequency
    expected = 0.5 * (np.cos(speed * 4) - np.cos(speed * times.clip(4, 21))) / speed
    np.testing.assert_allclose(sums(times, 1, stimulus=sine, **backend).ravel(), expected, rtol=1e-3, atol=1e-12)
    slopes = np.diff(sums(np.arange(13.0), 1, stimulus=es.Noise(1.0, 2.0, start=3.0, stop=8.0), **backend).ravel())
    np.testing.assert_allclose(slopes, np.repeat([0, *slopes[3:8:2], 0], [3, 2, 2, 1, 4]), atol=1e-12)
    assert len(set(slopes[3:8:2])) == 3


def test_the_response_to_a_rising_current_is_right_for_nearly_equal_rates():
    for rates in ([0.2, 0.2, 0.2], [0.2, 0.2 + 1e-10, 3.0], [0.0, 0.1, 0.1 + 1e-10], [0.05, 0.3, 0.31]):
        for time in (0.01, 2.0, 30.0):
            expected = quad(lambda s, r=rates, t=time: response(r[0], r[1], s) * np.exp(r[2] * (s - t)), 0, time)[0]
            assert rise_response(*rates, time) == pytest.approx(expected, rel=1e-11)
