"""The records that the engine works on, and the bridge that lets a record refer to an array.

A network has any number of arrays, but a kernel has a fixed signature. So a record holds the address and length of
each of its arrays. Nothing is copied, and one compiled engine runs every network.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

ARRAY = np.dtype([("address", np.intp), ("length", np.intp)], align=True)


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


ENTRY = _record(time=float, item=np.int64)
HEAP = _record(entries=ARRAY, count=np.int64)

CELL = _record(
    leak_rate=float,  # 1 / tau_m
    current_rate=float,  # 1 / tau_s, or 0 without a current
    current_gain=float,
    jump_gain=float,
    drift=float,  # the drive of a neuron without leak; with a leak it is part of `base`
    base=float,  # where V settles. Kernels work on u = V - base
    bar=float,  # the u at which it fires
    reset=float,  # the u that is held, or the amount that is subtracted
    refractory=float,
    shear=float,  # see dynamics.Basis
)

FREE, REFRACTORY, SHUNTED = range(3)
NEURON = _record(
    due=float,  # its time in the queue of crossings, or infinity
    since=float,  # its last spike or release
    solved_at=np.int64,  # the instant of its population at which `due` was exact, and not just a bound
    phase=np.int64,
)

SOURCE = _record(  # the input, the bias, or the log of a population
    times=ARRAY,
    units=ARRAY,
    amplitudes=ARRAY,  # empty unless graded
    start=np.int64,  # of the current sample
    stop=np.int64,
    frontier=float,  # no spike before this time is still to come
)
INPUT_SOURCE, BIAS_SOURCE, FIRST_POPULATION = range(3)

DENSE, SPARSE, STAGGERED = range(3)  # staggered: a delay per synapse, each row sorted by delay
LINK = _record(
    kind=np.int64,
    source=np.int64,
    weights=ARRAY,
    row_starts=ARRAY,
    targets=ARRAY,
    delays=ARRAY,
    delay=float,  # the shortest
    cursor=np.int64,  # the first spike of the source that has not arrived
    in_flight=HEAP,  # staggered spikes that have reached only some of their targets
)

SUBTRACT, HOLD, SHUNT = range(3)
POPULATION = _record(
    size=np.int64,
    source=np.int64,  # its own log
    first_link=np.int64,
    last_link=np.int64,
    reset_kind=np.int64,
    cells=ARRAY,  # one for all, or one per neuron
    uniform=np.bool_,  # all neurons share one basis, so that the vector paths apply
    lowest_bar=float,
    span=float,  # how long one origin keeps its digits
    tick=float,  # see neurons.on_tick
    u_start=ARRAY,
    x=ARRAY,
    y=ARRAY,
    bars=ARRAY,  # infinite for a neuron that cannot fire now
    flags=ARRAY,
    flag_words=ARRAY,  # the same memory, eight flags at a time
    neurons=ARRAY,
    at_shunt=ARRAY,  # (u, i) of each shunted neuron at its spike
    origin=float,  # the time to which x and y refer
    now=float,  # the last instant with input
    basis_now=(float, 3),
    instant=np.int64,  # counts those instants
    horizon=float,  # every neuron that can fire before this time is in the queue
    swept=float,  # when the horizon was set
    deliveries=np.int64,  # since then
    crossings=HEAP,
    releases=HEAP,
    probe_times=ARRAY,
    probe_neurons=ARRAY,
    probe_values=ARRAY,
    probe=np.int64,  # the next probe time
)

RUN = _record(
    offsets=ARRAY,  # of the input's samples
    durations=ARRAY,
    log_offsets=ARRAY,  # [sample, population]: where each log ends
    sample=np.int64,
    started=np.bool_,
    continues=np.bool_,  # the last sample goes on in a later call
    max_spikes=np.int64,
    fuel=np.int64,  # work left before the engine pauses
    culprit=np.int64,  # the population that a status is about
)
DONE, PAUSED, LOG_FULL, QUEUE_FULL, OVER_BUDGET = range(5)


def _viewer(dtype: Any) -> Callable[[Any], Any]:
    """A function for kernels that gives the array of ``dtype`` to which an ARRAY record refers."""
    array_type = types.Array(from_dtype(np.dtype(dtype)), 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        address, length = (
            builder.load(cgutils.get_record_member(builder, arguments[0], offset, cgutils.intp_t))
            for offset in (0, np.dtype(np.intp).itemsize)
        )
        itemsize = cgutils.intp_t(np.dtype(dtype).itemsize)
        data = builder.inttoptr(address, array.data.type)
        context.populate_array(array, data=data, shape=[length], strides=[itemsize], itemsize=itemsize, meminfo=None)
        return array._getvalue()

    return intrinsic(lambda typing_context, record: (array_type(record), generate))


floats = _viewer(np.float64)
integers = _viewer(np.int64)
indices = _viewer(np.uint32)
flags_in = _viewer(np.uint8)
entries_in = _viewer(ENTRY)
cells_in = _viewer(CELL)
neurons_in = _viewer(NEURON)
