"""Pictures. Each function draws on the matplotlib axes that it is given, or on new ones, and returns them."""

from eventsim.plot.events import activity, frames, raster
from eventsim.plot.learning import confusion, learning_curve, weights
from eventsim.plot.style import save
from eventsim.plot.traces import tempotron, voltages

__all__ = ["activity", "confusion", "frames", "learning_curve", "raster", "save", "tempotron", "voltages", "weights"]
