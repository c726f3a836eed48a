"""`eventsim run`."""

import time
from pathlib import Path
from typing import Annotated

import typer

import eventsim as es
from eventsim._base.limits import MAX_SPIKES
from eventsim.cli import common
from eventsim.cli.common import AsJson, Chip, Device, Dtype, Force, Model, Scheduler, Seed, network_of, note, show


def run(
    context: typer.Context,
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The log to write, in any writable format.")],
    data: Annotated[Path | None, typer.Argument(help="A recording or a log. Without one, give --duration.")] = None,
    backend: Annotated[
        str | None, typer.Option(help="event, which is exact, or clocked. Default: clocked if trained on a clock.")
    ] = None,
    dt: Annotated[
        float | None, typer.Option(help="The clocked step in ms. Default: the model's training step.")
    ] = None,
    device: Device = None,
    dtype: Dtype = None,
    duration: Annotated[float | None, typer.Option(help="Cut or extend every sample to this many ms.")] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="POPULATION", help="Log only these. Default: all.")] = None,
    record: Annotated[
        list[str] | None, typer.Option(metavar="POPULATION", help="Record the voltages of these.")
    ] = None,
    record_every: Annotated[float, typer.Option(help="Milliseconds between recorded voltages.")] = 1.0,
    carry_weights: Annotated[
        bool, typer.Option("--carry-weights", help="Let plastic weights go on from each sample to the next.")
    ] = False,
    max_spikes: Annotated[int, typer.Option(help="The budget of one population in one sample.")] = MAX_SPIKES,
    threads: Annotated[int | None, typer.Option(help="For the event backend. Default: one per core.")] = None,
    seed: Seed = 0,
    chip: Chip = None,
    weight_bits: Annotated[int | None, typer.Option(metavar="N", help="Round the weights to this many bits.")] = None,
    exporter: common.Exporter = None,
    step: common.Step = None,
    reset: common.Reset = None,
    spikes_per_step: common.SpikesPerStep = None,
    norm_input: common.NormInput = None,
    readout: common.Rule = None,
    source_dt: common.SourceDt = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Simulate a model on every sample and write the log. A killed run goes on where it stopped."""
    import numpy as np

    from eventsim._base.checks import checked_time
    from eventsim._base.timing import steps_in
    from eventsim.backends.protocol import Settings
    from eventsim.data.log import as_spikes
    from eventsim.io.writing import checked_target
    from eventsim.simulation.shards import connected

    network, spikes = network_of(model, context), None if data is None else as_spikes(es.open(data))
    checked_target(output, None, ["log"], force, inputs=[model, data])
    settings = {name: value for name, value in context.params.items() if name in vars(Settings()) and value != ()}
    if record:
        every = checked_time("--record-every", record_every)
        longest = duration or (network.accept(spikes).durations.max(initial=0) if spikes else 0)
        settings["record_times"] = every * np.arange(int(steps_in(longest, every)))
    began, provenance = time.perf_counter(), {"model": str(model), "data": data and str(data)}
    with connected(scheduler) as client:
        outcome = es.simulate_to_file(
            output, network, spikes, client=client, provenance=provenance, overwrite=force, **settings
        )
    if network.clock and outcome["backend"] == "event" and spikes and spikes.resolution != network.grid:
        note(f"note: the model was trained in steps of {network.grid:g} ms; --backend clocked runs it as trained")
    if outcome["samples"] and outcome["spikes"].get(network.readout.population) == 0 and network.readout.needs_spikes:
        hint = "--exporter, --step, the data and the weights" if source_dt or exporter else "the data and the weights"
        note(f"note: no neuron of the readout fired, so every decision is a tie; check {hint}")
    show(outcome | {"seconds": time.perf_counter() - began, "log": str(output)}, as_json)
