"""`eventsim retrain`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim.cli.common import GRAPH, RUNNING, Model, Option, among, show, taking

_SETTINGS = {
    "dt": Option(float, "The target's step. Default: the model's own.", "MS"),
    "weight_bits": Option(int, "The target's bits for a weight.", "N"),
    "chip": RUNNING["chip"],
    "importer": Option(str, "snntorch, spikingjelly, norse, sinabs or rockpool: fit what that one reads.", "NAME"),
    "validation_fraction": Option(float, "The share of the data to judge by. Default: 0.1."),
    "max_epochs": Option(int, "Passes over the data. Default: 3 to 30.", flags="--epochs --max-epochs"),
    "learning_rate": Option(float, "As a share of the size of the weights. Default: 0.03."),
    "device": RUNNING["device"],
}


@taking(_SETTINGS, GRAPH, "seed force json")
def retrain(
    model: Model,
    data: Annotated[Path, typer.Argument(help="Labelled recordings to train on.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model to write: .h5, or .nir for a graph.")],
    validation: Annotated[Path | None, typer.Option(help="Labelled recordings to judge by.")] = None,
    **options: Any,
) -> None:
    """Go on training a model for a time step, few bits, a chip or another framework, and score it there."""
    from eventsim.io.reading import open_for
    from eventsim.io.replacing import check_output
    from eventsim.io.saving import load_network

    check_output(output, "model", options["force"], [model, data, validation])
    is_graph = output.suffix.lower() == ".nir"
    if not (options["importer"] if is_graph else output.suffix.lower() in (".h5", ".hdf5")):
        raise es.EventsimError(f"give {output.name} the suffix .h5, or the suffix .nir together with --importer")
    network, began = load_network(model, **among(options, GRAPH)), time.perf_counter()
    spikes, held = open_for(network, data), None if validation is None else open_for(network, validation)
    outcomes: list[Any] = []
    settings: dict[str, Any] = among(options, _SETTINGS) | {"validation": held, "random_state": options["seed"]}
    network = es.retrain(network, spikes, **settings, show=outcomes.append)
    provenance = {"model": str(model), "data": str(data), **among(options, _SETTINGS, ["seed"])}
    importer = options["importer"] if is_graph else None
    es.save(output, network, provenance, importer=importer, overwrite=options["force"])
    show(outcomes[0]._asdict() | {"seconds": time.perf_counter() - began, "model": str(output)}, options["json"])
