"""The records that the backward pass works on.

An *adjoint* belongs to a pool of the engine. For each neuron it holds p, the gradient of the loss in the voltage, and
a q for each term. Going back in time these decay by the forward pass's own factors, and change only at the neuron's own
spikes and releases. A *path* is a connection, whose arrivals read them.
"""

import numpy as np

from eventsim._base.vectors import FLOATS, INDICES, INTEGERS, UNITS, record, references_to, vector_of
from eventsim.backends.event.schedule.records import EVENTS

PURPOSES = ("fire", "peak", "mean", "last")
FIRE, PEAK, MEAN, LAST = range(4)
PROBED = 100
"""In a trace, beside the causes of spikes: the voltage was recorded, and the `amount` is the gradient in it."""
OF_TERMS = ("rate", "mode_offset", "gain", "jump", "at_spike")

SEGMENT = record(  # a neuron's adjoint from one of its events back to the one before
    time=float,
    owed=float,  # the gradient in the time of this event, if that is the time of an input
    later=np.int64,  # the neuron's next segment, or -1
)

ADJOINT = record(
    **dict.fromkeys(OF_TERMS, FLOATS),  # each [term, width]
    leak_rate=FLOATS,  # these two: [width]
    drop=FLOATS,  # what a spike subtracts
    width=np.int64,
    stride=np.int64,  # 0 if all neurons share those constants, else 1
    size=np.int64,
    n_terms=np.int64,
    n_currents=np.int64,
    lifetime=float,
    purpose=np.int64,
    discount_rate=float,
    end=float,
    source=np.int64,
    first_path=np.int64,
    last_path=np.int64,
    trace=EVENTS,  # the spikes and releases of the forward pass
    trace_offsets=INTEGERS,
    cursor=np.int64,  # the entries before this one are still to come; likewise the spikes
    spike=np.int64,
    segments=vector_of(SEGMENT, "segments"),
    history=FLOATS,  # [segment, 1 + term]: p and each q
    heads=INTEGERS,  # each neuron's earliest segment so far
    since=FLOATS,  # that segment again, for lanes: its time
    present=FLOATS,  # and [1 + term, neuron]
    stored=FLOATS,  # the same as of the origin, in the form of dynamics.stored_change
    origin=float,
    earliest=float,  # the time of the last event that was taken
    pending=FLOATS,  # what each neuron owes to the time of its previous spike
    least_slope=float,
    pulls=FLOATS,  # [neuron]: added to p at each spike
    seeds=FLOATS,  # for a readout by voltage: [sample, neuron]
    peaks=FLOATS,  # [sample, height or time or slope, neuron]
)

SOURCE = record(
    times=FLOATS,
    units=UNITS,
    amplitudes=FLOATS,
    offsets=INTEGERS,  # empty if it is the same in every sample
    gradients=FLOATS,  # in the times; empty for the input
)

PATH = record(
    source=np.int64,
    first_unit=np.int64,
    n_units=np.int64,
    first_target=np.int64,
    n_targets=np.int64,
    term=np.int64,  # -1 for jumps
    delay=float,  # the shortest
    weights=FLOATS,
    delays=FLOATS,  # empty if all are the same
    starts=INTEGERS,  # these two are empty for a matrix
    targets=INDICES,
    row_of=INDICES,  # these three are a convolution's
    shifts=INDICES,
    places=INTEGERS,
    weight_gradients=FLOATS,
    delay_gradients=FLOATS,  # empty if they are not wanted
    first=np.int64,  # the source's spikes from here to the cursor are still to come
    cursor=np.int64,
)

JOB = record(
    durations=FLOATS,
    circuits=INTEGERS,  # the bounds of the adjoints that advance together
    adjoints=references_to(ADJOINT, "adjoints"),
    paths=references_to(PATH, "paths"),
    sources=references_to(SOURCE, "logs"),
)
