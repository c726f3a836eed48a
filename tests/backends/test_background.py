"""Poisson background and stepped drives."""

import numpy as np
import pytest
from scipy import stats

import eventsim as es


def relays(**rates):
    """Populations that fire at each event of their background."""
    cell = es.LIF(tau_s=0.0, reset=0.0)
    return es.Network(
        0, {name: es.Population(np.size(r), cell, background=es.Poisson(r, 1.5)) for name, r in rates.items()}
    )


def test_trains_are_poisson_and_independent():
    rates = np.append(np.full(199, 500.0), 0.0)
    log = es.simulate(relays(a=rates, b=rates), duration=4000.0, seed=1)
    a = log["a"]
    assert a.unit_counts()[0, -1] == 0
    intervals = np.concatenate([np.diff(a.times[a.units == j], prepend=0) for j in range(199)])
    assert stats.kstest(intervals, "expon", (0, 2.0)).pvalue > 0.001
    assert abs(np.corrcoef(intervals[1:], intervals[:-1])[0, 1]) < 0.005
    counts = np.vstack([np.histogram2d(s.units, s.times, (range(200), range(0, 4001, 4)))[0] for s in log.values()])
    pairs = np.corrcoef(counts)[np.triu_indices(398, 1)]
    assert pairs.std() == pytest.approx(1000**-0.5, rel=0.02)
    assert np.abs(pairs).max() < 0.17


def test_events_depend_only_on_the_seed_the_sample_and_the_neuron(tmp_path, monkeypatch):
    monkeypatch.setattr("eventsim.simulation.shards._SHORT_JOB", 0)
    network, empty = relays(a=np.full(20, 300.0)), es.Spikes.from_samples([([], [])] * 5, 1, 100.0)
    log = es.simulate(network, empty, seed=3)["a"]
    assert len({sample.times[0] for sample in log}) == 5
    assert es.simulate(network, duration=100.0, seed=4)["a"].times[0] != log.times[0]
    larger = es.simulate(relays(first=np.full(3, 9e3), a=np.full(50, 300.0)), duration=200.0, seed=3)["a"]
    assert larger.times[(larger.units < 20) & (larger.times < 100)].tolist() == log[0].times.tolist()
    assert es.Stream(network, seed=3, sample=2).feed([], [], 100.0)["a"].times.tolist() == log[2].times.tolist()
    es.simulate_to_file(tmp_path / "log.h5", network, empty, seed=3)
    assert es.read(tmp_path / "log.h5")["a"] == log


def test_both_backends_get_the_same_events(layout):
    backgrounds = [es.Poisson(2000.0, 1.0), es.Poisson(np.linspace(0, 900, 9), -1000.0)]
    network = es.Network(0, {"sum": es.Population(9, es.LI(np.inf, 0.0), background=backgrounds)})
    empty, times = es.Spikes.from_samples([([], [])] * 3, 1, 600.0), np.arange(0, 599, 0.5)
    exact = es.simulate(network, empty, record=["sum"], record_times=times + 0.5 - 1e-9)
    stepped = es.simulate(network, empty, "clocked", dt=0.5, record=["sum"], record_times=times)
    assert exact.voltages["sum"].values[:, -1, 0].min() > 1000
    np.testing.assert_allclose(stepped.voltages["sum"].values, exact.voltages["sum"].values)


def test_a_stepped_drive_fires_at_the_textbook_rate():
    drives = np.linspace(0.06, 0.3, 5)
    stimulus = es.Steps([100.0, 600.0], [drives, np.zeros(5)])
    network = es.Network(0, {"out": es.Population(5, es.LIF(reset=0.0, refractory=2.0), stimulus=stimulus)})
    fired = es.simulate(network, duration=1000.0)["out"]
    for j, climb in enumerate(-20 * np.log(1 - 1 / (20 * drives))):
        np.testing.assert_allclose(fired.times[fired.units == j], np.arange(100 + climb, 600, climb + 2), atol=1e-9)


def test_a_network_without_input_needs_a_duration():
    with pytest.raises(es.EventsimError, match="duration"):
        es.simulate(relays(a=10.0))
