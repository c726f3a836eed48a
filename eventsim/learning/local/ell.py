"""Efficient local learning (Ma, Yan, Yu and Yu 2022) as a scikit-learn classifier."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from eventsim._base.atomic import PathLike
from eventsim._base.checks import checked_number, checked_whole
from eventsim._base.errors import EventsimError
from eventsim.augment import Augmentation
from eventsim.backends.clocked import device as devices
from eventsim.backends.clocked.device import checked_device, checked_dtype, cuda_works, dtype_name
from eventsim.data.spikes import Spikes
from eventsim.io.native.models import ClassifierState
from eventsim.learning.base import classes_in, labels_of, spikes_or_array
from eventsim.learning.epochs import BatchClassifier, Trainer
from eventsim.learning.local.batches import Feeder, as_tensor, run_stack
from eventsim.learning.local.block import Block
from eventsim.learning.local.stack import OUTPUT, from_blocks
from eventsim.model.network import Network, run_on
from eventsim.model.training import Training
from eventsim.simulation.running import Simulation

_FOLLOWING = ("dt", "decay", "threshold", "learning_rate")
_ENOUGH = 100  # events in a step, with which the authors' settings work
_MEASURED = 64  # samples


class ELL(BatchClassifier):
    """A stack of spiking blocks, each trained by its own classifier, with no gradient between them.

    `X` is `Spikes`, or a static array `[sample, ...]` that is shown at every step. An array gets the authors'
    settings by default. For spikes the step, decay, threshold and rate follow the data: where a step has under 100
    events, neurons remember for longer, and fire and learn more gently.

    Args:
        hidden: the layers, as a list or joined by hyphens: a number of neurons, a convolution such as `"12C5"`
            (12 channels, 5 x 5), or an average pooling such as `"P2"` before the next.
        rule: `"ELL"`, `"FELL"` with eligibility traces, or `"BELL"` with a pass back through time.
        dt: the time step in ms. By default 10, or for spikes a thirtieth to a tenth of the time that they span.
        steps: for how many steps a static array is shown.
        threshold: of every neuron. By default 1, or down to 0.5.
        decay: the share of its voltage that a neuron keeps in one step. By default 1/e, or up to 0.9.
        bias: give each neuron a learned input at every step.
        frozen_classifier: leave each block's classifier at its random start.
        feedback: carry errors back through a matrix of their own, not through the classifier's weights.
        learning_rate: Adam's. By default 5e-4, or down to half of that.
        milestones: the epochs after which the learning rate is multiplied by `rate_factor`.
        rate_factor: see `milestones`.
        batch_size: samples per batch.
        max_epochs: passes over the data. By default 10, or for few samples of spikes up to 30.
        augment: changes from `eventsim.augment`, made to each training sample.
        validation_fraction: hold out this share of the samples, and score them after each epoch.
        device: `"cpu"` or `"cuda"`; by default CUDA where it works.
        dtype: `"float32"` or `"float64"`. The network runs in it afterwards too.
        random_state: a seed.

    Attributes:
        network_: what was learned, for either backend.
        blocks_: the trained blocks.
        dt_: the step that was used. Likewise `decay_`, `threshold_` and `learning_rate_`.
        history_: for each epoch the `loss` and `error` of each block, and any `validation_score`.

    Example:
        >>> shapes = es.generate.moving_shapes(300, seed=0)
        >>> es.ELL([64], batch_size=20, max_epochs=5, random_state=0).fit(shapes[:240]).score(shapes[240:]) > 0.6
        True
    """

    _IF_SILENT = "lower `threshold`, raise `dt` or raise `learning_rate`"
    _IF_SPARSE = "raise `dt` or `decay`, or use EventProp"
    _SAVED = ("history_", "seed_", "input_shape_", *(f"{name}_" for name in _FOLLOWING))

    def __init__(
        self,
        hidden: Sequence[int | str] | str = (512,),
        *,
        rule: str = "ELL",
        dt: float | None = None,
        steps: int = 10,
        threshold: float | None = None,
        decay: float | None = None,
        bias: bool = False,
        frozen_classifier: bool = False,
        feedback: bool = False,
        learning_rate: float | None = None,
        milestones: Sequence[int] = (15, 30, 45),
        rate_factor: float = 0.2,
        batch_size: int = 100,
        max_epochs: int | None = None,
        augment: Sequence[Augmentation] = (),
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
        self.augment = augment
        self.validation_fraction = validation_fraction
        self.device = device
        self.dtype = dtype
        self.random_state = random_state

    def fit(
        self, X: Any, y: ArrayLike | None = None, validation: Any = None, checkpoint: PathLike | None = None
    ) -> Self:
        """Train for `max_epochs`.

        Args:
            X: the samples, which may be left on disk by `open`.
            y: `[sample]`; by default their own labels.
            validation: labelled spikes, or a pair of data and labels, to score after each epoch.
            checkpoint: a model file that is written after each epoch. If it exists, training goes on from it.

        Returns:
            The classifier itself.
        """
        device, data = checked_device(self.device), spikes_or_array(X)
        labels = labels_of(data, y)
        classes = classes_in(labels)
        if not isinstance(data, Spikes) and data.min() == 0 and data.max() == 255:
            warnings.warn("the array runs from 0 to 255; pixels want dividing by 255, or the type uint8", stacklevel=2)
        self._follow(data)
        checked_whole("steps", self.steps)
        if self._augmentations() and not isinstance(data, Spikes):
            raise EventsimError("`augment` changes spikes, and the data is a static array; encode it first")
        progress = self._begin(checkpoint, data, labels)
        self.input_shape_ = (
            list(data.unit_shape or [data.n_units]) if isinstance(data, Spikes) else list(data.shape[1:])
        )
        self._build(len(classes), progress.saved)
        self._input_ids = getattr(data, "unit_ids", None)
        training = Training.on(data, labels, classes) if isinstance(data, Spikes) else Training()
        # Neurons that remember for long would go on firing long after the last event, and drown what they said.
        tail = 0.0 if isinstance(data, Spikes) and self.decay_ > 0.5 else None
        self._training = replace(training, dtype=dtype_name(self.dtype), tail=tail)
        (data, labels), held = self._split(data, labels, validation, self.seed_)
        if isinstance(data, Spikes) and tail is None:
            data = run_on(data, self.blocks_[0].neuron(self.dt_).response_time * (len(self.blocks_) + 1))
        with self._blocks_on(device) as blocks:
            targets = np.searchsorted(classes, labels)
            feeder = Feeder(list(blocks), data, targets, self.batch_size, self.dt_, self.steps, self._augmentations())
            trainer = Trainer(
                partial(self._learn, feeder),
                self._figures,
                partial(self._network, classes),
                partial(self._arrays, True),
            )
            self._run_epochs(trainer, len(labels), held, progress)
        self._check_learned(data, labels)
        return self

    def state(self) -> ClassifierState:
        return super().state()._replace(arrays=self._arrays(with_moments=False))

    @classmethod
    def from_state(cls, state: ClassifierState, network: Network) -> Self:
        given = {f"{name}_": state.parameters.get(name) for name in _FOLLOWING if f"{name}_" not in state.fitted}
        state.fitted.update(given)  # files from before these followed the data
        self = super().from_state(state, network)
        self._build(len(self.classes_), state)
        return self

    def _follow(self, data: Spikes | NDArray[Any]) -> None:
        dt, pace, self._takes_spikes = None if self.dt is None else checked_number("dt", self.dt, above=0), 1.0, False
        if isinstance(data, Spikes) and (some := data[:: max(len(data) // _MEASURED, 1)].load()).n_events:
            span, self._takes_spikes = float(np.quantile(some.times, 0.99)) or float(np.median(some.durations)), True
            if some.amplitudes is not None and some.resolution:  # frames, such as those of `encode.direct`
                dt = dt or max(some.resolution, span / 30)
            else:
                gap = span / some.counts.mean()
                dt = dt or float(f"{np.clip(_ENOUGH * gap, span / 30, span / 10):.1g}")
                pace = float(np.clip((dt / gap / _ENOUGH) ** 2, 0.1, 1.0))
        self.dt_, self.decay_ = dt or 10.0, math.exp(-pace) if self.decay is None else self.decay
        self.threshold_ = pace**0.6 if self.threshold is None else self.threshold
        self.learning_rate_ = 5e-4 * pace**0.6 if self.learning_rate is None else self.learning_rate
        checked_number("decay", self.decay_)

    def _most_epochs(self, n_samples: int) -> int:
        usual = np.clip(30 // math.ceil(n_samples / self.batch_size), 10, 30) if self._takes_spikes else 10
        return int(usual) if self.max_epochs is None else self.max_epochs

    def _scores(self, X: Any) -> NDArray[np.float64]:
        data = spikes_or_array(X)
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
        """The blocks rest on the CPU, so that a pickle opens on any machine. In the middle of `fit` they stay."""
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
        settings = {name: getattr(self, name) for name in ("rule", "bias", "frozen_classifier", "feedback")}
        settings |= {name: getattr(self, f"{name}_") for name in _FOLLOWING[1:]}
        blocks = []
        for layer in layers:
            if pooling := re.fullmatch(r"P([1-9]\d*)", str(layer), re.IGNORECASE):
                pool *= int(pooling[1])
                continue
            blocks.append(Block(shape, layer, n_classes, pool=pool, seed=rng, **settings))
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

    def _rate(self) -> float:
        drops = sum(self.n_epochs_ >= milestone for milestone in self.milestones)
        return self.learning_rate_ * checked_number("rate_factor", self.rate_factor, above=0) ** drops

    def _learn(self, feeder: Feeder, samples: NDArray[np.int64], rng: np.random.Generator) -> None:
        for block in self.blocks_:
            block.learning_rate = self._rate()
        feeder.learn(samples, rng)

    def _figures(self) -> dict[str, Any]:
        statistics = [block.statistics() for block in self.blocks_]
        by_block = {name: [figures[name] for figures in statistics] for name in ("loss", "error")}
        return {"learning_rate": self._rate(), **by_block}

    def _arrays(self, with_moments: bool) -> dict[str, NDArray[Any]]:
        tensors = self.blocks_.state_dict().items()
        return {name: t.cpu().numpy() for name, t in tensors if with_moments or name.endswith(("weight", "bias"))}

    def _network(self, classes: NDArray[Any]) -> Network:
        shape = self.input_shape_ if self.input_shape_[1:] else None
        network = from_blocks(self.blocks_, self.dt_, classes)
        return network.replace(input_shape=shape, input_ids=self._input_ids, training=self._training)
