"""`retrain`: fit a trained network to a clock, to few bits, to a chip or to another framework."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from eventsim._base.checks import agree, checked_number, checked_whole
from eventsim._base.errors import EventsimError, RoundingWarning
from eventsim._base.progress import progress_bar, report
from eventsim._base.units import taking
from eventsim.augment import Drop, augmented
from eventsim.backends.clocked.backend import step_for
from eventsim.backends.protocol import Settings
from eventsim.data.log import Log, as_spikes
from eventsim.data.shaping.holdout import held_out
from eventsim.data.spikes import Spikes
from eventsim.learning.base import labels_of
from eventsim.learning.gradients.descent import usual_dropout
from eventsim.learning.trainable import Trainable
from eventsim.model.connection import BIAS, INPUT
from eventsim.model.network import Model, Network, as_network
from eventsim.model.quantising import quantise
from eventsim.model.training import Training
from eventsim.simulation.running import Simulation

_BATCH = 32
_UPDATES, _EPOCHS = 3000, (3, 30)
_SMOOTHING = 0.02
_FEW_EVENTS = 20  # fewer than in a first training, since the model may know these samples by heart
_WIDEST = 2.5  # a rounded weight, beside the root mean square of its connection
_RATE_OF_SCALE = 0.02


class Outcome(NamedTuple):
    """Accuracies on the validation samples: the model's as it was given, and two on the target."""

    validation_samples: int
    trained_on_them: bool
    accuracy_as_given: float
    accuracy_before: float
    accuracy_after: float

    def __str__(self) -> str:
        return (
            f"On the target, {self.accuracy_before:.1%} before and {self.accuracy_after:.1%} after retraining. As "
            f"given, the model scores {self.accuracy_as_given:.1%} on the same {self.validation_samples:,} samples."
        ) + " It has trained on those, so judge it on others, or give those as `validation`." * self.trained_on_them


