"""Pictures of voltages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from eventsim.errors import EventsimError
from eventsim.log import Log
from eventsim.plot.style import BLUE, GREY, ORANGE, checked_index, color_of, legend, literal, prepared
from eventsim.spikes import Spikes

_MOST_TRACES = 6


def voltages(
    log: Log,
    ax: Axes | None = None,
    *,
    population: str | None = None,
    sample: int = 0,
    neurons: Sequence[int] | None = None,
    threshold: float | None = None,
) -> Axes:
    """The voltages that ``simulate`` recorded, with each neuron's spikes marked along the top.

    Args:
        population: by default the last that has voltages.
        neurons: by default the first six that were recorded.
        threshold: where to draw a dashed line.
    """
    recorded = getattr(log, "voltages", {})
    name = population or next(reversed(recorded), "")
    if name not in recorded:
        whose = f" of {name!r}" if name else ""
        raise EventsimError(f"the data holds no voltages{whose}; simulate with record and record_times")
    trace = recorded[name]
    values, available = trace.values[checked_index("sample", sample, len(trace.values))], trace.neurons.tolist()
    if unknown := set(() if neurons is None else neurons) - set(available):
        raise EventsimError(f"the voltage of neuron {min(unknown)} of {name!r} was not recorded")
    ax, lines = prepared(ax), {}
    spikes = log[name][sample].load() if name in log else None
    for k, neuron in enumerate(available[:_MOST_TRACES] if neurons is None else neurons):
        (lines[f"neuron {neuron}"],) = ax.plot(
            trace.times, values[:, available.index(neuron)], color=color_of(k), linewidth=1.2,
            drawstyle="steps-post" if log.settings.get("backend") == "clocked" else "default",
        )  # fmt: skip
        if spikes is not None:
            fired = spikes.times[
                (spikes.units == neuron) & (spikes.times >= trace.times[0]) & (spikes.times <= trace.times[-1])
            ]
            ax.plot(fired, np.full(len(fired), 0.98), "v", color=color_of(k), ms=4, transform=ax.get_xaxis_transform())
    if threshold is not None:
        lines["threshold"] = ax.axhline(threshold, color=GREY, linestyle="--", linewidth=1)
    ax.margins(x=0, y=0.1)
    ax.set(xlabel="time (ms)", ylabel=literal(f"voltage in {name}"))
    legend(ax, lines, above=True)
    return ax


def tempotron(classifier: Any, sample: Spikes, ax: Axes | None = None, *, neuron: int | None = None) -> Axes:
    """A tempotron's voltage and its derivative on one sample, against the threshold, with the peak marked.

    ``neuron`` is by default the one with the highest peak. The voltages of the others are drawn faintly.
    """
    peak_times, peaks = (each[0] for each in classifier.peak(sample))
    chosen = int(peaks.argmax()) if neuron is None else checked_index("neuron", neuron, len(peaks))
    times = np.union1d(np.linspace(0, sample.durations[0], 1500), peak_times)
    voltage, slope = classifier.voltage(sample, times), classifier.derivative(sample, times)[:, chosen]
    # The slope over a suitable time is a voltage, and so can share the axis.
    swing = np.abs(voltage[:, chosen] - classifier.rest).max()
    scale = float(f"{0.5 * swing / np.abs(slope).max():.1g}") if slope.any() and swing else 1.0

    ax, classes = prepared(ax), classifier.classes_
    others = ax.plot(times, np.delete(voltage, chosen, axis=1), color="0.8", linewidth=0.8) if len(peaks) > 1 else []
    owner = f" for class {classes[chosen * len(classes) // len(peaks)]}" if others else ""
    entries = {
        f"voltage{owner}": ax.plot(times, voltage[:, chosen], color=BLUE, linewidth=1.8, zorder=3)[0],
        f"derivative × {scale:g} ms": ax.plot(times, scale * slope, color=ORANGE, linewidth=0.8)[0],
        "threshold": ax.axhline(classifier.threshold, color=GREY, linestyle="--", linewidth=1),
        f"peak at {peak_times[chosen]:.1f} ms": ax.plot(peak_times[chosen], peaks[chosen], "ko", ms=5, zorder=4)[0],
    }
    ax.axhline(0, color="k", linewidth=0.5, zorder=0)
    ax.set(xlabel="time (ms)", ylabel="voltage", xlim=(0, times[-1]))
    legend(ax, entries | ({"other neurons": others[0]} if others else {}), above=True)
    return ax
