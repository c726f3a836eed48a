"""``compare``: which time step is enough for this network on this data?"""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eventsim._base.checks import checked_time
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_SPIKES
from eventsim._base.timing import steps_in
from eventsim.comparison.closeup import replay
from eventsim.comparison.layers import chaotic_populations
from eventsim.comparison.reference import objection
from eventsim.comparison.report import Report
from eventsim.comparison.sweep import USUAL_WINDOW, Sweep, default_steps, window_at
from eventsim.comparison.tally import Tally, log_figures, spike_figures
from eventsim.comparison.verdict import Row, Tolerance, percent
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.model.network import Network, as_network
from eventsim.simulation.running import Simulation


def compare(
    network: Network | Any,
    spikes: Spikes | Log | None = None,
    dt: float | Iterable[float] | None = None,
    *,
    tolerance: Tolerance | None = None,
    isolate: bool = False,
    window: float | None = None,
    timescale: float = USUAL_WINDOW,
    device: str | None = None,
    dtype: str | None = None,
    max_spikes: int = MAX_SPIKES,
    duration: float | None = None,
    seed: int = 0,
    client: Any = None,
    folder: Path | None = None,
) -> Report:
    """Run ``network``, or a fitted classifier's network, exactly and at each step, and say where the results part.

    Args:
        dt: the steps to try, in ms. By default six, and the step that the network was trained on.
        tolerance: what the recommended step must meet. By default :meth:`Tolerance.usual`.
        isolate: also run each layer on the exact spikes of its sources, which shows its own share of the error.
        window: the most ms between two spikes that match. By default 5, or the step if that is longer.
        timescale: of the van Rossum and Victor-Purpura distances, in ms.
        device, dtype, max_spikes, client: as for ``simulate``.
        folder: where to keep finished shards, so that the same call can resume after it was stopped.
    """
    if isinstance(network, Spikes | Log):
        raise EventsimError("compare takes a model and its data; for two logs use compare_logs")
    if not isinstance(tolerance, Tolerance | None):
        raise EventsimError(f"tolerance says what is limited, as in Tolerance(decisions=0.01), not {tolerance!r}")
    network, spikes = as_network(network), None if spikes is None else as_spikes(spikes)
    given, spikes = spikes, Simulation(network, "event", duration=duration, seed=seed).accept(spikes)
    spikes = spikes if duration is None else spikes.with_duration(duration)
    usual_steps = default_steps(network, given if given and duration is None else spikes) if len(spikes) else []
    if not len(spikes):
        raise EventsimError("there are no samples to compare on")
    steps = _checked_steps(usual_steps if dt is None else dt, spikes)
    clocks = [Simulation(network, "clocked", dt=step, device=device, dtype=dtype).facts for step in steps]
    chaotic, labelled = chaotic_populations(network), spikes.labels is not None
    asks_about_decisions = tolerance is None or bool(tolerance.limits.keys() & {"decisions", "accuracy"})
    tolerance = tolerance or Tolerance.usual(network.readout.population not in chaotic, labelled)
    tolerance.check_applies(True, labelled, any_steady=len(chaotic) < len(network.populations))
    window, timescale = (
        None if window is None else checked_time("window", window),
        checked_time("timescale", timescale),
    )

    sweep = Sweep(network, steps, window, timescale, isolate, device, clocks[0]["dtype"], max_spikes, seed)
    tally = sweep.tally(spikes, client, folder)
    rows = [
        _row(each, clock["dt"], window, len(spikes)) | each["cost"] | {"roundings": clock["roundings"]}
        for each, clock in zip(tally["steps"], clocks, strict=True)
    ]
    on_grid = _row(tally["on_grid"], network.grid, window, len(spikes)) if network.grid else None
    settings = {
        "dt": list(steps), "window": window, "timescale": timescale, "isolate": isolate,
        "device": clocks[0]["device"], "dtype": sweep.dtype, "max_spikes": int(max_spikes), "seed": seed,
    }  # fmt: skip
    return Report(
        rows,
        len(spikes),
        tolerance,
        chaotic,
        list(_notes(rows, on_grid, chaotic, spikes, tolerance)),
        settings,
        partial(_replayed, sweep, spikes),
        exact={"accuracy": rows[0]["accuracy_exact"], **tally["exact"]},
        on_grid=on_grid,
        objection=objection(network, tally["reference"], rows, asks_about_decisions),
    )


def _replayed(sweep: Sweep, spikes: Spikes, row: Row, where: Row) -> Any:
    return replay(sweep, spikes[where["sample"]], row, where)


def _checked_steps(dt: Any, spikes: Spikes) -> tuple[float, ...]:
    given = dt if isinstance(dt, Iterable) and not isinstance(dt, str) else [dt]
    steps = tuple(dict.fromkeys(checked_time("dt", step) for step in given))
    if not steps:
        raise EventsimError("give at least one step in dt, or leave it out for the default sweep")
    steps_in(np.max(spikes.durations), min(steps))  # refuses a hopeless step before any work is done
    return steps


def _row(tally: Tally, dt: float, window: float | None, n_samples: int) -> Row:
    row: Row = {"dt": dt, "window_ms": window_at(dt, window)} | log_figures(tally, n_samples)
    for name, alone in tally.get("isolated", {}).items():
        row["populations"][name]["isolated"] = spike_figures(alone)
    return row


def _notes(
    rows: list[Row], on_grid: Row | None, chaotic: list[str], spikes: Spikes, tolerance: Tolerance
) -> Iterator[str]:
    if chaotic:
        yield (
            f"The network is recurrent, so in {', '.join(map(repr, chaotic))} one moved spike can change all later "
            "ones. Missing and extra spikes there need not vanish at any step; firing statistics are judged instead."
        )
    if on_grid is not None:
        yield _grid_note(on_grid, rows[0]["accuracy_exact"])
    if too_fine := [f"{row['dt']:g}" for row in rows if row["dt"] < (spikes.resolution or 0) * (1 - 1e-9)]:
        yield (
            f"The data has a resolution of {spikes.resolution:g} ms, so a step of {', '.join(too_fine)} ms cannot "
            "time the input any better, and may look better here than on finer data."
        )
    yield from (f"At {row['dt']:g} ms, {'; '.join(row['roundings'])}." for row in rows if row["roundings"])
    for name in ("decisions", "accuracy"):
        if 0 < (limit := tolerance.limits.get(name, 0)) * len(spikes) < 1 - 1e-9:
            yield f"A change of {percent(limit)} in {name} is less than one sample of these {len(spikes):,}."


def _grid_note(row: Row, raw_accuracy: float | None) -> str:
    if row["missing"] or row["extra"] or row["mean_shift_ms"] or row["decisions_changed"]:
        outcome = (
            f"the backends differ by {row['missing']:,} missing and {row['extra']:,} extra spikes, a mean shift of "
            f"{row['mean_shift_ms']:.3g} ms and {row['decisions_changed']:,} decisions"
        )
    else:
        outcome = f"both backends give the same {row['matched']:,} spikes and the same decisions"
    note = (
        f"With the input moved onto the network's own grid of {row['dt']:g} ms, {outcome}. "
        "All other figures are for the raw event times."
    )
    if raw_accuracy is not None and row["accuracy_clocked"] > raw_accuracy:
        note += (
            f" It is right more often on that grid ({percent(row['accuracy_clocked'])}) than exactly on raw times "
            f"({percent(raw_accuracy)}): to run it as it was trained, keep its own step."
        )
    return note
