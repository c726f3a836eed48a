"""Where the runs of a network at several steps and precisions, or two stored logs, part."""

from eventsim.comparison.logs import compare_logs
from eventsim.comparison.matching import TrainPairs
from eventsim.comparison.report import Report
from eventsim.comparison.steps import compare
from eventsim.comparison.tolerance import Tolerance

__all__ = ["Report", "Tolerance", "TrainPairs", "compare", "compare_logs"]
