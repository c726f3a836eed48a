"""The parts of a log that a loss can depend on."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from eventsim.data.log import Log


class Outputs(NamedTuple):
    """Their values, or the gradients in them. A gradient that is 0 throughout is left out, or None.

    Attributes:
        scores: `[sample, class]`.
        times: by population, `[spike]`.
        counts: by population, `[sample, neuron]`.
        traces: by population and variable, `[sample, time, neuron]`.
    """

    scores: Any
    times: dict[str, Any]
    counts: dict[str, Any]
    traces: dict[tuple[str, str], Any]

    @classmethod
    def of(cls, log: Log) -> "Outputs":
        return cls(
            log.scores,
            {name: spikes.times for name, spikes in log.items()},
            {name: spikes.unit_counts() for name, spikes in log.items()},
            {(name, x): trace.values for name, each in log.traces.items() for x, trace in each.items()},
        )

    def flat(self) -> Iterator[Any]:
        yield self.scores
        for part in self[1:]:
            yield from part.values()

    def like(self, flat: Iterable[Any]) -> "Outputs":
        """Other values, given in the order of `flat`."""
        scores = next(rest := iter(flat))
        parts: Any = ({key: value for key in part if (value := next(rest)) is not None} for part in self[1:])
        return Outputs(scores, *parts)
