"""Saving and loading networks and classifiers."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError, FormatError
from eventsim.io.damage import errors_naming
from eventsim.io.native.container import open_hdf5
from eventsim.io.native.models import is_model, read_classifier_state, read_network, write_model
from eventsim.io.replacing import check_output
from eventsim.model.declared import check_plain
from eventsim.model.network import Network, as_network

_CLASSIFIERS = {
    "Tempotron": "tempotron.binary",
    "MultiSpikeTempotron": "tempotron.multispike",
    "ELL": "local.ell",
    "EventProp": "gradients.eventprop",
}
"""The only classes that a file can name, and their modules."""


def save(
    path: PathLike,
    model: Any,
    provenance: Mapping[str, Any] | None = None,
    *,
    step: float | None = None,
    importer: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write a network or a fitted classifier.

    Args:
        path: a model file. With the suffix `.nir`, a NIR graph of the network; what NIR cannot express is refused.
        model: a `Network` or a fitted classifier.
        provenance: plain data to keep in a model file.
        step: for a NIR graph, the ms of the recording in each step of the framework that will run it. By default the
            network's `grid`, or else 0.1.
        importer: for a NIR graph, `"snntorch"`, `"spikingjelly"`, `"norse"`, `"sinabs"` or `"rockpool"`: write only
            what that framework reads rightly, and refuse the rest.
        overwrite: replace any file. By default only a model that eventsim wrote is replaced.

    Returns:
        Nothing.

    Example:
        >>> es.save("model.h5", es.Network(3, {"out": es.Population(2)}))
        >>> es.load("model.h5").n_inputs
        3
    """
    (network := as_network(model)).check_plain()
    check_plain(model, *getattr(model, "_augmentations", tuple)())
    check_output(path, "model", overwrite)
    if _is_named_nir(path):
        from eventsim.io.nir.writing import write_nir

        return write_nir(path, network, step, importer)
    _refuse_for_other_files(path, step=step, importer=importer)
    write_model(path, network, None if isinstance(model, Network) else model.state(), provenance)


def load(
    path: PathLike,
    source_dt: float | None = None,
    *,
    exporter: str | None = None,
    step: float | None = None,
    reset: str | None = None,
    spikes_per_step: float | None = None,
    norm_input: bool | None = None,
    readout: str | None = None,
) -> Any:
    """Read a model file or a NIR graph. All arguments but the path are for a graph.

    Args:
        path: the file. A graph is known by its contents, whatever its name.
        source_dt: the exporter's step in the file's own time unit, if it is not that exporter's default. Without an
            `exporter`, the graph means NIR's own equations, stepped by this much.
        exporter: the framework that wrote it: `"snntorch"`, `"spikingjelly"`, `"sinabs"`, `"norse"` or `"rockpool"`.
        step: the ms of the recording that one of its steps stands for, such as the length of the frames that it was
            trained on. Needed unless the file states it, as those of Rockpool and eventsim do.
        reset: `"subtract"`, or `"zero"` for the graph's `v_reset`. Needed for snnTorch and Sinabs, which omit it.
        spikes_per_step: the most spikes of a neuron in a step. By default 1, or for Sinabs and Rockpool any number.
        norm_input: for Sinabs, what its leaky layers were given, if not their default.
        readout: the rule of the `Readout`. By default `"count"`, or `"mean"` for an output that never fires.

    Returns:
        The classifier or the `Network` that was saved. A graph gives a `Network`.

    Example:
        >>> link = es.Connection("input", "out", np.ones((3, 2)))
        >>> es.save("model.h5", es.Network(3, {"out": es.Population(2)}, [link]))
        >>> es.load("model.h5").connections[0].shape
        (3, 2)
    """
    network = load_network(
        path, source_dt=source_dt, exporter=exporter, step=step, reset=reset, spikes_per_step=spikes_per_step,
        norm_input=norm_input, readout=readout,
    )  # fmt: skip
    state = None if _is_nir(path) else read_classifier_state(path)
    if state is None:
        return network
    if state.kind not in _CLASSIFIERS:
        raise FormatError(f"{path} holds a classifier of the unknown kind {state.kind!r}; upgrade eventsim")
    classifier = getattr(import_module(f"eventsim.learning.{_CLASSIFIERS[state.kind]}"), state.kind)
    with errors_naming(path):
        return classifier.from_state(state, network)


def load_network(path: PathLike, **options: Any) -> Network:
    """As `load`, but always the plain network, which needs neither scikit-learn nor torch."""
    if _is_nir(path):
        from eventsim.io.nir.reading import read_nir

        return read_nir(path, **options)
    network = read_network(path)
    _refuse_for_other_files(path, **options)
    return network


def holds_model(path: PathLike) -> bool:
    """Whether `path` is a model file or a NIR graph, and so not spikes."""
    return _is_nir(path) or is_model(path)


def _refuse_for_other_files(path: PathLike, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise EventsimError(f"`{name}` is for a NIR graph, and {path} is none")


def _is_named_nir(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".nir"


def _is_nir(path: PathLike) -> bool:
    if _is_named_nir(path) or not (Path(path).is_file() and h5py.is_hdf5(path)):
        return _is_named_nir(path)
    with open_hdf5(path) as file, errors_naming(path):
        return "node/nodes" in file
