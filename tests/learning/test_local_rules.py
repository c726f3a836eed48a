"""The blocks against the ELL authors' results, and against autograd."""

import numpy as np
import pytest
import torch
from cases import load_cases
from torch.multiprocessing.reductions import StorageWeakRef

import eventsim as es
from eventsim.backends.clocked.inputs import raster_to_events
from eventsim.learning.local import sparse_product
from eventsim.learning.local.batches import run_stack
from eventsim.learning.local.block import Target

CASES = [
    "ell", "ell-static-input", "ell-bias-threshold", "ell-frozen-classifier", "ell-feedback-matrix",
    "ell-feedback-frozen", "fell", "bell", "ell-conv", "bell-conv",
]  # fmt: skip


def parameters_of(block):
    """Views of the parameters in the layout of the paper: [output, input]."""
    weight = block.encoder.weight
    named = {"W": weight.T if weight.ndim == 2 else weight, "V": block.classifier.weight.T}
    named |= {
        "W_bias": block.encoder.bias,
        "V_bias": block.classifier.bias,
        "F": block.feedback and block.feedback.weight.T,
    }
    return {name: value for name, value in named.items() if value is not None}


@pytest.mark.parametrize("name", CASES)
def test_worked_case(shared, layout, name):
    case = load_cases(shared, "local_learning")[name]
    initial = case["initial"]
    inputs, layer = ((2, 6, 6), "3C3") if case["layer"] == "conv" else (8, 6)
    options = {key: case[key] for key in ("rule", "threshold", "decay", "frozen_classifier")}
    block = es.Block(inputs, layer, 3, bias="W_bias" in initial, feedback="F" in initial, **options).double()
    block.learning_rate = case["learning_rate"]
    for key, parameter in parameters_of(block).items():
        parameter.copy_(torch.tensor(initial[key], dtype=torch.float64))
    for batch in case["batches"]:
        x = torch.tensor(batch["x"], dtype=torch.float64)
        spikes = block(x, torch.tensor(batch["labels"]), case["steps"] if case["static_input"] else None)
        assert spikes.tolist() == batch["spikes"]
        assert block.statistics()["loss"] == pytest.approx(batch["summed_loss"])
    assert parameters_of(block).keys() == case["final"].keys()
    for key, parameter in parameters_of(block).items():
        np.testing.assert_allclose(parameter, case["final"][key], rtol=0, atol=1e-9)


def surrogate_spike(voltage):
    slope = torch.exp(-(voltage.detach() - 1).abs())
    return (voltage.detach() >= 1).double() + slope * (voltage - voltage.detach())


def train_by_autograd(rule, encode, pool, parameters, x, labels, decay, rate):
    """One batch from the equations. FELL's traces are the gradient with respect to every step's copy of the weights."""
    classifier = parameters[1]
    optimiser, one_hot = torch.optim.Adam(parameters, rate), torch.eye(classifier.shape[1])[labels]
    u = v = s = z = total = torch.zeros((), dtype=torch.float64)
    copies, own = [], u
    for frame in x:
        copies.append([p.detach().clone().requires_grad_() for p in parameters] if rule == "FELL" else parameters)
        if rule == "ELL":
            u, v, s, z = (value.detach() for value in (u, v, s, z))
        u = decay * (u - s) + encode(frame, copies[-1][0])
        s = surrogate_spike(u)
        pooled = pool(s).flatten(1)
        if rule == "FELL":  # the hidden error comes only through this step's classifier input
            own = decay * (own - surrogate_spike(own) * (own.ndim > 0)) + pooled.detach() @ copies[-1][1]
            v = own + (pooled - pooled.detach()) @ classifier.detach()
        else:
            v = decay * (v - z) + pooled @ classifier
        z = surrogate_spike(v)
        loss = (z - one_hot).square().mean()
        total = total + loss
        if rule == "BELL":
            continue
        for k, parameter in enumerate(parameters):
            sources = [copy[k] for copy in copies] if rule == "FELL" else [parameter]
            parameter.grad = sum(torch.autograd.grad(loss, sources, retain_graph=True))
        optimiser.step()
    if rule == "BELL":
        total.backward()
        optimiser.step()


