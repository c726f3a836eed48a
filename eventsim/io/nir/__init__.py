"""Graphs of the Neuromorphic Intermediate Representation (Pedersen et al. 2024), read and written as networks."""

from eventsim.io.nir.options import Options
from eventsim.io.nir.reading import read_nir
from eventsim.io.nir.writing import write_nir

__all__ = ["Options", "read_nir", "write_nir"]
