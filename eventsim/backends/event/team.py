"""Threads that share one sample. Each has an engine of its own, and owns a range of every stage's neurons.

After each window they tell each other what fired. Every decision follows from totals over all neurons, so the log is
the same for any number of them.
"""

import os
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from eventsim._base.jit import helper, inlined
from eventsim._base.simd import smaller
from eventsim._base.vectors import reserve, view

APART = 16
"""Entries of `rounds` from one member's to the next, so that no two share a cache line. The first says to give up."""

_SPINS = 1000  # before a waiting thread offers its core to others
_give_way = types.ExternalFunction("sched_yield" if os.name == "posix" else "SwitchToThread", types.int32())


class GaveUpError(Exception):
    """Another member of the team has failed, or was interrupted."""


def _address(context: Any, builder: Any, values: Any) -> Any:
    return builder.gep(builder.bitcast(builder.extract_value(values[0], 0), cgutils.intp_t.as_pointer()), [values[1]])


@intrinsic
def _announce(typing_context: Any, rounds: Any, index: Any, number: Any) -> Any:
    """Store a number, after all that this thread has written so far."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store_atomic(values[2], _address(context, builder, values), "release", 8)

    return types.void(rounds, types.int64, types.int64), generate


@intrinsic
def _announced(typing_context: Any, rounds: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_address(context, builder, values), "acquire", 8)

    return types.int64(rounds, types.int64), generate


@inlined
def _extend(vector: Any, more: Any) -> None:
    events = reserve(vector, vector.length + more.length)
    for k in range(more.length):
        events[vector.length + k] = view(more)[k]
    vector.length += more.length


@helper
def share(run: Any, stage: Any) -> None:
    """Give the stage the spikes and the totals of the whole team."""
    rounds, mail = view(run.rounds), view(run.mail)
    number = rounds[(run.member + 1) * APART] + 1
    # Each has two letters in turn, since another member may still be reading its last.
    letter = mail[2 * run.member + number % 2]
    letter.fired.length, letter.wake = 0, stage.wake
    letter.new_misses, letter.replayed = stage.new_misses, stage.replayed
    _extend(letter.fired, stage.fired)
    _announce(rounds, (run.member + 1) * APART, number)
    for other in range(run.team_size):
        spins = 0
        while _announced(rounds, (other + 1) * APART) < number:
            spins += 1
            if spins > _SPINS:
                if _announced(rounds, 0):
                    raise GaveUpError
                _give_way()
        if other != run.member:
            letter = mail[2 * other + number % 2]
            _extend(stage.fired, letter.fired)
            stage.wake = smaller(stage.wake, letter.wake)
            stage.new_misses += letter.new_misses
            stage.replayed += letter.replayed
