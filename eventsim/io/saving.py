"""Saving and loading networks and classifiers."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError, FormatError
from eventsim.io.damage import errors_naming
from eventsim.io.native.models import is_model, read_classifier_state, read_network, write_model
from eventsim.io.replacing import check_output
from eventsim.model.network import Network, as_network

_CLASSIFIERS = {
    "Tempotron": "tempotron.binary",
    "MultiSpikeTempotron": "tempotron.multispike",
    "ELL": "local.ell",
    "EventProp": "gradients.eventprop",
}
"""The only classes that a file can name, and their modules."""


def save(path: PathLike, model: Any, provenance: Mapping[str, Any] | None = None, *, overwrite: bool = False) -> None:
    """Write a network or a fitted classifier. With the suffix ``.nir``, write its network as a NIR graph."""
    network = as_network(model)
    check_output(path, "model", overwrite)
    if _is_nir(path):
        from eventsim.io.nir import write_nir

        return write_nir(path, network)
    write_model(path, network, None if isinstance(model, Network) else model.state(), provenance)


def load(path: PathLike, source_dt: float | None = None) -> Any:
    """The classifier or network that was saved at ``path``.

    A NIR graph needs ``source_dt``, the step of the framework that exported it, in the file's own time unit.
    """
    network = load_network(path, source_dt)
    state = None if _is_nir(path) else read_classifier_state(path)
    if state is None:
        return network
    if state.kind not in _CLASSIFIERS:
        raise FormatError(f"{path} holds a classifier of the unknown kind {state.kind!r}; upgrade eventsim")
    classifier = getattr(import_module(f"eventsim.learning.{_CLASSIFIERS[state.kind]}"), state.kind)
    with errors_naming(path):
        return classifier.from_state(state, network)


def load_network(path: PathLike, source_dt: float | None = None) -> Network:
    """As :func:`load`, but always the plain network, which needs neither scikit-learn nor torch."""
    if _is_nir(path):
        from eventsim.io.nir import read_nir

        return read_nir(path, source_dt)
    if source_dt is not None:
        raise EventsimError(f"`source_dt` is for a NIR graph, whose name ends in .nir, and not for {path}")
    return read_network(path)


def holds_model(path: PathLike) -> bool:
    """Whether ``path`` is a model file or a NIR graph, and so not spikes."""
    return _is_nir(path) or is_model(path)


def _is_nir(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".nir"
