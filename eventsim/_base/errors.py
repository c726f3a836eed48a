"""The errors that a user can cause. Each message names the cause and, where there is one, the fix.

A message names an argument as Python does, in backticks. The command line shows it as its own option.
"""


class EventsimError(ValueError):
    """Data, a network or a setting that eventsim cannot work with."""


class FormatError(EventsimError):
    """A file that is cut off, corrupted or of another kind than expected."""


class SpikeBudgetError(EventsimError):
    """A sample fired more spikes than ``max_spikes`` allows."""

    @classmethod
    def naming(cls, population: str, max_spikes: int) -> "SpikeBudgetError":
        return cls(
            f"runaway firing in population {population!r}: one sample passed the budget of {max_spikes:,} spikes. "
            "Weaken its weights, give it a refractory time, or raise `max_spikes`"
        )


class RoundingWarning(UserWarning):
    """The clocked backend rounded a delay or a refractory time to whole steps."""
