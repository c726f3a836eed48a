"""The EventProp classifier, the baseline beside it, and what a failed fit says."""

import json
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import eventsim as es

POINTS = es.generate.yin_yang(1500, seed=0)
TRAIN, TEST = POINTS[:1200], POINTS[1200:]


def same_network(first, second):
    pairs = zip(first.network_.connections, second.network_.connections, strict=True)
    return all(np.array_equal(a.values, b.values) and np.array_equal(a.delay, b.delay) for a, b in pairs)


@pytest.mark.parametrize(
    "settings",
    [{}, {"delays": False}, {"hidden": [24, 24]}, {"recurrent": True}, {"reset": 0.0}, {"readout": "peak"}],
    ids=str,
)
def test_it_learns_what_no_linear_readout_of_the_times_can(settings):
    classifier = es.EventProp(**({"hidden": [32]} | settings), max_epochs=8, random_state=0).fit(TRAIN)
    assert classifier.score(TEST) > 0.85  # a linear classifier gets 64%
    assert classifier.history_[-1]["loss"] < classifier.history_[0]["loss"]
    assert 0.5 < classifier.history_[-1]["spikes"] < 8
    assert np.array_equal(es.simulate(classifier, TEST).decisions, classifier.predict(TEST))


def test_delays_learn_by_default_and_are_absent_on_request():
    start, end = (es.EventProp([16], max_epochs=n, random_state=0).fit(TRAIN).network_ for n in (0, 3))
    assert np.abs(end.connections[0].delay - start.connections[0].delay).mean() > 0.05
    assert end.connections[0].min_delay >= 0
    assert es.EventProp([16], delays=False, max_epochs=3).fit(TRAIN).network_.connections[0].max_delay == 0


def test_the_defaults_follow_the_unit_of_time():
    slow = TRAIN.replace(times=TRAIN.times * 64, durations=TRAIN.durations * 64)
    fits = [es.EventProp([16], max_epochs=1, random_state=0).fit(each) for each in (TRAIN, slow)]
    assert fits[1].history_[0] == pytest.approx(fits[0].history_[0], rel=0.05)


def test_the_very_end_of_a_sample_can_tell_the_class():
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    times = np.hstack([rng.uniform(0, 1000, (600, 50)), rng.uniform(900, 1000, (600, 12))])
    units = np.hstack([rng.integers(10, size=(600, 50)), rng.integers(5, size=(600, 12)) + 5 * labels[:, None]])
    trials = es.Spikes.from_samples(zip(times, units, strict=True), 10, 1000.0, labels=labels)
    assert es.EventProp([32], random_state=0).fit(trials[:400]).score(trials[400:]) > 0.85


def test_threads_do_not_change_the_result():
    shapes = es.generate.moving_shapes(64, seed=0)
    assert same_network(*(es.EventProp([64], max_epochs=4, threads=n, random_state=0).fit(shapes) for n in (1, 2)))


def test_a_fit_that_was_cut_short_goes_on_to_the_same_network(tmp_path, monkeypatch):
    whole = es.EventProp([16], max_epochs=3, augment=[es.augment.Jitter(0.1)], random_state=0).fit(TRAIN)

    def stop(line):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("eventsim.learning.epochs.report", stop)
        clone(whole).fit(TRAIN, checkpoint=tmp_path / "checkpoint.h5")
    assert es.load(tmp_path / "checkpoint.h5").n_epochs_ == 1
    assert same_network(clone(whole).fit(TRAIN, checkpoint=tmp_path / "checkpoint.h5"), whole)


def test_it_is_saved_and_pickled_whole(tmp_path):
    classifier = es.EventProp([16], max_epochs=2, augment=[es.augment.Drop(0.01)], validation_fraction=0.1).fit(TRAIN)
    es.save(tmp_path / "model.h5", classifier)
    for copy in (es.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(classifier))):
        assert (list(copy.augment), copy.history_) == (classifier.augment, classifier.history_)
        assert np.array_equal(copy.decision_function(TEST), classifier.decision_function(TEST))


