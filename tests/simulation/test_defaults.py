"""With no settings, `simulate` does what `predict` and `compare` do."""

import itertools
from functools import partial
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from cases import one_layer

import eventsim as es
from eventsim.simulation import shards


def test_a_network_trained_on_a_clock_runs_on_it():
    spikes = es.generate.moving_shapes(40, seed=0)
    ell = es.ELL([32], dt=10.0, batch_size=10, max_epochs=2, random_state=0).fit(spikes)
    log = es.simulate(ell, spikes)
    assert [log.settings[name] for name in ("backend", "dt", "dtype")] == ["clocked", 10.0, "float32"]
    assert log.decisions.tolist() == ell.predict(spikes).tolist()
    assert es.compare(ell, spikes[:2], 10.0).settings["dtype"] == "float32"


def test_a_grid_given_by_hand_for_a_bias_is_no_clock():
    network = es.Network(1, {"out": es.Population(1)}, [es.Connection("bias", "out", [[1.2]])], grid=50.0)
    assert es.simulate(network, es.Spikes.from_samples([([], [])], 1, 20.0))["out"].times == pytest.approx(
        [4.543], abs=0.01
    )


def test_other_networks_run_in_float64():
    jumps = one_layer([[0.02]], es.LIF(np.inf, 0.0))
    spikes = es.Spikes.from_samples([(np.arange(60.0), np.zeros(60))], 1, 60.0)
    assert es.simulate(jumps, spikes, "clocked", dt=1.0)["out"].times.tolist() == [49.0]


def test_the_counts_of_a_wide_readout_are_not_stored_twice(tmp_path):
    network = one_layer(np.eye(4, 20_000) * 1.2, es.LIF())
    spikes = es.generate.poisson(200, 4, 10.0, 100.0, seed=0)
    es.simulate_to_file(tmp_path / "log.h5", network, spikes)
    log = es.read(tmp_path / "log.h5")
    assert (tmp_path / "log.h5").stat().st_size < 200_000
    np.testing.assert_array_equal(log.select([3, 5]).scores, log["out"][[3, 5]].unit_counts())
    np.testing.assert_array_equal(log.decisions, log.scores.argmax(axis=1))


def test_a_log_of_many_populations_is_not_written_shard_by_shard(tmp_path, monkeypatch):
    """Each write to a data set costs as much as thousands of events."""
    names, spikes = [f"p{k}" for k in range(30)], es.generate.poisson(64, 1, 20.0, 100.0, seed=0)
    links = [es.Connection("input", name, [[1.2]]) for name in names]
    network, writes, resize = es.Network(1, dict.fromkeys(names, es.Population(1)), links), [], h5py.Dataset.resize
    monkeypatch.setattr(h5py.Dataset, "resize", lambda *given, **more: writes.append(resize(*given, **more)))
    monkeypatch.setattr(shards, "_SHORT_JOB", 0.0)
    monkeypatch.setattr(shards, "time", SimpleNamespace(monotonic=partial(next, itertools.count(0, 0.001))))
    es.write(tmp_path / "whole.h5", es.simulate(network, spikes))
    at_once = len(writes)
    es.simulate_to_file(tmp_path / "streamed.h5", network, spikes)
    assert len(writes) == 2 * at_once
    assert dict(es.read(tmp_path / "streamed.h5")) == dict(es.read(tmp_path / "whole.h5"))
