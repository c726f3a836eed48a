"""The figures of the report."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator, StrMethodFormatter

from eventsim.comparison.closeup import Closeup
from eventsim.comparison.report import Report
from eventsim.comparison.verdict import Row
from eventsim.data.spikes import Spikes
from eventsim.plot.style import BLUE, GREEN, GREY, ORANGE, color_of, legend, literal, new_figure
from eventsim.plot.traces import draw_trace

_NEURONS_SHOWN = 40


def error_against_step(report: Report) -> Figure:
    """Unmatched spikes and mean shift of each population, and changed decisions."""
    figure, (spikes, shifts, decisions) = new_figure(3)
    rows = sorted(report.rows, key=lambda row: row["dt"])
    steps = [row["dt"] for row in rows]
    lines = {}
    for k, name in enumerate(rows[0]["populations"]):
        figures = [row["populations"][name] for row in rows]
        measure, label = ("rate_change", f"{name} (change of rate)") if name in report.chaotic else ("unmatched", name)
        (lines[label],) = spikes.plot(steps, [100 * each[measure] for each in figures], "o-", color=color_of(k), ms=4)
        if "isolated" in figures[0]:
            spikes.plot(steps, [100 * each["isolated"][measure] for each in figures], ":", color=color_of(k))
        shifts.plot(steps, [each["mean_shift_ms"] or np.nan for each in figures], "o-", color=color_of(k), ms=4)
    legend(spikes, lines)
    decisions.plot(steps, [100 * row["decisions_changed"] / report.n_samples for row in rows], "o-", color="k", ms=4)
    limits = report.tolerance.limits
    panels = [
        (spikes, "spikes without a partner (%)", 100 * limits.get("spikes", np.nan)),
        (shifts, "mean shift (ms)", limits.get("shift", np.nan)),
        (decisions, "decisions changed (%)", 100 * limits.get("decisions", np.nan)),
    ]
    for ax, title, limit in panels:
        ax.set(xscale="log", xlabel="step (ms)", ylabel=title, xlim=(steps[0] / 1.4, steps[-1] * 1.4))
        ax.set_xticks(steps, [f"{step:g}" for step in steps])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.axhline(limit, color=GREY, linestyle="--", linewidth=1)
        if report.recommended_dt:
            ax.axvline(report.recommended_dt, color=GREEN, alpha=0.18, linewidth=10, zorder=0)
    if any(row["mean_shift_ms"] for row in rows):
        _logarithmic(shifts)
    for ax in (spikes, decisions):
        top = max(ax.get_ylim()[1], 1)
        ax.set_ylim(-0.03 * top, top)
    return figure


def cost_against_error(report: Report) -> Figure:
    """What each step pays, in neuron updates and in wall time, for the error of its worst population."""
    figure, axes = new_figure(2)
    rows = sorted(report.rows, key=lambda row: row["dt"])
    errors, measure = [100 * _worst(report, row) for row in rows], "error of the worst population (%)"
    if not any(errors):
        errors, measure = [row["mean_shift_ms"] for row in rows], "mean shift (ms)"
    for ax, (cost, title) in zip(
        axes, {"neuron_updates": "neuron updates", "seconds": "wall time (s)"}.items(), strict=True
    ):
        (clocked,) = ax.plot(errors, [row[cost] for row in rows], "o-", color=ORANGE, ms=5)
        for error, row in zip(errors, rows, strict=True):
            ax.annotate(f"{row['dt']:g} ms", (error, row[cost]), (5, 4), textcoords="offset points", fontsize=8)
        (exact,) = ax.plot(0, (report.exact or {})[cost] or np.nan, "D", color=BLUE)
        ax.set(xlabel=measure, ylabel=title)
        _logarithmic(ax)
        ax.margins(0.12)
    legend(axes[0], {"exact": exact, "clocked": clocked})
    return figure


def divergence(report: Report, row: Row) -> Figure:
    """Both rasters around the first divergence of ``row``, and the neuron's voltage where it can be had."""
    where = row["first_divergence"]
    closeup = report.closeup(row, where)
    figure, axes = new_figure(1 if closeup.threshold is None else 2)
    names = ("exact", f"clocked, {row['dt']:g} ms") if report.is_sweep else ("first log", "second log")
    _overlaid_rasters(axes[0], closeup, where, names)
    if closeup.threshold is not None:
        _overlaid_voltages(axes[1], closeup, where)
    return figure


def _logarithmic(ax: Axes) -> None:
    """A logarithmic y axis with plain numbers."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(EngFormatter(sep=" ") if high > 1000 else StrMethodFormatter("{x:g}"))


def _worst(report: Report, row: Row) -> float:
    return max(
        each["rate_change" if name in report.chaotic else "unmatched"] for name, each in row["populations"].items()
    )


def _overlaid_rasters(ax: Axes, closeup: Closeup, where: dict[str, Any], names: tuple[str, str]) -> None:
    """Only the firing neurons nearest to the one that diverged, so that single spikes can be told apart."""
    start, stop = closeup.shown
    logs = [log[where["population"]] for log in closeup.logs]
    logs = [spikes.where((spikes.times >= start) & (spikes.times <= stop)) for spikes in logs]
    firing = np.union1d(np.union1d(logs[0].units, logs[1].units), [where["neuron"]]).astype(np.int64)
    shown = np.sort(firing[np.argsort(np.abs(firing - where["neuron"]), kind="stable")[:_NEURONS_SHOWN]])

    def points(spikes: Spikes) -> tuple[Any, Any]:
        spikes = spikes.where(np.isin(spikes.units, shown))
        return spikes.times, np.searchsorted(shown, spikes.units)

    (ours,) = ax.plot(*points(logs[0]), "|", color=BLUE, ms=7, markeredgewidth=1.3)
    (theirs,) = ax.plot(*points(logs[1]), ".", color=ORANGE, ms=3.5)
    centre = (where["time_ms"], np.searchsorted(shown, where["neuron"]))
    (ring,) = ax.plot(*centre, "ko", fillstyle="none", ms=13)
    ticks = range(0, len(shown), -(-len(shown) // 8))
    ax.set_yticks(ticks, [str(shown[tick]) for tick in ticks])
    ax.set(
        xlim=closeup.shown,
        ylim=(-1, len(shown)),
        xlabel="time (ms)",
        ylabel=literal(f"neuron of {where['population']}"),
    )
    legend(ax, {names[0]: ours, names[1]: theirs, "first divergence": ring}, above=True)


def _overlaid_voltages(ax: Axes, closeup: Closeup, where: dict[str, Any]) -> None:
    draw_trace(ax, closeup.logs[0], where["population"], where["neuron"], BLUE, width=2.4)
    draw_trace(ax, closeup.logs[1], where["population"], where["neuron"], ORANGE, spikes_at=0.95)
    ax.axhline(closeup.threshold or 0, color=GREY, linestyle="--", linewidth=1)
    ax.axvline(where["time_ms"], color="k", linewidth=0.6, zorder=0)
    ax.set(xlabel="time (ms)", ylabel=f"voltage of neuron {where['neuron']}")
