"""Several spikes in a step, and currents that lead."""

import numpy as np
import pytest
from cases import one_layer, random_spikes

import eventsim as es


def test_with_room_for_every_spike_both_backends_agree_on_the_grid(layout):
    rng = np.random.default_rng(0)
    network = one_layer(rng.normal(1, 2, (6, 5)), es.LIF(10.0, 0.0, rest=-0.5), spikes_per_step=100)
    spikes = random_spikes(rng, n_samples=3, grid=1.0)
    exact, clocked = es.simulate(network, spikes), es.simulate(network, spikes, "clocked", dt=1.0)
    assert es.to_dense(exact["out"], 1.0).max() > 2
    np.testing.assert_array_equal(es.to_dense(clocked["out"], 1.0), es.to_dense(exact["out"], 1.0))


@pytest.mark.parametrize(("reset", "times"), [("subtract", [1, 1, 1, 2, 2]), (0.0, [1, 1, 1])])
def test_spikes_past_the_limit_of_a_step_wait_or_are_lost(reset, times):
    network = one_layer([[5.0]], es.LIF(np.inf, 0.0, reset=reset), spikes_per_step=3)
    spikes = es.Spikes.from_samples([([1.0], [0])], 1, 5.0)
    assert es.simulate(network, spikes, "clocked", dt=1.0)["out"].times.tolist() == times
    with pytest.raises(es.SpikeBudgetError):
        es.simulate(network, spikes, "clocked", dt=1.0, max_spikes=2)


def test_a_leading_current_fires_the_same_spikes_one_step_earlier(layout):
    rng = np.random.default_rng(0)
    weights, spikes = rng.normal(0.3, 0.4, (6, 5)), random_spikes(rng).with_duration(200.0)
    late, early = (
        es.simulate(
            one_layer(weights, es.LIF(reset=0.0, refractory=3.0), current_leads=leads), spikes, "clocked", dt=1.0
        )
        for leads in (False, True)
    )
    assert late["out"].n_events > 10
    assert (early["out"].times + 1).tolist() == late["out"].times.tolist()


@pytest.mark.parametrize("cell", [es.LIF(refractory=1.0), es.LIF(reset="shunt"), es.LIF(rest=2.0, reset=0.0)])
def test_several_spikes_a_step_are_refused_where_they_mean_nothing(cell):
    with pytest.raises(es.EventsimError, match="`spikes_per_step` above 1 needs"):
        es.Population(1, cell, spikes_per_step=2)
