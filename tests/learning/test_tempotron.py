import numpy as np
import pytest
from cases import one_layer, random_spikes, worked_cases
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, cross_val_score, permutation_test_score

import eventsim as es
from eventsim.learning.tempotron import base as exact

SEEDS = st.integers(0, 2**32)


def pattern(times, duration=3000.0):
    """One spike per unit."""
    return es.Spikes.from_samples([(times, range(len(times)))], len(times), duration)


def test_worked_peaks():
    for case in worked_cases("peaks"):
        tempotron = es.Tempotron.from_weights(case["weights"], case["tau_m"], case["tau_s"])
        time, height = tempotron.peak(pattern(case["times"], max(case["times"]) + 200))
        assert (time.item(), height.item()) == pytest.approx((case["t_max"], case["v_max"]), rel=1e-15, abs=1e-9)


@pytest.mark.parametrize("start", [0.0, 2000.0])
def test_a_peak_can_sit_on_an_inhibitory_input(start):
    tempotron, sample = es.Tempotron.from_weights([1.2, -1.0], 10.0, 2.5), pattern([start, start + 3])
    assert np.ravel(tempotron.peak(sample)) == pytest.approx([start + 3, 1.1166], abs=1e-4)
    assert es.simulate(tempotron, sample)["out"].times == pytest.approx([start + 2.27165], abs=1e-5)
    assert tempotron.predict(sample).tolist() == [True]


@given(SEEDS, st.sampled_from([(10, 2.5), (3, 9), (6, 6), (10, 0)]))
def test_voltage_derivative_and_peak_are_the_sum_of_kernels(seed, taus):
    rng = np.random.default_rng(seed)
    sample, weights = random_spikes(rng, grid=0.25, graded=True), rng.normal(0.1, 0.5, (6, 3))
    tempotron = es.Tempotron.from_weights(weights, *taus, rest=-0.5)
    times = rng.permutation(np.arange(-32, 6400) / 64)
    elapsed, inputs = times[:, None] - sample.times, weights[sample.units] * sample.amplitudes[:, None]
    voltage = tempotron.kernel(elapsed) @ inputs - 0.5
    np.testing.assert_allclose(tempotron.voltage(sample, times), voltage, atol=1e-10)
    slope = (tempotron.kernel(elapsed + 1e-7) - tempotron.kernel(elapsed)) / 1e-7 @ inputs
    np.testing.assert_allclose(tempotron.derivative(sample, times), slope, atol=1e-6)
    (peak_times,), (heights,) = tempotron.peak(sample)
    np.testing.assert_allclose(heights, voltage.max(axis=0), atol=5e-3)
    assert (heights >= voltage.max(axis=0) - 1e-10).all()
    reached = tempotron.voltage(sample, peak_times).diagonal()
    np.testing.assert_allclose(reached[heights > -0.5], heights[heights > -0.5], atol=1e-10)


@pytest.mark.parametrize("label", [True, np.True_, 1])
def test_a_miss_raises_the_weights_by_the_kernels_at_the_peak(label):
    tempotron, sample = es.Tempotron.from_weights([0.3, 0.2, 0.1], 10.0, learning_rate=0.1), pattern([0, 4, 60])
    update = tempotron.weight_update(sample, label)
    np.testing.assert_allclose(update[:, 0], 0.1 * tempotron.kernel(tempotron.peak(sample)[0].item() - sample.times))
    assert not tempotron.weight_update(sample, False).any()
    np.testing.assert_allclose(tempotron.adapt(sample, [label]).weights_, np.array([[0.3], [0.2], [0.1]]) + update)


def test_shunting_drops_the_inputs_after_a_false_alarm():
    sample = pattern([0.0, 3.0])
    shunted, plain = (es.Tempotron.from_weights([1.5, 1.0], 10.0, learning_rate=1, shunting=on) for on in (True, False))
    np.testing.assert_allclose(shunted.weight_update(sample, False)[:, 0], [-1, 0])  # it peaks after the dropped input
    np.testing.assert_allclose(
        plain.weight_update(sample, False)[:, 0], -plain.contributions(sample, plain.peak(sample)[0].item())
    )


def test_shunting_also_acts_with_a_margin():
    tempotron = es.Tempotron.from_weights([0.6, 1.2, 3.0], 10.0, 2.5, margin=0.5, learning_rate=1)
    np.testing.assert_allclose(tempotron.weight_update(pattern([0, 30, 80]), False)[:, 0], [-0.067, -1, 0], atol=1e-3)


def test_a_peak_at_the_threshold_is_no_miss():
    tempotron = es.Tempotron.from_weights([1.0], 10.0, 0.0)
    assert tempotron.predict(pattern([5.0])).all()
    assert not tempotron.weight_update(pattern([5.0]), True).any()


def test_momentum_acts_on_errors_only():
    spikes = es.Spikes.from_samples([([0.0], [0]), ([0.0], [1])], 2, 100.0, [1, 0])
    options = {"learning_rate": 0.01, "momentum": 0.5, "initial_weights": [0.1, 0.1], "max_epochs": 3}
    np.testing.assert_allclose(
        es.Tempotron(10.0, **options).fit(spikes).weights_[:, 0], [0.1 + 0.01 * (1 + 1.5 + 1.75), 0.1]
    )


def test_empty_patterns_are_silent_and_sunken_ones_are_learned():
    spikes = es.Spikes.from_samples([([], []), ([5.0, 9.0], [0, 1])], 2, 100.0, ["no", "yes"])
    tempotron = es.Tempotron(initial_weights=[-1.0, -2.0]).fit(spikes)
    assert tempotron.predict(spikes).tolist() == ["no", "yes"]
    assert tempotron.history_[-1]["error"] == 0 < tempotron.history_[-2]["error"]


