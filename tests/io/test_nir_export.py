"""Networks written as NIR: read back here, and run by the frameworks' own importers."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from cases import assert_same_spikes, one_layer, random_spikes

import eventsim as es

nir = pytest.importorskip("nir")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::eventsim.RoundingWarning")


def assert_loads_back(network, spikes, path, **options):
    es.save(path, network, **options)
    graph, loaded = nir.read(path), es.load(path)  # NIR's own reader checks the shapes
    for settings in ({"backend": "event"}, {"backend": "clocked", "dt": 0.5}):
        before, after = (es.simulate(each, spikes, **settings) for each in (network, loaded))
        assert before.scores.any()
        np.testing.assert_allclose(after.scores, before.scores, atol=1e-8)
        assert before.decisions.tolist() == after.decisions.tolist()
        for name, expected in before.items():
            assert_same_spikes(after[name], expected.times, expected.units, 1e-7)
    return {type(node).__name__ for node in graph.nodes.values()}


@pytest.mark.parametrize("settings", [{}, {"delays": False, "readout": "peak"}, {"recurrent": True}])
def test_eventprop_survives_a_graph(tmp_path, settings):
    spikes = es.generate.yin_yang(40, seed=0)
    model = es.EventProp([12], reset=0.0, max_epochs=1, random_state=0, **settings).fit(spikes)
    kinds = assert_loads_back(model.network_, spikes[:5], tmp_path / "net.nir")
    assert kinds - {"Delay"} == {"Input", "Linear", "CubaLIF", "CubaLI", "Output"}
    assert es.load(tmp_path / "net.nir").training == model.network_.training


@pytest.mark.parametrize(
    ("cell", "taus"),
    [
        (es.LIF(rest=-0.3, reset=-0.5), [None, 2.0, 0.0]),
        (es.LIF(reset=0.0, drive=0.02), [None]),
        (es.LIF(np.inf, reset=0.0), [None]),
        (es.LIF(reset=0.0), [9.0, 9.0]),
        (es.LI(rest=np.arange(4.0), drive=0.01), [None, 2.0]),
        (es.LI(np.inf, 0.0, rest=0.5), [None]),
    ],
)
def test_several_currents_and_integrators_survive_a_graph(tmp_path, cell, taus):
    rng = np.random.default_rng(0)
    links = [es.Connection("input", "out", rng.normal(0.2, 0.3, (6, 4)), tau_s=tau) for tau in taus]
    network = es.Network(6, {"out": es.Population(4, cell, current_leads=len(taus) > 1)}, links)
    assert_loads_back(network, random_spikes(rng), tmp_path / "net.nir", step=0.5)


def convolutional(rng):
    first = es.Convolution(rng.normal(0.15, 0.2, (3, 2, 3, 3)), (2, 8, 8), padding=1)
    second = es.Convolution(rng.normal(0.1, 0.3, (2, 3, 3, 3)), first.output_shape, pool=2)
    cell = es.LIF(10.0, 0.0, reset=0.0)
    return es.Network(
        128,
        {"a": es.Population(192, cell), "b": es.Population(8, cell), "out": es.Population(3, cell)},
        [
            es.Connection("input", "a", first),
            es.Connection("a", "b", second),
            es.Connection("b", "out", rng.normal(0.2, 0.2, (8, 3))),
        ],
    )


def test_convolutions_are_written_as_such(tmp_path):
    rng = np.random.default_rng(0)
    kinds = assert_loads_back(convolutional(rng), random_spikes(rng, 128, n_events=600), tmp_path / "net.nir")
    assert {"Conv2d", "AvgPool2d", "Flatten"} < kinds
    assert [c.convolution is not None for c in es.load(tmp_path / "net.nir").connections] == [True, True, False]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_tempotron_keeps_its_decisions_and_says_what_it_loses(tmp_path, n_classes):
    spikes = es.generate.moving_shapes(24, seed=0)
    model = es.Tempotron(max_epochs=5, random_state=0).fit(
        spikes, np.unique(spikes.labels, return_inverse=True)[1] % n_classes
    )
    with pytest.warns(UserWarning, match="no shunting"):
        es.save(tmp_path / "net.nir", model)
    decisions = es.simulate(es.load(tmp_path / "net.nir"), spikes.replace(labels=None)).decisions
    assert len(set(decisions)) == n_classes
    assert decisions.tolist() == model.predict(spikes).tolist()


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (one_layer([[1.0]], es.LI(), 1.0), {"importer": "norse"}, "delays.*`retrain`"),
        (one_layer([[1.0]], es.LIF(reset=-0.5)), {"importer": "snntorch"}, "resets to the rest"),
        (one_layer([[1.0]], es.LI(drive=0.1)), {"importer": "spikingjelly"}, "no current beside a drive"),
        (one_layer([[1.0]], es.LI()), {"importer": "lava"}, "`importer` must be one of"),
        (one_layer([[1.0]], es.LI()), {"step": 100.0}, "too short for a `step`"),
    ],
)
def test_what_an_importer_would_misread_is_refused(tmp_path, network, options, message):
    with pytest.raises(es.EventsimError, match=message):
        es.save(tmp_path / "net.nir", network, **options)
    assert not list(tmp_path.iterdir())


def test_options_that_would_be_ignored_are_refused(tmp_path):
    network = one_layer([[1.0]], es.LI())
    with pytest.raises(es.EventsimError, match="`step` is for a NIR graph"):
        es.save(tmp_path / "net.h5", network, step=1.0)
    for name, message in (("net.h5", "`exporter` is for a NIR graph"), ("net.nir", "leave out `exporter`")):
        es.save(tmp_path / name, network)
        with pytest.raises(es.EventsimError, match=message):
            es.load(tmp_path / name, exporter="norse")


def run_in(framework, path, frames, dt):
    """The spikes in each step, and the voltage of the node "out", by the framework's own importer."""
    graph = nir.read(path)
    if framework == "snntorch":
        module = pytest.importorskip("snntorch.import_nir").import_from_nir(graph)
    elif framework == "spikingjelly":
        module = pytest.importorskip("spikingjelly.activation_based.nir_exchange").import_from_nir(graph, dt=dt)
    else:
        module = pytest.importorskip("norse.torch").from_nir(graph, dt=dt)
    state, spikes, voltages = None, [], []
    with torch.no_grad():
        for frame in torch.tensor(frames, dtype=torch.float32):
            fired, state = module(frame) if state is None else module(frame, state)
            spikes.append(fired.numpy())
            if framework == "snntorch":
                voltages.append(module.out.mem.numpy())
            elif framework == "spikingjelly":
                voltages.append(state["out"][0].numpy())
            else:
                (cell,) = state.state["out"]
                voltages.append((cell if hasattr(cell, "v") else cell[1]).v.numpy())
    return np.array(spikes), np.array(voltages)


