"""A stream that is given another network on its way."""

from dataclasses import replace

import numpy as np
import pytest
from cases import assert_same_spikes, fed, joined, random_spikes

import eventsim as es

RULE = es.STDP(10.0, 15.0, 0.04, 0.03, 0.0, 0.6)
LIF = es.LIF(tau_m=10.0, reset=0.0, refractory=2.0)
SPIKES = random_spikes(np.random.default_rng(0), 6, 1, 150, 100.0)
CELLS = pytest.mark.parametrize("cell", [LIF, es.neurons.conductance(i_ext=150.0)], ids=["LIF", "Neuron"])


def cycle(cell=LIF, plasticity=None, scale=1.0, **population):
    rng, onto = np.random.default_rng(1), "g_e" if isinstance(cell, es.Neuron) else None
    links = [
        es.Connection("input", "out", scale * rng.uniform(0, 0.3, (6, 5)), 3.0, plasticity=plasticity, onto=onto),
        es.Connection("out", "out", rng.uniform(0, 0.1, (5, 5)), rng.uniform(1, 6, (5, 5)), onto=onto),
    ]
    return es.Network(6, {"out": es.Population(5, cell, **population)}, links)


def changing(first, *later, cuts=(40.0,), spikes=SPIKES, **options):
    """The logs of the pieces. Each later network, or function of the stream, takes over at its cut."""
    waiting = list(later)

    def change(stream):
        for new in [waiting.pop(0)] if waiting else []:
            stream.change(new(stream) if callable(new) else new)

    return fed(es.Stream(first, tolerance=1e-13, **options), spikes, cuts, change)


def assert_like(logs, network, spikes=SPIKES):
    times, units, _ = joined(logs, "out")
    assert (times > 40).sum() > 5
    assert_same_spikes(es.simulate(network, spikes, tolerance=1e-13)["out"], times, units, 1e-8)


@CELLS
@pytest.mark.parametrize(
    "rule", [None, RULE, replace(RULE, dendritic=True), es.synapses.short_term(0.7, 20.0)], ids=range(4)
)
def test_a_change_to_an_equal_network_changes_nothing(cell, rule):
    def network(_=None):
        return cycle(cell, rule, background=es.Poisson(300.0, 0.1), stimulus=es.Noise(0.05, 3.0, tau=9.0))

    logs = changing(network(), network, network, cuts=[40.0, 41.3])
    assert_like(logs, network())
    np.testing.assert_allclose(
        logs[-1].network.plastic_weights,
        es.simulate(network(), SPIKES, tolerance=1e-13).network.plastic_weights,
        atol=1e-9,
    )


def test_a_new_drive_or_stimulus_is_a_step():
    expected = cycle(stimulus=es.Steps([40.0], [0.07]))
    assert_like(changing(cycle(), cycle(replace(LIF, drive=0.07))), expected)
    assert_like(changing(cycle(), cycle(stimulus=es.Steps([5.0], [0.07]))), expected)
    assert_like(
        changing(cycle(stimulus=es.Steps([5.0], [0.07])), cycle()), cycle(stimulus=es.Steps([5, 40], [0.07, 0]))
    )


def test_a_new_parameter_of_a_neuron_acts_from_then_on():
    before, after = es.neurons.conductance(i_ext=150.0), es.neurons.conductance(i_ext=np.linspace(150, 350, 5))
    expected = cycle(before, stimulus=es.Steps([40.0], [np.linspace(0, 1, 5)]))
    assert_like(changing(cycle(before), cycle(after)), expected)


def test_the_voltage_goes_on_under_new_time_constants_and_a_new_rest():
    def network(**cell):
        return es.Network(1, {"out": es.Population(1, es.LI(**cell))}, [es.Connection("input", "out", [[1.0]])])

    spikes, asked = es.Spikes.from_samples([([38.0], [0])], 1, 60.0), {"record": {"out": ["v", "i"]}}
    logs = changing(network(), network(tau_m=8.0, rest=2.0), spikes=spikes, record_times=[40 - 1e-9, 40, 47], **asked)
    v, i = (each[:, 0] for each in joined(logs, "out")[2].values())
    np.testing.assert_allclose([v[1], i[1]], [v[0], i[0]], atol=1e-8)
    assert v[2] == pytest.approx(2 + (v[1] - 2) * np.exp(-7 / 8) + i[1] * (np.exp(-7 / 8) - np.exp(-7 / 5)) * 40 / 3)


@CELLS
def test_new_weights_hold_for_the_spikes_in_flight(cell):
    stronger = SPIKES.replace(amplitudes=np.where(SPIKES.times + 3 >= 40, 2.0, 1.0))
    assert ((SPIKES.times < 40) & (SPIKES.times > 37)).any()
    assert_like(changing(cycle(cell), cycle(cell, scale=2.0)), cycle(cell), stronger)


@pytest.mark.parametrize(("before", "after"), [(100.0, 2000.0), (2000.0, 100.0), (0.0, 1000.0), (1000.0, 0.0)])
def test_a_new_rate_holds_at_once(before, after):
    def network(rate):
        return es.Network(0, {"out": es.Population(1000, es.LIF(tau_s=0.0), background=es.Poisson(rate, 1.0))})

    logs = changing(network(before), network(after), cuts=[10.0], spikes=es.Spikes.from_samples([([], [])], 1, 15.0))
    for log, expected in zip(logs, (10 * before, 5 * after), strict=True):
        assert log["out"].n_events == pytest.approx(expected, abs=4 * np.sqrt(expected))


