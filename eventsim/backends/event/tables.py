"""The records that the engine works on.

A *stage* is one or more populations that run as one. A *circuit* is the stages that share a cycle, and so advance
together. A *link* carries the spikes of a *source* to a stage. Vectors refer to arrays, or own memory that grows.
"""

import numpy as np

from eventsim._base.vectors import FLOATS, INDICES, INTEGERS, UNITS, record, vector_of
from eventsim.backends.background import TRAINS_FIELDS

EVENT = record(  # a spike, or its arrival at one neuron
    time=float,
    carry=float,  # what rounding has left out of the time; see arrivals.delayed
    weight=float,
    index=np.int32,  # of the neuron that fired; in a neuron's list of arrivals, of the one before
    term=np.int32,  # that an arrival feeds, or NO_TERM for a jump
)
EVENTS = vector_of(EVENT, "events")
NO_TERM = -1
FIRST_PLASTIC = -2
"""An arrival at plastic synapse k has the `term` `FIRST_PLASTIC - k`, and its amplitude as its `weight`."""

CROSSED, INHERITED, BY_JUMP, RELEASED = range(4)
"""The `term` of a neuron's own event, which gradients need, as they do its slope in `weight`. A spike is a smooth
crossing, or has the time of the neuron's last spike or release, or that of an input."""

TERM = record(  # a current or a part of the threshold, of the one neuron that is being looked at closely
    value=float,
    later=float,  # its value at a trial time
    rate=float,
    mode_offset=float,  # see dynamics.stored_change
    gain=float,
    jump=float,
)
TERMS = vector_of(TERM, "terms")

SUBTRACT, HOLD, SHUNT = range(3)
CELL = record(
    leak_rate=float,
    threshold=float,  # like all voltages here, above where V settles
    reset=float,  # the voltage that is held, or the amount that is subtracted
    refractory=float,
    reset_kind=np.int64,
)

NEURON = record(
    release=float,  # when its refractory time ends: FREE if it has none, and infinite if it is shunted
    release_carry=float,
    due=float,  # its time in the queue, or infinity
    last_arrival=np.int32,  # while it is flagged: the head of its list in the stage's `collected`
    n_arrivals=np.int32,
)
FREE = -1.0

FAN = record(  # the synapses of one plastic connection into one neuron
    neuron=np.int64,
    term=np.int64,
    first=np.int64,
    stop=np.int64,
    **dict.fromkeys(("tau_plus", "tau_minus", "a_plus", "a_minus", "w_min", "w_max"), float),
    origin=float,  # the time as of which its synapses' traces are stored
    spike_trace=float,  # of the neuron's own spikes, as of the last
    last_spike=float,
    recorded=np.int64,  # the number of times at which its weights have been written down
)

SOURCE = record(  # the input, the bias, a stimulus, or the spikes of a stage
    times=FLOATS,
    units=UNITS,
    amplitudes=FLOATS,  # empty unless graded
    carries=FLOATS,  # empty unless it is a stage's
    start=np.int64,  # of the current sample
    stop=np.int64,
    frontier=float,  # no spike before this time is still to come
)
INPUT_SOURCE = 0

ROW = record(  # synapses that one spike reaches at one time
    time=float,
    carry=float,
    amplitude=float,
    start=np.int64,
    stop=np.int64,
    shift=np.int64,  # added to their targets
    rise=float,  # the most that a weight of 1 can add to a voltage before the horizon
    dx=float,  # what it adds to the stored state
    dy=float,
)
FLIGHT = record(  # a spike that has reached only some of its synapses
    next=float, time=float, carry=float, amplitude=float, position=np.int64, stop=np.int64, shift=np.int64,
)  # fmt: skip

DENSE, RUNS, SINGLES, BACKGROUND = range(4)
"""How a link's synapses are stored: as a matrix, in runs that share a delay, one by one, or not at all."""

LINK = record(
    kind=np.int64,
    source=np.int64,
    first_unit=np.int64,  # the units of its source that it listens to
    n_units=np.int64,
    term=np.int64,
    delay=float,  # the shortest
    is_plastic=np.bool_,  # then its targets are no neurons, but the stage's plastic synapses
    low=np.int64,  # the targets that belong to this thread
    high=np.int64,
    longest_burst=np.int64,  # the most spikes that one window should take
    jump=float,  # these three bound its kernel: at the start, in slope, and in height
    gain=float,
    peak=float,
    weights=FLOATS,
    first_target=np.int64,  # of a dense matrix, whose rows are padded to whole lanes
    row_length=np.int64,
    row_starts=INTEGERS,  # where each row's runs, or single synapses, start
    row_of=INDICES,  # these two are a convolution's
    shifts=INDICES,
    delays=FLOATS,  # of each run or synapse, ascending within a row; empty if all are the same
    run_starts=INTEGERS,  # where the synapses of each run that belong to this thread start and stop
    run_stops=INTEGERS,
    targets=INDICES,
    cursor=np.int64,  # the first spike of the source that has not begun to arrive
    flights=vector_of(FLIGHT, "flights"),
    next_flight=float,
    rows=vector_of(ROW, "rows"),  # what arrives in the present window: these, or single events in the fields below
    rows_done=np.int64,
    **TRAINS_FIELDS,
    carries=FLOATS,
    dx=FLOATS,
    dy=FLOATS,
)