def test_the_command_scores_a_baseline_on_the_same_folds(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    es.write("points.h5", TRAIN)
    command = "train eventprop points.h5 --hidden 24 --epochs 6 --cv 2 --augment jitter=0.05 -o model.h5 --json"
    facts = json.loads(cli(*command.split()).out)
    scores = [es.BinnedLogistic().fit(TRAIN[fit]).score(TRAIN[held]) for fit, held in es.folds(TRAIN, 2, seed=0)]
    assert facts["baseline_scores"] == pytest.approx(scores, abs=1e-4)
    assert facts["cv_accuracy"] > 0.8
    assert ("not" in facts["baseline"]) == (facts["baseline_accuracy"] <= facts["cv_accuracy"])
    assert es.load("model.h5").augment == [es.augment.Jitter(0.05)]
    assert "pixels, channels" in cli("train", "eventprop", "points.h5", "--cv", 2, "--augment", "turn=3").err


def test_the_baseline_takes_bins_only_where_timing_tells():
    templates, labels = es.generate.latency_patterns(3, n_units=30, seed=0), np.arange(120) % 3
    timed = es.generate.jitter(templates[labels].replace(labels=labels), 5.0, seed=0)
    counted = es.Spikes.from_samples([([10.0], [label]) for label in labels], 3, 50.0, labels=22.5 * labels)
    fits = [es.BinnedLogistic().fit(each[:90]) for each in (timed, counted)]
    assert [fit.bins_ > 1 for fit in fits] == [True, False]
    assert [fit.score(each[90:]) for fit, each in zip(fits, (timed, counted), strict=True)] == [1, 1]


def test_a_fit_at_chance_names_the_likely_cause():
    with pytest.warns(ConvergenceWarning, match="'hidden1' are nearly silent.*lower `threshold`"):
        es.ELL([16], threshold=50.0, max_epochs=1, random_state=0).fit(TRAIN)
    sparse = es.generate.poisson(1, 24, 1.0, 1000.0, seed=0)[np.zeros(100, int)].replace(labels=np.arange(100) % 2)
    with pytest.warns(ConvergenceWarning, match="in the 10 ms that a neuron remembers; raise `dt`"):
        es.ELL([16], dt=10.0, decay=1 / np.e, threshold=0.1, max_epochs=1, random_state=0).fit(sparse)
    alike = es.generate.moving_shapes(1, seed=0)[np.zeros(200, int)].replace(labels=np.arange(200) % 2)
    with pytest.warns(ConvergenceWarning, match="for every training sample.*labels belong"):
        es.EventProp([8], max_epochs=1, random_state=0).fit(alike)


def test_voters_do_no_worse_than_one_tempotron_on_few_events():
    one, many = (es.Tempotron(voters=n, max_epochs=30, random_state=0).fit(TRAIN).score(TEST) for n in (1, 12))
    assert many > max(one - 0.04, 0.7)
    assert es.Tempotron(voters=12, max_epochs=10, random_state=0).fit(TRAIN).score(TEST) > 0.64  # soon, too


def test_blocks_from_ones_own_loop_decide_alike_as_a_network(tmp_path):
    shapes = es.generate.moving_shapes(40, seed=0)
    classes, labels = np.unique(shapes.labels, return_inverse=True)
    frames, _ = es.Collate(dt=10.0)(list(shapes.replace(labels=labels)))
    first = es.Block(shapes.unit_shape, "4C3", 4, bias=True, learning_rate=5e-3, seed=0)
    blocks = torch.nn.ModuleList([first, es.Block(first.shape, 32, 4, pool=2, threshold=0.5, decay=0.8, seed=1)])
    for _ in range(5):
        blocks[1](blocks[0](frames, torch.tensor(labels)), torch.tensor(labels))
    blocks.eval()[1](blocks[0](frames))
    es.save(tmp_path / "blocks.h5", es.from_blocks(blocks, 10.0, classes))
    scores = es.simulate(es.load(tmp_path / "blocks.h5"), shapes).scores
    assert scores.any()
    assert np.array_equal(scores, blocks[1].counts.numpy())