@pytest.mark.parametrize("rule", [RULE, replace(RULE, dendritic=True)], ids=["axonal", "dendritic"])
def test_a_frozen_connection_delivers_what_it_has_learned_and_can_learn_again(rule):
    asked = {"record": {"out": ["i"]}, "record_times": [40.0, 69.0]}
    plastic, static = (cycle(plasticity=each) for each in (rule, None))
    plastic, static = (each.replace(connections=each.connections[:1]) for each in (plastic, static))
    logs = changing(plastic, static, plastic, cuts=[40.0, 70.0, 70.001], **asked)
    learned, frozen, thawed, again = (log.network.connections[0].values for log in logs)
    assert np.abs(learned - plastic.connections[0].values).max() > 0.05
    np.testing.assert_array_equal(frozen, learned)
    quiet = np.setdiff1d(range(6), SPIKES.units[np.abs(SPIKES.times - 68.5) < 1.6])  # with no spike in flight
    np.testing.assert_array_equal(thawed[quiet], learned[quiet])
    due = (SPIKES.times + 3 > 40) & (SPIKES.times + 3 < 69)
    delivered = np.exp((SPIKES.times[due] + 3 - 69) / 5) @ learned[SPIKES.units[due]] * LIF.current_gain
    first, last = joined(logs, "out")[2]["i"]
    np.testing.assert_allclose(last, first * np.exp(-29 / 5) + delivered)
    assert np.abs(again - learned).max() > 0.05


def test_other_weights_replace_the_learned_ones():
    still = replace(RULE, a_plus=0.0, a_minus=0.0)
    logs = changing(cycle(plasticity=RULE), other := cycle(plasticity=still, scale=0.5))
    np.testing.assert_array_equal(logs[1].network.plastic_weights, other.plastic_weights)


def test_short_term_plasticity_goes_on_beside_a_frozen_rule_and_is_never_reset_unseen():
    depressing, still = es.synapses.short_term(0.7, 2.0), replace(RULE, a_plus=0.0, a_minus=0.0)
    both = cycle(plasticity=[depressing, still])
    assert_like(
        changing(both, cycle(plasticity=[depressing, replace(still, tau_plus=3.0)])), cycle(plasticity=depressing)
    )
    for other in (depressing, [still, depressing]):
        with pytest.raises(es.EventsimError, match="would lose the state of its short-term plasticity"):
            changing(both, cycle(plasticity=other))


def test_a_change_that_would_lose_state_is_refused_and_the_stream_goes_on():
    stream, network = es.Stream(cycle()), cycle()
    stream.feed([1.0], [0], 10.0)
    for change, message in [({"delay": 2.0}, "keep its synapses and their delays"), ({"tau_s": 2.0}, "be parted")]:
        links = [replace(network.connections[0], **change), network.connections[1]]
        with pytest.raises(es.EventsimError, match=message):
            stream.change(network.replace(connections=links))
    with pytest.raises(es.EventsimError, match="same inputs, populations and connections"):
        stream.change(network.replace(connections=network.connections[:1]))
    assert stream.feed([], [], 20.0)["out"].starts.tolist() == [10.0]


def test_a_piece_that_starts_in_the_last_neurons_refractory_time_has_no_further_neurons():
    network = es.Network(0, {"out": es.Population(3, replace(LIF, drive=0.2), v_init=[0.0, 0.2, 0.9])})
    times, units, _ = joined(fed(es.Stream(network), es.Spikes.from_samples([([], [])], 1, 30.0), [2.0]), "out")
    assert_same_spikes(es.simulate(network, duration=30.0)["out"], times, units, 1e-9)


def test_a_current_goes_on_under_a_new_decay():
    def network(tau_s):
        return es.Network(1, {"out": es.Population(1, es.LI())}, [es.Connection("input", "out", [[1.0]], tau_s=tau_s)])

    spikes, asked = es.Spikes.from_samples([([38.0], [0])], 1, 60.0), {"record": {"out": ["i"]}}
    logs = changing(network(3.0), network(9.0), spikes=spikes, record_times=[38.5, 47], **asked)
    first, last = joined(logs, "out")[2]["i"][:, 0]
    assert last == pytest.approx(first * np.exp(-1.5 / 3 - 7 / 9))


@CELLS
def test_recording_can_begin_and_a_voltage_be_set_on_the_way(cell):
    network, stream = cycle(cell), es.Stream(cycle(cell), tolerance=1e-13)
    early = SPIKES.times < 40
    stream.feed(SPIKES.times[early], SPIKES.units[early], 40.0)
    stream.record(["out"], [45.0, 70.0, 100.0])
    found = stream.feed(SPIKES.times[~early], SPIKES.units[~early], 100.0).voltages["out"].values
    whole = es.simulate(network, SPIKES, record=["out"], record_times=[45.0, 70.0], tolerance=1e-13)
    np.testing.assert_allclose(found, whole.voltages["out"].values, atol=1e-8)
    stream.assign("out", "v", [-70.0, -71.0], neurons=[3, 1])
    np.testing.assert_allclose(stream.feed([], [], 101.0).voltages["out"].values[0, 0, [3, 1]], [-70, -71])
    with pytest.raises(es.EventsimError, match="no u of 'out'"):
        stream.assign("out", "u", 0.0)