FIRE, PEAK, PROBE, MEAN, LAST = range(5)
"""What a stage is for. All but the first repeat another stage in order to measure its voltages."""

STAGE = record(
    purpose=np.int64,
    size=np.int64,  # padded to whole lanes
    low=np.int64,  # the neurons that belong to this thread
    high=np.int64,
    source=np.int64,  # index in the sources of this stage's spikes
    first_link=np.int64,
    last_link=np.int64,
    n_currents=np.int64,
    n_terms=np.int64,
    cells=vector_of(CELL, "cells"),  # one for all, or one per neuron
    stride=np.int64,  # 0 if all neurons share the constants below, else 1
    width=np.int64,  # of these tables, each [term, neuron]: one lane, or the size
    leak_rates=FLOATS,
    rates=FLOATS,
    mode_offsets=FLOATS,
    gains=FLOATS,
    jumps=FLOATS,
    peaks=FLOATS,  # the most that a current of 1 ever adds to the voltage
    at_spike=FLOATS,
    lifetime=float,  # how long one origin keeps its digits
    first_state=FLOATS,
    first_thresholds=FLOATS,
    population_of=INDICES,  # each neuron's, if there are several
    state=FLOATS,  # [1 + term, neuron]: x, and then the y of each term, as of the origin
    origin=float,
    is_dense=np.bool_,  # see scanning
    thresholds=FLOATS,  # infinite for a neuron that cannot fire now
    slack=FLOATS,  # how much more input each neuron can take, and still not fire before the horizon
    horizon=float,
    lookahead=float,  # from a sweep to its horizon
    misses=np.int64,  # since the sweep: close looks at neurons that then did nothing
    neurons=vector_of(NEURON, "neurons"),
    due_times=FLOATS,  # these three: the queue of neurons that will be released, or may fire without further input
    due_neurons=INDICES,
    next_due=float,
    wake=float,  # the first time at which the queue or a background needs a window, on any thread
    first_fans=vector_of(FAN, "fans"),  # from here on: see plasticity
    fan_starts=INTEGERS,  # [neuron + 1]
    fan_of=INDICES,  # these four: [synapse]
    weight_places=INTEGERS,  # in the network's plastic weights
    plastic_weights=FLOATS,
    arrival_traces=FLOATS,
    fans=vector_of(FAN, "fans"),
    trace=EVENTS,  # its own events in all samples, if the run traces them
    trace_offsets=INTEGERS,
    spike_counts=INTEGERS,  # of each population in this sample
    flagged=INDICES,  # the rest is scratch for one window
    near_lanes=INTEGERS,
    collected=EVENTS,
    arrivals=EVENTS,
    fired=EVENTS,
    terms=TERMS,
    slopes=TERMS,
    decays=FLOATS,
    new_misses=np.int64,
    replayed=np.int64,  # arrivals beyond the first of each neuron
    probed=INTEGERS,  # from here on: for measuring
    probe_times=FLOATS,
    probe=np.int64,  # the first probe time of the window
    next_probe=np.int64,  # of the neuron that is being replayed
    discount_rate=float,
    end=float,  # of the sample
    results=FLOATS,  # [sample, neuron], or for a probe [sample, time, probed neuron]
    peak_times=FLOATS,
    peak_slopes=FLOATS,
)

CIRCUIT = record(
    first_stage=np.int64,
    last_stage=np.int64,
    longest_window=float,
    window=float,  # the length of the next one
    reached=float,  # all before this time has been done
)

MAIL = record(fired=EVENTS, wake=float, new_misses=np.int64, replayed=np.int64, padding=(np.int64, 9))

RUN = record(
    offsets=INTEGERS,  # of the input's samples
    durations=FLOATS,
    log_offsets=INTEGERS,  # [sample, source]: where each log ends
    first_sample=np.int64,  # its index in the whole data
    seed=np.int64,
    max_spikes=np.int64,
    traces=np.bool_,
    first_weights=FLOATS,  # these two: the network's plastic weights
    last_weights=FLOATS,
    carries_weights=np.bool_,  # from each sample to the next
    weight_times=FLOATS,
    recorded_weights=FLOATS,  # [sample, time, synapse]
    continues=np.bool_,  # the sample goes on in a later call
    whole_windows=np.bool_,  # stop before a window whose input is not all known yet
    sample=np.int64,
    circuit=np.int64,
    started=np.bool_,
    fuel=np.int64,  # work left before the engine pauses
    culprit=np.int64,  # these two: the stage and the neuron that passed the budget
    culprit_neuron=np.int64,
    member=np.int64,  # of a team of threads that share one sample
    team_size=np.int64,
    rounds=INTEGERS,
    mail=vector_of(MAIL, "mail"),
    spare=EVENTS,  # these two: scratch for sorting
    buckets=INTEGERS,
)


class OverBudgetError(Exception):
    """Raised by a kernel; the run's `culprit` says where."""
