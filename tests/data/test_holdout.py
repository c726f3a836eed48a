"""No split puts pieces of one recording on both sides."""

import json

import h5py
import numpy as np
import pytest

import eventsim as es


def recordings(count, seed=0):
    """Each has firing rates of its own, and a label that means nothing."""
    rng = np.random.default_rng(seed)
    parts = [es.generate.poisson(1, 30, rng.uniform(0, 60, 30), 1000.0, rng) for _ in range(count)]
    return es.Spikes.concatenate(parts).replace(labels=np.arange(count) % 2)


def test_splits_and_folds_keep_recordings_together_through_files_and_joins(tmp_path):
    for seed in range(2):
        es.write(tmp_path / f"{seed}.csv", es.cut_periods(recordings(10, seed), 100.0))
    pieces = es.read([tmp_path / "0.csv", tmp_path / "1.csv"])
    assert np.unique(pieces.recordings, return_counts=True)[1].tolist() == [10] * 20
    parts = [es.split(pieces, 0.2), *((pieces[train], pieces[test]) for train, test in es.folds(pieces, 5))]
    for rest, held in parts:
        assert not set(rest.recordings) & set(held.recordings)
        assert np.bincount(held.labels).tolist() == [20, 20]


def test_labels_that_mean_nothing_score_at_chance(cli, tmp_path):
    es.write(tmp_path / "a.h5", recordings(40))
    assert cli("convert", tmp_path / "a.h5", tmp_path / "b.h5", "--period", 200).status == 0
    result = cli("train", "tempotron", tmp_path / "b.h5", "--cv", 5, "--epochs", 20, "--json")
    assert json.loads(result.out)["cv_accuracy"] < 0.68


def test_validation_holds_out_whole_recordings():
    pieces = es.cut_periods(recordings(10), 100.0)
    (rest, _), (held, _) = es.Tempotron(validation_fraction=0.2)._split(pieces, pieces.labels, None, 0)
    assert (len(held), set(rest.recordings) & set(held.recordings)) == (20, set())


def test_too_few_recordings_are_parted_in_contiguous_blocks():
    pieces = es.cut_periods(recordings(2), 100.0)
    with pytest.warns(UserWarning, match="contiguous"):
        assert es.split(pieces, 0.2)[1].origins.tolist() == [800, 900] * 2
    with pytest.warns(UserWarning, match="contiguous"):
        assert es.folds(pieces, 5)[1][1].tolist() == [2, 3, 12, 13]


def test_trials_that_share_events_stay_together():
    starts = np.add.outer(np.arange(10) * 100.0, [0, 10]).ravel()
    trials = es.cut_trials(recordings(1), starts, window=(0, 50), labels=np.arange(20) // 10)
    assert np.unique(es.split(trials, 0.2)[1].origins // 100, return_counts=True)[1].tolist() == [2, 2]


def test_the_periods_and_crops_of_older_files_are_recovered(tmp_path):
    es.write(tmp_path / "a.h5", es.generate.moving_shapes(3, seed=0))
    es.convert(tmp_path / "a.h5", tmp_path / "b.h5", period=100, region=(2, 3, 8, 8))
    with h5py.File(tmp_path / "b.h5", "r+") as file:
        del file["samples/recording"], file["spikes/input"].attrs["viewport"]
    spikes = es.read(tmp_path / "b.h5")
    assert (spikes.recordings.tolist(), spikes.viewport) == ([1, 1, 2, 2, 3, 3], (2, 3, 1))
