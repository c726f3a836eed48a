import json

import numpy as np
import pytest

import eventsim as es

pytestmark = pytest.mark.filterwarnings("ignore::eventsim.RoundingWarning")


@pytest.fixture(scope="module")
def task():
    train, test = es.split(es.generate.yin_yang(1600, seed=0).with_duration(48.0), 0.25)
    return es.EventProp([32], delays=False, reset=0.0, max_epochs=10, random_state=0).fit(train), train, test


@pytest.mark.parametrize("chip", [None, "loihi"])
def test_it_wins_back_what_a_step_and_few_bits_have_cost(task, chip, capsys):
    (model, train, test), target = task, {"dt": 2.0, "weight_bits": 3, "chip": chip}
    network = es.retrain(model, train, **target, validation=test, max_epochs=3, random_state=0)
    before, after = (es.simulate(each, test, "clocked", **target).accuracy for each in (model, network))
    assert after > before + 0.1
    assert f"{before:.1%} before and {after:.1%} after" in capsys.readouterr().out
    if chip is None:
        assert es.simulate(network, test).accuracy == after
        assert all(len(np.unique(c.values.round(9))) <= 7 for c in network.connections)


def test_it_never_returns_a_worse_model(task):
    (model, train, test), outcomes = task, []
    network = es.retrain(
        model, train[:64], dt=1.0, validation=test, max_epochs=1, learning_rate=50.0, show=outcomes.append
    )
    assert outcomes[0].accuracy_after == outcomes[0].accuracy_before == es.simulate(network, test).accuracy
    np.testing.assert_array_equal(network.connections[0].values, model.network_.connections[0].values)


def test_a_bias_follows_the_new_step_and_named_classes_their_names():
    spikes = es.generate.moving_shapes(80, seed=0)
    model, outcomes = es.ELL([32], dt=10.0, bias=True, batch_size=10, max_epochs=4, random_state=0).fit(spikes), []
    network = es.retrain(model, spikes, dt=20.0, validation=spikes, max_epochs=2, show=outcomes.append)
    assert network.clock == 20.0
    assert outcomes[0].accuracy_as_given == model.score(spikes)
    assert outcomes[0].accuracy_after == es.simulate(network, spikes).accuracy


def test_what_it_cannot_learn_from_is_refused(task):
    model, train, _ = task
    for spikes, options, message in [
        (train, {}, "needs a time step"),
        (train.replace(labels=None), {"dt": 1.0}, "no labels"),
        (train.replace(labels=2 * train.labels), {"dt": 1.0}, "label 4 is no class"),
        (train, {"dt": 1.0, "chip": "loihi", "importer": "norse"}, "not both"),
    ]:
        with pytest.raises(es.EventsimError, match=message):
            es.retrain(model, spikes, **options)


def test_compare_prints_a_command_that_works(task, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    es.save("model.h5", task[0])
    es.write("data.h5", task[2])
    out = cli("compare", "model.h5", "data.h5", "--dt", 4, "--weight-bits", 3).out
    command = out.split("eventsim ")[-1].replace("TRAINING_DATA", "data.h5").split()
    assert command == "retrain model.h5 data.h5 --dt 4 --weight-bits 3 -o retrained.h5".split()  # noqa: SIM905
    facts = json.loads(cli(*command, "--epochs", 2, "--json").out)
    assert facts["accuracy_after"] >= facts["accuracy_before"]
    assert es.load("retrained.h5").clock == 4


def test_samples_that_the_model_has_seen_are_not_held_out():
    spikes, outcomes = es.generate.moving_shapes(80, seed=0), []
    model = es.Tempotron(max_epochs=3, random_state=0).fit(spikes[:40])
    for part in (spikes[:40], spikes[40:]):
        es.retrain(model, part, dt=20.0, max_epochs=1, show=outcomes.append)
    assert [("has trained on those" in str(each)) for each in outcomes] == [True, False]
