"""From recordings to labelled samples. Each function streams, and enters what it leaves out in the open account."""

from eventsim.data.shaping.sets import drop_empty, join, split
from eventsim.data.shaping.trials import cut_periods, cut_trials, cut_window
from eventsim.data.shaping.units import crop, downsample, merge_polarities, select_units

__all__ = [
    "crop", "cut_periods", "cut_trials", "cut_window", "downsample", "drop_empty", "join", "merge_polarities",
    "select_units", "split",
]  # fmt: skip
