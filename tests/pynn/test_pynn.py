"""What PyNN's own scenarios leave open: values against closed forms and SciPy, the handed-over network, and errors."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import eventsim as es

sim = pytest.importorskip("eventsim.pynn")
ARRIVAL = 5.037  # off every grid


@pytest.fixture(autouse=True)
def fresh_model():
    sim.setup(timestep=0.5, tolerance=1e-12)


def fed(cell, weight, times=(ARRIVAL - 1,), receptor="excitatory", synapse=sim.StaticSynapse, size=1, **rule):
    source, cells = sim.Population(1, sim.SpikeSourceArray(spike_times=times)), sim.Population(size, cell, label="cell")
    kind = synapse(weight=weight, delay=1.0, **rule)
    cells.record(["spikes", "v"])
    return cells, sim.Projection(source, cells, sim.AllToAllConnector(), kind, receptor_type=receptor)


def voltage(cells, segment=-1):
    signal = cells.get_data().segments[segment].filter(name="v")[0]
    return signal.times.rescale("ms").magnitude, signal.rescale("mV").magnitude


SHAPES = {"exp": lambda s: np.exp(-s / 3), "alpha": lambda s: s / 3 * np.exp(1 - s / 3)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("kind", "weight"), [("curr", -0.4), ("cond", 0.02)])
def test_a_weight_is_the_peak_of_its_current_or_conductance(kind, shape, weight):
    cell = getattr(sim, f"IF_{kind}_{shape}")(cm=0.3, tau_m=12.0, tau_syn_I=3.0, i_offset=0.1)
    cells, _ = fed(cell, weight, receptor="inhibitory")
    sim.run(30.0)
    times, found = voltage(cells)

    def slope(t, v):
        force = -70.0 - v if kind == "cond" else 1.0
        return (-65 - v) / 12 + (0.1 + weight * SHAPES[shape](t - ARRIVAL) * force) / 0.3

    first, late = -65 + 4 * (1 - np.exp(-ARRIVAL / 12)), times > ARRIVAL
    expected = solve_ivp(slope, (ARRIVAL, 30), [first], t_eval=times[late], rtol=1e-12, atol=1e-12).y[0]
    np.testing.assert_allclose(found[late, 0], expected, rtol=0, atol=1e-7)


def test_a_current_and_a_parameter_that_is_set_between_runs_act_off_the_grid():
    cells, _ = fed(sim.IF_curr_exp(tau_refrac=1.23), 0.0)
    sim.DCSource(amplitude=1.0, start=2.345, stop=1000.0).inject_into(cells)
    sim.run(31.0)
    cells.set(i_offset=1.0)
    sim.run(15.0)
    first = 2.345 + 20 * np.log(20 / 5)
    spikes = cells.get_data().segments[0].spiketrains[0].magnitude
    np.testing.assert_allclose(spikes, [first, first + 1.23 + 20 * np.log(40 / 25)], rtol=0, atol=1e-9)


def test_a_pair_of_spikes_changes_a_weight_until_reset():
    rule = {
        "timing_dependence": sim.SpikePairRule(tau_plus=15.0, tau_minus=20.0, A_plus=0.1, A_minus=0.1),
        "weight_dependence": sim.AdditiveWeightDependence(w_min=0.0, w_max=0.5),
        "dendritic_delay_fraction": 0,
    }
    cells, projection = fed(sim.IF_curr_exp(i_offset=1.0), 0.1, synapse=sim.STDPMechanism, **rule)
    sim.run(35.0)
    (spike,) = cells.get_data().segments[0].spiketrains[0].magnitude
    assert projection.get("weight", "array")[0, 0] == pytest.approx(0.1 + 0.05 * np.exp((ARRIVAL - spike) / 15))
    sim.reset()
    assert projection.get("weight", "array")[0, 0] == 0.1


@pytest.mark.parametrize("cell", [sim.IF_curr_exp, sim.IF_cond_exp])
def test_the_network_that_is_handed_over_gives_the_scripts_spikes(cell, tmp_path):
    cells, _ = fed(cell(i_offset=np.linspace(0.5, 0.9, 4)), 0.3, np.arange(3.0, 90, 7), size=4)
    sim.Projection(cells[:2], cells[1:], sim.AllToAllConnector(), sim.StaticSynapse(weight=0.1, delay=2.0))
    es.save(tmp_path / "model.h5", sim.as_network())
    sim.run(100.0)
    fired = es.simulate(es.load(tmp_path / "model.h5"), sim.input_spikes(100.0), tolerance=1e-12)["cell"]
    assert fired.n_events > 4
    for k, train in enumerate(cells.get_data().segments[0].spiketrains):
        np.testing.assert_allclose(fired.times[fired.units == k], train.magnitude, rtol=0, atol=1e-7)


def test_what_it_lacks_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="GIF_cond_exp"):
        sim.GIF_cond_exp()
    cells, projection = fed(sim.IF_curr_exp(), 0.1)
    with pytest.raises(sim.errors.NonExistentParameterError):
        cells.initialize(u=1.0)
    sim.run(1.0)
    with pytest.raises(NotImplementedError, match="change a delay"):
        projection.set(delay=2.0)
    with pytest.raises(NotImplementedError, match="add a Population"):
        sim.Population(1, sim.IF_curr_exp())


@pytest.mark.parametrize("connector", [sim.OneToOneConnector(), sim.FixedProbabilityConnector(1 - 1e-9)])
def test_a_single_cell_can_be_connected(connector):
    cells = sim.Population(2, sim.IF_curr_exp())
    projection = sim.Projection(cells[:1], cells[1:], connector, sim.StaticSynapse(weight=0.2))
    assert projection.get("weight", "list") == [(0, 0, 0.2)]


@pytest.mark.parametrize("tau_facil", [0.0, 200.0])
def test_resources_are_active_for_as_long_as_each_targets_conductance(tau_facil):
    taus, times, rule = [5.0, 40.0], np.arange(4.0, 90, 10), {"U": 0.3, "tau_rec": 40.0, "tau_facil": tau_facil}
    cells, _ = fed(sim.IF_cond_exp(tau_syn_E=taus), 0.01, times, synapse=sim.TsodyksMarkramSynapse, size=2, **rule)
    cells.record("gsyn_exc")
    sim.run(90.0)
    for tau, found in zip(taus, cells.get_data().segments[0].filter(name="gsyn_exc")[0].magnitude[-1], strict=True):
        state, use = np.zeros(2), 0.0  # active and inactive
        for gap in [*np.diff(times), 5.0]:
            use += 0.3 * (1 - use)
            state[0] += use * (1 - state.sum())
            state = expm(gap * np.array([[-1 / tau, 0], [1 / tau, -1 / 40]])) @ state
            use *= np.exp(-gap / tau_facil) if tau_facil else 0
        assert found == pytest.approx(0.01 * state[0], rel=1e-6)
