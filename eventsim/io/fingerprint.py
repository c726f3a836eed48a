"""Digests that tell whether saved work belongs to the same model, data and settings."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from eventsim.data.outofcore.lazy import pieces
from eventsim.data.spikes import Spikes
from eventsim.model.connection import Connection
from eventsim.model.network import Network


def fingerprint(*things: Any) -> str:
    """A digest of the contents of spikes, networks, arrays and plain values, wherever they are stored."""
    digest = hashlib.sha256()
    _feed(digest, things)
    return digest.hexdigest()


def _feed(digest: Any, thing: Any) -> None:
    if isinstance(thing, np.ndarray):
        digest.update(f"{thing.dtype}{thing.shape}".encode())
        digest.update(np.ascontiguousarray(thing).reshape(-1).view(np.uint8).data)
    elif isinstance(thing, Spikes):
        _feed(digest, (thing.n_units, thing.offsets, thing.durations, thing.labels, thing.origins, thing.class_names))
        if thing.recordings is not None:
            _feed(digest, thing.recordings)
        for _, piece in pieces(thing):
            _feed(digest, (piece.times, piece.units, piece.amplitudes))
    elif isinstance(thing, Network):
        _feed(digest, (thing.n_inputs, thing.grid, thing.readout, thing.populations, thing.connections))
    elif isinstance(thing, Connection):
        _feed(digest, {name: value for name, value in vars(thing).items() if name in thing.__dataclass_fields__})
    elif dataclasses.is_dataclass(thing):
        _feed(digest, [getattr(thing, field.name) for field in dataclasses.fields(thing)])
    elif isinstance(thing, Mapping | list | tuple):
        digest.update(f"[{len(thing)}".encode())
        for item in thing.items() if isinstance(thing, Mapping) else thing:
            _feed(digest, item)
    else:
        digest.update(f"{thing.item() if isinstance(thing, np.generic) else thing!r};".encode())
