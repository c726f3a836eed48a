"""The main job on real N-MNIST recordings, with default settings."""

import json

import numpy as np
import pytest
from cases import assert_same_spikes
from sklearn.model_selection import cross_val_score

import eventsim as es


@pytest.mark.parametrize(
    ("classifier", "least"), [(es.Tempotron(random_state=0), 0.85), (es.ELL(random_state=0), 0.89)]
)
def test_cross_validated_accuracy(nmnist_folder, classifier, least):
    train = es.read(nmnist_folder / "Train")
    assert cross_val_score(classifier, train, train.labels, cv=5).mean() >= least


def test_the_main_job(cli, nmnist_folder, tmp_path, monkeypatch):
    libsonata = pytest.importorskip("libsonata")
    monkeypatch.chdir(tmp_path)
    for part in ("Train", "Test"):
        assert cli("convert", nmnist_folder / part, f"{part.lower()}.h5").status == 0
    for command in (
        "train tempotron train.h5 -o tempotron.h5",
        "train ell train.h5 -o ell.h5",
        "run tempotron.h5 test.h5 -o log.h5 --backend event",
        "run ell.h5 test.h5 -o log.h5 --backend clocked --dt 10",
        "convert log.h5 log.csv",
        "convert log.h5 sonata.h5 --to sonata",
    ):
        assert cli(*command.split()).status == 0
    log = es.read("log.h5")
    assert log.accuracy > 0.85
    assert len(libsonata.SpikeReader("sonata.h5")["out"].get()) == log["out"].n_events
    compared = cli("compare", "tempotron.h5", "test.h5", "--dt", 2, "--dt", 0.5, "--json")
    coarse, fine = json.loads(compared.out)["rows"]
    assert fine["decisions_changed"] <= 1
    assert fine["mean_shift_ms"] < coarse["mean_shift_ms"]

    ell, test = es.load("ell.h5"), es.read("test.h5").snapped(10.0)
    exact, stepped = es.simulate(ell, test), es.simulate(ell, test, "clocked", dtype="float64")
    for name in exact:
        np.testing.assert_array_equal(exact[name].offsets, stepped[name].offsets)
        assert_same_spikes(exact[name], stepped[name].times, stepped[name].units, 1e-9)
