"""Efficient local learning (Ma, Yan, Yu and Yu 2022) as a scikit-learn classifier."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from eventsim._base.atomic import PathLike
from eventsim._base.checks import checked_number, checked_time, checked_whole
from eventsim._base.errors import EventsimError
from eventsim._base.progress import progress_bar, report
from eventsim.backends.clocked import device as devices
from eventsim.backends.clocked.device import checked_device, checked_dtype, cuda_works, dtype_name
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.encode import static_array
from eventsim.io.fingerprint import fingerprint
from eventsim.io.native.models import ClassifierState, read_classifier_state, write_model
from eventsim.learning.base import Classifier, Labelled, classes_in, labels_of
from eventsim.learning.local.batches import Feeder, as_tensor, run_stack
from eventsim.learning.local.block import Block
from eventsim.model.connection import BIAS, INPUT, Connection
from eventsim.model.network import Network, run_on
from eventsim.model.population import Population
from eventsim.model.readout import Readout
from eventsim.model.training import Training
from eventsim.simulation.running import Simulation

OUTPUT = "out"


class ELL(Classifier):
    """A stack of spiking blocks, each trained by its own classifier, with no gradient between them.

    ``X`` is :class:`Spikes`, or a static array ``[sample, ...]`` that is shown at every step.

    Args:
        hidden: the layers, as a list or joined by hyphens: a number of neurons, a convolution such as ``"12C5"``
            (12 channels, 5 x 5), or an average pooling such as ``"P2"`` before the next.
        dt: the time step in ms.
        steps: how long a static array is shown.
        milestones: the epochs after which the learning rate is multiplied by ``rate_factor``.
        validation_fraction: hold out this share of the samples, and score them after each epoch.
        device: ``"cpu"`` or ``"cuda"``; by default CUDA where it works.

    The other arguments are those of :class:`Block`.

    Attributes:
        blocks_: the trained blocks.
        history_: for each epoch the ``loss`` and ``error`` of each block, and any ``validation_score``.
    """

    seed_: int

    _SAVED = ("history_", "seed_", "input_shape_")

    def __init__(
        self,
        hidden: Sequence[int | str] | str = (512,),
        *,
        rule: str = "ELL",
        dt: float = 10.0,
        steps: int = 10,
        threshold: float = 1.0,
        decay: float = math.exp(-1),
        bias: bool = False,
        frozen_classifier: bool = False,
        feedback: bool = False,
        learning_rate: float = 5e-4,
        milestones: Sequence[int] = (15, 30, 45),
        rate_factor: float = 0.2,
        batch_size: int = 100,
        max_epochs: int = 10,
        validation_fraction: float | None = None,
        device: str | None = None,
        dtype: str = "float32",
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.rule = rule
        self.dt = dt
        self.steps = steps
        self.threshold = threshold
        self.decay = decay
        self.bias = bias
        self.frozen_classifier = frozen_classifier
        self.feedback = feedback
        self.learning_rate = learning_rate
        self.milestones = milestones
        self.rate_factor = rate_factor
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.validation_fraction = validation_fraction
        self.device = device
        self.dtype = dtype
        self.random_state = random_state

    def fit(
        self, X: Any, y: ArrayLike | None = None, validation: Any = None, checkpoint: PathLike | None = None
    ) -> Self:
        """Train for ``max_epochs``.

        Args:
            validation: labelled spikes, or a pair of data and labels, to score after each epoch.
            checkpoint: a model file that is written after each epoch. If it exists, training goes on from it.
        """
        device, data = checked_device(self.device), _checked(X)
        labels = labels_of(data, y)
        classes = classes_in(labels)
        if not isinstance(data, Spikes) and data.min() == 0 and data.max() == 255:
            warnings.warn("the array runs from 0 to 255; pixels want dividing by 255, or the type uint8", stacklevel=2)
        checked_time("dt", self.dt)
        for name in ("steps", "batch_size"):
            checked_whole(name, getattr(self, name))
        checked_whole("max_epochs", self.max_epochs, least=0)

        job = "" if checkpoint is None else self._job(data, labels)
        saved = self._saved_progress(checkpoint, job)
        self.seed_, self.history_ = (saved.fitted["seed_"], saved.fitted["history_"]) if saved else (self._seed(), [])
        self.input_shape_ = (
            list(data.unit_shape or [data.n_units]) if isinstance(data, Spikes) else list(data.shape[1:])
        )
        self._build(len(classes), saved)
        self._input_ids = getattr(data, "unit_ids", None)
        training = Training.on(data, labels, classes) if isinstance(data, Spikes) else Training()
        self._training = replace(training, dtype=dtype_name(self.dtype))
        (data, labels), held = self._split(data, labels, validation, self.seed_)
        if isinstance(data, Spikes):
            data = run_on(data, self.blocks_[0].neuron(self.dt).response_time * (len(self.blocks_) + 1))
        work = (self.max_epochs - self.n_epochs_) * len(labels)
        with self._blocks_on(device) as blocks, progress_bar("Training", work) as advance:
            feeder = Feeder(list(blocks), data, np.searchsorted(classes, labels), self.batch_size, self.dt, self.steps)
            while self.n_epochs_ < self.max_epochs:
                self._epoch(feeder, len(labels), advance)
                if held is not None or checkpoint is not None:
                    self._review(classes, held, checkpoint, job)
                report(_described(self.history_[-1]))
        self.network_ = self._network(classes)
        return self

    def state(self) -> ClassifierState:
        return super().state()._replace(arrays=self._arrays(with_moments=False))

    @classmethod
    def from_state(cls, state: ClassifierState, network: Network) -> Self:
        self = super().from_state(state, network)
        self._build(len(self.classes_), state)
        return self

    def _scores(self, X: Any) -> NDArray[np.float64]:
        data = _checked(X)
        device = self.device if cuda_works() else "cpu"  # a model may have come from a machine with a GPU
        if isinstance(data, Spikes):
            return Simulation(self.network_, "clocked", device=device, keep=[OUTPUT]).scores(self.network_.accept(data))
        if data[0].size != self.network_.n_inputs:
            raise EventsimError(
                f"the data has {data[0].size} values a sample but the model takes {self.network_.n_inputs}"
            )
        with devices.launching, self._blocks_on(checked_device(device)) as blocks:
            like, widest = blocks[0].encoder.weight, max(math.prod(block.shape) for block in blocks)
            batches = as_tensor(data).split(max(32, (2**22 if like.is_cuda else 2**17) // widest))
            counts = [run_stack(blocks, [batch.to(like)] * self.steps) for batch in batches]
            return torch.cat(counts).double().cpu().numpy()

    @contextmanager
    def _blocks_on(self, device: torch.device) -> Iterator[Any]:
        """The blocks rest on the CPU, so that a pickle opens on any machine. In the middle of ``fit`` they stay."""
        home = self.blocks_[0].encoder.weight.device
        try:
            with devices.explaining_memory():
                yield self.blocks_.to(device)
        finally:
            if home.type != device.type:
                for block in self.blocks_:
                    block.move_to(home)

    def _build(self, n_classes: int, saved: ClassifierState | None) -> None:
        layers = (
            self.hidden.split("-") if isinstance(self.hidden, str) else np.atleast_1d(np.array(self.hidden, object))
        )
        shape, pool, rng = tuple(self.input_shape_), 1, np.random.default_rng(self.seed_)
        shape = (1, *shape) if len(shape) == 2 else shape
        names = ("rule", "threshold", "decay", "bias", "frozen_classifier", "feedback", "learning_rate")
        blocks = []
        for layer in layers:
            if pooling := re.fullmatch(r"P([1-9]\d*)", str(layer), re.IGNORECASE):
                pool *= int(pooling[1])
                continue
            blocks.append(
                Block(shape, layer, n_classes, pool=pool, seed=rng, **{name: getattr(self, name) for name in names})
            )
            shape, pool = blocks[-1].shape, 1
        if not blocks or pool > 1:
            raise EventsimError(
                f"hidden must end in a layer of neurons, such as [512] or '12C5-P2-64C5', not {self.hidden!r}"
            )
        self.blocks_: Any = torch.nn.ModuleList(blocks).to(checked_dtype(self.dtype))
        if saved is not None:
            if missing := self._arrays(with_moments=False).keys() - saved.arrays.keys():
                raise EventsimError(f"the saved classifier lacks {min(missing)}")
            tensors = {name: torch.tensor(array) for name, array in saved.arrays.items()}
            self.blocks_.load_state_dict(tensors, strict=False)  # only a checkpoint has Adam's state

    def _epoch(self, feeder: Feeder, n_samples: int, advance: Any) -> None:
        drops = sum(self.n_epochs_ >= milestone for milestone in self.milestones)
        rate = self.learning_rate * checked_number("rate_factor", self.rate_factor, above=0) ** drops
        for block in self.blocks_:
            block.learning_rate = rate
        order = np.random.default_rng([self.seed_, self.n_epochs_ + 1]).permutation(n_samples)
        for samples in np.split(order, range(self.batch_size, n_samples, self.batch_size)):
            feeder.learn(samples)
            advance(len(samples))
        statistics = [block.statistics() for block in self.blocks_]
        by_block = {name: [figures[name] for figures in statistics] for name in ("loss", "error")}
        self.history_.append({"epoch": self.n_epochs_ + 1, "learning_rate": rate, **by_block})

    def _review(self, classes: NDArray[Any], held: Labelled | None, checkpoint: PathLike | None, job: str) -> None:
        self.network_ = self._network(classes)
        if held is not None:
            self.history_[-1]["validation_score"] = self.score(*held)
        if checkpoint is not None:
            state = self.state()
            state = state._replace(fitted=state.fitted | {"job": job}, arrays=self._arrays(with_moments=True))
            write_model(checkpoint, self.network_, state)

    def _job(self, data: Any, labels: NDArray[Any]) -> str:
        """A digest of all that decides the weights after a given epoch."""
        parameters = {k: v for k, v in self._parameters().items() if k not in ("max_epochs", "device")}
        return fingerprint(parameters, data, labels)

    def _saved_progress(self, checkpoint: PathLike | None, job: str) -> ClassifierState | None:
        if checkpoint is None or not Path(checkpoint).exists():
            return None
        saved = read_classifier_state(checkpoint)
        if saved is None or saved.fitted.get("job") != job:
            raise EventsimError(
                f"{checkpoint} is not a checkpoint of this data and these settings; choose another path"
            )
        if len(saved.fitted["history_"]) > self.max_epochs:
            raise EventsimError(f"{checkpoint} has already had more than max_epochs={self.max_epochs} epochs")
        return saved

    def _arrays(self, with_moments: bool) -> dict[str, NDArray[Any]]:
        tensors = self.blocks_.state_dict().items()
        return {name: t.cpu().numpy() for name, t in tensors if with_moments or name.endswith(("weight", "bias"))}

    def _network(self, classes: NDArray[Any]) -> Network:
        """Every block's encoder in a chain, and the last block's classifier as the output."""
        stages = [(f"hidden{k}", block.encoder) for k, block in enumerate(self.blocks_, 1)]
        stages.append((OUTPUT, self.blocks_[-1].classifier))
        cell, source, populations, connections = self.blocks_[0].neuron(self.dt), INPUT, {}, []
        for name, layer in stages:
            populations[name] = Population(math.prod(layer.shape), cell, shape=layer.shape if layer.shape[1:] else None)
            connections.append(Connection(source, name, layer.network_weights()))
            if layer.bias is not None:
                connections.append(Connection(BIAS, name, layer.network_bias()))
            source = name
        size, shape = math.prod(self.input_shape_), self.input_shape_ if self.input_shape_[1:] else None
        return Network(
            size, populations, connections, Readout(OUTPUT, classes), self.dt, shape, self._input_ids, self._training
        )


def _checked(X: Any) -> Spikes | NDArray[Any]:
    return as_spikes(X) if isinstance(X, Spikes | Log) else static_array(X)


def _described(figures: dict[str, Any]) -> str:
    blocks = zip(figures["loss"], figures["error"], strict=True)
    parts = [f"block {k} loss {loss:.3f}, error {error:.1%}" for k, (loss, error) in enumerate(blocks, 1)]
    if "validation_score" in figures:
        parts.append(f"validation score {figures['validation_score']:.2%}")
    return f"epoch {figures['epoch']}: {'; '.join(parts)}"
