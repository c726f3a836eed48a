"""Model files, and the files of format version 1 that every later release must open."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from cases import random_network, random_spikes

import eventsim as es
from eventsim.io.fingerprint import fingerprint

STORED = Path(__file__).parents[1] / "stored" / "v1"


@pytest.mark.parametrize("seed", range(25))
def test_any_network_survives_a_file(tmp_path, seed):
    rng = np.random.default_rng(seed)
    network, spikes = random_network(rng), random_spikes(rng)
    es.save(tmp_path / "network.h5", network)
    loaded = es.load(tmp_path / "network.h5")
    assert fingerprint(loaded) == fingerprint(network)
    assert dict(es.simulate(loaded, spikes)) == dict(es.simulate(network, spikes))


def with_output(population, weights=None, readout=None, **synapses):
    weights = np.random.default_rng(0).normal(0.8, 0.5, (6, 4)) if weights is None else weights
    return es.Network(6, {"out": population}, [es.Connection("input", "out", weights, **synapses)], readout)


PLAIN = es.Population(4)
OF_VERSION_2 = {
    "adaptation": with_output(es.Population(4, es.LIF(adaptation=[es.Adaptation(50.0, 0.1, np.full(4, -0.01))] * 2))),
    "LI": with_output(es.Population(4, es.LI(drive=0.01))),
    "tau_s": with_output(PLAIN, tau_s=0.0),
    "background": with_output(es.Population(4, background=[es.Poisson(90.0, 0.2), es.Poisson(9.0, -0.2, 2.0)])),
    "stimulus": with_output(es.Population(4, stimulus=es.Steps([5.0, 50.0], [0.05, 0.0]))),
    "convolution": with_output(PLAIN, es.Convolution(np.ones((2, 1, 1, 1)), (1, 2, 3), pool=2, keeps_edges=True)),
    "mean": with_output(PLAIN, readout=es.Readout("out", rule="mean", discount=30.0)),
    "last": with_output(PLAIN, readout=es.Readout("out", ["a", "b"], "last")),
    "first spike": with_output(PLAIN, readout=es.Readout("out", rule="first_spike")),
    "spikes per step": with_output(es.Population(4, es.LIF(tau_s=0.0), spikes_per_step=3)),
    "leading current": with_output(es.Population(4, current_leads=True)),
    "no input": es.Network(0, {"out": es.Population(4, es.LIF(drive=0.1))}),
}


@pytest.mark.parametrize("feature", [None, *OF_VERSION_2])
def test_only_what_release_0_2_would_misread_takes_version_2(tmp_path, feature):
    network = OF_VERSION_2.get(feature, with_output(PLAIN))
    es.save(tmp_path / "network.h5", network)
    with h5py.File(tmp_path / "network.h5") as file:
        assert file.attrs["version"] == (2 if feature else 1)
    loaded = es.load(tmp_path / "network.h5")
    assert fingerprint(loaded) == fingerprint(network)
    spikes = random_spikes(np.random.default_rng(0)) if network.n_inputs else None
    before, after = (es.simulate(each, spikes, "clocked", dt=2.0, duration=100.0) for each in (network, loaded))
    assert before.scores.any()
    assert (dict(before), before.scores.tolist()) == (dict(after), after.scores.tolist())


@pytest.mark.parametrize(
    "classifier",
    [
        es.Tempotron(voters=2, max_epochs=2, random_state=np.random.default_rng(0)),
        es.MultiSpikeTempotron(max_epochs=2, random_state=0),
        es.EventProp([8], max_epochs=1, random_state=0),
        es.ELL(["3C5", "P2", 8], bias=True, threshold=0.2, max_epochs=1, random_state=0),
    ],
)
def test_a_classifier_survives_a_file(tmp_path, classifier):
    spikes = es.generate.moving_shapes(20, seed=0).replace(labels=np.arange(20) % 3)
    es.save(tmp_path / "model.h5", classifier.fit(spikes))
    loaded = es.load(tmp_path / "model.h5")
    assert (type(loaded), loaded.history_) == (type(classifier), classifier.history_)
    np.testing.assert_array_equal(loaded.decision_function(spikes), classifier.decision_function(spikes))
    assert loaded.fit(spikes).n_epochs_ == classifier.n_epochs_
    with h5py.File(tmp_path / "model.h5") as file:
        np.testing.assert_array_equal(file["network/connections/0/weights"], classifier.network_.connections[0].values)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.attrs.update(version=4), "format version 4"),
        (lambda file: file["classifier"].attrs.update(kind="os.system"), "unknown kind"),
        (lambda file: file["network/populations/hidden1"].attrs.update(size=9), "shape"),
        (lambda file: file.pop("network/readout"), "corrupted"),
        (lambda file: file.pop("classifier/arrays/0.encoder.weight"), "lacks"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage, message):
    path = tmp_path / "model.h5"
    path.write_bytes((STORED / "ell.h5").read_bytes())
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(es.FormatError, match=f"model.h5.*{message}"):
        es.load(path)


def test_a_recording_of_version_1_opens():
    spikes = es.read(STORED / "recording.h5")
    assert (spikes.times[:3].tolist(), spikes.units[:3].tolist(), spikes.amplitudes[:3].tolist()) == (
        [0, 2.5, 5],
        [0, 1, 2],
        [1, 2, 3],
    )
    assert (spikes.counts.tolist(), spikes.labels.tolist(), spikes.durations.tolist()) == (
        [12, 0, 12, 12],
        [1, 0, 2, 0],
        [40, 10, 40, 50],
    )
    assert (spikes.unit_shape, spikes.unit_ids.tolist(), spikes.resolution) == ((2, 2), [7, 3, 42, 5], 0.5)
    assert (spikes.class_names, spikes.origins.tolist()) == (("none", "één", "two"), [0, 100, 200, 300])


def test_a_network_and_its_log_of_version_1_open_and_still_agree():
    log = es.read(STORED / "log.h5")
    again = es.simulate(
        es.load(STORED / "network.h5"), es.read(STORED / "recording.h5"), record=["b"], record_times=[5, 20]
    )
    assert list(log) == ["a", "b"]
    for name, spikes in log.items():
        assert spikes.n_events > 0
        np.testing.assert_allclose([spikes.times, spikes.units], [again[name].times, again[name].units], atol=1e-9)
    np.testing.assert_allclose(log.voltages["b"].values, again.voltages["b"].values, atol=1e-9)
    assert log.decisions.tolist() == again.decisions.tolist()


@pytest.mark.parametrize("name", ["tempotron", "multispike", "ell", "checkpoint"])
def test_a_classifier_of_version_1_opens(name):
    scores = es.load(STORED / f"{name}.h5").decision_function(es.read(STORED / "recording.h5"))
    np.testing.assert_allclose(scores, json.loads((STORED / "scores.json").read_text())[name], atol=1e-9)


def test_files_of_version_2_still_open_whole():
    folder = STORED.with_name("v2")
    recording, log = es.read(folder / "recording.h5"), es.read(folder / "log.h5")
    for name, scores in json.loads((folder / "scores.json").read_text()).items():
        np.testing.assert_allclose(es.simulate(es.load(folder / f"{name}.h5"), recording).scores, scores, atol=1e-9)
    assert es.load(folder / "eventprop.h5").augment == [es.augment.Jitter(0.1)]
    again = es.simulate(es.load(folder / "network.h5"), recording, record_weights=[20.0])
    np.testing.assert_allclose(log["maps"].times, again["maps"].times, rtol=0, atol=1e-9)
    np.testing.assert_allclose(log.weights[0], again.weights[0], rtol=0, atol=1e-10)
    np.testing.assert_allclose(log.network.plastic_weights, again.network.plastic_weights, rtol=0, atol=1e-10)
    assert log.voltages["out"].values.shape == (6, 2, 1)


def test_files_of_version_3_open_and_run():
    folder = STORED.with_name("v3")
    recording, log = es.read(folder / "recording.h5"), es.read(folder / "log.h5")
    assert recording.encoding == es.load(folder / "retrained.h5").training.encoding == "delta step=0.5"
    for name, scores in json.loads((folder / "scores.json").read_text()).items():
        np.testing.assert_allclose(es.simulate(es.load(folder / f"{name}.h5"), recording).scores, scores, atol=1e-4)
    again = es.simulate(es.load(folder / "network.h5"), recording, record={"adex": ["w", 0]}, record_times=[20.0])
    np.testing.assert_allclose(log["adex"].times, again["adex"].times, rtol=0, atol=1e-3)
    np.testing.assert_allclose(log.traces["adex"]["w"].values, again.traces["adex"]["w"].values, rtol=1e-4)
    np.testing.assert_allclose(log.network.plastic_weights, again.network.plastic_weights, rtol=1e-4)


def subclass_of(kind):
    return type("Mine", (kind,), {})


SUBCLASSED = {
    "LIF": with_output(es.Population(4, subclass_of(es.LIF)())),
    "Adaptation": with_output(es.Population(4, es.LIF(adaptation=subclass_of(es.Adaptation)(50.0)))),
    "Poisson": with_output(es.Population(4, background=subclass_of(es.Poisson)(9.0, 0.1))),
    "Steps": with_output(es.Population(4, stimulus=subclass_of(es.Steps)([5.0], [0.1]))),
    "Population": with_output(subclass_of(es.Population)(4)),
    "Readout": with_output(PLAIN, readout=subclass_of(es.Readout)("out")),
    "STDP": with_output(PLAIN, np.zeros((6, 4)), plasticity=subclass_of(es.STDP)()),
}


@pytest.mark.parametrize("name", ["model.h5", "model.nir"])
@pytest.mark.parametrize("kind", [*SUBCLASSED, "Tempotron", "Drop"])
def test_a_subclass_is_refused_since_it_would_load_as_something_else(tmp_path, kind, name):
    classifiers = {
        "Tempotron": subclass_of(es.Tempotron)(),
        "Drop": es.Tempotron(augment=[subclass_of(es.augment.Drop)(0.1)]),
    }
    model = SUBCLASSED.get(kind) or classifiers[kind].set_params(max_epochs=0).fit(es.read(STORED / "recording.h5"))
    with pytest.raises(es.EventsimError, match=f"cannot save a Mine.*plain {kind}"):
        es.save(tmp_path / name, model)
    assert not list(tmp_path.iterdir())


def test_a_log_cannot_hold_a_subclassed_rule_either(tmp_path):
    with pytest.raises(es.EventsimError, match="cannot save a Mine"):
        es.write(tmp_path / "log.h5", es.simulate(SUBCLASSED["STDP"], duration=10.0))
