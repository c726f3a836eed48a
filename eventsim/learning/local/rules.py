"""ELL, FELL and BELL (Ma, Yan, Yu and Yu 2022): how the error of a step reaches the inputs that caused it.

With `q = exp(-|u - h|)` the surrogate slope of a spike, a voltage passes `k = decay (1 - h q)` of a change on to
the next step. ELL ignores that path. FELL follows it at every step, and BELL once, at the end of the batch.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from eventsim.learning.local.layers import Frame

Term = tuple[Frame, Tensor]


class LayerStep(NamedTuple):
    """What one layer saw at one step, and its surrogate slope q."""

    frame: Frame
    slope: Tensor


class LocalRule:
    """ELL: each error is blamed on its own step's input alone.

    A rule is shown the steps in order. It answers with the terms of the encoder's and the classifier's gradient
    whenever an Adam step is due. `feed_back` carries an error from the classifier's voltages to the hidden spikes.
    """

    def __init__(
        self, decay: float, threshold: float, feed_back: Callable[[Tensor], Tensor], dtype: torch.dtype
    ) -> None:
        self._decay, self._threshold, self._feed_back, self._dtype = decay, threshold, feed_back, dtype

    def step(self, hidden: LayerStep, output: LayerStep, error: Tensor) -> tuple[list[Term], list[Term]] | None:
        """`error` is the gradient of the step's loss at the classifier's voltages."""
        return [(hidden.frame, hidden.slope * self._feed_back(error))], [(output.frame, error)]

    def finish(self) -> tuple[list[Term], list[Term]] | None:
        return None

    def _carried(self, slope: Tensor) -> Tensor:
        return (slope * (-self._decay * self._threshold)).add_(self._decay)


class Forward(LocalRule):
    """FELL. Its trace per sample and synapse is a sum over earlier inputs, so we blame those inputs directly.

    That takes memory per neuron and not per synapse. Steps so old that their share is below rounding are forgotten.
    """

    def __init__(
        self, decay: float, threshold: float, feed_back: Callable[[Tensor], Tensor], dtype: torch.dtype
    ) -> None:
        super().__init__(decay, threshold, feed_back, dtype)
        largest = decay * max(1.0, threshold - 1.0)
        memory = math.ceil(math.log(torch.finfo(dtype).eps) / math.log(largest)) if largest < 1 else None
        self._pasts: tuple[deque[Term], deque[Term]] = deque(maxlen=memory), deque(maxlen=memory)

    def step(self, hidden: LayerStep, output: LayerStep, error: Tensor) -> tuple[list[Term], list[Term]] | None:
        both = super().step(hidden, output, error)
        assert both is not None
        for terms, past, now in zip(both, self._pasts, (hidden, output), strict=True):
            for frame, carried in past:
                terms.append((frame, terms[-1][1] * carried))
            past.appendleft((now.frame, self._carried(now.slope)))
        return both


class Backward(LocalRule):
    """BELL: backpropagation through time within the block."""

    def __init__(
        self, decay: float, threshold: float, feed_back: Callable[[Tensor], Tensor], dtype: torch.dtype
    ) -> None:
        super().__init__(decay, threshold, feed_back, dtype)
        self._steps: list[tuple[LayerStep, LayerStep, Tensor]] = []

    def step(self, hidden: LayerStep, output: LayerStep, error: Tensor) -> None:
        self._steps.append((hidden, output, error))

    def finish(self) -> tuple[list[Term], list[Term]]:
        encoder: list[Term] = []
        classifier: list[Term] = []
        for hidden, output, error in reversed(self._steps):
            a = error.addcmul(self._carried(output.slope), classifier[-1][1]) if classifier else error
            b = hidden.slope * self._feed_back(a)
            encoder.append((hidden.frame, b.addcmul_(self._carried(hidden.slope), encoder[-1][1]) if encoder else b))
            classifier.append((output.frame, a))
        return encoder, classifier


RULES: dict[str, type[LocalRule]] = {"ELL": LocalRule, "FELL": Forward, "BELL": Backward}
