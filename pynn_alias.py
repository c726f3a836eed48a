"""Installed as `pyNN/eventsim.py`, where PyNN's `get_simulator` and other tools look for a back end by its name."""

import sys

import eventsim.pynn

sys.modules[__name__] = eventsim.pynn
