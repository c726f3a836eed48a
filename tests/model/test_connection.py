"""A synapse's weight and its delay stay together."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import eventsim as es


def synapses_of(connection):
    """Each `(target, weight, delay)`."""
    return sorted(zip(*(column.tolist() for column in connection.synapses()[1:]), strict=True))


def listed(*rows):
    return es.Wiring({"out": es.Population(3)}, 1).from_list("input", "out", rows)


TWICE = {
    "coo": lambda values: sparse.coo_array((values, ([0, 0], [0, 0])), (1, 1)),
    "coo matrix": lambda values: sparse.coo_matrix((values, ([0, 0], [0, 0])), (1, 1)),
    "csr": lambda values: sparse.csr_array((values, [0, 0], [0, 2]), (1, 1)),
    "csc": lambda values: sparse.csc_array((values, [0, 0], [0, 2]), (1, 1)),
}


@pytest.mark.parametrize("delays", TWICE)
@pytest.mark.parametrize("weights", TWICE)
def test_two_synapses_on_one_pair_stay_two(weights, delays):
    link = es.Connection("input", "out", TWICE[weights]([1.0, 2.0]), TWICE[delays]([1.0, 3.0]))
    network = es.Network(1, {"out": es.Population(1, es.LIF(tau_s=0.0))}, [link])
    assert es.simulate(network, es.Spikes.from_samples([([10.0], [0])]))["out"].times.tolist() == [11, 13, 13]


@pytest.mark.parametrize("kind", TWICE)
def test_converted_weights_stay_two(kind):
    cell = es.LIF()
    link = es.Connection("input", "out", cell.weight_from_step(TWICE[kind]([1, 2])), TWICE[kind]([1.0, 3.0]))
    np.testing.assert_allclose([link.values, link.delay], [cell.weight_from_step([1, 2]), [1, 3]])


UNSORTED = es.Connection("input", "out", sparse.csr_array(([-1.0, 2, -3], [2, 0, 1], [0, 3])), np.array([5.0, 1, 2]))


@pytest.mark.parametrize(
    "link", [listed((0, 2, -1, 5), (0, 0, 2, 1), (0, 1, -3, 2)), UNSORTED, pickle.loads(pickle.dumps(UNSORTED))]
)
def test_other_weights_keep_the_delay_of_their_target(link):
    assert synapses_of(replace(link, weights=abs(link.weights))) == [(0, 2, 1), (1, 3, 2), (2, 1, 5)]
    assert synapses_of(replace(link, weights=2 * link.dense())) == [(0, 4, 1), (1, -6, 2), (2, -2, 5)]
    (positive := link.weights.maximum(0)).eliminate_zeros()
    assert synapses_of(replace(link, weights=positive)) == [(0, 2, 1)]


def test_weights_that_scipy_has_added_up_are_refused():
    link = listed((0, 1, -1, 1), (0, 1, 2, 3))
    with pytest.raises(es.EventsimError, match="with_values"):
        replace(link, weights=abs(link.weights))
    assert synapses_of(link.with_values(abs(link.values))) == [(1, 1, 1), (1, 2, 3)]


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix])
def test_sparse_steps_convert_for_each_targets_own_time_constant(kind):
    cell, steps = es.LIF(tau_m=[10.0, 20.0, 30.0]), np.array([[1, 0, 2], [0, 3, 0]])
    expected = steps * [es.LIF(tau_m).weight_from_step(1.0) for tau_m in cell.tau_m]
    np.testing.assert_allclose(cell.weight_from_step(kind(steps)).toarray(), expected)