def leading(network):
    """On the frameworks' clock, where a current acts in the step of its input."""
    return network.replace(
        populations={name: replace(p, current_leads=True) for name, p in network.populations.items()}
    )


@pytest.mark.parametrize("framework", ["snntorch", "spikingjelly", "norse"])
@pytest.mark.parametrize("kind", ["jumps", "currents", "no leak", "convolutions"])
def test_other_frameworks_fire_the_same_spikes(tmp_path, framework, kind):
    rng, step = np.random.default_rng(0), 0.1
    cell = {"currents": es.LIF(4.0, 1.0, reset=0.0), "no leak": es.LIF(np.inf, 0.0, reset=0.0)}.get(
        kind, es.LIF(4.0, 0.0, rest=-0.2, reset=-0.2, drive=0.1)
    )
    links = [
        es.Connection("input", "a", rng.normal(0.2, 0.3, (6, 9))),
        es.Connection("a", "out", rng.normal(0.1, 0.2, (9, 4))),
    ]
    network = es.Network(6, {"a": es.Population(9, cell), "out": es.Population(4, cell)}, links)
    network = convolutional(rng) if kind == "convolutions" else network
    spikes = random_spikes(rng, network.n_inputs, 2, 25 * network.n_inputs, 20.0)
    frames = es.to_dense(spikes, step).transpose(1, 0, 2)
    # The frameworks' first step already leaks and drives, so ours start one step early.
    expected = es.simulate(
        leading(network), spikes.replace(times=spikes.snapped(step).times + step), "clocked", dt=step
    )
    expected = es.to_dense(expected["out"], step).transpose(1, 0, 2)[1:]
    needs_telling = (kind, framework) in (("no leak", "snntorch"), ("convolutions", "norse"))
    for importer in [framework] + [None] * (not needs_telling):
        es.save(tmp_path / "net.nir", network, importer=importer)
        shape = nir.read(tmp_path / "net.nir").nodes["input"].input_type["input"]
        fired, _ = run_in(framework, tmp_path / "net.nir", frames.reshape(-1, 2, *shape), 1e-4)
        assert expected.sum() > 20
        np.testing.assert_array_equal(fired[:-1], expected)


