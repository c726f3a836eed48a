"""Exact and clocked simulation of spiking networks on recorded spike data.

This file is the whole public surface. Names load on first use, so that importing eventsim costs nothing and the
event backend never pays for torch or scikit-learn.
"""

import os
from importlib import import_module
from typing import Any

from eventsim.version import __version__ as __version__

# By default OpenMP's idle threads spin for milliseconds, which makes two clocked runs that share cores some thirty
# times slower than one. The runtime reads this once, when torch or numba loads it.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")

_HOMES = {
    "errors": ["EventsimError", "FormatError", "RoundingWarning", "SpikeBudgetError"],
    "spikes": ["Spikes"],
    "neuron": ["LIF"],
    "network": ["Connection", "Network", "Population"],
    "readout": ["Readout"],
    "log": ["Log", "Voltages"],
    "simulation": ["simulate"],
    "jobs": ["simulate_to_file"],
    "event.stream": ["Stream"],
    "learning.tempotron": ["Tempotron"],
    "learning.multispike": ["MultiSpikeTempotron"],
    "learning.ell": ["ELL"],
    "learning.block": ["Block"],
    "comparison": ["Report", "Tolerance", "compare", "compare_logs"],
    "models": ["load", "save"],
    "progress": ["show_progress"],
    "io": ["open", "read", "write"],
    "io.conversion": ["convert"],
    "io.datasets": ["fetch"],
    "io.formats.mnist": ["read_images"],
    "interop": ["Collate", "from_dense", "from_neo", "from_tonic", "to_dense", "to_neo", "to_tensor", "to_tonic"],
    "streaming.account": ["Account", "accounting"],
    "shaping.trials": ["cut_periods", "cut_trials", "cut_window"],
    "shaping.units": ["crop", "downsample", "merge_polarities", "select_units"],
    "shaping.sets": ["drop_empty", "join", "split"],
}
_MODULES = [
    "encode",
    "generate",
    "plot",
]
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = sorted({*_HOME_OF, *_MODULES} - {"open"})  # a star import must not hide the built-in


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"eventsim.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'eventsim' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"eventsim.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_HOME_OF, *_MODULES])
