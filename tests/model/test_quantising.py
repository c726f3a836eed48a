"""Weights with few bits."""

import numpy as np
import pytest
from cases import one_layer
from scipy import sparse

import eventsim as es


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_the_step_of_current_is_what_gets_few_values(stored, bits):
    rng = np.random.default_rng(0)
    cell, weights = es.LIF(20.0, rng.uniform(1, 15, 30)), rng.normal(0, 1, (40, 30)) * (rng.random((40, 30)) < 0.8)
    network = one_layer(stored(weights), cell, rng.uniform(0, 2, (40, 30)))
    (rounded,) = es.quantise(network, bits).connections
    initial_slopes = cell.kernel(1e-7) / 1e-7
    steps, found, top = weights * initial_slopes, rounded.dense() * initial_slopes, 2 ** (bits - 1) - 1

    def within(limit):
        return np.round(steps.clip(-limit, limit) / limit * top) * limit / top

    np.testing.assert_allclose(found, within(np.abs(found).max()), atol=1e-4)
    least = min(np.sum((within(limit) - steps) ** 2) for limit in np.linspace(0.02, 1, 300) * np.abs(steps).max())
    assert np.sum((found - steps) ** 2) < 1.05 * least
    np.testing.assert_array_equal(rounded.delay, network.connections[0].delay)


def test_each_connection_has_its_own_scale_and_time_constant():
    cell = es.LIF(20.0, [1.0, 10.0])
    links = [es.Connection("input", "out", [[scale, 0.66 * scale]], tau_s=0.0) for scale in (1.0, 100.0, 0.0)]
    rounded = es.quantise(es.Network(1, {"out": es.Population(2, cell)}, links), 3)
    np.testing.assert_allclose([c.values[0] for c in rounded.connections], [[1, 2 / 3], [100, 200 / 3], [0, 0]])


@pytest.mark.parametrize(
    ("tau_s", "stays"), [(5.0, True), (np.repeat([2.0, 9.0], 4), True), (np.arange(1.0, 9), False)]
)
def test_a_convolution_stays_one_if_its_channels_are_alike_within(tau_s, stays):
    weights = es.Convolution(np.random.default_rng(0).normal(0, 1, (2, 1, 2, 2)), (1, 3, 3))
    kept, unrolled = (es.quantise(one_layer(each, es.LIF(20.0, tau_s)), 3) for each in (weights, weights.toarray()))
    assert (kept.connections[0].convolution is not None) == stays
    np.testing.assert_allclose(kept.connections[0].dense(), unrolled.connections[0].dense())


@pytest.mark.parametrize("bits", [1, 33, 4.0, None])
def test_bad_numbers_of_bits_are_refused(bits):
    with pytest.raises(es.EventsimError, match="`bits` must be a whole number from 2"):
        es.quantise(one_layer([[1.0]], es.LIF()), bits)


def test_plastic_weights_are_refused():
    with pytest.raises(es.EventsimError, match="is plastic"):
        es.quantise(
            es.Network(
                1,
                {"out": es.Population(1, es.LIF(reset=0.0))},
                [es.Connection("input", "out", [[0.5]], plasticity=es.STDP(20.0, 20.0, 0.1, 0.1, 0.0, 1.0))],
            )
        )


@pytest.mark.parametrize("tau_s", [0.0, 5.0])
def test_a_bias_is_never_rounded(tau_s):
    biases = [0.9, 0.35, -0.1]
    links = [es.Connection("input", "out", [biases]), es.Connection("bias", "out", [biases])]
    network = es.Network(1, {"out": es.Population(3, es.LIF(tau_s=tau_s, drive=biases))}, links, grid=1.0)
    small = es.quantise(network, 2)
    np.testing.assert_allclose(small.connections[0].values, [[0.9, 0, 0]])
    assert small.connections[1].values[0].tolist() == small.populations["out"].cell.drive.tolist() == biases