@taking(dt="ms")
def retrain(
    model: Model, spikes: Spikes | Log, *, dt: float | None = None, weight_bits: int | None = None,
    chip: str | None = None, importer: str | None = None, validation: Spikes | Log | None = None,
    validation_fraction: float = 0.1, max_epochs: int | None = None, learning_rate: float = 0.03,
    device: str | None = None, random_state: Any = None, show: Callable[[Outcome], None] = print,
) -> Network:  # fmt: skip
    """Go on training a model's weights on the target where it is to run, and print its accuracy there before and after.

    It keeps the epoch that is best on the validation samples, or the first weights if no epoch is as good as those.

    Args:
        model: a `Network`, one that was loaded from NIR too, or a fitted classifier.
        spikes: labelled samples, such as those that it was trained on.
        dt: the target's step in ms. By default the model's own.
        weight_bits: the target's bits for a weight. By default weights are not rounded, or on a chip have 8.
        chip: `"loihi"` or `"xylo"`.
        importer: a framework, as for `save`. The network first gets that one's reset, and loses what it cannot read.
        validation: labelled samples to judge by.
        validation_fraction: without those, the share of `spikes` to judge by. It is held out, unless the model
            may have been trained on `spikes`: its first weights would then win by having seen that part.
        max_epochs: passes over the data. By default 3 to 30, for about 3,000 steps of Adam.
        learning_rate: Adam's, as a share of the size of each connection's weights. It falls to 0 over the epochs.
        device: `"cpu"` or `"cuda"`; by default CUDA where it works.
        random_state: a seed.
        show: what is called with the `accuracy_before`, `accuracy_after` and `accuracy_as_given`, as one named tuple.

    Returns:
        A network whose clock is `dt`, with its weights rounded to `weight_bits`. One for a chip is rounded when it
            runs, so simulate it with the same `chip` and `weight_bits`.

    Example:
        >>> spikes = es.generate.yin_yang(300, seed=0)
        >>> model = es.EventProp([16], max_epochs=3, random_state=0).fit(spikes)
        >>> network = es.retrain(model, spikes, dt=2.0, weight_bits=4, max_epochs=2)  # doctest: +ELLIPSIS
        On the target, ...
        >>> network.clock
        2.0
    """
    given, spikes, rng = as_network(model), as_spikes(spikes), np.random.default_rng(random_state)
    if given.readout.rule == "number":
        raise EventsimError(
            "`retrain` needs classes, and this readout counts spikes; use `Trainable` with your own loss"
        )
    if chip is not None and importer is not None:
        raise EventsimError("give either `chip` or `importer`, not both")
    dt, labels = step_for(given, Settings(dt=dt)), labels_of(spikes, None)
    network = _prepared(given, dt, importer)
    target: dict[str, Any] = {"dt": dt, "weight_bits": weight_bits, "chip": chip, "device": device}
    is_seen = validation is None and given.training is not None and given.training.may_be_on(spikes)
    if validation is None:
        fraction = checked_number("`validation_fraction`", validation_fraction, above=0, below=1)
        held = held_out(len(spikes), labels, spikes.recordings, fraction, int(rng.integers(2**32)))
        spikes, validation = spikes if is_seen else spikes[~held], spikes[held]
    held_spikes, targets = as_spikes(validation), _classes_of(network, spikes)
    _classes_of(network, held_spikes)
    usual = int(np.clip(_UPDATES * _BATCH // len(spikes), *_EPOCHS))
    n_epochs = checked_whole("`max_epochs`", usual if max_epochs is None else max_epochs, least=0)
    descent = _Descent(Trainable(network, **target), spikes, targets, learning_rate, bool(weight_bits or chip))

    def judged(network: Network) -> tuple[float, Network]:
        network = quantise(network, weight_bits) if weight_bits and not chip else network
        return _accuracy(network, held_spikes, **target), network

    with warnings.catch_warnings(action="ignore", category=RoundingWarning):  # `Trainable` has said so once
        before, best = (first := judged(descent.model.network()))[0], first
        for epoch, loss in enumerate(descent.epochs(n_epochs, rng), 1):
            latest = judged(descent.network())
            best = latest if latest[0] >= best[0] else best
            report(f"epoch {epoch}: loss {loss:.3f}; validation score {latest[0]:.2%}")
        show(Outcome(len(held_spikes), is_seen, _accuracy(given, held_spikes), before, best[0]))
    return best[1]


def _prepared(network: Network, dt: float, importer: str | None) -> Network:
    if period := network.bias_period:  # it will come once in each of the new steps, with the same mean
        connections = [c.with_values(c.values * dt / period) if c.source == BIAS else c for c in network.connections]
        network = network.replace(
            connections=connections, grid=dt, training=network.training or Training(knows_units=False)
        )
    if importer is None:
        return network
    from eventsim.io.nir.exporters import named
    from eventsim.io.nir.nodes import IMPORTERS, readable_by
    from eventsim.io.nir.writing import graph_of

    network.check_linear("NIR")
    if any(map(network.is_recurrent, network.groups)):
        raise EventsimError("a cycle needs a delay, which no `importer` reads; train the model without one")
    graph_of(network := readable_by(named(IMPORTERS, importer, "importer"), network), dt, importer)  # or refuses it now
    return network


def _classes_of(network: Network, spikes: Spikes) -> NDArray[np.int64]:
    """The column of the scores that each sample's label stands for."""
    labels, classes = labels_of(spikes, None), network.readout_for(spikes).classes
    network.check_labels(spikes, labels)
    classes = np.arange(network.size_of(network.readout.population)) if classes is None else classes
    matches = np.array([agree(np.full(len(labels), each), labels) for each in classes])
    if not matches.any(axis=0).all():
        raise EventsimError(f"the label {labels[matches.any(axis=0).argmin()].item()!r} is no class of the model")
    return matches.argmax(axis=0)


def _accuracy(network: Network, spikes: Spikes, **settings: Any) -> float:
    simulation = Simulation(network, "clocked" if settings else None, keep=[network.readout.population], **settings)
    scores = simulation.scores(network.accept(spikes))
    return float(np.mean(scores.argmax(axis=1) == _classes_of(network, spikes)))


class _Descent:
    """Adam on a cross-entropy of the scores, times a scale that learns too."""

    def __init__(self, model: Trainable, spikes: Spikes, targets: NDArray[np.int64], rate: float, clips: bool) -> None:
        self.model, self._spikes, self._targets = model, spikes, torch.tensor(targets)
        self._dropout = usual_dropout(spikes, _FEW_EVENTS)
        self._sources = [c.source for c in model.network().connections]
        sizes = [float(w.detach().square().mean().sqrt()) or 0.01 for w in model.weights]
        self._limits = [
            _WIDEST * size if clips and s != BIAS else math.inf for size, s in zip(sizes, self._sources, strict=True)
        ]
        self._rounded = [w for w, source in zip(model.weights, self._sources, strict=True) if clips and source != BIAS]
        self._scale, rate = torch.zeros((), requires_grad=True), checked_number("`learning_rate`", rate, above=0)
        groups = [{"params": [w], "lr": rate * size} for w, size in zip(model.weights, sizes, strict=True)]
        self._optimiser = torch.optim.Adam([*groups, {"params": [self._scale], "lr": _RATE_OF_SCALE}], eps=1e-12)

    def epochs(self, n_epochs: int, rng: np.random.Generator) -> Iterator[float]:
        """The mean loss of each.

        A rounded weight flips between two levels for as long as it learns. So the connections stop one after the
        other, and the later ones adapt to where the earlier have ended.
        """
        n_batches = math.ceil(len(self._spikes) / _BATCH)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self._optimiser, max(n_epochs * n_batches, 1))
        self._scale_input(1 / (1 - self._dropout))
        with progress_bar("Retraining", n_epochs * n_batches) as advance:
            for epoch in range(n_epochs):
                losses, stopped = [], self._rounded[: epoch * len(self._rounded) // n_epochs]
                for weights in stopped:
                    weights.requires_grad_(False)
                for samples in np.array_split(rng.permutation(len(self._spikes)), n_batches):
                    losses.append(self._learn(samples, rng, is_first=not schedule.last_epoch))
                    schedule.step()
                    advance(1)
                yield float(np.mean(losses))

    def network(self) -> Network:
        """It will get all input events, so each counts for less than in training."""
        network = self.model.network()
        kept = [c.with_values(c.values * (1 - self._dropout)) if c.source == INPUT else c for c in network.connections]
        return network.replace(connections=kept)

    def _scale_input(self, factor: float) -> None:
        for k, weights in enumerate(self.model.weights):
            if self._sources[k] == INPUT:
                weights.data *= factor
                self._limits[k] *= factor

    def _learn(self, samples: NDArray[np.int64], rng: np.random.Generator, is_first: bool) -> float:
        batch = augmented(self._spikes[samples], [Drop(self._dropout)] * bool(self._dropout), rng)
        scores, targets = self.model(batch, seed=int(rng.integers(2**62))).scores, self._targets[samples]
        if is_first:
            self._scale.data.fill_(math.log(2.0 / (float(scores.detach().std(dim=1).mean()) or 1.0)))
        loss = cross_entropy(scores * self._scale.exp(), targets, label_smoothing=_SMOOTHING)
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        for weights, limit in zip(self.model.weights, self._limits, strict=True):
            weights.data.clamp_(-limit, limit)
        return loss.item()
