"""What has been checked cannot change behind our back."""

import copy
import pickle

import numpy as np
import pytest
from cases import one_layer
from scipy import sparse

import eventsim as es


def test_the_callers_arrays_are_copied():
    times, units, durations = np.array([1.0, 2.0]), np.array([0, 1], np.uint32), np.array([5.0])
    spikes = es.Spikes(times, units, [0, 2], n_units=2, durations=durations)
    times[:], units[:], durations[:] = 9, 9, 0
    assert spikes == es.Spikes([1, 2], [0, 1], [0, 2], n_units=2, durations=5)


def test_sorting_a_sparse_matrix_rewires_nothing():
    weights = sparse.csr_array(([2.0, 0.1], [1, 0], [0, 2]), (1, 2))
    network = one_layer(np.zeros((1, 2)), es.LIF(tau_s=0.0, reset=0.0))
    network = network.replace(connections=[es.Connection("input", "out", weights, np.array([1.0, 5.0]))])
    assert weights.max() == network.connections[0].weights.max() == 2
    fired = es.simulate(network, es.Spikes.from_samples([([0.0], [0])], 1, 10.0))["out"]
    assert (fired.times.tolist(), fired.units.tolist()) == ([1.0], [1])


@pytest.mark.parametrize("twin", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_nothing_can_be_assigned_or_edited(twin):
    spikes = twin(es.generate.poisson(1, 2, 100.0, 100.0, seed=0))
    network = twin(one_layer(np.ones((2, 2)), es.LIF(threshold=np.ones(2)), delay=np.ones((2, 2))))
    (connection,), cell = network.connections, network.populations["out"].cell
    for owner, name in ((spikes, "units"), (network, "n_inputs"), (connection, "delay")):
        with pytest.raises(AttributeError):
            setattr(owner, name, getattr(owner, name))
    for array in (spikes.times, spikes.units, spikes.offsets, connection.delay, connection.weights, cell.threshold):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
