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


@pytest.mark.parametrize(
    "classifier",
    [
        es.Tempotron(voters=2, max_epochs=2, random_state=np.random.default_rng(0)),
        es.MultiSpikeTempotron(max_epochs=2, random_state=0),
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
        (lambda file: file.attrs.update(version=3), "format version 3"),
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
