import numpy as np
import pytest
import torch
from cases import assert_same_spikes
from sklearn import clone
from sklearn.model_selection import cross_val_score
from torch.utils.data import DataLoader

import eventsim as es
from eventsim.backends.clocked import device
from eventsim.learning.local import block as blocks

QUICK = {"learning_rate": 4e-3, "batch_size": 25, "max_epochs": 2, "device": "cpu", "random_state": 0}


@pytest.fixture(scope="module")
def shapes():
    """Of unequal durations, and not a whole number of batches."""
    spikes = es.generate.moving_shapes(110, seed=0)
    durations = np.random.default_rng(0).uniform(120, 200, len(spikes))
    return spikes.where(spikes.times < np.repeat(durations, spikes.counts)).replace(durations=durations)


def weights_of(ell):
    return [parameter.numpy() for parameter in ell.blocks_.parameters()]


@pytest.mark.parametrize(
    "options",
    [
        {"hidden": [48, 24]},
        {"hidden": [40], "bias": True, "threshold": 0.6, "decay": 0.8, "dt": 7.3},
        {"hidden": "6C3-P2-4C3-P2-16", "bias": True, "threshold": 0.3},
        {"hidden": ["7C3"], "rule": "BELL", "decay": 1.0},
    ],
)
def test_the_blocks_and_both_backends_give_the_same_spikes_in_every_layer(shapes, options):
    ell = es.ELL(dtype="float64", **QUICK | options).fit(shapes)
    assert list(ell.network_.populations) == [*(f"hidden{k + 1}" for k in range(len(ell.blocks_))), "out"]
    test = shapes[:6].with_duration(150.0).snapped(ell.dt_)
    exact, stepped = es.simulate(ell, test), es.simulate(ell, test, "clocked", dtype="float64", device="cpu")
    for name in exact:
        assert exact[name].n_events > 0
        for ours, theirs in zip(exact[name], stepped[name], strict=True):
            assert_same_spikes(ours, theirs.times, theirs.units, 1e-9)
    x = es.to_tensor(test, ell.dt_, time_first=True)
    for name, block in zip(exact, ell.blocks_, strict=False):
        x = block(x)
        assert torch.equal(x.flatten(2).float(), es.to_tensor(exact[name], ell.dt_, time_first=True).flatten(2))
    np.testing.assert_array_equal(block.counts, exact.scores)
    assert ell.predict(test).tolist() == exact.decisions.tolist()