@pytest.mark.parametrize("rule", ["ELL", "FELL", "BELL"])
@pytest.mark.parametrize("kind", ["dense", "static", "convolution"])
def test_closed_form_gradients_match_autograd(layout, rule, kind):
    rng, functional = np.random.default_rng(0), torch.nn.functional
    if kind == "convolution":  # 5 x 15 x 15 spikes, which the classifier pools with a ragged edge
        block, shape, steps = es.Block((2, 34, 34), "5C3", 3, pool=2, rule=rule, decay=0.3, seed=0), (2, 34, 34), 4

        def encode(frame, weight):
            return functional.conv2d(functional.avg_pool2d(frame, 2), weight)

        def pool(spikes):
            return functional.avg_pool2d(functional.pad(spikes, (0, 1, 0, 1)), 2)
    else:  # more steps than FELL remembers
        block, shape, steps = es.Block(150, 230, 3, rule=rule, decay=0.3, seed=0), (150,), 36
        encode, pool = torch.matmul, torch.clone
    block.double().learning_rate = 0.01
    x = torch.tensor(rng.random((1 if kind == "static" else steps, 5, *shape)) < 0.2).double() * 8
    labels = torch.tensor([0, 1, 2, 1, 0])
    expected = [block.encoder.weight.clone().requires_grad_(), block.classifier.weight.clone().requires_grad_()]
    train_by_autograd(rule, encode, pool, expected, x.expand(steps, *x.shape[1:]), labels, 0.3, 0.01)
    spikes = block(x[0], labels, steps) if kind == "static" else block(x, labels)
    assert 0.005 < spikes.mean() < 0.6
    torch.testing.assert_close([block.encoder.weight, block.classifier.weight], expected, rtol=0, atol=1e-8)


def test_a_block_learns_only_with_labels_in_training_mode():
    block, x, labels = es.Block(6, 20, 2, seed=0), torch.ones(5, 4, 6) * 3, torch.tensor([0, 1, 0, 1])
    before = block.encoder.weight.clone()
    unlabelled = block(x)
    assert torch.equal(block.eval()(x, labels), unlabelled)
    assert torch.equal(block.encoder.weight, before)
    assert block.statistics()["error"] == 0.5
    block.train()(x, labels)
    assert not torch.equal(block.encoder.weight, before)


def test_a_state_dict_carries_the_optimiser():
    first, second = es.Block(6, 20, 2, seed=0), es.Block(6, 20, 2, seed=1)
    x, labels = torch.rand(5, 4, 6, generator=torch.Generator().manual_seed(0)) * 3, torch.tensor([0, 1, 0, 1])
    first(x, labels)
    second.load_state_dict(first.state_dict())
    for block in (first, second):
        block(x, labels)
    assert torch.equal(first.encoder.weight, second.encoder.weight)


@pytest.mark.parametrize(("rule", "most"), [("ELL", 2), ("FELL", 20), ("BELL", 100)])
def test_how_many_steps_a_stack_holds_at_once(rule, most):
    blocks, references, held = [es.Block(6, 5, 2, rule=rule), es.Block(5, 4, 2, rule=rule)], [], []

    def frames():
        for _ in range(100):
            frame = torch.ones(1, 6)
            references.append(StorageWeakRef(frame.untyped_storage()))
            held.append(sum(not reference.expired() for reference in references))
            yield frame

    run_stack(blocks, frames(), Target(torch.eye(2)[:1]))
    assert most // 2 < max(held) <= most


@pytest.mark.parametrize(
    "labels", [torch.tensor([1]), torch.tensor([0.5, 1]), torch.tensor([0, 3]), np.array(["a"] * 2)]
)
def test_labels_that_are_not_one_class_index_per_sample_are_refused(labels):
    with pytest.raises(es.EventsimError, match="labels must be"):
        es.Block(4, 5, 3)(torch.ones(6, 2, 4), labels)


def test_a_test_loop_cannot_learn_by_accident():
    block, batch = es.Block(4, 5, 3), (torch.ones(6, 2, 4), torch.tensor([0, 1]))
    before = block.encoder.weight.clone()
    with torch.no_grad():
        with pytest.raises(es.EventsimError, match="eval"):
            block(*batch)
        block.eval()(*batch)
    assert torch.equal(block.encoder.weight, before)


@pytest.mark.parametrize("n_rows", [1, 7, 130])
def test_the_halved_product_is_the_same_for_any_number_of_threads(n_rows, monkeypatch):
    generator = torch.Generator().manual_seed(n_rows)
    x, weights = torch.randn(9, n_rows, generator=generator).relu(), torch.randn(n_rows, 70, generator=generator)
    products = []
    for threads in (1, 3, 16):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        products.append(sparse_product.product(raster_to_events(x[None]), weights))
    assert all(torch.equal(product, products[0]) for product in products)
    np.testing.assert_allclose(products[0], x.double() @ weights.double(), atol=1e-5)
