"""A classifier that is trained by exact gradients."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.atomic import PathLike
from eventsim.augment import Augmentation
from eventsim.data.log import as_spikes
from eventsim.data.spikes import Spikes
from eventsim.learning.base import classes_in, labels_of
from eventsim.learning.epochs import BatchClassifier, Trainer
from eventsim.learning.gradients.descent import Descent
from eventsim.learning.gradients.initial import OUTPUT, initial_network
from eventsim.model.training import Training
from eventsim.simulation.running import Simulation

_FEWEST_UPDATES = 600


class EventProp(BatchClassifier):
    """Layers of exact spiking neurons, whose weights and delays follow the exact gradient of a cross-entropy.

    Defaults follow the data's *span*, the time by which 99% of its events have come.

    Args:
        hidden: the number of neurons in each layer.
        delays: learn a delay for each synapse into a hidden layer. Without them there are no delays. An input with
            over 1,000 events a sample gets them only with `max_delay`, since they make it many times slower.
        recurrent: also connect each layer to itself.
        tau_m: in ms. By default 0.15 of the span.
        tau_s: in ms. By default a quarter of `tau_m`.
        max_delay: the longest that a delay starts out as, in ms. By default 0.2 of the span.
        reset: of the hidden neurons, `"subtract"`, a voltage, or `"shunt"` for one spike each. Use 0 to export to NIR.
        readout: the voltage of the output neurons that decides: `"mean"`, with early times counting more, or `"peak"`.
        learning_rate: Adam's, as a share of the size of each layer's first weights. It falls to 0 over the epochs.
        dropout: the share of input events that is left out in training. By default from 0, with up to 50 events a
            sample, to 0.5 with thousands.
        label_smoothing: the share of each label that is spread over all classes.
        batch_size: samples per step.
        max_epochs: passes over the data. By default 30; down to 6 for large data sets, and up to 150 for small ones.
        augment: changes from `eventsim.augment`, made to each training sample.
        validation_fraction: hold out this share of the samples, and score them after each epoch.
        threads: by default one per core. The result does not depend on it.
        random_state: a seed.

    Attributes:
        network_: what was learned. `simulate` decides with it as `predict` does.
        history_: for each epoch the `loss`, the `error`, the `spikes` per hidden neuron and sample, and any
            `validation_score`.

    Example:
        >>> spikes = es.generate.yin_yang(1500, seed=0)
        >>> es.EventProp([32], max_epochs=8, random_state=0).fit(spikes[:1200]).score(spikes[1200:]) > 0.75
        True
    """

    _SAVED = ("history_", "seed_")

    def __init__(
        self,
        hidden: Sequence[int] = (256,),
        *,
        delays: bool = True,
        recurrent: bool = False,
        tau_m: float | None = None,
        tau_s: float | None = None,
        max_delay: float | None = None,
        reset: str | float = "subtract",
        readout: str = "mean",
        learning_rate: float = 0.06,
        dropout: float | None = None,
        label_smoothing: float = 0.05,
        batch_size: int = 32,
        max_epochs: int | None = None,
        augment: Sequence[Augmentation] = (),
        validation_fraction: float | None = None,
        threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.delays = delays
        self.recurrent = recurrent
        self.tau_m = tau_m
        self.tau_s = tau_s
        self.max_delay = max_delay
        self.reset = reset
        self.readout = readout
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.label_smoothing = label_smoothing
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.augment = augment
        self.validation_fraction = validation_fraction
        self.threads = threads
        self.random_state = random_state

    def fit(
        self, X: Spikes, y: ArrayLike | None = None, validation: Any = None, checkpoint: PathLike | None = None
    ) -> Self:
        """Train for `max_epochs`.

        Args:
            X: the samples, which may be left on disk by `open`.
            y: `[sample]`; by default their own labels.
            validation: labelled spikes, or a pair of spikes and labels, to score after each epoch.
            checkpoint: a model file that is written after each epoch. If it exists, training goes on from it.

        Returns:
            The classifier itself.
        """
        spikes = as_spikes(X)
        labels = labels_of(spikes, y)
        classes, progress = classes_in(labels), self._begin(checkpoint, spikes, labels)
        facts = Training.on(spikes, labels, classes)
        (spikes, labels), held = self._split(spikes, labels, validation, self.seed_)
        targets, rng = np.searchsorted(classes, labels), np.random.default_rng(self.seed_)
        network = initial_network(self, spikes, classes, targets, rng).replace(training=facts)
        descent = Descent(self, network, spikes, targets)
        if progress.saved:
            descent.restore(progress.saved.arrays)
        trainer = Trainer(descent.learn, descent.figures, descent.network, descent.arrays)
        self._run_epochs(trainer, len(labels), held, progress)
        self._check_learned(spikes, labels)
        return self

    def _most_epochs(self, n_samples: int) -> int:
        for_updates = min(math.ceil(_FEWEST_UPDATES / math.ceil(n_samples / self.batch_size)), 150)
        usual = max(int(np.clip(400_000 // n_samples, 6, 30)), for_updates)
        return usual if self.max_epochs is None else self.max_epochs

    def _scores(self, X: Spikes) -> NDArray[np.float64]:
        simulation = Simulation(self.network_, "event", keep=[OUTPUT], threads=self.threads)
        return simulation.scores(self.network_.accept(as_spikes(X)))
