"""`compare`: which time step, and how many bits, are enough for this network on this data?"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from eventsim._base.checks import are_words, checked_number, checked_time, checked_whole
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_SPIKES
from eventsim._base.timing import steps_in
from eventsim._base.units import taking
from eventsim.comparison.measures.tally import Tally, cost_figures, log_figures, spike_figures, weight_figures
from eventsim.comparison.report.result import Report
from eventsim.comparison.report.tolerance import Row, Tolerance
from eventsim.comparison.report.verdict import objection, sweep_notes
from eventsim.comparison.sweep import EXACT, USUAL_WINDOW, Run, Sweep, chaotic_populations, default_steps, window_at
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.model.network import Model, Network, as_network
from eventsim.simulation.running import Simulation


@taking(dt="ms", reference="ms")
def compare(
    network: Model,
    spikes: Spikes | Log | None = None,
    dt: float | Iterable[float] | None = None,
    *,
    weight_bits: int | Iterable[int] | None = None,
    chip: str | None = None,
    reference: Literal["exact"] | float | None = None,
    tolerance: Tolerance | None = None,
    isolate: bool = False,
    energy_per_operation: float | None = None,
    energy_per_update: float | None = None,
    window: float | None = None,
    timescale: float = USUAL_WINDOW,
    device: str | None = None,
    dtype: str | None = None,
    max_spikes: int = MAX_SPIKES,
    duration: float | None = None,
    seed: int = 0,
    trials: int | None = None,
    carry_weights: bool = False,
    client: Any = None,
    folder: Path | None = None,
) -> Report:
    """Run a network at several steps and precisions, and say where each run parts from a reference.

    Args:
        network: a `Network` or a fitted classifier.
        spikes: the input. Without any, one sample of `duration` ms is run.
        dt: the steps to try, in ms. By default six, with the step that the network was trained on.
        weight_bits: the numbers of bits to try at each step; see `quantise`. By default the weights stay as they are.
        chip: `"loihi"` or `"xylo"`: try each step in that chip's integer arithmetic, by default with 8-bit weights.
        reference: `"exact"`, or a step in ms. By default the step that the network was trained on, or else exact.
        tolerance: what a recommendation must meet. By default 1% of decisions and 5% of spikes may change.
        isolate: also run each layer on the reference's spikes of its sources, which shows its own share of the error.
        energy_per_operation: the pJ of one spike crossing one synapse, for an estimate of the energy.
        energy_per_update: the pJ of one neuron's update, likewise.
        window: the most ms between two spikes that match. By default 5, or the step if that is longer.
        timescale: of the van Rossum and Victor-Purpura distances, in ms.
        device: `"cpu"` or `"cuda"`, for the runs on a clock.
        dtype: `"float32"` or `"float64"`, for those runs. By default as trained, or else float64.
        max_spikes: the most spikes that one population may fire in one sample.
        duration: in ms; replaces the duration of every sample.
        seed: of backgrounds, noise and stochastic release.
        trials: without `spikes`, run so many samples, each with its own noise.
        carry_weights: let each run take its own plastic weights from one sample to the next, in this process.
        client: a `dask.distributed.Client`, to spread shards of samples over its workers.
        folder: where to keep finished shards, so that the same call can resume after it was stopped.

    Returns:
        The figures of each run, and a verdict that names the coarsest step and the fewest bits that are enough.

    Example:
        >>> link = es.Connection("input", "out", [[1.3, 1.5]])
        >>> network = es.Network(1, {"out": es.Population(2)}, [link])
        >>> spikes = es.Spikes.from_samples([([10.0], [0]), ([20.3], [0])], duration=50.0)
        >>> report = es.compare(network, spikes, [2.0, 0.1], weight_bits=[8, 2], tolerance=es.Tolerance(shift=0.2))
        >>> report.recommended_dt, report.recommended_bits
        (0.1, 8)
    """
    if isinstance(network, Spikes | Log):
        raise EventsimError("compare takes a model and its data; for two logs use compare_logs")
    if not isinstance(tolerance, Tolerance | None):
        raise EventsimError(f"tolerance says what is limited, as in Tolerance(decisions=0.01), not {tolerance!r}")
    network, spikes = as_network(network), None if spikes is None else as_spikes(spikes)
    exact = Simulation(network, "event", duration=duration, seed=seed, trials=trials, carry_weights=carry_weights)
    given, spikes = spikes, exact.accept(spikes)
    spikes = spikes if duration is None else spikes.with_duration(duration)
    if network.readout.classes is None and are_words(spikes.labels):
        spikes = spikes._with(labels=None)
    if not len(spikes):
        raise EventsimError("there are no samples to compare on")
    standard = _checked_reference(network, reference)
    dt = default_steps(network, given if given and duration is None else spikes, standard.dt) if dt is None else dt
    steps = _distinct("step in `dt`", dt, partial(checked_time, "dt"))
    steps_in(np.max(spikes.durations), min(steps))  # refuses a hopeless step before any work is done
    checked_bits = partial(checked_whole, "`weight_bits`", least=2, most=32)
    precisions = [None] if weight_bits is None else _distinct("number in `weight_bits`", weight_bits, checked_bits)
    runs = [Run(step, bits, chip) for step in steps for bits in precisions] + [EXACT] * (standard != EXACT)
    energies = {"energy_per_operation": energy_per_operation, "energy_per_update": energy_per_update}
    prices = [
        None if price is None else checked_number(f"`{name}`", price, least=0) for name, price in energies.items()
    ]
    chaotic, labelled = chaotic_populations(network), spikes.labels is not None
    asks_about_decisions = tolerance is None or bool(tolerance.limits.keys() & {"decisions", "accuracy"})
    tolerance = tolerance or Tolerance.usual(network.readout.population not in chaotic, labelled)
    tolerance.check_applies(True, labelled, any_steady=len(chaotic) < len(network.populations))
    window = None if window is None else checked_time("window", window)
    clock = Simulation(network, "clocked", dt=steps[0], device=device, dtype=dtype).facts
    sweep = Sweep(
        network, standard, tuple(runs), window, checked_time("timescale", timescale), isolate, device, clock["dtype"],
        max_spikes, seed, bool(carry_weights),
    )  # fmt: skip
    facts = [sweep.simulation(run).facts for run in runs]

    tally, n_samples = sweep.tally(spikes, client, folder), len(spikes)
    rows = [
        _row(each, window_at(window, run.dt, standard.dt), fact, n_samples)
        | cost_figures(each["cost"], n_samples, prices)
        | {"is_reference": run == standard, "weights": weight_figures(network, each["weights"])}
        for each, run, fact in zip(tally["runs"], runs, facts, strict=True)
    ]
    for row in rows if standard.dt else ():
        row["accuracy_exact"] = rows[-1]["accuracy"]
    on_grid = None
    if network.grid:
        on_grid = _row(tally["on_grid"], window_at(window, network.grid), {"dt": network.grid}, n_samples)
    own = {"dt": standard.dt, "accuracy": rows[0]["accuracy_reference"]}
    own |= cost_figures(tally["cost"], n_samples, prices)
    settings = {
        "dt": list(steps), "weight_bits": None if weight_bits is None else precisions, "chip": chip,
        "reference": standard.dt or "exact", "window": window, "timescale": sweep.timescale, "isolate": isolate,
        **dict(zip(energies, prices, strict=True)),
        "device": clock["device"], "dtype": sweep.dtype, "max_spikes": int(max_spikes), "seed": seed,
        **({"carry_weights": True} if carry_weights else {}),
        "can_retrain": labelled and not network.plastic and network.readout.rule != "number",
    }  # fmt: skip
    return Report(
        rows, n_samples, tolerance, chaotic, list(sweep_notes(rows, own, on_grid, chaotic, spikes, tolerance)),
        settings, partial(sweep.closeup, spikes), own, on_grid,
        objection(network, tally["reference"], rows, tolerance, asks_about_decisions), network.facts(),
        facts[0].get("misfits", []),
    )  # fmt: skip


def _checked_reference(network: Network, reference: Any) -> Run:
    if isinstance(reference, str) and reference != "exact":
        raise EventsimError(f"`reference` must be 'exact' or a step in ms, not {reference!r}")
    if reference is None:
        return Run(network.clock)
    return EXACT if reference == "exact" else Run(checked_time("`reference`", reference))


def _distinct(what: str, given: Any, checked: Callable[[Any], Any]) -> list[Any]:
    """One value or several, each checked and once."""
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not (distinct := list(dict.fromkeys(map(checked, values)))):
        raise EventsimError(f"give at least one {what}, or leave it out")
    return distinct


def _row(tally: Tally, window: float, facts: dict[str, Any], n_samples: int) -> Row:
    row: Row = {name: facts.get(name) for name in ("dt", "weight_bits", "chip")} | {"window_ms": window}
    row |= log_figures(tally, n_samples)
    for name, alone in tally.get("isolated", {}).items():
        row["populations"][name]["isolated"] = spike_figures(alone)
    return row | {"roundings": facts.get("roundings", []), "latency_ms": facts.get("latency_ms", {})}
