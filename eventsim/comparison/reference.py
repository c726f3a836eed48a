"""Whether the reference run works at all. If it does not, agreeing with it means nothing."""

import math
from typing import Any

import numpy as np

from eventsim._base.checks import agree
from eventsim.comparison.tally import Tally
from eventsim.comparison.tolerance import Row, Tolerance, percent
from eventsim.data.log import Log
from eventsim.model.network import Network

_WHAT_TO_CHECK = (
    "Check the data's time unit and labels, the weights, and how a NIR graph was loaded, above all its `step`."
)
_MOSTLY = 0.9


def tally_reference(log: Log, network: Network, classes: Any) -> Tally:
    """How many samples leave the readout silent, and how often each class is the label and the decision."""
    tally: Tally = {"samples": log.n_samples, "silent": int((log[network.readout.population].counts == 0).sum())}
    if log.labels is not None and log.decisions is not None:
        tally["right"] = int(agree(log.decisions, log.labels).sum())
        classes = np.arange(min(network.size_of(network.readout.population), 1024)) if classes is None else classes
        tally["by_class"] = [agree(each[:, None], classes).sum(axis=0).tolist() for each in (log.labels, log.decisions)]
    return tally


def objection(
    network: Network, tally: Tally, rows: list[Row], tolerance: Tolerance, asks_about_decisions: bool
) -> str | None:
    """Why no step should be recommended, whatever the rows say; or None."""
    readout, n_samples = network.readout, tally["samples"]
    if readout.needs_spikes:
        if not any(row["matched"] + row["missing"] + row["extra"] for row in rows):
            return f"No neuron fired on either backend. {_WHAT_TO_CHECK}"
        # With one neuron, silence in some samples is itself an answer.
        is_choice = network.size_of(readout.population) > 1 and readout.rule != "number" and asks_about_decisions
        if tally["silent"] == n_samples or (is_choice and tally["silent"] > _MOSTLY * n_samples):
            return (
                f"No neuron of {readout.population!r} fired in the reference run in {tally['silent']:,} of "
                f"{n_samples:,} samples, so its decisions there are all ties. {_WHAT_TO_CHECK}"
            )
    if n_samples == 1 and tolerance.limits.keys() & {"decisions", "accuracy"}:
        return "One sample cannot show how often decisions change. Compare on more, or limit only the spikes."
    if asks_about_decisions and n_samples > 1 and "right" in tally:
        accuracy, chance = tally["right"] / n_samples, _chance(tally, readout.rule == "number")
        margin = min(2 * math.sqrt(chance * (1 - chance) / n_samples), (1 - chance) / 2)
        if accuracy <= chance + margin and accuracy < 1:
            return (
                f"The reference run is right in {percent(accuracy)} of the samples, and chance is {percent(chance)}. "
                f"{_WHAT_TO_CHECK} If only the spikes matter, limit only those."
            )
    return None


def _chance(tally: Tally, is_count: bool) -> float:
    """The accuracy of the same decisions, dealt out to the samples at random."""
    if is_count:
        return 0.0
    labels, decisions = np.array(tally["by_class"]) / tally["samples"]
    return float(labels @ decisions) if np.count_nonzero(labels) > 1 else 1 / max(len(labels), 2)