@pytest.mark.parametrize(("n_units", "rate", "threshold"), [(50, 5.0, 1.0), (2000, 5.0, 1.0), (100, 100.0, 15.0)])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_default_rate_learns_at_any_scale(n_units, rate, threshold, n_classes):
    spikes = es.generate.poisson(24, n_units, rate, 300.0, seed=0).replace(labels=np.arange(24) % n_classes)
    tempotron = es.Tempotron(15.0, threshold=threshold, random_state=0).fit(spikes)
    assert tempotron.weights_.shape == (n_units, 1 if n_classes == 2 else n_classes)
    assert tempotron.score(spikes) == 1


def test_the_default_settings_learn_three_patterns_per_afferent():
    patterns = es.generate.latency_patterns(1500, seed=7)
    assert es.Tempotron(10.0, 2.5, max_epochs=10_000, random_state=0).fit(patterns).score(patterns) == 1


@pytest.mark.parametrize(("n_classes", "voters"), [(2, 1), (2, 3), (5, 1), (5, 2)])
def test_both_backends_decide_as_predict_does(n_classes, voters):
    train, test = (es.generate.latency_patterns(60, 80, 100.0, n_classes, seed) for seed in (0, 1))
    tempotron = es.Tempotron(10.0, voters=voters, random_state=0).fit(train)
    log = es.simulate(tempotron, test)
    firing = log["out"].counts
    assert firing.min() == 0 < firing.max()
    assert n_classes == 2 or firing.max() > 1
    assert log.decisions.tolist() == tempotron.predict(test).tolist()
    assert (n_classes, voters) != (2, 1) or log.decisions.tolist() == firing.tolist()
    assert np.mean(es.simulate(tempotron, test, "clocked", dt=0.02).decisions == log.decisions) > 0.96


def test_early_stopping_keeps_the_best_weights():
    train, held = (es.generate.latency_patterns(300, 50, 100.0, seed=seed) for seed in (0, 1))
    tempotron = es.Tempotron(10.0, patience=3, random_state=0).fit(train, validation=held)
    scores = [figures["validation_score"] for figures in tempotron.history_]
    assert tempotron.score(held) == max(scores) == tempotron.validation_score_
    assert tempotron.n_epochs_ == np.argmax(scores) + 1 + 3


def test_training_from_a_file_gives_the_same_weights(tmp_path, monkeypatch):
    spikes = es.generate.moving_shapes(40, seed=0)
    es.write(tmp_path / "train.h5", spikes)
    monkeypatch.setattr(exact, "BATCH_EVENTS", 0)
    monkeypatch.setattr(exact, "_BLOCK_EVENTS", 5000)
    weights = [
        es.Tempotron(max_epochs=3, random_state=0).fit(data).weights_
        for data in (spikes, es.open(tmp_path / "train.h5"))
    ]
    np.testing.assert_array_equal(*weights)


def test_scikit_learn_drives_it():
    spikes, tempotron = es.generate.moving_shapes(80, seed=0), es.Tempotron(max_epochs=8, random_state=0)
    assert cross_val_score(tempotron, spikes, spikes.labels, cv=3).mean() > 0.8
    assert GridSearchCV(tempotron, {"tau_m": [0.01, 40.0]}, cv=2).fit(spikes, spikes.labels).best_params_ == {
        "tau_m": 40.0
    }
    assert permutation_test_score(tempotron, spikes, spikes.labels, cv=2, n_permutations=4)[2] == 0.2


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, None, "no labels"),
        ({}, [1, 1], "two classes"),
        ({"momentum": 1}, [0, 1], "momentum"),
        ({"voters": 0}, [0, 1], "voters"),
    ],
)
def test_bad_training_is_refused(options, labels, message):
    with pytest.raises(es.EventsimError, match=message):
        es.Tempotron(**options).fit(es.generate.poisson(2, 5, 50.0, 100.0, seed=0), labels)


@given(SEEDS, st.integers(1, 8))
def test_a_critical_threshold_is_where_the_count_changes(seed, k):
    rng = np.random.default_rng(seed)
    sample, weights = es.generate.poisson(1, 30, 10.0, 400.0, rng), rng.normal(0.1, 0.15, 30)
    critical, _ = es.MultiSpikeTempotron.from_weights(weights).critical_threshold(sample, k)
    cell = es.LIF(threshold=critical * np.array([1 - 1e-9, 1 + 1e-9]))
    below, above = es.simulate(one_layer(np.tile(weights[:, None], 2), cell), sample)["out"].unit_counts()[0]
    assert above < k <= below


@pytest.mark.parametrize("seed", range(18))
def test_the_critical_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    sample, weights, k = es.generate.poisson(1, 12, 25.0, 400.0, rng), rng.normal(0.1, 0.15, 12), 1 + seed % 6

    def critical(weights):
        return es.MultiSpikeTempotron.from_weights(weights).critical_threshold(sample, k)

    differences = [(critical(weights + step)[0] - critical(weights - step)[0]) / 2e-7 for step in 1e-7 * np.eye(12)]
    np.testing.assert_allclose(critical(weights)[1], differences, atol=1e-5)


def test_the_multispike_tempotron_learns_from_counts():
    task = es.generate.embedded_features(600, [1, 2, 0, 0], background=300.0, seed=0)
    fresh = es.generate.embedded_features(50, [1, 2, 0, 0], features=task.features, background=300.0, seed=1).spikes
    neuron = es.MultiSpikeTempotron(max_epochs=20, random_state=0).fit(task.spikes)
    assert neuron.score(fresh) > 0.85
    assert neuron.predict(fresh).tolist() == es.simulate(neuron, fresh)["out"].counts.tolist()
    with pytest.raises(es.EventsimError, match="spike counts"):
        neuron.fit(fresh, np.full(50, "a"))
