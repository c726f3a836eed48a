"""The priority queue of a stage's neurons.

A window takes all entries before some time at once, and in any order. So they need not be kept sorted: one vector pass
parts those that are due from the rest, which is several times as fast as popping a heap.
"""

from typing import Any

import numpy as np

from eventsim._base.jit import inlined
from eventsim._base.simd import LANES, bits_of, count_of, counting_from, least, packed, smaller, spread, where
from eventsim._base.vectors import load, lowest_bit, reserve, store, view


@inlined
def enqueue(stage: Any, j: int, time: float) -> None:
    """An entry that this one overtakes stays in the queue, and is passed over when its time comes."""
    neuron, count = view(stage.neurons)[j], stage.due_times.length
    if time < neuron.due:
        neuron.due, stage.next_due = time, smaller(stage.next_due, time)
        reserve(stage.due_times, count + LANES)[count], reserve(stage.due_neurons, count + LANES)[count] = time, j
        stage.due_times.length = stage.due_neurons.length = count + 1


@inlined
def take_due(stage: Any, before: float) -> None:
    """Move the neurons whose time comes `before` this one to the stage's `flagged`."""
    if stage.next_due >= before:
        return
    times, neurons, count = view(stage.due_times), view(stage.due_neurons), stage.due_times.length
    kept, earliest = 0, spread(np.inf)
    for k in range(0, count, LANES):
        time, indices = where(counting_from(k) < count, load(times, k), np.inf), load(neurons, k)
        due, stays = bits_of(time < before), (time >= before) & (time < np.inf)
        while due:
            place, due = k + lowest_bit(due), due & (due - 1)
            neuron = view(stage.neurons)[neurons[place]]
            if neuron.due == times[place]:
                neuron.due, view(stage.flagged)[stage.flagged.length] = np.inf, neurons[place]
                stage.flagged.length += 1
        store(times, kept, packed(time, stays))
        store(neurons, kept, packed(indices, stays))
        kept, earliest = kept + count_of(stays), smaller(earliest, where(stays, time, np.inf))
    stage.due_times.length = stage.due_neurons.length = kept
    stage.next_due = least(earliest)
