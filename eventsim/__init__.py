"""Exact and clocked simulation of spiking networks on recorded spike data.

The stub beside this file is the whole public surface. Editors read it, and here its names load on first use, so that
importing eventsim costs nothing and the event backend never pays for torch or scikit-learn.
"""

import os

import lazy_loader

# By default OpenMP's idle threads spin for milliseconds, which makes two clocked runs that share cores some thirty
# times slower than one. The runtime reads this once, when torch or numba loads it.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name not in ("open", "__version__")]  # a star import must not hide these
