"""Stimuli that hold each value for a while. Each change is one row of a matrix, onto the neurons' drive."""

from typing import Any

import numpy as np

from eventsim._base.jit import inlined
from eventsim._base.simd import exp, exponential_draw, sin, spread, sqrt
from eventsim._base.timing import INSTANT
from eventsim._base.vectors import FLOATS, INTEGERS, load, record, reserve, store, view
from eventsim.backends.event.inputs.draws import first_counter, keys_of
from eventsim.backends.event.schedule.arrivals import make_room, own_lanes
from eventsim.backends.event.schedule.link import Link, Members
from eventsim.backends.event.schedule.records import DENSE, LINK
from eventsim.model.inputs import Noise, Steps

STIMULUS_LINK = record(
    LINK,
    scales=FLOATS,  # like the other vectors, of each neuron from `first_target` on
    change_times=FLOATS,  # these two, of Steps
    drives=FLOATS,  # [change, neuron], or [change]
    interval=float,  # these five, of Noise
    on=float,
    off=float,
    memory=float,  # the correlation of one value with the next
    keys=INTEGERS,
    change=np.int64,  # the next
    levels=FLOATS,  # the drive is a level times its scale
    counters=FLOATS,
    given=FLOATS,  # the drive that the neurons have
)

_MOST_IN_A_WINDOW = 16


def stimulus_link(members: Members, name: str, number: int, stimulus: Steps | Noise, variable: int) -> Link:
    first, length, places = members.span_of([name])

    def padded(values: Any, *rows: int) -> Any:
        table = np.zeros((*rows, length), np.result_type(values, np.int64))
        table[..., places[name]] = values
        return table

    if isinstance(stimulus, Steps):
        times, drives = stimulus.times, stimulus.drives
        fields = {"change_times": times, "drives": padded(drives, len(times)) if drives.ndim == 2 else drives}
        fields["scales"] = padded(1.0)
        longest = np.min(times[_MOST_IN_A_WINDOW:] - times[:-_MOST_IN_A_WINDOW], initial=np.inf)
    else:
        fields = {
            "interval": stimulus.interval,
            "on": stimulus.start,
            "off": stimulus.stop,
            "memory": np.exp(-stimulus.interval / stimulus.tau) if stimulus.tau else 0,
        }
        fields |= {"scales": padded(stimulus.sd), "keys": padded(keys_of(name, members.sizes[name], 2**32 + number))}
        longest = _MOST_IN_A_WINDOW * stimulus.interval
    return Link(
        STIMULUS_LINK, DENSE, variable, fields | {"first_target": first, "row_length": length, "is_in_order": True},
        {"begin": begin, "list": list_changes}, longest_window=longest,
        state=("levels", "counters", "given"), parts={(stimulus.kind, name, number): places[name]},
    )  # fmt: skip


def begin(pool: Any, link: Any) -> None:
    """A sample, and each later piece of one, starts with no drive, and with a change to the value that then holds."""
    sample, counters = view(pool.sample)[0], view(link.counters)
    link.change, link.next = 0, sample.start
    if link.interval:
        link.change = max(int(np.ceil((sample.start * (1.0 - INSTANT) - link.on) / link.interval)), 0)
    while link.change < link.change_times.length and view(link.change_times)[link.change] < pool.cut:
        link.change += 1
    for j in range(link.row_length):
        view(link.given)[j] = 0.0
        if link.interval and not (sample.start and counters[j]):
            counters[j] = first_counter(sample.seed, sample.index, view(link.keys)[j])
            view(link.levels)[j] = _normal_draw(counters[j])


@inlined
def _normal_draw(counter: Any) -> Any:
    """By the method of Box and Muller, from this counter and the next."""
    return sqrt(2.0 * exponential_draw(counter)) * sin(np.pi * (exp(-exponential_draw(counter + 1.0)) - 0.5))


@inlined
def _time_of(link: Any, change: int) -> float:
    if link.interval:
        return min(link.on + change * link.interval, link.off) if link.next < link.off else np.inf
    return view(link.change_times)[change] if change < link.change_times.length else np.inf


def list_changes(pool: Any, link: Any) -> None:
    count, levels, given = 0, view(link.levels), view(link.given)
    while link.next < pool.cut:
        changes = _time_of(link, link.change) <= link.next * (1.0 + INSTANT)
        link.change += changes
        is_on = not link.interval or (link.change > 0 and link.next < link.off)
        make_room(link, count, 1)
        link.starts.length, link.weights.length = count, count * link.row_length
        reserve(link.starts, count + 1)[count] = start = count * link.row_length
        view(link.times)[count], view(link.amounts)[count] = link.next, 1.0
        weights = reserve(link.weights, start + link.row_length)
        for first in own_lanes(pool, link):
            j = first - link.first_target
            level = load(levels, j)
            if link.interval and changes and link.change > 1:
                fresh = _normal_draw(load(view(link.counters), j) + 2.0 * link.change)
                level = link.memory * level + sqrt(1.0 - link.memory**2) * fresh
                store(levels, j, level)
            elif not link.interval and link.drives.length > link.change_times.length and link.change:
                level = load(view(link.drives), (link.change - 1) * link.row_length + j)
            elif not link.interval:
                level = spread(view(link.drives)[link.change - 1] if link.change else 0.0)
            drive = level * load(view(link.scales), j) * (1.0 if is_on else 0.0)
            store(weights, start + j, drive - load(given, j))
            store(given, j, drive)
        link.next, count = _time_of(link, link.change), count + 1
    link.times.length = count