@pytest.mark.parametrize("framework", ["snntorch", "spikingjelly", "norse"])
def test_other_frameworks_give_eventprops_output_voltages(tmp_path, framework):
    spikes, step = es.generate.yin_yang(64, seed=0), 0.5
    model = es.EventProp([16], delays=False, reset=0.0, max_epochs=2, random_state=0).fit(spikes)
    es.save(tmp_path / "net.nir", model, step=step, importer=framework)
    spikes = spikes[:8].with_duration(50.0)
    times = np.arange(100) * step
    ours = es.simulate(leading(model.network_), spikes, "clocked", dt=step, record=["out"], record_times=times)
    _, voltages = run_in(framework, tmp_path / "net.nir", es.to_dense(spikes, step).transpose(1, 0, 2), step / 1000)
    assert np.abs(voltages).max() > 0.1
    np.testing.assert_allclose(voltages, ours.voltages["out"].values.transpose(1, 0, 2), atol=1e-4)
    loaded = es.load(tmp_path / "net.nir")
    as_there = es.simulate(loaded, spikes, record=["out"], record_times=times)
    assert loaded.clock == step
    np.testing.assert_allclose(voltages, as_there.voltages["out"].values.transpose(1, 0, 2), atol=1e-4)
    np.testing.assert_allclose(es.simulate(loaded, spikes, "event").scores, model.decision_function(spikes), atol=1e-8)


def voltages_in(framework, path, frames, step):
    """Of the population "out", `[step, sample, neuron]`."""
    if framework not in ("sinabs", "rockpool"):
        return run_in(framework, path, frames, step / 1000)[1]
    graph, voltages = nir.read(path), []
    if framework == "sinabs":
        module = pytest.importorskip("sinabs.nir").from_nir(graph, batch_size=frames.shape[1])
        for frame in torch.tensor(frames, dtype=torch.float32):
            module(frame)
            voltages.append(module.out.v_mem.detach().numpy())
        return np.array(voltages)
    for sample in torch.tensor(frames, dtype=torch.float32).transpose(0, 1):
        module = pytest.importorskip("rockpool.nn.modules.torch.nir").from_nir(graph)
        module.out._record = True
        module(sample[None])
        voltages.append(module.out._record_dict["vmem"][0].detach().numpy())
    return np.stack(voltages, axis=1)


@pytest.mark.parametrize("framework", ["snntorch", "spikingjelly", "norse", "sinabs", "rockpool"])
def test_eventprops_defaults_reach_every_importer_by_retraining(tmp_path, framework):
    spikes, path = es.generate.yin_yang(100, seed=0).with_duration(50.0), tmp_path / "net.nir"
    model = es.EventProp([16], max_epochs=2, random_state=0).fit(spikes)
    with pytest.raises(es.EventsimError, match="retrain"):
        es.save(path, model, importer=framework)
    network = es.retrain(model, spikes, dt=1.0, importer=framework, max_epochs=1, random_state=0)
    es.save(path, network, importer=framework)
    theirs = voltages_in(framework, path, es.to_dense(spikes[:4], 1.0).transpose(1, 0, 2), 1.0)
    assert np.abs(theirs).max() > 0.1
    for each in (network, es.load(path)):
        ours = es.simulate(each, spikes[:4], record=["out"], record_times=np.arange(50.0)).voltages["out"]
        np.testing.assert_allclose(theirs, ours.values.transpose(1, 0, 2), atol=1e-4)


@pytest.mark.parametrize("key", ["step", "shapes", "population"])
def test_metadata_that_lacks_a_part_is_damage(tmp_path, key):
    network = es.Network(1, {"out": es.Population(1, es.LIF(reset=0.0))}, [es.Connection("input", "out", [[1.5]])])
    es.save(path := tmp_path / "a.nir", network)
    with h5py.File(path, "r+") as file:
        text = file["node/metadata"].pop("eventsim").asstr()[()]
        file["node/metadata/eventsim"] = text.replace(f'"{key}"', '"other"')
    with pytest.raises(es.FormatError, match=f"corrupted.*{key}"):
        es.load(path)
