"""`eventsim run`."""

import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim.cli.common import GRAPH, RUNNING, Model, Option, among, note, show, taking

_SETTINGS = RUNNING | {
    "backend": Option(str, "event, which is exact, or clocked. Default: clocked if trained on a clock."),
    "dt": Option(float, "The clocked step. Default: the model's training step.", "MS"),
    "keep": Option(list[str], "Log only these. Default: all.", "POPULATION"),
    "record": Option(list[str], "Record the voltages of these.", "POPULATION"),
    "tolerance": Option(float, "The error allowed in one step of a neuron from equations."),
    "threads": Option(int, "For the event backend. Default: one per core."),
    "weight_bits": Option(int, "Round the weights to this many bits.", "N"),
}


@taking(_SETTINGS, GRAPH, "seed scheduler force json")
def run(
    model: Model,
    data: Annotated[Path | None, typer.Argument(help="A recording or a log. Without one, give --duration.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The log to write, in any format.")] = None,
    record_every: Annotated[float, typer.Option(help="Milliseconds between recorded voltages.")] = 1.0,
    variable: Annotated[list[str] | None, typer.Option(help="What to record of them. Default: v.")] = None,
    **options: Any,
) -> None:
    """Simulate a model on every sample, print the outcome and write the log. A killed run goes on where it stopped."""
    import numpy as np

    from eventsim._base.checks import checked_time
    from eventsim._base.timing import steps_in
    from eventsim.data.log import as_spikes
    from eventsim.io.reading import open_for
    from eventsim.io.saving import load_network
    from eventsim.io.writing import checked_target
    from eventsim.simulation.shards import connected

    network = load_network(model, **among(options, GRAPH))
    spikes = None if data is None else as_spikes(open_for(network, data))
    if output is not None:
        checked_target(output, None, ["log"], options["force"], inputs=[model, data])
    settings = among(options, _SETTINGS, ["seed"])
    if variable and not options["record"]:
        raise es.EventsimError("--variable needs the population to --record")
    if options["record"]:
        settings["record"] = dict.fromkeys(options["record"], variable) if variable else options["record"]
        every = checked_time("--record-every", record_every)
        longest = options["duration"] or (network.accept(spikes).durations.max(initial=0) if spikes else 0)
        settings["record_times"] = every * np.arange(int(steps_in(longest, every)))
    began, provenance = time.perf_counter(), {"model": str(model), "data": data and str(data)}
    with connected(options["scheduler"]) as client, tempfile.TemporaryDirectory(prefix="eventsim-") as scratch:
        outcome = es.simulate_to_file(
            output or Path(scratch, "log.h5"),
            network,
            spikes,
            client=client,
            provenance=provenance,
            overwrite=options["force"],
            **settings,
        )
    if network.clock and outcome["backend"] == "event" and spikes and spikes.resolution != network.grid:
        note(f"the model was trained in steps of {network.grid:g} ms; --backend clocked runs it as trained")
    if outcome["samples"] and outcome["spikes"].get(network.readout.population) == 0 and network.readout.needs_spikes:
        loading = "--exporter, --step, " if among(options, GRAPH) else ""
        note(f"no neuron of the readout fired, so every decision is a tie; check {loading}the data and the weights")
    show(outcome | {"seconds": time.perf_counter() - began, "log": output and str(output)}, options["json"])