def test_a_static_array_is_its_direct_encoding(shapes):
    images = shapes.unit_counts().reshape(-1, 2, 16, 16) / 4
    static = es.ELL([32], steps=6, bias=True, dtype="float64", **QUICK).fit(images, shapes.labels)
    graded = es.encode.direct(images, shapes.labels, steps=6)
    for ours, theirs in zip(weights_of(static), weights_of(clone(static).fit(graded)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    np.testing.assert_array_equal(static.decision_function(images), es.simulate(static, graded).scores)


@pytest.mark.parametrize("rule", ["ELL", "FELL", "BELL"])
def test_each_rule_learns(shapes, rule):
    ell = es.ELL([64], rule=rule, **QUICK | {"max_epochs": 12})
    assert cross_val_score(ell, shapes, shapes.labels, cv=2).mean() > 0.7


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("stored", [False, True])
def test_the_gpus_way_of_training_gives_the_same_weights(shapes, tmp_path, monkeypatch, static, stored):
    es.write(tmp_path / "train.h5", shapes)
    data = shapes.unit_counts() / 4 if static else es.open(tmp_path / "train.h5") if stored else shapes
    ell = es.ELL([32, 16], milestones=[1], bias=True, dtype="float64", **QUICK)
    expected = clone(ell).fit(shapes.unit_counts() / 4 if static else shapes, shapes.labels)
    monkeypatch.setattr(device, "uses_rasters", lambda _: True)
    ell.fit(data, shapes.labels)
    for ours, theirs in zip(weights_of(ell), weights_of(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    assert [figures["learning_rate"] for figures in ell.history_] == [4e-3, 8e-4]


def test_the_functions_that_cuda_fuses_compile_whole(shapes, monkeypatch):
    """Traced as for CUDA, without the code generation that needs one."""
    monkeypatch.setattr(device, "uses_rasters", lambda _: True)
    ell = es.ELL("3C9-P2-16", dtype="float64", **QUICK | {"max_epochs": 1})
    tempotron = es.Tempotron(max_epochs=1, random_state=0).fit(shapes)

    def work():
        scores = [
            es.simulate(model, shapes[:5], "clocked", dt=10.0, device="cpu", dtype="float64").scores
            for model in (clone(ell).fit(shapes[:30]), tempotron)
        ]
        return np.concatenate(scores)

    expected, compiled = work(), {}

    def fused(function, _):
        if function not in compiled:
            compiled[function] = torch.compile(function, dynamic=True, fullgraph=True, backend="aot_eager")
        return compiled[function]

    monkeypatch.setattr(device, "fused", fused)
    with torch._dynamo.config.patch(recompile_limit=64):
        np.testing.assert_allclose(work(), expected, atol=1e-9)
    assert len(compiled) == 6


def test_an_ended_sample_teaches_nothing():
    block, x, one_hot = es.Block(4, 8, 2, bias=True, seed=0), torch.ones(3, 2, 4), torch.eye(2)
    before = block.encoder.weight.clone()
    list(block.run(x, blocks.Target(one_hot, alive=torch.zeros(3, 2, 1))))
    assert torch.equal(block.encoder.weight, before)


def test_a_stack_holds_one_step_at_a_time():
    first, second, shown = es.Block(4, 8, 2), es.Block(8, 8, 2), []

    def frames():
        for step in range(5):
            shown.append(step)
            yield torch.ones(2, 4)

    target = blocks.Target(torch.eye(2))
    assert [len(shown) for _ in second.run(first.run(frames(), target), target)] == [1, 2, 3, 4, 5]


def test_validation_and_statistics_are_reported_each_epoch(shapes):
    ell = es.ELL([32, 16], **QUICK).fit(shapes[:80], validation=shapes[80:])
    assert [(len(figures["loss"]), len(figures["error"])) for figures in ell.history_] == [(2, 2)] * 2
    assert ell.history_[-1]["validation_score"] == ell.score(shapes[80:])
    assert "validation_score" in es.ELL([8], validation_fraction=0.2, **QUICK).fit(shapes).history_[0]
    assert "validation_score" not in es.ELL([8], **QUICK).fit(shapes).history_[0]


def test_a_checkpoint_resumes_to_the_weights_of_an_unbroken_run(shapes, tmp_path):
    ell, path = (
        es.ELL([32], feedback=True, milestones=[2], validation_fraction=0.1, **QUICK | {"max_epochs": 4}),
        tmp_path / "c.h5",
    )
    unbroken = clone(ell).fit(shapes)
    clone(ell).set_params(max_epochs=1).fit(shapes, checkpoint=path)
    ell.fit(shapes, checkpoint=path)
    assert ell.history_ == unbroken.history_
    for resumed in (ell, es.load(path)):
        assert all(map(np.array_equal, weights_of(resumed), weights_of(unbroken)))
    for other, data in ((clone(ell).set_params(decay=0.5), shapes), (ell, es.generate.jitter(shapes, 1.0, seed=0))):
        with pytest.raises(es.EventsimError, match="not a checkpoint of this data and these settings"):
            other.fit(data, checkpoint=path)


def test_a_data_loader_feeds_a_block(shapes):
    numbered = shapes.replace(labels=np.unique(shapes.labels, return_inverse=True)[1])
    block = es.Block(shapes.unit_shape, 64, 4, learning_rate=4e-3, seed=0)
    errors = []
    for _ in range(4):
        for x, labels in DataLoader(numbered, batch_size=25, collate_fn=es.Collate(10.0)):
            assert block(x, labels).shape == (len(x), len(labels), 64)
        errors.append(block.statistics()["error"])
    assert errors[-1] < 0.2 < errors[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": []}, "must end in a layer"),
        ({"hidden": "64-P2-8"}, "pooling by 2 does not fit"),
        ({"hidden": "4C20"}, "convolution needs"),
        ({"hidden": [0]}, "a layer is"),
        ({"rule": "STDP"}, "rule must be"),
        ({"decay": 1.5}, "decay must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"device": "cuda:99"}, "no such CUDA GPU"),
    ],
)
def test_bad_settings_are_refused(shapes, options, message):
    with pytest.raises(es.EventsimError, match=message):
        es.ELL(**options).fit(shapes)


def test_pixels_that_are_not_bytes_are_pointed_out():
    with pytest.warns(UserWarning, match="dividing by 255"):
        es.ELL([4], max_epochs=1).fit(255 * np.eye(4, dtype=np.int64), [0, 1, 0, 1])
