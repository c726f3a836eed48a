"""The records that the backward pass works on.

An *adjoint* belongs to a stage of the engine. For each neuron it holds p, the gradient of the loss in the voltage, and
a q for each term. Going back in time these decay by the forward pass's own factors, and change only at the neuron's own
spikes and releases. A *path* is a connection, whose arrivals read them.
"""

import numpy as np

from eventsim._base.vectors import FLOATS, INDICES, INTEGERS, UNITS, record, vector_of
from eventsim.backends.event.tables import EVENTS, STAGE

FROM_STAGE = ("leak_rates", "rates", "mode_offsets", "gains", "jumps", "at_spike", "cells")
NUMBERS_FROM_STAGE = ("size", "n_currents", "stride", "width", "lifetime")

SEGMENT = record(  # a neuron's adjoint from one of its events back to the one before
    time=float,
    owed=float,  # the gradient in the time of this event, if that is the time of an input
    later=np.int64,  # the neuron's next segment, or -1
)

ADJOINT = record(
    **{name: STAGE[name] for name in (*FROM_STAGE, *NUMBERS_FROM_STAGE, "purpose", "n_terms", "discount_rate", "end")},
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
    seeds=FLOATS,  # these three, for a readout by voltage: [sample, neuron]
    peak_times=FLOATS,
    peak_slopes=FLOATS,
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
    term=np.int64,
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
